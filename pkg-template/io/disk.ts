// Writes files so that a crash at any moment leaves the previous one whole. Only Node, Bun and Deno load this.
import * as fs from "node:fs";
import { dirname, join, resolve } from "node:path";
import { FileError } from "../errors.js";
import { isError } from "../realms.js";

/** Runs calls to the file system, and turns their errors into ours. */
export function attempt<T>(path: string, verb: string, action: () => T): T {
  try {
    return action();
  } catch (cause) {
    if (!isError(cause) || !("code" in cause)) throw cause;
    throw new FileError(`${path}: cannot be ${verb}: ${cause.message}`, undefined, { cause });
  }
}

/** The path of another file in a file's folder. */
export const beside = (path: string, name: string): string => join(dirname(path), name);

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

/** In a container, a restarted process often has the number that the killed one had. */
function isAnotherProcess(pid: number): boolean {
  try {
    return pid !== process.pid && process.kill(pid, 0);
  } catch (error) {
    return (error as NodeJS.ErrnoException).code !== "ESRCH";
  }
}

const swept = new Set<string>();

/** Deletes the temporary files that killed processes left. Once is enough, and a folder may hold a million files. */
function sweep(folder: string): void {
  if (swept.has(folder)) return;
  swept.add(folder);
  try {
    for (const name of fs.readdirSync(folder)) {
      const pid = /^\.margay-(\d+)-[a-z\d]*\.tmp$/.exec(name)?.[1];
      if (pid !== undefined && !isAnotherProcess(Number(pid))) fs.rmSync(join(folder, name), { force: true });
    }
  } catch {
    // The folder may be unreadable, or the file another user's. Neither stops a save.
  }
}

type Produce = (write: (bytes: Uint8Array) => void) => void;

function replace(target: string, mode: number | undefined, produce: Produce): void {
  const temporary = beside(target, `.margay-${process.pid}-${Math.random().toString(36).slice(2)}.tmp`);
  const descriptor = fs.openSync(temporary, "wx");
  try {
    try {
      if (mode !== undefined) fs.fchmodSync(descriptor, mode & 0o777);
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
}

const MOST_TRIES = 5;

/** Writes a file under another name, and renames it once it is on the disk, so `path` is at every moment whole. */
export function writeAtomically(path: string, produce: Produce): void {
  attempt(path, "written", () => {
    const existing = fs.existsSync(path) ? fs.statSync(path) : undefined;
    if (existing?.isFile() === false) throw new FileError(`${path}: it exists, and is not a regular file`);
    const target = existing === undefined ? resolve(path) : fs.realpathSync(path);
    sweep(dirname(target));
    for (let tries = 1; ; tries++) {
      try {
        replace(target, existing?.mode, produce);
        return syncFolder(dirname(target));
      } catch (error) {
        // Another thread, or a process on another machine, may have swept the temporary file away.
        const { code } = error as NodeJS.ErrnoException;
        if ((code !== "ENOENT" && code !== "ESTALE") || tries === MOST_TRIES) throw error;
      }
    }
  });
}
