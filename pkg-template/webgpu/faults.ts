// Errors inside kernels, and which values they affect.
//
// A fault is a bad index, an integer division by zero or a failed check. A kernel cannot throw, so it writes the fault to
// a log, under its ticket: a number that each dispatch that may fault is given. JavaScript sees the log only at a later
// read. A value that depends on a fault is spoilt, and reading it throws; any other is sound.
//
// Until the log has been read, JavaScript keeps a doubt for each value that may be spoilt: a node in a graph that leads
// back to the tickets that the value depends on. A read settles, which means decides, all the doubts made before it.
import { IndexError, type MargayError, ValueError } from "../errors.js";

/** Makes the error anew for each read, as each puts its own name on it. */
export type Fault = () => MargayError;

/** The faults that the status buffer holds, and the words of each: see `webgpu/src/wgsl/storage.wgsl`. */
const LOGGED = 4096;
const ENTRY_WORDS = 4;
export const LOG_BYTES = 4 * ENTRY_WORDS * LOGGED;
/** The size that a kernel logs for a division by zero. */
const NO_SIZE = 2 ** 32 - 1;
/** So many doubts are worth a read of their own, once the task has ended. */
const MANY_DOUBTS = 2 ** 13;
/** A loop that neither reads nor yields shares one doubt among all its values from this many on, to bound its memory. */
const MAX_DOUBTS = 2 ** 18;

/** What a dispatch that may fault was doing: the name of its op, the complaint of a check, or the error for an index. */
export type Origin =
  { readonly name: string } | { readonly complaint: string } | { readonly errorFor: (index: bigint) => MargayError };

interface Entry {
  readonly index: bigint;
  readonly size: number;
}

/** Whether a value is spoilt. It is if either of two earlier doubts turns out so, or else if `test` says so. */
export class Doubt {
  /** `undefined` until it is settled, and `null` if the value is sound. */
  fault: Fault | null | undefined = undefined;
  left: Doubt | null;
  right: Doubt | null;
  test: (() => Fault | null) | null;

  constructor(left: Doubt | null, right: Doubt | null, test: (() => Fault | null) | null) {
    this.left = left;
    this.right = right;
    this.test = test;
  }
}

function faultOf(origin: Origin, { index, size }: Entry): Fault {
  if ("errorFor" in origin) return () => origin.errorFor(index);
  if ("complaint" in origin) return () => new ValueError(`in an earlier op on the GPU: ${origin.complaint}`);
  const where = `in an earlier ${origin.name} on the GPU`;
  return size === NO_SIZE
    ? () => new ValueError(`${where}: integer division by zero`)
    : () => new IndexError(`${where}: index ${index} is out of range for a dim of size ${size}`);
}

const OVERFLOWED: Fault = () =>
  new ValueError(`over ${LOGGED} earlier ops on the GPU failed between two reads, too many to tell which are sound`);

/** The doubts of one device. */
export class Faults {
  /** In the order of their making, so each comes after those that it depends on. */
  private readonly unsettled: Doubt[] = [];
  private settledCount = 0;
  /** The one doubt of all that has been queued since `unsettled` was full. */
  private shared: { doubt: Doubt; firstTicket: number; endTicket: number } | null = null;
  /** The fault of the doubt that was last found spoilt, and how many have been. */
  private latest: Fault | null = null;
  private spoiltCount = 0;
  /** What the host has read of the log and not yet given to a doubt, by ticket. */
  private readonly entries = new Map<number, Entry>();
  private loggedCount = 0;
  private lastLoggedTicket = 0;
  /** The tickets, exclusive at both ends, whose entries the log overwrote before the host read them. */
  private gap: [after: number, before: number] | null = null;
  private readonly unreported = new Set<Fault>();

  get isCrowded(): boolean {
    return this.unsettled.length >= MANY_DOUBTS;
  }

  get isFull(): boolean {
    return this.unsettled.length >= MAX_DOUBTS;
  }

  private add(left: Doubt | null, right: Doubt | null, test: Doubt["test"]): Doubt {
    const doubt = new Doubt(left, right, test);
    this.unsettled.push(doubt);
    // A shared doubt answers only for those before it.
    this.shared = null;
    return doubt;
  }

  /** A doubt that `test` settles, at a time when all earlier doubts are settled. */
  defer(test: () => Fault | null): Doubt {
    return this.add(null, null, test);
  }

  /** A doubt that is spoilt if any unsettled one is, or any that is made before the next read. */
  sharedDoubt(): Doubt {
    if (this.shared !== null) return this.shared.doubt;
    const before = this.spoiltCount;
    const doubt = this.defer(
      () =>
        this.claim(shared.firstTicket, shared.endTicket, { name: "op" }) ??
        (this.spoiltCount > before ? this.latest : null),
    );
    const shared = { doubt, firstTicket: 0, endTicket: 0 };
    this.shared = shared;
    return doubt;
  }

  /** The doubt of a value that depends on two others. */
  join(a: Doubt | null, b: Doubt | null): Doubt | null {
    if (a === null || a.fault === null) return b === null || b.fault === null ? null : b;
    if (b === null || b.fault === null || a === b || a.fault !== undefined || a.left === b || a.right === b) return a;
    if (b.fault !== undefined || b.left === a || b.right === a) return b;
    return this.isFull ? this.sharedDoubt() : this.add(a, b, null);
  }

  /** The doubt of what the dispatches with the tickets from `first` up to `end` write. */
  raise(first: number, end: number, origin: Origin): Doubt {
    if (!this.isFull) return this.defer(() => this.claim(first, end, origin));
    const doubt = this.sharedDoubt();
    const shared = this.shared as NonNullable<typeof this.shared>;
    shared.firstTicket ||= first;
    shared.endTicket = end;
    return doubt;
  }

  /** Takes the entries of some tickets, and gives the first one's fault. */
  private claim(first: number, end: number, origin: Origin): Fault | null {
    const { entries, gap } = this;
    let fault: Fault | null = null;
    for (let ticket = first; ticket < end && entries.size > 0; ticket++) {
      const entry = entries.get(ticket);
      if (entry !== undefined) fault ??= faultOf(origin, entry);
      entries.delete(ticket);
    }
    if (gap !== null && first < gap[1] && end - 1 > gap[0]) fault ??= OVERFLOWED;
    if (fault !== null && this.unreported.size < LOGGED) this.unreported.add(fault);
    return fault;
  }

  /** Comes before a read is queued, and gives what `settle` takes once that read has come back. */
  mark(): number {
    this.shared = null;
    return this.settledCount + this.unsettled.length;
  }

  /** Whether the GPU's count of faults tells of some that the host has not read. */
  isBehind(count: number): boolean {
    return count > this.loggedCount;
  }

  /** Takes in a copy of the log, which has seen `count` faults. */
  absorb(count: number, log: DataView): void {
    for (let at = Math.max(this.loggedCount, count - LOGGED); at < count; at++) {
      const start = 4 * ENTRY_WORDS * (at % LOGGED);
      const ticket = log.getUint32(start, true);
      if (at > this.loggedCount) this.gap = [this.gap?.[0] ?? this.lastLoggedTicket, ticket];
      this.entries.set(ticket, { index: log.getBigInt64(start + 4, true), size: log.getUint32(start + 12, true) });
      this.lastLoggedTicket = ticket;
      this.loggedCount = at + 1;
    }
  }

  /** Settles the doubts that were made before a mark. The log must have been read as far as it was then. */
  settle(mark: number): void {
    if (mark <= this.settledCount) return;
    for (const doubt of this.unsettled.splice(0, mark - this.settledCount)) {
      doubt.fault = doubt.left?.fault ?? doubt.right?.fault ?? doubt.test?.() ?? null;
      doubt.left = doubt.right = doubt.test = null;
      if (doubt.fault === null) continue;
      this.latest = doubt.fault;
      this.spoiltCount++;
    }
    this.settledCount = mark;
    this.shared = null;
    if (this.unsettled.length === 0) this.gap = null;
  }

  /** Throws the fault of a doubt that is settled, if it has one. */
  report(doubt: Doubt | null): void {
    if (!doubt?.fault) return;
    this.unreported.delete(doubt.fault);
    throw doubt.fault();
  }

  /** Throws the first of the faults that no read has thrown, and forgets them all. */
  reportAny(): void {
    const [first] = this.unreported;
    this.unreported.clear();
    if (first !== undefined) throw first();
  }
}
