// Inside `jit`, an op is not run when it is called. It waits with the ops that follow it, and they run together as one
// program. This is all that the rest of margay needs to know of that.
import type { Storage } from "./storage.js";

export interface Deferral {
  /** Runs the waiting ops. */
  flush(): void;
  /** Whether any of them uses this storage. */
  has(storage: Storage): boolean;
  /** Runs them if any uses this storage. It comes before anything else reads or writes the storage's bytes, and tells
   * whether it ran any, after which the storage may be of another class. */
  settle(storage: Storage): boolean;
  /** Whether `settle` can give the storage its elements. It cannot in `traceGraph`, where nothing may run. */
  canSettle(storage: Storage): boolean;
  /** Stops using a storage object that is about to stand for other bytes. */
  giveUp(storage: Storage): void;
  /** Whether a waiting op is still to make this storage. */
  isPending(storage: Storage): boolean;
  /** Whether state that changes now may have to change back, because an op that was called earlier has yet to run. */
  readonly mayUndo: boolean;
  /** Calls `undo` if an op that is waiting now fails, since eager code would not have got this far, and else `commit`. */
  onFailure(undo: () => void, commit?: () => void): void;
}

export const deferral = { current: null as Deferral | null };

/** The deferral in progress, if a change to margay's own state has to tell it how to take that change back. */
export const undoLog = (): Deferral | undefined => (deferral.current?.mayUndo ? deferral.current : undefined);

/** Runs `body` with its ops not deferred. The waiting ones go on waiting. */
export function undeferred<T>(body: () => T): T {
  const outer = deferral.current;
  deferral.current = null;
  try {
    return body();
  } finally {
    deferral.current = outer;
  }
}

/** Runs the waiting ops, and then `body` with its ops not deferred. */
export function eagerly<T>(body: () => T): T {
  deferral.current?.flush();
  return undeferred(body);
}
