// Matrix products.
import { ShapeError, showShape } from "../errors.js";
import * as P from "../generated/primitives.js";
import type { Tensor } from "../tensor/tensor.js";

/**
 * The matrix product. A vector counts as a row on the left and a column on the right; batch dims broadcast.
 *
 * @op
 */
export function matmul(input: Tensor, other: Tensor): Tensor {
  return P.matmul(input, other, undefined);
}

/** Refuses operands of other ranks, and batches of different sizes. */
export function requireRanks(a: Tensor, rankA: number, b: Tensor, rankB: number): void {
  const shapes = `${showShape(a.shape)} and ${showShape(b.shape)}`;
  if (a.ndim !== rankA || b.ndim !== rankB) throw new ShapeError(`expected ${rankA} and ${rankB} dims, not ${shapes}`);
  if (rankA === 3 && a.shape[0] !== b.shape[0]) throw new ShapeError(`the batch sizes of ${shapes} differ`);
}

/**
 * The product of two matrices.
 *
 * @op
 */
export function mm(input: Tensor, mat2: Tensor): Tensor {
  requireRanks(input, 2, mat2, 2);
  return matmul(input, mat2);
}

/**
 * The products of two batches of matrices.
 *
 * @op
 */
export function bmm(input: Tensor, mat2: Tensor): Tensor {
  requireRanks(input, 3, mat2, 3);
  return matmul(input, mat2);
}

/**
 * The product of a matrix and a vector.
 *
 * @op
 */
export function mv(input: Tensor, vec: Tensor): Tensor {
  requireRanks(input, 2, vec, 1);
  return matmul(input, vec);
}

/**
 * The dot product of two vectors.
 *
 * @op
 */
export function dot(input: Tensor, other: Tensor): Tensor {
  requireRanks(input, 1, other, 1);
  return matmul(input, other);
}

/**
 * `input` times the transpose of an `[out, in]` weight, plus a bias.
 *
 * @op nn.functional
 */
export function linear(input: Tensor, weight: Tensor, bias?: Tensor): Tensor {
  if (weight.ndim === 0 || weight.ndim > 2 || input.shape.at(-1) !== weight.shape.at(-1)) {
    throw new ShapeError(
      `cannot apply a weight ${showShape(weight.shape)}, which is [out, in], to ${showShape(input.shape)}`,
    );
  }
  return P.matmul(input, P.transpose(weight, 0, -1), bias);
}
