// Feeds the parsers of the `formats` crate until they have a whole header.
import { isPlainObject } from "../api/tree.js";
import { OutOfMemoryError, typedError } from "../errors.js";
import { trapError } from "../runtime/wasm.js";
import { jsonExcess } from "./limits.js";
import { parsers } from "./parsers/index.js";
import { readBytes, type Source, type Task } from "./source.js";
import type { FileFormat, MetadataValue, StoredTensor } from "./types.js";

export interface Entry extends StoredTensor {
  name: string;
  offset: number;
  /** The width of the numbers whose bytes must be reversed, or 0. */
  swap: number;
  columnMajor: boolean;
  /** Whether the file has four 6-bit elements in three bytes. `bytes` counts one for each, as in memory. */
  isPacked: boolean;
  /** Opens the bytes that `offset` is in, where they are not the file's own. */
  open?: (() => Source) | undefined;
  /** Where its bytes come in the file, if the entries are not listed in that order. */
  position?: number | undefined;
  /** Checks what comes just before its bytes. */
  verify?: (() => Task<void>) | undefined;
  /** Set if it has no bytes of its own. */
  view?: View | undefined;
}

/** A tensor whose elements are among those of another entry, with which it shares storage. */
export interface View {
  whole: Entry;
  /** Without them, it is all of `whole`. */
  strides?: readonly number[];
  offset?: number;
  isConjugated?: boolean;
  isNegated?: boolean;
}

/** Where an entry's bytes end in the file. */
export const endOf = ({ offset, bytes, isPacked }: Entry): number => offset + (isPacked ? (bytes / 4) * 3 : bytes);

export interface Contents {
  format: FileFormat;
  metadata: Record<string, MetadataValue>;
  /** In the order of their bytes, unless they have a `position`. */
  entries: Entry[];
  /** A checkpoint's nesting and plain values, for `joinState`. */
  state?: unknown;
  /** Whether the tensors may be far larger than the file. */
  isCompressed?: boolean;
}

type ParsedEntry = [string, string, number[], number, number, number, boolean];
type Parsed = number | [metadata: [string, MetadataValue][], entries: ParsedEntry[]];

/** Calls a parser, and puts the file's name on its refusal. */
export function parsing<T>(source: Source, parse: () => T): T {
  try {
    return parse();
  } catch (thrown) {
    if (thrown instanceof WebAssembly.RuntimeError) throw trapError(thrown.message, thrown);
    const error = typedError(thrown);
    const isRefusal = error !== thrown && !(error instanceof OutOfMemoryError);
    throw isRefusal ? source.error((error as Error).message) : error;
  }
}

/** A JSON object from a file. `what` names it in an error. */
export function parseJson(source: Source, what: string, text: unknown): Record<string, unknown> {
  const excess = typeof text === "string" ? jsonExcess(text) : "no text";
  if (excess !== undefined) throw source.error(`${what} has ${excess}`);
  let cause: unknown;
  try {
    const value: unknown = JSON.parse(text as string);
    if (isPlainObject(value)) return value;
  } catch (error) {
    cause = error;
  }
  throw source.error(`${what} is corrupt`, cause);
}

/** A name from a file, for a message. */
export const quoted = (name: string): string => JSON.stringify(name.slice(0, 200));

export function requireDistinct(source: Source, what: string, names: readonly string[]): void {
  const seen = new Set<string>();
  for (const name of names) {
    if (seen.has(name)) throw source.error(`there are two ${what} named ${quoted(name)}`);
    seen.add(name);
  }
}

/** The header of a file that is no archive, whose first bytes have been read. */
export function* readHeader(source: Source, format: FileFormat, first: Uint8Array): Task<Contents> {
  let head = first;
  for (;;) {
    const parsed: Parsed = parsing(source, () => parsers().parseHeader(format, head, source.size));
    if (typeof parsed === "number") {
      head = yield* readBytes(source, 0, parsed, head);
      continue;
    }
    const [metadata, listed] = parsed;
    const entries = listed.map(([name, dtype, shape, offset, bytes, swap, columnMajor]) => {
      const isPacked = dtype.startsWith("float6_");
      return { name, dtype, shape, offset, bytes: isPacked ? (bytes / 3) * 4 : bytes, swap, columnMajor, isPacked };
    });
    requireDistinct(
      source,
      "metadata keys",
      metadata.map(([key]) => key),
    );
    return { format, metadata: Object.fromEntries(metadata), entries };
  }
}
