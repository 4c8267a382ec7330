import assert from "node:assert/strict";
import { test } from "node:test";
import * as m from "margay";
import * as D from "margay/distributions";
import { assertClose, assertRefuses } from "../../support/assert.mjs";

test("a bad parameter or value gets an error that names it", () => {
  const normal = new D.Normal([0, 1], 1);
  const matrix = (corner, other = corner) => [
    [1, corner],
    [other, 1],
  ];
  const refusals = [
    [() => new D.Normal(0, -1), /^Normal: scale must be positive/],
    [() => m.jit((x) => new D.Laplace(0, x).sample())(m.tensor([1, 0])), /scale must be positive/],
    [() => new D.LogNormal(Number.NaN, 1), /loc must be numbers, not NaN/],
    [() => new D.Normal({ loc: 0, std: 1 }), /no option "std"/],
    [() => new D.Normal(0), /scale must be a tensor or numbers, not undefined/],
    [() => new D.Uniform(2, 2), /low must be below high/],
    [() => new D.StudentT(0), /df must be positive/],
    [() => new D.Exponential(-1), /rate must be positive/],
    [() => new D.Gamma(0, 1), /concentration must be positive/],
    [() => new D.Beta(1, -1), /concentration0 must be positive/],
    [() => new D.Dirichlet([1, 0]), /concentration must be positive/],
    [() => new D.Dirichlet(1), /concentration must be vectors/],
    [() => new D.Bernoulli(1.5), /probs must be from 0 to 1/],
    [() => new D.Bernoulli({ probs: 0.5, logits: 0 }), /either probs or logits/],
    [() => new D.Binomial(2.5, 0.5), /totalCount must be whole numbers/],
    [() => new D.Poisson(-1), /rate must be at least 0/],
    [() => new D.Categorical([-1, -1]), /probs must be at least 0/],
    [() => new D.Categorical([0, 0]), /probs must have a positive, finite sum/],
    [() => new D.OneHotCategorical({ logits: [-Infinity] }), /logits must have a finite value/],
    [() => new D.MultivariateNormal([0, 0], matrix(2)), /covarianceMatrix must be positive-definite/],
    [() => new D.MultivariateNormal([0, 0], matrix(0, 0.5)), /covarianceMatrix must be symmetric/],
    [() => new D.MultivariateNormal([0, 0], { scaleTril: matrix(0.5) }), /scaleTril must be lower triangular/],
    [() => new D.MultivariateNormal([0, 0, 0], matrix(0)), /covarianceMatrix \[2, 2\] must be square, and fit loc/],
    [() => new D.MultivariateNormal([0, 0]), /give one of/],
    [() => new D.Independent(normal, 2), /reinterpretedBatchNdims 2 does not fit/],
    [() => new D.MixtureSameFamily(new D.Categorical([1, 1, 1]), normal), /must end in the 3 categories/],
    [() => new D.TransformedDistribution(normal, [m.exp]), /each transform must be an instance of Transform/],
    [() => new D.Normal([0, 1], [1, 2, 3]), /cannot broadcast \[2\] with \[3\]/],
    [() => new D.Gamma(1, 1).logProb(-1), /^Gamma.logProb: value must be at least 0/],
    [() => new D.Categorical([1, 1]).logProb(2), /value must be whole numbers, from 0 to 1/],
    [() => new D.Dirichlet([1, 1]).logProb([1]), /must end in the event shape \[2\]/],
    [() => new D.Poisson(1).rsample(), /^Poisson.rsample: this distribution does not have it/],
    [() => normal.sample([-1]), /sampleShape \[-1\] has a negative size/],
    [() => normal.expand([1]), /cannot expand the batch shape/],
    [() => D.klDivergence(normal, new D.Poisson(1)), /no rule for Normal and Poisson/],
    [() => m.poisson(m.tensor([-1])), /rates must be finite and not negative/],
  ];
  for (const [action, pattern] of refusals) assertRefuses(action, m.MargayError, pattern);
});

test("validateArgs turns the checks off, for one distribution or for all", () => {
  assert.equal(new D.Uniform(0, 1, { validateArgs: false }).logProb(2).item(), -Infinity);
  D.Distribution.setDefaultValidateArgs(false);
  try {
    assert.ok(Number.isNaN(new D.Normal(0, -1).logProb(0).item()));
  } finally {
    D.Distribution.setDefaultValidateArgs(true);
  }
});

test("plain data takes the dtype of the tensors beside it, and integers become floats", () => {
  assert.equal(new D.Normal(m.zeros([], "float64"), [0.1]).stddev.item(), 0.1);
  assert.equal(new D.Poisson(m.arange(3)).sample().dtype, "float32");
  assert.equal(new D.Gamma(m.ones([2], "float16"), 1).rsample().dtype, "float16");
  assertClose(new D.Bernoulli(0.25).logProb(m.tensor([true])), [Math.log(0.25)]);
});

test("a distribution that is made once follows an optimiser's steps on its parameters", () => {
  m.manualSeed(0);
  const [loc, scale] = [m.zeros([], { requiresGrad: true }), m.ones([1], { requiresGrad: true })];
  const [model, data] = [new D.Normal(loc, scale), new D.Normal(3, 0.5).sample([500])];
  const optimizer = new m.Adam([loc, scale], { lr: 0.05 });
  for (let step = 0; step < 400; step++) {
    optimizer.zeroGrad();
    model.logProb(data).mean().neg().backward();
    optimizer.step();
  }
  assertClose([loc.item(), scale.item()], [3, 0.5], { atol: 0.1 });
  assert.deepEqual([model.sample().requiresGrad, model.rsample().requiresGrad], [false, true]);
});

test("a distribution survives the tidy that returns it, and its members leave no temporaries", () => {
  const made = m.tidy(() => new D.MixtureSameFamily(new D.Categorical([1, 2]), new D.Gamma([1, 2], 3)));
  const live = () => m.memory({ collect: false }).live;
  const before = live();
  const sample = made.sample([1000]);
  for (const result of [made.logProb(sample), made.variance, sample]) result.dispose();
  assert.ok(live() <= before);
});

test("a cached transform gives the log-probability of a sample that was rounded to its bound", () => {
  m.manualSeed(0);
  const loc = m.tensor([30], { requiresGrad: true });
  const policy = new D.TransformedDistribution(new D.Normal(loc, 1), new D.TanhTransform({ cacheSize: 1 }));
  const action = policy.rsample();
  policy.logProb(action).sum().backward();
  assertClose([action.item(), loc.grad.item()], [1, 2]);
});

test("a user's distribution works inside the others, and klDivergence takes the nearest rule", () => {
  class Coin extends D.Distribution {
    logProb(value) {
      return m.fullLike(value, -Math.LN2);
    }
  }
  assertClose(new D.Independent(new Coin([3]), 1).logProb(m.ones(3)), -3 * Math.LN2);
  class Narrow extends D.Normal {}
  assert.equal(D.klDivergence(new Narrow(0, 1), new Narrow(0, 1)).item(), 0);
  D.registerKl(Narrow, D.Normal, () => m.tensor(7));
  assert.equal(D.klDivergence(new Narrow(0, 1), new Narrow(0, 1)).item(), 7);
  assert.equal(D.klDivergence(new D.Normal(0, 1), new Narrow(0, 1)).item(), 0);
});

test("masked logits leave the gradients of entropy and divergence finite", () => {
  const slope = m.grad((x) => {
    const policy = new D.Categorical({ logits: x.maskedFill(m.tensor([false, true, false]), -Infinity) });
    return policy.entropy().add(D.klDivergence(policy, new D.Categorical([1, 0, 3])));
  })(m.tensor([1, 2, 3]));
  assert.ok(slope.isfinite().all().item());
});
