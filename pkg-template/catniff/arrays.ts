// The statics of `Tensor` that work on plain arrays.
import { IndexError, ShapeError, showShape, showValue, ValueError } from "../errors.js";
import { product } from "../ops/dims.js";
import { isList } from "../ops/nested.js";
import { MAX_NUMBERS } from "../tensor/output.js";
import type { TensorValue } from "./types.js";

type Numbers = readonly number[];

export const isArrayLike = (value: unknown): value is ArrayLike<TensorValue> =>
  typeof value === "object" && value !== null && typeof (value as ArrayLike<unknown>).length === "number";

function requireLists(op: string, ...lists: Numbers[]): void {
  for (const list of lists) {
    const isFine =
      isList(list) && list.length > 0 ? list.findIndex((item) => typeof item !== "number") < 0 : Array.isArray(list);
    if (!isFine) throw new ValueError(`expected an array of numbers, not ${showValue(list)}`, op);
  }
}

export function shapeToSize(shape: Numbers): number {
  requireLists("shapeToSize", shape);
  return product(shape);
}

export function flattenValue(value: TensorValue): number[] {
  const flat: number[] = [];
  const shape = getShape(value);
  if (product(shape) > MAX_NUMBERS) throw new ShapeError(`the shape ${showShape(shape)} is too large`, "flattenValue");
  const visit = (item: TensorValue, dim: number): void => {
    if (!isArrayLike(item)) flat.push(item);
    else if (item.length !== shape[dim]) throw new ShapeError(`the data is ragged at dim ${dim}`, "flattenValue");
    else for (let at = 0; at < item.length; at++) visit(item[at], dim + 1);
  };
  visit(value, 0);
  return flat;
}

export function getShape(value: TensorValue): number[] {
  const shape: number[] = [];
  for (let item = value; isArrayLike(item); item = item[0]) {
    if (shape.push(item.length) > 64)
      throw new ShapeError("the data is nested more than 64 deep, or is cyclic", "getShape");
  }
  return shape;
}

export function getStrides(shape: Numbers): number[] {
  requireLists("getStrides", shape);
  const strides = shape.map(() => 1);
  for (let dim = shape.length - 2; dim >= 0; dim--) strides[dim] = strides[dim + 1] * shape[dim + 1];
  return strides;
}

export function broadcastShapes(a: Numbers, b: Numbers): number[] {
  requireLists("broadcastShapes", a, b);
  if (a.length !== b.length || a.some((size, dim) => size !== b[dim] && size !== 1 && b[dim] !== 1))
    throw new ShapeError(`${showShape(a)} and ${showShape(b)} do not broadcast at equal ranks`, "broadcastShapes");
  return a.map((size, dim) => (size === 1 ? b[dim] : size));
}

export function normalizeDims(dims: Numbers, numDims: number): number[] {
  requireLists("normalizeDims", dims, [numDims]);
  return dims.map((dim) => {
    if (dim >= -numDims && dim < numDims) return dim < 0 ? dim + numDims : dim;
    throw new IndexError(`dim ${dim} is out of range for ${numDims} dims`, "normalizeDims");
  });
}

export function indexToCoords(index: number, strides: Numbers): number[] {
  requireLists("indexToCoords", strides, [index]);
  let rest = index;
  return strides.map((stride) => {
    const coord = Math.floor(rest / stride);
    rest %= stride;
    return coord;
  });
}

export function coordsToIndex(coords: Numbers, strides: Numbers): number {
  requireLists("coordsToIndex", coords, strides);
  return coords.reduce((index, coord, dim) => index + coord * strides[dim], 0);
}

export function coordsToUnbroadcastedIndex(coords: Numbers, shape: Numbers, strides: Numbers): number {
  requireLists("coordsToUnbroadcastedIndex", coords, shape, strides);
  return coords.reduce((index, coord, dim) => (shape[dim] === 1 ? index : index + coord * strides[dim]), 0);
}

export function padShape(
  stridesA: Numbers,
  stridesB: Numbers,
  shapeA: Numbers,
  shapeB: Numbers,
): [stridesA: number[], stridesB: number[], shapeA: number[], shapeB: number[]] {
  requireLists("padShape", stridesA, stridesB, shapeA, shapeB);
  if (stridesA.length !== shapeA.length || stridesB.length !== shapeB.length)
    throw new ShapeError("each shape needs as many strides as it has dims", "padShape");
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
