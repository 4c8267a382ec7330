// What the states of loaders and samplers have in common.
import type { Generator } from "../../api/generator.js";
import { showValue, ValueError } from "../../errors.js";
import { fromJSON } from "../../ops/json.js";
import { onDevice } from "../../runtime/placement.js";
import { scoped } from "../../runtime/scope.js";
import { Tensor } from "../../tensor/tensor.js";
import type { TensorJSON } from "../../types.js";

/** Something that may have a state to save with a loader's. */
export interface Stateful {
  stateDict?(): unknown;
  loadStateDict?(state: never): void;
}

export interface GeneratorState {
  generator?: Tensor | undefined;
}

/** @internal A saved tensor, which may have been through JSON. */
export const savedOnHost = (saved: Tensor | TensorJSON): Tensor =>
  saved instanceof Tensor ? saved : onDevice("cpu", () => fromJSON(saved));

/** @internal */
export function loadGenerator(generator: Generator | undefined, state: GeneratorState): void {
  if (typeof state !== "object" || state === null)
    throw new ValueError(`expected what stateDict gives, not ${showValue(state)}`);
  const saved = state.generator;
  if ((saved === undefined) !== (generator === undefined))
    throw new ValueError(
      `the state was saved ${saved === undefined ? "without" : "with"} a generator, so this would not continue its run`,
    );
  if (saved !== undefined) scoped(() => void generator?.setState(savedOnHost(saved)));
}
