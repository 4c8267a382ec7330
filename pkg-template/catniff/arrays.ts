// The statics of `Tensor` that work on plain arrays.
import { IndexError, ShapeError, showShape } from "../errors.js";
import type { TensorValue } from "./types.js";

type Numbers = readonly number[];

export const isArrayLike = (value: unknown): value is ArrayLike<TensorValue> =>
  typeof value === "object" && value !== null && typeof (value as ArrayLike<unknown>).length === "number";

export function flattenValue(value: TensorValue): number[] {
  const flat: number[] = [];
  const visit = (item: TensorValue): void => {
    if (isArrayLike(item)) for (let at = 0; at < item.length; at++) visit(item[at]);
    else flat.push(item);
  };
  visit(value);
  return flat;
}

export function getShape(value: TensorValue): number[] {
  const shape: number[] = [];
  for (let item = value; isArrayLike(item); item = item[0]) {
    if (shape.push(item.length) > 64) throw new ShapeError("the data is nested more than 64 deep, or is cyclic");
  }
  return shape;
}

export function getStrides(shape: Numbers): number[] {
  const strides = shape.map(() => 1);
  for (let dim = shape.length - 2; dim >= 0; dim--) strides[dim] = strides[dim + 1] * shape[dim + 1];
  return strides;
}

export function broadcastShapes(a: Numbers, b: Numbers): number[] {
  if (a.length !== b.length || a.some((size, dim) => size !== b[dim] && size !== 1 && b[dim] !== 1))
    throw new ShapeError(`${showShape(a)} and ${showShape(b)} do not broadcast at equal ranks`, "broadcastShapes");
  return a.map((size, dim) => (size === 1 ? b[dim] : size));
}

export function normalizeDims(dims: Numbers, numDims: number): number[] {
  return dims.map((dim) => {
    if (dim >= -numDims && dim < numDims) return dim < 0 ? dim + numDims : dim;
    throw new IndexError(`dim ${dim} is out of range for ${numDims} dims`, "normalizeDims");
  });
}

export function indexToCoords(index: number, strides: Numbers): number[] {
  let rest = index;
  return strides.map((stride) => {
    const coord = Math.floor(rest / stride);
    rest %= stride;
    return coord;
  });
}

export function coordsToIndex(coords: Numbers, strides: Numbers): number {
  return coords.reduce((index, coord, dim) => index + coord * strides[dim], 0);
}

export function coordsToUnbroadcastedIndex(coords: Numbers, shape: Numbers, strides: Numbers): number {
  return coords.reduce((index, coord, dim) => (shape[dim] === 1 ? index : index + coord * strides[dim]), 0);
}

export function padShape(
  stridesA: Numbers,
  stridesB: Numbers,
  shapeA: Numbers,
  shapeB: Numbers,
): [stridesA: number[], stridesB: number[], shapeA: number[], shapeB: number[]] {
  const rank = Math.max(shapeA.length, shapeB.length);
  const padded = (list: Numbers, filler: number): number[] => [...new Array(rank - list.length).fill(filler), ...list];
  const outer = (shape: Numbers, strides: Numbers): number => (shape.length === 0 ? 1 : shape[0] * strides[0]);
  return [
    padded(stridesA, outer(shapeA, stridesA)),
    padded(stridesB, outer(shapeB, stridesB)),
    padded(shapeA, 1),
    padded(shapeB, 1),
  ];
}
