// Ops that make a tensor.

import { DTypeError, ValueError } from "../errors.js";
import * as P from "../generated/primitives.js";
import { executeInPlace } from "../runtime/dispatch.js";
import { placement } from "../runtime/placement.js";
import { getDefaultDtype } from "../tensor/default-dtype.js";
import { dtypeInfo } from "../tensor/dtypes.js";
import { uninitialised } from "../tensor/input.js";
import { requireDigitsKept, requireHeld } from "../tensor/plain-numbers.js";
import { Tensor } from "../tensor/tensor.js";
import type { DType, Int, Ints, NumberArray, Scalar, Sizes, TensorData, TensorOptions, TypedArray } from "../types.js";
import { allocate as allocateArray } from "./from-data.js";
import { cat } from "./join.js";
import { numberOf } from "./read.js";

/** A tensor from a number, nested arrays or a TypedArray. The data is copied, unless it came from `allocate`. */
export function tensor(data: TensorData, options?: TensorOptions): Tensor {
  return new Tensor(data, options);
}

/**
 * A zero-filled TypedArray. Fill it, then pass it to `tensor`, which wraps it without a copy. It lies where `value`
 * would, so to fill many tensors that soon die, use `borrow`.
 *
 * @op
 */
export function allocate(dtype: "int64", length: Int): BigInt64Array;
export function allocate(dtype: "uint64", length: Int): BigUint64Array;
export function allocate(dtype: DType, length: Int): NumberArray;
export function allocate(dtype: DType, length: Int): TypedArray {
  return allocateArray(dtype, length);
}

/**
 * A tensor whose elements are arbitrary.
 *
 * @op
 * @factory
 */
export function empty(size: Sizes, dtype: DType = getDefaultDtype()): Tensor {
  return uninitialised(size, dtype);
}

/** What PyTorch infers from plain values. */
function dtypeOfScalars(...values: Scalar[]): DType {
  if (values.every((value) => typeof value === "boolean")) return "bool";
  return values.every((value) => typeof value !== "number" || Number.isSafeInteger(value))
    ? "int64"
    : getDefaultDtype();
}

/**
 * A tensor with one value throughout. Without `dtype`, a number makes `float32`, as in `tensor`.
 *
 * @op root Tensor
 * @factory
 */
export function full(size: Ints, fillValue: Scalar, dtype?: DType): Tensor {
  if (dtype === undefined && typeof fillValue === "number" && getDefaultDtype() === "float32")
    requireDigitsKept(fillValue);
  const result = uninitialised(
    size,
    dtype ?? (typeof fillValue === "number" ? getDefaultDtype() : dtypeOfScalars(fillValue)),
  );
  executeInPlace(P.table.assign, [result, fillValue], []);
  return result;
}

/**
 * A tensor of zeros.
 *
 * @op root Tensor
 * @factory
 */
export function zeros(size: Sizes = [], dtype: DType = getDefaultDtype()): Tensor {
  return full(size, 0, dtype);
}

/**
 * A tensor of ones.
 *
 * @op root Tensor
 * @factory
 */
export function ones(size: Sizes = [], dtype: DType = getDefaultDtype()): Tensor {
  return full(size, 1, dtype);
}

/**
 * Arbitrary elements in another tensor's shape.
 *
 * @op
 * @factory
 */
export function emptyLike(input: Tensor, dtype: DType = input.dtype): Tensor {
  return uninitialised(input.shape, dtype);
}

/**
 * Zeros in another tensor's shape.
 *
 * @op root Tensor
 * @factory
 */
export function zerosLike(input: Tensor, dtype: DType = input.dtype): Tensor {
  return full(input.shape, 0, dtype);
}

/**
 * Ones in another tensor's shape.
 *
 * @op root Tensor
 * @factory
 */
export function onesLike(input: Tensor, dtype: DType = input.dtype): Tensor {
  return full(input.shape, 1, dtype);
}

/**
 * One value in another tensor's shape.
 *
 * @op root Tensor
 * @factory
 */
export function fullLike(input: Tensor, fillValue: Scalar, dtype: DType = input.dtype): Tensor {
  return full(input.shape, fillValue, dtype);
}

const truncated = (value: Scalar): Scalar => (typeof value === "number" ? Math.trunc(value) : value);

/**
 * From `start` up to, but without, `end`. One argument is the end, from 0. Without `dtype`, whole numbers make `int64`.
 * An integer `dtype` cuts `start` and `step` toward zero, and `int64` cuts `end` too.
 *
 * @op
 * @factory
 */
export function arange(start: Scalar = 0, end?: Scalar, step: Scalar = 1, dtype?: DType): Tensor {
  const given = end === undefined ? [0, start, step] : [start, end, step];
  const [first, last, stride] = dtype === "int64" ? given.map(truncated) : given;
  const span =
    typeof first === "bigint" && typeof last === "bigint" ? Number(last - first) : Number(last) - Number(first);
  const steps = span / Number(stride);
  if (!Number.isFinite(steps) || steps < 0)
    throw new ValueError(`cannot go from ${first} to ${last} in steps of ${stride}`);
  if (dtype === "bool") throw new DTypeError("cannot count in bool");
  const counted = dtype ?? dtypeOfScalars(first, last, Number(stride));
  const [from, by] = dtypeInfo(counted).isInexact ? [first, stride] : [first, stride].map(truncated);
  const count = Math.ceil(steps);
  if (count > 0 && !dtypeInfo(counted).isInexact) {
    const [head, gap] = [BigInt(from), BigInt(by)];
    for (const value of [head, head + BigInt(count - 1) * gap]) requireHeld(dtypeInfo(counted), value);
  }
  return P.arange(from, by, count, counted);
}

/**
 * From `start` up to, but without, `end`, in `float32` unless `dtype` says otherwise.
 *
 * @op Tensor
 * @name arange
 * @factory
 */
export function arangeStatic(start: number, end?: number, step = 1, dtype: DType = getDefaultDtype()): Tensor {
  return arange(start, end, step, dtype);
}

/** The ends of a range as numbers, cut toward zero for an integer dtype. */
function endsOf(start: number | Tensor, end: number | Tensor, dtype: DType): [number, number] {
  const [first, last] = [numberOf("start", start), numberOf("end", end)];
  for (const value of [first, last]) requireHeld(dtypeInfo(dtype), value);
  return dtypeInfo(dtype).isInexact ? [first, last] : [Math.trunc(first), Math.trunc(last)];
}

/**
 * `steps` evenly spaced values, with both ends exact. An end may be a 0-d tensor that needs no gradient.
 *
 * @op root Tensor
 * @factory
 */
export function linspace(
  start: number | Tensor,
  end: number | Tensor,
  steps: Int,
  dtype: DType = getDefaultDtype(),
): Tensor {
  if (steps < 0) throw new ValueError(`steps must not be negative, but is ${steps}`);
  const [first, last] = endsOf(start, end, dtype);
  const step = steps > 1 ? (last - first) / (steps - 1) : 0;
  // Each half counts from its own end.
  const half = Math.min(steps, Math.max(1, Math.floor(steps / 2)));
  const [rising, falling] = [P.arange(first, step, half, dtype), P.arange(last, -step, steps - half, dtype)];
  return cat([rising, P.slice(falling, 0, undefined, undefined, -1)]);
}

/**
 * An `n` by `m` matrix with ones on its diagonal.
 *
 * @op root Tensor
 * @factory
 */
export function eye(n: Int, m: Int = n, dtype: DType = getDefaultDtype()): Tensor {
  const result = zeros([n, m], dtype);
  executeInPlace(P.table.assign, [P.diagonal(result, 0, 0, 1), 1], []);
  return result;
}

/**
 * `base` to the power of `steps` evenly spaced exponents.
 *
 * @op
 * @factory
 */
export function logspace(
  start: number | Tensor,
  end: number | Tensor,
  steps: Int,
  base = 10,
  dtype: DType = getDefaultDtype(),
): Tensor {
  const isNarrow = placement.device !== "cpu" && dtypeInfo(dtype).isFloat && dtype !== "float64";
  return P.cast(P.pow(base, linspace(...endsOf(start, end, dtype), steps, isNarrow ? "float32" : "float64")), dtype);
}
