// Transforms that draw which part of an image to take, and how to move it.
import { ShapeError, showShape, ValueError } from "../../errors.js";
import { randn } from "../../generated/namespaces/root.js";
import type { Tensor } from "../../tensor/tensor.js";
import { around, type Bounds, boundsOf, drawing, happens, sometimes, uniform, upTo } from "./draws.js";
import { crop, hflip, pad, resizedCrop, vflip } from "./geometry.js";
import { INTERPOLATION, PADDING_MODE, pairOf, perChannel, SAMPLING, sizeOf } from "./sizes.js";
import { affine, rotate } from "./warp.js";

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

/** The height and width of a rectangle whose share of `area` is within `scale`, and whose shape is within `ratio`. */
function drawSides(area: number, scale: Bounds, ratio: Bounds): [height: number, width: number] {
  const own = area * uniform(...scale);
  const aspect = Math.exp(uniform(Math.log(ratio[0]), Math.log(ratio[1])));
  return [Math.round(Math.sqrt(own / aspect)), Math.round(Math.sqrt(own * aspect))];
}

/** A part's top, left, height and width. After ten draws that do not fit, it is the middle of the image. */
function drawPart(image: Tensor, scale: Bounds, ratio: Bounds): [number, number, number, number] {
  const [rows, columns] = sizeOf(image);
  for (let tries = 0; tries < 10; tries++) {
    const [height, width] = drawSides(rows * columns, scale, ratio);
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
  const part = drawPart(image, boundsOf("scale", scale, 0), boundsOf("ratio", ratio, Number.MIN_VALUE));
  return resizedCrop(image, ...part, pairOf(size), how);
}) {}

const ROTATION =
  `degrees:number|number[], ${SAMPLING}, expand:boolean=false, center?:number[], fill:number|number[]=0` as const;

/** Turns by an angle within `degrees`, which is `[least, most]` or the most either way. */
export class RandomRotation extends drawing("RandomRotation", ROTATION, (image, { degrees, ...how }) =>
  rotate(image, uniform(...around("degrees", degrees, 0)), how),
) {}

const AFFINE =
  `degrees:number|number[], translate?:number[], scale?:number[], shear?:number|number[], ${SAMPLING}, fill:number|number[]=0, center?:number[]` as const;

/** Turns, moves by up to the shares `translate` of the width and height, scales, and shears across and perhaps down. */
export class RandomAffine extends drawing("RandomAffine", AFFINE, (image, settings) => {
  const { degrees, translate = [0, 0], scale = [1, 1], shear = 0, ...how } = settings;
  if (translate.length !== 2 || !translate.every((share) => share >= 0 && share <= 1))
    throw new ValueError(`translate must be two numbers from 0 to 1, not ${showShape(translate)}`);
  const shears = typeof shear === "number" || shear.length !== 4 ? [shear, 0] : [shear.slice(0, 2), shear.slice(2)];
  const sides = sizeOf(image).reverse();
  return affine(image, {
    angle: uniform(...around("degrees", degrees, 0)),
    translate: translate.map((share, dim) => Math.round(uniform(-share, share) * sides[dim])),
    scale: uniform(...boundsOf("scale", scale, Number.MIN_VALUE)),
    shear: shears.map((range) => uniform(...around("shear", range, 0))),
    ...how,
  });
}) {}

const ERASING =
  'p:number=0.5, scale:number[]=[0.02,0.33], ratio:number[]=[0.3,3.3], value:number|number[]|"random"=0' as const;

/** With probability `p`, fills a rectangle with `value`, or with normal noise. Its share of the area is within `scale`. */
export class RandomErasing extends drawing("RandomErasing", ERASING, (image, { p, scale, ratio, value }) => {
  const [shares, ratios] = [boundsOf("scale", scale, 0, 1), boundsOf("ratio", ratio, Number.MIN_VALUE)];
  const [rows, columns] = sizeOf(image);
  for (let tries = happens(p) ? 10 : 0; tries > 0; tries--) {
    // torchvision takes this ratio as the height over the width.
    const [width, height] = drawSides(rows * columns, shares, ratios);
    if (height >= rows || width >= columns) continue;
    const erased = image.clone();
    erased
      .narrow(-2, upTo(rows - height), height)
      .narrow(-1, upTo(columns - width), width)
      .copy_(value === "random" ? randn([image.size(-3), height, width]) : perChannel("value", value, image));
    return erased;
  }
  return image;
}) {}
