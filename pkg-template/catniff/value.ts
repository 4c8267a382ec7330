// Storage as a typed array that a script holds. The array is the truth, and lies in a buffer of JavaScript's, so that
// its `buffer` and its subarrays are as good as those of any other array.
import { copyOut } from "../runtime/block.js";
import { Storage } from "../runtime/storage.js";
import type { DTypeInfo } from "../tensor/dtypes.js";
import { extrasOf, fillsStorage, type Tensor as MargayTensor, storageOf } from "../tensor/tensor.js";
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
    storage.moveTo(copyOut(storage.view()));
    storage.holders++;
  }
  const Class = info.name === "float16" ? HalfArray : (info.Array as unknown as TypedArrayConstructor);
  if (Class === undefined) return mirrorHalves(storage);
  const { buffer, byteOffset, byteLength } = storage.expose();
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

/** Past this size, copying all of a user's array in for an op costs more than finding the part that the op needs. */
const LARGE_BYTES = 16 * 1024;

/** The bytes of a large array of the user's that holds a tensor's elements as they are. */
export function largeArrayOf(tensor: MargayTensor): Uint8Array | null {
  const external = tensor._storage?.external ?? null;
  return external !== null && external.length > LARGE_BYTES && tensor._layout.info.isNative ? external : null;
}

/** Whether a tensor is dense, and nothing else can see its storage. */
export function ownsStorage(tensor: MargayTensor): boolean {
  return tensor._layout.canonical && fillsStorage(tensor) && storageOf(tensor).holders === 1;
}
