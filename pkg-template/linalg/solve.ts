// Square systems and inverses.
import { mode, withRecording } from "../autograd/mode.js";
import { adjoint, conj } from "../complex/ops.js";
import { ShapeError, showShape } from "../errors.js";
import * as P from "../generated/primitives.js";
import { commonShape, requireRank, requireSameDType } from "../ops/dims.js";
import { matmul } from "../ops/products.js";
import { tril, triu } from "../ops/triangles.js";
import { sameShape } from "../tensor/layout.js";
import type { Tensor } from "../tensor/tensor.js";
import type { TensorTuple } from "../types.js";
import * as K from "./kernels.js";
import { recordOne } from "./record.js";
import {
  asColumn,
  batchOf,
  columnsOf,
  identityLike,
  inBatch,
  requireSquareMatrices,
  rowsOf,
  transposed,
  tuple,
} from "./shared.js";

/** Checks `A X = B`, or without `left` `X A = B`. */
export function requireSystem(a: Tensor, b: Tensor, left: boolean): void {
  requireSquareMatrices(a);
  requireRank("B", b, 2, Infinity);
  requireSameDType(a, b);
  if ((left ? rowsOf(b) : columnsOf(b)) !== rowsOf(a)) {
    throw new ShapeError(
      `cannot solve ${left ? "A X" : "X A"} = B for A ${showShape(a.shape)} and B ${showShape(b.shape)}`,
    );
  }
  commonShape([batchOf(a), batchOf(b)]);
}

/** Whether `B` is vectors, by PyTorch's rule. */
export const isVectors = (a: Tensor, b: Tensor): boolean => b.ndim === 1 || sameShape(b.shape, a.shape.slice(0, -1));

/** `A⁻¹ B`, or `A⁻ᴴ B`, from `A`'s factors, with nothing recorded. */
export function solveFactored(factors: Tensor, pivots: Tensor, b: Tensor, isAdjoint: boolean): Tensor {
  const batch = commonShape([batchOf(factors), batchOf(b)]);
  return withRecording(
    false,
    () => K.luSolve([inBatch(b, batch), inBatch(factors, batch), inBatch(pivots, batch, 1)], isAdjoint)[0],
  );
}

const matrixGrad = (rightGrad: Tensor, solution: Tensor): Tensor => matmul(P.neg(rightGrad), adjoint(solution));

/** `A⁻¹ B`, and the first zero pivot of each matrix. */
export function leftDivide(a: Tensor, b: Tensor, check = false): [Tensor, Tensor] {
  const [factors, pivots, info] = K.lu([a], check);
  const result = solveFactored(factors, pivots, b, false);
  recordOne("LinalgSolve", [a, b], result, [a, result, factors, pivots], (g, [a, x, factors, pivots], needs) => {
    const rightGrad = mode.recording ? leftDivide(adjoint(a), g)[0] : solveFactored(factors, pivots, g, true);
    return [needs[0] ? matrixGrad(rightGrad, x) : undefined, rightGrad];
  });
  return [result, info];
}

/**
 * `solve` that reports a singular matrix in `info`, as the number of its first zero pivot, unless `checkErrors` is set.
 *
 * @op linalg
 */
export function solveEx(A: Tensor, B: Tensor, left = true, checkErrors = false): TensorTuple<["result", "info"]> {
  const vectors = isVectors(A, B);
  const b = vectors ? asColumn(B) : B;
  requireSystem(A, b, left);
  const [x, info] = left ? leftDivide(A, b, checkErrors) : leftDivide(transposed(A), transposed(b), checkErrors);
  return tuple(["result", "info"], [vectors ? P.squeeze(x, [-1]) : left ? x : transposed(x), info]);
}

/**
 * The `X` with `A X = B`, or without `left` `X A = B`. `B` is vectors if it has one dim or `A`'s shape less the last.
 * A singular matrix is a `LinAlgError`.
 *
 * @op linalg
 */
export function solve(A: Tensor, B: Tensor, left = true): Tensor {
  return solveEx(A, B, left, true)[0];
}

/**
 * `inv` that reports a singular matrix in `info`, as `solveEx` does.
 *
 * @op linalg
 */
export function invEx(A: Tensor, checkErrors = false): TensorTuple<["inverse", "info"]> {
  requireSquareMatrices(A);
  return tuple(["inverse", "info"], leftDivide(A, identityLike(A), checkErrors));
}

/**
 * The inverse of each matrix. A singular one is a `LinAlgError`.
 *
 * @op linalg
 */
export function inv(A: Tensor): Tensor {
  return invEx(A, true)[0];
}

/**
 * The `X` with `A X = B`, or without `left` `X A = B`, for the upper or the lower triangle of `A`. With `unitriangular`
 * the diagonal counts as ones. A zero on it gives infinities or NaN.
 *
 * @op linalg
 */
export function solveTriangular(A: Tensor, B: Tensor, upper: boolean, left = true, unitriangular = false): Tensor {
  requireSystem(A, B, left);
  if (!left) return transposed(solveTriangular(transposed(A), transposed(B), !upper, true, unitriangular));
  const batch = commonShape([batchOf(A), batchOf(B)]);
  const [result] = withRecording(false, () =>
    K.triangularSolve([inBatch(B, batch), inBatch(A, batch)], upper, unitriangular),
  );
  return recordOne("LinalgSolveTriangular", [A, B], result, [A, result], (g, [a, x], needs) => {
    const rightGrad = solveTriangular(adjoint(a), g, !upper, true, unitriangular);
    const skipped = Number(unitriangular);
    if (!needs[0]) return [undefined, rightGrad];
    return [upper ? triu(matrixGrad(rightGrad, x), skipped) : tril(matrixGrad(rightGrad, x), -skipped), rightGrad];
  });
}

/** `X U⁻ᴴ` for the upper triangle of `u`. */
export const overAdjoint = (x: Tensor, u: Tensor): Tensor => transposed(solveTriangular(conj(u), transposed(x), true));
