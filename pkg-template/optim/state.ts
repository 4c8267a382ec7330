// What an optimiser keeps for each parameter between steps, and how that is read from a saved state.

import { showValue, ValueError } from "../errors.js";
import * as P from "../generated/primitives.js";
import { type SavedValue, savedTensor } from "../nn/state.js";
import { item } from "../ops/read.js";
import { undoLog } from "../runtime/deferral.js";
import { keep } from "../runtime/scope.js";
import { Tensor } from "../tensor/tensor.js";

/** An entry of an optimiser's state. Only `LBFGS` keeps lists. */
export type StateValue = Tensor | number | Tensor[] | number[];

/** Makes an entry of its own from a saved value. `key` names it in an error. */
export type Reader<Value> = (saved: SavedValue, key: string, parameter: Tensor) => Value;

/** PyTorch saves a count as a tensor. */
export function readNumber(saved: SavedValue, key: string): number {
  const count = saved instanceof Tensor ? item(saved) : saved;
  if (typeof count !== "number") throw new ValueError(`${key} must be a number, not ${showValue(saved)}`);
  return count;
}

/** A tensor in the parameter's dtype, and by default of its shape. */
export const readBuffer = (saved: SavedValue, key: string, parameter: Tensor, shape = parameter.shape): Tensor =>
  P.cast(savedTensor(key, saved, parameter, shape), parameter.dtype);

export const tensorsAmong = (value: StateValue | undefined): Tensor[] =>
  [value].flat().filter((entry) => entry instanceof Tensor);

/** Its tensors outlive every `tidy`, and a step that fails inside `jit` leaves its entries as they were. */
export class StateMap<Value extends StateValue> extends Map<Tensor, Value> {
  readonly #read: Reader<Value>;

  constructor(read: Reader<Value>) {
    super();
    this.#read = read;
  }

  read(saved: SavedValue, key: string, parameter: Tensor): Value {
    return this.#read(saved, key, parameter);
  }

  override set(parameter: Tensor, value: Value): this {
    if (typeof value !== "number") tensorsAmong(value).forEach(keep);
    undoLog()?.onFailure(this.#restorer(parameter));
    return super.set(parameter, value);
  }

  #restorer(parameter: Tensor): () => void {
    const old = this.get(parameter);
    return () => {
      const fresh = this.get(parameter);
      if (fresh instanceof Tensor && fresh !== old) fresh.dispose();
      if (old === undefined) this.delete(parameter);
      else super.set(parameter, old);
    };
  }
}
