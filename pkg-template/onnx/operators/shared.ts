// Helpers that several families of operators use.
import * as m from "../../index.js";
import { isFloat } from "../values.js";

export const F = m.nn.functional;

/** An axis counted from the front. One that says where dims are divided may also be the rank, so pass 1 as `beyond`. */
export function axisOf(axis: number, rank: number, beyond = 0): number {
  if (!Number.isInteger(axis) || axis < -rank || axis >= rank + beyond)
    throw new m.IndexError(`axis ${axis} is out of range for ${rank} dims`);
  return axis < 0 ? axis + rank : axis;
}

/** The whole numbers from `start` up to `end`, which is left out. */
export const span = (start: number, end: number): number[] =>
  Array.from({ length: end - start }, (_, at) => start + at);

export const filled = <T>(length: number, item: T): T[] => new Array<T>(length).fill(item);

export function requireRank(what: string, { shape }: { shape: readonly number[] }, ...ranks: number[]): void {
  if (!ranks.includes(shape.length))
    throw new m.ShapeError(`${what} must have ${ranks.join(" or ")} dims, not the shape [${shape.join(", ")}]`);
}

export function requireLength(what: string, items: readonly unknown[], length: number): void {
  if (items.length !== length) throw new m.ShapeError(`${what} must have ${length} items, not ${items.length}`);
}

/** A vector as a tensor that broadcasts along one axis of `rank` dims. */
export const along = (vector: m.Tensor, axis: number, rank: number): m.Tensor =>
  vector.reshape([-1, ...filled(rank - axis - 1, 1)]);

/** Indices of which the negative ones count from the end. One that is still out of range is left for the op to refuse. */
export const wrapped = (indices: m.Tensor, size: number): m.Tensor =>
  m.where(indices.lt(0), indices.add(size), indices);

export const count = (end: number, device: m.Device): m.Tensor => m.arange(0, end, 1, { dtype: "int64", device });

/** A tensor in the dtype that composite arithmetic should use: halves and integers become float32. */
export const widened = (x: m.Tensor): m.Tensor => (x.dtype === "float64" ? x : x.float());

/** The least value of a dtype. */
export const lowest = (dtype: m.DType): m.Scalar =>
  dtype === "bool" ? false : isFloat(dtype) ? -Infinity : m.iinfo(dtype).min;

/** Pads or crops the dims from `first` on with a constant. */
export function padded(
  x: m.Tensor,
  first: number,
  before: readonly number[],
  after: readonly number[],
  value: m.Scalar = 0,
): m.Tensor {
  if (before.every((amount) => amount === 0) && after.every((amount) => amount === 0)) return x;
  const pairs = span(0, x.ndim - first).flatMap((at) => [after[at] ?? 0, before[at] ?? 0]);
  return F.pad(x, pairs.reverse(), "constant", value);
}

/** The view of `start:end:step` along one axis. */
export const sliced = (x: m.Tensor, axis: number, start?: number, end?: number, step = 1): m.Tensor =>
  x.slice([...filled<m.SliceRange>(axis, []), [start, end, step]]);

/** Whether `shape` broadcasts to `target` without making it larger. */
export const fitsInto = (shape: readonly number[], target: readonly number[]): boolean =>
  shape.length <= target.length &&
  shape.every((size, at) => size === 1 || size === target[target.length - shape.length + at]);

export const sameShape = (a: readonly number[], b: readonly number[]): boolean =>
  a.length === b.length && a.every((size, at) => size === b[at]);
