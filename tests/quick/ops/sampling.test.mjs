import assert from "node:assert/strict";
import { test } from "node:test";
import * as m from "margay";
import { assertClose, assertRefuses } from "../../support/assert.mjs";

const COUNT = 20000;
const near = (actual, expected) => assertClose(actual, expected, { atol: 0.02, rtol: 0.02 });
const shares = (draws, minlength) => draws.bincount({ minlength }).div(draws.numel);

test("randperm gives each number once, in an order that the seed decides", () => {
  const shuffled = (seed) => {
    m.manualSeed(seed);
    return m.randperm(100);
  };
  assertClose(shuffled(1).sort().values, m.arange(100));
  assert.ok(shuffled(1).equal(shuffled(1)) && !shuffled(1).equal(shuffled(2)));
  assertRefuses(() => m.randperm(300, { dtype: "uint8" }), m.DTypeError, /cannot hold 299/);
});

test("multinomial follows its weights, and never draws a weight of zero", () => {
  m.manualSeed(0);
  const weights = m.tensor([0, 1, 0, 3, 6, 0]);
  const drawn = shares(weights.multinomial(COUNT, true), 6);
  near(drawn, weights.div(10));
  assert.ok(drawn.eq(0).equal(weights.eq(0)));

  const [first, second] = weights.expand(COUNT, 6).multinomial(2).unbind(1);
  near(shares(first, 6), weights.div(10));
  near(shares(second.maskedSelect(first.eq(4)), 6), [0, 0.25, 0, 0.75, 0, 0]);
  assertRefuses(() => weights.multinomial(4), m.ValueError, /fewer than 4/);
  for (const bad of [-1, Number.NaN, Infinity]) assertRefuses(() => m.multinomial([2, bad], 1), m.ValueError, /finite/);
  assertRefuses(() => m.zeros([2]).multinomial(1), m.ValueError, /all zeros/);
});

test("draws have their distribution's moments", () => {
  m.manualSeed(0);
  const moments = (x) => m.stack(x.stdMean(0));
  near(m.tensor([0, 0.3, 1]).expand(COUNT, 3).bernoulli().mean(0), [0, 0.3, 1]);
  near(m.zeros([COUNT], "int8").bernoulli_(0.8).sum().div(COUNT), 0.8);
  near(moments(m.empty([COUNT]).uniform_(1, 3)), [Math.sqrt(1 / 3), 2]);
  near(moments(m.empty([COUNT]).normal_(5, 2)), [2, 5]);
  near(moments(m.empty([COUNT]).exponential_(4)), [0.25, 0.25]);
  near(moments(m.normal(3, 0.5, [COUNT])), [0.5, 3]);
  near(moments(m.normal(m.tensor([1, -4]).expand(COUNT, 2), m.tensor([0, 2]))), [0, 2, 1, -4]);
  assertRefuses(() => m.tensor([1.5]).bernoulli(), m.ValueError, /from 0 to 1/);
  assertRefuses(() => m.normal(0, m.tensor([-1])), m.ValueError, /std/);
  assertRefuses(() => m.zeros([1], "int32").uniform_(), m.DTypeError, /int32/);
});

test("a parameter is filled inside noGrad, and stays a leaf", () => {
  const weight = m.zeros([4], { requiresGrad: true });
  assertRefuses(() => weight.normal_(), m.AutogradError, /leaf/);
  m.noGrad(() => weight.uniform_(1, 2));
  assert.ok(weight.isLeaf && weight.amin().item() >= 1);
});

test("a uniform draw stays below its upper bound in every float dtype, and reaches the values next to both", () => {
  const NARROW = ["bfloat16", "float16", "float8_e4m3fn", "float8_e5m2fnuz", "float6_e3m2fn", "float4_e2m1fn"];
  const fills = {
    method: (x, low, high) => x.uniform_(low, high),
    init: m.nn.init.uniform_,
    jit: (x, low, high) => m.jit(() => m.Tensor.uniform(x.shape, low, high, x.dtype))(),
  };
  const narrowly = (dtype) => [1, 1 + 3 * m.finfo(dtype).eps];
  const cases = [
    ...NARROW.flatMap((dtype) =>
      [
        [0, 1],
        [2, 3],
        [-2, -1],
        [-1, 0],
        [0.1, 0.7],
      ].map((range) => [dtype, ...range]),
    ),
    ...["float32", "float64", "bfloat16"].map((dtype) => [dtype, ...narrowly(dtype)]),
  ];
  for (const [[dtype, low, high], [name, fill]] of cases.flatMap((one) => Object.entries(fills).map((f) => [one, f]))) {
    const drawn = fill(m.empty([COUNT], dtype), low, high);
    const [least, most] = [drawn.double().min().item(), drawn.double().max().item()];
    const label = `${name} ${dtype} [${low}, ${high}) gave ${least} to ${most}`;
    assert.ok(
      least >= m.tensor(low, { dtype }).item() && most < high && most < m.tensor(high, { dtype }).item(),
      label,
    );
    if (low === 1) assert.deepEqual([least, most], [1, 1 + 2 * m.finfo(dtype).eps], label);
  }
  const pairs = m.viewAsReal(m.empty([COUNT], "complex64").uniform_(...narrowly("float32")));
  assert.equal(pairs.max().item(), 1 + 2 ** -22);
  assert.deepEqual(m.empty([2]).uniform_(2, 2).val(), [2, 2]);
  assert.deepEqual(m.empty([2], "bfloat16").uniform_(1000, 1000.5).val(), [1000, 1000]);
  assertRefuses(() => m.empty([2]).uniform_(-3e38, 3e38), m.ValueError, /wider than float32/);
});
