// The QR decomposition.
import { shouldRecord } from "../autograd/derivative.js";
import { withRecording } from "../autograd/mode.js";
import { adjoint } from "../complex/ops.js";
import { AutogradError, ShapeError, showShape } from "../errors.js";
import * as P from "../generated/primitives.js";
import { eye, zeros, zerosLike } from "../ops/create.js";
import { requireSameDType } from "../ops/dims.js";
import { cat } from "../ops/join.js";
import { matmul } from "../ops/products.js";
import { tril, triu } from "../ops/triangles.js";
import { sameShape } from "../tensor/layout.js";
import type { Tensor } from "../tensor/tensor.js";
import type { TensorTuple } from "../types.js";
import * as K from "./kernels.js";
import { recordAll } from "./record.js";
import {
  asColumn,
  batchOf,
  columnsOf,
  diagonalMask,
  firstColumns,
  firstRows,
  requireMatrices,
  rowsOf,
  sumOf,
  tuple,
} from "./shared.js";
import { overAdjoint, solveTriangular } from "./solve.js";

function qrGrad(qGrad: Tensor | undefined, rGrad: Tensor | undefined, q: Tensor, r: Tensor): Tensor {
  const size = columnsOf(q);
  const gap = sumOf(rGrad && matmul(rGrad, adjoint(r)), qGrad && P.neg(matmul(adjoint(q), qGrad)));
  const halved = (x: Tensor): Tensor => P.where(diagonalMask(size), P.mul(x, 0.5), x);
  if (size === columnsOf(r)) {
    const upper = triu(gap);
    return overAdjoint(sumOf(matmul(q, halved(P.add(upper, adjoint(upper)))), qGrad), r);
  }
  const square = overAdjoint(matmul(q, halved(tril(P.sub(adjoint(gap), gap)))), firstColumns(r, size));
  return sumOf(cat([square, zerosLike(P.slice(r, -1, size, undefined, 1))], -1), rGrad && matmul(q, rGrad));
}

const refusing = (message: string) => (): never => {
  throw new AutogradError(message);
};

/**
 * `A = Q R`, with orthonormal columns and an upper triangle. `"complete"` makes `Q` square, and `"r"` leaves it empty.
 * The gradient needs the reduced `Q`, and leading columns that are independent.
 *
 * @op linalg
 */
export function qr(A: Tensor, mode: "reduced" | "complete" | "r" = "reduced"): TensorTuple<["Q", "R"]> {
  requireMatrices(A);
  const size = mode === "complete" ? rowsOf(A) : Math.min(rowsOf(A), columnsOf(A));
  const results = withRecording(false, () => {
    const [packed, tau] = K.reflect([A]);
    return [mode === "r" ? zeros([0], A.dtype) : K.accumulate([packed, tau], size)[0], triu(firstRows(packed, size))];
  });
  if (mode === "r" || size > columnsOf(A))
    recordAll(
      "LinalgQr",
      [A],
      results,
      [],
      refusing(`qr has no gradient in mode "${mode}" for ${showShape(A.shape)}; use "reduced"`),
    );
  else recordAll("LinalgQr", [A], results, results, ([qGrad, rGrad], [q, r]) => [qrGrad(qGrad, rGrad, q, r)]);
  return tuple(["Q", "R"], results);
}

/**
 * `R` with the Householder vectors of `Q` below it, and their scales, for `linalg.householderProduct`. It has no gradient.
 *
 * @op
 */
export function geqrf(input: Tensor): TensorTuple<["a", "tau"]> {
  requireMatrices(input, "input");
  return tuple(
    ["a", "tau"],
    recordAll("Geqrf", [input], K.reflect([input]), [], refusing("geqrf has no gradient; use linalg.qr")),
  );
}

/**
 * The first columns of the product of the reflections `I - tau v vᴴ`, where each `v` is a one and what lies below `A`'s
 * diagonal.
 *
 * @op linalg
 */
export function householderProduct(A: Tensor, tau: Tensor): Tensor {
  requireMatrices(A);
  requireSameDType(A, tau);
  const [rows, columns, count] = [rowsOf(A), columnsOf(A), columnsOf(tau)];
  if (!(rows >= columns && columns >= count) || !sameShape(tau.shape.slice(0, -1), batchOf(A))) {
    throw new ShapeError(
      `A ${showShape(A.shape)} and tau ${showShape(tau.shape)} must be [..., m, n] and [..., k] with m ≥ n ≥ k`,
    );
  }
  if (!shouldRecord([A, tau])) return K.accumulate([A, tau], columns)[0];
  // The product is `I - V F Vᴴ`, where `(I + diag(tau) triu(VᴴV, 1)) F = diag(tau)`.
  const v = P.add(tril(firstColumns(A, count), -1), eye(rows, count, A.dtype));
  const triangle = P.mul(asColumn(tau), matmul(adjoint(v), v));
  const along = solveTriangular(triangle, P.mul(asColumn(tau), adjoint(firstRows(v, columns))), true, true, true);
  return P.sub(eye(rows, columns, A.dtype), matmul(v, along));
}
