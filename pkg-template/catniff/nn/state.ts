import { blame } from "../../errors.js";
import { state as margayState, refuseUnmatched, requireStateDict, savedTensor } from "../../nn/state.js";
import { tensorsOf } from "../../nn/walk.js";
import { cast } from "../../ops/convert.js";
import { rebind } from "../../ops/rebind.js";
import { scoped } from "../../runtime/scope.js";
import type { TensorData } from "../../types.js";
import { Tensor } from "../tensor.js";
import type { TensorValue } from "../types.js";

/** Elements by dotted path, ready for `JSON.stringify`. */
export type StateDict = Record<string, TensorValue>;

/** For a model that is any object with layers and tensors in its fields. `visited` holds objects to pass over. */
export const state = {
  /** Every tensor, once: running statistics and constants too. */
  getParameters(model: object, visited?: WeakSet<object>): Tensor[] {
    return [...new Set(tensorsOf(model, "", visited).map(({ value }) => value as Tensor))];
  },

  /** Every tensor's elements. */
  getStateDict(model: object, prefix = "", visited?: WeakSet<object>): StateDict {
    return margayState.getStateDict(model, prefix, visited);
  },

  /** Replaces each tensor that has a key, in its own dtype. If one has the wrong shape, none changes. */
  loadStateDict(model: object, stateDict: StateDict, prefix = "", visited?: WeakSet<object>): void {
    requireStateDict(stateDict);
    const all = tensorsOf(model, prefix, visited);
    const targets = all.filter(({ key }) => stateDict[key] != null);
    if (targets.length === 0 && all.length > 0) refuseUnmatched(all, stateDict);
    try {
      scoped(() => {
        const sources = targets.map(({ key, value }) => savedTensor(key, stateDict[key] as TensorData, value));
        for (const [at, { value }] of targets.entries()) rebind(value, cast(sources[at], value.dtype));
      });
    } catch (error) {
      throw blame(error, "loadStateDict");
    }
  },

  /** Calls `to_` on every tensor. */
  moveParameters(model: object, device: string): void {
    for (const tensor of state.getParameters(model)) {
      if (tensor instanceof Tensor) tensor.to_(device);
    }
  },
};
