// Node, Bun and Deno: the environment, the disk, and a cache on it. The browser build takes `host.browser.ts`.
import { createHash, randomUUID } from "node:crypto";
import { constants, fstatSync, statSync } from "node:fs";
import { type FileHandle, mkdir, open, readdir, readFile, rename, rm, writeFile } from "node:fs/promises";
import { homedir } from "node:os";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { cacheFolder } from "../../runtime/host.js";
import type { CacheEntry, Draft, Stored } from "./types.js";

export { setImmediate as nextTask } from "node:timers/promises";
export { send } from "./http.js";

export const variable = (name: string): string | undefined => process.env[name] || undefined;

export const homeFolder = (): string => homedir();

/** What relative URLs start from. */
export const baseUrl = (): string | undefined => undefined;

/** What is on the disk at a path or a `file:` URL. */
export function findLocal(place: string): { path: string; isFolder: boolean } | undefined {
  try {
    const path = place.startsWith("file:") ? fileURLToPath(place) : place;
    return { path, isFolder: statSync(path).isDirectory() };
  } catch {
    return undefined;
  }
}

export const readBytes = (file: Stored): Promise<Uint8Array | ArrayBuffer> =>
  typeof file === "string" ? readFile(file) : file.arrayBuffer();

export const sizeOf = (file: Stored): number => (typeof file === "string" ? statSync(file).size : file.size);

async function sha256(file: FileHandle): Promise<string> {
  const [hash, buffer] = [createHash("sha256"), new Uint8Array(1 << 20)];
  for (let at = 0; ; ) {
    const { bytesRead } = await file.read(buffer, 0, buffer.length, at);
    if (bytesRead === 0) return hash.digest("hex");
    hash.update(buffer.subarray(0, bytesRead));
    at += bytesRead;
  }
}

/** Redraws one line on a terminal, or with `""` clears it. */
export function showStatus(line: string): void {
  if (process.stderr.isTTY) process.stderr.write(`\r${line}\x1b[K`);
}

/**
 * Each write names its offset, and a draft's name holds its version. So processes that download one file at the same
 * time write the same bytes to the same places, and need no lock.
 */
async function openDraft(target: string, version: string | undefined, isHeld = false): Promise<Draft> {
  const path = `${target}.${version === undefined || isHeld ? `${randomUUID()}.tmp` : `${Buffer.from(version).toString("hex")}.part`}`;
  const file = await open(path, constants.O_RDWR | constants.O_CREAT);
  const draft = {
    version,
    size: (await file.stat()).size,
    async append(chunk: Uint8Array) {
      const start = draft.size;
      draft.size += chunk.length;
      // Bytes that another process has written stay untouched, as it may have finished, and be reading the file.
      for (let at = Math.max(start, fstatSync(file.fd).size); at < draft.size; ) {
        at += (await file.write(chunk, at - start, draft.size - at, at)).bytesWritten;
      }
    },
    async finish(digest: string | undefined) {
      if (digest !== undefined && (await sha256(file)) !== digest) return undefined;
      await file.close();
      if (isHeld) return path;
      // Another process may have finished it first. A third may then have begun a new draft under this name.
      if (findLocal(target) === undefined) {
        await rename(path, target).catch((error) => findLocal(target) ?? Promise.reject(error));
      }
      await rm(path, { force: true });
      return target;
    },
    async close(discard: boolean) {
      await file.close();
      if (discard) await rm(path, { force: true });
    },
  };
  return draft;
}

/** A draft that cannot be resumed, and has not grown for a day, belonged to a process that was killed. */
const ABANDONED_MS = 86_400_000;

const asName = (text: string, length: number): string => text.replace(/[^\w.-]+/g, "--").slice(-length);

export async function cacheEntryFor(url: URL, cacheDir: string | undefined): Promise<CacheEntry> {
  const root = cacheDir ?? cacheFolder();
  const [, above, last] = /^(.*)\/(.*)$/.exec(url.pathname) as string[];
  const folder = join(root, `${asName(url.hostname, 60)}--${url.port}${asName(above, 160)}`.replace("----", "--"));
  const name = `${createHash("sha256").update(url.href).digest("hex").slice(0, 12)}-${asName(last, 50)}`;
  const [target, absent] = [join(folder, name), join(folder, `${name}.absent`)];
  const entries = async () => (await readdir(folder).catch(() => [])).filter((entry) => entry.startsWith(name));
  return {
    find: async () => (findLocal(target) ? target : findLocal(absent) ? null : undefined),
    async resume() {
      const part = (await entries()).find((entry) => entry.endsWith(".part"))?.slice(name.length + 1, -5);
      return part === undefined ? undefined : openDraft(target, Buffer.from(part, "hex").toString());
    },
    async begin(version, isHeld) {
      await mkdir(folder, { recursive: true });
      for (const entry of await entries()) {
        const path = join(folder, entry);
        const written = statSync(path, { throwIfNoEntry: false })?.mtimeMs ?? Infinity;
        if (entry.endsWith(".tmp") && written < Date.now() - ABANDONED_MS) await rm(path, { force: true });
      }
      // A name has 255 bytes at most.
      return openDraft(target, version !== undefined && Buffer.byteLength(version) <= 90 ? version : undefined, isHeld);
    },
    async replace(held) {
      // Another load may have cleared it away as abandoned. The next one then downloads the file again.
      await (findLocal(held as string) ? rename(held as string, target) : rm(target, { force: true }));
      await rm(absent, { force: true });
    },
    discard: (held) => rm(held as string, { force: true }),
    async markAbsent() {
      await mkdir(folder, { recursive: true });
      await writeFile(absent, "");
      await rm(target, { force: true });
    },
    async clear() {
      for (const entry of await entries()) await rm(join(folder, entry), { force: true });
    },
  };
}
