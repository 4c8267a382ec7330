// Pages and workers. The wasm is inline, so that no bundler has a file to lose.

import wasm from "../generated/margay_main.wasm";
import type { Invitation, WorkerHandle } from "../threads/board.js";
import { unpack } from "./unpack.js";

/** The text of `worker.js`. */
declare const MARGAY_WORKER: string;

/** The compiled core, without the part that `optional/host.browser.ts` adds. */
export function readWasm(): Uint8Array<ArrayBuffer> {
  return unpack(wasm);
}

/** A page cannot ask for a collection, so the heap spills instead. */
export function findCollector(): undefined {
  return undefined;
}

/** A page has no environment, so a global of the same name, set before the import, stands in. */
export function setting(name: string): string | undefined {
  const value = (globalThis as Record<string, unknown>)[name];
  return typeof value === "string" || typeof value === "number" ? String(value) : undefined;
}

export function enableRelaxedSimd(): boolean {
  return false;
}

export function coreCount(): number {
  return globalThis.navigator?.hardwareConcurrency || 1;
}

export const spareAddressSpace = (): number => Infinity;

/** Why no worker can share the memory, if that is known without trying. */
export function threadObstacle(): string | undefined {
  if (typeof Worker !== "function") return "this host has no Worker";
  if (globalThis.crossOriginIsolated) return undefined;
  return (
    "the page is not cross-origin isolated; serve it with Cross-Origin-Opener-Policy: same-origin and " +
    "Cross-Origin-Embedder-Policy: require-corp"
  );
}

/**
 * Starts a worker from the file beside this one, which bundlers know to copy and a strict policy allows. Where that
 * file is lost or on another origin, it tries the same script from a blob.
 */
export function startWorker(invitation: Invitation, onFailure: (cause: unknown) => void): WorkerHandle {
  const ways = [
    () => new Worker(new URL("./worker.js", import.meta.url), { type: "module" }),
    () => new Worker(URL.createObjectURL(new Blob([MARGAY_WORKER], { type: "text/javascript" }))),
  ];
  let worker: Worker | undefined;
  function tryNext(cause?: unknown): void {
    worker?.terminate();
    const start = ways.shift();
    if (start === undefined) {
      onFailure(cause);
      return;
    }
    try {
      worker = start();
      worker.onmessage = () => ways.splice(0);
      worker.onerror = (event) => {
        event.preventDefault();
        tryNext(event.message || "its script could not be loaded");
      };
      worker.postMessage(invitation);
    } catch (error) {
      tryNext(error);
    }
  }
  tryNext();
  return {
    terminate() {
      ways.splice(0);
      worker?.terminate();
    },
  };
}

/** A page imports `margay/linalg` itself, so that other pages do not download it. */
export function loadLinalg(): void {}

/** A Cloudflare Worker may compile wasm while its modules load, and not in a request. Others wait for the first use. */
export const compilesOnlyAtStart = globalThis.navigator?.userAgent === "Cloudflare-Workers";
