// Reads a file on disk, and notices if another program changes it meanwhile. Only Node, Bun and Deno load this.
import * as fs from "node:fs";
import { FileError } from "../errors.js";
import { attempt, beside, followLinks, ifPossible, sleep } from "./paths.js";
import { Source } from "./source.js";

/** A file's times advance in steps of up to this many milliseconds, so two writes within one step look alike. */
const CLOCK_STEP_MS = 16;

const CHANGED = "the file changed while it was being read; load it again";

const isSameVersion = (a: fs.Stats, b: fs.Stats): boolean =>
  a.ino === b.ino && a.size === b.size && a.mtimeMs === b.mtimeMs;

function requireRegular(path: string): fs.Stats {
  const stats = fs.statSync(path);
  if (stats.isFile()) return stats;
  throw new FileError(`${path}: it is ${stats.isDirectory() ? "a folder, " : ""}not a regular file`);
}

class FileSource extends Source {
  readonly #descriptor: number;
  readonly #version: fs.Stats;

  constructor(path: string) {
    // Opening a pipe would wait for its writer.
    requireRegular(path);
    const descriptor = fs.openSync(path, "r");
    const version = fs.fstatSync(descriptor);
    super(path, version.size);
    this.#descriptor = descriptor;
    this.#version = version;
    // From the next step on, any write changes the times.
    const age = Date.now() - version.ctimeMs;
    if (Math.abs(age) < CLOCK_STEP_MS) sleep(CLOCK_STEP_MS - age);
  }

  read(offset: number, into: Uint8Array): number {
    return attempt(this.label, "read", () => fs.readSync(this.#descriptor, into, 0, into.length, offset));
  }

  /** Whether the path still leads to the version that was opened. */
  #isCurrent(): boolean {
    return ifPossible(() => isSameVersion(fs.statSync(this.label), this.#version)) === true;
  }

  override requireUnchanged(): void {
    const [before, now] = [this.#version, attempt(this.label, "read", () => fs.fstatSync(this.#descriptor))];
    // `cp -p` may set the same mtime again, but cannot set the ctime. A rename, a link or a chmod also moves that one.
    const isExplained = (): boolean => now.nlink !== before.nlink || now.mode !== before.mode || !this.#isCurrent();
    if (!isSameVersion(now, before) || (now.ctimeMs !== before.ctimeMs && !isExplained())) throw this.error(CHANGED);
  }

  /** A linked index has its shards beside the link, as in Hugging Face's cache, or else beside what it leads to. */
  #pathOfShard(name: string): string {
    const path = beside(this.label, name);
    return fs.existsSync(path) ? path : beside(followLinks(this.label), name);
  }

  /** It notes each shard's version now, as other writers reuse names. To open them all could run out of descriptors. */
  override shards(names: readonly string[]): (() => Source)[] {
    const openers = names.map((name) => {
      const path = attempt(this.label, "read", () => this.#pathOfShard(name));
      const noted = attempt(path, "read", () => requireRegular(path));
      return (): Source => {
        const shard = attempt(path, "read", () => new FileSource(path));
        if (isSameVersion(shard.#version, noted) && shard.#version.ctimeMs === noted.ctimeMs) return shard;
        shard.close();
        throw shard.error(CHANGED);
      };
    });
    if (!this.#isCurrent()) throw this.error(CHANGED);
    return openers;
  }

  override close(): void {
    fs.closeSync(this.#descriptor);
  }
}

export const openFile = (path: string): Source => attempt(path, "read", () => new FileSource(path));
