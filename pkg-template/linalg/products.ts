// Powers and products of matrices, and systems over several dims.
import { adjoint, conj } from "../complex/ops.js";
import { ShapeError, showShape, ValueError } from "../errors.js";
import * as P from "../generated/primitives.js";
import { clone } from "../ops/convert.js";
import { full, zerosLike } from "../ops/create.js";
import { product, requireRank, requireSameDType } from "../ops/dims.js";
import { cat } from "../ops/join.js";
import { cross as crossAlong, matmul } from "../ops/products.js";
import { movedim } from "../ops/views.js";
import type { Tensor } from "../tensor/tensor.js";
import type { Int, Ints } from "../types.js";
import * as K from "./kernels.js";
import { inDouble } from "./module.js";
import { recordOne } from "./record.js";
import {
  asColumn,
  diagonalMask,
  firstRows,
  identityLike,
  requireSquare,
  requireSquareMatrices,
  rowsOf,
} from "./shared.js";
import { inv, solve } from "./solve.js";

/**
 * The matrix exponential.
 *
 * @op linalg root
 */
export function matrixExp(A: Tensor): Tensor {
  requireSquareMatrices(A);
  const [result] = inDouble(A, (wide) => K.exponential([wide]));
  // The derivative in a direction is a corner of the exponential of a matrix twice the size.
  return recordOne("LinalgMatrixExp", [A], result, [A], (g, [a]) => {
    const blocks = cat([cat([adjoint(a), g], -1), cat([zerosLike(a), adjoint(a)], -1)], -2);
    return [P.slice(firstRows(matrixExp(blocks), rowsOf(a)), -1, rowsOf(a), undefined, 1)];
  });
}

/**
 * A square matrix to a whole power. A negative one inverts it first.
 *
 * @op linalg root
 */
export function matrixPower(A: Tensor, n: Int): Tensor {
  requireSquare(A);
  if (n < 0) return matrixPower(inv(A), -n);
  if (n === 0) return P.where(diagonalMask(rowsOf(A)), identityLike(A), P.where(false, A, false));
  if (n === 1) return clone(A);
  const square = matmul(A, A);
  const even = n < 4 ? square : matrixPower(square, Math.floor(n / 2));
  return n % 2 === 0 ? even : matmul(even, A);
}

/**
 * The product of two or more matrices, in the order that takes the fewest operations. The first and the last may be
 * vectors.
 *
 * @op linalg
 */
export function multiDot(tensors: readonly Tensor[]): Tensor {
  const last = tensors.length - 1;
  if (last < 1) throw new ValueError(`expected at least 2 tensors, not ${tensors.length}`);
  for (const [at, tensor] of tensors.entries()) requireRank(`tensor ${at}`, tensor, at === 0 || at === last ? 1 : 2, 2);
  const sizes = [
    tensors[0].shape.at(-2) ?? 1,
    ...tensors.slice(1).map(({ shape }) => shape[0]),
    tensors[last].shape[1] ?? 1,
  ];
  // For the run from each tensor to each later one: its least cost, and the tensor after which it is then cut.
  const best = tensors.map(() => tensors.map(() => ({ cost: 0, cut: -1 })));
  for (let from = last - 1; from >= 0; from--) {
    for (let to = from + 1; to <= last; to++) {
      for (let cut = from; cut < to; cut++) {
        const cost = best[from][cut].cost + best[cut + 1][to].cost + sizes[from] * sizes[cut + 1] * sizes[to + 1];
        if (cut === from || cost < best[from][to].cost) best[from][to] = { cost, cut };
      }
    }
  }
  const run = (from: number, to: number): Tensor =>
    from === to ? tensors[from] : matmul(run(from, best[from][to].cut), run(best[from][to].cut + 1, to));
  return run(0, last);
}

/**
 * The cross product of 3-vectors along a dim. The other dims broadcast.
 *
 * @op linalg
 */
export function cross(input: Tensor, other: Tensor, dim: Int = -1): Tensor {
  return crossAlong(input, other, dim);
}

/**
 * The dot products along a dim, the first operand conjugated. The operands broadcast.
 *
 * @op linalg
 */
export function vecdot(x: Tensor, y: Tensor, dim: Int = -1): Tensor {
  requireSameDType(x, y);
  return P.sum(P.mul(conj(x), y), [dim], false, undefined);
}

/**
 * A view of each matrix's diagonal.
 *
 * @op linalg
 */
export function diagonal(A: Tensor, offset: Int = 0, dim1: Int = -2, dim2: Int = -1): Tensor {
  return P.diagonal(A, offset, dim1, dim2);
}

/**
 * The first `N` powers of each element, from the 0th, along a new last dim.
 *
 * @op linalg
 */
export function vander(x: Tensor, N: Int = x.shape.at(-1) ?? 1): Tensor {
  if (N < 1) throw new ValueError(`N must be positive, not ${N}`);
  const column = asColumn(x.ndim === 0 ? P.unsqueeze(x, 0) : x);
  const powers = P.cumprod(P.expand(column, [...column.shape.slice(0, -1), N - 1]), -1, undefined);
  return cat([full(column.shape, 1, powers.dtype), powers], -1);
}

/** A tensor as the square matrix whose rows are its first `count` dims. */
function asSquare(a: Tensor, count: number): Tensor {
  const [rows, columns] = [product(a.shape.slice(0, count)), product(a.shape.slice(count))];
  if (rows !== columns)
    throw new ShapeError(`the first ${count} dims of ${showShape(a.shape)} must have as many elements as the others`);
  return P.reshape(a, [rows, columns]);
}

/**
 * The inverse for `tensordot` over `ind` dims.
 *
 * @op linalg
 */
export function tensorinv(A: Tensor, ind: Int = 2): Tensor {
  if (ind < 1) throw new ValueError(`ind must be positive, not ${ind}`);
  return P.reshape(inv(asSquare(A, ind)), [...A.shape.slice(ind), ...A.shape.slice(0, ind)]);
}

/**
 * The `X` with `tensordot(A, X, X.ndim) = B`, after `dims` of `A` have been moved to the end.
 *
 * @op linalg
 */
export function tensorsolve(A: Tensor, B: Tensor, dims: Ints = []): Tensor {
  const a = movedim(
    A,
    dims,
    dims.map((_, at) => at - dims.length),
  );
  return P.reshape(solve(asSquare(a, B.ndim), P.reshape(B, [B.numel])), a.shape.slice(B.ndim));
}
