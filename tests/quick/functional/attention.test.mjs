// The fused float32 kernels, against the same ops in float64, which are made of products and a softmax.
import assert from "node:assert/strict";
import { test } from "node:test";
import * as m from "margay";
import { assertClose, assertRefuses } from "../../support/assert.mjs";

const F = m.nn.functional;
const attend = F.scaledDotProductAttention;

/** The result, its gradients, and with `twice` the gradients of their squares. */
function outcomes(call, inputs, dtype, twice) {
  const leaves = inputs.map((x) => x.cast(dtype).detach().requiresGrad_());
  const result = call(...leaves);
  const gradOutputs = m.arange(result.numel).sin().cast(dtype).view(result.shape);
  const grads = m.autograd.grad(result, leaves, { gradOutputs, createGraph: twice });
  if (!twice) return [result, ...grads];
  const size = grads.reduce((sum, grad) => sum.add(grad.square().sum()), result.sum());
  return [...grads, ...m.autograd.grad(size, leaves)];
}

function assertAgrees(call, inputs, twice = false) {
  const [actual, expected] = ["float32", "float64"].map((dtype) => outcomes(call, inputs, dtype, twice));
  for (const [at, wanted] of expected.entries()) {
    assert.deepEqual(actual[at].shape, wanted.shape);
    const [error, size] = [actual[at].sub(wanted), wanted].map((x) => x.abs().amax().item());
    assert.ok(error <= 3e-5 * (1 + size), `${inputs.map(({ shape }) => `[${shape}]`)}, outcome ${at}: off by ${error}`);
  }
}

const operands = (queries, keys, width, valueWidth = width, heads = 2) => [
  m.randn([2, heads, queries, width]),
  m.randn([2, 2, keys, width]),
  m.randn([2, 2, keys, valueWidth]),
];

test("attention agrees at sizes around every tile and block", () => {
  m.manualSeed(0);
  for (const [queries, keys] of [
    [1, 1],
    [1, 131],
    [3, 8],
    [4, 5],
    [8, 128],
    [21, 261],
  ]) {
    for (const [width, valueWidth] of [
      [1, 1],
      [7, 10],
      [4, 20],
      [32, 64],
    ])
      assertAgrees(attend, operands(queries, keys, width, valueWidth));
  }
  assert.equal(attend(...operands(2, 2, 4).map((x) => x.requiresGrad_())).gradFn.name, "AttentionBackward");
});

test("a causal offset is a mask of that diagonal, also with grouped heads", () => {
  m.manualSeed(1);
  for (const [queries, keys] of [
    [1, 140],
    [2, 9],
    [19, 19],
    [13, 139],
  ]) {
    for (const causalOffset of [0, keys - queries, -10, 3, 500]) {
      const inputs = operands(queries, keys, 8, 8, 6);
      const call = (q, k, v) => attend(q, k, v, { isCausal: true, causalOffset, enableGqa: true });
      assertAgrees(call, inputs);
      const attnMask = m.ones([queries, keys], "bool").tril(causalOffset);
      assertClose(call(...inputs), attend(...inputs, { attnMask, enableGqa: true }));
    }
  }
  assertRefuses(() => attend(...operands(1, 2, 4), { causalOffset: 1 }), m.ValueError, /needs isCausal/);
});

test("masks broadcast, and may hide a whole block or every key", () => {
  m.manualSeed(2);
  for (const queries of [2, 11]) {
    const inputs = operands(queries, 140, 8);
    const late = m.arange(140).ge(m.tensor([135, 140]).view(2, 1, 1, 1));
    const masks = [
      late,
      m.rand([queries, 140]).lt(0.5),
      m.randn([2, 140, queries]).transpose(1, 2),
      m.randn([queries, 1]),
    ];
    for (const mask of masks) assertAgrees((q, k, v) => attend(q, k, v, mask), inputs);
    assert.equal(
      attend(...inputs, late)
        .select(0, 1)
        .abs()
        .sum()
        .item(),
      0,
    );
    assertAgrees(attend, [...inputs, m.randn([140])]);
    assertRefuses(() => attend(...inputs, m.ones([3, 140])), m.ShapeError, /\[3, 140\]/);
  }
});

test("attention reads views, of any rank", () => {
  m.manualSeed(3);
  const cached = (x) => x.narrow(1, 2, 9);
  for (const queries of [1, 10]) {
    const inputs = [m.randn([queries, 4, 8]), m.randn([2, 20, 8]), m.randn([2, 20, 8])];
    assertAgrees((q, k, v) => attend(q.transpose(0, 1), cached(k), cached(v), { enableGqa: true }), inputs);
    const reversed = (x) =>
      x.slice([
        [null, null, -1],
        [null, null, -2],
      ]);
    assertAgrees(
      (q, k, v) => attend(q, reversed(k), reversed(v)),
      [
        [queries, 4],
        [12, 8],
        [12, 8],
      ].map((shape) => m.randn(shape)),
    );
  }
  assertAgrees(
    attend,
    [
      [2, 3, 2, 5, 4],
      [2, 3, 1, 6, 4],
      [2, 3, 1, 6, 4],
    ].map((shape) => m.randn(shape)),
  );
});

test("attention has gradients of its gradients", () => {
  m.manualSeed(4);
  const options = [{}, { isCausal: true, causalOffset: -1 }, { attnMask: m.rand([5, 6]).lt(0.5) }];
  for (const rest of options)
    assertAgrees((q, k, v) => attend(q, k, v, { enableGqa: true, ...rest }), operands(5, 6, 4, 3, 4), true);
});

test("huge scores do not overflow, and a NaN stays with its query", () => {
  for (const queries of [2, 9]) {
    const [q, k] = [m.ones([queries, 4]).mul(1e4), m.arange(200).float().unsqueeze(1).expand(200, 4)];
    q.select(0, 1).fill_(Number.NaN);
    assert.deepEqual(attend(q, k, k).select(1, 0).val().slice(0, 2), [199, Number.NaN]);
  }
});

test("rotaryEmbedding turns pairs, in either order", () => {
  const [x, cos, sin] = [m.tensor([1, 2, 3, 4]), m.tensor([0, 1]), m.tensor([1, 0])];
  assert.deepEqual(F.rotaryEmbedding(x, cos, sin).val(), [-3, 2, 1, 4]);
  assert.deepEqual(F.rotaryEmbedding(x, cos, sin, { interleaved: true }).val(), [-2, 1, 3, 4]);
  assert.equal(F.rotaryEmbedding(x.half(), cos, sin).dtype, "float16");
  assertRefuses(() => F.rotaryEmbedding(x, x, x), m.ShapeError, /E \/ 2.*\[4\], \[4\], \[4\]/);
  m.manualSeed(5);
  for (const interleaved of [false, true]) {
    const angles = m.randn([11, 5]).t();
    const call = (input) => F.rotaryEmbedding(input.transpose(0, 1), angles, angles.sin(), { interleaved });
    for (const twice of [false, true]) assertAgrees((input) => call(input).square(), [m.randn([5, 3, 22])], twice);
  }
});

test("vmap runs the fused kernels, with shared or batched keys and masks", () => {
  m.manualSeed(6);
  const [queries, keys, masks] = [m.randn([3, 4, 5, 8]), m.randn([2, 6, 8]), m.randn([3, 6])];
  const loss = (query, attnMask) => {
    const turned = F.rotaryEmbedding(query, attnMask.narrow(0, 0, 4), attnMask.narrow(0, 2, 4));
    return attend(turned, keys, keys, { attnMask, enableGqa: true }).square().sum();
  };
  for (const call of [loss, m.grad(loss)]) {
    const each = [0, 1, 2].map((at) => call(queries.select(0, at), masks.select(0, at)));
    assertClose(m.vmap(call)(queries, masks), m.stack(each));
  }
});

test("dropout drops the same weights in the kernels as in float64, at both orders", () => {
  m.manualSeed(5);
  const attnMask = m.randn([21, 140]).gt(-1);
  for (const options of [{}, { isCausal: true, causalOffset: 100 }, { attnMask }]) {
    const call = (q, k, v) => {
      m.manualSeed(9);
      return attend(q, k, v, { dropoutP: 0.3, enableGqa: true, ...options });
    };
    for (const twice of [false, true]) assertAgrees(call, operands(21, 140, 8, 6, 4), twice);
  }
});

test("dropout keeps each weight with its probability, whatever its neighbours do", () => {
  m.manualSeed(6);
  // With equal scores and the identity as values, the result is the weights.
  const weights = (dropoutP) => attend(m.zeros([4, 300, 4]), m.zeros([4, 256, 4]), m.eye(256), { dropoutP }).mul(256);
  const [first, second] = [weights(0.25), weights(0.25)];
  assertClose(first.unique(), m.tensor([0, 4 / 3]));
  const centred = first.sub(1);
  const pairs = [0, 1, 2].map((dim) => centred.mul(centred.roll(1, dim)));
  for (const terms of [centred, centred.mul(second.sub(1)), ...pairs]) assert.ok(Math.abs(terms.mean().item()) < 0.004);
  assert.equal(weights(1).abs().amax().item(), 0);
  assertRefuses(() => weights(1.5), m.ValueError, /probability/);
});

test("float64 and a learnt mask hold a block of scores at a time, and agree with the kernels", () => {
  m.manualSeed(7);
  const inputs = [m.randn([3, 1100, 2]), m.randn([3, 1300, 2]), m.randn([3, 1300, 2])];
  const call = (q, k, v) => {
    m.manualSeed(1);
    return attend(q, k, v, { dropoutP: 0.1, isCausal: true, causalOffset: 200 });
  };
  assertAgrees(call, inputs);
  const bias = m.randn([1300], { requiresGrad: true });
  const before = m.memory().live;
  const result = attend(...inputs, bias);
  assert.ok(m.memory().live - before < 2 ** 20);
  result.square().sum().backward();
  const [q, k, v] = inputs;
  const plain = (b) => q.matmul(k.transpose(1, 2)).div(Math.SQRT2).add(b).softmax(-1).matmul(v).square().sum();
  assertClose(bias.grad, m.grad(plain)(bias.detach()), { atol: 1e-4 });
  const blocked = (b) =>
    attend(...inputs, b)
      .square()
      .sum();
  assertClose(m.vmap(m.grad(blocked))(bias.detach().unsqueeze(0)).squeeze(0), bias.grad, { atol: 1e-4 });
});

test("a layer with two masks keeps neither its scores nor the masks' sum", () => {
  m.manualSeed(8);
  const layer = new m.nn.MultiheadAttention(8, 2, { batchFirst: true });
  const [x, attnMask] = [m.randn([8, 300, 8]), m.randn([300, 300])];
  const keyPaddingMask = m.arange(300).ge(m.randint(100, 300, [8, 1]));
  for (const options of [{ attnMask }, { isCausal: true }]) {
    const run = (needWeights) => layer.forward(x, x, x, { keyPaddingMask, needWeights, ...options })[0];
    const before = m.memory().live;
    const fused = run(false);
    assert.ok(m.memory().live - before < 4 * 8 * 300 * 300 * 0.5);
    assertClose(fused, run(true), { atol: 1e-5 });
  }
});
