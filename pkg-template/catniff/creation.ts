// What the creation statics share.

import { blame, showValue, ValueError } from "../errors.js";
import { cast } from "../ops/convert.js";
import { onDevice } from "../runtime/placement.js";
import { scoped, track } from "../runtime/scope.js";
import { type DType, dtypeInfo } from "../tensor/dtypes.js";
import type { Tensor as MargayTensor } from "../tensor/tensor.js";
import { twin } from "./apply.js";
import { moveTo } from "./devices.js";
import { arranged, requireOptions } from "./input.js";
import type { Tensor } from "./tensor.js";
import type { TensorOptions } from "./types.js";

type Make = (dtype: DType) => MargayTensor;

/** Sets the fields that do not describe the data. */
export function configure(tensor: Tensor, { requiresGrad, grad, children, gradFn, device }: TensorOptions): Tensor {
  if (requiresGrad) tensor.requiresGrad = true;
  if (grad !== undefined) tensor.grad = grad;
  if (children !== undefined) tensor.children = children;
  if (gradFn !== undefined) tensor.gradFn = gradFn;
  if (device !== undefined) moveTo(tensor, device);
  return tensor;
}

/** A new tensor with the constructor's options. `fallback` is the dtype unless they give one. */
export function create(name: string, options: TensorOptions, make: Make, fallback: DType = "float32"): Tensor {
  try {
    requireOptions(options);
    const dtype = dtypeInfo(options.dtype ?? fallback).name;
    const tensor = onDevice("cpu", () =>
      scoped(() => track(twin(arranged(cast(make(dtype), dtype), options))) as Tensor),
    );
    return configure(tensor, options);
  } catch (error) {
    throw blame(error, name);
  }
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
