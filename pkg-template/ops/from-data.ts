// Makes tensors from a user's numbers, nested arrays and TypedArrays.

import { setRequiresGrad } from "../autograd/graph.js";
import { OutOfMemoryError, ShapeError, showShape } from "../errors.js";
import { table } from "../generated/table.js";
import { deferral, undeferred } from "../runtime/deferral.js";
import { cpu, execute } from "../runtime/dispatch.js";
import { checkOptions } from "../runtime/options.js";
import { onDevice, placement } from "../runtime/placement.js";
import { track } from "../runtime/scope.js";
import type { Storage } from "../runtime/storage.js";
import { complexOf, pairsLayout } from "../tensor/complex.js";
import { getDefaultDtype } from "../tensor/default-dtype.js";
import {
  type DType,
  type DTypeInfo,
  dtypeInfo,
  dtypeOfArray,
  requireAttached,
  type TypedArray,
} from "../tensor/dtypes.js";
import { checkedLayout, convert, copyTo, fromBytes, MAX_RANK } from "../tensor/input.js";
import type { Layout } from "../tensor/layout.js";
import { arrayOver } from "../tensor/output.js";
import { handle, storageOf, Tensor } from "../tensor/tensor.js";
import type { CreationOptions, Device, TensorData, TensorOptions } from "../types.js";
import { ANY_NUMBER, admissionTo, flatten, isList } from "./nested.js";

const OPTION_NAMES = ["shape", "dtype", "requiresGrad", "device", "name"];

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
  return [shape, typeof item === "boolean" ? "bool" : typeof item === "bigint" ? "int64" : getDefaultDtype()];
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
  return convert(fromBytes(flat, layout.shape, staging.name), onlyLooksBool ? getDefaultDtype() : target.name);
}

function firstItem(data: unknown): unknown {
  return Array.isArray(data) ? firstItem(data[0]) : data;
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

/** In `jit`, data goes to its device at once. An upload among the waiting ops would cut their program in two. */
const moved = (made: Tensor, device: Device): Tensor =>
  deferral.current?.has(storageOf(made)) ? copyTo(made, device) : undeferred(() => copyTo(made, device));

/** Applies `device`, `requiresGrad` and `name` to a new tensor. Moving it to a device disposes the original. */
export function applyOptions(made: Tensor, { device, requiresGrad, name }: CreationOptions = {}): Tensor {
  const wanted = device ?? placement.device;
  const tensor = wanted === storageOf(made).device ? made : moved(made, wanted);
  if (tensor !== made) made.dispose();
  if (requiresGrad) setRequiresGrad(tensor, true);
  if (name != null) tensor.name = name;
  return tensor;
}
