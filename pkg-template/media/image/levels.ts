// Computing on an image's levels as floats, whether it holds bytes or floats.
import { DTypeError } from "../../errors.js";
import { isFloat, workingDType } from "../../ops/dims.js";
import type { Tensor } from "../../tensor/tensor.js";
import { sizeOf } from "./sizes.js";

export function levelsOf(image: Tensor): Tensor {
  sizeOf(image);
  if (image.dtype === "uint8") return image.cast("float32");
  if (isFloat(image)) return image.cast(workingDType(image));
  throw new DTypeError(`an image holds uint8 or floats, not ${image.dtype}`);
}

/** Levels in an image's own dtype, each as the nearest value that it has. */
export const asImage = (levels: Tensor, { dtype }: Tensor): Tensor =>
  (dtype === "uint8" ? levels.round() : levels).cast(dtype);
