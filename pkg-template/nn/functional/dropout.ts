// Dropout, of elements and of whole channels.
import { callInPlace } from "../../autograd/call.js";
import { ShapeError, showShape, ValueError } from "../../errors.js";
import * as P from "../../generated/primitives.js";
import { cast } from "../../ops/convert.js";
import { requireFloat, workingDType } from "../../ops/dims.js";
import { draw } from "../../ops/random.js";
import type { Tensor } from "../../tensor/tensor.js";
import { inPlaceIf } from "./shared.js";

/** Drops with one draw for each index of the first `drawnDims` dims. */
function drop(input: Tensor, drawnDims: number, p: number, training: boolean, inplace: boolean): Tensor {
  if (!(p >= 0 && p <= 1)) throw new ValueError(`the probability must be between 0 and 1, not ${p}`);
  if (!training || p === 0) return input;
  requireFloat(input);
  const shape = input.shape.map((size, dim) => (dim < drawnDims ? size : 1));
  const factors = draw(shape, "uniform", workingDType(input));
  callInPlace(P.table.ge, [factors, p]);
  callInPlace(P.table.mul, [factors, p === 1 ? 0 : 1 / (1 - p)]);
  return inPlaceIf(inplace, input, (x) => cast(P.mul(x, factors), x.dtype));
}

/** How many dims come before the `rank` spatial ones. */
function channelDims(input: Tensor, rank: number): number {
  const dims = input.ndim - rank;
  if (dims === 1 || dims === 2) return dims;
  throw new ShapeError(`expected ${rank + 2} dims, or ${rank + 1} without a batch, not ${showShape(input.shape)}`);
}

/**
 * Zeroes each element with probability `p`, and scales the rest by `1 / (1 - p)`. Without `training` it gives `input`.
 *
 * @op root nn.functional
 * @random
 */
export function dropout(input: Tensor, p = 0.5, training = true, inplace = false): Tensor {
  return drop(input, input.ndim, p, training, inplace);
}

/**
 * `dropout` of whole channels of `[batch, channels, length]`. The batch dim may be left out.
 *
 * @op nn.functional
 * @random
 */
export function dropout1d(input: Tensor, p = 0.5, training = true, inplace = false): Tensor {
  return drop(input, channelDims(input, 1), p, training, inplace);
}

/**
 * `dropout` of whole channels of `[batch, channels, height, width]`. As in PyTorch, dim 0 is always the batch.
 *
 * @op nn.functional
 * @random
 */
export function dropout2d(input: Tensor, p = 0.5, training = true, inplace = false): Tensor {
  if (input.ndim < 2) throw new ShapeError(`expected [batch, channels, ...], not ${showShape(input.shape)}`);
  return drop(input, 2, p, training, inplace);
}

/**
 * `dropout` of whole channels of `[batch, channels, depth, height, width]`. The batch dim may be left out.
 *
 * @op nn.functional
 * @random
 */
export function dropout3d(input: Tensor, p = 0.5, training = true, inplace = false): Tensor {
  return drop(input, channelDims(input, 3), p, training, inplace);
}
