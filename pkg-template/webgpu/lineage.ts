// The doubts of one storage's elements. Usually one doubt covers them all. After a write to a part, each use of a view
// is queued as a doubt of its own, and the bytes are only looked at if a fault turns up.
import type { Layout } from "../tensor/layout.js";
import type { Doubt, Fault, Faults } from "./faults.js";

/** The faults that a byte can tell apart. */
const MAX_FAULTS = 255;

/** Calls `visit` with the runs of bytes that a view covers, until it returns true. Packed runs may end inside a byte. */
function someRun(
  { info, shape, strides, numel }: Layout,
  offset: number,
  visit: (start: number, end: number) => boolean | undefined,
): void {
  const dims = [...shape.keys()].filter((dim) => shape[dim] > 1 && strides[dim] !== 0);
  dims.sort((a, b) => Math.abs(strides[b]) - Math.abs(strides[a]));
  let run = 1;
  while (dims.length > 0 && strides[dims.at(-1) as number] === run) run *= shape[dims.pop() as number];
  const walk = (depth: number, first: number): boolean | undefined => {
    if (depth === dims.length) return visit((first * info.bits) / 8, ((first + run) * info.bits) / 8);
    for (let at = 0; at < shape[dims[depth]]; at++) if (walk(depth + 1, first + at * strides[dims[depth]])) return true;
    return false;
  };
  if (numel > 0) walk(0, offset);
}

/** Which bytes of a storage are spoilt, as of the last of its doubts that has been settled. */
class Spoilage {
  /** The latest doubt that changes it. */
  lastWrite: Doubt | null = null;
  /** For each byte, 0 or its fault's place in `faults`, counted from 1. It exists only while some byte is spoilt. */
  private marks: Uint8Array | null = null;
  private faults: Fault[] = [];
  private count = 0;
  private readonly bytes: number;

  constructor(bytes: number) {
    this.bytes = bytes;
  }

  get isSpoilt(): boolean {
    return this.marks !== null;
  }

  /** Gives some bytes a fault, or with `null` makes them sound. */
  mark(start: number, end: number, fault: Fault | null): void {
    if (fault === null && this.marks === null) return;
    this.marks ??= new Uint8Array(this.bytes);
    const { marks, faults } = this;
    if (fault !== null && faults.at(-1) !== fault && faults.length < MAX_FAULTS) faults.push(fault);
    // A byte that two elements share is spoilt if either is.
    const [first, last] = fault === null ? [Math.ceil(start), Math.floor(end)] : [Math.floor(start), Math.ceil(end)];
    for (let at = first; at < Math.min(last, this.bytes); at++) {
      this.count += Number(fault !== null) - Number(marks[at] !== 0);
      marks[at] = fault === null ? 0 : faults.length;
    }
    if (this.count === 0) [this.marks, this.faults] = [null, []];
  }

  faultIn(layout: Layout, offset: number): Fault | null {
    const { marks } = this;
    let found = 0;
    const search = (start: number, end: number): boolean => {
      for (let at = Math.floor(start); at < end && found === 0; at++) found = marks?.[at] ?? 0;
      return found !== 0;
    };
    if (marks !== null) someRun(layout, offset, search);
    return this.faults[found - 1] ?? null;
  }
}

/** Whether a view is the whole of a storage of so many bytes. */
export const fills = (layout: Layout, offset: number, bytes: number): boolean =>
  layout.contiguous && offset === 0 && layout.bytes >= bytes;

export class Lineage {
  /** The doubt of every element, unless there are `parts`. */
  private whole: Doubt | null;
  private parts: Spoilage | null = null;
  private readonly faults: Faults;
  private readonly bytes: number;

  constructor(faults: Faults, bytes: number, whole: Doubt | null = null) {
    this.whole = whole;
    this.faults = faults;
    this.bytes = bytes;
  }

  /** Whether every element is known to be sound. */
  isSound(): boolean {
    const { parts, whole } = this;
    if (parts !== null && parts.lastWrite?.fault !== undefined && !parts.isSpoilt) this.parts = null;
    if (whole !== null && whole.fault === null) this.whole = null;
    return this.whole === null && this.parts === null;
  }

  /** The doubt of a view's elements as they are now. */
  of(layout: Layout, offset: number): Doubt | null {
    if (this.isSound() || layout.numel === 0) return null;
    const { parts, faults } = this;
    if (parts === null) return this.whole;
    return faults.isFull && !parts.isSpoilt ? faults.sharedDoubt() : faults.defer(() => parts.faultIn(layout, offset));
  }

  /** Notes that a view's elements have been replaced by values with a doubt. */
  write(layout: Layout, offset: number, doubt: Doubt | null): void {
    const { faults, bytes } = this;
    if (fills(layout, offset, bytes)) {
      this.whole = doubt;
      this.parts = null;
      return;
    }
    if ((this.isSound() && doubt === null) || layout.numel === 0) return;
    const { whole } = this;
    if (this.parts === null && whole === doubt) return;
    if (faults.isFull && !this.parts?.isSpoilt) {
      this.whole = faults.join(faults.join(whole, doubt), faults.sharedDoubt());
      this.parts = null;
      return;
    }
    const parts = this.parts ?? new Spoilage(bytes);
    this.parts = parts;
    this.whole = null;
    parts.lastWrite = faults.defer(() => {
      if (whole?.fault) parts.mark(0, bytes, whole.fault);
      const fault = doubt?.fault ?? null;
      if (fault !== null || parts.isSpoilt) someRun(layout, offset, (start, end) => void parts.mark(start, end, fault));
      return fault ?? whole?.fault ?? null;
    });
  }
}
