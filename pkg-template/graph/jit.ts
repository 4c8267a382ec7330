// `jit`: a bounded cache of recordings in front of a function.

import { flatten, isPlainObject, type Structure } from "../api/tree.js";
import { requiresGrad } from "../autograd/graph.js";
import { mode } from "../autograd/mode.js";
import { blame, showValue, ValueError } from "../errors.js";
import { randomState, setRandomState } from "../ops/random.js";
import { timed } from "../profile/record.js";
import { isIntercepted } from "../runtime/dispatch.js";
import { placement } from "../runtime/placement.js";
import { scoped } from "../runtime/scope.js";
import { checkOptions } from "../tensor/input.js";
import { Tensor } from "../tensor/tensor.js";
import { Symbolic } from "./record.js";
import { type Call, isSubclassed, Recording } from "./recording.js";
import { tracing } from "./state.js";
import { Input } from "./trace.js";

export interface JitOptions {
  /** How many traces are kept. The one that was used longest ago makes room; 32. */
  cacheSize?: number;
}

/** What `jit` adds to a function. */
export interface Jitted {
  /** Frees every trace. Call it after changing a variable or field that the function reads, but that is no argument. */
  clear(): void;
}

/** After this many traces in a row that were never replayed, the function runs eagerly for a while. */
const PATIENCE = 3;

/** A recording, with the calls that it is for. */
class Entry {
  readonly recording: Recording;
  private readonly self: unknown;
  private readonly nesting: string;
  /** An `Input` for each tensor among the leaves, and the others as they are. */
  private readonly leaves: unknown[];
  private readonly isRecorded = mode.recording;
  private readonly device = placement.device;
  /** How many traces for these calls, up to this one, were never replayed. */
  wasted: number;
  /** How many calls have run eagerly since. */
  skipped = 0;

  constructor(call: Call, nesting: string, recording: Recording, wasted: number) {
    let next = 0;
    this.recording = recording;
    this.self = call.self;
    this.nesting = nesting;
    this.leaves = call.leaves.map((leaf) => (leaf instanceof Tensor ? recording.inputs[next++] : leaf));
    this.wasted = wasted;
  }

  isFor(self: unknown, leaves: readonly unknown[], nesting: string): boolean {
    if (this.self !== self || this.nesting !== nesting || this.isRecorded !== mode.recording) return false;
    if (this.device !== placement.device || this.leaves.length !== leaves.length) return false;
    for (let at = 0; at < leaves.length; at++) {
      const wanted = this.leaves[at];
      const leaf = leaves[at];
      const fits = leaf instanceof Tensor ? wanted instanceof Input && wanted.accepts(leaf) : Object.is(wanted, leaf);
      if (!fits) return false;
    }
    return true;
  }
}

const isNested = (value: unknown): boolean =>
  !(value instanceof Tensor) && (Array.isArray(value) || isPlainObject(value));

/** Whether something outside has to see each op: a trace, a transform, a checkpoint, a user's kernels or a mesh. */
const isWrapped = (): boolean =>
  (tracing.current ?? mode.saver ?? mode.watcher ?? mode.batching) !== null ||
  isIntercepted("kernels") ||
  isIntercepted("shard");

/** Whether no symbol can stand for an argument, as when it belongs to a graph that the function's ops must join. */
const isIrreplaceable = (leaf: unknown): boolean =>
  leaf instanceof Tensor &&
  (leaf._storage instanceof Symbolic || isSubclassed(leaf) || (mode.recording && requiresGrad(leaf) && !leaf.isLeaf));

/** Refuses an argument whose contents could change while it stays the same object. */
export function checkLeaves(leaves: readonly unknown[]): void {
  const found = leaves.find((leaf) => ArrayBuffer.isView(leaf) || leaf instanceof Map || leaf instanceof Set);
  if (found !== undefined)
    throw new ValueError(`cannot follow ${showValue(found)}; pass tensors, in arrays and plain objects`);
}

function replay(recording: Recording, leaves: readonly unknown[]): unknown {
  return isIntercepted("profile") ? timedReplay(recording, leaves) : recording.replay(leaves);
}

function timedReplay(recording: Recording, leaves: readonly unknown[]): unknown {
  const operands = (result: unknown): unknown[] => [...leaves, ...flatten(result)[0]];
  return timed("jit", operands, () => recording.replay(leaves));
}

class Cache {
  private readonly fn: Call["fn"];
  private readonly size: number;
  /** The one that was used last comes first. */
  private readonly entries: Entry[] = [];

  constructor(fn: Call["fn"], size: number) {
    this.fn = fn;
    this.size = size;
  }

  private inline(self: unknown, args: unknown[]): unknown {
    return scoped(() => this.fn.apply(self, args));
  }

  call(self: unknown, args: unknown[]): unknown {
    if (isWrapped()) return this.fn.apply(self, args);
    let leaves = args;
    let structure: Structure | undefined;
    for (let at = 0; at < args.length && structure === undefined; at++)
      if (isNested(args[at])) [leaves, structure] = flatten(args);
    for (let at = 0; at < leaves.length; at++) if (isIrreplaceable(leaves[at])) return this.inline(self, args);
    const nesting = structure === undefined ? "" : JSON.stringify(structure);
    const { entries } = this;
    let previous: Entry | undefined;
    for (let at = 0; at < entries.length; at++) {
      const entry = entries[at];
      if (!entry.isFor(self, leaves, nesting)) continue;
      previous ??= entry;
      if (!entry.recording.holds(leaves)) continue;
      if (at > 0) entries.unshift(...entries.splice(at, 1));
      entry.wasted = 0;
      return entry.recording.runsEagerly ? this.inline(self, args) : replay(entry.recording, leaves);
    }
    if (
      previous !== undefined &&
      previous.wasted >= PATIENCE &&
      previous.skipped++ < 2 ** Math.min(previous.wasted, 10)
    )
      return this.inline(self, args);
    return this.trace({ fn: this.fn, self, leaves, structure }, args, nesting, previous);
  }

  private trace(call: Call, args: unknown[], nesting: string, previous: Entry | undefined): unknown {
    checkLeaves(call.leaves);
    const random = randomState();
    const recording = new Recording(call);
    if (recording.failure !== undefined) {
      // What the function did before it threw takes effect, as it would have without jit.
      try {
        recording.replay(call.leaves);
      } finally {
        recording.plan.dispose();
      }
      throw recording.failure.error;
    }
    // A tensor that was stored may be state that the next call reads. It is not, if that call only stores another.
    const stored = previous?.recording.stored;
    if (recording.storesTensors && !recording.runsEagerly && (!stored?.size || recording.capturesAny(stored)))
      recording.isSpent = true;
    if (previous?.recording.isSpent) this.entries.splice(this.entries.indexOf(previous), 1)[0].recording.plan.dispose();
    this.entries.unshift(new Entry(call, nesting, recording, (previous?.wasted ?? 0) + 1));
    this.shrink(this.size);
    if (!recording.runsEagerly) return replay(recording, call.leaves);
    recording.discard(call.leaves);
    setRandomState(random);
    return this.inline(call.self, args);
  }

  shrink(size: number): void {
    for (const { recording } of this.entries.splice(size)) recording.plan.dispose();
  }
}

/**
 * A function that does what `fn` does, faster. The first call with each set of shapes and dtypes traces `fn` and compiles
 * its ops, and later calls replay them. It takes and gives tensors in any nesting of arrays and plain objects; any other
 * argument is traced anew for each value.
 *
 * `fn` may be a whole training step. Tensors that it closes over are read at each call, and in-place writes, gradients,
 * optimiser steps and random draws happen each time. Other JavaScript in it runs only while it is traced, and it cannot
 * read elements. As in `tidy`, tensors that it makes but does not return are disposed.
 */
export function jit<F extends (...args: never[]) => unknown>(fn: F, options: JitOptions = {}): F & Jitted {
  try {
    if (typeof fn !== "function") throw new ValueError(`expected a function, not ${showValue(fn)}`);
    checkOptions(options, ["cacheSize"]);
    const { cacheSize = 32 } = options;
    if (!Number.isInteger(cacheSize) || cacheSize < 1)
      throw new ValueError(`cacheSize must be a whole number from 1 up, not ${showValue(cacheSize)}`);
    const cache = new Cache(fn as unknown as Call["fn"], cacheSize);
    const jitted = function (this: unknown, ...args: unknown[]): unknown {
      try {
        return cache.call(this, args);
      } catch (error) {
        throw blame(error, "jit");
      }
    };
    return Object.assign(jitted, { clear: () => cache.shrink(0) }) as unknown as F & Jitted;
  } catch (error) {
    throw blame(error, "jit");
  }
}
