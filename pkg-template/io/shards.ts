// Writes tensors as shards beside an index, in Hugging Face's layout. Only Node, Bun and Deno load this.
import * as fs from "node:fs";
import { dirname } from "node:path";
import { attempt, beside, writeAtomically } from "./disk.js";
import { MAX_HEADER_BYTES, readableJson, requireReadable } from "./limits.js";
import { writeNotes } from "./notes.js";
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

function removeBeside(path: string, names: readonly string[]): void {
  for (const name of names)
    attempt(beside(path, name), "removed", () => fs.rmSync(beside(path, name), { force: true }));
}

/** Deletes the shards of a stem that its index does not name, which a killed save left, and gives the others. */
function sweepShards(path: string, stem: string): string[] {
  const isShard = (name: string): boolean => /^(~\d+)?-\d{5,}-of-\d{5,}\.safetensors$/.test(name.slice(stem.length));
  const all = fs.readdirSync(dirname(path)).filter((name) => name.startsWith(stem) && isShard(name));
  if (all.length === 0) return all;
  let named: Set<unknown>;
  try {
    named = new Set(fs.existsSync(path) ? Object.values(JSON.parse(fs.readFileSync(path, "utf8")).weight_map) : []);
  } catch {
    return all;
  }
  // Without an index, shards of the plain name may be someone's only copy, so they stay until the save is done.
  const stays = (name: string): boolean => named.has(name) || (named.size === 0 && name[stem.length] === "-");
  removeBeside(
    path,
    all.filter((name) => !stays(name)),
  );
  return all.filter(stays);
}

/**
 * The new shards take names that no file has, and the index is replaced last. So until then the old index and its
 * shards stay whole. Their names start with `stem`.
 */
export function writeShards(
  path: string,
  stem: string,
  tensors: Named,
  state: unknown,
  { metadata = {}, maxShardBytes = DEFAULT_SHARD_BYTES }: SaveOptions,
  writeShard: (shard: Named, write: Write) => void,
): void {
  const shards = divide(tensors, maxShardBytes);
  const old = attempt(path, "written", () => sweepShards(path, stem));
  let prefix = `${stem}-`;
  for (let turn = 1; old.some((name) => name.startsWith(prefix)); turn++) prefix = `${stem}~${turn}-`;
  const digits = (number: number): string => String(number).padStart(5, "0");
  const names = shards.map((_, at) => `${prefix}${digits(at + 1)}-of-${digits(shards.length)}.safetensors`);

  const total = tensors.reduce((sum, [, tensor]) => sum + tensor._layout.bytes, 0);
  const index = {
    metadata: { total_size: total, ...(shards.length === 0 ? metadata : {}), ...writeNotes({ state }) },
    weight_map: Object.fromEntries(shards.flatMap((shard, at) => shard.map(([name]) => [name, names[at]]))),
  };
  const text = Buffer.from(`${readableJson(index, 2)}\n`);
  requireReadable("bytes of index", text.length, MAX_HEADER_BYTES);
  try {
    for (const [at, shard] of shards.entries()) {
      writeAtomically(beside(path, names[at]), (write) => writeShard(shard, write));
    }
    writeAtomically(path, (write) => write(text));
  } catch (error) {
    removeBeside(path, names);
    throw error;
  }
  removeBeside(path, old);
}
