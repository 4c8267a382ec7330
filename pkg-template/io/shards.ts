// Writes tensors as shards beside an index, in Hugging Face's layout. Only Node, Bun and Deno load this.
import * as fs from "node:fs";
import { Draft, destinationOf, type Produce } from "./disk.js";
import { MAX_HEADER_BYTES, readableJson, requireReadable } from "./limits.js";
import { writeNotes } from "./notes.js";
import { removeShards, shardsNamedBy } from "./old-shards.js";
import { attempt, beside, ifPossible } from "./paths.js";
import { uniqueToken } from "./temporary.js";
import type { SaveOptions } from "./types.js";
import type { Named, Write } from "./writers.js";

const DEFAULT_SHARD_BYTES = 5e9;

function divide(tensors: Named, maxShardBytes: number): Named[] {
  const shards: Named[number][][] = [];
  let filled = 0;
  for (const named of tensors) {
    const { bytes } = named[1]._layout;
    if (shards.length === 0 || filled + bytes > maxShardBytes) {
      shards.push([]);
      filled = 0;
    }
    shards[shards.length - 1].push(named);
    filled += bytes;
  }
  return shards;
}

/** The folder may hold a million files of data, so only those are opened whose names suit a copy of an index. */
const mayBeIndex = (name: string): boolean => /json|index|^[^.]*$/i.test(name);

/**
 * Writes every file under a temporary name. Then the shards take their names, and the index last, so until then the old
 * index and its shards stay whole. If the save is killed, the sweep finds the shards that it left by two temporary files:
 * the new index, and a list of the old shards.
 */
function replaceAll(path: string, index: Produce, shards: ReadonlyMap<string, Produce>): void {
  const destination = destinationOf(path);
  const pathOf = (name: string): string => beside(destination.path, name);
  const oldShards = (): string[] => ifPossible(() => shardsNamedBy(destination.path)) ?? [];
  const [model] = oldShards();
  const like = (model === undefined ? undefined : ifPossible(() => fs.statSync(pathOf(model)))) ?? destination.like;
  const drafts = [...shards.keys()].map((name) => new Draft({ path: pathOf(name), like }));
  const [newIndex, oldList] = [new Draft(destination), new Draft(destination)];
  let replaced: string[];
  try {
    for (const [at, produce] of [...shards.values()].entries()) drafts[at].write(produce);
    newIndex.write(index);
    for (const draft of drafts) draft.commit();
    // Read only now, as another process may have saved here meanwhile.
    replaced = oldShards();
    if (replaced.length > 0) oldList.write((write) => write(Buffer.from(JSON.stringify({ weight_map: replaced }))));
    newIndex.commit();
  } catch (error) {
    for (const name of shards.keys()) ifPossible(() => fs.unlinkSync(pathOf(name)));
    for (const draft of [...drafts, newIndex, oldList]) draft.discard();
    throw error;
  }
  removeShards(destination.path, replaced, mayBeIndex);
  oldList.discard();
}

/** No two saves give a shard the same name, so an index finds the shards of its own save or none. Each starts with `stem`. */
export function writeShards(
  path: string,
  stem: string,
  tensors: Named,
  state: unknown,
  { metadata = {}, maxShardBytes = DEFAULT_SHARD_BYTES }: SaveOptions,
  writeShard: (shard: Named, write: Write) => void,
): void {
  const shards = divide(tensors, maxShardBytes);
  const prefix = `${stem}~${uniqueToken()}-`;
  const digits = (number: number): string => String(number).padStart(5, "0");
  const names = shards.map((_, at) => `${prefix}${digits(at + 1)}-of-${digits(shards.length)}.safetensors`);

  const total = tensors.reduce((sum, [, tensor]) => sum + tensor._layout.bytes, 0);
  const index = {
    metadata: { total_size: total, ...(shards.length === 0 ? metadata : {}), ...writeNotes({ state }) },
    weight_map: Object.fromEntries(shards.flatMap((shard, at) => shard.map(([name]) => [name, names[at]]))),
  };
  const text = Buffer.from(`${readableJson(index, 2)}\n`);
  requireReadable("bytes of index", text.length, MAX_HEADER_BYTES);
  const files = new Map(shards.map((shard, at): [string, Produce] => [names[at], (write) => writeShard(shard, write)]));
  attempt(path, "written", () => replaceAll(path, (write) => write(text), files));
}
