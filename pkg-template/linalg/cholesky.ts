// The Cholesky decomposition, and what is solved with it.
import { withRecording } from "../autograd/mode.js";
import { adjoint } from "../complex/ops.js";
import * as P from "../generated/primitives.js";
import { matmul } from "../ops/products.js";
import { tril } from "../ops/triangles.js";
import type { Tensor } from "../tensor/tensor.js";
import type { TensorTuple } from "../types.js";
import * as K from "./kernels.js";
import { recordOne } from "./record.js";
import { identityLike, requireSquareMatrices, tuple } from "./shared.js";
import { solveTriangular } from "./solve.js";

/**
 * `cholesky` that reports a failure in `info`, as the order of the first leading minor that is not positive, unless
 * `checkErrors` is set.
 *
 * @op linalg
 */
export function choleskyEx(A: Tensor, upper = false, checkErrors = false): TensorTuple<["L", "info"]> {
  requireSquareMatrices(A);
  const [factor, info] = withRecording(false, () => K.cholesky([upper ? adjoint(A) : A], checkErrors));
  recordOne("LinalgCholesky", [A], factor, [factor], (g, [l]) => {
    const lower = tril(matmul(adjoint(l), g));
    const hermitian = P.mul(P.add(lower, adjoint(tril(lower, -1))), 0.5);
    return [solveTriangular(l, solveTriangular(adjoint(l), hermitian, true), false, false)];
  });
  return tuple(["L", "info"], [upper ? adjoint(factor) : factor, info]);
}

/**
 * The lower triangle `L` with `A = L Lᴴ`, from `A`'s lower triangle; with `upper`, `Lᴴ` from the upper one. A matrix that
 * is not positive-definite is a `LinAlgError`.
 *
 * @op linalg root
 */
export function cholesky(A: Tensor, upper = false): Tensor {
  return choleskyEx(A, upper, true)[0];
}

/**
 * The `X` with `A X = B`, from `A`'s Cholesky factor.
 *
 * @op
 */
export function choleskySolve(B: Tensor, L: Tensor, upper = false): Tensor {
  requireSquareMatrices(L, "L");
  const [lower, above] = upper ? [adjoint(L), L] : [L, adjoint(L)];
  return solveTriangular(above, solveTriangular(lower, B, false), true);
}

/**
 * A matrix's inverse, from its Cholesky factor.
 *
 * @op
 */
export function choleskyInverse(L: Tensor, upper = false): Tensor {
  requireSquareMatrices(L, "L");
  return choleskySolve(identityLike(L), L, upper);
}
