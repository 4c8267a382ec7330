import type { Storage } from "../runtime/storage.js";
import { keepOutOfProxies } from "../runtime/unproxied.js";
import { storageOf, type Tensor } from "./tensor.js";

const shown = new WeakMap<Storage, UntypedStorage>();
let count = 0;

/** The bytes that a tensor and its views share. They all give the same object, which keeps the bytes alive. */
export class UntypedStorage {
  /** @internal */
  readonly _storage: Storage;
  /** @internal The size of the elements that the storage is counted in. */
  readonly _bits: number;
  readonly #address = ++count;

  private constructor(tensor: Tensor) {
    this._storage = storageOf(tensor);
    this._storage.holders++;
    this._bits = (tensor._layout.info.part ?? tensor._layout.info).bits;
    shown.set(this._storage, this);
  }

  /** @internal */
  static of(tensor: Tensor): UntypedStorage {
    return shown.get(storageOf(tensor)) ?? new UntypedStorage(tensor);
  }

  /** The size in bytes. */
  nbytes(): number {
    return this._storage.bytes;
  }

  /** The size in bytes. */
  size(): number {
    return this._storage.bytes;
  }

  /** A number that tells storages apart. It is not an address, since margay moves storage. */
  dataPtr(): number {
    return this.#address;
  }

  /** A copy of the bytes. */
  tolist(): number[] {
    return Array.from(this._storage.view());
  }
}

keepOutOfProxies(UntypedStorage);
