// Ops whose results are random, checked by their distributions.
import assert from "node:assert/strict";
import { test } from "node:test";
import * as m from "margay";
import { assertClose } from "../../support/assert.mjs";

const F = m.nn.functional;
const COUNT = 40_000;

test("gumbelSoftmax picks as the softmax does, and its hard form has the soft one's gradient", () => {
  const logits = m.tensor([1, -Infinity, 0, 2], { requiresGrad: true });
  const draw = (hard) => {
    const sample = F.gumbelSoftmax(logits.unsqueeze(1).expand(4, COUNT), 0.5, hard, {
      dim: 0,
      generator: new m.Generator(),
    });
    return [sample.detach(), m.autograd.grad(sample.select(0, 0).mean(), [logits])[0]];
  };
  const [[soft, softGrad], [hard, hardGrad]] = [draw(false), draw(true)];
  assert.deepEqual(hard.unique().val(), [0, 1]);
  assertClose(hard.mean(1), logits.softmax(0), { atol: 0.01 });
  assertClose(hardGrad, softGrad);
  // The softmax's own slope, over the temperature.
  const first = soft.select(0, 0);
  assertClose(softGrad.get(0), first.mul(m.sub(1, first)).mean().mul(2).item(), { rtol: 1e-3 });
});

test("alpha dropout keeps the mean and the variance, and rrelu's slopes are uniform", () => {
  m.manualSeed(0);
  const x = m.randn(200, 200, 2);
  for (const layer of [new m.nn.AlphaDropout(0.3), new m.nn.FeatureAlphaDropout(0.3)]) {
    const y = layer.forward(x);
    assertClose([y.mean().item(), y.var().item(), y.eq(y.flatten().mode().values).float().mean().item()], [0, 1, 0.3], {
      atol: 0.02,
    });
    assert.equal(layer.eval().forward(x), x);
  }
  const slopes = m.grad((y) => new m.nn.RReLU(0.2, 0.6).forward(y).sum())(m.full([COUNT], -1));
  assertClose(slopes.quantile([0, 0.25, 1]), [0.2, 0.3, 0.6], { atol: 0.005 });
});

test("the fills have their distributions' quantiles", () => {
  m.manualSeed(0);
  const quartiles = (x) => x.float().quantile([0.25, 0.5, 0.75]);
  assertClose(quartiles(m.empty(COUNT).cauchy_(1, 2)), [-1, 1, 3], { atol: 0.1 });
  assertClose(quartiles(m.empty(COUNT).logNormal_(1, 0.5).log()), [0.663, 1, 1.337], { atol: 0.02 });
  assertClose(quartiles(m.empty(COUNT, "int32").geometric_(0.2)), [2, 4, 7]);
  assert.deepEqual(m.empty(300).random_(3).unique().val(), [0, 1, 2]);
  assert.deepEqual(m.empty(300, "int8").random_(-1, 1).unique().val(), [-1, 0]);
  for (const [dtype, limit] of Object.entries({ bool: 1, uint8: 255, float16: 2048, int64: 2 ** 63 }))
    assertClose(m.empty(COUNT, dtype).random_().double().mean(), limit / 2, { rtol: 0.02 });
});

test("svdLowrank rebuilds a matrix of low rank, and pcaLowrank finds the widest direction", () => {
  m.manualSeed(0);
  for (const [shape, dtype] of [
    [[2, 30, 12], "float64"],
    [[12, 30], "complex64"],
  ]) {
    const A = m.randn([...shape.slice(0, -1), 4], dtype).matmul(m.randn([4, shape.at(-1)], dtype));
    const [U, S, V] = m.svdLowrank(A);
    assert.ok(U.mul(S.unsqueeze(-2)).matmul(V.mH).sub(A).abs().max().item() < 1e-4);
  }
  const [, S, V] = m.pcaLowrank(m.randn(4000, 10).mul([1, 1, 5, 1, 1, 1, 1, 1, 1, 1]).add(100), 2);
  assertClose([S.get(0) / Math.sqrt(3999), Math.abs(V.get(2, 0))], [5, 1], { rtol: 0.03 });
});
