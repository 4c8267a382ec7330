// Makes tensors from shapes and raw bytes.

import { OutOfMemoryError, ShapeError, showShape, showValue, ValueError } from "../errors.js";
import { table } from "../generated/table.js";
import { create, execute, executeInPlace } from "../runtime/dispatch.js";
import { checkDevice, onDevice } from "../runtime/placement.js";
import type { Device } from "../types.js";
import { type DType, type DTypeInfo, dtypeInfo } from "./dtypes.js";
import { contiguousLayout, type Layout } from "./layout.js";
import type { Tensor } from "./tensor.js";

export const MAX_RANK = 64;
const MAX_ELEMENTS = 2 ** 31 - 1;
/** The row-major layout of a shape that came from a user. */
export function checkedLayout(info: DTypeInfo, shape: readonly number[]): Layout {
  if (!Array.isArray(shape)) throw new ValueError(`a shape is an array of sizes, not ${showValue(shape)}`);
  if (shape.length > MAX_RANK) throw new ShapeError(`${shape.length} dims are more than the limit of ${MAX_RANK}`);
  let span = 1;
  for (let dim = 0; dim < shape.length; dim++) {
    const size = shape[dim];
    if (!Number.isInteger(size) || size < 0) {
      throw new ShapeError(
        `the size of dim ${dim} must be a whole number that is not negative, not ${showValue(size)}`,
      );
    }
    span *= Math.max(size, 1);
  }
  if (span > MAX_ELEMENTS)
    throw new OutOfMemoryError(`shape ${showShape(shape)} is past the limit of ${MAX_ELEMENTS} elements`);
  if (info.blockSize > 1 && (shape.at(-1) ?? 1) % info.blockSize !== 0) {
    throw new ShapeError(
      `the last size of ${showShape(shape)} is not a multiple of ${info.blockSize}, the block size of ${info.name}`,
    );
  }
  return contiguousLayout(info, shape);
}

/** A new tensor with arbitrary elements. */
export function uninitialised(shape: readonly number[], dtype: DType): Tensor {
  return create(checkedLayout(dtypeInfo(dtype), shape));
}

/** A new tensor whose storage is a copy of `bytes`. The caller has checked that their length fits the shape. */
export function fromBytes(bytes: ArrayBufferView, shape: readonly number[], dtype: DType): Tensor {
  const layout = checkedLayout(dtypeInfo(dtype), shape);
  return create(
    layout,
    bytes.byteLength > 0 ? new Uint8Array(bytes.buffer, bytes.byteOffset, bytes.byteLength) : undefined,
  );
}

/** Casts a temporary tensor, and disposes it if that makes a copy. */
export function convert(tensor: Tensor, dtype: DType): Tensor {
  if (tensor.dtype === dtype) return tensor;
  try {
    return execute(table.cast, [tensor], [dtype]);
  } finally {
    tensor.dispose();
  }
}

/** A row-major copy on a device, outside the graph. */
export function copyTo(tensor: Tensor, device: Device): Tensor {
  const copy = onDevice(checkDevice(device), () => uninitialised(tensor.shape, tensor.dtype));
  executeInPlace(table.assign, [copy, tensor], []);
  return copy;
}

/** A 0-d float64 tensor. */
export function scalarTensor(value: number): Tensor {
  return fromBytes(Float64Array.of(value), [], "float64");
}
