// Files on disk, in Node, Bun and Deno. The browser build puts `host.browser.ts` in this file's place.
import { attempt } from "./paths.js";

export { writeAtomically } from "./disk.js";
export { openFile } from "./file-source.js";
export { writeShards } from "./shards.js";

export const hasFiles: boolean = true;

/** The path that a `file:` URL names. */
export function pathOf(url: URL | string): string {
  const { fileURLToPath }: typeof import("node:url") = require("node:url");
  return attempt(String(url), "opened", () => fileURLToPath(url));
}

/** Deflates one of the pieces that, joined, are a stream. */
export function deflate(piece: Uint8Array, isLast: boolean): Uint8Array {
  const { deflateRawSync, constants }: typeof import("node:zlib") = require("node:zlib");
  return deflateRawSync(piece, { finishFlush: isLast ? constants.Z_FINISH : constants.Z_SYNC_FLUSH });
}
