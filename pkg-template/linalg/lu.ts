// The LU decomposition, and determinants.
import { mode, withRecording } from "../autograd/mode.js";
import { adjoint, complex, conj, imag, sgn } from "../complex/ops.js";
import { DTypeError, ShapeError, showShape, ValueError } from "../errors.js";
import * as P from "../generated/primitives.js";
import { cast } from "../ops/convert.js";
import { eye, zeros, zerosLike } from "../ops/create.js";
import { commonShape } from "../ops/dims.js";
import { cat } from "../ops/join.js";
import { matmul } from "../ops/products.js";
import { argsort } from "../ops/sort.js";
import { diagEmbed, tril, triu } from "../ops/triangles.js";
import { isComplexTensor } from "../tensor/complex.js";
import { sameShape } from "../tensor/layout.js";
import type { Tensor } from "../tensor/tensor.js";
import type { Indices, TensorTuple } from "../types.js";
import * as K from "./kernels.js";
import { recordAll, recordOne } from "./record.js";
import {
  asColumn,
  asRow,
  batchOf,
  columnsOf,
  diagonalOf,
  epsOf,
  firstColumns,
  firstRows,
  identityLike,
  requireMatrices,
  requireSquareMatrices,
  rowsOf,
  sumOf,
  tuple,
} from "./shared.js";
import { invEx, overAdjoint, requireSystem, solveFactored, solveTriangular } from "./solve.js";

/** The row of the matrix that each row of its factors came from. */
function rowOrder(factors: Tensor, pivots: Tensor): Tensor {
  const shape = [...batchOf(factors), Math.min(rowsOf(factors), columnsOf(factors))];
  if (pivots._layout.info.category !== 1) throw new DTypeError(`pivots must be integers, not ${pivots.dtype}`);
  if (!sameShape(pivots.shape, shape))
    throw new ShapeError(
      `factors ${showShape(factors.shape)} need pivots ${showShape(shape)}, not ${showShape(pivots.shape)}`,
    );
  return K.permutation([cast(pivots, "int32")], rowsOf(factors))[0];
}

function takeRows(x: Tensor, order: Tensor): Tensor {
  const shape = [...commonShape([batchOf(x), order.shape.slice(0, -1)]), rowsOf(x), columnsOf(x)];
  return P.gather(P.expand(x, shape), P.expand(asColumn(order), shape), -2);
}

function triangles(factors: Tensor): [lower: Tensor, upper: Tensor] {
  const size = Math.min(rowsOf(factors), columnsOf(factors));
  const ones = eye(rowsOf(factors), size, factors.dtype);
  return [P.add(tril(firstColumns(factors, size), -1), ones), triu(firstRows(factors, size))];
}

/** The leading square has the usual formula, with a share from the rows below it or the columns beside it. */
function factorsGrad(g: Tensor, factors: Tensor, pivots: Tensor): Tensor {
  const [[l, u], size] = [triangles(factors), columnsOf(pivots)];
  const rest = (x: Tensor, dim: number): Tensor => P.slice(x, dim, size, undefined, 1);
  const overUpper = (x: Tensor): Tensor => overAdjoint(x, firstColumns(u, size));
  const underLower = (x: Tensor): Tensor => solveTriangular(adjoint(firstRows(l, size)), x, true, true, true);
  const core = P.add(tril(matmul(adjoint(l), firstColumns(g, size)), -1), triu(matmul(firstRows(g, size), adjoint(u))));
  const grad =
    rowsOf(g) <= columnsOf(g)
      ? underLower(cat([overUpper(P.sub(core, matmul(rest(g, -1), adjoint(rest(u, -1))))), rest(g, -1)], -1))
      : overUpper(cat([underLower(P.sub(core, matmul(adjoint(rest(l, -2)), rest(g, -2)))), rest(g, -2)], -2));
  return takeRows(grad, argsort(rowOrder(factors, pivots)));
}

/**
 * `luFactor` that reports a singular matrix in `info`, as `solveEx` does.
 *
 * @op linalg
 */
export function luFactorEx(A: Tensor, pivot = true, checkErrors = false): TensorTuple<["LU", "pivots", "info"]> {
  requireMatrices(A);
  if (!pivot) throw new ValueError("there is no LU without pivoting");
  const [factors, pivots, info] = K.lu([A], checkErrors);
  recordOne("LinalgLuFactor", [A], factors, [factors, pivots], (g, saved) => [factorsGrad(g, saved[0], saved[1])]);
  return tuple(["LU", "pivots", "info"], [factors, pivots, info]);
}

/**
 * Both triangles of `lu` in one matrix, and for each row the one that it was swapped with, counted from 1. A singular
 * matrix is a `LinAlgError`.
 *
 * @op linalg
 */
export function luFactor(A: Tensor, pivot = true): TensorTuple<["LU", "pivots"]> {
  return tuple(["LU", "pivots"], luFactorEx(A, pivot, true).slice(0, 2));
}

/**
 * The results of `linalg.lu` from those of `linalg.luFactor`. What is not unpacked is empty.
 *
 * @op
 * @nomethod
 */
export function luUnpack(
  LUData: Tensor,
  LUPivots: Indices,
  unpackData = true,
  unpackPivots = true,
): TensorTuple<["P", "L", "U"]> {
  requireMatrices(LUData, "LUData");
  const none = (): Tensor => zeros([0], LUData.dtype);
  const rows = asColumn(P.arange(0, 1, rowsOf(LUData), "int32"));
  const p = unpackPivots ? cast(P.eq(rows, asRow(rowOrder(LUData, LUPivots))), LUData.dtype) : none();
  return tuple(["P", "L", "U"], [p, ...(unpackData ? triangles(LUData) : [none(), none()])]);
}

/**
 * `A = P L U`, with a permutation, a lower triangle with ones on its diagonal, and an upper one. Any matrix has it.
 *
 * @op linalg
 */
export function lu(A: Tensor, pivot = true): TensorTuple<["P", "L", "U"]> {
  const [factors, pivots] = luFactorEx(A, pivot);
  return luUnpack(factors, pivots);
}

/**
 * `solve` from the results of `luFactor`; with `adjoint`, for the matrix's adjoint.
 *
 * @op linalg
 */
export function luSolve(LU: Tensor, pivots: Indices, B: Tensor, left = true, adjoint_ = false): Tensor {
  requireSystem(LU, B, left);
  if (!left) return adjoint(luSolve(LU, pivots, adjoint(B), true, !adjoint_));
  const order = rowOrder(LU, pivots);
  if (!adjoint_) return solveTriangular(LU, solveTriangular(LU, takeRows(B, order), false, true, true), true);
  const turned = adjoint(LU);
  return takeRows(solveTriangular(turned, solveTriangular(turned, B, false), true, true, true), argsort(order));
}

/** The product of some numbers, one for each pivot, with the permutation's sign. */
function signedProduct(numbers: Tensor, pivots: Tensor): Tensor {
  const kept = P.eq(pivots, P.arange(1, 1, columnsOf(pivots), "int32"));
  return P.prod(P.where(kept, numbers, P.neg(numbers)), [-1], false, undefined);
}

const timesEach = (matrices: Tensor, numbers: Tensor): Tensor => P.mul(matrices, asColumn(asColumn(numbers)));

/** `A⁻ᴴ`. */
const inverseAdjoint = ([a, factors, pivots]: Tensor[]): Tensor =>
  mode.recording ? adjoint(invEx(a)[0]) : solveFactored(factors, pivots, identityLike(a), true);

/** `conj(det A) A⁻ᴴ`. It is continuous, so a pivot that is zero can be given a tiny value, which then cancels. */
function cofactors([a, factors, pivots]: Tensor[]): Tensor {
  const result = withRecording(false, () => {
    const size = P.amax(P.abs(factors), [-2, -1], false);
    const tiny = asColumn(P.mul(P.where(P.eq(size, 0), 1, size), epsOf(a)));
    const nudged = P.add(factors, diagEmbed(P.where(P.eq(diagonalOf(factors), 0), tiny, 0)));
    return timesEach(inverseAdjoint([a, nudged, pivots]), conj(signedProduct(diagonalOf(nudged), pivots)));
  });
  return recordOne("Cofactors", [a], result, [a, factors, pivots, result], (g, saved) => {
    const [inverse, turned] = [inverseAdjoint(saved), matmul(saved[3], adjoint(g))];
    const trace = P.sum(diagonalOf(turned), [-1], false, undefined);
    return [P.sub(timesEach(inverse, trace), matmul(turned, inverse))];
  });
}

/**
 * The determinant of each matrix. At a singular one it has a gradient, but its second derivative is not finite.
 *
 * @op linalg root
 */
export function det(A: Tensor): Tensor {
  requireSquareMatrices(A);
  const [factors, pivots] = K.lu([A], false);
  return recordOne("LinalgDet", [A], signedProduct(diagonalOf(factors), pivots), [A, factors, pivots], (g, saved) => [
    saved[0].numel === 0 ? zerosLike(saved[0]) : timesEach(cofactors(saved), g),
  ]);
}

/**
 * The determinant's sign, or for complex matrices its phase, and the logarithm of its absolute value. A singular matrix
 * gives 0 and `-Infinity`.
 *
 * @op linalg root
 */
export function slogdet(A: Tensor): TensorTuple<["sign", "logabsdet"]> {
  requireSquareMatrices(A);
  const [factors, pivots] = K.lu([A], false);
  const diagonal = diagonalOf(factors);
  const results = [signedProduct(sgn(diagonal), pivots), P.sum(P.log(P.abs(diagonal)), [-1], false, undefined)];
  recordAll("LinalgSlogdet", [A], results, [A, factors, pivots, results[0]], ([signGrad, logGrad], saved) => {
    const turn = signGrad && isComplexTensor(signGrad) ? imag(P.mul(signGrad, conj(saved[3]))) : undefined;
    if (turn === undefined && logGrad === undefined) return [zerosLike(saved[0])];
    return [timesEach(inverseAdjoint(saved), sumOf(logGrad, turn && complex(zerosLike(turn), turn)))];
  });
  return tuple(["sign", "logabsdet"], results);
}
