// Pointwise methods. An operand is a tensor, a number or nested arrays, and operands broadcast.
import { showValue, ValueError } from "../../errors.js";
import * as P from "../../generated/primitives.js";
import { celu, elu, gelu, hardtanh, selu, softplus, softsign } from "../../nn/functional/activations.js";
import { clamp, pow, square } from "../../ops/arithmetic.js";
import { cast } from "../../ops/convert.js";
import { isFloat } from "../../ops/dims.js";
import { deg2rad, rad2deg } from "../../ops/elementwise.js";
import { tril, triu } from "../../ops/triangles.js";
import type { Tensor as MargayTensor } from "../../tensor/tensor.js";
import type { Operand } from "../../types.js";
import { defineMethods } from "../apply.js";
import { real, whole } from "../creation.js";
import { castWrapping } from "../input.js";
import { arithmetic, meet, plainDType, predicate, promoted, settle, toFloat, toMask } from "../operands.js";
import type { Tensor } from "../tensor.js";
import type { Other } from "../types.js";

export interface PointwiseMethods {
  add(other: Other): Tensor;
  sub(other: Other): Tensor;
  subtract(other: Other): Tensor;
  mul(other: Other): Tensor;
  multiply(other: Other): Tensor;
  /** The quotient. That of two integers is cut toward zero, and keeps their dtype. */
  div(other: Other): Tensor;
  divide(other: Other): Tensor;
  pow(other: Other): Tensor;
  /** The remainder with the dividend's sign, as `%` gives it. */
  remainder(other: Other): Tensor;
  atan2(other: Other): Tensor;
  arctan2(other: Other): Tensor;
  /** The larger of the two. Ties share the gradient. */
  maximum(other: Other): Tensor;
  /** The smaller of the two. Ties share the gradient. */
  minimum(other: Other): Tensor;
  copysign(other: Other): Tensor;
  logaddexp(other: Other): Tensor;
  /** Like every comparison, elementwise, and 0 or 1 in the promoted dtype. */
  eq(other: Other): Tensor;
  equal(other: Other): Tensor;
  ne(other: Other): Tensor;
  notEqual(other: Other): Tensor;
  gt(other: Other): Tensor;
  greater(other: Other): Tensor;
  ge(other: Other): Tensor;
  greaterEqual(other: Other): Tensor;
  lt(other: Other): Tensor;
  less(other: Other): Tensor;
  le(other: Other): Tensor;
  lessEqual(other: Other): Tensor;
  logicalAnd(other: Other): Tensor;
  logicalOr(other: Other): Tensor;
  logicalXor(other: Other): Tensor;
  /** Like every bitwise op, it takes a float as a 32-bit integer. */
  bitwiseAnd(other: Other): Tensor;
  bitwiseOr(other: Other): Tensor;
  bitwiseXor(other: Other): Tensor;
  bitwiseLeftShift(other: Other): Tensor;
  bitwiseRightShift(other: Other): Tensor;

  neg(): Tensor;
  negative(): Tensor;
  abs(): Tensor;
  absolute(): Tensor;
  sign(): Tensor;
  reciprocal(): Tensor;
  sqrt(): Tensor;
  rsqrt(): Tensor;
  exp(): Tensor;
  exp2(): Tensor;
  expm1(): Tensor;
  log(): Tensor;
  log2(): Tensor;
  log10(): Tensor;
  log1p(): Tensor;
  erf(): Tensor;
  erfc(): Tensor;
  erfinv(): Tensor;
  sin(): Tensor;
  cos(): Tensor;
  tan(): Tensor;
  asin(): Tensor;
  arcsin(): Tensor;
  acos(): Tensor;
  arccos(): Tensor;
  atan(): Tensor;
  arctan(): Tensor;
  sinh(): Tensor;
  cosh(): Tensor;
  tanh(): Tensor;
  asinh(): Tensor;
  arcsinh(): Tensor;
  acosh(): Tensor;
  arccosh(): Tensor;
  atanh(): Tensor;
  arctanh(): Tensor;
  floor(): Tensor;
  ceil(): Tensor;
  trunc(): Tensor;
  fix(): Tensor;
  relu(): Tensor;
  sigmoid(): Tensor;
  hardsigmoid(): Tensor;
  silu(): Tensor;
  swish(): Tensor;
  hardswish(): Tensor;
  mish(): Tensor;
  square(): Tensor;
  deg2rad(): Tensor;
  rad2deg(): Tensor;
  /** The nearest whole number. Halves go up. */
  round(): Tensor;
  /** What is left after rounding down. */
  frac(): Tensor;
  logicalNot(): Tensor;
  bitwiseNot(): Tensor;
  relu6(): Tensor;
  selu(): Tensor;
  softplus(): Tensor;
  softsign(): Tensor;

  lerp(end: Other, weight: Other): Tensor;
  leakyRelu(negativeSlope?: number): Tensor;
  elu(alpha?: number): Tensor;
  celu(alpha?: number): Tensor;
  hardtanh(min?: number, max?: number): Tensor;
  /** `approximate` is `"none"` or `"tanh"`. */
  gelu(approximate?: string): Tensor;
  /** Raises to `min`, then lowers to `max`. Either may be left out. */
  clip(min?: Other, max?: Other): Tensor;
  clamp(min?: Other, max?: Other): Tensor;
  /** `x` where this tensor is not zero, and `y` elsewhere. */
  where(x: Other, y: Other): Tensor;
  /** `value` where the mask is not zero. */
  maskedFill(mask: Other, value: Other): Tensor;
  /** The last two dims with zeros below a diagonal. */
  triu(diagonal?: number): Tensor;
  /** The last two dims with zeros above a diagonal. */
  tril(diagonal?: number): Tensor;
}

function divide(input: MargayTensor, other: Operand): MargayTensor {
  return input._layout.info.category === 1 ? P.truncDivide(input, other) : P.div(input, other);
}

const power = (input: MargayTensor, other: Operand): MargayTensor => (isFloat(input) ? pow : P.pow)(input, other);

function roundHalfUp(input: MargayTensor): MargayTensor {
  const even = P.round(input);
  return isFloat(input) ? P.where(P.eq(P.sub(input, even), 0.5), P.add(even, 1), even) : even;
}

/** A float as JavaScript's bitwise operators see it. */
const asInt32 = (operand: Operand): MargayTensor => castWrapping(P.cast(operand, "float64"), "int32");

/** On floats, `mask` has the bits of the second operand that count. */
function bitwise(op: typeof P.bitwiseAnd, mask = -1): (input: MargayTensor, other: Other) => MargayTensor {
  return arithmetic((input, other) =>
    isFloat(input) ? P.cast(op(asInt32(input), P.bitwiseAnd(asInt32(other), mask)), input.dtype) : op(input, other),
  );
}

function clip(input: MargayTensor, min?: Other, max?: Other): MargayTensor {
  return promoted([input, min, max], clamp, 1);
}

const limit = (input: MargayTensor, min: number, max: number): MargayTensor =>
  isFloat(input) ? hardtanh(input, min, max) : clip(input, min, max);

function where(condition: MargayTensor, x: Other, y: Other): MargayTensor {
  if (x == null || y == null) throw new ValueError("an operand is missing");
  const meeting = meet([x, y], condition.dtype === "bool" ? "float32" : plainDType(condition));
  return settle(P.where(toMask(condition), ...meeting.values), meeting);
}

defineMethods<PointwiseMethods>({
  add: arithmetic(P.add),
  sub: arithmetic(P.sub),
  subtract: arithmetic(P.sub),
  mul: arithmetic(P.mul),
  multiply: arithmetic(P.mul),
  div: arithmetic(divide),
  divide: arithmetic(divide),
  pow: arithmetic(power),
  remainder: arithmetic(P.fmod),
  atan2: arithmetic(P.atan2),
  arctan2: arithmetic(P.atan2),
  maximum: arithmetic(P.maximum),
  minimum: arithmetic(P.minimum),
  copysign: arithmetic(P.copysign),
  logaddexp: arithmetic(P.logaddexp),
  eq: predicate(P.eq),
  equal: predicate(P.eq),
  ne: predicate(P.ne),
  notEqual: predicate(P.ne),
  gt: predicate(P.gt),
  greater: predicate(P.gt),
  ge: predicate(P.ge),
  greaterEqual: predicate(P.ge),
  lt: predicate(P.lt),
  less: predicate(P.lt),
  le: predicate(P.le),
  lessEqual: predicate(P.le),
  logicalAnd: predicate(P.logicalAnd),
  logicalOr: predicate(P.logicalOr),
  logicalXor: predicate(P.logicalXor),
  bitwiseAnd: bitwise(P.bitwiseAnd),
  bitwiseOr: bitwise(P.bitwiseOr),
  bitwiseXor: bitwise(P.bitwiseXor),
  bitwiseLeftShift: bitwise(P.bitwiseLeftShift, 31),
  bitwiseRightShift: bitwise(P.bitwiseRightShift, 31),

  neg: P.neg,
  negative: P.neg,
  abs: P.abs,
  absolute: P.abs,
  sign: P.sign,
  reciprocal: P.reciprocal,
  sqrt: P.sqrt,
  rsqrt: P.rsqrt,
  exp: P.exp,
  exp2: P.exp2,
  expm1: P.expm1,
  log: P.log,
  log2: P.log2,
  log10: P.log10,
  log1p: P.log1p,
  erf: P.erf,
  erfc: P.erfc,
  erfinv: P.erfinv,
  sin: P.sin,
  cos: P.cos,
  tan: P.tan,
  asin: P.asin,
  arcsin: P.asin,
  acos: P.acos,
  arccos: P.acos,
  atan: P.atan,
  arctan: P.atan,
  sinh: P.sinh,
  cosh: P.cosh,
  tanh: P.tanh,
  asinh: P.asinh,
  arcsinh: P.asinh,
  acosh: P.acosh,
  arccosh: P.acosh,
  atanh: P.atanh,
  arctanh: P.atanh,
  floor: P.floor,
  ceil: P.ceil,
  trunc: P.trunc,
  fix: P.trunc,
  relu: P.relu,
  sigmoid: P.sigmoid,
  hardsigmoid: P.hardsigmoid,
  silu: P.silu,
  swish: P.silu,
  hardswish: P.hardswish,
  mish: P.mish,
  square,
  deg2rad,
  rad2deg,
  round: roundHalfUp,
  frac: (input) => P.sub(input, P.floor(input)),
  logicalNot: (input) => cast(P.logicalNot(input), input.dtype),
  bitwiseNot: (input) => (input.dtype === "bool" ? P.logicalNot(input) : bitwise(P.bitwiseXor)(input, -1)),
  relu6: (input) => limit(input, 0, 6),
  selu: (input) => selu(toFloat(input)),
  softplus: (input) => softplus(toFloat(input)),
  softsign: (input) => softsign(toFloat(input)),

  lerp: (input, end, weight) => promoted([input, end, weight], P.lerp),
  leakyRelu: (input, negativeSlope = 0.01) => P.leakyRelu(input, negativeSlope),
  elu: (input, alpha = 1) => elu(toFloat(input), real("alpha", alpha)),
  celu: (input, alpha = 1) => celu(toFloat(input), real("alpha", alpha)),
  hardtanh: (input, min = -1, max = 1) => limit(input, real("min", min), real("max", max)),
  gelu(input, approximate = "none") {
    if (approximate === "none" || approximate === "tanh") return gelu(toFloat(input), approximate);
    throw new ValueError(`approximate must be "none" or "tanh", not ${showValue(approximate)}`);
  },
  clip,
  clamp: clip,
  where,
  maskedFill: (input, mask, value) => promoted([input, value], (kept, filler) => P.where(toMask(mask), filler, kept)),
  triu: (input, diagonal = 0) => triu(input, whole("diagonal", diagonal)),
  tril: (input, diagonal = 0) => tril(input, whole("diagonal", diagonal)),
});
