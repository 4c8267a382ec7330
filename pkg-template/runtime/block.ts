import { OutOfMemoryError } from "../errors.js";
import { bytesUpTo } from "./wasm.js";

/** Counts ops. A block whose `used` equals `now` belongs to the op in progress, and must not move. */
export const clock = { now: 1 };

/** Counts the blocks that have left wasm memory. While it stands still, every address that was given out holds. */
export const spills = { count: 0 };

/** Buffers that blocks have come back from, the latest first. A new buffer costs several times as much to fill. */
const offered: Uint8Array<ArrayBuffer>[] = [];
const MAX_OFFERED = 2 ** 28;

/** Keeps a buffer that nothing refers to any more for the next spill of its size. */
export function offerBuffer(buffer: Uint8Array<ArrayBuffer>): void {
  offered.unshift(buffer);
  while (offered.length > 64 || offered.reduce((total, { length }) => total + length, 0) > MAX_OFFERED) offered.pop();
}

/** Some bytes: in wasm memory at `address`, or, once spilled, in `copy`. Only the storages that use it keep it alive. */
export class Block {
  address: number;
  readonly bytes: number;
  used = clock.now;
  copy: Uint8Array | null = null;

  constructor(address: number, bytes: number) {
    this.address = address;
    this.bytes = bytes;
  }

  /** Copies the bytes out, after which their place in wasm memory is free for the caller to reuse. */
  spill(): void {
    const end = this.address + this.bytes;
    const [bytes, at] = [
      bytesUpTo(end).subarray(this.address, end),
      offered.findIndex(({ length }) => length === this.bytes),
    ];
    this.copy = at < 0 ? copyOut(bytes) : offered.splice(at, 1)[0];
    if (at >= 0) this.copy.set(bytes);
    this.address = 0;
    spills.count++;
  }
}

/** A copy that JavaScript owns. */
export function copyOut(bytes: Uint8Array): Uint8Array<ArrayBuffer> {
  try {
    return bytes.slice();
  } catch (cause) {
    throw new OutOfMemoryError(`cannot allocate ${bytes.length} bytes: the host is out of memory`, undefined, {
      cause,
    });
  }
}

/** Also for one from another realm, and where the class is hidden. */
export function isSharedBuffer(buffer: unknown): buffer is SharedArrayBuffer {
  return Object.prototype.toString.call(buffer) === "[object SharedArrayBuffer]";
}
