// Deletes shards that no index needs any more. Only Node, Bun and Deno load this.
import * as fs from "node:fs";
import { dirname } from "node:path";
import { MAX_HEADER_BYTES } from "./limits.js";
import { beside, codeOf, ifPossible, patiently, withFile } from "./paths.js";

/** An index may also name files that have a use of their own, or that lie in another folder. */
const isShardName = (name: unknown): name is string =>
  typeof name === "string" && /^[^\\/]*-\d{5,}-of-\d{5,}\.safetensors$/.test(name);

/** The shards that a file names, if it is an index. Of any other file it reads only the start. */
export function shardsNamedBy(path: string): string[] {
  const stats = fs.statSync(path);
  if (!stats.isFile() || stats.size > MAX_HEADER_BYTES) return [];
  const start = Buffer.alloc(64);
  withFile(fs.openSync(path, "r"), (descriptor) => fs.readSync(descriptor, start, 0, start.length, 0));
  if (!/^\s*\{\s*"(metadata|weight_map)"/.test(start.toString())) return [];
  const text = fs.readFileSync(path, "utf8");
  return [...new Set(ifPossible(() => Object.values(JSON.parse(text).weight_map)))].filter(isShardName);
}

/** The shards that the indexes in a file's folder name. It throws if one that is called an index cannot be read. */
function shardsInUse(neighbour: string, mayBeIndex: (name: string) => boolean): Set<string> {
  const namedBy = (name: string): string[] => {
    try {
      return shardsNamedBy(beside(neighbour, name));
    } catch (error) {
      if (/index/i.test(name) && codeOf(error) !== "ENOENT") throw error;
      return [];
    }
  };
  return new Set(fs.readdirSync(dirname(neighbour)).filter(mayBeIndex).flatMap(namedBy));
}

/** Deletes shards beside a file, but for those that are read-only or that an index there still names. It never throws. */
export function removeShards(neighbour: string, names: readonly string[], mayBeIndex: (name: string) => boolean): void {
  const inUse = names.length === 0 ? undefined : ifPossible(() => shardsInUse(neighbour, mayBeIndex));
  if (inUse === undefined) return;
  for (const path of names.filter((name) => !inUse.has(name)).map((name) => beside(neighbour, name))) {
    ifPossible(() => (fs.statSync(path).mode & 0o222) !== 0 && patiently(() => fs.unlinkSync(path)));
  }
}
