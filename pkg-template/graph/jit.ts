// `jit`: runs a function with its ops deferred, and then runs those as compiled programs.

import { mode } from "../autograd/mode.js";
import { blame, named, showValue, ValueError } from "../errors.js";
import { deferral } from "../runtime/deferral.js";
import { isIntercepted } from "../runtime/dispatch.js";
import { checkOptions } from "../runtime/options.js";
import { scoped } from "../runtime/scope.js";
import { synchronousBody } from "../runtime/synchronous.js";
import { Stretch } from "./stretch.js";
import { TraceTree } from "./tree.js";

export interface JitOptions {
  /** For how many kinds of call the traces are kept. Those that were used longest ago make room; 32. */
  cacheSize?: number;
}

/** What `jit` adds to a function. */
export interface Jitted {
  /** How many traces have been made so far. If that keeps growing, the calls have too little in common to gain. */
  readonly traces: number;
  /** Frees every trace and its programs. */
  clear(): void;
}

/** Whether the ops are deferred already, or something has to see each as it is called. */
const runsAsItIs = (): boolean =>
  deferral.current !== null || mode.watcher !== null || isIntercepted("kernels") || isIntercepted("shard");

function call(tree: TraceTree, body: () => unknown): unknown {
  if (tree.passesOver() || runsAsItIs()) return scoped(body);
  const stretch = tree.idle ?? new Stretch(tree);
  tree.idle = undefined;
  return stretch.collect(() => {
    try {
      // The scope closes first, so that the programs keep only what outlives it.
      return scoped(body);
    } finally {
      // What the function did before it threw takes effect too. If one of those ops fails, that error came first.
      try {
        stretch.flush();
      } finally {
        tree.endCall();
        tree.idle = stretch;
      }
    }
  });
}

/**
 * A function that does what `fn` does, faster. `fn` runs on every call, but its ops wait until it returns or reads a
 * value, and then run as a compiled program. That is compiled the first time that those ops come with those shapes.
 *
 * `fn` may be a whole training step, and may close over anything. As in `tidy`, the tensors that it makes but neither
 * returns nor passes to `keep` are disposed.
 */
export function jit<F extends (...args: never[]) => unknown>(fn: F, options: JitOptions = {}): F & Jitted {
  const tree = named("jit", () => {
    if (typeof fn !== "function") throw new ValueError(`expected a function, not ${showValue(fn)}`);
    checkOptions(options, ["cacheSize"]);
    const { cacheSize = 32 } = options;
    if (Number.isInteger(cacheSize) && cacheSize >= 1) return new TraceTree(cacheSize);
    throw new ValueError(`cacheSize must be a whole number from 1 up, not ${showValue(cacheSize)}`);
  });
  const jitted = function (this: unknown, ...args: never[]): unknown {
    try {
      return synchronousBody(
        call(tree, () => fn.apply(this, args)),
        undefined,
        "await outside it",
      );
    } catch (error) {
      throw blame(error, "jit");
    }
  };
  const members = { clear: { value: () => tree.clear() }, traces: { get: () => tree.made } };
  return Object.defineProperties(jitted, members) as unknown as F & Jitted;
}
