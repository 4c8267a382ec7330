// The one instance of the Rust core, started synchronously on import.
import { MargayError } from "../errors.js";
import { initSync } from "../generated/margay.js";
import { compileCore, readWasm } from "./host.js";
import { isRelaxed, withChosenSimd } from "./simd.js";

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
export const module = compileCore(withChosenSimd(readWasm()));
/** The module's raw exports. */
export const wasm = initSync({ module, memory });
wasm.reportPanics();
if (isRelaxed) wasm.noteRelaxed();

const stackPointer = (wasm as unknown as { __stack_pointer: WebAssembly.Global }).__stack_pointer;
const stackTop: unknown = stackPointer.value;

/** Takes back the stack frames that an exception leaves behind in wasm. */
export function unwind(): void {
  stackPointer.value = stackTop;
}

/** Cleans up after a call into wasm that threw. Turns a trap into an error, and passes on any other. */
export function recover(error: unknown): unknown {
  wasm.cancelJob();
  if (!(error instanceof WebAssembly.RuntimeError)) return error;
  unwind();
  return new MargayError(`internal error (${error.message}); this is a bug in margay`, undefined, { cause: error });
}

let heapBytes = new Uint8Array(memory.buffer);

/** A view of wasm memory that reaches at least to `end`. */
export function bytesUpTo(end: number): Uint8Array {
  if (end > heapBytes.length) heapBytes = new Uint8Array(memory.buffer);
  return heapBytes;
}
