// The reference's pointwise formulas, with their derivatives, in the form that `apply` in `cells.mjs` takes.
import { roundToEven } from "./cells.mjs";

const { abs, exp, sqrt, tanh } = Math;
const sigmoid = (x) => 1 / (1 + exp(-x));
const softplus = (x) => Math.max(x, 0) + Math.log1p(exp(-abs(x)));
const bell = (x) => exp(-x * x) / sqrt(Math.PI);

function erf(x) {
  if (!(abs(x) < 6)) return Math.sign(x);
  let sum = 0;
  for (let term = x, n = 1; sum + term !== sum; n += 2, term *= (2 * x * x) / n) sum += term;
  return 2 * bell(x) * sum;
}

const normal = (x) => (1 + erf(x * Math.SQRT1_2)) / 2;
const [zero, one] = [() => 0, () => 1];
const plain = (f, ...slopes) => ({ f, slopes });
const curve = (f, slope, floor) => ({ f, slopes: [slope], ulps: 8, floor });
const size = (x) => 1 + abs(x);
const wins = (a, b) => (a === b ? 0.5 : Number(a > b));

/** For integers too, whose dtype they keep. */
export const ARITHMETIC = {
  neg: plain(
    (x) => -x,
    () => -1,
  ),
  abs: plain(abs, Math.sign),
  sign: plain((x) => Math.sign(x) || 0, zero),
  relu: plain(
    (x) => Math.max(x, 0),
    (x) => Number(x > 0),
  ),
  square: plain(
    (x) => x * x,
    (x) => 2 * x,
  ),
  floor: plain(Math.floor, zero),
  ceil: plain(Math.ceil, zero),
  trunc: plain(Math.trunc, zero),
  round: plain(roundToEven, zero),
  add: plain((a, b) => a + b, one, one),
  sub: plain(
    (a, b) => a - b,
    one,
    () => -1,
  ),
  mul: plain(
    (a, b) => a * b,
    (_, b) => b,
    (a) => a,
  ),
  maximum: plain(Math.max, wins, (a, b) => wins(b, a)),
  minimum: plain(Math.min, (a, b) => wins(b, a), wins),
};

/** Integers become floats. */
export const REAL = {
  exp: curve(exp, exp),
  exp2: curve(
    (x) => 2 ** x,
    (x) => 2 ** x * Math.LN2,
  ),
  expm1: curve(Math.expm1, exp, one),
  log: curve(Math.log, (x) => 1 / x, one),
  log2: curve(Math.log2, (x) => Math.LOG2E / x, one),
  log1p: curve(Math.log1p, (x) => 1 / (1 + x), one),
  sqrt: curve(sqrt, (x) => 0.5 / sqrt(x)),
  rsqrt: curve(
    (x) => 1 / sqrt(x),
    (x) => -0.5 / (x * sqrt(x)),
  ),
  reciprocal: curve(
    (x) => 1 / x,
    (x) => -1 / (x * x),
  ),
  sin: curve(Math.sin, Math.cos, size),
  cos: curve(Math.cos, (x) => -Math.sin(x), size),
  atan: curve(Math.atan, (x) => 1 / (1 + x * x), one),
  asinh: curve(Math.asinh, (x) => 1 / Math.hypot(1, x), one),
  tanh: curve(tanh, (x) => 1 - tanh(x) ** 2, one),
  sigmoid: curve(sigmoid, (x) => sigmoid(x) * sigmoid(-x), one),
  erf: curve(erf, (x) => 2 * bell(x), one),
  div: {
    ...plain(
      (a, b) => a / b,
      (_, b) => 1 / b,
      (a, b) => -a / b / b,
    ),
    ulps: 3,
  },
};

/** For floats alone. */
export const ACTIVATIONS = {
  silu: curve(
    (x) => x * sigmoid(x),
    (x) => sigmoid(x) * (1 + x * sigmoid(-x)),
    size,
  ),
  gelu: curve(
    (x) => x * normal(x),
    (x) => normal(x) + x * Math.SQRT1_2 * bell(x * Math.SQRT1_2),
    size,
  ),
  softplus: curve(
    (x) => (x > 20 ? x : softplus(x)),
    (x) => (x > 20 ? 1 : sigmoid(x)),
    one,
  ),
  logsigmoid: curve(
    (x) => -softplus(-x),
    (x) => sigmoid(-x),
    one,
  ),
  elu: curve(
    (x) => (x > 0 ? x : Math.expm1(x)),
    (x) => (x > 0 ? 1 : exp(x)),
    one,
  ),
  leakyRelu: curve(
    (x) => (x > 0 ? x : 0.01 * x),
    (x) => (x > 0 ? 1 : 0.01),
  ),
};

/** They give bools. */
export const PREDICATES = {
  lt: { f: (a, b) => Number(a < b) },
  le: { f: (a, b) => Number(a <= b) },
  gt: { f: (a, b) => Number(a > b) },
  ge: { f: (a, b) => Number(a >= b) },
  logicalAnd: { f: (a, b) => Number(a !== 0 && b !== 0) },
  logicalOr: { f: (a, b) => Number(a !== 0 || b !== 0) },
  logicalXor: { f: (a, b) => Number((a !== 0) !== (b !== 0)) },
  logicalNot: { f: (x) => Number(x === 0) },
  isnan: { f: (x) => Number(Number.isNaN(x)) },
};

const bitwise = (f) => ({ f: (a, b) => Number(f(BigInt(a), BigInt(b))) });

/** For integers alone, and a divisor that is not zero. */
export const WHOLE = {
  bitwiseAnd: bitwise((a, b) => a & b),
  bitwiseOr: bitwise((a, b) => a | b),
  bitwiseXor: bitwise((a, b) => a ^ b),
  floorDivide: { f: (a, b) => Math.floor(a / b) },
  remainder: { f: (a, b) => a - Math.floor(a / b) * b },
  fmod: { f: (a, b) => a % b },
};

/** The two halves of `clamp`, whose gradient passes at a bound. */
export const AT_LEAST = plain(Math.max, (x, bound) => Number(x >= bound));
export const AT_MOST = plain(Math.min, (x, bound) => Number(x <= bound));
