// Singular values and eigenvalues.
import { shouldRecord } from "../autograd/derivative.js";
import { withRecording } from "../autograd/mode.js";
import { adjoint, conj, imag, real } from "../complex/ops.js";
import * as P from "../generated/primitives.js";
import { matmul } from "../ops/products.js";
import { requireAll } from "../ops/require.js";
import { diagEmbed } from "../ops/triangles.js";
import { isComplexTensor } from "../tensor/complex.js";
import type { Tensor } from "../tensor/tensor.js";
import type { TensorTuple } from "../types.js";
import * as K from "./kernels.js";
import { inDouble } from "./module.js";
import { recordAll } from "./record.js";
import {
  asColumn,
  asRow,
  chain,
  columnsOf,
  diagonalMask,
  diagonalOf,
  firstColumns,
  firstRows,
  requireMatrices,
  requireSquareMatrices,
  rowsOf,
  sumOf,
  tuple,
} from "./shared.js";
import { leftDivide } from "./solve.js";

type Grad = Tensor | undefined;

const skew = (x: Tensor): Tensor => P.sub(x, adjoint(x));

/** Each `x[i, j]` over `values[j] - values[i]`, and zeros on the diagonal. */
function overGaps(x: Tensor, values: Tensor): Tensor {
  const mask = diagonalMask(columnsOf(values));
  return P.where(mask, 0, P.div(x, P.where(mask, 1, P.sub(asRow(values), asColumn(values)))));
}

/**
 * A complex vector is defined only up to its phase, so a loss that changes with that phase has no gradient. The diagonal
 * of `along` holds each vector's inner product with its gradient, whose imaginary part is that change.
 */
function requirePhaseFree(along: Tensor): void {
  if (!isComplexTensor(along) || along.numel === 0) return;
  withRecording(false, () => {
    const tolerance = P.mul(P.add(P.amax(P.abs(along), [-2, -1], true), 1), 1e-2);
    const depends = P.gt(asRow(P.abs(imag(diagonalOf(along)))), tolerance);
    requireAll(
      P.logicalNot(depends),
      "the loss depends on the phase of a complex vector, which is arbitrary, so it has no gradient",
    );
  });
}

function svdGrad(uGrad: Grad, sGrad: Grad, vhGrad: Grad, u: Tensor, s: Tensor, vh: Tensor): Tensor {
  if (uGrad === undefined && vhGrad === undefined) return matmul(P.mul(u, asRow(sGrad as Tensor)), vh);
  const [alongU, alongV] = [uGrad && matmul(adjoint(u), uGrad), vhGrad && matmul(vh, adjoint(vhGrad))];
  requirePhaseFree(sumOf(alongU, alongV));
  const turns = sumOf(alongU && P.mul(skew(alongU), asRow(s)), alongV && P.mul(asColumn(s), skew(alongV)));
  const phases = alongU && isComplexTensor(u) ? P.div(diagonalOf(skew(alongU)), P.mul(s, 2)) : undefined;
  const core = sumOf(overGaps(turns, P.mul(s, s)), sGrad && diagEmbed(sGrad), phases && diagEmbed(phases));
  // The longer side's vectors can also move out of their span.
  const outOfU = uGrad && rowsOf(u) > columnsOf(u) ? P.sub(uGrad, matmul(u, alongU as Tensor)) : undefined;
  const outOfV =
    vhGrad && columnsOf(vh) > rowsOf(vh) ? P.sub(vhGrad, matmul(adjoint(alongV as Tensor), vh)) : undefined;
  return sumOf(
    matmul(sumOf(matmul(u, core), outOfU && P.div(outOfU, asRow(s))), vh),
    outOfV && matmul(u, P.div(outOfV, asColumn(s))),
  );
}

/**
 * `A = U diag(S) Vh`, with the singular values falling. Without `fullMatrices` the vectors are only as many as the
 * values. The vectors' gradient needs values that all differ.
 *
 * @op linalg
 */
export function svd(A: Tensor, fullMatrices = true): TensorTuple<["U", "S", "Vh"]> {
  requireMatrices(A);
  const results = inDouble(A, (wide) => K.svd([wide], fullMatrices ? "full" : "thin"));
  recordAll("LinalgSvd", [A], results, results, ([uGrad, sGrad, vhGrad], [u, s, vh]) => {
    const [left, right] = [firstColumns, firstRows].map((first) => (x: Tensor) => first(x, columnsOf(s)));
    return [svdGrad(uGrad && left(uGrad), sGrad, vhGrad && right(vhGrad), left(u), s, right(vh))];
  });
  return tuple(["U", "S", "Vh"], results);
}

/**
 * The singular values, falling.
 *
 * @op linalg
 */
export function svdvals(A: Tensor): Tensor {
  requireMatrices(A);
  return shouldRecord([A]) ? svd(A, false).S : inDouble(A, (wide) => K.svd([wide], "none"))[1];
}

function hermitian(A: Tensor, triangle: "L" | "U", vectors: boolean): Tensor[] {
  requireSquareMatrices(A);
  const a = triangle === "U" ? adjoint(A) : A;
  const results = inDouble(a, (wide) => K.eigh([wide], vectors));
  return recordAll("LinalgEigh", [a], results, results, ([valuesGrad, vectorsGrad], [values, v]) => {
    if (vectorsGrad === undefined) return [matmul(P.mul(v, asRow(valuesGrad as Tensor)), adjoint(v))];
    const along = matmul(adjoint(v), vectorsGrad);
    requirePhaseFree(along);
    const turns = overGaps(P.mul(skew(along), 0.5), values);
    return [chain(v, sumOf(turns, valuesGrad && diagEmbed(valuesGrad)), adjoint(v))];
  });
}

/**
 * The rising eigenvalues of symmetric or Hermitian matrices, and orthonormal eigenvectors as columns. It reads the lower
 * triangle, or with `"U"` the upper. The vectors' gradient needs values that all differ.
 *
 * @op linalg
 */
export function eigh(A: Tensor, UPLO: "L" | "U" = "L"): TensorTuple<["eigenvalues", "eigenvectors"]> {
  return tuple(["eigenvalues", "eigenvectors"], hermitian(A, UPLO, true));
}

/**
 * The eigenvalues of `eigh`.
 *
 * @op linalg
 */
export function eigvalsh(A: Tensor, UPLO: "L" | "U" = "L"): Tensor {
  return hermitian(A, UPLO, shouldRecord([A]))[0];
}

function general(A: Tensor, vectors: boolean): Tensor[] {
  requireSquareMatrices(A);
  const results = inDouble(A, (wide) => K.eig([wide], vectors));
  return recordAll("LinalgEig", [A], results, results, ([valuesGrad, vectorsGrad], [values, v]) => {
    const vh = adjoint(v);
    // The vectors keep their length, so what would stretch them does not count.
    const stretch = vectorsGrad && real(P.sum(P.mul(conj(v), vectorsGrad), [-2], true, undefined));
    const along = vectorsGrad && matmul(vh, P.sub(vectorsGrad, P.mul(v, stretch as Tensor)));
    if (along !== undefined) requirePhaseFree(along);
    const turns = along && overGaps(along, conj(values));
    return [leftDivide(vh, matmul(sumOf(turns, valuesGrad && diagEmbed(valuesGrad)), vh))[0]];
  });
}

/**
 * The complex eigenvalues of square matrices, in no particular order, and eigenvectors of length 1 as columns.
 *
 * @op linalg
 */
export function eig(A: Tensor): TensorTuple<["eigenvalues", "eigenvectors"]> {
  return tuple(["eigenvalues", "eigenvectors"], general(A, true));
}

/**
 * The eigenvalues of `eig`.
 *
 * @op linalg
 */
export function eigvals(A: Tensor): Tensor {
  return general(A, shouldRecord([A]))[0];
}
