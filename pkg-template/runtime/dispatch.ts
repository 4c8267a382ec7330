// Where a primitive runs. With nothing installed it goes straight to the CPU; `jit`, swapped kernels and the GPU are
// interceptors, which stand in a chain before the CPU from their first use.
import type { Layout } from "../tensor/layout.js";
import { emptyTensor, storageOf, type Tensor } from "../tensor/tensor.js";
import { clock } from "./block.js";
import { executeInPlaceOnCpu, executeOnCpu, type Inputs } from "./frame.js";
import type { Primitive } from "./primitive.js";

/** All that makes or changes elements. Views only make layouts, so they do not come this way. */
export interface Executor {
  /** Runs an op into new tensors. Returns the first, and appends the others to `rest`. */
  execute(op: Primitive, inputs: Inputs, attributes: readonly unknown[], rest?: Tensor[]): Tensor;
  /** Runs an op that writes its leading inputs, or a pointwise op into its first, and counts their versions up. */
  executeInPlace(op: Primitive, inputs: Inputs, attributes: readonly unknown[]): void;
  /** A new tensor with a row-major layout: a copy of `bytes`, or without them arbitrary elements. */
  create(layout: Layout, bytes?: Uint8Array): Tensor;
}

/** Makes an executor that hands what it does not take to `next`. */
export type Interceptor = (next: Executor) => Executor;

/** The order in which interceptors see a call. */
const STAGES = [
  "skip",
  "promote",
  "complex",
  "batch",
  "shard",
  "checkpoint",
  "defer",
  "lazy",
  "profile",
  "kernels",
  "device",
] as const;

export const cpu: Executor = {
  execute: (op, inputs, attributes, rest) => executeOnCpu(op, inputs, attributes, rest),
  executeInPlace: (op, inputs, attributes) => executeInPlaceOnCpu(op, inputs, attributes),
  create(layout, bytes) {
    clock.now++;
    const tensor = emptyTensor(layout);
    if (bytes !== undefined && bytes.length > 0) storageOf(tensor).view().set(bytes);
    return tensor;
  },
};

type Stage = (typeof STAGES)[number];

const installed: Partial<Record<Stage, Interceptor>> = {};
let head: Executor | null = null;
let tail = cpu;

/** Puts an interceptor at a stage, or with `undefined` takes it away. */
export function intercept(stage: Stage, interceptor: Interceptor | undefined): void {
  installed[stage] = interceptor;
  let chain = cpu;
  for (let at = STAGES.length - 1; at >= 0; at--) {
    if (STAGES[at] === "lazy") tail = chain;
    chain = installed[STAGES[at]]?.(chain) ?? chain;
  }
  head = chain === cpu ? null : chain;
}

/** The stages that run an op. Those before them have seen a recorded op already, when it was called. */
export const runner = (): Executor => tail;

export const isIntercepted = (stage: Stage): boolean => installed[stage] !== undefined;

export function execute(op: Primitive, inputs: Inputs, attributes: readonly unknown[], rest?: Tensor[]): Tensor {
  return head === null ? executeOnCpu(op, inputs, attributes, rest) : head.execute(op, inputs, attributes, rest);
}

export function executeInPlace(op: Primitive, inputs: Inputs, attributes: readonly unknown[]): void {
  if (head === null) executeInPlaceOnCpu(op, inputs, attributes);
  else head.executeInPlace(op, inputs, attributes);
}

export function create(layout: Layout, bytes?: Uint8Array): Tensor {
  return (head ?? cpu).create(layout, bytes);
}
