// The one check for a user's callback that has to finish before it returns.
import { ValueError } from "../errors.js";

/** Whether `await` would wait for a value. It also knows the promises of other realms and of libraries. */
export function isThenable(value: unknown): value is PromiseLike<unknown> {
  return typeof value === "object" && typeof (value as PromiseLike<unknown> | null)?.then === "function";
}

/**
 * Gives back what a user's callback returned, unless that is a promise. Whatever margay set up around the call would
 * end at the callback's first `await`, and the promise would be mistaken for its value. Without `op`, the error takes
 * the name of the public function that it passes through.
 */
export function synchronous<T>(result: T, op?: string, remedy = "await what it needs before the call"): T {
  if (!isThenable(result)) return result;
  // The callback goes on and may fail for the same reason. That must not end the process as an unhandled rejection.
  result.then(undefined, () => {});
  throw new ValueError(`the function must be synchronous, but it returned a promise; ${remedy}`, op);
}

/** The promises of `data()`. Each has queued its copy by the time that it is returned, and runs no more ops. */
export const pendingReads = new WeakSet<object>();

/** Whether a function that returned this may run more ops later. */
export const goesOn = (result: unknown): boolean => isThenable(result) && !pendingReads.has(result);

/** As `synchronous`, for a function that runs under some mode and whose result is passed on, which may be a read. */
export function synchronousBody<T>(result: T, op?: string, remedy = "await before the call or after it"): T {
  return goesOn(result) ? synchronous(result, op, remedy) : result;
}

/** The remedy for a hook, whose result would take the place of what it was shown. */
export const HOOK_REMEDY = "a hook that only watches may start async work, but must not return it";
