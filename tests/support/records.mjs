// One record an op drives all of the generic checks in `tests/quick/ops/records.test.mjs`.
import * as m from "margay";

/** A differentiable input, with values that are all different, in `[low, high]`. */
export const input = (shape, low = -2, high = 2) => ({ shape, low, high });
export const positive = (shape) => input(shape, 0.3, 2);

/** A call of an op on some inputs. `firstOrderOnly` gives the reason why an op has no second derivative. */
export const sample = (inputs, call, { firstOrderOnly } = {}) => ({
  inputs: inputs.map((spec) => (Array.isArray(spec) ? input(spec) : spec)),
  call,
  firstOrderOnly,
});

/** For an op whose result never needs a gradient, or that is not a function of tensors. */
export const notDifferentiable = [];

export const indices = (data) => m.tensor(data, { dtype: "int64" });

/** Evenly spaced values in a shuffled order, so that no two tie and none sits at a round number's kink. */
export function valuesOf({ shape, low, high }, seed) {
  const count = shape.reduce((a, b) => a * b, 1);
  const values = Float64Array.from(
    { length: count },
    (_, at) => low + ((high - low) * (at + 0.137 + 0.211 * (seed % 4))) / count,
  );
  let state = Math.imul(seed + 1, 0x9e3779b1);
  for (let at = count - 1; at > 0; at--) {
    state = Math.imul(state ^ (state >>> 15), 0x2c1b3c6d) + 1;
    const other = (state >>> 8) % (at + 1);
    [values[at], values[other]] = [values[other], values[at]];
  }
  return values;
}
