// Activations that have options, or that are made of several primitives.

import { each, record, wrt } from "../../autograd/derivative.js";
import { withRecording } from "../../autograd/mode.js";
import { DTypeError, ShapeError, showShape, ValueError } from "../../errors.js";
import * as P from "../../generated/primitives.js";
import { cast } from "../../ops/convert.js";
import { isFloat, isInexact, requireFloat, requireSameDType, workingDType, wrapDim } from "../../ops/dims.js";
import { getDefaultDtype } from "../../tensor/default-dtype.js";
import type { Tensor } from "../../tensor/tensor.js";
import type { DType, Int } from "../../types.js";
import { alongDim, inPlaceIf, widened } from "./shared.js";

const SELU_ALPHA = 1.6732632423543772;
const SELU_SCALE = 1.0507009873554805;

/** Unlike `clamp`, it passes no gradient at the bounds themselves. */
const HARDTANH = each<[low: number, high: number]>(
  wrt("a", (g, { a, attributes: [low, high] }) => P.where(P.logicalOr(P.le(a, low), P.ge(a, high)), 0, g)),
);

/** A setting in the tensor's kind of number, so that it cannot promote an integer tensor. */
const settingFor = (input: Tensor, value: number): number => (isFloat(input) ? value : Math.trunc(value));

/**
 * `input` times the normal distribution function, or times its tanh approximation.
 *
 * @op nn.functional
 * @inplace
 */
export function gelu(input: Tensor, approximate: "none" | "tanh" = "none"): Tensor {
  return approximate === "tanh" ? P.geluTanh(input) : P.gelu(input);
}

/**
 * `input` where it is positive, else `negativeSlope * input`.
 *
 * @op nn.functional
 * @inplace
 */
export function leakyRelu(input: Tensor, negativeSlope = 0.01, inplace = false): Tensor {
  return inPlaceIf(inplace, input, (x) => P.leakyRelu(x, negativeSlope));
}

/**
 * `leakyRelu` with slopes that are a tensor: one for all elements, or one for each index of dim 1.
 *
 * @op root nn.functional
 */
export function prelu(input: Tensor, weight: Tensor): Tensor {
  requireFloat(input);
  requireSameDType(input, weight);
  if (weight.ndim > 1 || (weight.numel !== 1 && weight.numel !== input.shape[1])) {
    throw new ShapeError(
      `the weight ${showShape(weight.shape)} must have one slope, or one for each channel of ${showShape(input.shape)}`,
    );
  }
  return P.leakyRelu(input, weight.numel === 1 ? P.reshape(weight, []) : alongDim(weight, 1, input.ndim));
}

/**
 * `input` where it is positive, else `alpha * (exp(input) - 1)`.
 *
 * @op nn.functional
 * @inplace
 */
export function elu(input: Tensor, alpha = 1, inplace = false): Tensor {
  return inPlaceIf(inplace, input, (x) => P.elu(x, alpha, 1, 1));
}

/**
 * `input` where it is positive, else `alpha * (exp(input / alpha) - 1)`.
 *
 * @op root nn.functional
 * @inplace
 */
export function celu(input: Tensor, alpha = 1, inplace = false): Tensor {
  if (alpha === 0) throw new ValueError("alpha cannot be 0");
  return inPlaceIf(inplace, input, (x) => P.elu(x, alpha, 1, 1 / alpha));
}

/**
 * `elu` with the two constants that keep a layer's mean at 0 and its variance at 1.
 *
 * @op root nn.functional
 * @inplace
 */
export function selu(input: Tensor, inplace = false): Tensor {
  return inPlaceIf(inplace, input, (x) => P.elu(x, SELU_ALPHA * SELU_SCALE, SELU_SCALE, 1));
}

/**
 * `log(1 + exp(beta * input)) / beta`, or `input` itself where `beta * input` is above `threshold`.
 *
 * @op nn.functional
 */
export function softplus(input: Tensor, beta = 1, threshold_ = 20): Tensor {
  return P.softplus(input, beta, threshold_);
}

/**
 * `input / (1 + abs(input))`.
 *
 * @op nn.functional
 */
export function softsign(input: Tensor): Tensor {
  if (!isInexact(input)) return softsign(cast(input, getDefaultDtype()));
  const x = cast(input, workingDType(input));
  return cast(P.div(x, P.add(P.abs(x), 1)), input.dtype);
}

/**
 * Clamps to `[minVal, maxVal]`. The gradient is 0 at the bounds.
 *
 * @op nn.functional
 * @inplace
 */
export function hardtanh(input: Tensor, minVal = -1, maxVal = 1, inplace = false): Tensor {
  if (minVal > maxVal) throw new ValueError(`minVal ${minVal} must not be above maxVal ${maxVal}`);
  if (input.dtype === "bool") throw new DTypeError("not defined for bool tensors; cast them");
  if (input._layout.info.kind === "uint" && settingFor(input, minVal) < 0) {
    throw new ValueError(`minVal ${minVal} does not fit ${input.dtype}`);
  }
  return inPlaceIf(inplace, input, (x) => {
    const result = withRecording(false, () => P.clamp(x, settingFor(x, minVal), settingFor(x, maxVal)));
    return record("hardtanh", HARDTANH, [x], [minVal, maxVal], result);
  });
}

/**
 * Clamps to `[0, 6]`.
 *
 * @op nn.functional
 * @inplace
 */
export function relu6(input: Tensor, inplace = false): Tensor {
  return hardtanh(input, 0, 6, inplace);
}

/**
 * `value` where `input` is at most `threshold`, else `input`.
 *
 * @op root nn.functional
 * @inplace
 */
export function threshold(input: Tensor, threshold_: number, value: number, inplace = false): Tensor {
  return inPlaceIf(inplace, input, (x) => P.where(P.le(x, settingFor(x, threshold_)), settingFor(x, value), x));
}

/**
 * 0 where `input` is within `lambd` of 0, else `input`.
 *
 * @op root nn.functional
 */
export function hardshrink(input: Tensor, lambd = 0.5): Tensor {
  requireFloat(input);
  return P.where(P.le(P.abs(input), lambd), 0, input);
}

/**
 * Moves each element toward 0 by `lambd`, and stops there.
 *
 * @op nn.functional
 */
export function softshrink(input: Tensor, lambd = 0.5): Tensor {
  requireFloat(input);
  if (!(lambd >= 0)) throw new ValueError(`lambd must not be negative, but is ${lambd}`);
  return P.sub(input, P.clamp(input, -lambd, lambd));
}

/**
 * `input - tanh(input)`.
 *
 * @op nn.functional
 */
export function tanhshrink(input: Tensor): Tensor {
  if (!isInexact(input)) return tanhshrink(cast(input, getDefaultDtype()));
  const x = cast(input, workingDType(input));
  return cast(P.sub(x, P.tanh(x)), input.dtype);
}

/**
 * The first half of a dim times the sigmoid of its second half.
 *
 * @op nn.functional
 */
export function glu(input: Tensor, dim: Int = -1): Tensor {
  const size = input.shape[wrapDim(dim, input.ndim)];
  if (size % 2 !== 0) throw new ShapeError(`dim ${dim} of ${showShape(input.shape)} does not split into halves`);
  const gate = P.sigmoid(widened(P.slice(input, dim, size / 2, size, 1)));
  return cast(P.mul(P.slice(input, dim, 0, size / 2, 1), gate), input.dtype);
}

/**
 * The softmax of `-input`.
 *
 * @op nn.functional
 */
export function softmin(input: Tensor, dim: Int = -1, dtype: DType = input.dtype): Tensor {
  return P.softmax(P.neg(cast(input, dtype)), dim, false);
}
