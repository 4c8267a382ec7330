// Files on disk, in Node, Bun and Deno. The browser build puts `host.browser.ts` in this file's place.
import * as fs from "node:fs";
import { FileError } from "../errors.js";
import { attempt, beside } from "./disk.js";
import { Source } from "./source.js";

export { writeAtomically } from "./disk.js";
export { writeShards } from "./shards.js";

export const hasFiles: boolean = true;

/** The path that a `file:` URL names. */
export function pathOf(url: URL | string): string {
  const { fileURLToPath }: typeof import("node:url") = require("node:url");
  return attempt(String(url), "opened", () => fileURLToPath(url));
}

class FileSource extends Source {
  readonly #descriptor: number;

  constructor(path: string) {
    // Opening a pipe would wait for its writer.
    const stats = fs.statSync(path);
    if (!stats.isFile())
      throw new FileError(`${path}: it is ${stats.isDirectory() ? "a folder, " : ""}not a regular file`);
    const descriptor = fs.openSync(path, "r");
    super(path, fs.fstatSync(descriptor).size);
    this.#descriptor = descriptor;
  }

  read(offset: number, into: Uint8Array): number {
    return attempt(this.label, "read", () => fs.readSync(this.#descriptor, into, 0, into.length, offset));
  }

  override sibling(name: string): Source {
    return openFile(beside(this.label, name));
  }

  override close(): void {
    fs.closeSync(this.#descriptor);
  }
}

export const openFile = (path: string): Source => attempt(path, "read", () => new FileSource(path));

/** Deflates one of the pieces that, joined, are a stream. */
export function deflate(piece: Uint8Array, isLast: boolean): Uint8Array {
  const { deflateRawSync, constants }: typeof import("node:zlib") = require("node:zlib");
  return deflateRawSync(piece, { finishFlush: isLast ? constants.Z_FINISH : constants.Z_SYNC_FLUSH });
}
