// From JavaScript data to tensors.

import { setRequiresGrad } from "../autograd/graph.js";
import { complexOf, pairsLayout } from "../complex/parts.js";
import { DeviceError, OutOfMemoryError, ShapeError, showShape, showValue, ValueError } from "../errors.js";
import { table } from "../generated/primitives.js";
import { cpu, create, execute, executeInPlace } from "../runtime/dispatch.js";
import { NO_GPU_YET, onDevice, placement } from "../runtime/placement.js";
import { track } from "../runtime/scope.js";
import type { Storage } from "../runtime/storage.js";
import type { CreationOptions, Device, TensorData, TensorOptions } from "../types.js";
import { type DType, type DTypeInfo, dtypeInfo, dtypeOfArray, requireAttached, type TypedArray } from "./dtypes.js";
import { contiguousLayout, type Layout } from "./layout.js";
import { ANY_NUMBER, admissionTo, flatten, isList } from "./nested.js";
import { arrayOver } from "./output.js";
import { handle, storageOf, Tensor } from "./tensor.js";

const MAX_RANK = 64;
const MAX_ELEMENTS = 2 ** 31 - 1;
const OPTION_NAMES = ["shape", "dtype", "requiresGrad", "device", "name"];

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

/** A new tensor whose storage is a copy of some bytes, which are exactly enough. */
export function fromBytes(bytes: ArrayBufferView, shape: readonly number[], dtype: DType): Tensor {
  const layout = checkedLayout(dtypeInfo(dtype), shape);
  return create(
    layout,
    bytes.byteLength > 0 ? new Uint8Array(bytes.buffer, bytes.byteOffset, bytes.byteLength) : undefined,
  );
}

/** The arrays that `allocate` gave, with their dtypes and storages. */
const allocated = new WeakMap<object, { info: DTypeInfo; storage: Storage }>();

/** A zero-filled TypedArray, to fill and then pass to `tensor`, which wraps it without a copy. */
export function allocate(dtype: DType, length: number): TypedArray {
  const layout = checkedLayout(dtypeInfo(dtype), [length]);
  const tensor = cpu.create(layout.info.part === null ? layout : pairsLayout(layout));
  const storage = storageOf(tensor);
  storage.expose(true).fill(0);
  const array = arrayOver(storage, layout, 0);
  allocated.set(array, { info: layout.info, storage });
  tensor.dispose();
  return array;
}

function requireCount(count: number, shape: readonly number[], info: DTypeInfo): Layout {
  const layout = checkedLayout(info, shape);
  if (layout.numel !== count)
    throw new ShapeError(`shape ${showShape(shape)} needs ${layout.numel} elements, but the data has ${count}`);
  return layout;
}

/** Casts a tensor that nobody else has seen. */
export function convert(tensor: Tensor, dtype: DType): Tensor {
  if (tensor.dtype === dtype) return tensor;
  try {
    return execute(table.cast, [tensor], [dtype]);
  } finally {
    tensor.dispose();
  }
}

function fromTypedArray(
  data: TypedArray,
  own: DType,
  shape: readonly number[] | undefined,
  dtype: DType | undefined,
): Tensor {
  requireAttached(data);
  const allocation = allocated.get(data);
  const isInterleaved = dtype !== undefined && dtypeInfo(dtype).part !== null && /^float(32|64)/.test(own);
  if (isInterleaved && data.length % 2 !== 0)
    throw new ShapeError(
      `${dtype} data is pairs of a real and an imaginary part, but there are ${data.length} numbers`,
    );
  const stored = isInterleaved ? dtypeInfo(complexOf(own)) : (allocation?.info ?? dtypeInfo(own));
  const count = (allocation?.storage.length ?? data.length) / (stored.part === null ? 1 : 2);
  const layout = requireCount(count, shape ?? [count], stored);
  if (allocation !== undefined) return convert(track(handle(allocation.storage, layout, 0)), dtype ?? stored.name);
  return convert(fromBytes(data, layout.shape, stored.name), dtype ?? own);
}

/** The shape that the first elements imply, and the dtype of the innermost one. */
export function inspectNesting(data: unknown): [shape: number[], dtype: DType] {
  const shape: number[] = [];
  let item = data;
  for (; Array.isArray(item); item = item[0]) {
    if (shape.push(item.length) > MAX_RANK)
      throw new ShapeError(`the data is nested more than ${MAX_RANK} deep, or is cyclic`);
  }
  checkedLayout(dtypeInfo("bool"), shape);
  if (item instanceof Tensor) return [shape.concat(item.shape), item.dtype];
  if (isList(item)) return [shape.concat(item.length), dtypeOfArray(item) as DType];
  return [shape, typeof item === "boolean" ? "bool" : typeof item === "bigint" ? "int64" : "float32"];
}

function fromNested(
  data: unknown,
  shape: readonly number[] | undefined,
  dtype: DType | undefined,
  wraps: boolean,
): Tensor {
  const [nesting, found] = inspectNesting(data);
  const target = dtypeInfo(dtype ?? found);
  const staging = target.isNative && target.kind !== "bool" ? target : dtypeInfo("float64");
  const { numel, bytes } = checkedLayout(staging, nesting);
  if (bytes >= 2 ** 31) throw new OutOfMemoryError(`cannot allocate ${bytes} bytes: the limit is 2 GiB a tensor`);
  const layout = requireCount(numel, shape ?? nesting, staging);
  const flat = new staging.Array(numel);
  const sawNumber = flatten(data, nesting, flat, wraps ? ANY_NUMBER : admissionTo(target, dtype !== undefined));
  const onlyLooksBool = dtype === undefined && found === "bool" && sawNumber && !(firstItem(data) instanceof Tensor);
  return convert(fromBytes(flat, layout.shape, staging.name), onlyLooksBool ? "float32" : target.name);
}

function firstItem(data: unknown): unknown {
  return Array.isArray(data) ? firstItem(data[0]) : data;
}

/** Refuses what is not an object, and an option that is not among `names`. */
export function checkOptions(options: unknown, names: readonly string[]): void {
  if (typeof options !== "object" || options === null || Array.isArray(options)) {
    throw new ValueError(
      `the options must be an object, such as { ${names.slice(0, 2).join(", ")} }, not ${showValue(options)}`,
    );
  }
  for (const key in options) {
    if (!names.includes(key)) throw new ValueError(`there is no option "${key}"; there are ${names.join(", ")}`);
  }
}

/**
 * A new contiguous tensor, outside the graph, from a user's data with the `shape` and `dtype` options. It is on the CPU,
 * unless the data is a tensor that is not. With `wraps`, numbers that the dtype cannot hold are converted and not refused.
 */
export function upload(data: TensorData, options: TensorOptions = {}, wraps = false): Tensor {
  checkOptions(options, OPTION_NAMES);
  const [shape, dtype] = [options.shape ?? undefined, options.dtype ?? undefined];
  if (data instanceof Tensor) {
    const layout = requireCount(data.numel, shape ?? data.shape, dtypeInfo(dtype ?? data.dtype));
    const copy = execute(table.cast, [data], [layout.info.name]);
    copy._layout = layout;
    return copy;
  }
  const own = dtypeOfArray(data);
  return onDevice("cpu", () =>
    own === undefined ? fromNested(data, shape, dtype, wraps) : fromTypedArray(data as TypedArray, own, shape, dtype),
  );
}

export function checkDevice(device: unknown): Device {
  if (device === "cpu") return device;
  if (device !== "webgpu")
    throw new ValueError(`there is no device ${showValue(device)}; there are "cpu" and "webgpu"`);
  if (!placement.varies) throw new DeviceError(NO_GPU_YET);
  return device;
}

/** A row-major copy on a device, outside the graph. */
export function copyTo(tensor: Tensor, device: Device): Tensor {
  const copy = onDevice(checkDevice(device), () => uninitialised(tensor.shape, tensor.dtype));
  executeInPlace(table.assign, [copy, tensor], []);
  return copy;
}

/** Applies the options that every way of making a tensor has, to one that nobody else has seen. */
export function applyOptions(made: Tensor, { device, requiresGrad, name }: CreationOptions = {}): Tensor {
  const wanted = device ?? placement.device;
  const tensor = wanted === storageOf(made).device ? made : copyTo(made, wanted);
  if (tensor !== made) made.dispose();
  if (requiresGrad) setRequiresGrad(tensor, true);
  if (name != null) tensor.name = name;
  return tensor;
}

/** A 0-d float64 tensor. */
export function scalarTensor(value: number): Tensor {
  return fromBytes(Float64Array.of(value), [], "float64");
}
