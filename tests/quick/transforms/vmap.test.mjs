import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { test } from "node:test";
import { build } from "esbuild";
import * as m from "margay";
import { inRoot } from "../../../scripts/lib/steps.mjs";
import { assertClose, assertRefuses } from "../../support/assert.mjs";

const { nn } = m;
const F = nn.functional;
const loop = (fn, ...batches) => m.stack([...batches[0]].map((_, at) => fn(...batches.map((x) => x.select(0, at)))));

function assertLikeLoop(fn, ...batches) {
  const [actual, expected] = [m.vmap(fn)(...batches), loop(fn, ...batches)];
  assert.equal(actual.dtype, expected.dtype, String(fn));
  assertClose(actual, expected, { atol: 1e-5, label: String(fn) });
}

test("every primitive has a batching rule", async () => {
  const alone = {
    name: "alone",
    setup(bundler) {
      bundler.onResolve({ filter: /^\./ }, ({ path }) => ({ path, namespace: "any" }));
      bundler.onLoad({ filter: /./, namespace: "any" }, () => ({ contents: "module.exports = {}" }));
    },
  };
  const entryPoints = [inRoot("pkg-template/transforms/rules.ts")];
  const { outputFiles } = await build({ entryPoints, bundle: true, write: false, format: "esm", plugins: [alone] });
  const { RULES } = await import(`data:text/javascript,${encodeURIComponent(outputFiles[0].text)}`);
  const table = readFileSync(inRoot("pkg-template/generated/table.ts"), "utf8");
  const names = [...table.matchAll(/"(\w+)", "compute"/g)].map(([, name]) => name);
  assert.deepEqual([...Object.keys(RULES), "random"].sort(), names.sort());
});

test("the ops that run do not grow with the batch", () => {
  const weight = m.randn([4, 3, 2]);
  const fn = m.vmap(m.grad((x) => F.conv1d(x, weight).relu().softmax(0).cumsum(1).sort(0).values.square().sum()));
  const calls = (size) => {
    const x = m.randn([size, 3, 6]);
    return m.profile(() => fn(x)).ops.reduce((sum, op) => sum + op.calls, 0);
  };
  assert.equal(calls(50), calls(2));
});

test("inDims and outDims follow the nesting", () => {
  const a = m.arange(6).view(2, 3).float();
  const b = m.tensor([10, 20]);
  const fn = ({ a, b }, scale) => ({ sum: a.add(b).mul(scale), parts: [a, b], note: "text" });
  const out = m.vmap(fn, [{ b: null, a: 1 }, null], { sum: -1, parts: [0, null], note: null }, {})({ a, b }, 2);
  assert.deepEqual(out.sum.val(), [
    [20, 22, 24],
    [46, 48, 50],
  ]);
  assert.deepEqual(out.parts[0].val(), a.t().val());
  assert.equal(out.parts[1], b);
  assert.equal(out.note, "text");
  assert.deepEqual(
    m
      .vmap(() => b)(a)
      .val(),
    [
      [10, 20],
      [10, 20],
    ],
  );
  assert.deepEqual(
    m
      .vmap((x) => x.max(0))(a)
      .indices.val(),
    [2, 2],
  );
  assert.deepEqual(
    m
      .vmap((x) => x.sum(), { inDims: 1 })(a)
      .val(),
    [3, 5, 7],
  );
});

test("vmap nests", () => {
  m.manualSeed(0);
  const [a, b, c] = [m.randn([2, 5]), m.randn([3, 5]), m.randn([4, 5])];
  const fn = (x, y, z) => m.cat([x, y]).mul(z.repeat(2)).sum();
  const table = m.vmap(m.vmap(m.vmap(fn, [null, null, 0]), [null, 0, null]), [0, null, null])(a, b, c);
  assertClose(table, a.unsqueeze(1).add(b).matmul(c.t()), { atol: 1e-5 });
  assertClose(m.vmap((x) => m.vmap((y) => x.dot(y))(b))(a), a.matmul(b.t()));
});

test("a 0-d sample promotes as it does alone", () => {
  const [wide, whole] = [m.tensor([1.5, 2.5], { dtype: "float64" }), m.tensor([1, 2], { dtype: "int64" })];
  const [floats, bytes] = [m.tensor([0.1, 2.5, 3]), m.tensor([100, 127], { dtype: "int8" })];
  assertLikeLoop((x) => floats.mul(x), wide);
  assertLikeLoop((x) => bytes.add(x), whole);
  assertLikeLoop((x) => bytes.mul(x), wide);
  assertLikeLoop((x) => x.add(wide.select(0, 0)), floats);
  assertLikeLoop((x) => floats.eq(x), m.tensor([0.1, 2.5], { dtype: "float64" }));
  assertLikeLoop((x) => m.where(x.gt(2), x, floats), wide);
});

test("ops with integer results, and indices for each sample", () => {
  m.manualSeed(1);
  const [x, shared] = [m.randn([3, 4, 5]), m.randn([4, 5])];
  const index = m.tensor(
    [
      [0, 3],
      [2, 2],
      [1, 0],
    ],
    { dtype: "int64" },
  );
  const ops = [
    (x) => x.argmax(),
    (x) => x.argmin(1),
    (x) => x.argsort(0),
    (x) => x.topk(2).indices,
    (x) => x.cummax(1).indices,
    (x) => x.gt(0).any(0),
    (x) => x.half().add(1).bfloat16(),
    (x) => m.searchsorted(x.sort(1).values, shared),
    (x) => m.searchsorted(x.select(0, 0).sort().values, shared),
    (x) => m.searchsorted(shared.select(0, 0).sort().values, x),
    (x, i) => x.indexSelect(1, i),
    (_, i) => shared.indexSelect(1, i),
    (x, i) => x.indexSelect(0, i.select(0, 0)),
    (x, i) => x.indexAdd(0, i, x.narrow(0, 0, 2)),
    (x, i) => shared.indexCopy(1, i, x.narrow(1, 0, 2)),
    (_, i) => shared.gather(0, i.view(1, 2)),
    (x, i) => x.take(i.neg()),
    (_, i) => F.oneHot(i, 4),
    (_, i) => F.embedding(i, shared),
    (x, i) => F.crossEntropy(x.narrow(0, 0, 2), i, { ignoreIndex: 0 }),
    (_, i) => F.crossEntropy(shared.narrow(0, 0, 2), i),
    (x) => F.maxPool1d(x, 2, { returnIndices: true })[1],
    (x) => m.quantize(x.flatten().repeat(8), "q8_0").dequantize(),
  ];
  for (const op of ops) assertLikeLoop(op, x, index);
});

test("the fused float32 kernels, with each input mapped by itself", () => {
  m.manualSeed(0);
  const calls = [
    [
      (q, k, v, attnMask) => F.scaledDotProductAttention(q, k, v, { attnMask, enableGqa: true }),
      [4, 3, 8],
      [2, 5, 8],
      [2, 5, 6],
      [3, 5],
    ],
    [(q, k, v) => F.scaledDotProductAttention(q, k, v, { isCausal: true }), [3, 8], [3, 8], [3, 6]],
    [(x, cos, sin) => F.rotaryEmbedding(x, cos, sin), [2, 3, 8], [3, 4], [3, 4]],
  ];
  const ran = new Set();
  for (const [fn, ...shapes] of calls) {
    const inputs = shapes.map((shape) => m.randn(shape));
    for (const [at, shape] of shapes.entries()) {
      const [batch, one] = [m.randn([2, ...shape]), (x) => fn(...inputs.with(at, x))];
      const slope = (x) =>
        m.grad((first) =>
          fn(...inputs.with(at, x).with(0, first))
            .square()
            .sum(),
        )(at === 0 ? x : inputs[0]);
      for (const { name } of m.profile(() => [m.vmap(one)(batch), m.vmap(slope)(batch)]).ops) ran.add(name);
      assertLikeLoop(one, batch);
      assertLikeLoop(slope, batch);
      const outer = (map) => m.grad((x) => map(x).square().sum())(batch);
      assertClose(
        outer(m.vmap(one)),
        outer((x) => loop(one, x)),
        { atol: 1e-5 },
      );
      const [y, pushed] = m.jvp(one, [inputs[at]], [batch.select(0, 0)]);
      assertClose(pushed.mul(y).sum(), m.vjp(one, inputs[at])[1](y)[0].mul(batch.select(0, 0)).sum(), { atol: 1e-4 });
    }
  }
  assert.ok(["attention", "attentionGrad", "rotary"].every((name) => ran.has(name)));
});

test("writes in place reach arguments, views and tensors made inside", () => {
  const x = m.arange(6).view(2, 3).float();
  m.vmap((column) => column.narrow(0, 1, 1).mul_(10), 1)(x);
  assert.deepEqual(x.val(), [
    [0, 1, 2],
    [30, 40, 50],
  ]);
  const fill = (row) => {
    const grid = m.zeros([2, 3]);
    const top = grid.select(0, 0);
    grid.t().select(1, 0).copy_(row);
    grid.select(0, 1).add_(top.clone().square()).mul_(row.sum());
    return m.cat([top, grid.flatten()]);
  };
  assertLikeLoop(fill, x);
  const loss = (map) => (x) => map(x).square().sum();
  assertClose(m.grad(loss(m.vmap(fill)))(x.div(50)), m.grad(loss((rows) => loop(fill, rows)))(x.div(50)));

  const doubled = m.grad((x) => {
    const y = x.clone();
    m.vmap((row) => row.mul_(row.detach().add(1)))(y);
    return y.sum();
  });
  assertClose(doubled(x), x.add(1));
  const outside = m.zeros([3]);
  assertRefuses(() => m.vmap((row) => outside.add_(row))(x), m.ValueError, /cannot write a value for each sample/);
  assert.deepEqual(outside.val(), [0, 0, 0]);
});

test("an optimiser steps each sample", () => {
  const descend = (start) => {
    const x = start.clone().requiresGrad_();
    const optimizer = new m.Optim.Adam([x], { lr: 0.1 });
    for (let step = 0; step < 3; step++) {
      optimizer.zeroGrad();
      x.pow(4).sum().backward();
      optimizer.step();
    }
    return x.detach();
  };
  assertLikeLoop(
    descend,
    m.tensor([
      [1, -2],
      [0.1, 3],
    ]),
  );
});

test("any layout and size of batch", () => {
  const x = m.arange(12).view(4, 3).float();
  assertLikeLoop((row) => row.cumsum(0), x.slice([[null, null, -1]]));
  assertLikeLoop((row) => row.mul(2), x.narrow(0, 0, 1).expand(5, 3));
  assert.deepEqual(m.vmap((row) => m.cat([row, row]).softmax(0).view(2, 3))(m.zeros([0, 3])).shape, [0, 2, 3]);
  assert.deepEqual(
    m
      .vmap((row) => row.sum())(m.zeros([2, 0]))
      .val(),
    [0, 0],
  );
  assertRefuses(() => m.vmap((row) => row.asStrided([4], [1]))(x), m.MargayError, /asStrided/);
  assertClose(
    m.vmap((row) => row.outer(row), { chunkSize: 3, outDims: 1 })(x),
    loop((row) => row.outer(row), x).transpose(0, 1),
  );
});

test("randomness", () => {
  const x = m.ones([4, 64]);
  const distinct = (options) =>
    new Set(
      m
        .vmap(
          (row) => F.dropout(row),
          options,
        )(x)
        .val()
        .map(String),
    ).size;
  m.manualSeed(0);
  assertRefuses(() => distinct({}), m.ValueError, /randomness/);
  assert.equal(distinct({ randomness: "same" }), 1);
  assert.equal(distinct({ randomness: "same", chunkSize: 1 }), 1);
  assert.equal(distinct({ randomness: "different" }), 4);
  const noise = m
    .vmap(
      m.vmap(() => m.rand([]), { randomness: "same" }),
      { randomness: "different" },
    )(x)
    .val();
  assert.deepEqual(
    noise.map((row) => new Set(row).size),
    [1, 1, 1, 1],
  );
  assert.equal(new Set(noise.flat()).size, 4);
});

test("a checkpoint draws the same again, and its products stay apart", () => {
  const [x, w] = [m.randn([4, 2, 3]), m.randn([3, 3], { requiresGrad: true })];
  const body = (row) => F.dropout(row.matmul(row.t()).matmul(row)).matmul(w);
  const gradOf = (fn) => {
    m.manualSeed(3);
    return m.autograd.grad([m.vmap(fn, { randomness: "different" })(x).sum()], [w])[0];
  };
  assertClose(
    gradOf((row) => m.autograd.checkpoint(body, row)),
    gradOf(body),
    { atol: 1e-4 },
  );
});

test("backward through vmap reaches closed-over weights, with no gradient of them for each sample", () => {
  m.manualSeed(0);
  const [layer, x] = [new nn.Linear(64, 64), m.randn([200, 64])];
  const expected = m.autograd.grad([layer.forward(x).tanh().sum()], layer.parameters());
  const loss = m
    .vmap((row) => layer.forward(row).tanh().sum())(x)
    .sum();
  const { ops } = m.profile(() => loss.backward());
  for (const [at, parameter] of layer.parameters().entries()) assertClose(parameter.grad, expected[at], { atol: 1e-4 });
  assert.ok(ops.reduce((sum, op) => sum + op.bytes, 0) < 200 * 64 * 64 * 4);

  const held = x.clone().requiresGrad_();
  const squares = m
    .vmap((row) => row.mul(row))(held)
    .sum();
  m.noGrad(() => held.add_(1));
  assertRefuses(() => squares.backward(), m.AutogradError, /changed in place/);
});

test("per-sample gradients of the MNIST network", () => {
  m.manualSeed(1);
  const model = new nn.Sequential(
    ...[new nn.Conv2d(1, 8, 5), new nn.MaxPool2d(2), new nn.ReLU()],
    ...[new nn.Conv2d(8, 24, 5), new nn.MaxPool2d(2), new nn.ReLU()],
    ...[new nn.Flatten(), new nn.Linear(24 * 4 * 4, 96), new nn.ReLU(), new nn.Linear(96, 10)],
  );
  const [images, labels] = [m.randn([6, 1, 28, 28]), m.tensor([3, 1, 4, 1, 5, 9], { dtype: "int64" })];
  const loss = (state, image, label) =>
    F.crossEntropy(m.functionalCall(model, state, image.unsqueeze(0)), label.unsqueeze(0));
  const grads = m.vmap(m.grad(loss), [null, 0, 0])(model.stateDict(), images, labels);
  assert.ok(model.parameters().every((parameter) => parameter.grad === undefined));
  assert.equal(Object.keys(grads).length, 8);
  for (let at = 0; at < 6; at++) {
    model.zeroGrad();
    F.crossEntropy(model.forward(images.narrow(0, at, 1)), labels.narrow(0, at, 1)).backward();
    for (const [key, { grad }] of model.namedParameters()) assertClose(grads[key].select(0, at), grad, { atol: 1e-5 });
  }
});

test("an ensemble of modules", () => {
  m.manualSeed(2);
  const x = m.randn([5, 2, 8]);
  const kinds = [
    () => new nn.TransformerEncoderLayer(8, 2, 16, 0),
    () => new nn.Sequential(new nn.BatchNorm1d(2), new nn.Conv1d(2, 4, 3)),
    () => new nn.LSTM(8, 4),
  ];
  for (const make of kinds) {
    const models = [make(), make(), make()];
    const states = models.map((model) => model.stateDict());
    const stacked = Object.fromEntries(
      Object.keys(states[0]).map((key) => [key, m.stack(states.map((state) => state[key]))]),
    );
    const outputs = m.vmap((state) => [m.functionalCall(models[0], state, x)].flat()[0])(stacked);
    assertClose(outputs, m.stack(models.map((model) => [model.forward(x)].flat()[0])), { atol: 1e-5 });
    for (const [key, value] of Object.entries(models[2].stateDict())) assertClose(stacked[key].select(0, 2), value);
  }
});

test("misuse is refused", () => {
  const x = m.ones([2, 3]);
  const same = (row) => row;
  assertRefuses(() => m.vmap(3), m.ValueError, /^vmap: expected a function/);
  assertRefuses(() => m.vmap(same, { in_dims: 0 }), m.ValueError, /no option "in_dims"/);
  assertRefuses(() => m.vmap(same, { randomness: "any" }), m.ValueError, /randomness must be/);
  assertRefuses(() => m.vmap(same, { chunkSize: 0 }), m.ValueError, /chunkSize must be/);
  assertRefuses(() => m.vmap(m.add)(x, x.t()), m.ShapeError, /^vmap: .*2 and 3/);
  assertRefuses(() => m.vmap(same, 2)(x), m.IndexError, /dim 2 of inDims .*\[2, 3\]/);
  assertRefuses(() => m.vmap(same, 0, 2)(x), m.IndexError, /dim 2 of outDims/);
  assertRefuses(() => m.vmap(same, [0, 0])(x), m.ValueError, /inDims must be an array of 1/);
  assertRefuses(() => m.vmap(same, null)(x), m.ValueError, /no tensor to map/);
  assertRefuses(() => m.vmap(m.mul)(x, 2), m.ValueError, /argument 1, unless its inDims is null/);
  assertRefuses(() => m.vmap(same, 0, null)(x), m.ValueError, /differs between the samples/);
  assertRefuses(() => m.vmap(async (row) => row)(x), m.ValueError, /must be synchronous/);
  assertRefuses(() => m.vmap((row) => row.sum().item())(x), m.ValueError, /^item: .*inside vmap/);
  assertRefuses(() => m.vmap((row) => row.nonzero())(x), m.ValueError, /inside vmap/);
  assertRefuses(() => m.vmap((row) => row.matmul(x))(x), m.ShapeError, /cannot multiply \[3\] by \[2, 3\]/);
  const stored = [];
  m.vmap((row) => void stored.push(row.add(1)))(x);
  assertRefuses(() => stored[0].add(1), m.ValueError, /after that call ended/);
  const cyclic = [];
  cyclic.push(cyclic);
  assertRefuses(() => m.vmap(same)(cyclic), m.ValueError, /holds itself/);
});
