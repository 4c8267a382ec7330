// To and from the quantised dtypes, which `docs/quantization.md` describes.
import * as P from "../generated/primitives.js";
import type { Tensor } from "../tensor/tensor.js";
import type { DType } from "../types.js";
import { cast } from "./convert.js";

/**
 * Floats as `"q4_0"` or `"q8_0"`, with the bytes that a GGUF file would hold. The last size must be a multiple of 32.
 * The result is outside the graph; a tensor that has the dtype already is returned as it is.
 *
 * @op
 */
export function quantize(input: Tensor, dtype: DType): Tensor {
  return input.dtype === dtype && isQuantized(input) ? input : P.quantize(input, dtype);
}

/**
 * The elements in float32.
 *
 * @op
 */
export function dequantize(input: Tensor): Tensor {
  return cast(input, "float32");
}

/**
 * Whether the dtype stores its elements in blocks that share a scale.
 *
 * @op method
 */
export function isQuantized(input: Tensor): boolean {
  return input._layout.info.blockSize > 1;
}
