// Transforms that draw their settings on each call. A batch gets one draw, as in torchvision.
import type { Settings } from "../../api/arguments.js";
import { ShapeError, showShape, ValueError } from "../../errors.js";
import { rand } from "../../generated/namespaces/root.js";
import { wrap } from "../../nn/layers/wrap.js";
import type { Tensor } from "../../tensor/tensor.js";
import { transform } from "../transform.js";
import { crop, hflip, pad, resizedCrop, vflip } from "./geometry.js";
import { INTERPOLATION, PADDING_MODE, pairOf, sizeOf } from "./sizes.js";

/** Draws come from margay's generator, so that `manualSeed` repeats them, and on the CPU, where reading one is free. */
const uniform = (low: number, high: number): number =>
  low + (high - low) * Number(rand([], "float32", { device: "cpu" }).item());
const upTo = (most: number): number => Math.floor(uniform(0, most + 1));

const drawing = <S extends string>(
  name: string,
  signature: S,
  body: (image: Tensor, settings: Settings<S>) => Tensor,
) =>
  wrap(
    (image: Tensor, options: object) => transform(name, image, signature, [options], (all) => body(image, all)),
    signature,
  );

const sometimes =
  (apply: (image: Tensor) => Tensor) =>
  (image: Tensor, { p }: { p: number }): Tensor => {
    if (!(p >= 0 && p <= 1)) throw new ValueError(`p must be from 0 to 1, not ${p}`);
    sizeOf(image);
    return uniform(0, 1) < p ? apply(image) : image;
  };

/** Mirrors left and right, with probability `p`. */
export class RandomHorizontalFlip extends drawing("RandomHorizontalFlip", "p:number=0.5", sometimes(hflip)) {}

/** Mirrors top and bottom, with probability `p`. */
export class RandomVerticalFlip extends drawing("RandomVerticalFlip", "p:number=0.5", sometimes(vflip)) {}

const RANDOM_CROP =
  `size:Dims, padding?:Dims, padIfNeeded:boolean=false, fill:number|number[]=0, ${PADDING_MODE}` as const;

/** Pads, then takes a part of `size` from anywhere. */
export class RandomCrop extends drawing("RandomCrop", RANDOM_CROP, (image, { size, padding, padIfNeeded, ...how }) => {
  let padded = padding === undefined ? image : pad(image, padding, how);
  const wanted = pairOf(size);
  const [down, across] = sizeOf(padded).map((side, dim) => Math.max(wanted[dim] - side, 0));
  if (down + across > 0) {
    if (!padIfNeeded)
      throw new ShapeError(`cannot take ${showShape(wanted)} from ${showShape(padded.shape)} without padIfNeeded`);
    padded = pad(padded, [across, down], how);
  }
  const [top, left] = sizeOf(padded).map((side, dim) => upTo(side - wanted[dim]));
  return crop(padded, top, left, ...wanted);
}) {}

function boundsOf(name: string, values: readonly number[]): [number, number] {
  const [low, high] = values;
  if (values.length === 2 && low > 0 && low <= high && high < Infinity) return [low, high];
  throw new ValueError(`${name} must be [least, most] and above 0, not ${showShape(values)}`);
}

/** A part's top, left, height and width. After ten draws that do not fit, it is the middle of the image. */
function drawPart(image: Tensor, scale: [number, number], ratio: [number, number]): [number, number, number, number] {
  const [rows, columns] = sizeOf(image);
  for (let tries = 0; tries < 10; tries++) {
    const area = rows * columns * uniform(...scale);
    const aspect = Math.exp(uniform(Math.log(ratio[0]), Math.log(ratio[1])));
    const [height, width] = [Math.round(Math.sqrt(area / aspect)), Math.round(Math.sqrt(area * aspect))];
    if (height > 0 && width > 0 && height <= rows && width <= columns)
      return [upTo(rows - height), upTo(columns - width), height, width];
  }
  const height = Math.max(Math.min(rows, Math.round(columns / ratio[0])), 1);
  const width = Math.max(Math.min(columns, Math.round(rows * ratio[1])), 1);
  return [(rows - height) >> 1, (columns - width) >> 1, height, width];
}

const RANDOM_PART =
  `size:Dims, scale:number[]=[0.08,1], ratio:number[]=[0.75,1.3333333333333333], ${INTERPOLATION}, antialias:boolean=true` as const;

/** Takes a part whose share of the area is within `scale`, and whose width over height is within `ratio`; and resizes it. */
export class RandomResizedCrop extends drawing("RandomResizedCrop", RANDOM_PART, (image, settings) => {
  const { size, scale, ratio, ...how } = settings;
  const part = drawPart(image, boundsOf("scale", scale), boundsOf("ratio", ratio));
  return resizedCrop(image, ...part, pairOf(size), how);
}) {}
