// Node, Bun and Deno. The browser build puts `host.browser.ts` in this file's place.
import { readFileSync } from "node:fs";
import { join } from "node:path";

/** The compiled core. */
export function readWasm(): Uint8Array<ArrayBuffer> {
  return readFileSync(join(__dirname, "margay.wasm"));
}

/**
 * A function that is meant to clear, before it returns, every `WeakRef` whose target is unreachable. The heap tests it
 * before relying on it.
 */
export function findCollector(): (() => void) | undefined {
  const bun = (globalThis as { Bun?: { gc(force: boolean): void } }).Bun;
  if (bun !== undefined) return () => bun.gc(true);
  // Loaded only now: most scripts never need them, and they would slow every start.
  const v8: typeof import("node:v8") = require("node:v8");
  const vm: typeof import("node:vm") = require("node:vm");
  let gc: unknown = vm.runInNewContext("globalThis.gc");
  if (typeof gc !== "function") {
    v8.setFlagsFromString("--expose-gc");
    gc = vm.runInNewContext("globalThis.gc");
    v8.setFlagsFromString("--no-expose-gc");
  }
  if (typeof gc !== "function") return undefined;
  // A WeakRef holds its target until the job ends. Draining a private microtask queue counts as that, and runs none of
  // the application's microtasks.
  const context = vm.createContext({}, { microtaskMode: "afterEvaluate" });
  const endJob = new vm.Script("");
  return () => {
    endJob.runInContext(context);
    gc();
  };
}
