// Reductions. `dim` is one dim or several; without it, all are reduced.

import { type Derivative, each, record, wrt } from "../autograd/derivative.js";
import { withRecording } from "../autograd/mode.js";
import { real } from "../complex/ops.js";
import { ShapeError, showShape, ValueError } from "../errors.js";
import * as P from "../generated/primitives.js";
import { sameShape } from "../tensor/layout.js";
import { Tensor } from "../tensor/tensor.js";
import type { Dims, DType, Int, Sizes, ValuesAndIndices } from "../types.js";
import { cast } from "./convert.js";
import { floatDType, isInexact, reducedDims, requireFloat, valuesAndIndices, workingDType } from "./dims.js";

/** With a `dtype`, PyTorch casts first. Kernels widen as they read, so only a narrowing cast has to be made. */
function narrowed(input: Tensor, dtype: DType | undefined): Tensor {
  return dtype === undefined || dtype === "float32" || dtype === "float64" || dtype === "int64"
    ? input
    : cast(input, dtype);
}

/**
 * The sum. Integers and bools sum to `int64`; floats stay accurate at any length.
 *
 * @op
 */
export function sum(input: Tensor, dim?: Dims, keepdim = false, dtype?: DType): Tensor {
  return P.sum(narrowed(input, dtype), reducedDims(input, dim), keepdim, dtype);
}

/**
 * Sums over the dims along which `size` would broadcast to the tensor's shape.
 *
 * @op method
 */
export function sumToSize(input: Tensor, size: Sizes): Tensor {
  const { dims: sizes, rank } = input._layout;
  const added = rank - size.length;
  const dims: number[] = [];
  for (let dim = 0; dim < rank || added < 0; dim++) {
    const wanted = dim < added ? 1 : size[dim - added];
    if (added < 0 || (wanted !== 1 && wanted !== sizes[dim]))
      throw new ShapeError(`${showShape(size)} does not broadcast to ${showShape(input.shape)}`);
    if (wanted !== sizes[dim]) dims.push(dim);
  }
  if (dims.length === 0) return P.reshape(input, size);
  const summed = P.sum(input, dims, added === 0, undefined);
  return sameShape(summed.shape, size) ? summed : P.reshape(summed, size);
}

/**
 * The mean, of a floating-point tensor or in a floating-point `dtype`.
 *
 * @op
 */
export function mean(input: Tensor, dim?: Dims, keepdim = false, dtype?: DType): Tensor {
  return P.mean(narrowed(input, dtype), reducedDims(input, dim), keepdim, dtype);
}

/**
 * The product.
 *
 * @op
 */
export function prod(input: Tensor, dim?: Dims, keepdim = false, dtype?: DType): Tensor {
  return P.prod(narrowed(input, dtype), reducedDims(input, dim), keepdim, dtype);
}

/**
 * The largest values; NaN where there is one. Ties share the gradient.
 *
 * @op
 */
export function amax(input: Tensor, dim?: Dims, keepdim = false): Tensor {
  return P.amax(input, reducedDims(input, dim), keepdim);
}

/**
 * The smallest values; NaN where there is one. Ties share the gradient.
 *
 * @op
 */
export function amin(input: Tensor, dim?: Dims, keepdim = false): Tensor {
  return P.amin(input, reducedDims(input, dim), keepdim);
}

type Search = typeof P.argmax;

function indexOfExtremum(search: Search, input: Tensor, dim: number | undefined, keepdim: boolean): Tensor {
  if (dim !== undefined) return search(input, dim, keepdim);
  const index = search(P.reshape(input, [input.numel]), 0, false);
  return keepdim
    ? P.view(
        index,
        input.shape.map(() => 1),
      )
    : index;
}

/**
 * The index of the first largest element along a dim; without one, its flat index.
 *
 * @op
 */
export function argmax(input: Tensor, dim?: Int, keepdim = false): Tensor {
  return indexOfExtremum(P.argmax, input, dim, keepdim);
}

/**
 * The index of the first smallest element along a dim; without one, its flat index.
 *
 * @op
 */
export function argmin(input: Tensor, dim?: Int, keepdim = false): Tensor {
  return indexOfExtremum(P.argmin, input, dim, keepdim);
}

/** The elements at `indices`, which has size 1 along `dim`, and the indices themselves. */
export function pickAlong(input: Tensor, dim: number, indices: Tensor, keepdim: boolean): ValuesAndIndices {
  const shaped = (result: Tensor): Tensor => (keepdim ? result : P.squeeze(result, [dim]));
  return valuesAndIndices(shaped(P.gather(input, indices, dim)), shaped(indices));
}

const SHARED_BY_TIES: Derivative<undefined> = each(
  wrt("a out", (g, { a, out }) => {
    const ties = P.where(P.eq(out, out), P.eq(a, out), P.ne(a, a));
    return P.where(ties, P.div(g, P.sum(ties, [...a.shape.keys()], false, undefined)), 0);
  }),
);

/** Records the one element that `pick` gives. Those that equal it, or are NaN as it is, share its gradient evenly. */
export const pickOfAll = (name: string, input: Tensor, pick: (input: Tensor) => Tensor): Tensor =>
  record(
    name,
    SHARED_BY_TIES,
    [input],
    undefined,
    withRecording(false, () => pick(input)),
  );

function otherOf(dim: Int | Tensor | undefined, other: Tensor | undefined): Tensor {
  if (dim !== undefined && other !== undefined) throw new ValueError("give either a dim or another tensor, not both");
  return other ?? (dim as Tensor);
}

/**
 * The largest element; or along a dim, the largest values with their indices; or the larger of two tensors.
 *
 * @op
 */
export function max(input: Tensor, other?: Tensor): Tensor;
export function max(input: Tensor, dim: Int, keepdim?: boolean): ValuesAndIndices;
export function max(input: Tensor, dim?: Int | Tensor, keepdim = false, other?: Tensor): Tensor | ValuesAndIndices {
  if (dim instanceof Tensor || other !== undefined) return P.maximum(input, otherOf(dim, other));
  return dim === undefined ? pickOfAll("max", input, amax) : pickAlong(input, dim, P.argmax(input, dim, true), keepdim);
}

/**
 * The smallest element; or along a dim, the smallest values with their indices; or the smaller of two tensors.
 *
 * @op
 */
export function min(input: Tensor, other?: Tensor): Tensor;
export function min(input: Tensor, dim: Int, keepdim?: boolean): ValuesAndIndices;
export function min(input: Tensor, dim?: Int | Tensor, keepdim = false, other?: Tensor): Tensor | ValuesAndIndices {
  if (dim instanceof Tensor || other !== undefined) return P.minimum(input, otherOf(dim, other));
  return dim === undefined ? pickOfAll("min", input, amin) : pickAlong(input, dim, P.argmin(input, dim, true), keepdim);
}

/**
 * The exponentials along a dim, scaled to sum to 1. Safe for large inputs.
 *
 * @op root nn.functional
 * @inplace
 */
export function softmax(input: Tensor, dim: Int = -1, dtype: DType = input.dtype): Tensor {
  return P.softmax(cast(input, dtype), dim, false);
}

/**
 * The logarithm of `softmax`, without its underflow.
 *
 * @op root nn.functional
 */
export function logSoftmax(input: Tensor, dim: Int = -1, dtype: DType = input.dtype): Tensor {
  return P.softmax(cast(input, dtype), dim, true);
}

/** `amin` or `amax` of the elements as bools, where no elements give `ofNone`. Unlike `sum`, an empty list is no dims. */
function truth(
  extremum: typeof P.amax,
  ofNone: boolean,
  input: Tensor,
  dim: Dims | undefined,
  keepdim: boolean,
): Tensor {
  const dims = dim === undefined ? [...input.shape.keys()] : [dim].flat();
  const result =
    input.numel === 0
      ? (ofNone ? P.eq : P.ne)(P.sum(input, dims, keepdim, "int64"), 0)
      : extremum(cast(input, "bool"), dims, keepdim);
  return input.dtype === "uint8" ? cast(result, "uint8") : result;
}

/**
 * Whether every element is non-zero. The result is bool, or `uint8` for `uint8`, as in PyTorch.
 *
 * @op
 */
export function all(input: Tensor, dim?: Dims, keepdim = false): Tensor {
  return truth(P.amin, true, input, dim, keepdim);
}

/**
 * Whether some element is non-zero. The result is bool, or `uint8` for `uint8`, as in PyTorch.
 *
 * @op
 */
export function any(input: Tensor, dim?: Dims, keepdim = false): Tensor {
  return truth(P.amax, false, input, dim, keepdim);
}

/**
 * The number of non-zero elements.
 *
 * @op
 */
export function countNonzero(input: Tensor, dim?: Dims): Tensor {
  return sum(cast(input, "bool"), dim);
}

/**
 * The sum, with NaN taken as zero.
 *
 * @op
 */
export function nansum(input: Tensor, dim?: Dims, keepdim = false, dtype?: DType): Tensor {
  return sum(isInexact(input) ? P.where(P.eq(input, input), input, 0) : input, dim, keepdim, dtype);
}

/**
 * The mean of the elements that are not NaN.
 *
 * @op
 */
export function nanmean(input: Tensor, dim?: Dims, keepdim = false, dtype: DType = input.dtype): Tensor {
  const values = cast(input, dtype);
  requireFloat(input);
  requireFloat(values);
  return cast(
    P.div(nansum(values, dim, keepdim, workingDType(values)), sum(P.eq(values, values), dim, keepdim)),
    dtype,
  );
}

/**
 * The logarithm of the summed exponentials, safe for large inputs. No elements give `-Infinity`.
 *
 * @op
 */
export function logsumexp(input: Tensor, dim?: Dims, keepdim = false): Tensor {
  const [x, dims] = [cast(input, workingDType(input)), reducedDims(input, dim)];
  if (x.numel === 0) return cast(P.log(P.sum(P.exp(x), dims, keepdim, undefined)), floatDType(input));
  const shift = withRecording(false, () => {
    const top = P.amax(real(x), dims, true);
    return P.where(P.eq(P.abs(top), Infinity), 0, top);
  });
  const result = P.add(P.log(P.sum(P.exp(P.sub(x, shift)), dims, true, undefined)), shift);
  return cast(keepdim ? result : P.squeeze(result, dims), floatDType(input));
}
