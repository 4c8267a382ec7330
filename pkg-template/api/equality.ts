// Teaches `expect(a).toEqual(b)` in jest and vitest to compare tensors. Left alone, they iterate down to a 0-d tensor,
// which throws, and then compare private fields, which differ between equal tensors.
import { withPairs } from "../tensor/complex.js";
import { flatValues } from "../tensor/output.js";
import { Tensor } from "../tensor/tensor.js";

/** jest gives each module that it loads this variable. */
declare const jest: unknown;

const areSame = (a: readonly number[], b: readonly number[]): boolean =>
  a.length === b.length && a.every((value, at) => value === b[at] || Object.is(value, b[at]));

/** By dtype, shape and value, with NaN equal to NaN. `undefined` leaves any other pair to the runner. */
function tensorsAreEqual(a: unknown, b: unknown): boolean | undefined {
  if (!(a instanceof Tensor && b instanceof Tensor)) return undefined;
  if (a === b) return true;
  return (
    a.dtype === b.dtype && areSame(a.shape, b.shape) && areSame(withPairs(a, flatValues), withPairs(b, flatValues))
  );
}

/**
 * Before jest prints a difference, it copies both sides through every getter, and some of a tensor's throw. From version
 * 30 on it takes a list of the properties to copy. It prints the copy's `toJSON`, so that is bound to the original.
 */
function describeToJest(): void {
  const { toJSON } = Tensor.prototype;
  Object.defineProperties(Tensor.prototype, {
    [Symbol.for("@jest/serializableProperties")]: { value: ["toJSON", "dtype", "shape", "ndim", "numel", "device"] },
    toJSON: {
      get(this: Tensor) {
        return toJSON.bind(this);
      },
    },
  });
}

/** Adds to the list behind `expect.addEqualityTesters`, which both runners keep here even if `expect` is no global. */
function register(): boolean {
  const registry = Reflect.get(globalThis, Symbol.for("$$jest-matchers-object"));
  return registry?.customEqualityTesters?.push(tensorsAreEqual) !== undefined;
}

const isInJest = typeof jest === "object";
if (isInJest) describeToJest();

// A script among jest's `setupFiles` runs before there is such a list. There is one once `expect` is assigned.
if (!register() && isInJest && !("expect" in globalThis)) {
  Object.defineProperty(globalThis, "expect", {
    configurable: true,
    set(value) {
      Object.defineProperty(globalThis, "expect", { value, writable: true, enumerable: true });
      register();
    },
  });
}
