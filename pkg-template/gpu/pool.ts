// GPU buffers by size, and the finding of those whose tensors were dropped. `docs/webgpu.md` explains the scheme.
import { canCollect, collect } from "../runtime/heap.js";
import { roundUp } from "./flags.js";

const MB = 2 ** 20;
/** The least garbage that may gather before the collector is asked to run. */
const MIN_BUDGET = 64 * MB;
/** What one job may allocate before its buffers are left to the collector, where that cannot be asked to run. */
const MAX_YOUNG = 256 * MB;
/** What a buffer counts for at least, which bounds their number too. */
const MIN_CHARGE = 16 * 1024;
/** Untouched memory whose allocation makes a browser start a full collection. */
const BALLAST = 96 * MB;

export interface Slot {
  readonly buffer: GPUBuffer;
  readonly id: number;
  readonly bytes: number;
  /** The last submission that uses it. */
  used: number;
}

/** One owner's hold on a slot. It outlives the owner, so that a dead owner's slot can be used again. */
export interface Lease {
  readonly slot: Slot;
  /** Strong during the job that made it, since a `WeakRef` would hold it as long; `null` once it is not tracked. */
  owner: Owner | WeakRef<Owner> | null;
}

export interface Owner {
  /** As large as its buffer, to tell the collector what dropping it frees. */
  ballast: ArrayBuffer | null;
}

/** What the pool needs of the device. */
export interface Supplier {
  readonly maxBytes: number;
  createBuffer(bytes: number): GPUBuffer;
  /** Submits all that is queued, and lets go of every cached reference to a buffer. */
  forgetBuffers(): void;
}

/** Powers of two up to a megabyte, then eight steps to each doubling. */
function sizeClass(bytes: number): number {
  const power = 2 ** Math.ceil(Math.log2(Math.max(bytes, 256)));
  return power <= MB ? power : roundUp(bytes, power / 16);
}

const chargeOf = ({ bytes }: Slot): number => Math.max(bytes, MIN_CHARGE);

export class Pool {
  /** In bytes: buffers whose owners are not known to be dead, and buffers that are ready for reuse. */
  live = 0;
  cached = 0;
  private readonly supplier: Supplier;
  private readonly free = new Map<number, Slot[]>();
  private readonly young = new Set<Lease>();
  private readonly old = new Set<Lease>();
  private readonly dropped = new FinalizationRegistry<Lease>((lease) => this.release(lease));
  private readonly abandoned = new FinalizationRegistry<number>((bytes) => this.uncount(bytes));
  private readonly collections = new FinalizationRegistry<null>(() => this.afterCollection());
  private charged = 0;
  private youngCharge = 0;
  private peak = 0;
  private budget = MIN_BUDGET;
  private lastId = 0;
  /** Held from asking for a collection until one has run. */
  private ballast: ArrayBuffer[] = [];

  constructor(supplier: Supplier) {
    this.supplier = supplier;
  }

  /** A buffer of at least `bytes`. With `idleBefore`, it is one that no submission from that number on uses. */
  lease(bytes: number, owner: Owner, idleBefore = Infinity): Lease {
    const size = Math.min(sizeClass(bytes), this.supplier.maxBytes);
    let slot = this.take(size, idleBefore);
    if (slot === undefined && this.charged + size > this.budget) {
      this.reclaim();
      slot = this.take(size, idleBefore);
    }
    const lease = { slot: slot ?? this.create(size), owner };
    this.young.add(lease);
    this.live += size;
    this.charged += chargeOf(lease.slot);
    this.youngCharge += chargeOf(lease.slot);
    this.peak = Math.max(this.peak, this.live);
    return lease;
  }

  private take(size: number, idleBefore: number): Slot | undefined {
    const slots = this.free.get(size);
    if (slots === undefined || slots.length === 0) return undefined;
    // The newest first, so that a loop meets the same buffers and their bind groups again.
    const at = slots.findLastIndex((slot) => slot.used < idleBefore);
    if (at < 0) return undefined;
    this.cached -= size;
    return at === slots.length - 1 ? slots.pop() : slots.splice(at, 1)[0];
  }

  private create(bytes: number): Slot {
    if (this.cached > Math.max(2 * MIN_BUDGET, this.peak)) this.trim();
    return { buffer: this.supplier.createBuffer(bytes), id: ++this.lastId, bytes, used: 0 };
  }

  /** Ends a lease whose owner is dead. Unless `reusable`, the buffer is left to the collector. */
  release(lease: Lease, reusable = true): void {
    const { slot } = lease;
    const wasYoung = this.young.delete(lease);
    if (wasYoung || this.old.delete(lease)) this.charged -= chargeOf(slot);
    else if (!this.abandoned.unregister(lease)) return;
    if (wasYoung) this.youngCharge -= chargeOf(slot);
    this.uncount(slot.bytes);
    lease.owner = null;
    if (!reusable) return;
    const slots = this.free.get(slot.bytes);
    if (slots === undefined) this.free.set(slot.bytes, [slot]);
    else slots.push(slot);
    this.cached += slot.bytes;
  }

  private uncount(bytes: number): void {
    this.live -= bytes;
  }

  private age(): void {
    for (const lease of this.young) {
      this.dropped.register(lease.owner as Owner, lease);
      lease.owner = new WeakRef(lease.owner as Owner);
      this.old.add(lease);
    }
    this.young.clear();
    this.youngCharge = 0;
  }

  /** Takes back the buffers of dead owners, where the host can find those at once. */
  collect(): void {
    if (!canCollect()) return;
    this.age();
    collect();
    for (const lease of this.old) if ((lease.owner as WeakRef<Owner>).deref() === undefined) this.release(lease);
    this.afterCollection();
  }

  private reclaim(): void {
    this.collect();
    if (this.youngCharge < MAX_YOUNG) return;
    // No finaliser runs in a job that never ends, but the collector frees a buffer that only a dead owner holds.
    for (const lease of this.young) {
      const owner = lease.owner as Owner;
      owner.ballast = new ArrayBuffer(chargeOf(lease.slot));
      this.abandoned.register(owner, lease.slot.bytes, lease);
      lease.owner = null;
    }
    this.charged -= this.youngCharge;
    this.young.clear();
    this.youngCharge = 0;
    this.supplier.forgetBuffers();
  }

  /** Lets finalisers find the owners that a job made. The collector cannot see GPU memory, so it is pressed to run. */
  afterJob(): void {
    this.age();
    if (canCollect() || this.charged < this.budget * (1 + this.ballast.length / 4) || this.ballast.length >= 8) return;
    if (this.ballast.length === 0) this.collections.register({}, null);
    this.ballast.push(new ArrayBuffer(BALLAST));
  }

  private afterCollection(): void {
    this.ballast = [];
    const settle = (): void => {
      this.budget = this.charged + Math.max(MIN_BUDGET, this.charged / 2);
    };
    // The other finalisers of a browser's collection run in tasks of their own.
    if (canCollect()) settle();
    else setTimeout(settle);
  }

  /** Destroys the buffers that are ready for reuse. */
  trim(): void {
    this.supplier.forgetBuffers();
    for (const slots of this.free.values()) for (const { buffer } of slots) buffer.destroy();
    this.free.clear();
    this.cached = 0;
    this.peak = this.live;
  }
}
