// Files on disk, in Node, Bun and Deno. The browser build puts `host.browser.ts` in this file's place.
import * as fs from "node:fs";
import { dirname, join } from "node:path";
import { FileError } from "../errors.js";
import { Source } from "./source.js";

export const hasFiles: boolean = true;

/** Runs calls to the file system, and turns their errors into ours. */
function attempt<T>(path: string, verb: string, action: () => T): T {
  try {
    return action();
  } catch (cause) {
    if (!(cause instanceof Error) || !("code" in cause)) throw cause;
    throw new FileError(`${path}: cannot be ${verb}: ${cause.message}`, undefined, { cause });
  }
}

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

/** The path of another file in a file's folder. */
export const beside = (path: string, name: string): string => join(dirname(path), name);

/** The names of the files in a file's folder. */
export const namesBeside = (path: string): string[] => attempt(path, "written", () => fs.readdirSync(dirname(path)));

export const removeFile = (path: string): void => attempt(path, "removed", () => fs.rmSync(path, { force: true }));

/** Makes a rename outlast a power cut, where the system can. */
function syncFolder(folder: string): void {
  let descriptor: number | undefined;
  try {
    descriptor = fs.openSync(folder, "r");
    fs.fsyncSync(descriptor);
  } catch {
    // Windows cannot open a folder, and some file systems cannot sync one.
  }
  if (descriptor !== undefined) fs.closeSync(descriptor);
}

/** Writes a file under another name, and renames it once it is on the disk, so `path` is at every moment whole. */
export function writeAtomically(path: string, produce: (write: (bytes: Uint8Array) => void) => void): void {
  attempt(path, "written", () => {
    const existing = fs.existsSync(path) ? fs.statSync(path) : undefined;
    if (existing?.isFile() === false) throw new FileError(`${path}: it exists, and is not a regular file`);
    const target = existing === undefined ? path : fs.realpathSync(path);
    const temporary = beside(target, `.margay-${process.pid}-${Math.random().toString(36).slice(2)}.tmp`);
    const descriptor = fs.openSync(temporary, "wx");
    try {
      try {
        if (existing !== undefined) fs.fchmodSync(descriptor, existing.mode & 0o777);
        produce((bytes) => {
          for (let at = 0; at < bytes.length; ) at += fs.writeSync(descriptor, bytes, at, bytes.length - at);
        });
        fs.fsyncSync(descriptor);
      } finally {
        fs.closeSync(descriptor);
      }
      fs.renameSync(temporary, target);
    } catch (error) {
      fs.rmSync(temporary, { force: true });
      throw error;
    }
    syncFolder(dirname(target));
  });
}

/** Deflates one of the pieces that, joined, are a stream. */
export function deflate(piece: Uint8Array, isLast: boolean): Uint8Array {
  const { deflateRawSync, constants }: typeof import("node:zlib") = require("node:zlib");
  return deflateRawSync(piece, { finishFlush: isLast ? constants.Z_FINISH : constants.Z_SYNC_FLUSH });
}
