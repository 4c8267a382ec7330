// Finds the op that made the first NaN, by reading every result and every gradient.

import { mode, withRecording } from "../autograd/mode.js";
import { type Grads, type Node, nextAge } from "../autograd/node.js";
import { AutogradError, showShape, showValue, ValueError } from "../errors.js";
import * as P from "../generated/primitives.js";
import { item } from "../ops/read.js";
import { sum } from "../ops/reduce.js";
import { scoped } from "../runtime/scope.js";
import { goesOn } from "../runtime/synchronous.js";
import { Tensor } from "../tensor/tensor.js";

/** The public op that recorded each node, and an error that holds the stack of that call. */
const origins = new WeakMap<Node, { op: string; call: Error }>();

const isTensor = (value: unknown): value is Tensor => value instanceof Tensor;
const tensorsAmong = (value: unknown): Tensor[] =>
  isTensor(value) ? [value] : Array.isArray(value) ? value.filter(isTensor) : [];

function hasNaN(tensor: Tensor | undefined): boolean {
  if (tensor === undefined || tensor._storage === null || !tensor._layout.info.isInexact) return false;
  return withRecording(false, () => scoped(() => item(sum(P.ne(tensor, tensor))) > 0));
}

function noteOrigin(op: string, results: readonly Tensor[], firstAge: number): void {
  const nodes = new Set(results.flatMap(({ _node, _base }) => [_node, _base?._node ?? null]));
  let call: Error | undefined;
  for (const node of nodes) {
    if (node === null || node.age < firstAge) continue;
    call ??= new Error(`the call of ${op}`);
    origins.set(node, { op, call });
    for (const next of node.next) nodes.add(next);
  }
}

/** These ops are not checked, since they return uninitialised memory or their arguments unchanged. */
const UNCHECKED = /^(empty|newEmpty|detach|requiresGrad_)/;

function watch(op: string, body: (...values: unknown[]) => unknown, values: unknown[]): unknown {
  const inputs = values.flatMap(tensorsAmong);
  // An op that writes in place would hide what it was given.
  const tainted = inputs.find(hasNaN);
  const firstAge = nextAge();
  const result = body(...values);
  const results = tensorsAmong(result);
  noteOrigin(op, results, firstAge);
  const isBlameless = inputs.length === 0 || UNCHECKED.test(op);
  if (isBlameless || !results.some(hasNaN)) return result;
  if (tainted === undefined) {
    const shapes = inputs.map(({ shape }) => showShape(shape)).join(", ");
    throw new AutogradError(`made a NaN from inputs that have none, of shape ${shapes}`, op);
  }
  const label = tainted.name === undefined ? "" : ` "${tainted.name}"`;
  throw new AutogradError(`its input${label} of shape ${showShape(tainted.shape)} already holds a NaN`, op);
}

/** @internal Throws if a node has given a NaN to an input that needs a gradient. */
export function checkGradients(node: Node, incoming: Grads, results: Grads, needs: readonly boolean[]): void {
  if (!results.some((grad, at) => needs[at] && hasNaN(grad))) return;
  const origin = origins.get(node);
  const what = origin === undefined ? node.name : `the gradient of ${origin.op} (${node.name})`;
  const fault = incoming.some(hasNaN) ? "was given a NaN" : "made a NaN";
  if (origin === undefined) throw new AutogradError(`${what} ${fault}`);
  throw new AutogradError(`${what} ${fault}; this error's cause shows the call`, undefined, { cause: origin.call });
}

/** What `setDetectAnomaly` was last given, and how many async bodies of `detectAnomaly` have yet to finish. */
let isSet = false;
let unfinished = 0;

function updateWatcher(): void {
  mode.watcher = isSet || unfinished > 0 ? watch : null;
}

/** Whether every op and gradient is being checked for NaN. */
export function isAnomalyEnabled(): boolean {
  return mode.watcher !== null;
}

/** While it is on, the first op whose result or gradient has a NaN throws an error that names it. It is slow. */
export function setDetectAnomaly(enabled: boolean): void {
  if (typeof enabled !== "boolean") {
    throw new ValueError(`expected true or false, not ${showValue(enabled)}`, "setDetectAnomaly");
  }
  isSet = enabled;
  updateWatcher();
}

/** Runs a function under `setDetectAnomaly(true)`. For an async one, every op is checked until its promise settles. */
export function detectAnomaly<T>(body: () => T): T {
  if (typeof body !== "function") throw new ValueError("expected a function", "detectAnomaly");
  const outer = isSet;
  setDetectAnomaly(true);
  try {
    const result = body();
    if (!goesOn(result)) return result;
    unfinished++;
    return Promise.resolve(result).finally(() => {
      unfinished--;
      updateWatcher();
    }) as T;
  } finally {
    setDetectAnomaly(outer);
  }
}
