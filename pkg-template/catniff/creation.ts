// What the creation statics share.

import { showValue, ValueError } from "../errors.js";
import { type DType, dtypeInfo } from "../tensor/dtypes.js";
import { moveTo } from "./devices.js";
import type { Tensor } from "./tensor.js";
import type { TensorOptions } from "./types.js";

/** Sets the fields that do not describe the data. */
export function configure(tensor: Tensor, { requiresGrad, grad, children, gradFn, device }: TensorOptions): Tensor {
  if (requiresGrad) tensor.requiresGrad = true;
  if (grad !== undefined) tensor.grad = grad;
  if (children !== undefined) tensor.children = children;
  if (gradFn !== undefined) tensor.gradFn = gradFn;
  if (device !== undefined) moveTo(tensor, device);
  return tensor;
}

/** The dtype that a random draw is made in, before it is cut to an integer. */
export const drawnDType = (dtype: DType): DType => (dtypeInfo(dtype).isFloat ? dtype : "float64");

export function whole(name: string, value: number, op?: string): number {
  if (!Number.isInteger(value)) throw new ValueError(`${name} must be a whole number, not ${showValue(value)}`, op);
  return value;
}

export function real(name: string, value: number, op?: string): number {
  if (typeof value !== "number") throw new ValueError(`${name} must be a number, not ${showValue(value)}`, op);
  return value;
}

export function atLeastOne(name: string, value: number): number {
  if (whole(name, value) < 1) throw new ValueError(`${name} must be at least 1, not ${value}`);
  return value;
}
