// A copy of `margay` that notes the arguments of each call that is made from outside the library.
import * as m from "margay";
import { mapLeaves, TensorSpec } from "./values.mjs";

/** `[name, arguments]`, with a method's tensor first. */
export const calls = [];
let depth = 0;

function describe(value) {
  if (!(value instanceof m.Tensor)) return value;
  if (value.isSparse) return describe(value.toDense()).with({ state: "sparse" });
  const real = value.isComplex() ? value.resolveConj().viewAsReal() : value;
  return new TensorSpec([...value.shape], value.dtype, { data: Float64Array.from(real.double().toFlatArray()) });
}

export const spied = (name, original, isMethod = false) =>
  function (...values) {
    try {
      if (depth++ === 0) calls.push([name, mapLeaves(isMethod ? [this, ...values] : values, describe)]);
      return original.apply(this, values);
    } finally {
      depth--;
    }
  };

function copy(namespace) {
  const entries = Object.entries(namespace).map(([name, value]) => {
    if (typeof value === "function" && /^[a-z]/.test(name)) return [name, spied(name, value)];
    return [name, typeof value === "object" && name !== "default" ? copy(value) : value];
  });
  return Object.fromEntries(entries);
}

export default copy(m);
