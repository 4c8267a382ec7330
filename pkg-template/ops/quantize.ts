// To and from the quantised dtypes, which `docs/quantization.md` describes.
import { shouldRecord } from "../autograd/derivative.js";
import * as P from "../generated/primitives.js";
import type { Tensor } from "../tensor/tensor.js";
import type { DType } from "../types.js";
import { cast } from "./convert.js";
import { isFloat, wrapDim } from "./dims.js";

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

/** `indexSelect`. Rows of a quantised tensor stay blocks, unless the view splits its blocks. */
export function pickSlices(input: Tensor, index: Tensor, dim: number): Tensor {
  const { info, shape, strides, rank } = input._layout;
  if (info.blockSize === 1 || rank < 2 || wrapDim(dim, rank) === rank - 1) return P.indexSelect(input, index, dim);
  const counts = [input._offset, shape[rank - 1], ...strides.slice(0, -1)];
  const isWhole = strides[rank - 1] === 1 && counts.every((count) => count % info.blockSize === 0);
  return (isWhole ? P.pickBlocks : P.indexSelect)(input, index, dim);
}

/** Tensors that are about to be joined by rows, with the floats quantised as the others are, if nothing is against that. */
export function quantizedAlike(tensors: readonly Tensor[]): readonly Tensor[] {
  const dtype = tensors.find(isQuantized)?.dtype;
  if (dtype !== "q4_0" && dtype !== "q8_0") return tensors;
  const fits = (x: Tensor): boolean => x.dtype === dtype || (isFloat(x) && !isQuantized(x) && !shouldRecord([x]));
  return tensors.every(fits) ? tensors.map((x) => quantize(x, dtype)) : tensors;
}
