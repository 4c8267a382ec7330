import { named } from "../errors.js";
import { bounded } from "../ops/checks.js";
import { clone } from "../ops/convert.js";
import { keep } from "../runtime/scope.js";
import { Tensor } from "../tensor/tensor.js";
import { untracked } from "./gradients.js";
import { isParameter, Parameter } from "./parameter.js";
import { copied } from "./stand-in.js";
import { isCollection, walk } from "./walk.js";

function copyOf<T>(value: T, copies: Map<unknown, unknown>): T {
  if (typeof value !== "object" || value === null) return value;
  if (copies.has(value)) return copies.get(value) as T;
  if (value instanceof Tensor) {
    const copy = untracked(() => {
      const data = copied(value, clone);
      return isParameter(value) ? new Parameter(data, value.requiresGrad) : data;
    });
    copies.set(value, keep(copy));
    return copy as T;
  }
  if (isCollection(value)) {
    const copy = "get" in value ? new Map() : new Set();
    copies.set(value, copy);
    for (const [key, item] of value.entries()) {
      if (copy instanceof Map) copy.set(key, copyOf(item, copies));
      else copy.add(copyOf(item, copies));
    }
    return copy as T;
  }
  // TypedArrays, dates and the like have contents that fields do not show, so they are shared.
  if (!Array.isArray(value) && Object.prototype.toString.call(value) !== "[object Object]") return value;
  const copy = Array.isArray(bounded(value, 0)) ? [] : Object.create(Object.getPrototypeOf(value));
  copies.set(value, Object.defineProperties(copy, Object.getOwnPropertyDescriptors(value)));
  for (const [field, child] of Object.entries(value)) Reflect.set(copy, field, copyOf(child, copies));
  return copy;
}

/**
 * A model with its own copy of each tensor and object in its fields. Ties among them are kept. Functions are shared, so
 * a closure still sees the original, and `#private` fields cannot be copied.
 */
export function deepCopy<T>(model: T): T {
  return named("deepCopy", () => {
    // The walk refuses fields that nest too deep to copy.
    if (typeof model === "object" && model !== null && !(model instanceof Tensor)) walk(model, () => true);
    return copyOf(model, new Map());
  });
}
