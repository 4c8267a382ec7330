// Writing an op's result into memory that other threads write too.
import { copyOut } from "./block.js";

/** Some bytes of shared memory as they were at one moment. */
export class Snapshot {
  private readonly start: number;
  private readonly bytes: Uint8Array;

  constructor(shared: Uint8Array, start: number, end: number) {
    this.start = start;
    this.bytes = copyOut(shared.subarray(start, end));
  }

  /** Puts its bytes back into `copy`, a later copy of the same memory from `start` on. */
  restore(copy: Uint8Array, start: number): void {
    const from = Math.max(start, this.start);
    const to = Math.min(start + copy.length, this.start + this.bytes.length);
    if (from < to) copy.set(this.bytes.subarray(from - this.start, to - this.start), from - start);
  }
}

/**
 * Stores into `shared` each element that differs between `before` and `after`, and touches no other. So whatever other
 * threads wrote elsewhere in the meantime stays, however the op chose its elements: by a view, a mask or indices.
 * `bits` is the size of an element, and all three arrays start at an element.
 */
export function writeChanges(shared: Uint8Array, before: Uint8Array, after: Uint8Array, bits: number): void {
  if (bits % 8 !== 0) {
    // Packed elements share their bytes, so only the changed bits are flipped, in one atomic step.
    for (let at = 0; at < after.length; at++) {
      if (after[at] !== before[at]) Atomics.xor(shared, at, after[at] ^ before[at]);
    }
    return;
  }
  const Words = bits === 8 ? Uint8Array : bits === 16 ? Uint16Array : bits === 32 ? Int32Array : BigInt64Array;
  const [target, old, fresh] = [shared, before, after].map(
    ({ buffer, byteOffset, length }) => new Words(buffer as ArrayBuffer, byteOffset, length / Words.BYTES_PER_ELEMENT),
  );
  for (let at = 0; at < fresh.length; at++) if (fresh[at] !== old[at]) target[at] = fresh[at];
}
