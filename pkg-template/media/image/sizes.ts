// The shapes that image transforms take.
import { ShapeError, showShape, ValueError } from "../../errors.js";
import { tensor } from "../../ops/create.js";
import { isFloat } from "../../ops/dims.js";
import type { Tensor } from "../../tensor/tensor.js";
import type { Dims } from "../../types.js";

/** The height and width of `[..., channels, height, width]`. */
export function sizeOf(image: Tensor): [height: number, width: number] {
  const { shape } = image;
  if (image.ndim < 3) throw new ShapeError(`an image is [..., channels, height, width], not ${showShape(shape)}`);
  // What `readImage` gives would pass for an image of many channels, a few pixels wide.
  if (image.dtype === "uint8" && image.ndim === 3 && shape[0] > 4 && shape[2] <= 4)
    throw new ShapeError(`${showShape(shape)} has its channels last; put toImage or toTensor before this transform`);
  return shape.slice(-2) as [number, number];
}

/** A height and a width, from both or from the side of a square. */
export function pairOf(size: Dims): [height: number, width: number] {
  const sides = [size].flat();
  if (sides.length < 1 || sides.length > 2 || sides.some((side) => side < 1))
    throw new ValueError(`size must be one or two positive numbers, not ${showShape(sides)}`);
  return [sides[0], sides[1] ?? sides[0]];
}

/** One number, or one for each of an image's channels, as a tensor that broadcasts against it. */
export function perChannel(name: string, given: number | readonly number[], image: Tensor): Tensor {
  const values = [given].flat();
  if (values.length !== 1 && values.length !== image.shape.at(-3))
    throw new ShapeError(
      `${name} ${showShape(values)} must have a number for each channel of ${showShape(image.shape)}`,
    );
  return tensor(values, { dtype: isFloat(image) ? image.dtype : "float32" }).view([-1, 1, 1]);
}

export const INTERPOLATION =
  'interpolation:"nearest"|"nearest-exact"|"bilinear"|"bicubic"|"lanczos"="bilinear"' as const;
export const SAMPLING = 'interpolation:"nearest"|"bilinear"="nearest"' as const;
export const PADDING_MODE = 'paddingMode:"constant"|"edge"|"reflect"|"symmetric"="constant"' as const;
