// Tests of each element, and comparisons of whole tensors.

import { ValueError } from "../errors.js";
import * as P from "../generated/primitives.js";
import { isComplexTensor, pairsOf } from "../tensor/complex.js";
import { sameShape } from "../tensor/layout.js";
import type { Tensor } from "../tensor/tensor.js";
import { cast, detach } from "./convert.js";
import { isFloat, isInexact, requireSameDType, workingDType } from "./dims.js";
import { widestFloat } from "./random.js";
import { item } from "./read.js";
import { all, any } from "./reduce.js";

/**
 * Whether each element is NaN.
 *
 * @op
 */
export function isnan(input: Tensor): Tensor {
  return P.ne(input, input);
}

/** Outside the graph, and in a dtype that has an infinity to compare with. */
const widened = (input: Tensor): Tensor => cast(detach(input), workingDType(input));

/**
 * Whether each element is infinite.
 *
 * @op
 */
export function isinf(input: Tensor): Tensor {
  if (isComplexTensor(input)) return any(isinf(pairsOf(input)), -1);
  return P.eq(P.abs(widened(input)), Infinity);
}

/**
 * Whether each element is `Infinity`.
 *
 * @op
 */
export function isposinf(input: Tensor): Tensor {
  return P.eq(widened(input), Infinity);
}

/**
 * Whether each element is `-Infinity`.
 *
 * @op
 */
export function isneginf(input: Tensor): Tensor {
  return P.eq(widened(input), -Infinity);
}

/**
 * Whether each element is neither infinite nor NaN.
 *
 * @op
 */
export function isfinite(input: Tensor): Tensor {
  if (isComplexTensor(input)) return all(isfinite(pairsOf(input)), -1);
  return P.lt(P.abs(widened(input)), Infinity);
}

/**
 * Whether each element has its sign bit set, as `-0` does.
 *
 * @op
 */
export function signbit(input: Tensor): Tensor {
  return P.lt(isFloat(input) ? P.copysign(1, widened(input)) : input, 0);
}

/**
 * Whether `|input - other| <= atol + rtol * |other|`. An infinity is close only to itself, and NaN to nothing unless
 * `equalNan` is set.
 *
 * @op
 */
export function isclose(input: Tensor, other: Tensor, rtol = 1e-5, atol = 1e-8, equalNan = false): Tensor {
  requireSameDType(input, other);
  if (!(rtol >= 0 && atol >= 0)) throw new ValueError(`rtol ${rtol} and atol ${atol} must not be negative`);
  const same = P.eq(input, other);
  const close = equalNan ? P.logicalOr(same, P.logicalAnd(isnan(input), isnan(other))) : same;
  if (rtol === 0 && atol === 0) return close;
  const [a, b] = [input, other].map((x) => (isInexact(x) ? widened(x) : cast(x, widestFloat())));
  // float32 cannot tell large integers apart, so their difference is taken first.
  const isExact = isInexact(input) || a.dtype === "float64";
  const gap = isExact ? P.abs(P.sub(a, b)) : integerGap(input, other);
  return P.logicalOr(close, P.logicalAnd(P.lt(gap, Infinity), P.le(gap, P.addScaled(atol, P.abs(b), rtol))));
}

/**
 * Whether `isclose` holds for every element.
 *
 * @op
 */
export function allclose(input: Tensor, other: Tensor, rtol = 1e-5, atol = 1e-8, equalNan = false): boolean {
  return Boolean(item(all(isclose(input, other, rtol, atol, equalNan))));
}

/**
 * Whether two tensors have the same shape and equal elements.
 *
 * @op
 */
export function equal(input: Tensor, other: Tensor): boolean {
  return sameShape(input.shape, other.shape) && Boolean(item(all(P.eq(input, other))));
}

/** How far apart integers are, as float32. */
function integerGap(input: Tensor, other: Tensor): Tensor {
  const [high, low] = [P.maximum(input, other), P.minimum(input, other)].map((x) => cast(x, "int64"));
  return cast(cast(P.sub(high, low), "uint64"), "float32");
}
