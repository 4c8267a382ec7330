// Writing a part of a tensor, such as a slice or a diagonal, and turning flat indices into coordinates.

import { assign } from "../autograd/call.js";
import { ShapeError, showShape, ValueError } from "../errors.js";
import * as P from "../generated/primitives.js";
import { sameShape } from "../tensor/layout.js";
import type { Tensor } from "../tensor/tensor.js";
import type { Indices, Int, Ints, Scalar } from "../types.js";
import { cast, clone } from "./convert.js";
import { product, requireInteger, requireRank, shapeAlong, spliced, wrapDim } from "./dims.js";
import { requireAll } from "./require.js";
import { scatterReduce } from "./scatter.js";

/**
 * Sets the main diagonal of a matrix, or of a tensor whose dims are all equal. With `wrap`, the diagonal of a tall matrix
 * starts again after each square and one more row.
 *
 * @op method
 */
export function fillDiagonal_(input: Tensor, fillValue: Scalar, wrap = false): Tensor {
  const { shape } = requireRank("input", input, 2, Infinity);
  if (shape.length > 2 && shape.some((size) => size !== shape[0]))
    throw new ShapeError(`all the dims of ${showShape(shape)} must be equal`);
  for (let top = 0; top < (wrap && shape[1] > 0 ? shape[0] : 1); top += shape[1] + 1) {
    let line = P.slice(input, 0, top, undefined, 1);
    while (line.ndim > 1) line = P.diagonal(line, 0, 0, 1);
    assign(line, fillValue);
  }
  return input;
}

/**
 * A copy with each slice of `source` along a dim combined with the slice that `index` names. Without `includeSelf`, a
 * slice of the input counts only if no index names it.
 *
 * @op
 * @inplace
 */
export function indexReduce(
  input: Tensor,
  dim: Int,
  index: Indices,
  source: Tensor,
  reduce: "prod" | "mean" | "amax" | "amin",
  includeSelf = true,
): Tensor {
  const [along, count] = [wrapDim(dim, input.ndim), requireRank("index", index, 0, 1).numel];
  const shape = input.ndim === 0 ? [] : spliced(input.shape, along, along + 1, [count]);
  if (!sameShape(source.shape, shape))
    throw new ShapeError(`source must be ${showShape(shape)}, not ${showShape(source.shape)}`);
  const spread = P.expand(P.reshape(index, shapeAlong(input.ndim, along, count)), shape);
  return scatterReduce(input, along, spread, source, reduce, includeSelf);
}

/** A copy of `input`, of which the view that `region` takes is `src`. */
function withRegion(input: Tensor, src: Tensor, region: (whole: Tensor) => Tensor): Tensor {
  const result = clone(input);
  const view = region(result);
  if (!sameShape(view.shape, src.shape))
    throw new ShapeError(`src must be ${showShape(view.shape)}, not ${showShape(src.shape)}`);
  assign(view, src);
  return result;
}

/**
 * A copy with `src` in place of a slice along a dim.
 *
 * @op
 */
export function sliceScatter(input: Tensor, src: Tensor, dim: Int = 0, start?: Int, end?: Int, step: Int = 1): Tensor {
  return withRegion(input, src, (whole) => P.slice(whole, dim, start, end, step));
}

/**
 * A copy with `src` in place of what `select` takes.
 *
 * @op
 */
export function selectScatter(input: Tensor, src: Tensor, dim: Int, index: Int): Tensor {
  return withRegion(input, src, (whole) => P.select(whole, dim, index));
}

/**
 * A copy with `src` in place of what `diagonal` takes.
 *
 * @op
 */
export function diagonalScatter(input: Tensor, src: Tensor, offset: Int = 0, dim1: Int = 0, dim2: Int = 1): Tensor {
  return withRegion(input, src, (whole) => P.diagonal(whole, offset, dim1, dim2));
}

/**
 * For each dim of `shape`, the coordinates along it of indices into the flattened tensor. A negative index counts from
 * the end.
 *
 * @op
 * @nomethod
 */
export function unravelIndex(indices: Indices, shape: Ints): Tensor[] {
  requireInteger("indices", indices);
  if (shape.some((size) => size < 0)) throw new ValueError(`shape ${showShape(shape)} has a negative size`);
  const [flat, total] = [cast(indices, "int64"), product(shape)];
  requireAll(
    P.logicalAnd(P.ge(flat, -total), P.lt(flat, total)),
    `indices must lie within the shape ${showShape(shape)}`,
  );
  return shape.map((size, dim) => P.remainder(P.floorDivide(flat, product(shape.slice(dim + 1))), size));
}
