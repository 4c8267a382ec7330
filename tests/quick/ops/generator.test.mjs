import assert from "node:assert/strict";
import { test } from "node:test";
import * as m from "margay";
import { findDeclarations } from "../../../scripts/generate/declarations.mjs";
import { assertClose, assertRefuses } from "../../support/assert.mjs";

const { functional: F, init } = m.nn;
const seeded = (seed) => new m.Generator().manualSeed(seed);
const filled = (...shape) => m.full(shape, 0.5);
const initialisers = ["uniform_", "normal_", "truncNormal_", "xavierUniform_", "xavierNormal_", "kaimingUniform_"];

/** A call of each random op, which passes its options on. */
const calls = {
  rand: (options) => m.rand(4, 6, options),
  randn: (options) => m.randn([24], "float64", options),
  randLike: (options) => m.randLike(filled(24), options),
  randnLike: (options) => m.randnLike(filled(24), options),
  uniform: (options) => m.Tensor.uniform([24], 1, 2, options),
  randint: (options) => m.randint(100, [24], options).add(m.Tensor.randint([24], 0, 9, options)),
  randintLike: (options) => m.randintLike(filled(24), 100, options),
  randperm: (options) => m.randperm(24, options),
  normal: (options) => m.normal(filled(24), 2, options).add(m.Tensor.normal([24], 0, 1, options)),
  bernoulli: (options) => filled(24).bernoulli(options),
  bernoulli_: (options) => filled(24).bernoulli_(options),
  uniform_: (options) => filled(24).uniform_(options),
  normal_: (options) => filled(24).normal_(1, 2, options),
  exponential_: (options) => filled(24).exponential_(options),
  multinomial: (options) => filled(24).multinomial(9, options),
  poisson: (options) => m.poisson(filled(24).mul(30), options),
  binomial: (options) => m.binomial(filled(24).mul(30), 0.5, options),
  random_: (options) => filled(24).random_(100, options),
  logNormal_: (options) => filled(24).logNormal_(options),
  cauchy_: (options) => filled(24).cauchy_(options),
  geometric_: (options) => filled(24).geometric_(0.1, options),
  gumbelSoftmax: (options) => F.gumbelSoftmax(filled(24), options),
  rrelu: (options) => F.rrelu(filled(24).neg(), { training: true, ...options }),
  alphaDropout: (options) => F.alphaDropout(filled(24), 0.5, true, options),
  featureAlphaDropout: (options) => F.featureAlphaDropout(filled(2, 12, 2), 0.5, true, options),
  svdLowrank: (options) => m.svdLowrank(m.eye(9), 2, options)[0],
  pcaLowrank: (options) => m.pcaLowrank(m.eye(9), 2, options)[0],
  dropout: (options) => F.dropout(filled(24), options),
  dropout1d: (options) => F.dropout1d(filled(24, 2), options),
  dropout2d: (options) => F.dropout2d(filled(1, 24, 2, 1), options),
  dropout3d: (options) => F.dropout3d(filled(24, 2, 1, 1), options),
  ...Object.fromEntries(
    [...initialisers, "kaimingNormal_"].map((name) => [`init.${name}`, (options) => init[name](filled(4, 6), options)]),
  ),
};

test("each random op draws from a generator what it would from the default stream, and leaves that alone", () => {
  for (const [name, call] of Object.entries(calls)) {
    m.manualSeed(5);
    const expected = [call({}).val(), call({}).val()];
    assert.notDeepEqual(expected[0], expected[1], name);
    const [before, generator] = [m.getRngState(), seeded(5)];
    assert.deepEqual([call({ generator }).val(), call({ generator }).val()], expected, name);
    assert.ok(m.getRngState().equal(before), name);
  }
});

test("the calls above cover every op that is declared as random", () => {
  const missing = findDeclarations().filter(({ isRandom, name }) => isRandom && !(name in calls));
  assert.deepEqual(
    missing.map(({ name }) => name),
    [],
  );
});

test("a generator goes on from a saved state, and a clone draws the same", () => {
  const generator = seeded(-3n);
  m.rand(3, { generator });
  const copies = [new m.Generator().setState(m.load(m.save({ state: generator.getState() })).state)];
  copies.push(generator.cloneState());
  const expected = m.randn(5, { generator }).val();
  for (const copy of copies) {
    assert.deepEqual(m.randn(5, { generator: copy }).val(), expected);
    assert.equal(copy.initialSeed(), 2n ** 64n - 3n);
  }
  assert.equal(new m.Generator("cpu").initialSeed(), new m.Generator().initialSeed());
  assert.notEqual(generator.seed(), generator.seed());
  assert.equal(m.seed(), m.initialSeed());
});

test("under jit each call draws anew from the generator that it is given", () => {
  const step = (x, generator) => F.dropout(x.add(m.randnLike(x, { generator })), { generator });
  const [compiled, ours, theirs] = [m.jit(step), [seeded(1), seeded(2)], [seeded(1), seeded(2)]];
  for (let call = 0; call < 8; call++)
    assertClose(compiled(filled(16), ours[call % 2]), step(filled(16), theirs[call % 2]));
});

test("a checkpoint repeats a generator's draws, and chunks of vmap share them", () => {
  const outcome = (wrap) => {
    const [x, generator] = [filled(32).requiresGrad_(), seeded(4)];
    const noisy = (y) => F.dropout(y.exp(), { generator }).square();
    const loss = wrap((y) => wrap(noisy, noisy(y)), x).mul(m.rand(32, { generator }));
    loss.sum().backward();
    return [x.grad.val(), generator.getState().val()];
  };
  assert.deepEqual(
    outcome(m.autograd.checkpoint),
    outcome((body, x) => body(x)),
  );
  const generator = seeded(6);
  const rows = m.vmap((x) => x.add(m.rand(2, { generator })), { randomness: "same", chunkSize: 2 })(m.zeros(5, 2));
  assertClose(rows, m.rand(2, { generator: seeded(6) }).expand(5, 2));
});

test("bad generators, seeds and states are refused, and a failed op leaves the default stream in use", () => {
  assertRefuses(() => m.rand(2, { generator: 3 }), m.ValueError, /^rand: generator must be a Generator, not 3/);
  assertRefuses(() => seeded(0.5), m.ValueError, /^manualSeed: the seed must be a whole number/);
  assertRefuses(() => seeded("7"), m.ValueError, /^manualSeed: seed must be a number/);
  assertRefuses(() => seeded(1).setState(m.ones(16)), m.ValueError, /^setState: expected what getState gives/);
  m.manualSeed(8);
  assertRefuses(() => m.randperm(-1, { generator: seeded(1) }), m.ValueError, /n must not be negative/);
  assert.equal(m.initialSeed(), 8n);
});
