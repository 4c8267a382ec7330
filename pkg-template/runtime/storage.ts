import type { Device } from "../types.js";
import { clock, copyOut } from "./block.js";
import { allocateBlock, freeBlock, HeapBlock, mayPin, pin, reload } from "./heap.js";
import { SLAB_LIMIT, Slab, slabFor } from "./slabs.js";
import { bytesUpTo } from "./wasm.js";

/**
 * The bytes that a tensor and its views share, wherever they are at the moment. Storage that is not the CPU's is a
 * subclass, which overrides `allocate`, `free` and the three ways to the bytes: `address`, `view` and `expose`.
 */
export class Storage {
  /** In elements. */
  readonly length: number;
  readonly bytes: number;
  /** The device that it belongs to, which for float64 is not where the bytes are. */
  home: Device = "cpu";
  /** Counts in-place writes. */
  version = 0;
  /** The handles that have not been disposed. Dropped ones stay counted, and are left to the garbage collector. */
  holders = 0;
  /** An array that a user holds. It is the truth, and is copied in for each op. */
  external: Uint8Array | null;
  private block: Slab | HeapBlock | null = null;
  /** Where the bytes start in the block. */
  private start = 0;

  /** New storage is resident, with arbitrary contents, until the next op. */
  constructor(length: number, bytes: number, external: Uint8Array | null = null) {
    this.length = length;
    this.bytes = bytes;
    this.external = external;
    if (external === null) this.allocate();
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

  /** Ends an op on external storage: copies back what the op wrote, and frees the copy in wasm memory. */
  unstage(written: boolean): void {
    if (this.block === null) return;
    if (written) this.external?.set(this.blockView(this.block));
    this.free();
  }

  private blockView({ address, copy }: Slab | HeapBlock): Uint8Array {
    const start = address + this.start;
    return (copy ?? bytesUpTo(start + this.bytes)).subarray(start, start + this.bytes);
  }

  /** The bytes where they lie, valid until the next allocation. */
  view(): Uint8Array {
    return this.external ?? this.blockView(this.block as Slab | HeapBlock);
  }

  /** Some of the bytes, to be read before the next allocation. */
  read(start: number, length: number): Uint8Array {
    return this.view().subarray(start, start + length);
  }

  /** A copy of some of the bytes as they are now, from a device that cannot be waited for. */
  async readLater(start: number, length: number): Promise<Uint8Array<ArrayBuffer>> {
    return copyOut(this.read(start, length));
  }

  /** Whether there are elements to read, which a recorded graph may not have. */
  hasData(): boolean {
    return true;
  }

  /** Whether the bytes will never move. */
  isExposed(): boolean {
    return this.external !== null || (this.block instanceof HeapBlock && this.block.entry?.pinned === true);
  }

  /**
   * The bytes in a place that they will never leave, for an array that a user holds: pinned in wasm memory, or, for
   * small storage and past the bound on pins, in a buffer of JavaScript's. Disposing no longer frees them.
   */
  expose(pinSmall = false): Uint8Array {
    if (this.isExposed()) return this.view();
    clock.now++;
    if ((this.block instanceof HeapBlock || pinSmall) && mayPin()) {
      if (this.block instanceof Slab) this.leaveSlab();
      this.address();
      pin(this.block as HeapBlock);
    } else {
      const external = (this.block instanceof HeapBlock && this.block.copy) || copyOut(this.view());
      this.free();
      this.external = external;
    }
    this.holders++;
    return this.view();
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
