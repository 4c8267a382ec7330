// What the layers have in common.
import { ShapeError, showShape } from "../../errors.js";
import * as P from "../../generated/primitives.js";
import { Tensor as MargayTensor } from "../../tensor/tensor.js";
import { apply } from "../apply.js";
import { whole } from "../creation.js";
import type { dtype } from "../dtypes.js";
import { Tensor } from "../tensor.js";
import type { Other, TensorOptions } from "../types.js";

export const trainable = (device?: string, dtype?: dtype): TensorOptions => ({ requiresGrad: true, device, dtype });

/** Checks a constructor's sizes, by name. */
export function requireSizes(layer: string, sizes: Record<string, number>): void {
  for (const [name, size] of Object.entries(sizes)) whole(name, size, layer);
}

/** Makes parameters that are uniform on ±1/√fan. */
export function initialiser(fan: number, device?: string, dtype?: dtype): (...shape: number[]) => Tensor {
  const bound = fan > 0 ? 1 / Math.sqrt(fan) : 0;
  return (...shape) => Tensor.uniform(shape, -bound, bound, trainable(device, dtype));
}

/** A layer's input as one of catniff's tensors. A plain value takes the dtype and the device of `like`. */
export function asInput(input: Other, like?: Tensor): Tensor {
  if (input instanceof Tensor) return input;
  if (input instanceof MargayTensor)
    return apply("forward", (x: MargayTensor) => P.expand(x, x.shape), [input], "view");
  return new Tensor(input, { dtype: like?.dtype, device: like?.device });
}

export function requireChannels(layer: string, input: Tensor, channels: number): Tensor {
  if (input.shape[1] === channels) return input;
  throw new ShapeError(`expected [batch, ${channels}, ...], not ${showShape(input.shape)}`, layer);
}
