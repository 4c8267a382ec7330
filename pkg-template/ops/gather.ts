// Reading at indices that are a tensor.
import * as P from "../generated/primitives.js";
import type { Tensor } from "../tensor/tensor.js";
import type { Indices, Int } from "../types.js";
import { readAt } from "./advanced-index.js";
import { cast } from "./convert.js";
import { commonShape, requireInteger, requireMask, requireRank, wrapDim } from "./dims.js";
import { pickSlices } from "./quantize.js";

/**
 * The elements at `index` along a dim, in the shape of `index`.
 *
 * @op
 */
export function gather(input: Tensor, dim: Int, index: Indices): Tensor {
  return P.gather(input, index, dim);
}

/**
 * The slices at the 1-D `index` along a dim.
 *
 * @op
 */
export function indexSelect(input: Tensor, dim: Int, index: Indices): Tensor {
  return pickSlices(input, index, dim);
}

/**
 * The elements at flat, row-major indices, in the shape of `index`. Negative ones count from the end.
 *
 * @op
 */
export function take(input: Tensor, index: Indices): Tensor {
  if (index.numel > 0) requireInteger("index", index);
  return readAt(P.reshape(input, [input.numel]), [index.numel > 0 ? index : cast(index, "int64")]);
}

/**
 * As `gather`, but the other dims broadcast and negative indices count from the end. Without a dim, both are flattened.
 *
 * @op
 */
export function takeAlongDim(input: Tensor, indices: Indices, dim?: Int): Tensor {
  if (dim === undefined) return take(input, P.reshape(indices, [indices.numel]));
  requireRank("indices", indices, input.ndim);
  const along = wrapDim(dim, input.ndim);
  const sized = (shape: readonly number[], size: number): number[] =>
    shape.map((old, at) => (at === along ? size : old));
  const shape = sized(commonShape([sized(input.shape, 1), sized(indices.shape, 1)]), -1);
  return P.gather(P.expand(input, shape), P.expand(P.wrapIndex(indices, input.shape, along), shape), along);
}

/**
 * The elements where a bool mask is set, as a vector. The two broadcast.
 *
 * @op
 */
export function maskedSelect(input: Tensor, mask: Indices): Tensor {
  requireMask(mask);
  const shape = commonShape([input.shape, mask.shape]);
  return readAt(P.expand(input, shape), [P.expand(mask, shape)]);
}
