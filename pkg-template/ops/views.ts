// Views: other ways to look at the same storage. A write through one is seen by all.

import { DTypeError, IndexError, ShapeError, showShape, showValue, ValueError } from "../errors.js";
import * as P from "../generated/primitives.js";
import { track } from "../runtime/scope.js";
import { dtypeInfo } from "../tensor/dtypes.js";
import { Layout } from "../tensor/layout.js";
import { handle, storageOf, type Tensor } from "../tensor/tensor.js";
import type { Dims, DType, Indices, Int, Ints, Sizes, SliceRange, Tensors } from "../types.js";
import { contiguous } from "./convert.js";
import {
  commonShape,
  distinctDims,
  product,
  requireInteger,
  requireRank,
  requireSameDType,
  shapeAlong,
  spliced,
  wrapDim,
} from "./dims.js";
import { numberOf } from "./read.js";

/**
 * The same elements under another shape, of which one size may be -1. An error where that would take a copy. With a
 * dtype of the same width, the same bits as that dtype, outside the graph.
 *
 * @op method
 */
export function view(input: Tensor, size: Sizes | DType): Tensor {
  return typeof size === "string" ? reinterpreted(input, size) : P.view(input, size);
}

function reinterpreted(input: Tensor, dtype: DType): Tensor {
  const [from, to, storage] = [input._layout.info, dtypeInfo(dtype), storageOf(input)];
  if (from === to) return P.view(input, input.shape);
  if (from.bits !== to.bits || [from, to].some(({ part, blockSize }) => part !== null || blockSize > 1))
    throw new DTypeError(`cannot view ${from.name} as ${dtype}: both must be real and of one width; use frombuffer`);
  if (storage.remark !== undefined || (input.device !== "cpu" && [from.name, dtype].includes("float64")))
    throw new DTypeError(`cannot view ${from.name} as ${dtype} where it is ${storage.remark ?? "on the GPU"}`);
  return track(handle(storage, new Layout(to, [...input.shape], [...input.strides]), input._offset));
}

/**
 * The same elements under another shape, of which one size may be -1. A view where it can be, else a copy.
 *
 * @op
 */
export function reshape(input: Tensor, shape: Sizes): Tensor {
  return P.reshape(input, shape);
}

/**
 * Joins the dims from `startDim` to `endDim` into one.
 *
 * @op
 */
export function flatten(input: Tensor, startDim: Int = 0, endDim: Int = -1): Tensor {
  const { shape } = input;
  const [first, last] = [wrapDim(startDim, shape.length), wrapDim(endDim, shape.length)];
  if (first > last) throw new ValueError(`startDim ${startDim} comes after endDim ${endDim}`);
  return P.reshape(input, [...shape.slice(0, first), product(shape.slice(first, last + 1)), ...shape.slice(last + 1)]);
}

/**
 * Swaps two dims.
 *
 * @op
 * @alias swapaxes swapdims
 */
export function transpose(input: Tensor, dim0: Int, dim1: Int): Tensor {
  return P.transpose(input, dim0, dim1);
}

/**
 * The transpose of a matrix. A vector or a 0-d tensor stays as it is.
 *
 * @op
 */
export function t(input: Tensor): Tensor {
  if (input.ndim > 2) throw new ShapeError(`expected at most 2 dims, not ${showShape(input.shape)}; use transpose`);
  return P.transpose(input, 0, -1);
}

/**
 * The dims in another order.
 *
 * @op
 */
export function permute(input: Tensor, dims: Sizes): Tensor {
  return P.permute(input, dims);
}

/**
 * Repeats dims of size 1, and adds leading ones, without a copy. A size of -1 keeps a dim.
 *
 * @op method
 */
export function expand(input: Tensor, size: Sizes): Tensor {
  return P.expand(input, size);
}

/**
 * Drops the dims of size 1: all of them, or those among `dim`.
 *
 * @op
 */
export function squeeze(input: Tensor, dim?: Dims): Tensor {
  return P.squeeze(input, dim === undefined ? [...input.shape.keys()] : [dim].flat());
}

/**
 * Adds a dim of size 1.
 *
 * @op
 */
export function unsqueeze(input: Tensor, dim: Int): Tensor {
  return P.unsqueeze(input, dim);
}

/**
 * The slice at one index of a dim, without that dim.
 *
 * @op
 */
export function select(input: Tensor, dim: Int, index: Int): Tensor {
  return P.select(input, dim, index);
}

/**
 * `length` elements from `start` along a dim.
 *
 * @op
 */
export function narrow(input: Tensor, dim: Int, start: Int | Indices, length: Int): Tensor {
  if (typeof start !== "number") {
    requireInteger("start", start);
    return narrow(input, dim, numberOf("start", start), length);
  }
  const size = input.shape[wrapDim(dim, input.ndim)];
  const first = start < 0 ? start + size : start;
  if (!(first >= 0 && length >= 0 && first + length <= size)) {
    throw new IndexError(`${length} elements from ${start} do not fit dim ${dim} of ${showShape(input.shape)}`);
  }
  return P.slice(input, dim, first, first + length, 1);
}

/** A slice's bound or step within what the core takes; no dim is longer. */
export function sliceBound(value: unknown): number | undefined {
  if (value == null) return undefined;
  if (typeof value !== "number" || Math.trunc(value) !== value)
    throw new ValueError(`a slice takes whole numbers, not ${showValue(value)}`);
  return Math.min(Math.max(value, 1 - 2 ** 31), 2 ** 31 - 1);
}

/**
 * One `[start, end, step]` for each leading dim, as Python's `start:end:step`. Any entry may be left out, so `[]` is the
 * whole dim; negative bounds count from the end, and a negative step walks backwards.
 *
 * @op
 */
export function slice(input: Tensor, ranges: readonly (SliceRange | undefined)[]): Tensor {
  if (!Array.isArray(ranges) || ranges.some((range) => range != null && !Array.isArray(range))) {
    throw new ValueError("expected one [start, end, step] for each leading dim, such as [[0, 2], [1]]");
  }
  return (ranges.length === 0 ? [[]] : ranges).reduce<Tensor>(
    (sliced, range, dim) =>
      P.slice(sliced, dim, sliceBound(range?.[0]), sliceBound(range?.[1]), sliceBound(range?.[2]) ?? 1),
    input,
  );
}

/**
 * Windows of `size` elements, `step` apart along a dim. The window becomes the last dim.
 *
 * @op method
 */
export function unfold(input: Tensor, dimension: Int, size: Int, step: Int): Tensor {
  return P.unfold(input, dimension, size, step);
}

/**
 * The diagonal of two dims, `offset` above the main one, as the last dim.
 *
 * @op
 */
export function diagonal(input: Tensor, offset: Int = 0, dim1: Int = 0, dim2: Int = 1): Tensor {
  return P.diagonal(input, offset, dim1, dim2);
}

/**
 * Any layout over the tensor's storage. One that reaches outside the storage is an error.
 *
 * @op
 */
export function asStrided(input: Tensor, size: Ints, stride: Ints, storageOffset?: Int): Tensor {
  if (stride.some((step) => step < 0)) throw new ValueError(`stride ${showShape(stride)} has a negative step`);
  return P.asStrided(input, size, stride, storageOffset);
}

/**
 * All the elements in one contiguous dim. A view where it can be, else a copy.
 *
 * @op
 */
export function ravel(input: Tensor): Tensor {
  return P.view(contiguous(input), [input.numel]);
}

/**
 * Spreads one dim over several, of which one size may be -1.
 *
 * @op
 */
export function unflatten(input: Tensor, dim: Int, sizes: Ints): Tensor {
  requireRank("input", input, 1, Infinity);
  const along = wrapDim(dim, input.ndim);
  const [length, known] = [input.shape[along], product(sizes.filter((size) => size !== -1))];
  const inferred = sizes.map((size, at) => (at === sizes.indexOf(-1) ? length / known : size));
  if (sizes.length === 0 || product(inferred) !== length || inferred.some((size) => size < 0 || size % 1 !== 0))
    throw new ShapeError(`cannot spread dim ${dim} of ${showShape(input.shape)} over ${showShape(sizes)}`);
  return P.view(input, spliced(input.shape, along, along + 1, inferred));
}

/**
 * Moves dims to other places. The rest keep their order.
 *
 * @op
 * @alias moveaxis
 */
export function movedim(input: Tensor, source: Dims, destination: Dims): Tensor {
  const [from, to] = [distinctDims(source, input.ndim), distinctDims(destination, input.ndim)];
  if (from.length !== to.length) throw new ValueError(`cannot move ${from.length} dims to ${to.length} places`);
  const rest = [...input.shape.keys()].filter((dim) => !from.includes(dim));
  return P.permute(
    input,
    input.shape.map((_, dim) => from[to.indexOf(dim)] ?? rest.shift()),
  );
}

/**
 * `view`, in another tensor's shape.
 *
 * @op method
 */
export function viewAs(input: Tensor, other: Tensor): Tensor {
  return P.view(input, other.shape);
}

/**
 * `reshape`, to another tensor's shape.
 *
 * @op method
 */
export function reshapeAs(input: Tensor, other: Tensor): Tensor {
  return P.reshape(input, other.shape);
}

/**
 * `expand`, to another tensor's shape.
 *
 * @op method
 */
export function expandAs(input: Tensor, other: Tensor): Tensor {
  return P.expand(input, other.shape);
}

/**
 * The tensor broadcast to a shape, without a copy.
 *
 * @op
 */
export function broadcastTo(input: Tensor, size: Sizes): Tensor {
  return P.expand(input, size);
}

/**
 * The tensors broadcast to one shape, without a copy.
 *
 * @op
 */
export function broadcastTensors(tensors: Tensors): Tensor[] {
  const shape = commonShape(tensors.map((tensor) => tensor.shape));
  return tensors.map((tensor) => P.expand(tensor, shape));
}

/**
 * For each vector, a grid that has its values along one dim. With `"xy"`, the first two dims swap.
 *
 * @op
 */
export function meshgrid(tensors: Tensors, indexing: "ij" | "xy" = "ij"): Tensor[] {
  if (tensors.length === 0) throw new ValueError("expected at least one tensor");
  const placeOf = (at: number): number => (indexing === "xy" && tensors.length > 1 && at < 2 ? 1 - at : at);
  const shape = tensors.map((_, at) => tensors[placeOf(at)].numel);
  return tensors.map((tensor, at) => {
    requireRank(`tensor ${at}`, tensor, 0, 1);
    requireSameDType(tensors[0], tensor);
    return P.expand(P.view(tensor, shapeAlong(shape.length, placeOf(at), tensor.numel)), shape);
  });
}
