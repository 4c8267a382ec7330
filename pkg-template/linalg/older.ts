// PyTorch's older, top-level forms of the `linalg` ops, with their own names and conventions.
import { adjoint } from "../complex/ops.js";
import * as P from "../generated/primitives.js";
import { zeros } from "../ops/create.js";
import { isComplexTensor } from "../tensor/complex.js";
import type { Tensor } from "../tensor/tensor.js";
import type { Indices, TensorTuple } from "../types.js";
import { luSolve, slogdet } from "./lu.js";
import { householderProduct, qr } from "./qr.js";
import { pinv } from "./rank.js";
import { batchOf, columnsOf, rowsOf, tuple } from "./shared.js";
import { inv } from "./solve.js";
import { svd, svdvals } from "./spectral.js";

/**
 * `linalg.inv`.
 *
 * @op
 */
export function inverse(input: Tensor): Tensor {
  return inv(input);
}

/**
 * `linalg.pinv`, with `rcond` as its `rtol`.
 *
 * @op
 */
export function pinverse(input: Tensor, rcond = 1e-15): Tensor {
  return pinv(input, 0, rcond);
}

/**
 * The logarithm of each matrix's determinant; NaN where that is real and negative.
 *
 * @op
 */
export function logdet(input: Tensor): Tensor {
  const [sign, size] = slogdet(input);
  return isComplexTensor(sign) ? P.add(P.log(sign), size) : P.where(P.lt(sign, 0), Number.NaN, size);
}

/**
 * `linalg.qr`: reduced, or without `some` complete.
 *
 * @op
 * @name qr
 */
export function olderQr(input: Tensor, some = true): TensorTuple<["Q", "R"]> {
  return qr(input, some ? "reduced" : "complete");
}

/**
 * `linalg.householderProduct`.
 *
 * @op
 */
export function orgqr(input: Tensor, tau: Tensor): Tensor {
  return householderProduct(input, tau);
}

/**
 * `linalg.svd`, but reduced unless `some` is false, and with `V` in place of its adjoint. Without `computeUv` the vectors
 * are zeros.
 *
 * @op
 * @name svd
 */
export function olderSvd(input: Tensor, some = true, computeUv = true): TensorTuple<["U", "S", "V"]> {
  const none = (size: number): Tensor => zeros([...batchOf(input), size, size], input.dtype);
  if (!computeUv) {
    const values = svdvals(input);
    return tuple(["U", "S", "V"], [none(rowsOf(input)), values, none(columnsOf(input))]);
  }
  const [u, s, vh] = svd(input, !some);
  return tuple(["U", "S", "V"], [u, s, adjoint(vh)]);
}

/**
 * `linalg.luSolve`, with the right sides first.
 *
 * @op
 * @name luSolve
 */
export function olderLuSolve(b: Tensor, LUData: Tensor, LUPivots: Indices): Tensor {
  return luSolve(LUData, LUPivots, b);
}
