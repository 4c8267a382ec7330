// What counts the singular values below a threshold as zero: ranks, pseudo-inverses and least squares.
import { shouldRecord } from "../autograd/derivative.js";
import { withRecording } from "../autograd/mode.js";
import { absSquared, adjoint } from "../complex/ops.js";
import { isComplexTensor, realOf } from "../complex/parts.js";
import { DTypeError, ShapeError, showShape } from "../errors.js";
import * as P from "../generated/primitives.js";
import { zeros } from "../ops/create.js";
import { commonShape, requireSameDType } from "../ops/dims.js";
import { matmul } from "../ops/products.js";
import { item } from "../ops/read.js";
import { all } from "../ops/reduce.js";
import { Tensor } from "../tensor/tensor.js";
import type { Operand, TensorTuple } from "../types.js";
import { recordOne } from "./record.js";
import { asColumn, asRow, batchOf, chain, columnsOf, epsOf, requireMatrices, rowsOf, sumOf, tuple } from "./shared.js";
import { isVectors } from "./solve.js";
import { eigh, eigvalsh, svd, svdvals } from "./spectral.js";

/** Which of `a`'s singular values or eigenvalues count. As in PyTorch, a positive `atol` turns the default `rtol` off. */
function significant(a: Tensor, values: Tensor, atol: Operand = 0, rtol?: Operand): Tensor {
  if ([atol, rtol].some(isComplexTensor)) throw new DTypeError("a tolerance must be real");
  if (values.numel === 0) return P.gt(values, 0);
  const [floor, given] = [atol, rtol].map((tolerance) =>
    tolerance instanceof Tensor ? asColumn(tolerance) : tolerance,
  );
  const share = given ?? P.where(P.gt(floor as Operand, 0), 0, epsOf(a) * Math.max(rowsOf(a), columnsOf(a)));
  const sizes = P.abs(values);
  return P.gt(sizes, P.maximum(P.mul(P.amax(sizes, [-1], true), share), floor as Operand));
}

const count = (mask: Tensor): Tensor => P.sum(mask, [-1], false, undefined);

/**
 * How many singular values are above both `atol` and `rtol` times the largest. `rtol` is ε times the longer side, unless
 * `atol` is positive. With `hermitian` it reads the lower triangle alone.
 *
 * @op linalg
 */
export function matrixRank(A: Tensor, atol?: Operand, rtol?: Operand, hermitian = false): Tensor {
  return withRecording(false, () => count(significant(A, hermitian ? eigvalsh(A) : svdvals(A), atol, rtol)));
}

/** The gradient of `a` from that of its pseudo-inverse `p`, while the rank stays. No product is square on the long side. */
function pinvGrad(g: Tensor, a: Tensor, p: Tensor): Tensor {
  if (rowsOf(a) < columnsOf(a)) return adjoint(pinvGrad(adjoint(g), adjoint(a), adjoint(p)));
  const [ph, gh] = [adjoint(p), adjoint(g)];
  const [outside, turned] = [matmul(gh, matmul(p, ph)), matmul(ph, matmul(p, gh))];
  const inside = sumOf(matmul(ph, matmul(g, ph)), matmul(a, matmul(p, outside)), matmul(turned, matmul(p, a)));
  return P.sub(P.add(outside, turned), inside);
}

/**
 * The Moore–Penrose pseudo-inverse, from the singular values that `matrixRank` counts.
 *
 * @op linalg
 */
export function pinv(A: Tensor, atol?: Operand, rtol?: Operand, hermitian = false, rcond?: Operand): Tensor {
  const result = withRecording(false, () => {
    const [u, values, vh] = hermitian ? (([values, v]) => [v, values, adjoint(v)])(eigh(A)) : svd(A, false);
    const inverses = P.where(significant(A, values, atol, rtol ?? rcond), P.reciprocal(values), 0);
    return matmul(P.mul(adjoint(vh), asRow(inverses)), adjoint(u));
  });
  return recordOne("LinalgPinv", [A], result, [A, result], (g, [a, p]) => [pinvGrad(g, a, p)]);
}

/**
 * The shortest `X` that minimises `‖A X - B‖`, by singular values, of which those below `rcond` times the largest count
 * as zero. `driver` only picks which other results are not empty, as in PyTorch; `"gelsd"` gives them all.
 *
 * @op linalg
 */
export function lstsq(
  A: Tensor,
  B: Tensor,
  rcond?: number,
  driver: "gels" | "gelsy" | "gelsd" | "gelss" = "gelsy",
): TensorTuple<["solution", "residuals", "rank", "singularValues"]> {
  requireMatrices(A);
  requireSameDType(A, B);
  const vectors = isVectors(A, B);
  const b = vectors ? asColumn(B) : B;
  if (b.ndim !== A.ndim || rowsOf(b) !== rowsOf(A))
    throw new ShapeError(
      `B ${showShape(B.shape)} must have the rows of A ${showShape(A.shape)}, and its dims or one fewer`,
    );
  commonShape([batchOf(A), batchOf(b)]);
  const rtol = driver === "gels" ? 0 : rcond !== undefined && rcond < 0 ? epsOf(A) : rcond;
  const [x, rank, values] = withRecording(false, () => {
    const [u, s, vh] = svd(A, false);
    const kept = significant(A, s, 0, rtol);
    // The factors go in turn, since a product with the whole pseudo-inverse would leave a larger residual.
    return [
      matmul(adjoint(vh), P.mul(asColumn(P.where(kept, P.reciprocal(s), 0)), matmul(adjoint(u), b))),
      count(kept),
      s,
    ];
  });
  recordOne("LinalgLstsq", [A, b], x, [A, b, x], (g, [a, b, x], needs) => {
    const p = pinv(a, 0, rtol);
    const rightGrad = matmul(adjoint(p), g);
    if (!needs[0]) return [undefined, rightGrad];
    const [residual, unseen] = [P.sub(b, matmul(a, x)), P.sub(g, matmul(p, matmul(a, g)))];
    const terms = P.add(matmul(residual, adjoint(matmul(p, rightGrad))), chain(adjoint(p), x, adjoint(unseen)));
    return [P.sub(terms, matmul(rightGrad, adjoint(x))), rightGrad];
  });
  const bySvd = driver === "gelsd" || driver === "gelss";
  const hasResiduals = rowsOf(A) > columnsOf(A) && (bySvd ? item(all(P.eq(rank, columnsOf(A)))) : driver === "gels");
  const none = (): Tensor => zeros([0], realOf(A.dtype));
  return tuple(
    ["solution", "residuals", "rank", "singularValues"],
    [
      vectors ? P.squeeze(x, [-1]) : x,
      hasResiduals ? P.sum(absSquared(P.sub(matmul(A, x), b)), [-2], false, undefined) : none(),
      driver === "gels" ? zeros([0], "int64") : rank,
      bySvd ? (shouldRecord([A]) ? svdvals(A) : values) : none(),
    ],
  );
}
