// The one instance of the Rust core, started synchronously on import.
import { MargayError } from "../errors.js";
import { initSync } from "../generated/margay.js";
import { readWasm } from "./host.js";

const PAGE = 65536;
/** The linker's `--initial-memory` in `scripts/lib/build-wasm.mjs`, and a page that wasm-bindgen adds. */
const INITIAL_PAGES = 65;

/**
 * Shared, because views of a shared memory stay valid when it grows. Phones may refuse to reserve 4 GiB, so smaller
 * maxima are tried in turn.
 */
function createMemory(maximum: number): WebAssembly.Memory {
  try {
    return new WebAssembly.Memory({ initial: INITIAL_PAGES, maximum, shared: true });
  } catch (error) {
    if (maximum <= 1024) throw error;
    return createMemory(maximum / 2);
  }
}

export const memory = createMemory(2 ** 32 / PAGE);
/** The module's raw exports. */
export const wasm = initSync({ module: new WebAssembly.Module(readWasm()), memory });
wasm.reportPanics();

const stackPointer = (wasm as unknown as { __stack_pointer: WebAssembly.Global }).__stack_pointer;
const stackTop: unknown = stackPointer.value;

/** Takes back the stack frames that a trap left behind, and turns the trap into an error. Passes on any other. */
export function recover(error: unknown): unknown {
  if (!(error instanceof WebAssembly.RuntimeError)) return error;
  stackPointer.value = stackTop;
  return new MargayError(`internal error (${error.message}); this is a bug in margay`, undefined, { cause: error });
}

let heapBytes = new Uint8Array(memory.buffer);

/** A view of wasm memory that reaches at least to `end`. */
export function bytesUpTo(end: number): Uint8Array {
  if (end > heapBytes.length) heapBytes = new Uint8Array(memory.buffer);
  return heapBytes;
}
