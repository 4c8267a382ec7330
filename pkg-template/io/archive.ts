// Reads `.npz`: a zip archive of `.npy` files.
import type { Inflater } from "../generated/formats.js";
import { type Contents, type Entry, parsing, quoted, readHeader } from "./headers.js";
import { MAX_HEADER_BYTES } from "./limits.js";
import { parsers } from "./parsers/index.js";
import { PIECE, readBytes, Source, type Task } from "./source.js";

type Member = [name: string, offset: number, storedBytes: number, bytes: number, deflated: boolean, crc: number];

const LOCAL_HEADER_BYTES = 30;
/** A `.npy` file's magic, version and header length. */
const NPY_PREFIX_BYTES = 12;

/** A member's contents, which are read from first to last, and checked at their end. */
class MemberSource extends Source {
  readonly #archive: Source;
  readonly #inflater: Inflater | undefined;
  readonly #expectedCrc: number;
  readonly #storedEnd: number;
  #storedAt: number;
  #position = 0;
  #crc = 0;

  constructor(archive: Source, start: number, [name, , storedBytes, bytes, deflated, crc]: Member) {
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
    if (this.#position === this.size && this.#crc !== this.#expectedCrc) {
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
function* readDirectory(source: Source, maxBytes: number): Task<Member[]> {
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
  let parsed: number | Member[] = 0;
  while (typeof parsed === "number") {
    const tail: Uint8Array = yield* readBytes(source, size - parsed, parsed);
    if (tail.length < parsed) throw source.error(`the file is truncated: it has fewer than ${size} bytes`);
    parsed = parsing(source, () => parsers().parseArchive(tail, size));
  }
  return parsed.sort((a, b) => a[1] - b[1]);
}

function* readMemberHeader(name: string, open: () => Source): Task<Entry> {
  const source = open();
  try {
    const first = yield* readBytes(source, 0, NPY_PREFIX_BYTES);
    const [entry] = (yield* readHeader(source, "npy", first)).entries;
    // A dtype that margay lacks has no known size, and is refused by name if it is asked for.
    const bytes = source.size - entry.offset;
    if (!entry.dtype.includes("(") && bytes !== entry.bytes) {
      throw source.error(`its shape needs ${entry.bytes} bytes, but ${bytes} follow its header`);
    }
    return { ...entry, name, bytes, open };
  } finally {
    source.close();
  }
}

export function* readArchive(source: Source, maxBytes: number): Task<Contents> {
  const members = yield* readDirectory(source, maxBytes);
  if (members.some(([name]) => /(^|\/)data\.pkl$/.test(name))) {
    throw source.error("the file is a PyTorch pickle, which can run code; convert it to safetensors");
  }
  const entries: Entry[] = [];
  const decoder = new TextDecoder("utf-8", { ignoreBOM: true });
  let headerBytes = 0;
  for (const [at, member] of members.entries()) {
    const [name, offset, storedBytes] = member;
    const local = yield* readBytes(source, offset, LOCAL_HEADER_BYTES);
    const start = offset + parsing(source, () => parsers().localHeaderBytes(local));
    if (start + storedBytes > (members[at + 1]?.[1] ?? source.size)) {
      throw source.error(`${quoted(name)} overlaps what follows it`);
    }
    // No checksum covers a name, but it is stored twice.
    const localName = yield* readBytes(source, offset + LOCAL_HEADER_BYTES, local[26] + 256 * local[27]);
    if (decoder.decode(localName) !== name) throw source.error(`${quoted(name)} has another name in its own header`);
    // macOS adds a shadow of each file to the archives that it makes.
    if (!name.endsWith(".npy") || name.startsWith("__MACOSX/")) continue;
    const entry = yield* readMemberHeader(name.slice(0, -4), () => new MemberSource(source, start, member));
    entries.push(entry);
    // Each may be compressed a thousandfold.
    headerBytes += entry.offset;
    if (headerBytes > MAX_HEADER_BYTES)
      throw source.error(`the headers are past the limit of ${MAX_HEADER_BYTES} bytes`);
  }
  if (entries.length === 0 && members.length > 0) throw source.error("the zip archive holds no .npy file");
  return { format: "npz", metadata: {}, entries };
}
