// Where a file's bytes come from. Readers are generators over a `Source`, so one reader serves `load` and `loadFrom`.
import { FileError } from "../errors.js";
import { bytesOf } from "../ops/json.js";
import type { Bytes } from "../types.js";

/** Work that pauses: at a promise until it settles, and otherwise to let progress be reported. */
export type Task<T> = Generator<Promise<unknown> | undefined, T, undefined>;

/** The most bytes that are moved between two pauses. */
export const PIECE = 2 ** 21;

export abstract class Source {
  /** Names the file in errors. */
  readonly label: string;
  /** Infinite for a stream of unknown length, until its end is seen. */
  size: number;
  /** Whether the bytes come in order, so that to read the last is to hold them all. */
  readonly isStream: boolean = false;
  /** No byte before this one will be read again. */
  protected released = 0;

  constructor(label: string, size: number) {
    this.label = label;
    this.size = size;
  }

  /**
   * Copies some bytes from `offset` and gives their count, 0 at the end; or gives a promise, after which to ask again.
   * It never holds on to `into`, since a tensor's storage may move during a wait.
   */
  abstract read(offset: number, into: Uint8Array): number | Promise<unknown>;

  release(offset: number): void {
    this.released = offset;
  }

  /** The bytes that have been dealt with, and the size if it can be guessed. */
  progress(): [loaded: number, total: number] {
    return [this.released, this.size];
  }

  /** Throws if the bytes that have been read may be of two versions of the file. */
  requireUnchanged(): void {}

  /** For each shard of this index, by a name relative to it, a function that opens the shard. */
  shards(names: readonly string[]): (() => Source)[] {
    if (names.length === 0) return [];
    throw this.error("the index of a sharded model must be loaded by its path or URL, so that its shards can be found");
  }

  close(): void {}

  error(message: string, cause?: unknown): FileError {
    return new FileError(`${this.label}: ${message}`, undefined, cause === undefined ? undefined : { cause });
  }
}

/** Reads `[offset, end)` into `target()` from `at`, or as much of it as there is, and gives where that ended. */
export function* copyRange(
  source: Source,
  offset: number,
  end: number,
  target: () => Uint8Array,
  { at = 0, release = false } = {},
): Task<number> {
  let position = offset;
  if (release) source.release(position);
  while (position < end) {
    const start = at + position - offset;
    const count = source.read(position, target().subarray(start, start + Math.min(end - position, PIECE)));
    if (count === 0) break;
    if (typeof count === "number") position += count;
    if (release) source.release(position);
    yield typeof count === "number" ? undefined : count;
  }
  return position;
}

/** `length` bytes from `offset`, or all that there are. `known` holds the first of them, which are not read again. */
export function* readBytes(
  source: Source,
  offset: number,
  length: number,
  known: Uint8Array = new Uint8Array(),
): Task<Uint8Array> {
  const bytes = new Uint8Array(Math.max(Math.min(length, source.size - offset), known.length));
  bytes.set(known);
  const end = yield* copyRange(source, offset + known.length, offset + bytes.length, () => bytes, { at: known.length });
  // A file that shrank, or a stream that is shorter than it claimed.
  if (end < offset + bytes.length) source.size = Math.min(source.size, end);
  return bytes.subarray(0, end - offset);
}

/** Copies what `bytes` has from `start`. */
export function copyFrom(bytes: Uint8Array, start: number, into: Uint8Array): number {
  const part = bytes.subarray(start, start + into.length);
  into.set(part);
  return part.length;
}

export class BytesSource extends Source {
  /** Holding the caller's own array keeps its storage alive, if it is a tensor's `value`. */
  readonly #bytes: Bytes;

  constructor(bytes: Bytes) {
    super("the bytes", bytes.byteLength);
    this.#bytes = bytes;
  }

  read(offset: number, into: Uint8Array): number {
    return this.#bytes.byteLength === 0 ? 0 : copyFrom(bytesOf(this.#bytes), offset, into);
  }
}
