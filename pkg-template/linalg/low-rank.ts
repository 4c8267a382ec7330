// Truncated decompositions from a random projection, by the method of Halko, Martinsson and Tropp (2011).
import { adjoint } from "../complex/ops.js";
import { ValueError } from "../errors.js";
import * as P from "../generated/primitives.js";
import { matmul } from "../ops/products.js";
import { randn } from "../ops/random.js";
import type { Tensor } from "../tensor/tensor.js";
import type { Int } from "../types.js";
import { jacobiSvd, orthonormalised } from "./narrow.js";
import { qr } from "./qr.js";
import { columnsOf, requireMatrices, rowsOf } from "./shared.js";
import { svd } from "./spectral.js";

const MAX_PASSES = 1000;

/**
 * `[U, S, V]` with `q` columns, such that `U diag(S) Vᴴ` is near `A`, or `A - M`. Each of the `niter` passes over the
 * matrix makes it nearer. Take `q` a little above the rank that you need.
 *
 * @op
 * @nomethod
 * @random
 */
export function svdLowrank(A: Tensor, q: Int = 6, niter: Int = 2, M?: Tensor): [U: Tensor, S: Tensor, V: Tensor] {
  requireMatrices(A);
  if (q < 0 || niter < 0) throw new ValueError(`q and niter must not be negative, but are ${q} and ${niter}`);
  if (niter > MAX_PASSES) throw new ValueError(`niter is ${niter}, past the limit of ${MAX_PASSES}`);
  const given = M === undefined ? A : P.sub(A, P.expand(M, A.shape));
  const isWide = rowsOf(A) < columnsOf(A);
  const tall = isWide ? adjoint(given) : given;
  const rank = Math.min(q, columnsOf(tall));
  // The GPU has no kernels for QR and SVD, but matrices this narrow can be factored there with ordinary ops.
  const staysOnGpu = A.device !== "cpu" && A.dtype === "float32" && rank > 0;
  const basisOf = (x: Tensor): Tensor => (staysOnGpu ? orthonormalised(x) : qr(x)[0]);
  let basis = basisOf(matmul(tall, randn([columnsOf(tall), rank], A.dtype)));
  for (let pass = 0; pass < niter; pass++) basis = basisOf(matmul(tall, basisOf(matmul(adjoint(tall), basis))));
  const projected = matmul(adjoint(tall), basis);
  const [right, values, turn] = staysOnGpu ? jacobiSvd(projected) : svd(projected, false);
  const left = matmul(basis, adjoint(turn));
  return isWide ? [right, values, left] : [left, values, right];
}

/**
 * `svdLowrank` of samples in rows, less their mean if `center` is set. The columns of `V` are the principal directions,
 * and `S² / (rows - 1)` the variances along them. `q` is 6 by default, or as many as there are.
 *
 * @op
 * @nomethod
 * @random
 */
export function pcaLowrank(A: Tensor, q?: Int, center = true, niter: Int = 2): [U: Tensor, S: Tensor, V: Tensor] {
  requireMatrices(A);
  const most = Math.min(rowsOf(A), columnsOf(A));
  if (q !== undefined && q > most)
    throw new ValueError(`q must be at most ${most}, the matrix's smaller size, not ${q}`);
  return svdLowrank(A, q, niter, center ? P.mean(A, [-2], true, undefined) : undefined);
}
