// Finds what a file holds: it tells the format by content, and follows the index of a sharded model.
import { isPlainObject } from "../api/tree.js";
import { readArchive } from "./archive.js";
import {
  type Contents,
  type Entry,
  endOf,
  parseJson,
  parsing,
  quoted,
  readHeader,
  requireDistinct,
} from "./headers.js";
import { MAX_ARCHIVE_BYTES, MAX_HEADER_BYTES, MAX_NAME_BYTES } from "./limits.js";
import { takeNotes } from "./notes.js";
import { parsers } from "./parsers/index.js";
import { readTorchLegacy } from "./pytorch/containers.js";
import { readBytes, type Source, type Task } from "./source.js";
import type { FileFormat, FileHeader, MetadataValue, StoredTensor } from "./types.js";

const SNIFF_BYTES = 512;

interface Index {
  metadata: Record<string, MetadataValue>;
  /** The names of the tensors in each shard. */
  shards: Map<string, Set<string>>;
}

/** What a walk over a file, or over an index and its shards, reports. */
export interface Visitor {
  maxBytes?: number | undefined;
  onIndex?(metadata: Index["metadata"]): void;
  onFile(source: Source, contents: Contents): Task<void> | undefined;
  /** The file that is being read has changed. */
  onOpen?(source: Source): void;
}

export const storedTensor = ({ dtype, shape, bytes }: StoredTensor): StoredTensor => ({
  dtype,
  shape: [...shape],
  bytes,
});

export function headerOf({ format, metadata, entries }: Contents): FileHeader {
  return { format, metadata, tensors: Object.fromEntries(entries.map((entry) => [entry.name, storedTensor(entry)])) };
}

/** An index comes from a stranger, so it may name only files under its own folder. */
const isShardName = (name: unknown): name is string =>
  typeof name === "string" &&
  name.length <= MAX_NAME_BYTES &&
  name.split("/").every((part) => /^(?![. ]*$)[^\\:\0\p{Surrogate}]+$/u.test(part));

function* readIndex(source: Source, first: Uint8Array): Task<Index> {
  let bytes = first;
  while (bytes.length < source.size) {
    if (bytes.length > MAX_HEADER_BYTES || (source.size > MAX_HEADER_BYTES && source.size < Infinity)) {
      throw source.error(`the file is JSON, and past the limit of ${MAX_HEADER_BYTES} bytes for an index`);
    }
    bytes = yield* readBytes(source, 0, Math.min(8 * bytes.length, MAX_HEADER_BYTES + 1), bytes);
  }
  const text = new TextDecoder().decode(bytes);
  const index = parseJson(source, "the file starts as the index of a sharded model does, but its JSON", text);
  if (!isPlainObject(index.weight_map)) {
    throw source.error(`the file is JSON with no weight_map, not weights or their index: ${quoted(text)}`);
  }
  const shards = new Map<string, Set<string>>();
  for (const [name, shard] of Object.entries(index.weight_map)) {
    if (!isShardName(shard)) throw source.error(`the shard of ${quoted(name)} is not a file in the index's folder`);
    shards.set(shard, (shards.get(shard) ?? new Set<string>()).add(name));
  }
  return { metadata: isPlainObject(index.metadata) ? (index.metadata as Index["metadata"]) : {}, shards };
}

function* sniff(source: Source): Task<[format: FileFormat | "index", first: Uint8Array]> {
  const first = yield* readBytes(source, 0, SNIFF_BYTES);
  return [parsing(source, () => parsers().detectFormat(first)), first];
}

function* readContents(
  source: Source,
  format: FileFormat,
  first: Uint8Array,
  { maxBytes = MAX_ARCHIVE_BYTES }: Visitor,
): Task<Contents> {
  const contents = yield* format === "npz"
    ? readArchive(source, maxBytes)
    : format === "pytorch"
      ? readTorchLegacy(source, first)
      : readHeader(source, format, first);
  const requireDistinctNames = (): void =>
    requireDistinct(
      source,
      "tensors",
      contents.entries.map(({ name }) => name),
    );
  requireDistinctNames();
  if (format !== "safetensors") return contents;
  const { length } = contents.entries;
  contents.state = takeNotes(source, contents);
  if (contents.entries.length > length) requireDistinctNames();
  return contents;
}

/** Shows the visitor a file's tensors, and then checks what could not be known of the file before they were read. */
function* visitFile(source: Source, contents: Contents, entries: Entry[], visitor: Visitor): Task<void> {
  yield* visitor.onFile(source, { ...contents, entries }) ?? [];
  source.requireUnchanged();
  // A stream of unknown length that gained bytes on its way has given shifted elements. Its parser had no size to go by.
  const last = contents.entries.at(-1);
  if (contents.format !== "safetensors" || last === undefined || source.size < Infinity) return;
  const end = endOf(last);
  if (source.progress()[0] >= end && (yield* readBytes(source, end, 1)).length > 0)
    throw source.error("more bytes follow the last tensor");
}

function* visitShard(source: Source, names: ReadonlySet<string>, visitor: Visitor): Task<void> {
  visitor.onOpen?.(source);
  const [format, first] = yield* sniff(source);
  const contents = format === "index" ? undefined : yield* readContents(source, format, first, visitor);
  if (contents?.format !== "safetensors" && contents?.format !== "pytorch")
    throw source.error(`a shard must be safetensors or from torch.save, not ${contents?.format ?? "JSON"}`);
  // The index decides where a tensor comes from, so a copy in another shard is passed over. It does not list the
  // further names of a tied weight, as other readers would look for their bytes.
  const isListed = ({ name, view }: Entry): boolean =>
    names.has(contents.format === "safetensors" ? (view?.whole.name ?? name) : name);
  const entries = contents.entries.filter(isListed);
  const found = new Set(entries.map(({ name }) => name));
  const missing = [...names].find((name) => !found.has(name));
  if (missing !== undefined) throw source.error(`the index puts tensor ${quoted(missing)} here, but it is missing`);
  yield* visitFile(source, contents, entries, visitor);
}

/** Shows the visitor a file, or each shard of an index, and returns the checkpoint's state if there is one. */
export function* visitFiles(source: Source, visitor: Visitor): Task<unknown> {
  const [format, first] = yield* sniff(source);
  if (format !== "index") {
    const contents = yield* readContents(source, format, first, visitor);
    yield* visitFile(source, contents, contents.entries, visitor);
    return contents.state;
  }
  const { metadata, shards } = yield* readIndex(source, first);
  const openers = source.shards([...shards.keys()]);
  source.requireUnchanged();
  const state = takeNotes(source, { metadata, entries: [] });
  visitor.onIndex?.(metadata);
  for (const [at, names] of [...shards.values()].entries()) {
    const shard = openers[at]();
    try {
      yield* visitShard(shard, names, visitor);
    } finally {
      shard.close();
    }
  }
  return state;
}
