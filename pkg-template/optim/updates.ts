// The steps that update rules are made of.

import { assign, callInPlace } from "../autograd/call.js";
import * as P from "../generated/primitives.js";
import { to } from "../ops/convert.js";
import { empty } from "../ops/create.js";
import type { SparseTensor } from "../ops/sparse/tensor.js";
import { onDevice, placement } from "../runtime/placement.js";
import { scoped } from "../runtime/scope.js";
import { isComplexTensor, pairsOf } from "../tensor/complex.js";
import type { Tensor } from "../tensor/tensor.js";
import type { Operand } from "../types.js";

/** A parameter's entry in `map`, which starts at `first` and follows the parameter's dtype, device and sharding. */
export function bufferOf(map: Map<Tensor, Tensor>, parameter: Tensor, first = 0, shape = parameter.shape): Tensor {
  const old = map.get(parameter);
  let buffer = old as Tensor;
  if (old?.dtype !== parameter.dtype || old.device !== parameter.device) {
    buffer =
      old === undefined
        ? onDevice(parameter.device, () => empty(shape, parameter.dtype))
        : scoped(() => to(old, parameter));
    if (old === undefined) assign(parts(buffer), first);
    old?.dispose();
    map.set(parameter, buffer);
  }
  const split = shape === parameter.shape ? placement.alike(buffer, parameter) : buffer;
  if (split !== buffer) {
    buffer.dispose();
    buffer = split;
    map.set(parameter, buffer);
  }
  return buffer;
}

/** The rules that square a gradient treat a complex number as two real ones, as PyTorch's do. */
export const parts = (tensor: Tensor): Tensor => (isComplexTensor(tensor) ? pairsOf(tensor) : tensor);

export const addScaled_ = (target: Tensor, other: Operand, alpha: Operand): Tensor =>
  callInPlace(P.table.addScaled, [target, other, alpha]);
export const scale_ = (target: Tensor, factor: Operand): Tensor => callInPlace(P.table.mul, [target, factor]);
/** Moves a running average toward `value`, keeping the share `decay` of it. */
export const average_ = (target: Tensor, value: Tensor, decay: number): Tensor =>
  addScaled_(scale_(target, decay), value, 1 - decay);

/** The gradient to descend, with the weight's penalty. */
export function penalised(parameter: Tensor, grad: Tensor, maximize: boolean, weightDecay: number): Tensor {
  const signed = maximize ? P.neg(grad) : grad;
  return weightDecay === 0 ? signed : P.addScaled(signed, parameter, weightDecay);
}

/** Counts a parameter's step, and gives its number, from 1. */
export function nextStep(counts: Map<Tensor, number>, parameter: Tensor): number {
  const step = (counts.get(parameter) ?? 0) + 1;
  counts.set(parameter, step);
  return step;
}

/**
 * Applies a rule to just the rows that a sparse gradient has. It gets their total gradient and copies of those rows of
 * each tensor, to change in place. A row that comes twice is changed alike twice, so nothing has to be read or coalesced.
 */
export function updateRows(grad: SparseTensor, tensors: Tensor[], rule: (grad: Tensor, rows: Tensor[]) => void): void {
  onDevice(grad.device, () => {
    const [places, wholes] = [grad.places(), tensors.map((tensor) => grad.flattened(tensor))];
    const rows = wholes.map((whole) => P.indexSelect(whole, places, 0));
    rule(grad.totals(), rows);
    for (const [at, whole] of wholes.entries()) callInPlace(P.table.indexCopy, [whole, places, rows[at]], [0]);
  });
}
