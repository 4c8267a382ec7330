import { ValueError } from "../errors.js";
import { synchronousBody } from "../runtime/synchronous.js";
import type { Tensor } from "../tensor/tensor.js";
import type { Node, Stored } from "./node.js";

/** @internal Runs a public op's body in its place. */
export type Watcher = (op: string, body: (...values: unknown[]) => unknown, values: unknown[]) => unknown;

/** @internal Casts the arguments of ops under `autocast`. */
export interface Caster {
  /** Runs a public op, with the casts that the op's name calls for. */
  run: Watcher;
  /** A float tensor in the lower precision; anything else as it is. */
  lower<T>(value: T): T;
}

/** @internal Follows what a custom function's `forward` or `backward` does outside the graph. */
export interface Observer {
  /** A differentiable op made or wrote `result`, and was not recorded. */
  derive(inputs: readonly unknown[], result: Tensor): void;
  /** The user took a tensor's elements as plain numbers. */
  read(tensor: Tensor): void;
}

/** @internal */
export const mode = {
  /** Whether ops are being recorded. */
  recording: true,
  /** Checks each op's results while anomalies are being detected. */
  watcher: null as Watcher | null,
  /** Set inside `autocast`. */
  caster: null as Caster | null,
  /** Stands in for what nodes save, inside a checkpoint. */
  saver: null as ((tensor: Tensor) => Stored) | null,
  /** Set while a custom function's own code runs. */
  observer: null as Observer | null,
  /** Set while tensors may be batched by `vmap`. It sees each tensor that becomes the result of a node. */
  batching: null as ((tensor: Tensor, node: Node) => void) | null,
};

/** @internal Under `autocast`, an operand of a product that a layer computes without going through a public op. */
export const lowered = <T>(value: T): T => (mode.caster === null ? value : mode.caster.lower(value));

/** @internal */
export function withRecording<T>(recording: boolean, body: () => T): T {
  const outer = mode.recording;
  mode.recording = recording;
  try {
    return body();
  } finally {
    mode.recording = outer;
  }
}

/** @internal */
export function withObserver<T>(observer: Observer | null, body: () => T): T {
  const outer = mode.observer;
  mode.observer = observer;
  try {
    return body();
  } finally {
    mode.observer = outer;
  }
}

/** @internal */
export function withSaver<T>(saver: (tensor: Tensor) => Stored, body: () => T): T {
  const outer = mode.saver;
  mode.saver = saver;
  try {
    return body();
  } finally {
    mode.saver = outer;
  }
}

function withUserFunction<T>(op: string, recording: boolean, body: () => T): T {
  if (typeof body !== "function") throw new ValueError("expected a function", op);
  // What a user puts inside `noGrad` is meant to be a constant.
  const run = recording || mode.observer === null ? body : () => withObserver(null, body);
  return synchronousBody(withRecording(recording, run), op);
}

/** Runs a synchronous function with nothing recorded. */
export function noGrad<T>(body: () => T): T {
  return withUserFunction("noGrad", false, body);
}

/** Runs a synchronous function with ops recorded, even inside `noGrad`. */
export function enableGrad<T>(body: () => T): T {
  return withUserFunction("enableGrad", true, body);
}

/** Whether ops are being recorded. */
export function isGradEnabled(): boolean {
  return mode.recording;
}
