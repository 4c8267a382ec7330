// Pages and workers. The wasm is inline, so that no bundler has a file to lose.
import wasm from "../generated/margay_bg.wasm";

/** The compiled core. */
export function readWasm(): Uint8Array<ArrayBuffer> {
  return wasm;
}

/** A page cannot ask for a collection, so the heap spills instead. */
export function findCollector(): (() => void) | undefined {
  return undefined;
}
