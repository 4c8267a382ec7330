// How Node and Bun are asked for a garbage collection, and what it found.
import type { Collector } from "./heap.js";
import { setFlag } from "./node-flags.js";

/** A list of dots. Node writes other text where a listing is cut short, as by a stack overflow. */
const WHOLE_LISTING = /^WeakSet \{[\s.,]*\}$/;

/**
 * A collection of the young generation leaves every `WeakRef` alone, but does drop dead keys from a `WeakSet`. Node's
 * `inspect` is the one way to list such a set: it calls a hook on each member.
 */
function lister<T extends object>(prototype: T): (set: WeakSet<T>) => T[] | undefined {
  const { inspect }: typeof import("node:util") = require("node:util");
  const options = { showHidden: true, customInspect: true, depth: 1, maxArrayLength: null, colors: false };
  let members: T[] | undefined;
  Object.defineProperty(prototype, inspect.custom, {
    value(this: T): unknown {
      return members?.push(this) ? "." : this;
    },
  });
  return (set) => {
    members = [];
    try {
      return WHOLE_LISTING.test(inspect(set, options)) ? members : undefined;
    } finally {
      members = undefined;
    }
  };
}

/** How many other threads may turn `--expose-gc` off under this one before it gives up. */
const MOST_TRIES = 32;

/**
 * V8's `gc`, which a context gets if it is made while `--expose-gc` is on. Left on, the flag would give the application's
 * contexts that global too, and make Node reject its cached code. It is one flag for all threads, so another may turn it
 * off too soon for this one. Only a thread that has its `gc` does so, and only once, so trying again succeeds.
 */
function findGc(vm: typeof import("node:vm")): unknown {
  const look = (): unknown => vm.runInNewContext("globalThis.gc");
  const exposed = look();
  if (exposed !== undefined) return exposed;
  for (let tries = 0; tries < MOST_TRIES && setFlag("--expose-gc"); tries++) {
    const gc = look();
    if (gc === undefined) continue;
    setFlag("--no-expose-gc");
    return gc;
  }
  return undefined;
}

const heapBytes = (): number => process.memoryUsage().heapUsed;

/** For objects with this prototype. The heap tests each way before relying on it. */
export function findCollector<T extends object>(prototype: T): Collector<T> | undefined {
  const bun = (globalThis as { Bun?: { gc(force: boolean): void } }).Bun;
  if (bun !== undefined) return { all: () => bun.gc(true), heapBytes };
  // Loaded only now: most scripts never need it, and it would slow every start.
  const vm: typeof import("node:vm") = require("node:vm");
  const gc = findGc(vm);
  if (typeof gc !== "function") return undefined;
  // A WeakRef holds its target until the job ends. Draining a private microtask queue counts as that, and runs none of
  // the application's microtasks.
  const context = vm.createContext({}, { microtaskMode: "afterEvaluate" });
  const endJob = new vm.Script("");
  const list = lister(prototype);
  return {
    heapBytes,
    all() {
      endJob.runInContext(context);
      gc();
    },
    young(candidates) {
      gc({ type: "minor" });
      return list(candidates);
    },
  };
}
