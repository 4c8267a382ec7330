// A page cannot ask for a garbage collection. But a browser starts one when array buffers have grown by enough, and a
// buffer that is never touched takes no memory.

const MB = 2 ** 20;

/** Enough to make a browser start a full collection, which ends some tasks later. */
const BYTES = 96 * MB;
const MOST_BUFFERS = 8;
/** Chromium collects before it returns: its young objects after a few of the first size, and all after a few of the second. */
const YOUNG_BYTES = 32 * MB;
const FULL_BYTES = 1024 * MB;
/** A collection of young objects is due after this many bytes, and this many for each millisecond that it takes. */
const LEAST_DROPPED = 16 * MB;
const DROPPED_PER_MS = 16 * MB;
/** About what spilling copies in a millisecond. */
const SPILLED_PER_MS = 2 * MB;

const newObjects = (count: number): object[] => Array.from({ length: count }, () => ({}));
const referTo = (objects: object[]): WeakRef<object>[] => objects.map((object) => new WeakRef(object));

/**
 * Calls `press` until a collection has cleared a witness, which is a reference to garbage from an earlier job. Tells whether
 * that came. A witness serves once, as to look at it saves its target.
 */
function pressFor(witnesses: WeakRef<object>[], press: () => unknown): boolean {
  try {
    return witnesses.splice(0).some((witness) => press() && witness.deref() === undefined);
  } catch {
    // The host has no room for the buffers.
    return false;
  }
}

/** The small buffer sets off the collection, which so takes the large one too. */
const pressYoung = (): ArrayBuffer => new ArrayBuffer(YOUNG_BYTES) && new ArrayBuffer(1);

export class Ballast {
  private buffers: ArrayBuffer[] = [];
  private readonly collections: FinalizationRegistry<null>;
  /** Held until a full collection is wanted. By then they are old, so no lesser one clears them. */
  private elder = {};
  private elders = newObjects(MOST_BUFFERS);
  private oldWitnesses = referTo(this.elders);
  private youngWitnesses: WeakRef<object>[] = [];
  /** The bytes that no collection of young objects has looked at. */
  private dropped = 0;
  /** What the two kinds take. The first rises slowly, so that one pause of a busy machine does not count. */
  private youngMs = 0.5;
  private fullMs = 0;
  /** The tries that a browser has left to show that it collects at once. Later failures are those of a busy collector. */
  private tries = 8;

  /** `collected` runs in a task after the collection that `weigh` has brought about. */
  constructor(collected: () => void) {
    this.collections = new FinalizationRegistry(() => {
      this.buffers = [];
      collected();
    });
  }

  /** Adds a buffer when the load reaches 1, and another for each quarter more. */
  weigh(load: number): void {
    const { length } = this.buffers;
    if (load < 1 + length / 4 || length >= MOST_BUFFERS) return;
    if (length === 0) {
      this.collections.register(this.elder, null);
      this.elder = {};
    }
    this.buffers.push(new ArrayBuffer(BYTES));
  }

  /** Counts the bytes whose blocks have just been given `WeakRef`s. A later job can then collect them. */
  add(bytes: number): void {
    this.dropped += bytes;
    if (this.tries > 0 && this.dropped >= Math.max(LEAST_DROPPED, this.youngMs * DROPPED_PER_MS))
      this.youngWitnesses = referTo(newObjects(4));
  }

  /** Tries for a collection of young objects if one is due, and tells whether it came. */
  collectYoung(): boolean {
    if (this.youngWitnesses.length === 0) return false;
    const [start, came] = [performance.now(), pressFor(this.youngWitnesses, pressYoung)];
    this.youngMs = Math.min(performance.now() - start, 1.25 * this.youngMs + 0.1);
    this.tries = came ? Infinity : this.tries - 1;
    if (came) this.dropped = 0;
    return came;
  }

  /** Tries for a full collection if spilling these bytes would take longer, and tells whether it came. */
  collectAll(bytes: number): boolean {
    if (this.tries < Infinity || bytes < this.fullMs * SPILLED_PER_MS) return false;
    const [start, witnesses, buffers] = [performance.now(), this.oldWitnesses, [] as ArrayBuffer[]];
    this.elders = newObjects(MOST_BUFFERS);
    this.oldWitnesses = referTo(this.elders);
    const came = pressFor(witnesses, () => buffers.push(new ArrayBuffer(FULL_BYTES)));
    this.fullMs = performance.now() - start;
    if (came) [this.dropped, this.youngWitnesses] = [0, []];
    return came;
  }
}
