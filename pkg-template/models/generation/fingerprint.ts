// Tells whether a network has changed since a cache was filled.
import type * as m from "../../index.js";

const numbers = new WeakMap<object, number>();
let count = 0;

function numberOf(object: object): number {
  if (!numbers.has(object)) numbers.set(object, count++);
  return numbers.get(object) as number;
}

/** A text that changes when one of these weights is written to, moved or replaced. It reads no element. */
export function fingerprint(weights: readonly m.Tensor[]): string {
  return weights.map(({ _storage: storage }) => storage && `${numberOf(storage)}.${storage.version}`).join();
}
