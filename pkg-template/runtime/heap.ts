// The wasm heap as a cache of large blocks. `docs/memory.md` explains the scheme.
import { OutOfMemoryError, showValue, ValueError } from "../errors.js";
import { afterJob } from "./after-job.js";
import { Ballast } from "./ballast.js";
import { Block, clock, offerBuffer } from "./block.js";
import { findCollector, setting } from "./host.js";
import { bytesUpTo, wasm } from "./wasm.js";

const MB = 2 ** 20;
/** The least and the most garbage that may gather between two reclaims, unless the live set is larger still. */
const MIN_HEADROOM = 64 * MB;
const MAX_HEADROOM = 192 * MB;
/** A page's job that leaves more than this behind is taken for a loop that never yields. */
const MAX_PER_JOB = 512 * MB;
/** Leaves room below wasm's 4 GiB for scratch space and fragmentation. */
export const MAX_BUDGET = Math.min(3072, askedBudget()) * MB;
/** Allocation between two collections, for each millisecond that one takes. */
const HEADROOM_PER_MS = 24 * MB;
/** The least allocation between two collections of young blocks. It should fit in one core's share of the last cache. */
const MIN_NURSERY = 6 * MB;
/** However slow those collections are, this much allocation is enough reason for one. */
const DUE_NURSERY = 16 * MB;
/** V8 moves an object to the old generation when it survives this many collections. */
const OLD = 2;
/** What a pinned block counts for at least, which bounds their number too. */
const MIN_PIN_CHARGE = 16 * 1024;
/** The most memory that pinned blocks may waste once they are dead, unless they were all alive together. */
const MAX_RETIRED = 128 * MB;
/** Spilled blocks are only counted, and a synchronous loop never runs a finaliser, so their records are bounded. */
const MAX_COUNTED_SPILLS = 65536;

/** In megabytes. */
function askedBudget(): number {
  const asked = setting("MARGAY_MEMORY_BUDGET") ?? "Infinity";
  if (Number(asked) >= 0) return Number(asked);
  throw new ValueError(`MARGAY_MEMORY_BUDGET must be a number of megabytes, not ${showValue(asked)}`);
}

/** The host's ways to a garbage collection. */
export interface Collector<T extends object> {
  /** Clears, before it returns, every `WeakRef` whose target is unreachable. */
  all(): void;
  /** The size of the JavaScript heap. A full collection takes about a millisecond for each megabyte of it. */
  heapBytes(): number;
  /** Collects only recent objects, which is far quicker. Gives the candidates that are left, if it can tell. */
  young?: ((candidates: WeakSet<T>) => T[] | undefined) | undefined;
}

/**
 * The heap's record of a resident block. It outlives the block, so that a dead block's memory can be freed.
 *
 * It is a class because V8 learns that an object literal's objects live long, and then makes them, and the blocks in
 * them, in the old generation. No young collection would find those.
 */
class Entry {
  readonly address: number;
  readonly bytes: number;
  pinned = false;
  /** Its position in `entries`. */
  index = entries.length;
  /** How many collections it has survived, up to `OLD`. */
  age = 0;
  /** When its block was last used, as far as is known without looking through the `WeakRef`. */
  used = 0;
  /** In a page, whether it has outlived a collection of young objects. */
  isChecked = false;
  /**
   * Strong until a collection is near. A `WeakRef` holds its target, and so the spilled copy, until the job ends, which
   * in a synchronous loop is never.
   */
  block: HeapBlock | WeakRef<HeapBlock>;

  constructor(block: HeapBlock) {
    this.address = block.address;
    this.bytes = block.bytes;
    this.block = block;
  }
}

export class HeapBlock extends Block {
  entry: Entry | null = null;
  /** How many calls of `borrow` hold an array over it at the moment. It does not move until they return. */
  loans = 0;
  wasLent = false;
}

/** Stands in an entry for a block that is out of reach. If that lasts, the block stays until it is disposed. */
const UNREACHED = new HeapBlock(0, 0);

const entries: Entry[] = [];
let resident = 0;
/** The resident bytes that no collection has looked at, and how many may gather before the young ones are collected. */
let fresh = 0;
let nursery = Infinity;
/** What the pinned blocks count for: those not known to be dead, and those of them that a collection found alive. */
let pinned = 0;
let pinnedAlive = 0;
/** The dead pinned blocks, in bytes and in what they count for. Their memory is never used again. */
let retired = 0;
let retiredCharge = 0;
let budget = Math.min(MIN_HEADROOM, MAX_BUDGET);
/** Spilled bytes that were used or disposed since the last reclaim: live data that the budget had no room for. */
let missed = 0;
let spilled = 0;
let countedSpills = 0;
let weakeningIsDue = false;

const spills = new FinalizationRegistry<number>(uncountSpill);

function uncountSpill(bytes: number): void {
  spilled -= bytes;
  countedSpills--;
}

let collector: Collector<HeapBlock> | null | undefined;
let collectMs = 0;
/** What collecting the young blocks takes. It rises slowly, so that one pause of a busy machine does not count. */
let youngMs = 0.1;
/** The resident bytes that the last full collection left. */
let collectedTo = 0;
/** In a page, the bytes that a collection is soon to look at. They do not count against the budget. */
let awaited = 0;
/**
 * What two jobs in a row have each left behind, spilled blocks included, as frames do. The next one may leave as much
 * without spilling. Wasm memory never shrinks, so jobs of uneven sizes get no such room.
 */
let perJob = 0;
let leftBefore = 0;
let spilledInJob = 0;

/** In a frame of its own, since a register of the caller's would keep the target alive. */
function referToGarbage(): WeakRef<object> {
  return new WeakRef({});
}

function withGarbage(): WeakSet<HeapBlock> {
  return new WeakSet([UNREACHED]).add(new HeapBlock(0, 0));
}

/** Whether the host can find dead blocks synchronously. Nothing's correctness depends on it. */
export function canCollect(): boolean {
  if (collector === undefined) {
    collector = null;
    try {
      const candidate = findCollector(HeapBlock.prototype);
      const probe = referToGarbage();
      // A large heap is not worth a pause to find out.
      const isTrusted = candidate !== undefined && candidate.heapBytes() > MAX_HEADROOM;
      if (!isTrusted) candidate?.all();
      if (candidate !== undefined && (isTrusted || probe.deref() === undefined)) collector = candidate;
      const left = collector?.young?.(withGarbage());
      if (left?.length === 1 && left[0] === UNREACHED) nursery = MIN_NURSERY;
    } catch {
      // A host that refuses the probe spills instead.
    }
  }
  return collector !== null;
}

const heapBytes = (): number => collector?.heapBytes() ?? 0;
const blockOf = ({ block }: Entry): HeapBlock | undefined => (block instanceof WeakRef ? block.deref() : block);
const pinCharge = (bytes: number): number => Math.max(bytes, MIN_PIN_CHARGE);

function setAge(entry: Entry, age: number): void {
  if (entry.age === 0) fresh -= entry.bytes;
  entry.age = age;
}

function weaken(entry: Entry): void {
  setAge(entry, OLD);
  if (entry.block instanceof WeakRef) return;
  entry.used = entry.block.used;
  entry.block = new WeakRef(entry.block);
}

function weakenAll(): void {
  entries.forEach(weaken);
}

function noteFullCollection(): void {
  sweep();
  collectedTo = resident;
  awaited = Math.min(awaited, resident + perJob);
}

const ballast = new Ballast(noteFullCollection);

/** In a page, frees the blocks that earlier jobs dropped, if the browser collects at once. */
function collectDropped(): void {
  // A collection would make this job's own blocks old.
  if (fresh > 0 || collector !== null) return;
  const wouldSpill = resident + perJob > budget + awaited && resident - collectedTo >= MIN_HEADROOM;
  if (wouldSpill && ballast.collectAll(resident - collectedTo)) noteFullCollection();
  if (!ballast.collectYoung()) return;
  for (const entry of entries.filter(({ block, isChecked }) => !isChecked && block instanceof WeakRef)) {
    entry.isChecked = true;
    if (blockOf(entry) === undefined) remove(entry);
  }
  collectedTo = Math.min(collectedTo, resident);
}

/** In a page, once a job has ended: the browser's own collections can now find its dead blocks, which spares copying them. */
function awaitCollection(): void {
  weakeningIsDue = false;
  const left = fresh + spilledInJob;
  const repeats = left <= MAX_PER_JOB && Math.abs(left - leftBefore) <= left / 50;
  perJob = Math.max(repeats ? left : 0, 0.9 * perJob);
  [leftBefore, spilledInJob] = [left, 0];
  ballast.add(fresh);
  // Nothing is swept here, as to look at a `WeakRef` saves its target from a collection in progress.
  weakenAll();
  collectedTo = Math.min(collectedTo, resident);
  awaited = Math.min(Math.min(resident, MAX_HEADROOM + perJob) + perJob, MAX_BUDGET - retired - budget);
  // A new `WeakRef` holds its target until this job ends too, and a block that survives twice needs a full collection.
  afterJob(() => {
    collectDropped();
    ballast.weigh((resident - collectedTo) / Math.max(MIN_HEADROOM, 3 * perJob));
  });
}

function remove(entry: Entry): void {
  const last = entries.pop() as Entry;
  if (last !== entry) {
    entries[entry.index] = last;
    last.index = entry.index;
  }
  resident -= entry.bytes;
  setAge(entry, OLD);
  if (entry.pinned) retire(entry.bytes);
  else wasm.freeBlock(entry.address, entry.bytes);
}

/**
 * A user has seen this memory, and may still hold a `subarray` of it, a `Buffer` over it, or a view in another thread.
 * No garbage collector can tell, so the memory is never given to another tensor.
 */
function retire(bytes: number): void {
  pinned -= pinCharge(bytes);
  pinnedAlive = Math.max(pinnedAlive - pinCharge(bytes), 0);
  retired += bytes;
  retiredCharge += pinCharge(bytes);
}

/** Frees the blocks that the garbage collector has found dead. */
function sweep(): void {
  for (let at = entries.length - 1; at >= 0; at--) if (blockOf(entries[at]) === undefined) remove(entries[at]);
}

/** Frees every dead block where the host allows that, and else those known so far. */
export function collect(): void {
  if (canCollect()) {
    weakenAll();
    const start = performance.now();
    collector?.all();
    collectMs = performance.now() - start;
  }
  sweep();
  collectedTo = resident;
  if (canCollect()) pinnedAlive = pinned;
}

/** Moves the young blocks from their entries to a set that does not hold them. A frame of its own holds none either. */
function letGo(young: readonly Entry[]): WeakSet<HeapBlock> {
  const candidates = new WeakSet<HeapBlock>();
  for (const entry of young) {
    setAge(entry, entry.age + 1);
    candidates.add(entry.block as HeapBlock);
    entry.block = UNREACHED;
  }
  return candidates;
}

/** Frees the recent blocks that are dead, so that the next results land in memory that is still in the caches. */
function collectYoung(): void {
  const [start, looked] = [performance.now(), fresh];
  const young = entries.filter(({ age, block }) => age < OLD && block !== UNREACHED);
  const left = collector?.young?.(letGo(young));
  let [survived, promoted] = [0, 0];
  for (const block of left ?? []) {
    const entry = block.entry as Entry;
    entry.block = block;
    if (entry.age === OLD) promoted += entry.bytes;
    else survived += entry.bytes;
  }
  if (left !== undefined) for (const entry of young) if (entry.block === UNREACHED) remove(entry);
  // Blocks that last through a long expression or a training step are given the time to die young, as only a full
  // collection would find them later.
  const growth = promoted > looked / 8 ? 2 : survived > looked / 4 ? 1 : 0.5;
  const wanted = Math.min(growth * nursery, budget);
  youngMs = Math.min(performance.now() - start, 1.25 * youngMs + 0.01);
  nursery =
    left === undefined ? Infinity : Math.max(wanted, Math.min(youngMs * HEADROOM_PER_MS, DUE_NURSERY), MIN_NURSERY);
}

const canMove = ({ entry, loans, used }: HeapBlock): boolean =>
  entry !== null && !entry.pinned && loans === 0 && used !== clock.now;

function spill(block: HeapBlock): void {
  block.spill();
  if (block.entry?.age === 0) spilledInJob += block.bytes;
  remove(block.entry as Entry);
  block.entry = null;
  if (countedSpills < MAX_COUNTED_SPILLS) {
    spills.register(block, block.bytes, block);
    spilled += block.bytes;
    countedSpills++;
  }
}

/**
 * For a page whose collection is late: spills the blocks that earlier jobs left idle, oldest first, until at most
 * `target` bytes are resident. It looks at no more of them than it must. To look at all would save them all from the
 * collection in progress, and so on for every later one.
 */
function spillIdle(target: number): void {
  for (const entry of entries.filter(({ block }) => block instanceof WeakRef).sort((a, b) => a.used - b.used)) {
    if (resident <= target) break;
    const block = blockOf(entry);
    if (block === undefined) {
      sweep();
      break;
    }
    if (block.used === entry.used && canMove(block)) spill(block);
    entry.used = block.used;
  }
}

/**
 * Spills the least recently used blocks until at most `target` bytes are resident, or none can move.
 *
 * `since` is when the block that needs the room was last used. If every block has been used since then, the program is
 * going round more data than fits, and will want the oldest next. So among such blocks the newest go first, and each
 * round copies only the excess.
 */
function spillDownTo(target: number, since = Infinity): void {
  const movable: HeapBlock[] = [];
  for (const entry of entries) {
    const block = blockOf(entry);
    if (block?.entry === entry && canMove(block)) movable.push(block);
  }
  const rank = ({ used }: HeapBlock): number => (used < since ? used : 2 * clock.now - used);
  for (const block of movable.sort((a, b) => rank(a) - rank(b))) {
    if (resident <= target) break;
    spill(block);
  }
}

/** Makes room for `bytes` more, by collecting where the host allows that and else by spilling, and sets the next budget. */
function reclaim(bytes: number, since?: number): void {
  const tolerated = canCollect() ? Math.min(collectedTo + heapBytes(), MAX_BUDGET - retired) : 0;
  if (resident + bytes + MIN_HEADROOM < tolerated) {
    // A full collection of a large JavaScript heap is a long pause, so as much as that heap holds may gather first.
    // The application's own collections may find it sooner.
    weakenAll();
    sweep();
    budget = Math.max(budget, resident + bytes + MIN_HEADROOM);
  } else if (canCollect()) {
    collect();
    const headroom = Math.min(Math.max(collectMs * HEADROOM_PER_MS, MIN_HEADROOM), MAX_HEADROOM);
    const wanted = resident + bytes + Math.max(headroom, (resident + bytes) / 2);
    budget = Math.min(wanted, MAX_BUDGET - retired);
  } else {
    if (awaited <= 0) sweep();
    // The live set is unknown here, so the budget grows with what proved to be live. It decays even then, since some cold
    // tensor is always coming back.
    const wanted = budget * 0.99 + missed;
    budget = Math.min(Math.max(wanted, pinned + MIN_HEADROOM, 2 * bytes), MAX_BUDGET - retired);
  }
  missed = 0;
  // A nursery that outgrew the budget gets another chance.
  nursery = Math.max(0.9 * nursery, MIN_NURSERY);
  awaited = Math.min(awaited, MAX_BUDGET - retired - budget);
  const most = budget + awaited - Math.min(budget / 8, MIN_HEADROOM / 2);
  if (awaited > 0) spillIdle(most - bytes);
  if (resident + bytes > most) spillDownTo(most - bytes, since);
}

/** Frees or spills all that can be, for an allocation that failed. */
export function evacuate(): void {
  collect();
  spillDownTo(0);
}

/** The address of `bytes` of wasm memory that the heap does not track. */
export function allocateRaw(bytes: number): number {
  let address = wasm.allocateBlock(bytes) >>> 0;
  if (address === 0) {
    collect();
    address = wasm.allocateBlock(bytes) >>> 0;
  }
  for (let before = Infinity; address === 0 && resident < before; address = wasm.allocateBlock(bytes) >>> 0) {
    before = resident;
    spillDownTo(resident - Math.max(bytes, resident / 4));
  }
  if (address === 0) throw new OutOfMemoryError(`cannot allocate ${bytes} bytes: wasm memory is full`);
  return address;
}

function place(block: HeapBlock, since?: number): void {
  const { bytes } = block;
  if ((fresh + bytes > nursery || resident + bytes > budget) && fresh > nursery / 4) collectYoung();
  collectDropped();
  if (resident + bytes > budget + awaited) reclaim(bytes, since);
  block.address = allocateRaw(bytes);
  block.entry = new Entry(block);
  entries.push(block.entry);
  resident += bytes;
  fresh += bytes;
  // Once the job has ended, ordinary collections can find dead blocks too. A timer, because a loop of awaits is one job.
  if (!weakeningIsDue && collector === null) weakeningIsDue = afterJob(awaitCollection);
}

export function allocateBlock(bytes: number): HeapBlock {
  if (bytes > 2 ** 31 - 16) throw new OutOfMemoryError(`cannot allocate ${bytes} bytes: the limit is 2 GiB a tensor`);
  const block = new HeapBlock(0, bytes);
  place(block);
  return block;
}

/** Brings a spilled block back into wasm memory. */
export function reload(block: HeapBlock): void {
  place(block, block.used);
  bytesUpTo(block.address + block.bytes).set(block.copy as Uint8Array, block.address);
  if (budget >= MAX_BUDGET - retired) offerBuffer(block.copy as Uint8Array<ArrayBuffer>);
  dropCopy(block);
}

function dropCopy(block: HeapBlock): void {
  missed += block.bytes;
  spilledInJob = Math.max(spilledInJob - block.bytes, 0);
  block.copy = null;
  if (spills.unregister(block)) uncountSpill(block.bytes);
}

/** Frees a block that is known to be dead. */
export function freeBlock(block: HeapBlock): void {
  if (block.entry === null) dropCopy(block);
  else remove(block.entry);
  block.entry = null;
}

/**
 * Whether a block of this size may be pinned. Every pinned block is retired in the end, so pinning stops once the dead
 * ones, and those that may be dead, reach a bound. Only a host that can collect gets past it, by finding them alive.
 */
export function mayPin(bytes: number): boolean {
  const isWithinBound = (): boolean => retiredCharge + pinned - pinnedAlive < MAX_RETIRED;
  if (retiredCharge >= MAX_RETIRED || retiredCharge + pinned + bytes > MAX_BUDGET / 2) return false;
  if (!isWithinBound() && canCollect() && heapBytes() <= MAX_HEADROOM) collect();
  return isWithinBound();
}

/** Keeps a resident block where it is, and its memory from every other use, for good. */
export function pin(block: HeapBlock): void {
  const entry = block.entry as Entry;
  if (entry.pinned) return;
  entry.pinned = true;
  pinned += pinCharge(entry.bytes);
  weaken(entry);
}

export function heapFigures(): { resident: number; spilled: number; retired: number; budget: number } {
  return { resident, spilled, retired, budget };
}
