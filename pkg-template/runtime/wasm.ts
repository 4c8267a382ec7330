// The one instance of the Rust core, started synchronously on import.
import { MargayError, OutOfMemoryError } from "../errors.js";
import { initSync } from "../generated/margay.js";
import { FIXED_PAGES, forOurMemory, isShared, memory, PAGE } from "./address-space.js";
import { compile } from "./compile.js";
import { readWasm } from "./host.js";
import { isRelaxed, withChosenSimd } from "./simd.js";

export const module = compile(forOurMemory(withChosenSimd(readWasm())));
/** The module's raw exports. */
export const wasm = initSync({ module, memory });
wasm.reportPanics();
if (!isShared) {
  // Growth would empty the views of such a memory, so the allocator takes all of it before there are any. Pages cost
  // nothing until they are touched. A first block makes it take its reserve, which may grow the memory too.
  wasm.freeBlock(wasm.allocateBlock(1), 1);
  const bytes = FIXED_PAGES * PAGE - memory.buffer.byteLength - 2 * PAGE;
  wasm.freeBlock(wasm.allocateBlock(bytes), bytes);
  memory.grow(FIXED_PAGES - memory.buffer.byteLength / PAGE);
}
if (isRelaxed) wasm.noteRelaxed();

export const stackPointer = (wasm as unknown as { __stack_pointer: WebAssembly.Global }).__stack_pointer;
export const stackTop: unknown = stackPointer.value;

/** Takes back the stack frames that an exception leaves behind in wasm. */
export function unwind(): void {
  stackPointer.value = stackTop;
}

/** The error for a trap on any thread. Rust traps on purpose only when a `Vec` or the like finds no room. */
export function trapError(what: string, cause?: unknown): MargayError {
  const bytes = wasm.takeRefusedBytes() >>> 0;
  if (bytes > 0) return new OutOfMemoryError(`cannot allocate ${bytes} bytes to work in`, undefined, { cause });
  return new MargayError(`internal error (${what}); this is a bug in margay`, undefined, { cause });
}

/**
 * Whether what a call threw went through Rust's frames, as a trap or the pool's report of a failed worker does, and was
 * not returned. The objects that the call had borrowed then stay so, and can be neither used nor freed.
 */
export function cutThrough(thrown: unknown): boolean {
  return thrown instanceof WebAssembly.RuntimeError || thrown instanceof MargayError;
}

/** Cleans up after a call into wasm that threw. Turns a trap into an error, and passes on any other. */
export function recover(error: unknown): unknown {
  wasm.cancelJob();
  if (!(error instanceof WebAssembly.RuntimeError)) return error;
  unwind();
  return trapError(error.message, error);
}

let heapBytes = new Uint8Array(memory.buffer);

/** A view of wasm memory that reaches at least to `end`. */
export function bytesUpTo(end: number): Uint8Array {
  if (end > heapBytes.length) heapBytes = new Uint8Array(memory.buffer);
  return heapBytes;
}
