// What counts the singular values below a threshold as zero: ranks, pseudo-inverses and least squares.
import { withRecording } from "../autograd/mode.js";
import { absSquared, adjoint } from "../complex/ops.js";
import { DTypeError, ShapeError, showShape } from "../errors.js";
import * as P from "../generated/primitives.js";
import { cast } from "../ops/convert.js";
import { zeros } from "../ops/create.js";
import { commonShape, requireSameDType } from "../ops/dims.js";
import { matmul } from "../ops/products.js";
import { item } from "../ops/read.js";
import { all } from "../ops/reduce.js";
import { isComplexTensor, realOf } from "../tensor/complex.js";
import { Tensor } from "../tensor/tensor.js";
import type { Operand, TensorTuple } from "../types.js";
import { qr } from "./qr.js";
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

/** Whether the default tolerance applies to a tall matrix, whose columns are usually variables in units of their own. */
const isTable = (a: Tensor, atol: Operand = 0, rtol?: Operand): boolean =>
  rowsOf(a) > columnsOf(a) && a.numel > 0 && atol === 0 && rtol === undefined;

/** A tall matrix in double precision with columns of length 1, so that units do not decide its rank; and their lengths. */
function equilibrated(a: Tensor): [scaled: Tensor, lengths: Tensor] {
  requireMatrices(a);
  const wide = cast(a, isComplexTensor(a) ? "complex128" : "float64");
  const orOne = (x: Tensor): Tensor => P.where(P.gt(x, 0), x, 1);
  const peaks = orOne(P.amax(P.abs(wide), [-2], true));
  const norms = P.sqrt(P.sum(absSquared(P.div(wide, peaks)), [-2], true, undefined));
  const lengths = P.mul(peaks, orOne(norms));
  return [P.div(wide, lengths), lengths];
}

/**
 * The default `rtol` of a tall matrix. Rounding the elements moves the singular values by a few ε however many rows there
 * are. Only the error of the decomposition, which is in double precision, grows with the rows.
 */
function tableTolerance(a: Tensor): number {
  return Math.max(epsOf(a) * Math.min(rowsOf(a), Math.max(columnsOf(a), 64)), Number.EPSILON * rowsOf(a));
}

/** A pseudo-inverse as the product `left right`, and which singular values it counts. Both may be wider than the matrix. */
type Factors = [left: Tensor, right: Tensor, kept: Tensor];

const inverses = (values: Tensor, kept: Tensor): Tensor => asRow(P.where(kept, P.reciprocal(values), 0));

function tableFactors(a: Tensor): Factors {
  const [scaled, lengths] = equilibrated(a);
  const [u, values, vh] = svd(scaled, false);
  const kept = significant(a, values, 0, tableTolerance(a));
  const directions = adjoint(P.div(vh, lengths));
  const left = P.mul(directions, inverses(values, kept));
  // The dropped directions span the null space. Scaling tilted the others toward it, and the shortest solution has no
  // part in it. With the dropped ones first, a QR decomposition gives an orthonormal basis of that space.
  const reversed = (x: Tensor): Tensor => P.slice(x, -1, undefined, undefined, -1);
  const basis = P.mul(qr(reversed(directions)).Q, asRow(P.logicalNot(reversed(kept))));
  return [P.sub(left, matmul(basis, matmul(adjoint(basis), left))), adjoint(u), kept];
}

function inverseFactors(a: Tensor, atol?: Operand, rtol?: Operand, hermitian = false): Factors {
  if (!hermitian && isTable(a, atol, rtol)) return tableFactors(a);
  const [u, values, vh] = hermitian ? (([values, v]) => [v, values, adjoint(v)])(eigh(a)) : svd(a, false);
  const kept = significant(a, values, atol, rtol);
  return [P.mul(adjoint(vh), inverses(values, kept)), adjoint(u), kept];
}

/**
 * How many singular values are above both `atol` and `rtol` times the largest. `rtol` is ε times the longer side, unless
 * `atol` is positive. Given neither, a tall matrix's rank depends neither on the scale of each column nor on how many rows
 * there are. With `hermitian` it reads the lower triangle alone.
 *
 * @op linalg
 */
export function matrixRank(A: Tensor, atol?: Operand, rtol?: Operand, hermitian = false): Tensor {
  return withRecording(false, () => {
    if (hermitian || !isTable(A, atol, rtol))
      return count(significant(A, hermitian ? eigvalsh(A) : svdvals(A), atol, rtol));
    return count(significant(A, svdvals(equilibrated(A)[0]), 0, tableTolerance(A)));
  });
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
    const [left, right] = inverseFactors(A, atol, rtol ?? rcond, hermitian);
    return cast(matmul(left, right), A.dtype);
  });
  return recordOne("LinalgPinv", [A], result, [A, result], (g, [a, p]) => [pinvGrad(g, a, p)]);
}

/**
 * The shortest `X` that minimises `‖A X - B‖`, by singular values, of which those below `rcond` times the largest count
 * as zero; without `rcond`, those that `matrixRank` does not count. The driver `"gels"` assumes full rank and drops none.
 * Otherwise `driver` picks which other results are not empty, as in PyTorch; `"gelsd"` gives them all.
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
  const [x, rank] = withRecording(false, () => {
    const [left, right, kept] = inverseFactors(A, 0, rtol);
    // The factors go in turn, since a product with the whole pseudo-inverse would leave a larger residual.
    return [cast(matmul(left, matmul(right, cast(b, right.dtype))), A.dtype), count(kept)];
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
      bySvd ? svdvals(A) : none(),
    ],
  );
}
