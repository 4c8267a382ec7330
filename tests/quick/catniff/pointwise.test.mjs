import assert from "node:assert/strict";
import { test } from "node:test";
import * as m from "margay";
import { assertRefuses } from "../../support/assert.mjs";
import { assertIs, assertNear, gradOf, leaf, make } from "./support.mjs";

const { abs, exp, floor, log, max, min, PI, sqrt, tanh } = Math;
const sigmoid = (x) => 1 / (1 + exp(-x));
const clamp = (x, low, high) => min(max(x, low), high);
const elu = (x, alpha, rate = 1) => (x > 0 ? x : alpha * Math.expm1(x * rate));

function erf(x) {
  let [total, term] = [0, x];
  for (let n = 0; n < 80; n++) [total, term] = [total + term / (2 * n + 1), (-term * x * x) / (n + 1)];
  return (total * 2) / sqrt(PI);
}

function erfinv(y) {
  let x = 0;
  for (let step = 0; step < 30; step++) x -= ((erf(x) - y) * sqrt(PI) * exp(x * x)) / 2;
  return x;
}

/** Names, the formula, and the arguments. */
const UNARY = [
  ..."sign sqrt exp expm1 log log2 log10 log1p sin cos tan sinh cosh tanh round floor ceil"
    .split(" ")
    .map((name) => [name, Math[name]]),
  ..."sin cos tan sinh cosh tanh".split(" ").map((name) => [`a${name} arc${name}`, Math[`a${name}`]]),
  ["neg negative", (x) => -x],
  ["abs absolute", abs],
  ["reciprocal", (x) => 1 / x],
  ["square", (x) => x * x],
  ["rsqrt", (x) => x ** -0.5],
  ["exp2", (x) => 2 ** x],
  ["erf", erf],
  ["erfc", (x) => 1 - erf(x)],
  ["erfinv", (x) => (abs(x) < 1 ? erfinv(x) : Number.NaN)],
  ["deg2rad", (x) => (x * PI) / 180],
  ["rad2deg", (x) => (x * 180) / PI],
  ["trunc fix", Math.trunc],
  ["frac", (x) => x - floor(x)],
  ["relu", (x) => max(x, 0)],
  ["relu6", (x) => clamp(x, 0, 6)],
  ["leakyRelu", (x) => max(x, 0.01 * x)],
  ["leakyRelu", (x) => max(x, 0.2 * x), 0.2],
  ["elu celu", (x) => elu(x, 1)],
  ["elu", (x) => elu(x, 2), 2],
  ["celu", (x) => elu(x, 2, 0.5), 2],
  ["selu", (x) => 1.0507009873554805 * elu(x, 1.6732632423543772)],
  ["sigmoid", sigmoid],
  ["hardsigmoid", (x) => clamp(x / 6 + 0.5, 0, 1)],
  ["hardtanh", (x) => clamp(x, -1, 1)],
  ["hardtanh clip clamp", (x) => clamp(x, 0, 2), 0, 2],
  ["softplus", (x) => log(1 + exp(x))],
  ["softsign", (x) => x / (1 + abs(x))],
  ["silu swish", (x) => x * sigmoid(x)],
  ["hardswish", (x) => x * clamp(x / 6 + 0.5, 0, 1)],
  ["mish", (x) => x * tanh(log(1 + exp(x)))],
  ["gelu", (x) => (x * (1 + erf(x / sqrt(2)))) / 2],
  ["gelu", (x) => (x * (1 + tanh(sqrt(2 / PI) * (x + 0.044715 * x ** 3)))) / 2, "tanh"],
];
const STEP = 1e-6;

test("unary methods and their gradients match their formulas", () => {
  const points = [-2.2, -0.6, 0.3, 0.8, 1.7];
  for (const [names, f, ...given] of UNARY) {
    const xs = points.filter((x) => !Number.isNaN(f(x)));
    const slopes = xs.map((x) => (f(x + STEP) - f(x - STEP)) / (2 * STEP));
    for (const label of names.split(" ")) {
      assertNear(make(xs, "float64")[label](...given), xs.map(f), { rtol: 1e-12, atol: 1e-13, label });
      assertNear(
        gradOf((x) => x[label](...given), xs, "float64"),
        slopes,
        { label },
      );
    }
  }
  assertRefuses(() => make(1).gelu("fast"), m.ValueError, /gelu: approximate/);
});

const BINARY = [
  ["add", (a, b) => a + b],
  ["sub subtract", (a, b) => a - b],
  ["mul multiply", (a, b) => a * b],
  ["div divide", (a, b) => a / b],
  ["pow", (a, b) => a ** b],
  ["remainder", (a, b) => a % b],
  ["atan2 arctan2", Math.atan2],
  ["maximum", max],
  ["minimum", min],
  ["copysign", (a, b) => abs(a) * (b < 0 ? -1 : 1)],
  ["logaddexp", (a, b) => log(exp(a) + exp(b))],
  ["eq equal", (a, b) => a === b],
  ["ne notEqual", (a, b) => a !== b],
  ["gt greater", (a, b) => a > b],
  ["ge greaterEqual", (a, b) => a >= b],
  ["lt less", (a, b) => a < b],
  ["le lessEqual", (a, b) => a <= b],
  ["logicalAnd", (a, b) => !!a && !!b],
  ["logicalOr", (a, b) => !!a || !!b],
  ["logicalXor", (a, b) => !a !== !b],
  ["bitwiseAnd", (a, b) => a & b],
  ["bitwiseOr", (a, b) => a | b],
  ["bitwiseXor", (a, b) => a ^ b],
  ["bitwiseLeftShift", (a, b) => a << b],
  ["bitwiseRightShift", (a, b) => a >> b],
];

test("binary methods take tensors, arrays and numbers, and broadcast", () => {
  const [left, right] = [
    [-7.5, 0, 2, 9],
    [2, 3, -4],
  ];
  for (const [names, f] of BINARY) {
    const expected = left.map((a) => right.map((b) => Number(f(a, b))));
    for (const label of names.split(" ")) {
      const column = make(left).unsqueeze(1);
      assertNear(column[label](make(right)), expected, { label });
      assertNear(column[label](right), expected, { label });
      assertNear(
        make(left)[label](2),
        expected.map(([first]) => first),
        { label },
      );
      assertNear(make(9)[label](right), expected[3], { label: `0-d ${label}` });
      assert.equal(column[label](make(right, "float64")).dtype, "float64", label);
      assertRefuses(() => column[label](), m.ValueError, /missing/);
    }
  }
  assertIs(make([0, 2, -3]).logicalNot(), [1, 0, 0]);
  assertIs(make([5.9, 2 ** 32 + 1], "float64").bitwiseNot(), [-6, -2], "float64");
  assertIs(make([5], "uint8").bitwiseNot(), [250], "uint8");
  assertIs(make([2 ** 31], "uint32").bitwiseRightShift(1), [2 ** 30], "uint32");
  assertRefuses(() => make([1]).add(1, { alpha: 2 }), m.ValueError, /no options/);
});

test("halves round up", () => {
  assertIs(make([-2.5, -1.5, 0.49999997, 0.5, 2.5, 8388609]).round(), [-2, -1, 0, 1, 3, 8388609]);
});

test("integers keep their dtype, unless a fraction or a float function needs float32", () => {
  const ints = make([-7, 1, 2], "int32");
  assertIs(ints.div(2), [-3, 0, 1], "int32");
  assertIs(ints.div(make(2, "uint8")), [-3, 0, 1], "int32");
  assertIs(ints.remainder(2), [-1, 1, 0], "int32");
  assertIs(ints.pow(2).round().clamp(2, 9), [9, 2, 4], "int32");
  assertIs(ints.mul(0.5), [-3.5, 0.5, 1]);
  assertIs(ints.add([0.5, 0, 0]), [-6.5, 1, 2]);
  assertIs(ints.ge(1.5), [0, 0, 1], "int32");
  assertIs(make([16_777_217], "int32").gt(16_777_216.5), [1], "int32");
  const bytes = make([44, 200], "uint8");
  assertIs(bytes.lt(300), [1, 1], "uint8");
  assertIs(bytes.gt(-1), [1, 1], "uint8");
  assertIs(bytes.div(300), [0, 0], "uint8");
  assertIs(make([4], "int8").sqrt(), [2]);
  for (const name of "exp elu celu selu gelu softplus softsign leakyRelu deg2rad softmax".split(" "))
    assertIs(ints[name](), ints.cast("float32")[name]().val());
});

test("selection is true selection, with either kind of mask", () => {
  const wild = make([
    [1, Infinity],
    [Number.NaN, 4],
  ]);
  for (const mask of [
    make([
      [0, 2],
      [-1, 0],
    ]),
    make(
      [
        [0, 1],
        [1, 0],
      ],
      "uint8",
    ),
    m.tensor([
      [false, true],
      [true, false],
    ]),
    [
      [0, 0.5],
      [1, 0],
    ],
  ])
    assertIs(wild.maskedFill(mask, -Infinity), [
      [1, -Infinity],
      [-Infinity, 4],
    ]);
  assertIs(
    make([
      [3, 0],
      [0, 1],
    ]).where(wild, 9),
    [
      [1, 9],
      [9, 4],
    ],
  );
  assertIs(make([1, 0], "float64").where(0.1, [5, 6]), [0.1, 6], "float64");
  assertIs(make([1, 0], "bool").where(1, 2), [1, 2]);
  assertIs(wild.triu(), [
    [1, Infinity],
    [0, 4],
  ]);
  assertIs(wild.triu().tril(), [
    [1, 0],
    [0, 4],
  ]);
  assertIs(
    wild.triu(1).add(
      make([
        [1, 1],
        [1, 1],
      ]).tril(-1),
    ),
    [
      [0, Infinity],
      [1, 0],
    ],
  );
  assertIs(make([-1, 5]).clamp(0), [0, 5]);
  assertIs(make([-1, 5]).clip(undefined, 2), [-1, 2]);
  assertIs(make([0, 10]).lerp([4, 20], 0.25), [1, 12.5]);
  assertIs(make([0, 10]).lerp(2, [0.5, 1]), [1, 2]);
});

test("gradients at awkward points are PyTorch's", () => {
  assertIs(
    gradOf((x) => x.maximum([1, 2, 3]), 2),
    1.5,
  );
  assertIs(
    gradOf((x) => x.minimum(2), [1, 2, 3]),
    [1, 0.5, 0],
  );
  assertNear(
    gradOf((x) => x.atan2(2), [1]),
    [0.4],
  );
  assertNear(
    gradOf((x) => x.gelu(), 1),
    1.0833155,
  );
  assertIs(
    gradOf((x) => x.remainder(2), [5.5]),
    [1],
  );
  assertIs(
    gradOf((x) => x.pow(make([2, 0])), [0, 0]),
    [0, 0],
  );
  assertIs(
    gradOf((x) => make([0]).pow(x), [2]),
    [0],
  );
  assertIs(
    gradOf((x) => x.elu(), 100),
    1,
  );
  assertIs(
    gradOf((x) => x.copysign(0), [-3]),
    [-1],
  );
  assertIs(
    gradOf((x) => x.cast("float64").mul(3), [1]),
    [3],
  );
  assertIs(
    gradOf((x) => x.hardtanh(), [-1, 0, 1]),
    [0, 1, 0],
  );
  assertIs(
    gradOf((x) => x.relu6(), [0, 3, 6]),
    [0, 1, 0],
  );
  assertIs(
    gradOf((x) => x.hardsigmoid(), [-3, 3]),
    [0, 0],
  );
  assertIs(
    gradOf((x) => x.hardswish(), [-3, 3]),
    [0, 1],
  );
  assert.equal(leaf([1]).gt(leaf([0])).requiresGrad, false);
});

test("extreme inputs stay accurate", () => {
  assertIs(make(800).softplus(), 800);
  assertNear(make(6, "float64").erfc(), 2.1519736712498913e-17, { atol: 0, rtol: 1e-12 });
  assertIs(make(1).erfinv(), Infinity);
});
