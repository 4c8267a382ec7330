// Writes files so that a crash at any moment leaves the previous one whole. Only Node, Bun and Deno load this.
// `write-file-atomic` and `atomically` take a file as one buffer, which would hold a model twice and cap its size.
import * as fs from "node:fs";
import { dirname } from "node:path";
import { FileError } from "../errors.js";
import { attempt, codeOf, followLinks, ifPossible, patiently, withFile } from "./paths.js";
import { temporaryBeside } from "./temporary.js";

export type Produce = (write: (bytes: Uint8Array) => void) => void;

/** Node's permission model disables the calls that change a file by its descriptor, `fsync` among them. */
const isRestricted = (): boolean => "permission" in process;

function fill(descriptor: number, produce: Produce): void {
  produce((bytes) => {
    for (let at = 0; at < bytes.length; ) at += fs.writeSync(descriptor, bytes, at, bytes.length - at);
  });
}

/** Only root may give a file away, others may set a group of their own, and some file systems have no modes. */
function copyAccess(path: string, descriptor: number, { uid, gid, mode }: fs.Stats): void {
  for (const owner of [-1, uid]) {
    ifPossible(() => (isRestricted() ? fs.chownSync(path, owner, gid) : fs.fchownSync(descriptor, owner, gid)));
  }
  ifPossible(() => (isRestricted() ? fs.chmodSync(path, mode & 0o7777) : fs.fchmodSync(descriptor, mode & 0o7777)));
}

function flush(descriptor: number): void {
  try {
    if (!isRestricted()) fs.fsyncSync(descriptor);
  } catch (error) {
    // These mean that the file system has no such call.
    if (!/^(EINVAL|ENOSYS|ENOTSUP)$/.test(codeOf(error) ?? "")) throw error;
  }
}

/** A path to write, with the mode and the owner that the file there is to have. */
export interface Destination {
  /** It names no symbolic link. */
  readonly path: string;
  readonly like: fs.Stats | undefined;
}

/** Where `writeFileSync` would write. It opens a file that exists, without a change, so that the system can refuse. */
export function destinationOf(path: string): Destination {
  const like = fs.statSync(path, { throwIfNoEntry: false });
  if (like?.isFile() === false) throw new FileError(`${path}: it exists, and is not a regular file`);
  if (like !== undefined) fs.closeSync(patiently(() => fs.openSync(path, fs.constants.O_WRONLY)));
  return { path: followLinks(path), like };
}

/** Makes renames in a file's folder outlast a power cut. Windows cannot open a folder. */
const syncFolderOf = (path: string): void => ifPossible(() => withFile(fs.openSync(dirname(path), "r"), flush));

/** A file that is written under a temporary name, and takes its own once it is whole and on the disk. */
export class Draft {
  readonly #destination: Destination;
  readonly #temporary: string;

  constructor(destination: Destination) {
    this.#destination = destination;
    this.#temporary = temporaryBeside(destination.path);
  }

  write(produce: Produce): void {
    const { like } = this.#destination;
    const { O_WRONLY, O_CREAT, O_EXCL, O_SYNC } = fs.constants;
    const flags = O_WRONLY | O_CREAT | O_EXCL | (isRestricted() ? O_SYNC : 0);
    // Nobody else may open the new version of a file before it has the old one's mode.
    const descriptor = this.#replacing(() => fs.openSync(this.#temporary, flags, like === undefined ? 0o666 : 0o600));
    withFile(descriptor, () => {
      fill(descriptor, produce);
      if (like !== undefined) copyAccess(this.#temporary, descriptor, like);
      flush(descriptor);
    });
  }

  commit(): void {
    this.#replacing(() => patiently(() => fs.renameSync(this.#temporary, this.#destination.path)));
    syncFolderOf(this.#destination.path);
  }

  discard(): void {
    ifPossible(() => patiently(() => fs.unlinkSync(this.#temporary)));
  }

  /** A file may be writable where its folder is not, or be a mount of its own. To write into it would risk its content. */
  #replacing<T>(action: () => T): T {
    try {
      return action();
    } catch (cause) {
      const { path, like } = this.#destination;
      if (like === undefined || !/^(EACCES|EPERM|EBUSY|EROFS|ERR_ACCESS_DENIED)$/.test(codeOf(cause) ?? ""))
        throw cause;
      const remedy = "to overwrite it in place, call writeFileSync with the bytes that save gives without a path";
      const message = `${path}: cannot be replaced in one step: ${(cause as Error).message}; ${remedy}`;
      throw new FileError(message, undefined, { cause });
    }
  }
}

/** Writes what `writeFileSync` would, but `path` is at every moment the old file or the whole new one. */
export function writeAtomically(path: string, produce: Produce): void {
  attempt(path, "written", () => {
    const found = fs.statSync(path, { throwIfNoEntry: false });
    // A device or a pipe has no content to lose, and must stay what it is.
    if (found !== undefined && !found.isFile() && !found.isDirectory())
      return withFile(fs.openSync(path, "w"), (descriptor) => fill(descriptor, produce));
    const draft = new Draft(destinationOf(path));
    try {
      draft.write(produce);
      draft.commit();
    } catch (error) {
      draft.discard();
      throw error;
    }
  });
}
