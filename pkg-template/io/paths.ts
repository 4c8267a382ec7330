// Paths as the system resolves them, and ways to call it. Only Node, Bun and Deno load this.
import * as fs from "node:fs";
import { dirname, isAbsolute, parse, sep } from "node:path";
import { FileError } from "../errors.js";

/** The code of a system error, such as `"ENOENT"`. Under a test runner the error may be of another realm. */
export const codeOf = (error: unknown): string | undefined => (error as NodeJS.ErrnoException | null)?.code;

/** Runs calls to the file system, and turns their errors into ours. */
export function attempt<T>(path: string, verb: string, action: () => T): T {
  try {
    return action();
  } catch (cause) {
    if (codeOf(cause) === undefined) throw cause;
    throw new FileError(`${path}: cannot be ${verb}: ${(cause as Error).message}`, undefined, { cause });
  }
}

/** Runs calls to the file system whose failure stops nothing, such as those that tidy up. */
export function ifPossible<T>(action: () => T): T | undefined {
  try {
    return action();
  } catch {
    return undefined;
  }
}

/** The path of another file in a file's folder. `join` would cancel `link/..`, where the system follows the link first. */
export function beside(path: string, name: string): string {
  const { root, dir } = parse(path);
  return dir === root ? root + name : dir + sep + name;
}

/** Linux's limit. */
const MOST_LINKS = 40;

/** Where a path leads if it names a symbolic link, whether or not a file is there yet. */
export function followLinks(path: string): string {
  let target = path;
  for (let links = 0; fs.lstatSync(target, { throwIfNoEntry: false })?.isSymbolicLink(); links++) {
    if (links === MOST_LINKS) throw new FileError(`${path}: it leads through too many symbolic links`);
    const next = fs.readlinkSync(target);
    target = isAbsolute(next) ? next : fs.realpathSync.native(dirname(target)) + sep + next;
  }
  return target;
}

/** Blocks this thread. */
export function sleep(ms: number): void {
  Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, ms);
}

const LONGEST_PAUSE_MS = 1024;

/** On Windows a virus scanner, an indexer or a reader may hold a file for a moment. This waits for two seconds in all. */
export function patiently<T>(action: () => T): T {
  for (let pause = 1; ; pause *= 2) {
    try {
      return action();
    } catch (error) {
      const mayPass = process.platform === "win32" && /^(EPERM|EACCES|EBUSY)$/.test(codeOf(error) ?? "");
      if (!mayPass || pause > LONGEST_PAUSE_MS) throw error;
      sleep(pause);
    }
  }
}

/** Closes the file afterwards. */
export function withFile<T>(descriptor: number, use: (descriptor: number) => T): T {
  try {
    return use(descriptor);
  } finally {
    fs.closeSync(descriptor);
  }
}
