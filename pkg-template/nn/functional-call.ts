// A module as a function of its tensors.

import { isPlainObject } from "../api/tree.js";
import { named, ShapeError, showShape, showValue, ValueError } from "../errors.js";
import { itemsOf } from "../ops/checks.js";
import { synchronousBody } from "../runtime/synchronous.js";
import { sameShape } from "../tensor/layout.js";
import type { Tensor } from "../tensor/tensor.js";
import { requireTensor } from "../transforms/arguments.js";
import { tensorsOf } from "./walk.js";

type State = Readonly<Record<string, Tensor>>;

/**
 * Calls `module.forward` with some of its parameters and buffers replaced, by their keys in `stateDict`, and puts the
 * module's own back. `tensors` may be a list of such objects. Tied tensors stay tied.
 */
export function functionalCall<Args extends unknown[], R>(
  module: { forward(...args: Args): R },
  tensors: State | readonly State[],
  args: Readonly<NoInfer<Args>> | Tensor = [] as never,
): R {
  return named("functionalCall", () => {
    if (typeof module?.forward !== "function") throw new ValueError(`expected a module, not ${showValue(module)}`);
    const found = tensorsOf(module, "", undefined, true);
    const own = new Map(found.map(({ key, value }) => [key, value]));
    const replacements = new Map<Tensor, Tensor>();
    const byKey = new Map<string, Tensor>();
    for (const state of itemsOf(tensors) ?? [tensors]) {
      if (!isPlainObject(state)) throw new ValueError(`expected an object of tensors, not ${showValue(state)}`);
      for (const [key, value] of Object.entries(state)) {
        const [old, tensor] = [own.get(key), requireTensor("the state", value)];
        if (old === undefined) throw new ValueError(`the module has no tensor ${showValue(key)}`);
        if (!sameShape(old.shape, tensor.shape)) {
          throw new ShapeError(`${showValue(key)} has shape ${showShape(old.shape)}, not ${showShape(tensor.shape)}`);
        }
        replacements.set(old, tensor);
        byKey.set(key, tensor);
      }
    }
    try {
      for (const { replace, key, value } of found) replace(byKey.get(key) ?? replacements.get(value) ?? value);
      return synchronousBody(module.forward(...((itemsOf(args) ?? [args]) as Args)));
    } finally {
      for (const { replace, value } of found) replace(value);
    }
  });
}
