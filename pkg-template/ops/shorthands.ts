// PyTorch's shorthands for casts, for questions about a dtype, and for new tensors of another's dtype.

import { Tensor } from "../tensor/tensor.js";
import type { CreationOptions, DType, Ints, Scalar, Sizes, TensorData } from "../types.js";
import { cast } from "./convert.js";
import { empty, full } from "./create.js";
import { upload } from "./from-data.js";

/** A `float32` tensor, whatever the data's own dtype. */
export function FloatTensor(data: TensorData = [], options?: CreationOptions): Tensor {
  return new Tensor(data, { ...options, dtype: "float32" });
}

/** An `int64` tensor. Fractions are cut toward zero. */
export function LongTensor(data: TensorData = [], options?: CreationOptions): Tensor {
  return new Tensor(data, { ...options, dtype: "int64" });
}

/**
 * The tensor in `float32`.
 *
 * @op method
 */
export function float(input: Tensor): Tensor {
  return cast(input, "float32");
}

/**
 * The tensor in `float64`.
 *
 * @op method
 */
export function double(input: Tensor): Tensor {
  return cast(input, "float64");
}

/**
 * The tensor in `float16`.
 *
 * @op method
 */
export function half(input: Tensor): Tensor {
  return cast(input, "float16");
}

/**
 * The tensor in `bfloat16`.
 *
 * @op method
 */
export function bfloat16(input: Tensor): Tensor {
  return cast(input, "bfloat16");
}

/**
 * The tensor in `int64`.
 *
 * @op method
 */
export function long(input: Tensor): Tensor {
  return cast(input, "int64");
}

/**
 * The tensor in `int32`.
 *
 * @op method
 */
export function int(input: Tensor): Tensor {
  return cast(input, "int32");
}

/**
 * The tensor in `int16`.
 *
 * @op method
 */
export function short(input: Tensor): Tensor {
  return cast(input, "int16");
}

/**
 * The tensor in `int8`.
 *
 * @op method
 */
export function char(input: Tensor): Tensor {
  return cast(input, "int8");
}

/**
 * The tensor in `uint8`.
 *
 * @op method
 */
export function byte(input: Tensor): Tensor {
  return cast(input, "uint8");
}

/**
 * The tensor in `bool`.
 *
 * @op method
 */
export function bool(input: Tensor): Tensor {
  return cast(input, "bool");
}

/**
 * The tensor in another's dtype.
 *
 * @op method
 */
export function typeAs(input: Tensor, other: Tensor): Tensor {
  return cast(input, other.dtype);
}

/**
 * Whether the dtype is a floating-point one.
 *
 * @op
 */
export function isFloatingPoint(input: Tensor): boolean {
  return input._layout.info.isFloat;
}

/**
 * Whether the dtype is a complex one.
 *
 * @op
 */
export function isComplex(input: Tensor): boolean {
  return input.dtype.startsWith("complex");
}

/**
 * The bytes that one element takes: a fraction for a packed dtype.
 *
 * @op method
 */
export function elementSize(input: Tensor): number {
  return input._layout.info.bits / 8;
}

/**
 * Arbitrary elements in this tensor's dtype.
 *
 * @op method
 * @factory
 */
export function newEmpty(input: Tensor, size: Sizes, dtype: DType = input.dtype): Tensor {
  return empty(size, dtype);
}

/**
 * Zeros in this tensor's dtype.
 *
 * @op method
 * @factory
 */
export function newZeros(input: Tensor, size: Sizes, dtype: DType = input.dtype): Tensor {
  return full(size, 0, dtype);
}

/**
 * Ones in this tensor's dtype.
 *
 * @op method
 * @factory
 */
export function newOnes(input: Tensor, size: Sizes, dtype: DType = input.dtype): Tensor {
  return full(size, 1, dtype);
}

/**
 * One value throughout, in this tensor's dtype.
 *
 * @op method
 * @factory
 */
export function newFull(input: Tensor, size: Ints, fillValue: Scalar, dtype: DType = input.dtype): Tensor {
  return full(size, fillValue, dtype);
}

/**
 * A copy of some data in this tensor's dtype.
 *
 * @op method
 * @factory
 */
export function newTensor(input: Tensor, data: TensorData, dtype: DType = input.dtype): Tensor {
  return upload(data, { dtype });
}
