// Node, Bun and Deno. The browser build puts `host.browser.ts` in this file's place.

import { mkdir, readFile, rename, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { setImmediate } from "node:timers/promises";
import { cacheFolder, isPermitted, readBeside } from "../runtime/host.js";
import type { Waits } from "./wait.js";

/** The compiled `webgpu` crate. */
export const readWebgpu = (): Uint8Array<ArrayBuffer> =>
  readBeside("webgpu.wasm", () => require("../generated/webgpu_bg.wasm"));

/** In milliseconds: a turn of the event loop that is shorter than this had nothing to do. */
const IDLE_TURN = 0.15;
/** The waits that are too short to sleep in, and the longest sleep. */
const SHORT_WAIT = 2;
const LONGEST_SLEEP = 0.5;

/**
 * While a read waits, Dawn polls the GPU in every turn of the event loop, which keeps a core busy. A timer would not
 * stop those turns. So after each one that had nothing else to do, the thread sleeps for a small part of the wait so far.
 */
export async function attend(waits: Waits): Promise<void> {
  let bed: Int32Array | undefined;
  while (waits.count > 0) {
    const before = performance.now();
    await setImmediate();
    const now = performance.now();
    if (waits.count === 0 || now - waits.since < SHORT_WAIT || now - before > IDLE_TURN) continue;
    bed ??= new Int32Array(new SharedArrayBuffer(4));
    Atomics.wait(bed, 0, 0, Math.min((now - waits.since) / 20, LONGEST_SLEEP));
  }
}

const mayUseCache = (): boolean => ["read", "write", "sys", "env"].every((name) => isPermitted({ name }));

/** What `storeText` stored under a name, in this run or an earlier one. If there is nothing, it may reject. */
export const loadText = async (name: string): Promise<string> =>
  mayUseCache() ? readFile(join(cacheFolder(), name), "utf8") : "";

export async function storeText(name: string, text: string): Promise<void> {
  if (!mayUseCache()) return;
  const file = join(cacheFolder(), name);
  await mkdir(cacheFolder(), { recursive: true });
  // Another process never finds half a file.
  await writeFile(`${file}.${process.pid}`, text);
  await rename(`${file}.${process.pid}`, file);
}
