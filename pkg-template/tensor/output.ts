// From tensors to JavaScript data.

import { blame, DTypeError, OutOfMemoryError, showShape, ValueError } from "../errors.js";
import { table } from "../generated/table.js";
import { copyOut } from "../runtime/block.js";
import { execute } from "../runtime/dispatch.js";
import type { Storage } from "../runtime/storage.js";
import type { NestedNumbers } from "../types.js";
import type { DType, TypedArray } from "./dtypes.js";
import type { Layout } from "./layout.js";
import { extrasOf, storageOf, type Tensor } from "./tensor.js";

function elementsIn(bytes: Uint8Array, { info, bytes: length }: Layout, offset: number): TypedArray {
  const start = length === 0 ? 0 : (offset * info.bits) / 8;
  return new info.Array(bytes.buffer, bytes.byteOffset + start, length / info.Array.BYTES_PER_ELEMENT);
}

/** A user's array over contiguous elements of a storage. */
export function arrayOver(storage: Storage, layout: Layout, offset: number): TypedArray {
  return elementsIn(storage.expose(), layout, offset);
}

/** Whether the elements are one run of bytes. */
function isDense({ _layout: layout, _offset: offset }: Tensor): boolean {
  const { bits, blockSize } = layout.info;
  if (blockSize > 1 && (offset % blockSize !== 0 || (layout.shape.at(-1) ?? 1) % blockSize !== 0)) return false;
  return layout.contiguous && (layout.numel === 0 || (offset * bits) % 8 === 0);
}

/** The storage of a tensor whose elements a user may see in place. */
function denseStorage(tensor: Tensor): Storage {
  const storage = storageOf(tensor);
  if (isDense(tensor)) return storage;
  throw new ValueError(
    `shape ${showShape(tensor.shape)} with strides ${showShape(tensor.strides)} and offset ${tensor.offset} is not ` +
      "one run of bytes; call contiguous() first, or await data() for a copy",
  );
}

/** Calls `use` with the elements in place. Once it has returned, their memory may move or be reused. */
export function lendElements<T>(tensor: Tensor, use: (elements: TypedArray) => T): T {
  return denseStorage(tensor).lend((bytes) => use(elementsIn(bytes, tensor._layout, tensor._offset)));
}

/** Makes the array that `tensor.value` gives. */
export function exposeValue(tensor: Tensor): TypedArray {
  try {
    const array = arrayOver(denseStorage(tensor), tensor._layout, tensor._offset);
    extrasOf(tensor).value = array;
    return array;
  } catch (error) {
    throw blame(error, "value");
  }
}

/** Gives `use` a storage, and the run of its bytes that holds the elements, row-major and in `dtype`. */
function withRun<T>(tensor: Tensor, dtype: DType, use: (storage: Storage, start: number, layout: Layout) => T): T {
  const dense = isDense(tensor) && tensor.dtype === dtype ? tensor : execute(table.cast, [tensor], [dtype]);
  try {
    const layout = dense._layout;
    return use(storageOf(dense), layout.bytes === 0 ? 0 : (dense._offset * layout.info.bits) / 8, layout);
  } finally {
    if (dense !== tensor) dense.dispose();
  }
}

/** Lends the elements, row-major and in `dtype`, to a function that neither keeps them nor runs an op. */
export function withElements<T>(tensor: Tensor, dtype: DType, read: (elements: TypedArray) => T): T {
  return withRun(tensor, dtype, (storage, start, layout) =>
    read(elementsIn(storage.read(start, layout.bytes), layout, 0)),
  );
}

function ownedElements(bytes: Uint8Array, layout: Layout): TypedArray {
  // The bits after the last packed element belong to other elements, or to none.
  const spare = 8 * bytes.length - layout.numel * layout.info.bits;
  if (spare > 0) bytes[bytes.length - 1] &= 0xff >> spare;
  return elementsIn(bytes, layout, 0);
}

/** The elements, row-major, in an array that the caller owns; raw bits for half and packed types. */
export function copyElements(tensor: Tensor): TypedArray {
  return withRun(tensor, tensor.dtype, (storage, start, layout) =>
    ownedElements(copyOut(storage.read(start, layout.bytes)), layout),
  );
}

/** As `copyElements`, without waiting for the device. Later writes do not reach the copy. */
export function copyElementsLater(tensor: Tensor): Promise<TypedArray> {
  return withRun(tensor, tensor.dtype, async (storage, start, layout) =>
    ownedElements(await storage.readLater(start, layout.bytes), layout),
  );
}

/** The dtype in which a tensor's elements are JavaScript numbers. */
export function readableDType({ _layout: { info } }: Tensor): DType {
  if (info.part !== null)
    throw new DTypeError(`a ${info.name} element is two numbers; use val(), or take real() and imag()`);
  return info.isNative ? info.name : info.isFloat ? "float32" : "int32";
}

/** A 64-bit integer stays a BigInt only where a number could not hold it. */
export function plainNumber(value: number | bigint): number | bigint {
  return typeof value === "bigint" && value <= 2n ** 53n && value >= -(2n ** 53n) ? Number(value) : value;
}

function listOf(elements: TypedArray, start: number, count: number): number[] {
  const values = new Array(count);
  for (let at = 0; at < count; at++) values[at] = elements[start + at];
  return typeof values[0] === "bigint" ? (values.map(plainNumber) as number[]) : values;
}

/** Not far past these, JavaScript's heap ends the process. */
export const MAX_NUMBERS = 2 ** 26;
const MAX_ARRAYS = 2 ** 24;

/** Refuses plain arrays that would be too many, or too long. */
export function requirePlain(numbers: number, arrays = 1): void {
  if (numbers <= MAX_NUMBERS && arrays <= MAX_ARRAYS) return;
  const excess = numbers > MAX_NUMBERS ? `${numbers} numbers` : `${arrays} rows`;
  throw new OutOfMemoryError(`${excess} are too many for plain arrays; await data() for a TypedArray`);
}

/** The elements in row-major order, as a plain array. */
export function flatValues(tensor: Tensor): number[] {
  requirePlain(tensor.numel);
  return withElements(tensor, readableDType(tensor), (elements) => listOf(elements, 0, elements.length));
}

/** The elements as nested arrays; a number for a 0-d tensor. */
export function nestedValues(tensor: Tensor): NestedNumbers {
  const { shape } = tensor;
  let [level, arrays] = [1, 0];
  for (const size of shape) [level, arrays] = [level * size, arrays + level];
  requirePlain(tensor.numel, arrays);
  return withElements(tensor, readableDType(tensor), (elements) => {
    let rows = 0;
    const build = (dim: number): NestedNumbers => {
      if (dim === shape.length - 1) return listOf(elements, shape[dim] * rows++, shape[dim]);
      const items: NestedNumbers[] = [];
      for (let left = shape[dim]; left > 0; left--) items.push(build(dim + 1));
      return items;
    };
    return shape.length === 0 ? (plainNumber(elements[0]) as number) : build(0);
  });
}
