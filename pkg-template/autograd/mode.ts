import { ValueError } from "../errors.js";
import type { Tensor } from "../tensor/tensor.js";
import type { Node, Stored } from "./node.js";

/** @internal Runs a public op's body in its place. */
export type Watcher = (op: string, body: (...values: unknown[]) => unknown, values: unknown[]) => unknown;

/** @internal */
export const mode = {
  /** Whether ops are being recorded. */
  recording: true,
  /** Checks each op's results while anomalies are being detected. */
  watcher: null as Watcher | null,
  /** Stands in for what nodes save, inside a checkpoint. */
  saver: null as ((tensor: Tensor) => Stored) | null,
  /** Set while tensors may be batched by `vmap`. It sees each tensor that becomes the result of a node. */
  batching: null as ((tensor: Tensor, node: Node) => void) | null,
};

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

function withUserFunction<T>(op: string, recording: boolean, body: () => T): T {
  if (typeof body !== "function") throw new ValueError("expected a function", op);
  return withRecording(recording, body);
}

/** Runs a function with nothing recorded. In an async function that lasts until the first `await`. */
export function noGrad<T>(body: () => T): T {
  return withUserFunction("noGrad", false, body);
}

/** Runs a function with ops recorded, even inside `noGrad`. */
export function enableGrad<T>(body: () => T): T {
  return withUserFunction("enableGrad", true, body);
}

/** Whether ops are being recorded. */
export function isGradEnabled(): boolean {
  return mode.recording;
}
