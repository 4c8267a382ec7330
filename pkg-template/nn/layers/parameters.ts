// What layers share: how they make their tensors, and how they run several ops as one.

import { chosenDevices } from "../../api/arguments.js";
import { blame } from "../../errors.js";
import { empty, full } from "../../ops/create.js";
import { checkDevice, onDevice, placement } from "../../runtime/placement.js";
import { scoped } from "../../runtime/scope.js";
import { Tensor } from "../../tensor/tensor.js";
import type { DType } from "../../types.js";
import { constant_, uniform_ } from "../init.js";
import { Parameter } from "../parameter.js";
import { building, standIn } from "../stand-in.js";

/** Runs a layer's body in a scope and on its input's device, and puts the layer's name on its errors. */
export function asOneOp<T>(layer: object, input: unknown, body: () => T): T {
  try {
    return onDevice(input instanceof Tensor ? input.device : placement.device, () => scoped(body));
  } catch (error) {
    throw blame(error, layer.constructor.name);
  }
}

/** Makes a layer's tensors, on the device that its constructor was given or else the default one. */
export function placed<T>(layer: object, make: () => T): T {
  const device = chosenDevices.get(layer) ?? placement.device;
  return asOneOp(layer, undefined, () => onDevice(checkDevice(device), make));
}

/** A parameter with arbitrary elements, for an initialiser. */
export function emptyParameter(layer: object, shape: readonly number[], dtype: DType): Parameter {
  return placed(
    layer,
    () => new Parameter(building.skipsWeights ? standIn(full([], NaN, dtype), shape) : empty(shape, dtype)),
  );
}

/** Fills each tensor uniformly on ±1/√fan, which is what most layers start from. */
export function drawUniform(tensors: readonly (Tensor | undefined)[], fan: number): void {
  const bound = fan > 0 ? 1 / Math.sqrt(fan) : 0;
  for (const tensor of tensors) if (tensor !== undefined) uniform_(tensor, -bound, bound);
}

export function uniformParameter(layer: object, shape: readonly number[], fan: number, dtype: DType): Parameter {
  const parameter = emptyParameter(layer, shape, dtype);
  drawUniform([parameter], fan);
  return parameter;
}

export function constantParameter(layer: object, shape: readonly number[], value: number, dtype: DType): Parameter {
  return constant_(emptyParameter(layer, shape, dtype), value);
}
