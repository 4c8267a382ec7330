import assert from "node:assert/strict";
import { test } from "node:test";
import { inspect } from "node:util";
import * as m from "margay";
import { assertClose, assertRefuses } from "../../support/assert.mjs";

const { nn } = m;
const keysOf = (entries) => entries.map(([key]) => key);

class Model extends nn.Module {
  scale = new nn.Parameter(m.ones([2]));
  shift = m.zeros([2], { requiresGrad: true });
  constant = m.ones([2]);
  steps = this.registerBuffer("steps", m.zeros([], "int64"));
  cache = this.registerBuffer("cache", m.zeros([2]), { persistent: false });
  blocks = [{ mix: new nn.Linear(2, 2, false) }];
  tail = new nn.Sequential([new nn.BatchNorm(2, { affine: false }), (x) => x.tanh(), new nn.Dropout(0.25)]);

  forward(x) {
    return this.tail.forward(this.blocks[0].mix.forward(x.mul(this.scale).add(this.shift)));
  }
}

const BUFFERS = ["tail.0.runningMean", "tail.0.runningVar", "tail.0.numBatchesTracked"];

test("a module finds its parameters, buffers and children in its fields", () => {
  const model = new Model();
  assert.deepEqual(keysOf(model.namedParameters()), ["scale", "shift", "blocks.0.mix.weight"]);
  assert.deepEqual(keysOf(model.namedBuffers()), ["steps", "cache", ...BUFFERS]);
  assert.deepEqual(Object.keys(model.stateDict()), ["scale", "shift", "steps", "blocks.0.mix.weight", ...BUFFERS]);
  assert.deepEqual(keysOf(model.namedChildren()), ["blocks.0.mix", "tail"]);
  assert.deepEqual(keysOf(model.namedModules()), ["", "blocks.0.mix", "tail", "tail.0", "tail.2"]);
  const visited = [];
  model.apply((module) => visited.push(module.constructor.name));
  assert.deepEqual(visited, ["Linear", "BatchNorm", "Dropout", "Sequential", "Model"]);
});

test("frozen parameters stay listed; activations and an optimiser in a field add none", () => {
  const model = new Model();
  model.optimizer = new m.Optim.Adam(model.parameters());
  model.last = model.forward(m.eye(2));
  model.requiresGrad_(false);
  assert.deepEqual(
    model.parameters().map(({ requiresGrad }) => requiresGrad),
    [false, false, false],
  );
  assert.equal(Object.keys(model.stateDict()).length, 7);
});

test("what is tied is one parameter with two keys, and cycles end", () => {
  const layer = new nn.Linear(2, 2, false);
  const model = new nn.Sequential(layer, layer, new nn.Linear(2, 2, false));
  model[2].weight = layer.weight;
  layer.parent = model;
  assert.equal(model.parameters().length, 1);
  assert.deepEqual(Object.keys(model.stateDict()), ["0.weight", "1.weight", "2.weight"]);
  assert.deepEqual(
    model
      .eval()
      .modules()
      .map(({ training }) => training),
    [false, false, false],
  );
  assert.equal(String(model).split("\n").length, 4);
});

test("train reaches each child through its own method", () => {
  class AlwaysEval extends nn.Dropout {
    train() {
      return super.train(false);
    }
  }
  const model = new nn.Sequential(new nn.Dropout(), new AlwaysEval()).eval().train();
  assert.deepEqual(
    model.modules().map(({ training }) => training),
    [true, true, false],
  );
});

test("loadStateDict copies in place, from tensors or arrays, under PyTorch's keys too", () => {
  const [model, other] = [new Model(), new Model()];
  const { weight } = other.blocks[0].mix;
  model.forward(m.eye(2));
  const snake = (key) => key.replace(/[A-Z]/g, (letter) => `_${letter.toLowerCase()}`);
  const saved = Object.fromEntries(Object.entries(model.stateDict()).map(([key, value]) => [snake(key), value]));
  assert.deepEqual(other.loadStateDict({ ...saved, scale: [5, 6] }), { missingKeys: [], unexpectedKeys: [] });
  assertClose(weight, model.blocks[0].mix.weight);
  assertClose(other.tail[0].runningMean, model.tail[0].runningMean);
  assert.deepEqual([other.scale.val(), other.tail[0].numBatchesTracked.item(), weight.isLeaf], [[5, 6], 1, true]);
  other.loadStateDict(JSON.parse(JSON.stringify(model.stateDict())));
  assert.deepEqual(other.scale.val(), [1, 1]);
});

test("a state that does not fit changes nothing", () => {
  const layer = new nn.LayerNorm(2);
  const state = { weight: [7, 7], gain: [1] };
  assertRefuses(() => layer.loadStateDict(state), m.ValueError, /missing keys: bias; unexpected keys: gain/);
  assertRefuses(
    () => layer.loadStateDict({ weight: [7, 7], bias: [1] }),
    m.ShapeError,
    /"bias" has shape \[2\], but \[1\]/,
  );
  assert.deepEqual(layer.weight.val(), [1, 1]);
  assert.deepEqual(layer.loadStateDict(state, { strict: false }), { missingKeys: ["bias"], unexpectedKeys: ["gain"] });
  assert.deepEqual(layer.weight.val(), [7, 7]);
});

test("to converts floats and gradients in place, and an optimiser goes on", () => {
  const model = new Model();
  const optimizer = new m.Optim.Adam(model.parameters(), 0.25);
  model.scale.sum().backward();
  optimizer.step();
  model.to("cpu").to({ dtype: "float64" });
  const dtypes = [model.scale, model.scale.grad, model.cache, model.steps, model.constant].map(({ dtype }) => dtype);
  assert.deepEqual(dtypes, ["float64", "float64", "float64", "int64", "float32"]);
  optimizer.step();
  assertClose(model.scale, [0.5, 0.5]);
  model.zeroGrad();
  assert.equal(model.scale.grad, undefined);
  assertRefuses(() => model.to("int32"), m.DTypeError, /must be a float/);
});

test("a module prints its tree, with the settings that were chosen", () => {
  const lines = [
    "Model(",
    "  (blocks.0.mix): Linear(inFeatures=2, outFeatures=2, bias=false)",
    "  (tail): Sequential(",
    "    (0): BatchNorm(numFeatures=2, affine=false)",
    "    (2): Dropout(p=0.25)",
    "  )",
    ")",
  ];
  assert.equal(inspect(new Model()), lines.join("\n"));
});

test("lists and dictionaries of modules have PyTorch's keys", () => {
  const list = new nn.ModuleList([new nn.PReLU()]).append(new nn.RMSNorm(1));
  const dict = new nn.ModuleDict({ list, gate: new nn.PReLU(), gone: new nn.PReLU() });
  dict.delete("gone");
  assert.deepEqual(Object.keys(dict.stateDict()), ["list.0.weight", "list.1.weight", "gate.weight"]);
  assert.deepEqual([list.length, [...list][1] === list.at(-1), dict.get("list") === list], [2, true, true]);
  assert.deepEqual(keysOf(dict.entries()), ["list", "gate"]);
  assertRefuses(() => list.at(2), m.IndexError, /2 entries/);
  assertRefuses(() => dict.get("train"), m.ValueError, /there are list, gate/);
  assertRefuses(() => dict.set("training", list), m.ValueError, /cannot name/);
});

test("nn.state works on plain objects", () => {
  const make = () => {
    const model = { layers: [new m.Linear(1, 1), new m.BatchNorm(1)], offset: m.tensor(3), name: "plain" };
    return Object.assign(model, { self: model, tied: model.layers[0].weight });
  };
  const [model, other] = [make(), make()];
  assert.equal(nn.state.getParameters(model).length, 4);
  assert.equal(nn.state.getParameters(model, new WeakSet([model.layers[1]])).length, 2);
  const saved = JSON.parse(JSON.stringify(nn.state.getStateDict(model, "net")));
  assert.deepEqual(saved["net.layers.1.runningVar"], [1]);
  nn.state.loadStateDict(other, { ...saved, "net.offset": 0, extra: 1 }, "net");
  nn.state.moveParameters(other, "cpu");
  assert.deepEqual([other.tied.val(), other.offset.item()], [model.tied.val(), 0]);
});

test("catniff's classes are at the top level too", () => {
  const homes = [
    [nn, "Linear Sequential RNNCell GRUCell LSTMCell Conv2d BatchNorm InstanceNorm GroupNorm LayerNorm RMSNorm"],
    [nn, "Embedding MultiheadAttention"],
    [m.Optim, "BaseOptimizer SGD Adam AdamW"],
    [m.LRScheduler, "StepLR LinearLR CosineAnnealingLR SequentialLR"],
  ];
  for (const [home, names] of homes) {
    for (const name of names.split(" ")) assert.deepEqual([m[name], m[name].name], [home[name], name]);
  }
});

test("initialisers fill a leaf with the stated distribution", () => {
  m.manualSeed(0);
  const weight = m.empty([40, 25, 4], { requiresGrad: true });
  const [fanIn, fanOut, root3] = [100, 160, Math.sqrt(3)];
  const { init } = nn;
  const [xavier, kaiming] = [Math.sqrt(2 / (fanIn + fanOut)), Math.sqrt(2 / fanIn)];
  const cases = [
    [() => init.uniform_(weight, 1, 3), 2, 1 / root3, 3],
    [() => init.normal_(weight, { std: 0.02 }), 0, 0.02],
    [() => init.truncNormal_(weight, 1, 2, -1, 3), 1, 2 * 0.5396, 3],
    [() => init.xavierUniform_(weight, 2), 0, 2 * xavier, 2 * root3 * xavier],
    [() => init.xavierNormal_(weight), 0, xavier],
    [() => init.kaimingUniform_(weight), 0, kaiming, root3 * kaiming],
    [() => init.kaimingUniform_(weight, Math.sqrt(5)), 0, 0.1 / root3, 0.1],
    [() => init.kaimingNormal_(weight, { mode: "fan_out", nonlinearity: "tanh" }), 0, 5 / 3 / Math.sqrt(fanOut)],
    [() => init.constant_(weight, 7), 7, 0],
    [() => init.zeros_(weight), 0, 0],
    [() => init.ones_(weight), 1, 0],
  ];
  for (const [fill, mean, std, max] of cases) {
    assert.equal(fill(), weight);
    assertClose([weight.mean().item(), weight.std().item()], [mean, std], { rtol: 0, atol: std * 0.05 });
    if (max !== undefined) assertClose(weight.max(), max, { rtol: 0.005 });
  }
  assert.ok(weight.isLeaf && weight.requiresGrad);
  assertClose(
    ["conv2d", "relu", "selu"].map((name) => init.calculateGain(name)),
    [1, Math.SQRT2, 0.75],
  );
  assertRefuses(() => init.calculateGain("swish"), m.ValueError, /"swish"/);
  assertRefuses(() => init.xavierNormal_(m.zeros([3])), m.ShapeError, /xavierNormal_: .*two dims/);
  assertRefuses(() => init.normal_(m.zeros([3], "int32")), m.DTypeError, /normal_/);
});
