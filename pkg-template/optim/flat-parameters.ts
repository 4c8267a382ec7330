// A list of parameters seen as one real vector, which is how L-BFGS treats them.

import { assign } from "../autograd/call.js";
import { peekGrad } from "../autograd/grad-field.js";
import * as P from "../generated/primitives.js";
import { cast, clone } from "../ops/convert.js";
import { zeros } from "../ops/create.js";
import { workingDType } from "../ops/dims.js";
import { cat } from "../ops/join.js";
import { onDevice } from "../runtime/placement.js";
import { isComplexTensor } from "../tensor/complex.js";
import type { Tensor } from "../tensor/tensor.js";
import { addScaled_, parts } from "./updates.js";

export const flatLength = (parameters: readonly Tensor[]): number =>
  parameters.reduce((sum, parameter) => sum + parameter.numel * (isComplexTensor(parameter) ? 2 : 1), 0);

/** The gradients in one new vector. A parameter that is frozen, or has no gradient, counts as having zeros. */
export function flatGrad(parameters: readonly Tensor[]): Tensor {
  const pieces = parameters.map((parameter) => {
    const grad = parameter.requiresGrad ? peekGrad(parameter) : undefined;
    const real = parts(grad ?? onDevice(parameter.device, () => zeros(parameter.shape, parameter.dtype)));
    return P.reshape(cast(real, workingDType(real)), [real.numel]);
  });
  return cat(pieces);
}

/** Adds `step` times a vector to the parameters. */
export function addFlat(parameters: readonly Tensor[], vector: Tensor, step: number): void {
  let start = 0;
  for (const real of parameters.map(parts)) {
    addScaled_(real, P.view(P.slice(vector, 0, start, start + real.numel, 1), real.shape), step);
    start += real.numel;
  }
}

export const copiesOf = (parameters: readonly Tensor[]): Tensor[] => parameters.map(clone);

export function restore(parameters: readonly Tensor[], copies: readonly Tensor[]): void {
  for (const [at, parameter] of parameters.entries()) assign(parameter, copies[at]);
}
