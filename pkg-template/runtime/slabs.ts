// Small storages are bump-allocated in slabs, and spilled a slab at a time, so that none needs a record of its own.
import { Block, clock } from "./block.js";
import { allocateRaw, MAX_BUDGET } from "./heap.js";

/** The slabs of each pool that stay in wasm memory, unless a graph uses more than these at once. */
const RESIDENT_SLABS = Math.min(64, Math.ceil(MAX_BUDGET / 2 ** 20) || 1);

export class Slab extends Block {
  /** Where the next storage goes. */
  top = 0;
  /** Bytes of storages that are not known to be dead. */
  taken = 0;

  /** Gives back a storage's bytes. */
  release(start: number, bytes: number): void {
    const size = rounded(bytes);
    this.taken -= size;
    if (this.taken === 0) this.top = 0;
    else if (start + size === this.top) this.top = start;
  }

  /** The start of `bytes` more in a slab that has room. */
  take(bytes: number): number {
    const start = this.top;
    this.top += rounded(bytes);
    this.taken += this.top - start;
    this.used = clock.now;
    return start;
  }
}

/** Whole SIMD vectors, and at least one. */
const rounded = (bytes: number): number => (bytes + 15) & ~15 || 16;

/** A ring of slabs of one size. */
class Pool {
  private readonly ring: Slab[] = [];
  private readonly slabBytes: number;
  private position = -1;
  private current = new Slab(0, 0);

  constructor(slabBytes: number) {
    this.slabBytes = slabBytes;
  }

  slabFor(bytes: number): Slab {
    return this.current.top + rounded(bytes) <= this.current.bytes ? this.current : this.advance();
  }

  /** Takes the place of the oldest slab that the op in progress is not using. */
  private advance(): Slab {
    const count = Math.max(RESIDENT_SLABS, this.ring.length);
    let [position, left] = [this.position, count];
    do position = left-- === 0 ? count : (position + 1) % count;
    while (this.ring[position]?.used === clock.now);
    const old: Slab | undefined = this.ring[position];
    const address = old?.address ?? allocateRaw(this.slabBytes);
    if (old !== undefined && old.taken > 0) old.spill();
    this.position = position;
    this.current = this.ring[position] = new Slab(address, this.slabBytes);
    return this.current;
  }

  takenBytes(): number {
    return this.ring.reduce((sum, slab) => sum + slab.taken, 0);
  }
}

// One survivor holds its whole slab, so the smallest storages, such as a loss kept from every step, get small slabs.
const tiny = new Pool(4 * 1024);
const small = new Pool(32 * 1024);

/** The largest storage that goes in a slab. */
export const SLAB_LIMIT = Math.min(2048, MAX_BUDGET - 1);

/** A resident slab with room for `bytes`. */
export function slabFor(bytes: number): Slab {
  return (bytes <= 64 ? tiny : small).slabFor(bytes);
}

export function residentSlabBytes(): number {
  return tiny.takenBytes() + small.takenBytes();
}
