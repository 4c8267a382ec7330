// Clearing and clipping the gradients of a list of parameters.

import { type Arguments, bind, switchOf } from "../api/arguments.js";
import { assign, callInPlace } from "../autograd/call.js";
import { dropGrad, peekGrad } from "../autograd/grad-field.js";
import { cutHistory, isSparse } from "../autograd/graph.js";
import { withRecording } from "../autograd/mode.js";
import { named, showValue, ValueError } from "../errors.js";
import * as P from "../generated/primitives.js";
import { itemsOf } from "../ops/checks.js";
import { cast } from "../ops/convert.js";
import { zeros } from "../ops/create.js";
import { workingDType } from "../ops/dims.js";
import { stack } from "../ops/join.js";
import { norm } from "../ops/moments.js";
import { item } from "../ops/read.js";
import { requireAll } from "../ops/require.js";
import { deferral } from "../runtime/deferral.js";
import { scoped } from "../runtime/scope.js";
import { Tensor } from "../tensor/tensor.js";

/** @internal Runs `body` with nothing recorded, and frees what it made but does not return. */
export const untracked = <T>(body: () => T): T => withRecording(false, () => scoped(body));

/** @internal One tensor, or several from any iterable, checked. */
export function tensorList(op: string, tensors: unknown): Tensor[] {
  const list = named(op, () => itemsOf(tensors)) ?? [tensors];
  for (const entry of list) {
    if (!(entry instanceof Tensor)) throw new ValueError(`a parameter must be a tensor, not ${showValue(entry)}`, op);
  }
  return list as Tensor[];
}

/** @internal */
export function clearGrads(parameters: readonly Tensor[], setToNone: boolean | { setToNone?: boolean }): void {
  if (setToNone === true || switchOf("zeroGrad", "setToNone", setToNone)) {
    for (const parameter of parameters) dropGrad(parameter);
    return;
  }
  for (const grad of gradsOf("zeroGrad", parameters)) {
    cutHistory(grad);
    assign(grad, 0);
  }
}

/** @internal The gradients' elements. For a sparse one they are its values, which can be scaled and clamped in its place. */
export const gradsOf = (op: string, parameters: unknown): Tensor[] =>
  [...new Set(tensorList(op, parameters))].flatMap((parameter) => {
    const grad = peekGrad(parameter);
    return isSparse(grad) ? grad.mergeInPlace() : (grad ?? []);
  });

const CLIP_NORM = "maxNorm:number, normType:number=2, errorIfNonfinite:boolean=false";

/** Scales the gradients in place, so that their norm as one vector is at most `maxNorm`. Returns the norm before. */
export function clipGradNorm_(parameters: Tensor | Iterable<Tensor>, ...args: Arguments<typeof CLIP_NORM>): Tensor {
  const { maxNorm, normType, errorIfNonfinite } = bind("clipGradNorm_", CLIP_NORM, args);
  if (!(maxNorm >= 0)) throw new ValueError(`maxNorm must not be negative, but is ${maxNorm}`, "clipGradNorm_");
  const grads = gradsOf("clipGradNorm_", parameters).filter((grad) => grad.numel > 0);
  return untracked(() => {
    if (grads.length === 0) return zeros([]);
    const norms = grads.map((grad) => norm(cast(grad, workingDType(grad)), normType));
    const total = norm(stack(norms), normType);
    if (errorIfNonfinite && deferral.current !== null) {
      requireAll(P.lt(total, Infinity), "the norm of the gradients is not finite");
    } else if (errorIfNonfinite && !Number.isFinite(item(total))) {
      throw new ValueError(`the norm of the gradients is ${item(total)}`, "clipGradNorm_");
    }
    const scale = P.clamp(P.div(maxNorm, P.add(total, 1e-6)), 0, 1);
    for (const grad of grads) callInPlace(P.table.mul, [grad, scale]);
    return total;
  });
}

/** Clamps each element of the gradients to ±`clipValue`, in place. */
export function clipGradValue_(parameters: Tensor | Iterable<Tensor>, clipValue: number): void {
  if (typeof clipValue !== "number" || !(clipValue >= 0)) {
    throw new ValueError(`clipValue must be a number from 0 up, not ${showValue(clipValue)}`, "clipGradValue_");
  }
  untracked(() => {
    for (const grad of gradsOf("clipGradValue_", parameters)) callInPlace(P.table.clamp, [grad, -clipValue, clipValue]);
  });
}
