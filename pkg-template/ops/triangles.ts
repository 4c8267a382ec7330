// The triangles and diagonals of matrices.
import { assign } from "../autograd/call.js";
import { ValueError } from "../errors.js";
import * as P from "../generated/primitives.js";
import type { Tensor } from "../tensor/tensor.js";
import type { DType, Int } from "../types.js";
import { nonzeroRows } from "./advanced-index.js";
import { clone } from "./convert.js";
import { zeros } from "./create.js";
import { distinctDims, requireRank } from "./dims.js";

type Side = typeof P.le;

/** Where the column less the row is on one side of `diagonal`. */
function triangleMask(side: Side, rows: number, columns: number, diagonal: number): Tensor {
  if (rows < 0 || columns < 0) throw new ValueError(`a matrix cannot be ${rows} by ${columns}`);
  const shift = Math.min(Math.max(diagonal, -rows), columns);
  return side(P.arange(0, 1, columns, "int32"), P.unsqueeze(P.arange(shift, 1, rows, "int32"), 1));
}

function triangle(side: Side, input: Tensor, diagonal: number): Tensor {
  requireRank("input", input, 2, Infinity);
  const [rows, columns] = input.shape.slice(-2);
  return P.where(triangleMask(side, rows, columns, diagonal), input, false);
}

/**
 * Each matrix with zeros above a diagonal, which is `diagonal` above the main one.
 *
 * @op
 * @inplace
 */
export function tril(input: Tensor, diagonal: Int = 0): Tensor {
  return triangle(P.le, input, diagonal);
}

/**
 * Each matrix with zeros below a diagonal, which is `diagonal` above the main one.
 *
 * @op
 * @inplace
 */
export function triu(input: Tensor, diagonal: Int = 0): Tensor {
  return triangle(P.ge, input, diagonal);
}

const indicesOf = (mask: Tensor, dtype: DType): Tensor => P.cast(P.transpose(nonzeroRows(mask), 0, 1), dtype);

/**
 * The rows, then the columns, of the elements that `tril` keeps in a `row` by `col` matrix.
 *
 * @op
 * @factory
 */
export function trilIndices(row: Int, col: Int, offset: Int = 0, dtype: DType = "int64"): Tensor {
  return indicesOf(triangleMask(P.le, row, col, offset), dtype);
}

/**
 * The rows, then the columns, of the elements that `triu` keeps in a `row` by `col` matrix.
 *
 * @op
 * @factory
 */
export function triuIndices(row: Int, col: Int, offset: Int = 0, dtype: DType = "int64"): Tensor {
  return indicesOf(triangleMask(P.ge, row, col, offset), dtype);
}

/**
 * Square matrices over two new dims, with the input's last dim on a diagonal and zeros elsewhere.
 *
 * @op
 */
export function diagEmbed(input: Tensor, offset: Int = 0, dim1: Int = -2, dim2: Int = -1): Tensor {
  requireRank("input", input, 1, Infinity);
  const [shape, side] = [input.shape.slice(0, -1), input.shape[input.ndim - 1] + Math.abs(offset)];
  for (const dim of distinctDims([dim1, dim2], input.ndim + 1).sort((a, b) => a - b)) shape.splice(dim, 0, side);
  const result = zeros(shape, input.dtype);
  assign(P.diagonal(result, offset, dim1, dim2), input);
  return result;
}

/**
 * A square matrix with a vector on a diagonal, or a copy of a matrix's diagonal.
 *
 * @op
 */
export function diag(input: Tensor, diagonal: Int = 0): Tensor {
  requireRank("input", input, 1, 2);
  return input.ndim === 1 ? diagEmbed(input, diagonal) : clone(P.diagonal(input, diagonal, 0, 1));
}

/**
 * The sum of a matrix's diagonal.
 *
 * @op
 */
export function trace(input: Tensor): Tensor {
  requireRank("input", input, 2);
  return P.sum(P.diagonal(input, 0, 0, 1), [0], false, undefined);
}
