import assert from "node:assert/strict";
import { test } from "node:test";
import * as m from "margay";
import { assertClose, assertRefuses } from "../../support/assert.mjs";
import { assertDigests, digest, recorded } from "./reference.mjs";
import { build, layers } from "./scenarios.mjs";

const { nn } = m;

for (const example of recorded("layers")) {
  const settings = [
    ...example.args.map((arg) => arg?.layer ?? arg?.kind ?? String(arg)),
    ...Object.keys(example.options),
  ];
  test(`${example.layer}(${settings.join(", ")}) has PyTorch's state, outputs and gradients`, () => {
    const state = build(example).stateDict({ spelling: "pytorch" });
    assert.deepEqual(
      Object.entries(state).map(([key, { shape }]) => [key, shape]),
      Object.entries(example.state),
    );
    const results = layers(example, "float64").map(digest);
    assertDigests(results, example.results);
  });
}

test("every layer is compared with PyTorch, or is tested by name", () => {
  const byName = /^(Module|Parameter|Dropout|BatchNorm$|InstanceNorm$|BCELoss|CTCLoss)/;
  // `tests/quick/ops` covers these with their functions.
  const withOps = /AlphaDropout|RReLU|LPPool|ChannelShuffle|(HingeEmbedding|SoftMargin|MultiMargin|PoissonNLL)Loss/;
  const compared = new Set(recorded("layers").map(({ layer }) => layer));
  for (const name of Object.keys(nn)) if (withOps.test(name)) compared.add(name);
  assert.deepEqual(
    Object.keys(nn).filter((name) => /^[A-Z]/.test(name) && !compared.has(name) && !byName.test(name)),
    [],
  );
});

test("layers start from PyTorch's distributions", () => {
  m.manualSeed(0);
  const attention = new nn.MultiheadAttention(50, 2);
  const bounds = [
    [new nn.Linear(100, 40).weight, 0.1],
    [new nn.Linear(4, 2000).bias, 0.5],
    [new nn.Conv2d(8, 60, 5, { groups: 2 }).weight, 0.1],
    [new nn.ConvTranspose2d(60, 4, 5).weight, 0.1],
    [new nn.LSTM(30, 25).weightIhL0, 0.2],
    [new nn.GRUCell(30, 25).weightIH, 0.2],
    [attention.inProjWeight, Math.sqrt(6 / 200)],
  ];
  for (const [tensor, bound] of bounds) {
    assertClose([tensor.max().item(), tensor.min().item()], [bound, -bound], { rtol: 0.01 });
    assertClose(tensor.std(), bound / Math.sqrt(3), { rtol: 0.04 });
  }
  const table = new nn.Embedding(100, 40, { paddingIdx: -1 }).weight;
  assertClose(table.std(), 1, { rtol: 0.04 });
  for (const zero of [table.select(0, 99), attention.inProjBias, attention.outProj.bias, new nn.LayerNorm(3).bias]) {
    assert.equal(zero.abs().sum().item(), 0);
  }
  assert.deepEqual(new nn.GroupNorm(1, 2).weight.val(), [1, 1]);
});

test("BatchNorm and InstanceNorm take any rank, and their numbered forms one or two", () => {
  m.manualSeed(0);
  const x = m.randn([3, 2, 2, 2, 2, 2]);
  const rows = x.reshape([3, 2, 16]);
  assertClose(new nn.BatchNorm(2).forward(x), new nn.BatchNorm1d(2).forward(rows).reshape(x.shape));
  assertClose(new nn.InstanceNorm(2).forward(x), new nn.InstanceNorm1d(2).forward(rows).reshape(x.shape));
  assertRefuses(() => new nn.BatchNorm2d(2).forward(rows), m.ShapeError, /BatchNorm2d: expected 4 dims.*\[3, 2, 16\]/);
  assertRefuses(() => new nn.InstanceNorm(3).forward(rows), m.ShapeError, /expected 3 channels/);
});

test("a batch norm without momentum averages all batches, outside the graph, until it is reset", () => {
  const norm = new nn.BatchNorm(1, { momentum: null });
  for (const centre of [1, 2, 6]) norm.forward(m.tensor([[centre - 1], [centre + 1]], { requiresGrad: true }));
  assertClose([norm.runningMean.item(), norm.runningVar.item(), norm.numBatchesTracked.item()], [3, 2, 3]);
  assert.equal(norm.runningMean.requiresGrad, false);
  norm.resetRunningStats();
  assert.deepEqual(
    norm.buffers().map((buffer) => buffer.item()),
    [0, 1, 0],
  );
});

test("dropout acts in training alone", () => {
  m.manualSeed(0);
  const x = m.ones([4, 50, 2, 2, 2]);
  const inputs = { Dropout: x, Dropout1d: x.flatten(2), Dropout2d: x.flatten(3), Dropout3d: x };
  for (const [name, input] of Object.entries(inputs)) {
    const layer = new nn[name](0.75);
    const output = layer.forward(input);
    assert.deepEqual(new Set(output.toFlatArray()), new Set([0, 4]));
    assertClose(output.mean(), 1, { atol: 0.35 });
    assertClose(layer.eval().forward(input), input);
  }
  const steps = m.randn([5, 2, 4]);
  const layers = [
    [new nn.GRU(4, 4, 2, { dropout: 0.5 }), (layer) => layer.forward(steps)[0]],
    [new nn.MultiheadAttention(4, 2, 0.5), (layer) => layer.forward(steps, steps, steps)[0]],
    [new nn.TransformerEncoderLayer(4, 2, 8), (layer) => layer.forward(steps)],
  ];
  for (const [layer, run] of layers) {
    assert.ok(!run(layer).equal(run(layer)));
    assert.ok(run(layer.eval()).equal(run(layer)));
  }
});

test("BCELoss takes probabilities", () => {
  assertClose(new nn.BCELoss().forward(m.tensor([0.5, 0.1]), m.tensor([1, 0])), -Math.log(0.5 * 0.9) / 2);
});

test("isCausal needs no mask", () => {
  m.manualSeed(0);
  const [attention, x] = [new nn.MultiheadAttention(4, 2), m.randn([3, 2, 4])];
  const [expected] = attention.forward(x, x, x, { attnMask: m.ones([3, 3]).triu(1).gt(0) });
  for (const needWeights of [true, false]) {
    assertClose(attention.forward(x, x, x, { isCausal: true, needWeights })[0], expected);
  }
});

test("the blocks of a stack are separate copies", () => {
  const block = new nn.TransformerEncoderLayer(4, 2, 8, { activation: (x) => x.tanh() });
  const { layers } = new nn.TransformerEncoder(block, 2);
  assertClose(layers[1].linear1.weight, block.linear1.weight);
  nn.init.zeros_(layers[0].linear1.weight);
  layers[0].eval();
  assert.ok(layers[1].linear1.weight.abs().sum().item() > 0 && layers[1].dropout.training);
  assert.equal(String(layers[1]), String(block));
});

test("forward reads its fields on each call, and an LSTM cell takes its state in two arguments too", () => {
  const leaky = new nn.LeakyReLU();
  leaky.negativeSlope = 0.5;
  assert.deepEqual(leaky.forward(m.tensor([-2])).val(), [-1]);
  const [cell, x, h, c] = [new nn.LSTMCell(1, 1), m.tensor([1]), m.tensor([2]), m.tensor([3])];
  assertClose(m.stack(cell.forward(x, h, c)), m.stack(cell.forward(x, [h, c])));
});

test("a pretrained table is shared, and frozen unless asked", () => {
  const table = m.tensor([
    [1, 2],
    [3, 4],
  ]);
  const layer = nn.Embedding.fromPretrained(table, { paddingIdx: 1 });
  assert.deepEqual(layer.forward(m.tensor([1], { dtype: "int32" })).val(), [[3, 4]]);
  assert.deepEqual(
    layer.parameters().map((parameter) => parameter.requiresGrad),
    [false],
  );
  assert.equal(nn.Embedding.fromPretrained(table, false).weight.requiresGrad, true);
});

test("bad settings and inputs are refused by the layer's name", () => {
  const x = m.zeros([3, 2, 4]);
  const attention = new nn.MultiheadAttention(4, 2);
  const refusals = [
    [() => new nn.Linear(2), m.ValueError, /Linear: outFeatures must be a whole number/],
    [() => new nn.Linear(2, 3, { biass: false }), m.ValueError, /no option "biass"/],
    [() => new nn.Linear(2, -3), m.MargayError, /Linear: .*-3/],
    [() => new nn.Linear(2, 3, { dtype: "int32" }), m.DTypeError, /floating-point/],
    [() => new nn.Conv2d(3, 4, 3, { groups: 2 }), m.ValueError, /Conv2d: 2 groups do not divide 3/],
    [() => new nn.Conv2d(1, 1, [3, 3, 3]), m.MargayError, /Conv2d: kernelSize/],
    [() => new nn.Conv1d(1, 1, 3, 2, "same"), m.ValueError, /stride of 1/],
    [() => new nn.GroupNorm(3, 4), m.ValueError, /3 groups do not divide 4/],
    [() => new nn.LayerNorm([]), m.ValueError, /must not be empty/],
    [() => new nn.Embedding(3, 2, 3), m.IndexError, /paddingIdx 3/],
    [() => new nn.MSELoss({ reduction: "avg" }), m.ValueError, /reduction must be/],
    [() => new nn.Sequential(3), m.ValueError, /forward method, not 3/],
    [() => new nn.LSTM(5, 2).forward(x), m.ShapeError, /LSTM: .*size 5.*\[3, 2, 4\]/],
    [() => new nn.LSTM(4, 2).forward(x, m.zeros([1, 2, 2])), m.ValueError, /\[hidden, cell\]/],
    [() => new nn.GRU(4, 2).forward(x, m.zeros([1, 3, 2])), m.ShapeError, /state of shape \[1, 2, 2\]/],
    [() => new nn.GRU(4, 2).forward(m.zeros([0, 2, 4])), m.ShapeError, /no steps/],
    [() => new nn.MultiheadAttention(4, 3), m.ValueError, /3 heads do not divide/],
    [() => attention.forward(x, m.zeros([3, 1, 4]), x), m.ShapeError, /\[3, 1, 4\]/],
    [() => attention.forward(x, x, x, { attnMask: m.zeros([2, 3]) }), m.ShapeError, /attnMask must be \[3, 3\]/],
    [() => attention.forward(x, x, x, m.zeros([2, 3], "int32")), m.DTypeError, /bool or floating-point/],
  ];
  for (const refusal of refusals) assertRefuses(...refusal);
});

test("CTCLoss sums the paths that spell the target", () => {
  // Two even steps over a blank and a label: three of the four paths spell the label.
  const logProbs = m.full([2, 1, 2], Math.log(0.5));
  assertClose(new nn.CTCLoss().forward(logProbs, m.LongTensor([[1]]), [2], [1]), -Math.log(0.75));
  const lenient = new nn.CTCLoss({ blank: 1, reduction: "none", zeroInfinity: true });
  assertClose(lenient.forward(logProbs, m.LongTensor([[0, 0]]), [2], [2]), [0]);
});

test("a Transformer's layers start apart, and its square mask hides later positions", () => {
  m.manualSeed(0);
  const [first, second] = new nn.Transformer(4, 2, 2, 1, 8).encoder.layers;
  assert.equal(first.linear1.weight.equal(second.linear1.weight), false);
  assertClose(nn.Transformer.generateSquareSubsequentMask(2), [0, -Infinity, 0, 0]);
  assertRefuses(() => new nn.Transformer({ customEncoder: first }), m.ValueError, /customEncoder/);
});
