// The public face of memory management. None of it is ever required.

import { blame, ValueError } from "../errors.js";
import { liveLabels } from "../tensor/labels.js";
import { requireTensor, type Tensor } from "../tensor/tensor.js";
import type { DType } from "../types.js";
import { memory as wasmMemory } from "./address-space.js";
import { backend } from "./backend.js";
import { collect, heapFigures } from "./heap.js";
import { checkOptions } from "./options.js";
import { closeScope, keep as keepFromScopes, openScope } from "./scope.js";
import { residentSlabBytes } from "./slabs.js";
import { synchronousBody } from "./synchronous.js";

/**
 * Runs a synchronous function, then disposes the tensors that it made, apart from those that its result holds.
 * Gradients, optimiser state and what is passed to `keep` are kept.
 */
export function tidy<T>(body: () => T): T {
  if (typeof body !== "function") throw new ValueError("expected a function", "tidy");
  const mark = openScope();
  let result: T | undefined;
  try {
    result = body();
  } finally {
    closeScope(mark, result);
  }
  return synchronousBody(result, "tidy", "in an async one, use `using` or nothing at all");
}

/** Inside `tidy` or `jit`, keeps a tensor that is not returned from being disposed, and gives it back. */
export function keep<T extends Tensor>(tensor: T): T {
  requireTensor(tensor, "keep");
  return keepFromScopes(tensor);
}

/** In bytes. */
export interface MemoryFigures {
  /** Tensors in wasm memory that are not known to be dead. */
  live: number;
  /** The rest of wasm memory, which is ready for reuse. */
  cached: number;
  /** Tensors over 2 KB that were moved to JavaScript's memory. Dead ones leave this count after the current job. */
  spilled: number;
  /** Wasm memory of dead tensors that is never reused, because arrays from `value` or `allocate` may still show it. */
  retired: number;
  /** How far `live` may grow before margay next looks for dead tensors. */
  budget: number;
  /** Once WebGPU is set up: its buffers of tensors that are not known to be dead, and those ready for reuse. */
  gpu?: { live: number; cached: number };
}

export interface MemoryOptions {
  /** Whether to look for dead tensors first, where the host allows. It takes some milliseconds; true. */
  collect?: boolean;
  /** Whether to list the named tensors too; false. */
  tensors?: boolean;
}

/** A tensor that has a `name`, and that is not known to be dead. */
export interface NamedTensor {
  id: number;
  name: string;
  dtype: DType;
  shape: readonly number[];
  /** What its own elements take. Views of one storage each count theirs. */
  bytes: number;
}

/** Frees the memory of dropped tensors now, where the host allows. Wasm memory never shrinks, so it is kept for reuse; GPU buffers are given back. */
export function emptyCache(): void {
  collectAll();
  backend.current?.emptyCache();
}

function collectAll(): void {
  backend.current?.collect();
  collect();
}

/** How memory is used. */
export function memory(options: MemoryOptions & { tensors: true }): MemoryFigures & { tensors: NamedTensor[] };
export function memory(options?: MemoryOptions): MemoryFigures;
export function memory(options: MemoryOptions = {}): MemoryFigures & { tensors?: NamedTensor[] } {
  try {
    checkOptions(options, ["collect", "tensors"]);
  } catch (error) {
    throw blame(error, "memory");
  }
  if (options.tensors) {
    const tensors = liveLabels(options.collect !== false).map(({ id, name, layout: { info, shape, bytes } }) => ({
      id,
      name,
      dtype: info.name,
      shape,
      bytes,
    }));
    return { ...memory({ collect: false }), tensors };
  }
  if (options.collect !== false) collectAll();
  const { resident, spilled, retired, budget } = heapFigures();
  const live = resident + residentSlabBytes();
  const cached = wasmMemory.buffer.byteLength - live - retired;
  const figures = { live, cached, spilled, retired, budget: Math.round(budget) };
  return backend.current === null ? figures : { ...figures, gpu: backend.current.memory() };
}
