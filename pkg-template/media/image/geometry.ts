// Resizing, cropping, padding and flipping images of `[..., channels, height, width]`.
import type { Arguments } from "../../api/arguments.js";
import { DTypeError, ShapeError, showShape, ValueError } from "../../errors.js";
import * as m from "../../generated/namespaces/root.js";
import { interpolate } from "../../nn/functional/interpolate.js";
import {
  blendBytes,
  cubicFilter,
  type Filter,
  MOST_PLACES,
  stretchedWindow,
  TRIANGLE,
} from "../../nn/functional/resize-bytes.js";
import { wrap } from "../../nn/layers/wrap.js";
import { tensor } from "../../ops/create.js";
import type { Tensor } from "../../tensor/tensor.js";
import type { Dims } from "../../types.js";
import { transform } from "../transform.js";
import { INTERPOLATION, PADDING_MODE, pairOf, sizeOf } from "./sizes.js";

const sinc = (x: number): number => (x === 0 ? 1 : Math.sin(Math.PI * x) / (Math.PI * x));
const LANCZOS: Filter = { reach: 3, at: (x) => (x < 3 ? sinc(x) * sinc(x / 3) : 0) };

/** Pillow's resizing, which goes across first and then down. */
function resizeBytes(image: Tensor, sizes: readonly number[], filter: Filter): Tensor {
  let result = image;
  for (const back of [1, 2]) {
    const [from, to] = [image.shape[image.ndim - back], sizes[2 - back]];
    if (from === to) continue;
    const windows = Array.from({ length: to }, (_, at) =>
      stretchedWindow(filter, (at + 0.5) * (from / to), from / to, from),
    );
    result = blendBytes(result, image.ndim - back, windows, MOST_PLACES);
  }
  return result;
}

function resizedTo(height: number, width: number, size: Dims, maxSize: number | undefined): [number, number] {
  const pair = pairOf(size);
  if ([size].flat().length === 2) {
    if (maxSize !== undefined) throw new ValueError("maxSize goes with a size of one number");
    return pair;
  }
  let [short] = pair;
  let long = Math.floor((short * Math.max(height, width)) / Math.min(height, width));
  if (maxSize !== undefined && maxSize < short) throw new ValueError(`maxSize ${maxSize} is less than size ${short}`);
  if (maxSize !== undefined && long > maxSize)
    [short, long] = [Math.max(Math.floor((maxSize * short) / long), 1), maxSize];
  return width <= height ? [long, short] : [short, long];
}

const RESIZE = `size:Dims, ${INTERPOLATION}, maxSize?:Int, antialias:boolean=true` as const;

/**
 * Resizes to `[height, width]`; or, with one number, makes the shorter side that long and the longer at most `maxSize`.
 * A uint8 image gets exactly Pillow's pixels.
 */
export function resize(image: Tensor, ...args: Arguments<typeof RESIZE>): Tensor {
  return transform("resize", image, RESIZE, args, ({ size, interpolation, maxSize, antialias }) => {
    const [height, width] = sizeOf(image);
    if (height * width === 0) throw new ShapeError(`cannot resize an image of ${showShape(image.shape)}`);
    const sizes = resizedTo(height, width, size, maxSize);
    const shape = [...image.shape.slice(0, -2), ...sizes];
    // A view takes no memory, and refuses a size past the limit before any table is made for it.
    m.zeros([]).expand(shape);
    const blends = !interpolation.startsWith("nearest");
    if (blends && antialias && image.dtype === "uint8") {
      const filter = interpolation === "lanczos" ? LANCZOS : interpolation === "bicubic" ? cubicFilter(-0.5) : TRIANGLE;
      return resizeBytes(image, sizes, filter);
    }
    if (interpolation === "lanczos") throw new DTypeError('"lanczos" needs a uint8 image, and antialias');
    const planes = image.reshape([1, image.numel / (height * width), height, width]);
    return interpolate(planes, sizes, undefined, interpolation, undefined, false, blends && antialias).reshape(shape);
  });
}

/** For each mode, the position that stands for `at`, which may lie outside a side of `length`. */
const MIRRORS = {
  edge: (at: Tensor, length: number) => at.clamp(0, length - 1),
  reflect(at: Tensor, length: number) {
    const period = Math.max(2 * length - 2, 1);
    return at.remainder(period).minimum(at.neg().remainder(period));
  },
  symmetric: (at: Tensor, length: number) => at.remainder(2 * length).minimum(m.sub(-1, at).remainder(2 * length)),
};

/** The part of an image from `[top, left]`, with `fill` where it lies outside. */
function cut(image: Tensor, top: number, left: number, height: number, width: number, fill: Tensor): Tensor {
  const [rows, columns] = sizeOf(image);
  if (height < 0 || width < 0) throw new ValueError(`an image cannot have a size of ${showShape([height, width])}`);
  const [y, x] = [Math.max(top, 0), Math.max(left, 0)];
  const [down, across] = [Math.min(top + height, rows) - y, Math.min(left + width, columns) - x];
  const part = (of: Tensor, y: number, x: number) => of.narrow(-2, y, down).narrow(-1, x, across);
  if (down === height && across === width) return part(image, y, x);
  const result = fill.cast(image.dtype).expand(image.shape.with(-2, height).with(-1, width)).clone();
  if (down > 0 && across > 0) part(result, y - top, x - left).copy_(part(image, y, x));
  return result;
}

const CROP = "top:Int, left:Int, height:Int, width:Int";

/** A view of the part from `[top, left]`. A part that reaches past the image is a copy, padded with zeros. */
export function crop(image: Tensor, ...args: Arguments<typeof CROP>): Tensor {
  return transform("crop", image, CROP, args, ({ top, left, height, width }) =>
    cut(image, top, left, height, width, m.zeros([])),
  );
}

/** The middle of an image, which is padded with zeros if it is smaller than `size`. */
export function centerCrop(image: Tensor, ...args: Arguments<"size:Dims">): Tensor {
  return transform("centerCrop", image, "size:Dims", args, ({ size }) => {
    const wanted = pairOf(size);
    const [top, left] = sizeOf(image).map((side, dim) => {
      const spare = side - wanted[dim];
      // torchvision takes Python's `round`, which sends a half to the even number.
      return Math.trunc(spare / 2) + Number(spare % 4 === 3);
    });
    return crop(image, top, left, ...wanted);
  });
}

const RESIZED_CROP = `${CROP}, size:Dims, ${INTERPOLATION}, antialias:boolean=true` as const;

/** `crop`, then `resize`. */
export function resizedCrop(image: Tensor, ...args: Arguments<typeof RESIZED_CROP>): Tensor {
  return transform("resizedCrop", image, RESIZED_CROP, args, ({ top, left, height, width, ...resizing }) =>
    resize(crop(image, top, left, height, width), resizing),
  );
}

const PAD = `padding:Dims, fill:number|number[]=0, ${PADDING_MODE}` as const;

/** Pads by one amount, by `[across, down]`, or by `[left, top, right, bottom]`. `fill` may give each channel's value. */
export function pad(image: Tensor, ...args: Arguments<typeof PAD>): Tensor {
  return transform("pad", image, PAD, args, ({ padding, fill, paddingMode }) => {
    const [[height, width], amounts, fills] = [sizeOf(image), [padding].flat(), [fill].flat()];
    if (![1, 2, 4].includes(amounts.length))
      throw new ValueError(`padding must be 1, 2 or 4 numbers, not ${showShape(amounts)}`);
    const [left, top = left, right = left, bottom = top] = amounts;
    if (paddingMode === "constant")
      return cut(image, -top, -left, top + height + bottom, left + width + right, tensor(fills).view([-1, 1, 1]));
    const places = (before: number, length: number, after: number) =>
      MIRRORS[paddingMode](m.arange(-before, length + after, { dtype: "int32" }), length);
    return image.indexSelect(-2, places(top, height, bottom)).indexSelect(-1, places(left, width, right));
  });
}

const flipped = (name: string, image: Tensor, dim: number): Tensor =>
  transform(name, image, "", [], () => sizeOf(image) && image.flip([dim]));

/** Mirrors left and right. */
export function hflip(image: Tensor): Tensor {
  return flipped("hflip", image, -1);
}

/** Mirrors top and bottom. */
export function vflip(image: Tensor): Tensor {
  return flipped("vflip", image, -2);
}

export class Resize extends wrap(resize, RESIZE) {}
export class CenterCrop extends wrap(centerCrop, "size:Dims") {}
export class Pad extends wrap(pad, PAD) {}
