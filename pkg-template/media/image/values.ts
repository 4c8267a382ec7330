// An image's layout, dtype and levels.
import type { Arguments } from "../../api/arguments.js";
import { DTypeError, ShapeError, showShape, ValueError } from "../../errors.js";
import { wrap } from "../../nn/layers/wrap.js";
import { requireFloat } from "../../ops/dims.js";
import type { Tensor } from "../../tensor/tensor.js";
import { transform } from "../transform.js";
import { perChannel, sizeOf } from "./sizes.js";

const isFloat = (dtype: string): boolean => dtype.includes("float");

/** `[channels, height, width]`, as the other transforms take it, from `[height, width, channels]` or `[height, width]`. */
export function toImage(pixels: Tensor): Tensor {
  return transform("toImage", pixels, "", [], () => {
    if (pixels.ndim === 2) return pixels.unsqueeze(0);
    if (pixels.ndim === 3 && pixels.shape[2] <= 4) return pixels.permute([2, 0, 1]).contiguous();
    throw new ShapeError(`expected [height, width, 1 to 4 channels], not ${showShape(pixels.shape)}`);
  });
}

const TO_DTYPE = "dtype:DType, scale:boolean=false";

/** Casts. With `scale`, uint8's levels of 0 to 255 become a float's 0 to 1, or the other way round. */
export function toDtype(image: Tensor, ...args: Arguments<typeof TO_DTYPE>): Tensor {
  return transform("toDtype", image, TO_DTYPE, args, ({ dtype, scale }) => {
    if (!scale || dtype === image.dtype || (isFloat(dtype) && isFloat(image.dtype))) return image.cast(dtype);
    if (image.dtype === "uint8" && isFloat(dtype)) return image.cast(dtype).div(255);
    // Just under 256, so that each level takes an equal share of 0 to 1.
    if (dtype === "uint8" && isFloat(image.dtype)) return image.cast("float32").mul(255.999).clamp(0, 255).cast(dtype);
    throw new DTypeError(`can scale between uint8 and floats, not from ${image.dtype} to ${dtype}`);
  });
}

/** `toImage`, with uint8's levels as float32 from 0 to 1. */
export function toTensor(pixels: Tensor): Tensor {
  return transform("toTensor", pixels, "", [], () =>
    toDtype(toImage(pixels), pixels.dtype === "uint8" ? "float32" : pixels.dtype, true),
  );
}

const NORMALIZE = "mean:number|number[], std:number|number[]";

/** `(image - mean) / std`, each of which is one number or has one for each channel. */
export function normalize(image: Tensor, ...args: Arguments<typeof NORMALIZE>): Tensor {
  return transform("normalize", image, NORMALIZE, args, ({ mean, std }) => {
    sizeOf(image);
    requireFloat(image);
    if ([std].flat().includes(0)) throw new ValueError("std must not be 0");
    return image.sub(perChannel("mean", mean, image)).div(perChannel("std", std, image));
  });
}

const GRAYSCALE = "numOutputChannels:Int=1";

/** The luma of an RGB image, in 1 channel or repeated in 3. */
export function rgbToGrayscale(image: Tensor, ...args: Arguments<typeof GRAYSCALE>): Tensor {
  return transform("rgbToGrayscale", image, GRAYSCALE, args, ({ numOutputChannels: channels }) => {
    sizeOf(image);
    if (channels !== 1 && channels !== 3) throw new ValueError(`numOutputChannels must be 1 or 3, not ${channels}`);
    if (image.shape.at(-3) !== 1 && image.shape.at(-3) !== 3)
      throw new ShapeError(`expected 1 or 3 channels, not ${showShape(image.shape)}`);
    const [red, green, blue] = image.split(1, -3);
    const luma = green === undefined ? red : red.mul(0.2989).add(green.mul(0.587)).add(blue.mul(0.114));
    return luma.cast(image.dtype).expand(image.shape.with(-3, channels)).clone();
  });
}

export class ToImage extends wrap(toImage, "") {}
export class ToTensor extends wrap(toTensor, "") {}
export class ToDtype extends wrap(toDtype, TO_DTYPE) {}
export class Normalize extends wrap(normalize, NORMALIZE) {}
export class Grayscale extends wrap(rgbToGrayscale, GRAYSCALE) {}
