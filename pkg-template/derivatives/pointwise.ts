import { type Context, each, type Partial, wrt } from "../autograd/derivative.js";
import { mode } from "../autograd/mode.js";
import { real, sgn } from "../complex/ops.js";
import * as P from "../generated/primitives.js";
import { table } from "../generated/table.js";
import { isComplexTensor } from "../tensor/complex.js";
import type { Tensor } from "../tensor/tensor.js";

type None = readonly [];
type Rule = Partial<None>;

const same: Rule = wrt("", (g) => g);
const zero: Rule = wrt("", (g) => P.where(false, g, 0));
const square = (x: Tensor): Tensor => P.mul(x, x);
const oneMinus = (x: Tensor): Tensor => P.sub(1, x);
const masked = (mask: Tensor, g: Tensor): Tensor => P.where(mask, g, 0);
/** A condition that was a plain boolean is saved as a number. */
const asMask = (x: Tensor): Tensor => (x.dtype === "bool" ? x : P.cast(x, "bool"));
const between = (x: Tensor, low: number, high: number): Tensor => P.logicalAnd(P.gt(x, low), P.lt(x, high));

/** The gradient times a slope. */
const times = (uses: string, slope: (context: Context<None>) => Tensor): Rule =>
  wrt(uses, (g, context) => P.mul(g, slope(context)));
/** The gradient over a divisor. */
const over = (uses: string, divisor: (context: Context<None>) => Tensor): Rule =>
  wrt(uses, (g, context) => P.div(g, divisor(context)));

/** One fused kernel, unless the gradient itself is being recorded. */
function fused(uses: "a" | "out", kernel: (g: Tensor, x: Tensor) => Tensor, slope: (x: Tensor) => Tensor): Rule {
  return wrt(uses, (g, context) => (mode.recording ? P.mul(g, slope(context[uses])) : kernel(g, context[uses])));
}

/** Ties share the gradient, and a NaN on either side lets it through. */
const extremum = (loses: (a: Tensor, b: Tensor) => Tensor): Rule =>
  wrt("a b", (g, { a, b }) => P.where(loses(a, b), 0, P.where(P.eq(a, b), P.mul(g, 0.5), g)));

const GELU_SCALE = Math.sqrt(2 / Math.PI);
const GELU_CUBIC = 0.044715;
const erfSlope = (x: Tensor): Tensor => P.mul(P.exp(P.neg(square(x))), 2 / Math.sqrt(Math.PI));

function geluSlope(x: Tensor): Tensor {
  const scaled = P.mul(x, Math.SQRT1_2);
  return P.mul(P.add(P.add(P.erf(scaled), 1), P.mul(scaled, erfSlope(scaled))), 0.5);
}

function geluTanhSlope(x: Tensor): Tensor {
  const tanh = P.tanh(P.mul(x, P.addScaled(GELU_SCALE, square(x), GELU_SCALE * GELU_CUBIC)));
  const inner = P.addScaled(GELU_SCALE, square(x), 3 * GELU_SCALE * GELU_CUBIC);
  return P.mul(P.add(P.add(tanh, 1), P.mul(P.mul(x, oneMinus(square(tanh))), inner)), 0.5);
}

function siluSlope(x: Tensor): Tensor {
  const gate = P.sigmoid(x);
  return P.mul(gate, P.add(P.mul(x, oneMinus(gate)), 1));
}

function mishSlope(x: Tensor): Tensor {
  const tanh = P.tanh(P.softplus(x, 1, 40));
  return P.add(tanh, P.mul(P.mul(x, P.sigmoid(x)), oneMinus(square(tanh))));
}

/** `a / (a² + b²)`, and 0 at the origin. */
function overNorm(a: Tensor, b: Tensor): Tensor {
  const norm = P.add(square(a), square(b));
  return P.div(a, P.where(P.eq(norm, 0), 1, norm));
}

const RULES: { [name in keyof typeof table]?: (Rule | null)[] } = {
  add: [same, same],
  sub: [same, wrt("", (g) => P.neg(g))],
  addScaled: [same, times("c", ({ c }) => c), times("b", ({ b }) => b)],
  mul: [times("b", ({ b }) => b), times("a", ({ a }) => a)],
  div: [over("b", ({ b }) => b), times("a b", ({ a, b }) => P.neg(P.div(P.div(a, b), b)))],
  truncDivide: [zero, zero],
  floorDivide: [zero, zero],
  remainder: [same, times("a b", ({ a, b }) => P.neg(P.floorDivide(a, b)))],
  fmod: [same, times("a b", ({ a, b }) => P.neg(P.truncDivide(a, b)))],
  pow: [
    wrt("a b", (g, { a, b }) => masked(P.ne(b, 0), P.mul(g, P.mul(b, P.pow(a, P.sub(b, 1)))))),
    times("a b out", ({ a, b, out }) =>
      P.mul(
        out,
        P.log(P.where(P.logicalAnd(P.eq(a, 0), P.ge(real(b), 0)), 1, isComplexTensor(out) ? P.cast(a, out.dtype) : a)),
      ),
    ),
  ],
  neg: [wrt("", (g) => P.neg(g))],
  abs: [times("a", ({ a }) => sgn(a))],
  sign: [zero],
  copysign: [times("a out", ({ a, out }) => P.mul(P.sign(a), P.sign(out))), zero],
  reciprocal: [times("out", ({ out }) => P.neg(square(out)))],
  sqrt: [over("out", ({ out }) => P.mul(out, 2))],
  rsqrt: [times("out", ({ out }) => P.mul(P.mul(square(out), out), -0.5))],
  cbrt: [over("out", ({ out }) => P.mul(square(out), 3))],
  hypot: [times("a out", ({ a, out }) => P.div(a, out)), times("b out", ({ b, out }) => P.div(b, out))],
  lerp: [times("c", ({ c }) => oneMinus(c)), times("c", ({ c }) => c), times("a b", ({ a, b }) => P.sub(b, a))],

  floor: [zero],
  ceil: [zero],
  trunc: [zero],
  round: [zero],
  frac: [same],

  exp: [times("out", ({ out }) => out)],
  exp2: [times("out", ({ out }) => P.mul(out, Math.LN2))],
  expm1: [times("out", ({ out }) => P.add(out, 1))],
  log: [over("a", ({ a }) => a)],
  log2: [over("a", ({ a }) => P.mul(a, Math.LN2))],
  log10: [over("a", ({ a }) => P.mul(a, Math.LN10))],
  log1p: [over("a", ({ a }) => P.add(a, 1))],
  logaddexp: [times("a b", ({ a, b }) => P.sigmoid(P.sub(a, b))), times("a b", ({ a, b }) => P.sigmoid(P.sub(b, a)))],
  xlogy: [
    wrt("a b", (g, { a, b }) => P.where(P.logicalAnd(P.eq(a, 0), P.le(b, 0)), 0, P.xlogy(g, b))),
    times("a b", ({ a, b }) => P.div(a, b)),
  ],
  erf: [times("a", ({ a }) => erfSlope(a))],
  erfc: [times("a", ({ a }) => P.neg(erfSlope(a)))],
  erfinv: [over("out", ({ out }) => erfSlope(out))],
  lgamma: [times("a", ({ a }) => P.polygamma(a, 0))],
  polygamma: [times("a b", ({ a, b }) => P.polygamma(a, P.add(b, 1))), null],

  sin: [times("a", ({ a }) => P.cos(a))],
  cos: [times("a", ({ a }) => P.neg(P.sin(a)))],
  tan: [times("out", ({ out }) => P.add(square(out), 1))],
  asin: [times("a", ({ a }) => P.rsqrt(oneMinus(square(a))))],
  acos: [times("a", ({ a }) => P.neg(P.rsqrt(oneMinus(square(a)))))],
  atan: [over("a", ({ a }) => P.add(square(a), 1))],
  atan2: [times("a b", ({ a, b }) => overNorm(b, a)), times("a b", ({ a, b }) => P.neg(overNorm(a, b)))],
  sinh: [times("a", ({ a }) => P.cosh(a))],
  cosh: [times("a", ({ a }) => P.sinh(a))],
  tanh: [fused("out", P.tanhGrad, (out) => oneMinus(square(out)))],
  asinh: [times("a", ({ a }) => P.rsqrt(P.add(square(a), 1)))],
  acosh: [times("a", ({ a }) => P.mul(P.rsqrt(P.sub(a, 1)), P.rsqrt(P.add(a, 1))))],
  atanh: [over("a", ({ a }) => oneMinus(square(a)))],

  maximum: [extremum(P.lt), extremum(P.gt)],
  minimum: [extremum(P.gt), extremum(P.lt)],
  clamp: [
    wrt("a b c", (g, { a, b, c }) => masked(P.logicalAnd(P.ge(a, b), P.le(a, c)), g)),
    // An infinite `max` stands for none, and so never takes the gradient from `min`.
    wrt("a b c", (g, { a, b, c }) => masked(P.logicalAnd(P.lt(a, b), P.logicalOr(P.lt(b, c), P.eq(c, Infinity))), g)),
    wrt("a b c", (g, { a, b, c }) => masked(P.logicalOr(P.gt(a, c), P.lt(c, b)), g)),
  ],
  where: [null, wrt("a", (g, { a }) => masked(asMask(a), g)), wrt("a", (g, { a }) => P.where(asMask(a), 0, g))],

  relu: [wrt("out", (g, { out }) => P.reluGrad(g, out))],
  reluGrad: [wrt("b", (g, { b }) => P.reluGrad(g, b)), zero],
  sigmoid: [fused("out", P.sigmoidGrad, (out) => P.mul(out, oneMinus(out)))],
  logsigmoid: [times("a", ({ a }) => P.sigmoid(P.neg(a)))],
  silu: [fused("a", P.siluGrad, siluSlope)],
  mish: [times("a", ({ a }) => mishSlope(a))],
  hardsigmoid: [wrt("a", (g, { a }) => masked(between(a, -3, 3), P.div(g, 6)))],
  hardswish: [
    wrt("a", (g, { a }) => P.where(P.le(a, -3), 0, P.where(P.lt(a, 3), P.mul(g, P.addScaled(0.5, a, 1 / 3)), g))),
  ],
  gelu: [fused("a", P.geluGrad, geluSlope)],
  geluTanh: [fused("a", P.geluTanhGrad, geluTanhSlope)],
  leakyRelu: [
    wrt("a b", (g, { a, b }) => P.where(P.gt(a, 0), g, P.mul(g, b))),
    wrt("a", (g, { a }) => P.where(P.gt(a, 0), 0, P.mul(g, a))),
  ],
  elu: [
    times("a b c d", ({ a, b, c, d }) => {
      const positive = P.gt(a, 0);
      return P.where(positive, c, P.mul(P.exp(P.mul(P.where(positive, 0, a), d)), P.mul(b, d)));
    }),
  ],
  softplus: [times("a b c", ({ a, b, c }) => P.where(P.gt(P.mul(a, b), c), 1, P.sigmoid(P.mul(a, b))))],
};

for (const [name, rules] of Object.entries(RULES)) table[name as "add"].derivative = each(...rules);
