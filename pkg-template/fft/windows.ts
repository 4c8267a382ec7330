// Windows for `stft`. A periodic one is a symmetric one of the next length without its last point.

import * as P from "../generated/primitives.js";
import { ones } from "../ops/create.js";
import { i0e } from "../special/functions.js";
import { getDefaultDtype } from "../tensor/default-dtype.js";
import type { Tensor } from "../tensor/tensor.js";
import type { DType, Int } from "../types.js";
import { steps } from "./frequencies.js";

/** `shape` gets positions from −1 to 1. */
function windowOf(length: number, periodic: boolean, dtype: DType, shape: (x: Tensor) => Tensor): Tensor {
  const [k, span] = [steps(length, length, dtype), periodic ? length : length - 1];
  return length <= 1 ? ones([length], dtype) : P.cast(shape(P.div(P.addScaled(-span, k, 2), span)), dtype);
}

const wave = (x: Tensor, turns: number): Tensor => P.cos(P.mul(x, turns * Math.PI));

/**
 * The window `alpha - beta cos(2πk / N)`. `N` is the length, or without `periodic` one less.
 *
 * @op
 * @factory
 */
export function hammingWindow(
  windowLength: Int,
  periodic = true,
  alpha = 0.54,
  beta = 0.46,
  dtype: DType = getDefaultDtype(),
): Tensor {
  return windowOf(windowLength, periodic, dtype, (x) => P.addScaled(alpha, wave(x, 1), beta));
}

/**
 * The window `sin²(πk / N)`.
 *
 * @op
 * @factory
 */
export function hannWindow(windowLength: Int, periodic = true, dtype: DType = getDefaultDtype()): Tensor {
  return hammingWindow(windowLength, periodic, 0.5, 0.5, dtype);
}

/**
 * The window `0.42 - 0.5 cos(2πk / N) + 0.08 cos(4πk / N)`.
 *
 * @op
 * @factory
 */
export function blackmanWindow(windowLength: Int, periodic = true, dtype: DType = getDefaultDtype()): Tensor {
  return windowOf(windowLength, periodic, dtype, (x) =>
    P.addScaled(P.addScaled(0.42, wave(x, 1), 0.5), wave(x, 2), 0.08),
  );
}

/**
 * The triangular window.
 *
 * @op
 * @factory
 */
export function bartlettWindow(windowLength: Int, periodic = true, dtype: DType = getDefaultDtype()): Tensor {
  return windowOf(windowLength, periodic, dtype, (x) => P.sub(1, P.abs(x)));
}

/**
 * The window `i0(beta √(1 - x²)) / i0(beta)`, for `x` from −1 to 1.
 *
 * @op
 * @factory
 */
export function kaiserWindow(windowLength: Int, periodic = true, beta = 12, dtype: DType = getDefaultDtype()): Tensor {
  return windowOf(windowLength, periodic, dtype, (x) => {
    const [top, y] = [Math.abs(beta), P.mul(P.sqrt(P.sub(1, P.mul(x, x))), Math.abs(beta))];
    return P.div(P.mul(i0e(y), P.exp(P.sub(y, top))), i0e(P.cast(top, "float64")));
  });
}
