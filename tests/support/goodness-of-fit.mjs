// Seeded tests that each sampler draws from its own distribution, for either device.
import assert from "node:assert/strict";
import * as m from "margay";
import * as D from "margay/distributions";

const COUNT = 20_000;
/** The Kolmogorov-Smirnov distance that a right sampler passes once in 10,000 seeds. */
const MOST_DISTANCE = 2.23 / Math.sqrt(COUNT);

const wide = (values) => m.tensor(values, { dtype: "float64", device: "cpu" });
const valuesOf = (tensor) => Array.from(tensor.detach().contiguous().value, Number);

/** `cdf` of a distribution that has only `logProb`, by the midpoint rule over `x = map(t)`, for t from -40 to 40. */
const integrated = (map, unmap) => (distribution, x) => {
  const edges = map(m.linspace(-40, 40, 16_001, { dtype: "float64", device: "cpu" }));
  const middles = map(m.linspace(-39.9975, 39.9975, 16_000, { dtype: "float64", device: "cpu" }));
  const running = distribution.logProb(middles).exp().mul(edges.diff()).nanToNum(0, 0).cumsum(0);
  return running.take(unmap(x).add(40).mul(200).sub(0.5).clamp(0, 15_999).long());
};
const overReals = integrated(m.sinh, m.asinh);
const overUnit = integrated(m.sigmoid, m.logit);
const ownCdf = (distribution, x) => distribution.cdf(x);

/** `cdf` of a count, summed over the range of the draws. */
function summed(distribution, x) {
  const least = Math.max(x.min().item(), 0);
  const counts = m.arange(least, x.max().item() + 1, 1, { dtype: "float64", device: "cpu" });
  return distribution.logProb(counts).exp().cumsum(0).take(x.sub(least).clampMin(0).long()).mul(x.ge(least));
}

const mixture = (t) => new D.MixtureSameFamily(new D.Categorical(t([1, 3])), new D.Normal(t([-4, 1]), t([0.5, 2])));
const squashed = (t) => new D.TransformedDistribution(new D.Normal(t(0.5), 1), new D.TanhTransform());

/** Each has a name, makes its distribution with tensors from `t`, and says how to get its `cdf`. */
const SCALARS = [
  ["Normal", (t) => new D.Normal(t(2), 3), ownCdf],
  ["LogNormal", (t) => new D.LogNormal(t(-1), 0.7), ownCdf],
  ["Uniform", (t) => new D.Uniform(t(-2), 5), ownCdf],
  ["Laplace", (t) => new D.Laplace(t(1), 2), ownCdf],
  ["Exponential", (t) => new D.Exponential(t(4)), ownCdf],
  ["Chi2", (t) => new D.Chi2(t(3)), ownCdf],
  ["MixtureSameFamily", mixture, ownCdf],
  ["TransformedDistribution", squashed, ownCdf],
  ...[0.8, 5].map((df) => [`StudentT ${df}`, (t) => new D.StudentT(t(df), 1, 2), overReals]),
  ...[0.1, 1, 7, 1e5].map((alpha) => [`Gamma ${alpha}`, (t) => new D.Gamma(t(alpha), 2), ownCdf]),
  ["Beta 0.3 0.6", (t) => new D.Beta(t(0.3), 0.6), overUnit],
  ["Beta 9 2", (t) => new D.Beta(t(9), 2), overUnit],
  ["Bernoulli", (t) => new D.Bernoulli({ logits: t(-1) }), summed],
  ["Categorical", (t) => new D.Categorical(t([1, 0, 5, 2])), summed],
  ...[0.2, 9.9, 10, 300, 4e6].map((rate) => [`Poisson ${rate}`, (t) => new D.Poisson(t(rate)), summed]),
  ...[
    [6, 0.7],
    [19, 0.5],
    [20, 0.5],
    [900, 0.96],
    [1e6, 5e-6],
    [1e7, 0.25],
  ].map(([n, p]) => [`Binomial ${n} ${p}`, (t) => new D.Binomial(n, t(p)), summed]),
];

const root = [
  [2, 0],
  [-1, 0.5],
];
const first = (x) => x.select(-1, 0);
/** Each draws vectors, makes a number of each, and gives that number's distribution. */
const VECTORS = [
  ["Dirichlet", (t) => new D.Dirichlet(t([0.5, 2, 4])), first, (t) => new D.Beta(t(0.5), 6), overUnit],
  ["OneHotCategorical", (t) => new D.OneHotCategorical(t([1, 2, 1])), first, (t) => new D.Bernoulli(t(0.25)), summed],
  [
    "MultivariateNormal",
    (t) => new D.MultivariateNormal(t([1, 2]), { scaleTril: t(root) }),
    (x) => x.sum(-1),
    (t) => new D.Normal(t(3), Math.sqrt(1.25)),
    ownCdf,
  ],
  [
    "Independent",
    (t) => new D.Independent(new D.Normal(t([1, 2]), t([3, 4])), 1),
    (x) => x.sum(-1),
    (t) => new D.Normal(t(3), 5),
    ownCdf,
  ],
];

export const samplers = [...SCALARS.map(([name, make, cdf]) => [name, make, (x) => x, make, cdf]), ...VECTORS];

/** Draws on the default device, and compares with the distribution function in float64 on the CPU. */
export async function checkSampler([name, make, project, reference, cdf], dtype, wrap = (draw) => draw) {
  const generator = new m.Generator().manualSeed(11);
  const draw = wrap(() => project(make((values) => m.tensor(values, { dtype })).sample([COUNT], { generator })));
  const sorted = wide(Float64Array.from(await draw().contiguous().data(), Number).sort());
  const [values, upTo] = [sorted, cdf(reference(wide), sorted)].map(valuesOf);
  // Only the last of several equal draws stands where the sample's own distribution function is.
  const distance = upTo.reduce(
    (most, p, at) => (values[at] === values[at + 1] ? most : Math.max(most, Math.abs(p - (at + 1) / COUNT))),
    0,
  );
  assert.ok(distance < MOST_DISTANCE, `${name} in ${dtype} is at a distance of ${distance}`);
}
