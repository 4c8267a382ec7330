// Keeps GPU buffers for reuse, by size, and takes back those of tensors that were dropped without being disposed.
//
// Only the garbage collector knows which tensors were dropped, and it cannot see how much GPU memory they hold. So the
// pool counts that memory, and when the count passes a budget it makes the collector run. Node can be asked to. A
// browser cannot, but it collects soon after a large `ArrayBuffer` is allocated. Such an array is called ballast here;
// it is never written, so it takes no physical memory. A job is one turn of the event loop.
//
// A browser's collector is too late for the temporaries of one expression. There, once the budget is spent, an op takes
// the buffer of a recent result that can be computed again if it is still wanted (`recompute.ts`).
import { Ballast } from "../runtime/ballast.js";
import { canCollect, collect } from "../runtime/heap.js";
import { roundUp } from "./flags.js";

const MB = 2 ** 20;
/** The least garbage that may gather before the collector is asked to run. */
const MIN_BUDGET = 64 * MB;
/** What one job may allocate before its buffers are left to the collector, where that cannot be asked to run. */
const MAX_YOUNG = 256 * MB;
/** What a buffer counts for at least, which bounds their number too. */
const MIN_CHARGE = 16 * 1024;
/** How many evictable results are remembered: at least and at most, and in between as many as fit in `MAX_YOUNG`. */
const MIN_EVICTABLE = 4;
const MAX_EVICTABLE = 32;

export interface PooledBuffer {
  readonly buffer: GPUBuffer;
  readonly id: number;
  readonly bytes: number;
  /** The last submission that uses it. */
  used: number;
}

/** One owner's hold on a buffer. It outlives the owner, so that a dead owner's buffer can be used again. */
export interface Lease {
  readonly pooled: PooledBuffer;
  /** Strong during the job that made it, since a `WeakRef` would hold it as long; `null` once it is not tracked. */
  owner: Owner | WeakRef<Owner> | null;
}

export interface Owner {
  /** As large as its buffer, to tell the collector what dropping it frees. */
  ballast: ArrayBuffer | null;
}

/** A result that can give its buffer back while it is alive. */
export interface Evictable {
  readonly bytes: number;
  /** Whether it still has its buffer, and still could be computed again. */
  isCurrent(): boolean;
  /** Ends its lease unless it is one of `spared` or has not been read yet, and tells whether it did. */
  evict(spared: readonly unknown[]): boolean;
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

const chargeOf = ({ bytes }: PooledBuffer): number => Math.max(bytes, MIN_CHARGE);
const totalBytes = (results: readonly Evictable[]): number => results.reduce((sum, { bytes }) => sum + bytes, 0);

export class Pool {
  /** In bytes: buffers whose owners are not known to be dead, and buffers that are ready for reuse. */
  live = 0;
  cached = 0;
  private readonly supplier: Supplier;
  private readonly free = new Map<number, PooledBuffer[]>();
  /** The leases made in this job, and those from earlier ones. */
  private readonly young = new Set<Lease>();
  private readonly old = new Set<Lease>();
  private readonly dropped = new FinalizationRegistry<Lease>((lease) => this.release(lease));
  private readonly abandoned = new FinalizationRegistry<number>((bytes) => this.uncount(bytes));
  /** What the leases count for against the budget: all of them, and the young ones. */
  private charged = 0;
  private youngCharge = 0;
  private peak = 0;
  private budget = MIN_BUDGET;
  private lastId = 0;
  /** Held from asking for a collection until one has run. */
  private readonly ballast = new Ballast(() => this.afterCollection());
  /** The oldest first. They hold their inputs, so between jobs the list is weak, and keeps nothing from the collector. */
  private evictable: Evictable[] | WeakRef<Evictable[]> = [];

  constructor(supplier: Supplier) {
    this.supplier = supplier;
  }

  /** A buffer of at least `bytes`. With `idleBefore`, it is one that no submission from that number on uses. */
  lease(bytes: number, owner: Owner, idleBefore = Infinity): Lease {
    const size = this.sizeFor(bytes);
    let pooled = this.take(size, idleBefore);
    if (pooled === undefined && this.charged + size > this.budget) {
      this.reclaim();
      pooled = this.take(size, idleBefore);
    }
    const lease = { pooled: pooled ?? this.create(size), owner };
    this.young.add(lease);
    this.live += size;
    this.charged += chargeOf(lease.pooled);
    this.youngCharge += chargeOf(lease.pooled);
    this.peak = Math.max(this.peak, this.live);
    return lease;
  }

  private sizeFor(bytes: number): number {
    return Math.min(sizeClass(bytes), this.supplier.maxBytes);
  }

  private evictableNow(): Evictable[] {
    const known = this.evictable instanceof WeakRef ? this.evictable.deref() : this.evictable;
    this.evictable = known?.filter((result) => result.isCurrent()) ?? [];
    return this.evictable;
  }

  /** Lets `makeRoom` take a result's buffer. */
  offer(result: Evictable): void {
    const list = this.evictableNow();
    list.push(result);
    while (list.length > MAX_EVICTABLE || (list.length > MIN_EVICTABLE && totalBytes(list) > MAX_YOUNG)) list.shift();
  }

  /** If a lease of so many bytes would need a new buffer past the budget, frees one by eviction where that is possible. */
  makeRoom(bytes: number, spared: readonly unknown[]): void {
    const size = this.sizeFor(bytes);
    if (this.free.get(size)?.length || this.charged + size <= this.budget) return;
    this.evictableNow().some((result) => this.sizeFor(result.bytes) === size && result.evict(spared));
  }

  private take(size: number, idleBefore: number): PooledBuffer | undefined {
    const idle = this.free.get(size);
    if (idle === undefined || idle.length === 0) return undefined;
    // The newest first, so that a loop meets the same buffers and their bind groups again.
    const at = idle.findLastIndex((pooled) => pooled.used < idleBefore);
    if (at < 0) return undefined;
    this.cached -= size;
    return at === idle.length - 1 ? idle.pop() : idle.splice(at, 1)[0];
  }

  private create(bytes: number): PooledBuffer {
    if (this.cached > Math.max(2 * MIN_BUDGET, this.peak)) this.trim();
    return { buffer: this.supplier.createBuffer(bytes), id: ++this.lastId, bytes, used: 0 };
  }

  /** Ends a lease whose owner is dead. Unless `reusable`, the buffer is left to the collector. */
  release(lease: Lease, reusable = true): void {
    const { pooled } = lease;
    const wasYoung = this.young.delete(lease);
    if (wasYoung || this.old.delete(lease)) this.charged -= chargeOf(pooled);
    else if (!this.abandoned.unregister(lease)) return;
    if (wasYoung) this.youngCharge -= chargeOf(pooled);
    this.uncount(pooled.bytes);
    lease.owner = null;
    if (!reusable) return;
    const idle = this.free.get(pooled.bytes);
    if (idle === undefined) this.free.set(pooled.bytes, [pooled]);
    else idle.push(pooled);
    this.cached += pooled.bytes;
  }

  private uncount(bytes: number): void {
    this.live -= bytes;
  }

  /** Makes the young leases old: their owners are held weakly from now on. */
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
      owner.ballast = new ArrayBuffer(chargeOf(lease.pooled));
      this.abandoned.register(owner, lease.pooled.bytes, lease);
      lease.owner = null;
    }
    this.charged -= this.youngCharge;
    this.young.clear();
    this.youngCharge = 0;
    this.supplier.forgetBuffers();
  }

  /** Lets finalisers find the owners that a job made. Past the budget, it adds ballast until a browser collects. */
  afterJob(): void {
    this.age();
    if (canCollect()) return;
    const evictable = this.evictableNow();
    if (evictable.length > 0) this.evictable = new WeakRef(evictable);
    // Evictable buffers are used again without the collector's help.
    const pressure = this.charged - totalBytes(evictable);
    this.ballast.weigh(pressure / this.budget);
  }

  private afterCollection(): void {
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
    for (const idle of this.free.values()) for (const { buffer } of idle) buffer.destroy();
    this.free.clear();
    this.cached = 0;
    this.peak = this.live;
  }
}
