// Composite ops and distributions on the GPU in float32, eager and compiled. It runs in Node, where a read throws.
import assert from "node:assert/strict";
import * as m from "margay";
import * as D from "margay/distributions";
import { checkSampler, samplers } from "../../support/goodness-of-fit.mjs";
import { checkCases, readCases } from "../../support/recorded.mjs";
import { agree, each, refuses } from "./support.mjs";

const casesOf = (folder) => readCases(new URL(`../../quick/${folder}/pytorch.jsonl`, import.meta.url));

const withoutFallback = (check) => async () => {
  await m.init({ device: "webgpu" });
  const before = m.info().gpu.cpuFallbacksByOp;
  await check();
  assert.deepEqual(m.info().gpu.cpuFallbacksByOp, before);
};

const narrow = { dtype: "float32", tolerance: 3e-4 };

const F = m.nn.functional;

export default {
  "ops give PyTorch's answers": withoutFallback(() => checkCases(casesOf("ops"), narrow)),

  "compiled ops do too": withoutFallback(() =>
    checkCases(
      casesOf("ops").filter((_, at) => at % 4 === 0),
      { ...narrow, compiled: true },
    ),
  ),

  "random ops draw what they do on the CPU": () =>
    each(
      [
        (x) => F.gumbelSoftmax(x, 0.5, true),
        (x) => F.gumbelSoftmax(x),
        (x) => F.rrelu(x, { training: true }),
        (x) => F.featureAlphaDropout(x, 0.5, true),
        (x) => [x.clone().random_(9), x.clone().logNormal_(), x.clone().geometric_(0.3), x.clone().cauchy_().atan()],
        (x) => x.clone().resize_(40),
      ].flatMap((body) => [body, m.jit(body)]),
      (body) => agree(String(body), [m.randn([4, 5], { device: "cpu" })], body, { rtol: 1e-4, atol: 1e-5 }),
    ),

  "svdLowrank is orthonormal and exact, with more columns than the rank": withoutFallback(async () => {
    m.manualSeed(0);
    const lowRank = (rank) => m.randn([2, 40, rank]).matmul(m.randn([rank, 25]));
    for (const [A, q] of [
      [lowRank(4), 7],
      [lowRank(16).mul(1e-9), 16],
      [m.zeros([5, 4]), 3],
      [m.ones([5, 4]), 1],
    ]) {
      const [U, S, V] = m.svdLowrank(A, q);
      const errors = [U, V].map((basis) => basis.mT.matmul(basis).sub(m.eye(q)));
      errors.push(U.mul(S.unsqueeze(-2)).matmul(V.mT).sub(A).div(A.abs().amax().clampMin(1e-30)));
      for (const error of errors) assert.ok((await error.abs().amax().data())[0] < 1e-4, `q of ${q}`);
    }
  }),

  "distributions give PyTorch's answers": withoutFallback(() => checkCases(casesOf("distributions"), narrow)),

  // Each compiled case needs shaders of its own, which the software adapter is slow to build.
  "compiled distributions do too": withoutFallback(() =>
    checkCases(
      casesOf("distributions").filter((_, at) => at % 16 === 0),
      { ...narrow, compiled: true },
    ),
  ),

  "samplers draw from their distributions": withoutFallback(() =>
    each(samplers, (sampler) => checkSampler(sampler, "float32")),
  ),

  "compiled samplers do too": withoutFallback(() =>
    each(
      samplers.filter(([name]) => /^(Beta 9|Poisson 10|Binomial 20|Categorical|Multi)/.test(name)),
      (sampler) => checkSampler(sampler, "float32", m.jit),
    ),
  ),

  async "a generator draws on the GPU what it does on the CPU, and implicit gradients agree"() {
    const alpha = m.tensor([0.3, 1, 2.5, 40], { device: "cpu", requiresGrad: true });
    const body = (a) => {
      const generator = new m.Generator().manualSeed(3);
      return [new D.Gamma(a, 2), new D.Dirichlet(a), new D.Beta(a, 2)].flatMap((distribution) => {
        const sample = distribution.rsample([3], { generator });
        return [sample, ...m.autograd.grad(sample.sqrt().sum(), [a])];
      });
    };
    for (const wrap of [(fn) => fn, m.jit]) await agree("rsample", [alpha], wrap(body), { rtol: 1e-3, atol: 1e-5 });
  },

  async "a bad parameter spoils what its distribution computes, and a bad number throws at once"() {
    await m.init({ device: "webgpu" });
    const bad = () => new D.Normal(0, m.tensor([1, -1]));
    const uses = [() => bad().sample(), () => bad().logProb(0), () => D.klDivergence(new D.Normal(0, 1), bad())];
    for (const use of [...uses, ...uses.map((use) => m.jit(use))])
      await refuses(() => use().data(), m.ValueError, /scale must be positive/);
    assert.throws(() => new D.Normal(0, -1), /scale must be positive/);
    assert.equal((await new D.Normal(0, m.ones(2)).entropy().data()).length, 2);
  },
};
