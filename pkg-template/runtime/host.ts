// Node, Bun and Deno. The browser build puts `host.browser.ts` in this file's place.

import { join } from "node:path";
import type { Invitation, WorkerHandle } from "../threads/board.js";
import { readLast, turnOnFlag, withFlag } from "./node-loader.js";
import { unpack } from "./unpack.js";

export { findCollector } from "./node-collector.js";

/** The text of a worker's script. A file would be left behind by a server's bundler. */
declare const MARGAY_WORKER: string;

/**
 * A wasm file beside the bundle. A server's bundler leaves that behind, or a stub in its place, but follows the `require`
 * of a packed copy.
 */
export function readBeside(name: string, packed: () => string): Uint8Array<ArrayBuffer> {
  try {
    const bytes = readLast(join(__dirname, name));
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

/** Each function is validated at its first call, when it is compiled, and not the whole megabyte now. */
export function compileCore(bytes: Uint8Array<ArrayBuffer>): WebAssembly.Module {
  return withFlag("wasm-lazy-validation", () => new WebAssembly.Module(bytes));
}

/** An environment variable that is set and not empty. */
export function setting(name: string): string | undefined {
  const deno = (globalThis as { Deno?: { permissions: { querySync(query: object): { state: string } } } }).Deno;
  // Deno would stop to ask for the permission.
  if (deno !== undefined && deno.permissions.querySync({ name: "env", variable: name }).state !== "granted") {
    return undefined;
  }
  return process.env[name] || undefined;
}

/** Turns relaxed SIMD on in a V8 that has it behind a flag, as in Node 20, and tells whether it tried. */
export function enableRelaxedSimd(): boolean {
  if ("Bun" in globalThis || !process.versions.v8?.startsWith("11.")) return false;
  turnOnFlag("experimental-wasm-relaxed-simd");
  return true;
}

export function coreCount(): number {
  const os: typeof import("node:os") = require("node:os");
  return globalThis.navigator?.hardwareConcurrency ?? os.availableParallelism();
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
  const worker = new Worker(MARGAY_WORKER, options);
  worker.on("error", onFailure).on("exit", () => onFailure("it was stopped"));
  worker.unref();
  return worker;
}

/** Runs the entry point `margay/linalg`. */
export function loadLinalg(): void {
  require("../linalg/index.js");
}
