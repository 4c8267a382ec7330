import { DisposedError } from "../errors.js";
import type { Tensor } from "../tensor/tensor.js";
import type { Device, TensorData } from "../types.js";
import { clock, copyOut, isSharedBuffer } from "./block.js";
import { deferral } from "./deferral.js";
import { allocateBlock, freeBlock, HeapBlock, mayPin, pin, reload } from "./heap.js";
import { type Snapshot, writeChanges } from "./shared-writes.js";
import { SLAB_LIMIT, Slab, slabFor } from "./slabs.js";
import { bytesUpTo } from "./wasm.js";

/** A copy in wasm memory of some of an external array, which lasts for one op. */
interface Staged {
  readonly copy: Storage;
  /** The part of the array that was copied. */
  readonly part: Uint8Array;
  /** What the copy held at first, if the op may write it while other threads write the array. */
  readonly before: Uint8Array | null;
  /** The op that it is for, by the clock. */
  readonly time: number;
}

function refuseUncomputed(): never {
  throw new DisposedError(
    "the tensor was never computed, as it comes from a call of jit that failed, or from traceGraph",
  );
}

/**
 * The bytes that a tensor and its views share, wherever they are at the moment. Storage that is not the CPU's is a
 * subclass, which overrides `allocate`, `free` and the three ways to the bytes: `address`, `view` and `expose`.
 */
export class Storage {
  /** In elements. */
  readonly length: number;
  readonly bytes: number;
  /** The clock's reading when it was made. */
  readonly born = clock.now;
  /** The device that it belongs to, which for float64 is not where the bytes are. */
  home: Device = "cpu";
  /** Counts in-place writes. */
  version = 0;
  /** The handles that have not been disposed. Dropped ones stay counted, and are left to the garbage collector. */
  holders = 0;
  /** Its number among the storages of the ops that wait inside `jit`, if it is one of those. */
  number = 0;
  /** An array that a user holds. It is the truth, and is copied in for each op. */
  external: Uint8Array | null;
  private block: Slab | HeapBlock | null = null;
  /** Where the bytes start in the block. */
  private start = 0;
  /** Only external storage ever has this field, which keeps all the rest small. */
  declare private staged?: Staged | undefined;
  /** What ops see of shared storage until the next write, in place of what other threads have stored since. */
  declare snapshot?: Snapshot | undefined;

  /** New storage is resident, with arbitrary contents, until the next op. Pending storage gets its memory by `moveInto`. */
  constructor(length: number, bytes: number, external: Uint8Array | null = null, isPending = false) {
    this.length = length;
    this.bytes = bytes;
    this.external = external;
    if (external === null && !isPending) this.allocate();
  }

  get device(): Device {
    return this.home;
  }

  /** What printing shows in place of the elements, where reading them would involve other ranks. */
  get remark(): string | undefined {
    return undefined;
  }

  protected allocate(): void {
    if (this.bytes <= SLAB_LIMIT) {
      const slab = slabFor(this.bytes);
      this.start = slab.take(this.bytes);
      this.block = slab;
    } else {
      this.block = allocateBlock(this.bytes);
    }
  }

  /** Where the bytes are in wasm memory, valid until the clock moves. External storage needs `unstage` afterwards. */
  address(): number {
    const { block } = this;
    if (block === null || block.address === 0) return this.load();
    block.used = clock.now;
    return block.address + this.start;
  }

  private load(): number {
    if (this.external !== null) return this.stage(0, this.bytes, true);
    if (this.block instanceof HeapBlock) {
      reload(this.block);
    } else {
      const source = this.view();
      this.allocate();
      const address = this.address();
      bytesUpTo(address + this.bytes).set(source, address);
    }
    return this.address();
  }

  /**
   * Copies the bytes of external storage from `start` to `end` into wasm memory, and gives their address. Later
   * calls for the same op give the same copy, so they must ask for the same bytes.
   */
  stage(start: number, end: number, mayWrite: boolean): number {
    if (this.staged?.time !== clock.now) {
      this.unstage(false);
      const part = this.view().subarray(start, end);
      const copy = new Storage(0, part.length);
      copy.view().set(part);
      this.snapshot?.restore(copy.view(), start);
      const before = mayWrite && isSharedBuffer(part.buffer) ? copyOut(copy.view()) : null;
      this.staged = { copy, part, before, time: clock.now };
    }
    return this.staged.copy.address();
  }

  /** Ends an op on external storage: copies back what the op wrote, and frees the copy in wasm memory. */
  unstage(written: boolean): void {
    if (this.staged === undefined) return;
    const { copy, part, before } = this.staged;
    this.staged = undefined;
    if (written) this.snapshot = undefined;
    if (written && before === null) part.set(copy.view());
    else if (written && before !== null) writeChanges(part, before, copy.view(), (8 * this.bytes) / this.length);
    copy.free();
  }

  private blockView({ address, copy }: Slab | HeapBlock): Uint8Array {
    const start = address + this.start;
    return (copy ?? bytesUpTo(start + this.bytes)).subarray(start, start + this.bytes);
  }

  /** The bytes where they lie, valid until the next allocation. */
  view(): Uint8Array {
    if (deferral.current?.settle(this)) return this.view();
    if (this.external === null) return this.blockView(this.block ?? refuseUncomputed());
    if (this.external.length >= this.bytes) return this.external;
    throw new DisposedError(
      "the tensor's elements were in a buffer that has been transferred; transfer a copy, from data()",
    );
  }

  /** Some of the bytes, to be read before the next allocation. */
  read(start: number, length: number): Uint8Array {
    if (deferral.current?.settle(this)) return this.read(start, length);
    return this.view().subarray(start, start + length);
  }

  /** A copy of some of the bytes as they are now, from a device that cannot be waited for. */
  async readLater(start: number, length: number): Promise<Uint8Array<ArrayBuffer>> {
    if (deferral.current?.settle(this)) return this.readLater(start, length);
    return copyOut(this.read(start, length));
  }

  /** Whether `read` can give the bytes. It cannot if they are on a device that is lost, or that cannot be waited for. */
  canReadNow(): boolean {
    return true;
  }

  /** On the storage of a lazy tensor: gives `input` its data if it is a whole placeholder, and says whether it is. */
  bind?(input: Tensor, data: TensorData): boolean;

  /** On the storage of a lazy tensor: computes `input`, and gives an ordinary tensor. */
  evaluate?(input: Tensor): Tensor;

  /** Whether there are elements to read, which a recorded graph may not have. */
  hasData(): boolean {
    return deferral.current?.canSettle(this) ?? true;
  }

  /** Whether an op on it may run later than it is called. Nothing may change the bytes unseen in the meantime. */
  canWait(): boolean {
    return !this.isExposed();
  }

  /** Gives its memory to a pending storage of the same size. It is of no use afterwards. */
  moveInto(target: Storage): void {
    target.free();
    target.block = this.block;
    target.start = this.start;
    this.block = null;
  }

  /** Whether a user holds an array over the bytes, so that they cannot move. */
  isExposed(): boolean {
    const { block } = this;
    return this.external !== null || (block instanceof HeapBlock && (block.entry?.pinned === true || block.loans > 0));
  }

  /** Whether a user's array may have changed the bytes, which `version` does not count. */
  mayChangeUncounted(): boolean {
    return this.isExposed() || (this.block instanceof HeapBlock && this.block.wasLent);
  }

  /**
   * The bytes in a place that they will never leave, for an array that a user holds: pinned in wasm memory, or, for
   * small storage and past the bound on pins, in a buffer of JavaScript's. Disposing no longer frees them.
   */
  expose(pinSmall = false): Uint8Array {
    if (deferral.current?.settle(this)) return this.expose(pinSmall);
    const { block } = this;
    if (block === null || (block instanceof HeapBlock && block.entry?.pinned)) return this.view();
    if (this.isExposed() || ((this.bytes > SLAB_LIMIT || pinSmall) && mayPin(this.bytes))) pin(this.ownBlock());
    else this.moveTo((block instanceof HeapBlock && block.copy) || copyOut(this.view()));
    this.holders++;
    return this.view();
  }

  /** Calls `use` with the bytes, which stay where they are until it returns, whatever ops it runs. */
  lend<T>(use: (bytes: Uint8Array) => T): T {
    deferral.current?.settle(this);
    if (this.block === null) return use(this.expose());
    const block = this.ownBlock();
    block.loans++;
    block.wasLent = true;
    this.holders++;
    try {
      return use(this.view());
    } finally {
      block.loans--;
      this.release();
    }
  }

  /** Makes the storage external. The array holds its bytes already. */
  moveTo(array: Uint8Array): void {
    this.free();
    this.external = array;
  }

  /** Puts the bytes in a resident block that holds nothing else. */
  private ownBlock(): HeapBlock {
    clock.now++;
    if (this.block instanceof Slab) this.leaveSlab();
    this.address();
    return this.block as HeapBlock;
  }

  private leaveSlab(): void {
    const contents = copyOut(this.view());
    const block = allocateBlock(this.bytes);
    this.free();
    this.block = block;
    this.view().set(contents);
  }

  /** Drops a holder. The last one frees the bytes at once. */
  release(): void {
    if (--this.holders === 0) this.free();
  }

  protected free(): void {
    const { block } = this;
    if (block instanceof Slab) block.release(this.start, this.bytes);
    else if (block !== null) freeBlock(block);
    this.block = null;
    this.start = 0;
  }
}
