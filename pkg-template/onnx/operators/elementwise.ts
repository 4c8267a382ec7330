// Arithmetic, comparisons and activations.
import * as m from "../../index.js";
import { isFloat } from "../values.js";
import { NUMBER, oneOf, operator, required, type Table } from "./define.js";
import { F } from "./shared.js";

type Operand = m.Tensor | number;

const unary = (apply: (x: m.Tensor) => m.Tensor) => operator("tensor", {}, ([x]) => apply(x));
const binary = (apply: (a: Operand, b: Operand) => m.Tensor) =>
  operator("operand operand", {}, ([a, b]) => apply(a, b));
const variadic = (apply: (a: m.Tensor, b: m.Tensor) => m.Tensor) =>
  operator("tensor tensor...", {}, (all) => all.reduce((total, x) => apply(total, x)));

/** At least one of a pair of operands is a tensor, and a number has that tensor's dtype. */
const dtypeOf = (a: Operand, b: Operand): m.DType => (typeof a === "number" ? (b as m.Tensor) : a).dtype;

export const hardSigmoid = (x: m.Tensor, alpha: number, beta: number): m.Tensor => x.mul(alpha).add(beta).clamp(0, 1);
export const thresholdedRelu = (x: m.Tensor, alpha: number): m.Tensor => m.where(x.gt(alpha), x, 0);
export const swish = (x: m.Tensor, alpha: number): m.Tensor =>
  alpha === 1 ? F.silu(x) : x.mul(x.mul(alpha).sigmoid());

export const ELEMENTWISE: Table = {
  Abs: unary(m.abs),
  Acos: unary(m.acos),
  Acosh: unary(m.acosh),
  Asin: unary(m.asin),
  Asinh: unary(m.asinh),
  Atan: unary(m.atan),
  Atanh: unary(m.atanh),
  BitwiseNot: unary(m.bitwiseNot),
  Ceil: unary(m.ceil),
  Cos: unary(m.cos),
  Cosh: unary(m.cosh),
  Erf: unary((x) => x.erf().to(x.dtype)),
  Exp: unary(m.exp),
  Floor: unary(m.floor),
  IsNaN: unary(m.isnan),
  Log: unary(m.log),
  Neg: unary(m.neg),
  Not: unary(m.logicalNot),
  Reciprocal: unary(m.reciprocal),
  Round: unary(m.round),
  Sign: unary(m.sign),
  Sin: unary(m.sin),
  Sinh: unary(m.sinh),
  Sqrt: unary(m.sqrt),
  Tan: unary(m.tan),
  IsInf: operator("tensor", { detect_negative: 1, detect_positive: 1 }, ([x], { detect_negative, detect_positive }) => {
    if (detect_negative) return detect_positive ? x.isinf() : x.isneginf();
    return detect_positive ? x.isposinf() : m.zerosLike(x, "bool");
  }),

  Add: binary(m.add),
  Sub: binary(m.sub),
  Mul: binary(m.mul),
  Div: binary((a, b) => (isFloat(dtypeOf(a, b)) ? m.div(a, b) : m.div(a, b, "trunc"))),
  Mod: operator("operand operand", { fmod: 0 }, ([a, b], { fmod }) => (fmod ? m.fmod(a, b) : m.remainder(a, b))),
  // The exponent may be of another type, and the result has the base's.
  Pow: binary((a, b) => m.pow(a, b).to(dtypeOf(a, b))),
  And: binary(m.logicalAnd),
  Or: binary(m.logicalOr),
  Xor: binary(m.logicalXor),
  BitwiseAnd: binary(m.bitwiseAnd),
  BitwiseOr: binary(m.bitwiseOr),
  BitwiseXor: binary(m.bitwiseXor),
  BitShift: operator("tensor tensor", { direction: required(oneOf("LEFT", "RIGHT")) }, ([x, by], { direction }) =>
    direction === "LEFT" ? x.bitwiseLeftShift(by) : x.bitwiseRightShift(by),
  ),
  Equal: binary(m.eq),
  Greater: binary(m.gt),
  GreaterOrEqual: binary(m.ge),
  Less: binary(m.lt),
  LessOrEqual: binary(m.le),
  Max: variadic(m.maximum),
  Min: variadic(m.minimum),
  Sum: variadic(m.add),
  Mean: operator("tensor tensor...", {}, (all) => all.reduce((total, x) => total.add(x)).div(all.length)),
  Where: operator("tensor operand operand", {}, ([condition, a, b]) => m.where(condition, a, b)),
  Clip: operator("tensor operand? operand?", { min: NUMBER, max: NUMBER }, ([x, low, high], { min, max }) =>
    (low ?? min ?? high ?? max) === undefined ? x : x.clamp(low ?? min, high ?? max),
  ),

  Celu: operator("tensor", { alpha: 1 }, ([x], { alpha }) => F.celu(x, alpha)),
  Elu: operator("tensor", { alpha: 1 }, ([x], { alpha }) => F.elu(x, alpha)),
  Gelu: operator("tensor", { approximate: oneOf("none", "tanh") }, ([x], { approximate }) => F.gelu(x, approximate)),
  HardSigmoid: operator("tensor", { alpha: 0.2, beta: 0.5 }, ([x], { alpha, beta }) =>
    alpha === Math.fround(1 / 6) && beta === 0.5 ? F.hardsigmoid(x) : hardSigmoid(x, alpha, beta),
  ),
  HardSwish: unary(F.hardswish),
  LeakyRelu: operator("tensor", { alpha: 0.01 }, ([x], { alpha }) => F.leakyRelu(x, alpha)),
  Mish: unary(F.mish),
  PRelu: operator("tensor tensor", {}, ([x, slope]) => m.where(x.gt(0), x, x.mul(slope)), { since: 7 }),
  Relu: unary(F.relu),
  Selu: operator("tensor", { alpha: 1.6732631921768188, gamma: 1.0507010221481323 }, ([x], { alpha, gamma }) =>
    F.elu(x, alpha).mul(gamma),
  ),
  Shrink: operator("tensor", { bias: 0, lambd: 0.5 }, ([x], { bias, lambd }) =>
    m.where(x.lt(-lambd), x.add(bias), m.where(x.gt(lambd), x.sub(bias), 0)).to(x.dtype),
  ),
  Sigmoid: unary(m.sigmoid),
  Softplus: unary(F.softplus),
  Softsign: unary(F.softsign),
  Swish: operator("tensor", { alpha: 1 }, ([x], { alpha }) => swish(x, alpha)),
  Tanh: unary(m.tanh),
  ThresholdedRelu: operator("tensor", { alpha: 1 }, ([x], { alpha }) => thresholdedRelu(x, alpha)),

  "com.microsoft.Gelu": unary(F.gelu),
  "com.microsoft.BiasGelu": operator("tensor tensor", {}, ([x, bias]) => F.gelu(x.add(bias))),
  "com.microsoft.FastGelu": operator("tensor tensor?", {}, ([x, bias]) => F.gelu(bias ? x.add(bias) : x, "tanh")),
  "com.microsoft.QuickGelu": operator("tensor", { alpha: 1.702 }, ([x], { alpha }) => swish(x, alpha)),
};
