// Reading a tensor's elements and layout.

import { awaitsGradient, detachedAlias } from "../autograd/graph.js";
import { mode } from "../autograd/mode.js";
import { AutogradError, blame, IndexError, ShapeError, showShape, showValue, ValueError } from "../errors.js";
import * as P from "../generated/primitives.js";
import { track } from "../runtime/scope.js";
import { pendingReads } from "../runtime/synchronous.js";
import { withPairs } from "../tensor/complex.js";
import { contiguousLayout } from "../tensor/layout.js";
import {
  copyElementsLater,
  flatValues,
  nestedValues,
  plainNumber,
  readableDType,
  withElements,
} from "../tensor/output.js";
import { handle, storageOf, type Tensor } from "../tensor/tensor.js";
import type { Int, NestedNumbers, NumberArray, Stated, TypedArray } from "../types.js";
import { requireRank, wrapDim } from "./dims.js";

/**
 * The elements as nested arrays; a number for a 0-d tensor. A 64-bit integer past 2⁵³ is a BigInt. In TypeScript, say
 * how deep they are by `val<number[][]>()` or by the type of what takes them.
 *
 * @op method
 * @alias tolist
 */
export function val<T extends NestedNumbers = NestedNumbers>(input: Tensor): T {
  mode.observer?.read(input);
  return withPairs(input, nestedValues) as T;
}

/**
 * This view's elements in row-major order, as a plain array.
 *
 * @op method
 */
export function toFlatArray(input: Tensor): number[] {
  mode.observer?.read(input);
  return withPairs(input, flatValues);
}

/**
 * The element at one index for each dim. Negative indices count from the end.
 *
 * @op method
 */
export function get(input: Tensor, ...indices: Int[]): number {
  const { shape, strides, info } = input._layout;
  if (indices.length !== shape.length)
    throw new IndexError(`shape ${showShape(shape)} needs ${shape.length} indices, not ${indices.length}`);
  const offset = indices.reduce((sum, index, dim) => {
    if (!Number.isInteger(index)) throw new ValueError(`an index must be a whole number, not ${showValue(index)}`);
    if (index < -shape[dim] || index >= shape[dim])
      throw new IndexError(`index ${index} is out of range for dim ${dim} of ${showShape(shape)}`);
    return sum + (index < 0 ? index + shape[dim] : index) * strides[dim];
  }, input._offset);
  mode.observer?.read(input);
  return item(track(handle(storageOf(input), contiguousLayout(info, []), offset)));
}

/**
 * The 2-norm of all the elements, computed in float64, as a number.
 *
 * @op method
 */
export function magnitude(input: Tensor): number {
  mode.observer?.read(input);
  const flat = P.reshape(
    P.cast(
      withPairs(input, (real) => track(detachedAlias(real))),
      "float64",
    ),
    [-1],
  );
  return Math.sqrt(item(P.sum(P.mul(flat, flat), [0], false, undefined)));
}

/**
 * The only element. A 64-bit integer past 2⁵³ is a BigInt.
 *
 * @op method
 */
export function item(input: Tensor): number {
  if (input.numel !== 1)
    throw new ShapeError(`a tensor of shape ${showShape(input.shape)} has ${input.numel} elements, not one`);
  mode.observer?.read(input);
  return withElements(input, readableDType(input), (elements) => plainNumber(elements[0]) as number);
}

/**
 * The elements in row-major order, in a TypedArray that the caller owns; raw bits for half and packed types. In
 * TypeScript, test its class with `instanceof`, or state it: 64-bit integers are `data<BigInt64Array>()`.
 *
 * @op method
 */
export function data<T extends TypedArray = NumberArray>(input: Tensor): Promise<Stated<T>> {
  const read = copyLater(input);
  pendingReads.add(read);
  return read as Promise<T>;
}

async function copyLater(input: Tensor): Promise<TypedArray> {
  try {
    return await copyElementsLater(input);
  } catch (error) {
    throw blame(error, "data");
  }
}

function entryOf(values: readonly number[], dim: number | undefined): number | number[] {
  if (dim === undefined) return [...values];
  if (values.length === 0) throw new IndexError(`a 0-d tensor has no dim ${dim}`);
  return values[wrapDim(dim, values.length)];
}

/**
 * The shape, or the size of one dim.
 *
 * @op method
 */
export function size(input: Tensor): number[];
export function size(input: Tensor, dim: Int): number;
export function size(input: Tensor, dim?: Int): number | number[] {
  return entryOf(input.shape, dim);
}

/**
 * The strides, or that of one dim, in elements.
 *
 * @op method
 */
export function stride(input: Tensor): number[];
export function stride(input: Tensor, dim: Int): number;
export function stride(input: Tensor, dim?: Int): number | number[] {
  return entryOf(input.strides, dim);
}

/**
 * The number of dims.
 *
 * @op method
 * @alias ndimension
 */
export function dim(input: Tensor): number {
  return input.ndim;
}

/**
 * Where the first element lies in the storage.
 *
 * @op method
 */
export function storageOffset(input: Tensor): number {
  return input.offset;
}

/**
 * The number of elements. On a tensor it is a field.
 *
 * @op
 * @nomethod
 */
export function numel(input: Tensor): number {
  return input.numel;
}

/**
 * The field `numel`, as a method.
 *
 * @op method
 */
export function nelement(input: Tensor): number {
  return input.numel;
}

/**
 * Whether the elements lie in row-major order without gaps.
 *
 * @op method
 */
export function isContiguous(input: Tensor): boolean {
  return input._layout.contiguous;
}

/** An argument that may come as a number or as a 0-d tensor. */
export function numberOf(name: string, value: number | Tensor): number {
  if (typeof value === "number") return value;
  requireRank(name, value, 0);
  if (awaitsGradient(value))
    throw new AutogradError(`${name} is read as a number, so it cannot get its gradient; detach() it`);
  return Number(item(value));
}
