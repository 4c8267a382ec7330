import assert from "node:assert/strict";
import { test } from "node:test";
import * as m from "margay";

const { nn } = m;
const { skipInit, withoutWeights } = nn.utils;

const LAYERS = [
  [() => new nn.Linear(4, 3), () => [m.randn([2, 4])]],
  [() => new nn.Embedding(5, 4, { paddingIdx: 1 }), () => [m.arange(3)]],
  [() => new nn.Conv2d(2, 3, 2), () => [m.randn([1, 2, 3, 3])]],
  [() => new nn.BatchNorm1d(4), () => [m.randn([3, 4])]],
  [() => new nn.RMSNorm(4), () => [m.randn([3, 4])]],
  [() => new nn.PReLU(), () => [m.randn([4])]],
  [() => new nn.GRU(4, 3, 2, { bidirectional: true }), () => [m.randn([2, 1, 4])]],
  [() => new nn.Transformer(4, 2, 2, 1, 8, 0), () => [m.randn([2, 1, 4]), m.randn([3, 1, 4])]],
];

test("a layer built without weights draws nothing, and computes as the original once it is loaded", () => {
  for (const [build, makeInputs] of LAYERS) {
    const [original, inputs] = [build(), makeInputs()];
    for (const assign of [false, true]) {
      const before = m.getRngState().val();
      const layer = withoutWeights(build);
      assert.deepEqual(m.getRngState().val(), before);
      for (const parameter of layer.parameters()) assert.ok(parameter.isnan().all().item() && parameter.requiresGrad);
      layer.loadStateDict(original.stateDict(), { assign });
      const [output, expected] = [layer, original].map((model) => [model.forward(...inputs)].flat()[0]);
      assert.deepEqual(output.val(), expected.val());
      output.sum().backward();
      for (const { grad, shape } of layer.parameters()) assert.deepEqual(grad.shape, shape);
    }
  }
});

test("a model of many gigabytes takes no memory, also when it is copied, cast or initialised by its constructor", () => {
  class Large extends nn.Module {
    table = new nn.Embedding(2 ** 18, 2 ** 12);
    blocks = new nn.TransformerEncoder(new nn.TransformerEncoderLayer(2 ** 13, 8, 2 ** 15), 20);
    positions = this.registerBuffer("positions", m.arange(4), false);

    constructor() {
      super();
      nn.init.normal_(this.table.weight);
      m.noGrad(() => this.table.weight.mul_(0.5));
    }
  }
  const model = withoutWeights(() => new Large()).to("float16");
  for (const parameter of model.parameters()) {
    assert.deepEqual([parameter.dtype, parameter.untypedStorage().nbytes()], ["float16", 2]);
  }
  assert.deepEqual(model.positions.val(), [0, 1, 2, 3]);
});

test("assign shares storage, takes any dtype, and keeps ties", () => {
  const model = withoutWeights(() => new nn.Sequential(new nn.Embedding(8, 32), new nn.Linear(32, 8)));
  model[1].weight = model[0].weight;
  const state = { "0.weight": m.quantize(m.randn([8, 32]), "q4_0"), "1.bias": m.zeros([8], "float16") };
  model.loadStateDict(state, true, true);
  assert.deepEqual([model[1].weight.dtype, model[1].weight.requiresGrad], ["q4_0", false]);
  assert.deepEqual([model[1].bias.dtype, model[1].bias.requiresGrad], ["float16", true]);
  state["1.bias"].fill_(2);
  for (const tensor of Object.values(state)) tensor.dispose();
  assert.deepEqual(model[1].bias.val(), Array(8).fill(2));
  assert.equal(model.parameters().length, 2);
  const wrong = { "0.weight": m.zeros([8, 32]), "1.bias": m.zeros([7]) };
  assert.throws(() => model.loadStateDict(wrong, { assign: true }), /"1.bias" has shape \[8\]/);
  assert.equal(model[0].weight.dtype, "q4_0");
});

test("initialisers and copies write a layer that was not initialised", () => {
  const layer = withoutWeights(() => new nn.Linear(2, 2));
  assert.deepEqual(nn.init.ones_(layer.bias).val(), [1, 1]);
  const skipped = skipInit(nn.Linear, 2, 1, { bias: false });
  m.noGrad(() => skipped.weight.copy_(m.tensor([[1, 2]])));
  assert.deepEqual(skipped.forward(m.ones([2])).val(), [3]);
});

test("layers are initialised again after a build that fails", () => {
  assert.throws(() => withoutWeights(() => new nn.Linear(-1, 2)), m.MargayError);
  assert.throws(() => withoutWeights(async () => {}), /must be synchronous/);
  assert.throws(() => skipInit(new nn.ReLU()), /skipInit: expected a class/);
  assert.ok(new nn.Linear(2, 2).weight.isfinite().all().item());
});
