// Sorting, and searching what is sorted. NaN comes after every number.
import { ShapeError, showShape, ValueError } from "../errors.js";
import * as P from "../generated/primitives.js";
import { sameShape } from "../tensor/layout.js";
import type { Tensor } from "../tensor/tensor.js";
import type { Indices, Int, Operand, ValuesAndIndices } from "../types.js";
import { cast, clone } from "./convert.js";
import { requireRank, sizeAlong } from "./dims.js";
import { operandAs, resultType } from "./promotion.js";
import { pickAlong } from "./reduce.js";

/**
 * The indices that put a dim in order. Equal elements keep their order, whatever `stable` says.
 *
 * @op
 */
export function argsort(input: Tensor, dim: Int = -1, descending = false, stable = false): Tensor {
  void stable;
  return P.argsort(input, dim, descending, sizeAlong(input, dim));
}

/**
 * The elements in order along a dim, and where each came from. Equal elements keep their order, whatever `stable` says.
 * NaN counts as the largest.
 *
 * @op
 */
export function sort(input: Tensor, dim: Int = -1, descending = false, stable = false): ValuesAndIndices {
  return pickAlong(input, dim, argsort(input, dim, descending, stable), true);
}

/**
 * The `k` largest or smallest elements along a dim, with their indices, without a full sort. They come in order,
 * whatever `sorted` says.
 *
 * @op
 */
export function topk(input: Tensor, k: Int, dim: Int = -1, largest = true, sorted = true): ValuesAndIndices {
  void sorted;
  return pickAlong(input, dim, P.argsort(input, dim, largest, input.ndim === 0 && k === 0 ? 1 : k), true);
}

/**
 * The `k`th smallest element along a dim, counting from 1, with its index.
 *
 * @op
 */
export function kthvalue(input: Tensor, k: Int, dim: Int = -1, keepdim = false): ValuesAndIndices {
  if (k < 1) throw new ValueError(`k counts from 1, but is ${k}`);
  const order = P.argsort(input, dim, false, k);
  return pickAlong(input, dim, input.ndim === 0 ? order : clone(P.slice(order, dim, -1, undefined, 1)), keepdim);
}

/**
 * Where each element of `input` would go in the sorted last dim of `sortedSequence`: before the elements that equal it, or to their
 * right. `sorter` holds the indices that sort a sequence that is not sorted itself.
 *
 * @op
 */
export function searchsorted(
  sortedSequence: Tensor,
  input: Operand,
  outInt32 = false,
  right = false,
  side?: "left" | "right",
  sorter?: Indices,
): Tensor {
  if (right && side === "left") throw new ValueError('right is set, but side is "left"');
  if (sorter !== undefined && !sameShape(sorter.shape, sortedSequence.shape))
    throw new ShapeError(`the sorter is ${showShape(sorter.shape)}, not ${showShape(sortedSequence.shape)}`);
  const sorted = sorter === undefined ? sortedSequence : P.gather(sortedSequence, sorter, -1);
  const dtype = resultType(sorted, input);
  const places = P.searchSorted(cast(sorted, dtype), operandAs(input, dtype), right || side === "right");
  return outInt32 ? cast(places, "int32") : places;
}

/**
 * The bucket that each element falls in, between sorted 1-D `boundaries`. A bucket includes its upper boundary, or with
 * `right` its lower one.
 *
 * @op
 */
export function bucketize(input: Operand, boundaries: Tensor, outInt32 = false, right = false): Tensor {
  requireRank("boundaries", boundaries, 1);
  return searchsorted(boundaries, input, outInt32, right);
}

/**
 * Whether each of `elements` is among `testElements`. `assumeUnique` changes nothing.
 *
 * @op
 */
export function isin(elements: Operand, testElements: Operand, assumeUnique = false, invert = false): Tensor {
  void assumeUnique;
  const dtype = resultType(elements, testElements);
  const [wanted, known] = [operandAs(elements, dtype), operandAs(testElements, dtype)];
  if (known.numel === 0) return clone(P.expand(P.cast(invert, "bool"), wanted.shape));
  const sorted = sort(P.reshape(known, [-1])).values;
  const places = P.minimum(P.searchSorted(sorted, wanted, false), known.numel - 1);
  return (invert ? P.ne : P.eq)(P.view(P.indexSelect(sorted, P.view(places, [places.numel]), 0), wanted.shape), wanted);
}
