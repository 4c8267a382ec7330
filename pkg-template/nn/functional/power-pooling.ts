// Pools that take the p-norm of each window.
import { ValueError } from "../../errors.js";
import * as P from "../../generated/primitives.js";
import { cast } from "../../ops/convert.js";
import { perDim, product } from "../../ops/dims.js";
import type { Tensor } from "../../tensor/tensor.js";
import type { Dims } from "../../types.js";
import { avgPool1d, avgPool2d, avgPool3d } from "./pooling.js";
import { widened } from "./shared.js";

function lpPool(
  rank: number,
  input: Tensor,
  p: number,
  kernelSize: Dims,
  stride: Dims | undefined,
  ceilMode: boolean,
): Tensor {
  if (p === 0 || !Number.isFinite(p)) throw new ValueError(`normType must be finite and not 0, but is ${p}`);
  const means = [avgPool1d, avgPool2d, avgPool3d][rank - 1](P.pow(widened(input), p), kernelSize, stride, 0, ceilMode);
  // The root has no slope at 0, so a window of zeros gets no gradient.
  const sums = P.mul(P.where(P.eq(means, 0), 0, means), product(perDim("kernelSize", kernelSize, rank)));
  return cast(P.pow(sums, 1 / p), input.dtype);
}

/**
 * `sum(x ** normType) ** (1 / normType)` over each window of `[batch, channels, length]`.
 *
 * @op nn.functional
 * @nomethod
 */
export function lpPool1d(input: Tensor, normType: number, kernelSize: Dims, stride?: Dims, ceilMode = false): Tensor {
  return lpPool(1, input, normType, kernelSize, stride, ceilMode);
}

/**
 * `sum(x ** normType) ** (1 / normType)` over each window of `[batch, channels, height, width]`.
 *
 * @op nn.functional
 * @nomethod
 */
export function lpPool2d(input: Tensor, normType: number, kernelSize: Dims, stride?: Dims, ceilMode = false): Tensor {
  return lpPool(2, input, normType, kernelSize, stride, ceilMode);
}

/**
 * `sum(x ** normType) ** (1 / normType)` over each window of `[batch, channels, depth, height, width]`.
 *
 * @op nn.functional
 * @nomethod
 */
export function lpPool3d(input: Tensor, normType: number, kernelSize: Dims, stride?: Dims, ceilMode = false): Tensor {
  return lpPool(3, input, normType, kernelSize, stride, ceilMode);
}
