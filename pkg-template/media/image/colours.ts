// Changing an image's colours. White is 255 in uint8, and 1 in floats.
import type { Arguments } from "../../api/arguments.js";
import { ShapeError, showShape, ValueError } from "../../errors.js";
import * as m from "../../generated/namespaces/root.js";
import { tensor } from "../../ops/create.js";
import type { Tensor } from "../../tensor/tensor.js";
import { transform } from "../transform.js";
import { around, drawing, sometimes, uniform, upTo } from "./draws.js";
import { levelsOf } from "./levels.js";
import { rgbToGrayscale, toDtype } from "./values.js";

function requireColours(image: Tensor): void {
  if (image.shape.at(-3) !== 1 && image.shape.at(-3) !== 3)
    throw new ShapeError(`expected 1 or 3 channels, not ${showShape(image.shape)}`);
}

/** A function that moves an image away from what `plain` makes of it, by a factor: 0 gives that, and 1 the image. */
const blending =
  (name: string, plain: (image: Tensor) => Tensor | number) =>
  (image: Tensor, ...args: Arguments<"factor:number">): Tensor =>
    transform(name, image, "factor:number", args, ({ factor }) => {
      if (!(factor >= 0 && factor < Infinity)) throw new ValueError(`factor must be from 0 up, not ${factor}`);
      const levels = levelsOf(image);
      requireColours(image);
      const blend = levels.mul(factor).add(plain(image), { alpha: 1 - factor });
      return blend.clamp(0, image.dtype === "uint8" ? 255 : 1).cast(image.dtype);
    });

const grayOf = (image: Tensor): Tensor => levelsOf(rgbToGrayscale(image));

/** A factor of 0 gives black, and 1 the image. */
export const adjustBrightness = /* @__PURE__ */ blending("adjustBrightness", () => 0);

/** A factor of 0 gives the image's mean gray, and 1 the image. */
export const adjustContrast = /* @__PURE__ */ blending("adjustContrast", (image) => grayOf(image).mean([-2, -1], true));

/** A factor of 0 gives the image in gray, and 1 the image. */
export const adjustSaturation = /* @__PURE__ */ blending("adjustSaturation", grayOf);

/** Moves each colour round the colour wheel by a share of a turn, from -0.5 to 0.5. */
export function adjustHue(image: Tensor, ...args: Arguments<"factor:number">): Tensor {
  return transform("adjustHue", image, "factor:number", args, ({ factor }) => {
    if (!(Math.abs(factor) <= 0.5)) throw new ValueError(`factor must be from -0.5 to 0.5, not ${factor}`);
    const levels = levelsOf(image).div(image.dtype === "uint8" ? 255 : 1);
    requireColours(image);
    if (image.shape.at(-3) === 1) return image;
    const [[red, green, blue], most] = [levels.split(1, -3), levels.amax(-3, true)];
    const chroma = most.sub(levels.amin(-3, true));
    // The hue in sixths of a turn is the place of the strongest channel, moved towards the stronger of its neighbours.
    const near = (place: number, before: Tensor, after: Tensor) =>
      after
        .sub(before)
        .div(m.where(chroma.gt(0), chroma, 1))
        .add(place + 6 * factor);
    const hue = m.where(
      most.eq(red),
      near(0, blue, green),
      m.where(most.eq(green), near(2, red, blue), near(4, green, red)),
    );
    const phase = hue.add(tensor([5, 3, 1], { dtype: levels.dtype }).view([3, 1, 1])).remainder(6);
    return toDtype(most.sub(chroma.mul(phase.minimum(m.sub(4, phase)).clamp(0, 1))), image.dtype, true);
  });
}

const JITTER =
  "brightness:number|number[]=0, contrast:number|number[]=0, saturation:number|number[]=0, hue:number|number[]=0";

/** Makes the four adjustments in a random order. Each setting is a range of factors, or its reach from no change. */
export class ColorJitter extends drawing("ColorJitter", JITTER, (image, settings) => {
  const adjustments = [
    [adjustBrightness, around("brightness", settings.brightness, 1, 0), 1],
    [adjustContrast, around("contrast", settings.contrast, 1, 0), 1],
    [adjustSaturation, around("saturation", settings.saturation, 1, 0), 1],
    [adjustHue, around("hue", settings.hue, 0, -0.5, 0.5), 0],
  ] as const;
  const left = adjustments.filter(([, range, neutral]) => range.some((factor) => factor !== neutral));
  let result = image;
  while (left.length > 0) {
    const [[adjust, range]] = left.splice(upTo(left.length - 1), 1);
    result = adjust(result, uniform(...range));
  }
  return result;
}) {}

/** Makes an image gray, in all its channels, with probability `p`. */
export class RandomGrayscale extends drawing(
  "RandomGrayscale",
  "p:number=0.1",
  sometimes((image) => rgbToGrayscale(image, image.size(-3))),
) {}
