// Pointwise ops that are made of several primitives.

import { type Derivative, each, record, wrt } from "../autograd/derivative.js";
import { withRecording } from "../autograd/mode.js";
import { imag, real, viewAsComplex, viewAsReal } from "../complex/ops.js";
import { DTypeError, ValueError } from "../errors.js";
import * as P from "../generated/primitives.js";
import { isComplexTensor } from "../tensor/complex.js";
import type { Tensor } from "../tensor/tensor.js";
import type { DType, Int, Operand, Scalar } from "../types.js";
import { add, clamp, square } from "./arithmetic.js";
import { isnan } from "./compare.js";
import { cast, clone } from "./convert.js";
import { floatDType, isFloat, isInexact, workingDType } from "./dims.js";

/** Applies a floating-point formula, rounding only its result to a narrow dtype. */
const inFloat = (input: Tensor, formula: (x: Tensor) => Tensor): Tensor =>
  cast(formula(cast(input, workingDType(input))), floatDType(input));

/** `input + value * combine(a, b)`, rounded once for the narrow floats. */
function addCombined(combine: typeof P.mul, input: Tensor, a: Tensor, b: Tensor, value: Scalar): Tensor {
  if (!isFloat(a) || a.dtype !== input.dtype || b.dtype !== input.dtype) return add(input, combine(a, b), value);
  return inFloat(input, (x) => add(x, combine(cast(a, x.dtype), cast(b, x.dtype)), value));
}

/**
 * `input + value * tensor1 * tensor2`.
 *
 * @op
 * @inplace
 */
export function addcmul(input: Tensor, tensor1: Tensor, tensor2: Tensor, value: Scalar = 1): Tensor {
  return addCombined(P.mul, input, tensor1, tensor2, value);
}

/**
 * `input + value * tensor1 / tensor2`.
 *
 * @op
 * @inplace
 */
export function addcdiv(input: Tensor, tensor1: Tensor, tensor2: Tensor, value: Scalar = 1): Tensor {
  if (!isInexact(tensor1) && !isInexact(tensor2))
    throw new DTypeError(`cannot divide ${tensor1.dtype} by ${tensor2.dtype}; cast one to a floating-point dtype`);
  return addCombined(P.div, input, tensor1, tensor2, value);
}

/**
 * Raises each element to `min`. NaN stays.
 *
 * @op
 * @inplace
 */
export function clampMin(input: Tensor, min: Operand): Tensor {
  return clamp(input, min);
}

/**
 * Lowers each element to `max`. NaN stays.
 *
 * @op
 * @inplace
 */
export function clampMax(input: Tensor, max: Operand): Tensor {
  return clamp(input, undefined, max);
}

/**
 * The larger of the two, passing over a NaN.
 *
 * @op
 */
export function fmax(input: Tensor, other: Operand): Tensor {
  return P.where(P.logicalOr(P.ge(input, other), P.ne(other, other)), input, other);
}

/**
 * The smaller of the two, passing over a NaN.
 *
 * @op
 */
export function fmin(input: Tensor, other: Operand): Tensor {
  return P.where(P.logicalOr(P.le(input, other), P.ne(other, other)), input, other);
}

/**
 * Every bit inverted; for bools, the opposite.
 *
 * @op
 * @inplace
 */
export function bitwiseNot(input: Tensor): Tensor {
  return P.bitwiseXor(input, input.dtype === "bool" ? true : -1);
}

/** The largest finite value of each dtype that has an infinity. */
const LARGEST: Partial<Record<DType, number>> = {
  float64: Number.MAX_VALUE,
  float32: (2 - 2 ** -23) * 2 ** 127,
  bfloat16: (2 - 2 ** -7) * 2 ** 127,
  float16: 65504,
  float8_e5m2: 57344,
  float8_e4m3: 240,
  float8_e3m4: 15.5,
};

/**
 * Stand-ins for NaN and the infinities: by default 0, and the dtype's largest and lowest finite values.
 *
 * @op
 * @inplace
 */
export function nanToNum(input: Tensor, nan = 0, posinf?: number, neginf?: number): Tensor {
  if (isComplexTensor(input)) return viewAsComplex(nanToNum(viewAsReal(input), nan, posinf, neginf));
  if (!isFloat(input)) return clone(input);
  const largest = LARGEST[input.dtype] ?? Infinity;
  const finite =
    posinf === undefined && neginf === undefined
      ? P.clamp(input, -largest, largest)
      : P.where(P.eq(input, Infinity), posinf ?? largest, P.where(P.eq(input, -Infinity), neginf ?? -largest, input));
  return P.where(P.eq(input, input), finite, nan);
}

/**
 * Degrees as radians.
 *
 * @op
 * @inplace
 */
export function deg2rad(input: Tensor): Tensor {
  return P.mul(input, Math.PI / 180);
}

/**
 * Radians as degrees.
 *
 * @op
 * @inplace
 */
export function rad2deg(input: Tensor): Tensor {
  return P.mul(input, 180 / Math.PI);
}

/**
 * `sin(πx) / (πx)`, and 1 at zero.
 *
 * @op
 * @inplace
 */
export function sinc(input: Tensor): Tensor {
  return inFloat(input, (x) => {
    // Near zero the quotient's derivatives cancel badly, and three terms of the series are exact.
    const angle = P.mul(x, Math.PI);
    const isSmall = withRecording(false, () => P.lt(P.abs(angle), 0.01));
    const [small, large] = [square(P.where(isSmall, angle, 0)), P.where(isSmall, 1, angle)];
    return P.where(isSmall, P.add(P.mul(small, P.addScaled(-1 / 6, small, 1 / 120)), 1), P.div(P.sin(large), large));
  });
}

const LOGIT: Derivative<undefined> = each(
  wrt("a", (g, { a }) => P.div(g, P.where(P.logicalOr(P.lt(a, 0), P.gt(a, 1)), Number.NaN, P.mul(a, P.sub(1, a))))),
);

/**
 * `log(x / (1 - x))`, the inverse of `sigmoid`. With `eps`, `x` is first clamped to `[eps, 1 - eps]`.
 *
 * @op
 * @inplace
 */
export function logit(input: Tensor, eps?: number): Tensor {
  return inFloat(input, (x) => {
    const p = eps === undefined || eps < 0 ? x : P.where(P.lt(x, eps), eps, clampMax(x, 1 - eps));
    return record(
      "logit",
      LOGIT,
      [p],
      undefined,
      withRecording(false, () => P.log(P.div(p, P.sub(1, p)))),
    );
  });
}

/**
 * The derivative of `lgamma`.
 *
 * @op
 * @inplace
 */
export function digamma(input: Tensor): Tensor {
  return P.polygamma(input, 0);
}

/**
 * Derivative number `n` of `digamma`.
 *
 * @op
 */
export function polygamma(n: Int, input: Tensor): Tensor {
  if (n < 0 || n > 170) throw new ValueError(`n must be from 0 to 170, not ${n}`);
  return inFloat(input, (x) => P.polygamma(x, n));
}

/**
 * `polygamma`, with the tensor first.
 *
 * @op method
 * @name polygamma
 * @inplace
 */
export function polygammaMethod(input: Tensor, n: Int): Tensor {
  return polygamma(n, input);
}

/**
 * The angle in the complex plane, from −π to π: for a real number, π if it is negative and else 0. NaN stays.
 *
 * @op
 */
export function angle(input: Tensor): Tensor {
  if (isComplexTensor(input)) return P.atan2(imag(input), real(input));
  return inFloat(input, (x) => P.where(isnan(x), Number.NaN, P.mul(P.relu(P.sign(P.neg(x))), Math.PI)));
}
