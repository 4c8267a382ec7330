// Reading at indices that are a tensor.
import * as P from "../generated/primitives.js";
import type { Tensor } from "../tensor/tensor.js";
import type { Indices, Int } from "../types.js";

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
  return P.indexSelect(input, index, dim);
}
