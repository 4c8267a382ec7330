// Node, Bun and Deno. The browser build puts `host.browser.ts` in this file's place.

import { readFileSync } from "node:fs";
import { join } from "node:path";
import type { Invitation, WorkerHandle } from "../threads/board.js";
import { setFlag } from "./node-flags.js";
import { isSandboxed, supersedeWorkers } from "./node-sandbox.js";
import { cpuQuota } from "./node-system.js";
import { unpack } from "./unpack.js";

export { findCollector } from "./node-collector.js";
export { spareAddressSpace } from "./node-system.js";

/** The text of a worker's script. A file would be left behind by a server's bundler. */
declare const MARGAY_WORKER: string;

/**
 * A wasm file beside the bundle. A server's bundler leaves that behind, or a stub in its place, but follows the `require`
 * of a packed copy.
 */
export function readBeside(name: string, packed: () => string): Uint8Array<ArrayBuffer> {
  try {
    const bytes = readFileSync(join(__dirname, name));
    if (bytes[0] === 0 && bytes[1] === 0x61) return bytes;
  } catch {
    // The packed copy serves.
  }
  return unpack(packed());
}

/** The compiled core. */
export function readWasm(): Uint8Array<ArrayBuffer> {
  return readBeside("margay.wasm", () => require("../generated/margay_bg.wasm"));
}

/** Whether something needs no further permission. Deno would stop to ask for one. */
export function isPermitted(query: { name: string; variable?: string }): boolean {
  const deno = (globalThis as { Deno?: { permissions: { querySync(query: object): { state: string } } } }).Deno;
  return deno === undefined || deno.permissions.querySync(query).state === "granted";
}

/** An environment variable that is set and not empty. */
export function setting(name: string): string | undefined {
  return (isPermitted({ name: "env", variable: name }) && process.env[name]) || undefined;
}

/** The folder for what margay can make or fetch again. */
export function cacheFolder(): string {
  const os: typeof import("node:os") = require("node:os");
  return setting("MARGAY_CACHE") ?? join(setting("XDG_CACHE_HOME") ?? join(os.homedir(), ".cache"), "margay");
}

/** Turns relaxed SIMD on in a V8 that has it behind a flag, as in Node 20, and tells whether it tried. */
export function enableRelaxedSimd(): boolean {
  if ("Bun" in globalThis || !process.versions.v8?.startsWith("11.")) return false;
  return setFlag("--experimental-wasm-relaxed-simd");
}

/** The cores that the process can keep busy. Past its quota, all of its threads would be stopped for a while. */
export function coreCount(): number {
  const os: typeof import("node:os") = require("node:os");
  return Math.max(1, Math.min(os.availableParallelism(), Math.floor(cpuQuota())));
}

/** Why no worker can share the memory, if that is known without trying. */
export function threadObstacle(): string | undefined {
  return undefined;
}

/** Starts a worker that does not keep the process alive. */
export function startWorker(invitation: Invitation, onFailure: (cause: unknown) => void): WorkerHandle {
  const { Worker }: typeof import("node:worker_threads") = require("node:worker_threads");
  // The application's flags, preloads and streams are nothing to it.
  const options = { eval: true, workerData: invitation, execArgv: [], env: {}, stdout: true, stderr: true };
  // It runs next to no JavaScript, and would otherwise reserve 512 MB of address space for that.
  const worker = new Worker(MARGAY_WORKER, { ...options, resourceLimits: { codeRangeSizeMb: 16 } });
  worker.on("error", onFailure).on("exit", () => onFailure("it was stopped"));
  worker.unref();
  if (isSandboxed()) supersedeWorkers(worker);
  return worker;
}

/** Runs the entry point `margay/linalg`, whose bundle lies beside this one. */
export function loadLinalg(): void {
  require("./linalg.cjs");
}

export const compilesOnlyAtStart: boolean = false;
