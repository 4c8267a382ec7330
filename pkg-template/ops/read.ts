// Reading a tensor's elements and layout.
import { blame, IndexError, ShapeError, showShape } from "../errors.js";
import { copyElements, nestedValues, plainNumber, readableDType, withElements } from "../tensor/output.js";
import type { Tensor } from "../tensor/tensor.js";
import type { Int, NestedNumbers, TypedArray } from "../types.js";
import { wrapDim } from "./dims.js";

/**
 * The elements as nested arrays; a number for a 0-d tensor. A 64-bit integer past 2⁵³ is a BigInt.
 *
 * @op method
 * @alias tolist
 */
export function val(input: Tensor): NestedNumbers {
  return nestedValues(input);
}

/**
 * The only element. A 64-bit integer past 2⁵³ is a BigInt.
 *
 * @op method
 */
export function item(input: Tensor): number {
  if (input.numel !== 1)
    throw new ShapeError(`a tensor of shape ${showShape(input.shape)} has ${input.numel} elements, not one`);
  return withElements(input, readableDType(input), (elements) => plainNumber(elements[0]) as number);
}

/**
 * The elements in row-major order, in a TypedArray that the caller owns; raw bits for half and packed types.
 *
 * @op method
 */
export async function data(input: Tensor): Promise<TypedArray> {
  try {
    return copyElements(input);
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
 * Whether the elements lie in row-major order without gaps.
 *
 * @op method
 */
export function isContiguous(input: Tensor): boolean {
  return input._layout.contiguous;
}
