// An optimiser's step that is skipped if a flag is set. On the GPU the flag cannot be read without waiting for all the
// work before it, so there the step is queued either way, in a form that changes nothing if the flag turns out set.
import { assign } from "../autograd/call.js";
import { peekGrad } from "../autograd/grad-field.js";
import { isSparse } from "../autograd/graph.js";
import { DeviceError } from "../errors.js";
import * as P from "../generated/primitives.js";
import { clone } from "../ops/convert.js";
import { full } from "../ops/create.js";
import { item } from "../ops/read.js";
import { BaseOptimizer, type StateMaps, stepping } from "../optim/optimizer.js";
import type { StateValue } from "../optim/state.js";
import { onDevice } from "../runtime/placement.js";
import { storageOf, Tensor } from "../tensor/tensor.js";

/** What a scaler needs of an optimiser. */
export interface Steppable {
  readonly paramGroups: readonly { readonly params: readonly Tensor[] }[];
  step(): unknown;
}

type Settings = Readonly<Record<string, unknown>>;

/** The rules whose state starts as zeros, and whose count of steps, if they keep one, may be a tensor. */
const UNDOABLE = ["SGD", "Adam", "AdamW", "RMSprop", "Adadelta", "Muon"];

/** The kind of the class that defines an optimiser's `update`. A user's subclass that overrides it has none. */
function ruleOf(optimizer: object): unknown {
  let owner: object | null = optimizer;
  while (owner !== null && !Object.hasOwn(owner, "update")) owner = Object.getPrototypeOf(owner);
  return owner && Object.getOwnPropertyDescriptor(owner.constructor, "kind")?.value;
}

function canStepBlindly(optimizer: Steppable): boolean {
  if (optimizer.step !== BaseOptimizer.prototype.step || !UNDOABLE.includes(ruleOf(optimizer) as string)) return false;
  const isInBuffer = (parameter: Tensor): boolean =>
    parameter.device === "webgpu" && !/float64|complex128/.test(parameter.dtype) && !isSparse(peekGrad(parameter));
  // Dampening spares the first step, and JavaScript does not know which that is.
  return optimizer.paramGroups.every((group) => !(group as Settings).dampening && group.params.every(isInBuffer));
}

/** Adam's count of steps as a tensor, since only the GPU knows how many were skipped. */
function countOnGpu(counts: Map<Tensor, StateValue>, parameter: Tensor): Tensor {
  const count = counts.get(parameter) ?? 0;
  if (count instanceof Tensor) return count;
  const tensor = onDevice("webgpu", () => full([], count as number, "float32"));
  counts.set(parameter, tensor);
  return tensor;
}

/** Runs one parameter's `update`, and takes back all that it has changed where `skips` is set. */
function updateUnless(skips: Tensor, parameter: Tensor, group: Settings, maps: StateMaps, update: () => void): void {
  const counts = maps.get("step");
  const count = counts && countOnGpu(counts, parameter);
  if (count !== undefined && group.amsgrad === false) {
    // Adam's fused kernel does nothing in a step whose number is 0, which spares the copies below.
    const before = clone(count);
    assign(count, P.where(skips, -1, count));
    update();
    assign(count, P.maximum(count, before));
    return;
  }
  const changed = (): Tensor[] => [
    parameter,
    ...[...maps.values()].flatMap((map) => (map.get(parameter) as Tensor) ?? []),
  ];
  const copies = new Map(changed().map((tensor) => [tensor, clone(tensor)]));
  update();
  for (const tensor of changed()) assign(tensor, P.where(skips, copies.get(tensor) ?? 0, tensor));
}

/** Steps an optimiser unless `skips`, a 0-d bool tensor, is set. */
export function stepUnless(optimizer: Steppable, skips: Tensor): void {
  if (skips.device === "cpu" || !canStepBlindly(optimizer)) {
    if (!storageOf(skips).canReadNow())
      throw new DeviceError(
        "for this optimiser the scaler has to read whether the gradients overflowed, and this host cannot wait for the " +
          `GPU; it needs no read for ${UNDOABLE.join(", ")} on dense gradients and without dampening`,
      );
    if (!item(skips)) optimizer.step();
    return;
  }
  const outer = stepping.around;
  stepping.around = (parameter, group, maps, update) => updateUnless(skips, parameter, group as Settings, maps, update);
  try {
    optimizer.step();
  } finally {
    stepping.around = outer;
  }
}
