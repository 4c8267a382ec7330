// NumPy's shorthands that give tensors enough dims, and join or split them along a fixed dim.

import { assign } from "../autograd/call.js";
import { OutOfMemoryError, ShapeError, showShape, ValueError } from "../errors.js";
import * as P from "../generated/primitives.js";
import { Tensor } from "../tensor/tensor.js";
import type { Dims, Int, Tensors } from "../types.js";
import { zeros } from "./create.js";
import { promoteAll, requireRank } from "./dims.js";
import { cat, stack, vstack } from "./join.js";
import { tensorSplit } from "./split.js";
import { diag } from "./triangles.js";
import { meshgrid } from "./views.js";

const asVector = (x: Tensor): Tensor => (x.ndim === 0 ? P.unsqueeze(x, 0) : x);
const asMatrix = (x: Tensor): Tensor => (x.ndim < 2 ? P.unsqueeze(asVector(x), 0) : x);
const asVolume = (x: Tensor): Tensor => (x.ndim < 3 ? P.unsqueeze(asMatrix(x), 2) : x);

/** One tensor gives one, and a list gives a list. */
const eachOf = (tensors: Tensor | Tensors, lift: (x: Tensor) => Tensor): Tensor | Tensor[] =>
  Array.isArray(tensors) ? tensors.map(lift) : lift(tensors as Tensor);

/**
 * A 0-d tensor as a vector, and any other as it is. Several tensors give a list.
 *
 * @op
 * @nomethod
 */
export function atleast1d(input: Tensor): Tensor;
export function atleast1d(tensors: Tensors): Tensor[];
export function atleast1d(tensors: Tensors | Tensor): Tensor | Tensor[] {
  return eachOf(tensors, asVector);
}

/**
 * A tensor of fewer than two dims as a matrix of one row. Several tensors give a list.
 *
 * @op
 * @nomethod
 */
export function atleast2d(input: Tensor): Tensor;
export function atleast2d(tensors: Tensors): Tensor[];
export function atleast2d(tensors: Tensors | Tensor): Tensor | Tensor[] {
  return eachOf(tensors, asMatrix);
}

/**
 * `atleast2d`, and then a matrix with a last dim of 1.
 *
 * @op
 * @nomethod
 */
export function atleast3d(input: Tensor): Tensor;
export function atleast3d(tensors: Tensors): Tensor[];
export function atleast3d(tensors: Tensors | Tensor): Tensor | Tensor[] {
  return eachOf(tensors, asVolume);
}

/**
 * Joins tensors along dim 1, with each vector as a column.
 *
 * @op
 */
export function columnStack(tensors: readonly Tensor[]): Tensor {
  return cat(
    tensors.map((x) => (x.ndim < 2 ? P.reshape(x, [x.numel, 1]) : x)),
    1,
  );
}

/**
 * `vstack`.
 *
 * @op
 */
export function rowStack(tensors: readonly Tensor[]): Tensor {
  return vstack(tensors);
}

/**
 * Joins tensors along dim 2, after `atleast3d`.
 *
 * @op
 */
export function dstack(tensors: readonly Tensor[]): Tensor {
  return cat(tensors.map(asVolume), 2);
}

function splitAlong(input: Tensor, indicesOrSections: Dims, dim: number): Tensor[] {
  requireRank("input", input, dim + 1, Infinity);
  if (typeof indicesOrSections === "number" && input.shape[dim] % indicesOrSections !== 0)
    throw new ShapeError(`dim ${dim} of ${showShape(input.shape)} has no ${indicesOrSections} equal parts`);
  return tensorSplit(input, indicesOrSections, dim);
}

/**
 * `tensorSplit` along dim 1, or along a vector. A count of parts has to divide the size.
 *
 * @op
 */
export function hsplit(input: Tensor, indicesOrSections: Dims): Tensor[] {
  return splitAlong(input, indicesOrSections, Number(input.ndim > 1));
}

/**
 * As `hsplit`, along dim 0.
 *
 * @op
 */
export function vsplit(input: Tensor, indicesOrSections: Dims): Tensor[] {
  return splitAlong(requireRank("input", input, 2, Infinity), indicesOrSections, 0);
}

/**
 * As `hsplit`, along dim 2.
 *
 * @op
 */
export function dsplit(input: Tensor, indicesOrSections: Dims): Tensor[] {
  return splitAlong(input, indicesOrSections, 2);
}

/**
 * A matrix with all the elements of a tensor along a diagonal.
 *
 * @op
 */
export function diagflat(input: Tensor, offset: Int = 0): Tensor {
  return diag(P.reshape(input, [input.numel]), offset);
}

/**
 * A matrix with the given ones along its diagonal, and zeros elsewhere. A vector counts as one row.
 *
 * @op
 */
export function blockDiag(tensors: Tensors): Tensor {
  if (tensors.length === 0) return zeros([1, 0]);
  const blocks = tensors.map((x) => asMatrix(requireRank("each tensor", x, 0, 2)));
  const shape = [0, 1].map((dim) => blocks.reduce((total, block) => total + block.shape[dim], 0));
  const result = zeros(shape, promoteAll(blocks.map(({ dtype }) => dtype)));
  let [top, left] = [0, 0];
  for (const block of blocks) {
    const [bottom, right] = [top + block.shape[0], left + block.shape[1]];
    assign(P.slice(P.slice(result, 0, top, bottom, 1), 1, left, right, 1), block);
    [top, left] = [bottom, right];
  }
  return result;
}

/**
 * A row for each way to take one element from each vector. One vector gives itself.
 *
 * @op
 */
export function cartesianProd(tensors: Tensors): Tensor {
  for (const x of tensors) requireRank("each tensor", x, 1);
  return tensors.length === 1
    ? tensors[0]
    : stack(
        meshgrid(tensors).map((grid) => P.reshape(grid, [grid.numel])),
        1,
      );
}

/**
 * A row for each way to choose `r` elements of a vector, in their order.
 *
 * @op
 * @nomethod
 */
export function combinations(input: Tensor, r: Int = 2, withReplacement = false): Tensor {
  const length = requireRank("input", input, 1).numel;
  if (r < 0) throw new ValueError(`r must not be negative, but is ${r}`);
  if (r === 0) return zeros([0], input.dtype);
  // With replacement, adding its position to each index makes a choice without it from a longer vector.
  const pool = withReplacement ? length + r - 1 : length;
  let count = Number(r <= pool);
  for (let k = 1; k <= Math.min(r, pool - r) && count < 2 ** 53; k++) count = Math.round((count * (pool - k + 1)) / k);
  if (count * r >= 2 ** 27) throw new OutOfMemoryError(`there are too many ways to choose ${r} of ${length} elements`);
  if (count === 0) return zeros([0, r], input.dtype);
  const [indices, choice] = [new Int32Array(count * r), Array.from({ length: r }, (_, at) => at)];
  for (let row = 0; row < count; row++) {
    indices.set(withReplacement ? choice.map((index, at) => index - at) : choice, row * r);
    const moving = choice.findLastIndex((index, at) => index < pool - r + at);
    for (let at = Math.max(moving, 0), next = choice[at] + 1; at < r; at++) choice[at] = next++;
  }
  return P.view(P.indexSelect(input, new Tensor(indices), 0), [count, r]);
}
