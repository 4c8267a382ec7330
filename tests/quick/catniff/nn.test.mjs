import assert from "node:assert/strict";
import { test } from "node:test";
import * as m from "margay";
import { nn, Tensor } from "margay/catniff";
import { assertClose, assertRefuses } from "../../support/assert.mjs";
import { assertIs, assertNear, leaf, make, withFlag } from "./support.mjs";

m.manualSeed(4);
const gates = (kind, names) => ["I", "H"].flatMap((side) => [...names].map((gate) => `${kind}${side}${gate}`));
const cellShapes = (names) =>
  Object.fromEntries([
    ...gates("weight", names).map((key) => [key, [3, key[6] === "I" ? 2 : 3]]),
    ...gates("bias", names).map((key) => [key, [3]]),
  ]);

test("each layer has its tensors in order, with the dtype that it is given", () => {
  const projections = [..."qkvo"].flatMap((name) => [
    [`${name}Projection.weight`, [4, 4]],
    [`${name}Projection.bias`, [4]],
  ]);
  for (const [name, given, shapes] of [
    ["Linear", [2, 3, true], { weight: [3, 2], bias: [3] }],
    ["Linear", [2, 3, false], { weight: [3, 2] }],
    ["RNNCell", [2, 3, true], cellShapes("H")],
    ["GRUCell", [2, 3, true], cellShapes("RZN")],
    ["LSTMCell", [2, 3, true], cellShapes("IFGO")],
    ["RNNCell", [2, 3, false], { weightIH: [3, 2], weightHH: [3, 3] }],
    ["Conv2d", [4, 6, 3, 1, 0, 1, 2, true], { weight: [6, 2, 3, 3], bias: [6] }],
    ["BatchNorm", [2, 1e-5, 0.1, true, true], { weight: [2], bias: [2], runningMean: [2], runningVar: [2] }],
    ["BatchNorm", [2, 1e-5, 0.1, false, false], {}],
    ["InstanceNorm", [2, 1e-5, undefined], { weight: [2], bias: [2] }],
    ["GroupNorm", [2, 4, 1e-5, true], { weight: [4], bias: [4] }],
    ["LayerNorm", [[2, 3], 1e-5, true, false], { weight: [2, 3] }],
    ["RMSNorm", [3, 1e-5, true], { weight: [3] }],
    ["Embedding", [5, 2], { weight: [5, 2] }],
    ["MultiheadAttention", [4, 2, 0, true], Object.fromEntries(projections)],
  ]) {
    const layer = new nn[name](...given, "cpu", "float64");
    const found = Object.entries(nn.state.getStateDict(layer)).map(([key, value]) => [key, Tensor.getShape(value)]);
    assert.deepEqual(found, Object.entries(shapes));
    for (const [at, { dtype, requiresGrad }] of nn.state.getParameters(layer).entries())
      assert.deepEqual([dtype, requiresGrad], ["float64", !found[at][0].startsWith("running")]);
  }
  for (const [{ weight, weightHH }, bound] of [
    [new nn.Linear(100, 50), 0.1],
    [new nn.Conv2d(8, 40, 5, 1, 0, 1, 2), 0.1],
    [new nn.RNNCell(2, 64), 1 / 8],
  ])
    assertNear((weight ?? weightHH).abs().max(), bound, { rtol: 0.01 });
  assertNear(new nn.Embedding(100, 100).weight.std(), 1, { atol: 0.03 });
  assertRefuses(() => new nn.Conv2d(3, 4, 1, 1, 0, 1, 2), m.ValueError, /groups/);
  assertRefuses(() => new nn.GroupNorm(2, 3), m.ValueError, /groups/);
  assertRefuses(() => new nn.MultiheadAttention(3, 2), m.ValueError, /heads/);
  for (const Norm of [nn.LayerNorm, nn.RMSNorm]) assertRefuses(() => new Norm([]), m.ValueError, /normalizedShape/);
  for (const layer of [new nn.BatchNorm(2), new nn.InstanceNorm(2, 1e-5, false), new nn.GroupNorm(1, 2, 1e-5, false)])
    assertRefuses(() => layer.forward(Tensor.ones([2, 3, 2])), m.ShapeError, /\[2, 3, 2\]/);
});

test("layers read their fields on each call", () => {
  const linear = Object.assign(new nn.Linear(2, 1), { weight: leaf([[1, 2]]), bias: leaf([10]) });
  assertIs(linear.forward([3, 4]), [21]);
  assertIs(linear.forward(m.tensor([[3, 4]])), [[21]]);
  const chain = new nn.Sequential([linear]);
  chain.callables.push((x) => x.neg());
  assertIs(chain.forward(make([3, 4])), [-21]);
  const conv = Object.assign(new nn.Conv2d(1, 1, 1, [1, 2], 0, 1, 1, false), { weight: leaf([[[[2]]]]) });
  assertIs(conv.forward(make([[[[1, 2, 3]]]])), [[[[2, 6]]]]);
  assert.deepEqual([conv.stride, conv.padding, conv.dilation, conv.groups, conv.bias], [[1, 2], 0, 1, 1, undefined]);
  assertIs(Object.assign(new nn.Embedding(2, 1), { weight: leaf([[5], [6]]) }).forward(make([1, 0])), [[6], [5]]);
  const [x, options] = [
    make([
      [
        [1, 3],
        [10, 30],
      ],
    ]),
    { atol: 1e-4 },
  ];
  for (const layer of [new nn.InstanceNorm(2), new nn.GroupNorm(2, 2), new nn.LayerNorm(2)])
    assertNear(
      layer.forward(x),
      [
        [
          [-1, 1],
          [-1, 1],
        ],
      ],
      options,
    );
  const rms = new nn.RMSNorm(1);
  assert.deepEqual([rms.normalizedShape, rms.eps], [[1], 1e-5]);
  assertNear(rms.forward(make([1e-3])), [11 ** -0.5]);
});

test("the cells follow PyTorch's equations, batched or not", () => {
  for (const batch of [[], [4]]) {
    const [x, h, c] = [2, 3, 3].map((size) => Tensor.randn([...batch, size]));
    const part = (cell, side, gate) =>
      (side === "I" ? x : h).matmul(cell[`weight${side}${gate}`].t()).add(cell[`bias${side}${gate}`]);
    const sum = (cell, gate) => part(cell, "I", gate).add(part(cell, "H", gate));
    const [rnn, gru, lstm] = [new nn.RNNCell(2, 3), new nn.GRUCell(2, 3), new nn.LSTMCell(2, 3)];
    assertNear(rnn.forward(x, h), sum(rnn, "H").tanh().val());
    const [reset, update] = [sum(gru, "R").sigmoid(), sum(gru, "Z").sigmoid()];
    const candidate = part(gru, "I", "N")
      .add(reset.mul(part(gru, "H", "N")))
      .tanh();
    assertNear(gru.forward(x, h), update.neg().add(1).mul(candidate).add(update.mul(h)).val());
    const next = sum(lstm, "F")
      .sigmoid()
      .mul(c)
      .add(sum(lstm, "I").sigmoid().mul(sum(lstm, "G").tanh()));
    const [expected, [hidden, cell]] = [sum(lstm, "O").sigmoid().mul(next.tanh()), lstm.forward(x, h, c)];
    assertNear(hidden, expected.val());
    assertNear(cell, next.val());
    const grads = (root, held) =>
      [root.backward(), held, ...nn.state.getParameters(lstm)].slice(1).map(({ grad }) => grad.val());
    assertClose(grads(hidden, cell), grads(expected, next), { atol: 1e-5 });
  }
});

test("BatchNorm follows the global flag, and its statistics hold no graph", () => {
  const [layer, x, options] = [new nn.BatchNorm(1), leaf([[1], [5]]), { atol: 1e-4 }];
  const snapshot = layer.runningMean.detach();
  assertNear(layer.forward(x), [[1], [5]], options);
  assertNear(
    withFlag("training", () => layer.forward(x)),
    [[-1], [1]],
    options,
  );
  assertNear(layer.runningMean.cat(layer.runningVar), [0.3, 1.7]);
  assert.deepEqual([layer.numBatchesTracked, layer.runningMean.requiresGrad, snapshot.val()], [1, false, [0]]);
  assertNear(layer.forward(x), [[0.7 / 1.7 ** 0.5], [4.7 / 1.7 ** 0.5]], options);
  assertNear(new nn.BatchNorm(1, 1e-5, 0.1, true, false).forward(x), [[-1], [1]], options);
});

test("MultiheadAttention is batch first, and a 1 blocks", () => {
  const layer = new nn.MultiheadAttention(4, 2, 0.5);
  const [query, memory] = [Tensor.randn([2, 3, 4]), Tensor.randn([2, 5, 4])];
  const heads = (name, x) => layer[`${name}Projection`].forward(x).view([2, -1, 2, 2]).transpose(1, 2);
  const scores = heads("q", query).matmul(heads("k", memory).transpose(2, 3)).div(Math.SQRT2);
  const causal = Tensor.ones([3, 5]).triu(1);
  for (const [mask, isCausal] of [
    [undefined, false],
    [causal, false],
    [undefined, true],
  ]) {
    const weights = (mask || isCausal ? scores.maskedFill(causal, -Infinity) : scores).softmax();
    const output = layer.oProjection
      .forward(weights.matmul(heads("v", memory)).transpose(1, 2).reshape([2, 3, 4]))
      .val();
    const run = (need, average) => layer.forward(query, memory, memory, need, mask, average, isCausal);
    assertNear(run()[0], output);
    assertNear(run()[1], weights.mean(1).val());
    assertNear(run(true, false)[1], weights.val());
    assertNear(run(false)[0], output);
    assert.equal(run(false)[1], undefined);
  }
  assertIs(layer.forward(query, memory, memory, true, Tensor.ones([3, 5]))[1].sum(), 0);
  assert.ok(
    withFlag("training", () => layer.forward(query, memory, memory, true, undefined, false))[1]
      .eq(0)
      .any()
      .val(),
  );
  assert.deepEqual([layer.embedDim, layer.numHeads, layer.headDim, layer.dropout], [4, 2, 2, 0.5]);
});

test("nn.state walks plain objects", (t) => {
  const build = () => {
    const model = {
      blocks: [{ mlp: new nn.Sequential([(x) => x, new nn.Linear(1, 1, false)]) }],
      count: make(7, "int32"),
    };
    return Object.assign(model, { tied: model.blocks[0].mlp.callables[1].weight, self: model });
  };
  const [model, other] = [build(), build()];
  assert.deepEqual(
    nn.state.getParameters(model).map((tensor) => [model.tied, model.count].indexOf(tensor)),
    [0, 1],
  );
  model.count.replace(0);
  const saved = JSON.parse(JSON.stringify(nn.state.getStateDict(model, "net")));
  assert.deepEqual(Object.keys(saved), ["net.blocks.0.mlp.callables.1.weight", "net.count", "net.tied"]);
  nn.state.loadStateDict(other, { ...saved, extra: 1 }, "net");
  assertIs(other.count, 0, "int32");
  assertIs(other.tied, model.tied.val());
  assert.ok(other.tied.requiresGrad);
  assertRefuses(() => nn.state.loadStateDict(other, { count: 3, tied: [1] }), m.ShapeError, /"tied"/);
  assertIs(other.count, 0, "int32");
  assert.deepEqual(Object.keys(nn.state.getStateDict(model, "", new WeakSet([model.blocks]))), ["count", "tied"]);
  assert.deepEqual(nn.state.getParameters(model.blocks, new WeakSet([model.blocks[0]])), []);
  t.after(() => Tensor.backends.clear());
  Tensor.backends.set("toy", {
    create: (tensor) => Object.assign(tensor, { moved: true }),
    transfer: (tensor) => tensor,
  });
  nn.state.moveParameters(model, "toy");
  assert.deepEqual([model.count.device, model.tied.moved], ["toy", true]);
});
