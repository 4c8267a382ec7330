// Finds the members of a zip archive, and reads each as a source of its own.
import type { Inflater } from "../generated/formats.js";
import { parsing, quoted } from "./headers.js";
import { parsers } from "./parsers/index.js";
import { PIECE, readBytes, Source, type Task } from "./source.js";

export interface Member {
  name: string;
  /** Where its data starts in the archive. */
  start: number;
  /** What it holds, once decompressed. */
  bytes: number;
  isDeflated: boolean;
  open(): Source;
}

type Listed = [name: string, offset: number, storedBytes: number, bytes: number, deflated: boolean, crc: number];

const LOCAL_HEADER_BYTES = 30;

/** A member's contents, which are read from first to last, and checked at their end. */
class MemberSource extends Source {
  readonly #archive: Source;
  readonly #inflater: Inflater | undefined;
  readonly #expectedCrc: number | undefined;
  readonly #storedEnd: number;
  #storedAt: number;
  #position = 0;
  #crc = 0;

  constructor(archive: Source, start: number, [name, , storedBytes, bytes, deflated]: Listed, crc: number | undefined) {
    super(`${archive.label}: ${quoted(name)}`, bytes);
    this.#archive = archive;
    this.#inflater = deflated ? parsing(this, () => new (parsers().Inflater)()) : undefined;
    this.#expectedCrc = crc;
    this.#storedAt = start;
    this.#storedEnd = start + storedBytes;
  }

  read(offset: number, into: Uint8Array): number | Promise<unknown> {
    while (this.#position < offset) {
      const skipped = this.#next(new Uint8Array(Math.min(offset - this.#position, PIECE)));
      if (typeof skipped !== "number" || skipped === 0) return skipped;
    }
    return this.#next(into);
  }

  #next(into: Uint8Array): number | Promise<unknown> {
    const count = this.#inflater === undefined ? this.#readStored(into) : this.#inflate(this.#inflater, into);
    if (typeof count !== "number") return count;
    this.#crc = parsers().crc32(this.#crc, into.subarray(0, count));
    this.#position += count;
    if (this.#position === this.size && this.#crc !== (this.#expectedCrc ?? this.#crc)) {
      throw this.error("the data is corrupt: its checksum does not match");
    }
    return count;
  }

  #readStored(into: Uint8Array): number | Promise<unknown> {
    const left = this.#storedEnd - this.#storedAt;
    const count = left === 0 ? 0 : this.#archive.read(this.#storedAt, into.subarray(0, left));
    if (typeof count === "number") this.#storedAt += count;
    return count;
  }

  #inflate(inflater: Inflater, into: Uint8Array): number | Promise<unknown> {
    for (;;) {
      const count = parsing(this, () => inflater.pull(into));
      if (count > 0) return count;
      const input = new Uint8Array(into.length > 4096 ? 32768 : 4096);
      const fed = this.#readStored(input);
      if (typeof fed !== "number" || fed === 0) return fed;
      inflater.feed(input.subarray(0, fed));
    }
  }

  override release(): void {
    this.#archive.release(this.#storedAt);
  }

  override close(): void {
    this.#inflater?.free();
  }
}

/** The directory is at the end, so a stream has to be held whole before anything can be read. */
function* readDirectory(source: Source, maxBytes: number): Task<Listed[]> {
  while (source.isStream) {
    const [received] = source.progress();
    const isSized = source.size < Infinity;
    if ((isSized ? source.size : received) > maxBytes) {
      throw source.error(`the archive is larger than maxBytes, which is ${maxBytes}`);
    }
    if (isSized) break;
    yield* readBytes(source, received, 1);
  }
  const { size } = source;
  let parsed: number | Listed[] = 0;
  while (typeof parsed === "number") {
    const tail: Uint8Array = yield* readBytes(source, size - parsed, parsed);
    if (tail.length < parsed) throw source.error(`the file is truncated: it has fewer than ${size} bytes`);
    parsed = parsing(source, () => parsers().parseArchive(tail, size));
  }
  return parsed.sort((a, b) => a[1] - b[1]);
}

/** The members in the order of their bytes. */
export function* readMembers(source: Source, maxBytes: number): Task<Member[]> {
  const listing = yield* readDirectory(source, maxBytes);
  const decoder = new TextDecoder("utf-8", { ignoreBOM: true });
  // PyTorch can be told to compute no checksums, and then writes 0 for each.
  const hasChecksums = listing.some(([, , , , , crc]) => crc !== 0);
  const members: Member[] = [];
  for (const [at, listed] of listing.entries()) {
    const [name, offset, storedBytes, bytes, isDeflated, crc] = listed;
    const local = yield* readBytes(source, offset, LOCAL_HEADER_BYTES);
    const start = offset + parsing(source, () => parsers().localHeaderBytes(local));
    if (start + storedBytes > (listing[at + 1]?.[1] ?? source.size)) {
      throw source.error(`${quoted(name)} overlaps what follows it`);
    }
    // No checksum covers a name, but it is stored twice.
    const localName = yield* readBytes(source, offset + LOCAL_HEADER_BYTES, local[26] + 256 * local[27]);
    if (decoder.decode(localName) !== name) throw source.error(`${quoted(name)} has another name in its own header`);
    const open = (): Source =>
      new MemberSource(source, start, listed, hasChecksums || name.endsWith(".npy") ? crc : undefined);
    members.push({ name, start, bytes, isDeflated, open });
  }
  return members;
}
