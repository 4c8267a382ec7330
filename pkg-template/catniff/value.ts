// Storage as a typed array that a script holds. The array is the truth, and lies in a buffer of JavaScript's, so that
// its `buffer` and its subarrays are as good as those of any other array.
import { alias } from "../autograd/graph.js";
import { rebind } from "../ops/rebind.js";
import { copyOut } from "../runtime/block.js";
import { track } from "../runtime/scope.js";
import { Storage } from "../runtime/storage.js";
import type { DTypeInfo } from "../tensor/dtypes.js";
import type { Layout } from "../tensor/layout.js";
import { extrasOf, fillsStorage, handle, type Tensor as MargayTensor, storageOf } from "../tensor/tensor.js";
import { HalfArray, type MemoryBuffer, type TypedArrayConstructor } from "./dtypes.js";
import { mirrorHalves } from "./halves.js";

/** Each storage's array, so that all its views give the same one. */
const arrays = new WeakMap<Storage, MemoryBuffer>();

/** Storage that is a user's array. */
export function share(array: MemoryBuffer): Storage {
  const { buffer, byteOffset, byteLength } = array;
  const storage = new Storage(array.length, byteLength, new Uint8Array(buffer, byteOffset, byteLength));
  // The user is a holder too, so that nothing takes the storage for its own.
  storage.holders++;
  arrays.set(storage, array);
  return storage;
}

function exposeWhole(storage: Storage, info: DTypeInfo): MemoryBuffer {
  if (!storage.isExposed()) {
    storage.external = copyOut(storage.view());
    storage.unstage(false);
    storage.holders++;
  }
  const Class = info.name === "float16" ? HalfArray : (info.Array as unknown as TypedArrayConstructor);
  if (Class === undefined) return mirrorHalves(storage);
  const { buffer, byteOffset, byteLength } = storage.view();
  return new Class(buffer, byteOffset, byteLength / Class.BYTES_PER_ELEMENT);
}

/** The whole storage of a tensor, in memory order. */
export function wholeValue(tensor: MargayTensor): MemoryBuffer {
  const storage = storageOf(tensor);
  const array = arrays.get(storage) ?? exposeWhole(storage, tensor._layout.info);
  arrays.set(storage, array);
  extrasOf(tensor).value = array;
  return array;
}

/** The first and the last place in a storage that a layout with elements reaches. */
export function reachOf({ shape, strides }: Layout, offset: number): [first: number, last: number] {
  let [first, last] = [offset, offset];
  for (let dim = 0; dim < shape.length; dim++) {
    const span = (shape[dim] - 1) * strides[dim];
    if (span < 0) first += span;
    else last += span;
  }
  return [first, last];
}

/** Past this size, copying all of a user's array in for an op costs more than finding the part that the op needs. */
const LARGE_BYTES = 16 * 1024;

/** The bytes of a large array of the user's that holds a tensor's elements as they are. */
export function largeArrayOf(tensor: MargayTensor): Uint8Array | null {
  const external = tensor._storage?.external ?? null;
  return external !== null && external.length > LARGE_BYTES && tensor._layout.info.isNative ? external : null;
}

/** A stand-in whose storage is only the part that the tensor reaches, such as one batch of a data set. */
export function trimmed(tensor: MargayTensor): MargayTensor {
  const bytes = largeArrayOf(tensor);
  if (bytes === null || tensor.numel === 0) return tensor;
  const [[first, last], width] = [reachOf(tensor._layout, tensor._offset), tensor._layout.info.bits / 8];
  const part = bytes.subarray(first * width, (last + 1) * width);
  if (2 * part.length > bytes.length) return tensor;
  const storage = new Storage(last + 1 - first, part.length, part);
  storage.holders++;
  return rebind(track(alias(tensor)), track(handle(storage, tensor._layout, tensor._offset - first)));
}

/** Whether a tensor is dense, and nothing else can see its storage. */
export function ownsStorage(tensor: MargayTensor): boolean {
  return tensor._layout.canonical && fillsStorage(tensor) && storageOf(tensor).holders === 1;
}
