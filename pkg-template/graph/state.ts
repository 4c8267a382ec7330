// How state outside tensors tells a trace about itself, so that a replay redoes what the traced call did, or is not used
// once that would be wrong. This module imports no values, so any other can call it.
import type { Node } from "../autograd/node.js";
import type { Storage } from "../runtime/storage.js";
import type { Tensor } from "../tensor/tensor.js";

export interface Tracer {
  /** The trace may be replayed only while this holds. */
  guard(holds: () => boolean): void;
  /** The trace may not be replayed at all. */
  spend(): void;
  /** Has each replay run `action` before its ops, and `undo` if one of those fails. */
  repeat(action: () => void, undo?: () => void): void;
  /** A plain number that each replay reads anew. */
  variable(read: () => number | bigint): Tensor;
  /** Guards a field whose value the function may depend on, unless the function set it. */
  observe(owner: object, key: string, value: unknown): void;
  /** Repeats an assignment to a field. */
  assign(owner: object, key: string, value: unknown): void;
  /** Comes before a tensor's `grad` is read or replaced, and gives the tensor that holds it during the trace. */
  touchGrad(tensor: Tensor, replaces: boolean): Tensor;
  /** Comes before a tensor is bound to another storage. */
  rebind(tensor: Tensor): void;
  /** The function depends on where a tensor lies in its storage. */
  pin(tensor: Tensor): void;
  /** Refuses a read of elements that may differ from call to call. */
  checkRead(tensor: Tensor): void;
  /** The tensors that have been taken out of the scopes' reach. */
  readonly kept: Set<Tensor>;
  /** The autograd nodes that a backward pass has used up. */
  readonly freed: Set<Node>;
}

export const tracing = {
  current: null as Tracer | null,
  /** Counts the changes after which every function is traced again. */
  epoch: 0,
};

/** Runs `body` as if nothing were being traced. */
export function untraced<T>(body: () => T): T {
  const outer = tracing.current;
  tracing.current = null;
  try {
    return body();
  } finally {
    tracing.current = outer;
  }
}

/** Runs `action` now, and again in each replay of the trace in progress. */
export function repeated(action: () => void, undo?: () => void): void {
  const { current } = tracing;
  if (current === null) {
    action();
  } else {
    untraced(action);
    current.repeat(action, undo);
  }
}

/** An operand that a replay reads anew. It is good only as an input of a primitive, where it acts as a float. */
export function varying<T extends number | bigint>(read: () => T): T | Tensor {
  return tracing.current === null ? read() : tracing.current.variable(read);
}

/** A storage that traces read or write, although it is no argument. */
export interface Watch {
  storage: Storage;
  /** Counts the changes after which they are traced again. */
  changes: number;
}

export const watches = new WeakMap<Storage, Watch>();

/** Has the functions that use a storage traced again. */
export function noteChange(storage: Storage): void {
  const watch = watches.get(storage);
  if (watch !== undefined) watch.changes++;
}

/** Comes before `target` takes the storage of `source`. Traces follow it, if no other tensor can have led them there. */
export function noteRebind(target: Tensor, source: Tensor): void {
  tracing.current?.rebind(target);
  const [old, storage] = [target._storage as Storage, source._storage as Storage];
  const watch = watches.get(old);
  if (watch === undefined) return;
  const isTwin =
    target._layout === source._layout &&
    target._offset === source._offset &&
    old.length === storage.length &&
    old.constructor === storage.constructor;
  if (isTwin && old.holders === 1 && !watches.has(storage)) {
    watches.delete(old);
    watches.set(storage, watch);
    watch.storage = storage;
  } else {
    watch.changes++;
  }
}
