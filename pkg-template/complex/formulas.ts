// The pointwise primitives on complex numbers, as formulas over their real and imaginary parts.
import * as P from "../generated/primitives.js";
import { Tensor } from "../tensor/tensor.js";
import type { Operand } from "../types.js";

export type Parts = readonly [re: Operand, im: Operand];
type Unary = (z: Parts) => Parts;

const ONE: Parts = [1, 0];
const isReal = ([, y]: Parts): boolean => y === 0;
const scaled = ([x, y]: Parts, factor: Operand): Parts => [P.mul(x, factor), y === 0 ? 0 : P.mul(y, factor)];
const neg: Unary = (z) => scaled(z, -1);

const add = (a: Parts, b: Parts): Parts => [P.add(a[0], b[0]), isReal(a) ? b[1] : isReal(b) ? a[1] : P.add(a[1], b[1])];
const sub = (a: Parts, b: Parts): Parts => add(a, neg(b));

const where = (condition: Operand, a: Parts, b: Parts): Parts => [
  P.where(condition, a[0], b[0]),
  P.where(condition, a[1], b[1]),
];

function mul(a: Parts, b: Parts): Parts {
  if (isReal(a) || isReal(b)) return isReal(a) ? scaled(b, a[0]) : scaled(a, b[0]);
  return [P.sub(P.mul(a[0], b[0]), P.mul(a[1], b[1])), P.addScaled(P.mul(a[0], b[1]), a[1], b[0])];
}

/** Smith's method, which squares nothing. */
function div([a, b]: Parts, [c, d]: Parts): Parts {
  if (d === 0) return [P.div(a, c), P.div(b, c)];
  const isFlat = P.ge(P.abs(c), P.abs(d));
  const [large, small] = [P.where(isFlat, c, d), P.where(isFlat, d, c)];
  const ratio = P.where(P.eq(small, 0), 0, P.div(small, large));
  const turned = mul([a, b], [P.where(isFlat, 1, ratio), P.neg(P.where(isFlat, ratio, 1))]);
  return div(turned, [P.addScaled(large, small, ratio), 0]);
}

/** `hypot` has no SIMD form on the CPU, but there the squares of float32 numbers are exact in float64. */
function modulus([x, y]: Parts): Tensor {
  if (!(x instanceof Tensor && x.dtype === "float32" && x.device === "cpu")) return P.hypot(x, y);
  const [a, b] = [P.cast(x, "float64"), P.cast(y, "float64")];
  return P.cast(P.sqrt(P.addScaled(P.mul(a, a), b, b)), "float32");
}

/** `size * sin(angle)`, which is 0 at an angle of 0 even for an infinite size. */
const sine = (size: Tensor, angle: Operand): Tensor => P.where(P.eq(angle, 0), angle, P.mul(size, P.sin(angle)));

function exp([x, y]: Parts): Parts {
  const size = P.exp(x);
  return [P.mul(size, P.cos(y)), sine(size, y)];
}

const log: Unary = ([x, y]) => [P.log(modulus([x, y])), P.atan2(y, x)];

function log1p([x, y]: Parts): Parts {
  const [far, angle] = log([P.add(x, 1), y]);
  const near = P.mul(P.log1p(P.addScaled(P.mul(y, y), x, P.add(x, 2))), 0.5);
  return [P.where(P.lt(P.abs(far), 0.5), near, far), angle];
}

function sqrt([x, y]: Parts): Parts {
  const large = P.sqrt(P.addScaled(P.mul(P.abs(x), 0.5), modulus([x, y]), 0.5));
  const small = P.where(P.eq(y, 0), 0, P.div(P.abs(y), P.mul(large, 2)));
  const isRight = P.ge(x, 0);
  return [P.where(isRight, large, small), P.copysign(P.where(isRight, small, large), y)];
}

function pow(a: Parts, b: Parts): Parts {
  const [[x, y], isZero] = [exp(mul(b, log(a))), P.logicalNot(P.logicalOr(...a))];
  return [P.where(isZero, P.pow(0, b[0]), x), P.where(isZero, 0, y)];
}

const sinh: Unary = ([x, y]) => [P.mul(P.sinh(x), P.cos(y)), sine(P.cosh(x), y)];
const cosh: Unary = ([x, y]) => [P.mul(P.cosh(x), P.cos(y)), sine(P.sinh(x), y)];

/** Past 20 the result is ±1 to the last bit. */
function tanh([x, y]: Parts): Parts {
  const [s, t] = [P.sinh(P.clamp(x, -20, 20)), P.tan(y)];
  const lifted = P.mul(P.addScaled(1, t, t), s);
  return div([P.mul(lifted, P.sqrt(P.addScaled(1, s, s))), t], [P.addScaled(1, lifted, s), 0]);
}

// The inverses follow Kahan, "Branch cuts for complex elementary functions": the sign of a zero picks a cut's side.
function asin(z: Parts): Parts {
  const [[a, b], [c, d]] = [sqrt(sub(ONE, z)), sqrt(add(ONE, z))];
  return [P.atan2(z[0], P.sub(P.mul(a, c), P.mul(b, d))), P.asinh(P.sub(P.mul(a, d), P.mul(b, c)))];
}

function acos(z: Parts): Parts {
  const [[a, b], [c, d]] = [sqrt(sub(ONE, z)), sqrt(add(ONE, z))];
  return [P.mul(P.atan2(a, c), 2), P.asinh(P.sub(P.mul(b, c), P.mul(a, d)))];
}

function acosh(z: Parts): Parts {
  const [x, y] = acos(z);
  return [P.abs(y), P.copysign(x, z[1])];
}

const atanh: Unary = (z) => scaled(sub(log1p(z), log1p(neg(z))), 0.5);

/** `-i f(iz)` of an odd function that is real on the real line. */
const turned =
  (f: Unary): Unary =>
  ([x, y]) => {
    const [a, b] = f([y, x]);
    return [b, a];
  };

const truth = (op: typeof P.logicalAnd) => (a: Parts, b: Parts) => op(P.logicalOr(...a), P.logicalOr(...b));

/** A formula that gives one tensor has a real or a bool result. A real operand's imaginary part is the number 0. */
export const formulas = (): { [name in keyof typeof P.table]?: (...inputs: Parts[]) => Parts | Tensor } => ({
  add,
  sub,
  mul,
  div,
  neg,
  pow,
  addScaled: (a, b, c) => add(a, mul(b, c)),
  lerp: (a, b, c) => add(a, mul(sub(b, a), c)),
  abs: modulus,
  reciprocal: (z) => div(ONE, z),
  sqrt,
  rsqrt: (z) => div(ONE, sqrt(z)),
  exp,
  exp2: (z) => exp(scaled(z, Math.LN2)),
  expm1([x, y]) {
    const half = P.sin(P.mul(y, 0.5));
    return [P.addScaled(P.mul(P.expm1(x), P.cos(y)), P.mul(half, half), -2), sine(P.exp(x), y)];
  },
  log,
  log2: (z) => scaled(log(z), Math.LOG2E),
  log10: (z) => scaled(log(z), Math.LOG10E),
  log1p,
  logaddexp(a, b) {
    const isFirst = P.ge(a[0], b[0]);
    return add(where(isFirst, a, b), log1p(exp(sub(where(isFirst, b, a), where(isFirst, a, b)))));
  },
  sinh,
  cosh,
  tanh,
  sin: turned(sinh),
  cos: ([x, y]) => cosh([P.neg(y), x]),
  tan: turned(tanh),
  asin,
  acos,
  atan: turned(atanh),
  asinh: turned(asin),
  acosh,
  atanh,
  sigmoid: (z) => div(ONE, add(ONE, exp(neg(z)))),
  tanhGrad: (grad, out) => mul(grad, sub(ONE, mul(out, out))),
  sigmoidGrad: (grad, out) => mul(grad, mul(out, sub(ONE, out))),
  eq: (a, b) => P.logicalAnd(P.eq(a[0], b[0]), P.eq(a[1], b[1])),
  ne: (a, b) => P.logicalOr(P.ne(a[0], b[0]), P.ne(a[1], b[1])),
  where: ([condition], a, b) => where(condition, a, b),
  logicalAnd: truth(P.logicalAnd),
  logicalOr: truth(P.logicalOr),
  logicalXor: truth(P.logicalXor),
  logicalNot: (z) => P.logicalNot(P.logicalOr(...z)),
});
