import assert from "node:assert/strict";
import { test } from "node:test";
import * as m from "margay";
import * as D from "margay/distributions";
import { assertClose } from "../../support/assert.mjs";
import { checkSampler, samplers } from "../../support/goodness-of-fit.mjs";

const wide = (values, requiresGrad = false) => m.tensor(values, { dtype: "float64", requiresGrad });

for (const sampler of samplers) {
  test(`${sampler[0]} draws from its distribution`, async () => {
    for (const dtype of ["float32", "float64"]) await checkSampler(sampler, dtype);
  });
}

test("under jit the samplers draw what they do eagerly, and anew on each call", () => {
  for (const [name, make] of samplers.filter(([name]) => !/ \d\d/.test(name))) {
    const draw = (generator) => make(m.tensor).sample([3], { generator });
    const [compiled, ours, theirs] = [m.jit(draw), new m.Generator(), new m.Generator()];
    for (let call = 0; call < 2; call++) assertClose(compiled(ours), draw(theirs), { label: name });
  }
});

test("samples have the sample, batch and event shapes, and lie in the support", () => {
  m.manualSeed(0);
  for (const [name, make] of samplers) {
    const distribution = make(m.tensor).expand([2, 3]);
    for (const shape of [[], [4, 1], [0]]) {
      const sample = distribution.sample(shape);
      assert.deepEqual(sample.shape, [...shape, 2, 3, ...distribution.eventShape], name);
      assert.deepEqual(distribution.logProb(sample).shape, [...shape, 2, 3], name);
    }
  }
});

test("extreme parameters give samples with a finite log-probability", () => {
  m.manualSeed(0);
  for (const distribution of [new D.Gamma(1e-3, 5), new D.Beta(1e-3, 1e-3), new D.Dirichlet(m.full([4], 1e-4))])
    assert.ok(
      distribution
        .logProb(distribution.sample([2000]))
        .isfinite()
        .all()
        .item(),
      String(distribution),
    );
  assert.deepEqual(new D.Poisson(0).sample([2]).val(), [0, 0]);
  assert.deepEqual(new D.Binomial([0, 50, 50], [0.5, 0, 1]).sample().val(), [0, 0, 50]);
});

/** The slope of `cdf` in a parameter, from central differences of the fourth order. */
function slopeIn(parameter, cdf) {
  const step = parameter.mul(1e-3).div(parameter.sqrt().clampMin(1));
  const across = (steps) => cdf(parameter.add(step.mul(steps))).sub(cdf(parameter.sub(step.mul(steps))));
  return across(1).mul(8).sub(across(2)).div(step.mul(12));
}

test("a gamma sample moves with its concentration so that its quantile stays the same", () => {
  for (const [dtype, rtol] of [
    ["float64", 1e-7],
    ["float32", 5e-4],
  ]) {
    m.manualSeed(1);
    const alpha = m.tensor([0.1, 0.5, 1, 3, 40, 2000], { dtype }).repeat(50).requiresGrad_();
    const sample = new D.Gamma(alpha, 1).rsample();
    sample.sum().backward();
    const [a, x] = [alpha, sample].map((tensor) => tensor.detach().double());
    const expected = slopeIn(a, (moved) => moved.igamma(x)).div(new D.Gamma(a, 1).logProb(x).exp());
    assertClose(alpha.grad, expected.neg(), { rtol, atol: 0 });
  }
});

test("so does a beta sample", () => {
  // With the other concentration at 1, the distribution function is a power.
  m.manualSeed(2);
  const alpha = wide([0.05, 0.5, 1, 6, 300]).repeat(40).requiresGrad_();
  for (const isFirst of [true, false]) {
    const sample = (isFirst ? new D.Beta(alpha, 1) : new D.Beta(1, alpha)).rsample();
    const share = isFirst ? sample : m.sub(1, sample);
    assertClose(m.autograd.grad(share.sum(), [alpha])[0], share.xlogy(share).div(alpha).neg(), {
      rtol: 1e-8,
      atol: 1e-13,
    });
  }
});

test("the gradient of the mean of many samples is that of the distribution's mean", () => {
  const makers = [
    (p) => new D.Dirichlet(p),
    (p) => new D.Beta(p, p.flip(0)),
    (p) => new D.Gamma(p, p.flip(0).add(1)),
    (p) => new D.StudentT(p.add(9), p, p.sqrt()),
    (p) => new D.LogNormal(p.log().neg(), p.mul(0.1)),
    (p) => new D.Laplace(p, p.sqrt()),
    (p) => new D.Uniform(p.neg(), p.sqrt()),
    (p) => new D.Exponential(p.add(1)),
    (p) => new D.MultivariateNormal(p, p.diag()),
    (p) => new D.OneHotCategoricalStraightThrough(p),
  ];
  m.manualSeed(3);
  for (const make of makers) {
    const slope = (mean) => m.grad((p) => mean(make(p)).mul([1, -2, 0.5]).sum())(m.tensor([0.4, 1.5, 3]));
    assert.ok(make(m.ones(3)).hasRsample);
    assertClose(
      slope((distribution) => distribution.rsample([8000]).mean(0)),
      slope((distribution) => distribution.mean),
      { rtol: 0.03, atol: 0.02, label: String(make) },
    );
  }
});

test("implicit gradients can be differentiated again, and mapped", () => {
  m.manualSeed(4);
  const alpha = wide([0.5, 4], true);
  const sample = new D.Beta(alpha, 1).rsample();
  const [slope] = m.autograd.grad(sample.sum(), [alpha], { createGraph: true });
  const log = sample.log();
  assertClose(m.autograd.grad(slope.sum(), [alpha])[0], sample.mul(log).mul(log.add(2)).div(alpha.square()));
  const each = m.vmap(
    m.grad((a) => new D.Gamma(a, 1).rsample([4000]).mean()),
    { randomness: "different" },
  );
  assertClose(each(m.tensor([1, 5])), [1, 1], { atol: 0.05 });
});

test("in float32 a beta sample's gradient keeps its digits where one concentration is far the larger", () => {
  m.manualSeed(5);
  const beta = m.full([200], 1e5, { requiresGrad: true });
  const sample = new D.Beta(1, beta).rsample();
  sample.sum().backward();
  const x = sample.detach().double();
  assertClose(beta.grad, x.neg().log1p().mul(m.sub(1, x)).div(1e5), { rtol: 1e-3, atol: 0 });
});
