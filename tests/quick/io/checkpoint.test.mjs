import assert from "node:assert/strict";
import { test } from "node:test";
import * as m from "margay";
import { assertRefuses } from "../../support/assert.mjs";
import { describe, scratch, stored } from "./support.mjs";

const at = scratch();
const { nn, LRScheduler } = m;

function makeRun(seed, makeOptimizer) {
  m.manualSeed(seed);
  const model = new nn.Sequential([
    new nn.Linear(4, 8),
    new nn.BatchNorm1d(8),
    new nn.Dropout(0.3),
    new nn.Linear(8, 1),
  ]);
  const optimizer = makeOptimizer(model.parameters());
  const stages = [new LRScheduler.LinearLR(optimizer), new LRScheduler.CosineAnnealingLR(optimizer, 9)];
  return { model, optimizer, scheduler: new LRScheduler.SequentialLR(optimizer, stages, [3]) };
}

function train({ model, optimizer, scheduler }, steps) {
  for (let step = 0; step < steps; step++) {
    optimizer.zeroGrad();
    model
      .forward(m.randn([6, 4]))
      .sub(1)
      .square()
      .mean()
      .backward();
    optimizer.step();
    scheduler.step();
  }
  return describe(model.stateDict());
}

const OPTIMIZERS = {
  SGD: (params) => new m.SGD(params, { lr: 0.05, momentum: 0.9 }),
  AdamW: (params) =>
    new m.AdamW([{ params: params.slice(0, 2), lr: 0.003 }, { params: params.slice(2) }], { amsgrad: true }),
  RMSprop: (params) => new m.Optim.RMSprop(params, { momentum: 0.5, centered: true }),
};

for (const [name, makeOptimizer] of Object.entries(OPTIMIZERS)) {
  test(`a run with ${name}, a schedule and dropout resumes bit for bit`, () => {
    const first = makeRun(1, makeOptimizer);
    const halfway = train(first, 5);
    m.save({ ...first, rng: m.getRngState(), step: 5 }, at(name));
    const expected = train(first, 5);
    assert.notDeepEqual(expected, halfway);

    const [second, saved] = [makeRun(2, makeOptimizer), m.load(at(name))];
    for (const [key, part] of Object.entries(second)) part.loadStateDict(saved[key]);
    m.setRngState(saved.rng);
    assert.deepEqual(train(second, 10 - saved.step), expected);
  });
}

test("saving a model and its optimiser leaves no tensor behind", () => {
  const model = new nn.Linear(100, 100);
  const optimizer = new m.Adam(model.parameters());
  model
    .forward(m.ones([100]))
    .sum()
    .backward();
  optimizer.step();
  const { live } = m.memory();
  const file = m.save({ model, optimizer });
  assert.ok(m.memory({ collect: false }).live - live < 40_000);
  assert.ok("optimizer.state.0.expAvg" in m.inspectFile(file).tensors);
  assert.deepEqual(describe(m.load(m.save(model))), describe(model.stateDict()));
});

const PLAIN = {
  numbers: [0.1, -0, NaN, -Infinity, 2n ** 70n],
  other: [null, undefined, true, "é", ["tensor", "x"], {}],
};

test("nesting and plain values come back exactly", () => {
  const file = m.save({ ...PLAIN, layers: [{ w: m.ones([2]), b: m.zeros([1]) }] });
  const { layers, ...plain } = m.load(file);
  assert.deepEqual([plain, layers[0].w.val()], [PLAIN, [1, 1]]);
  assert.deepEqual(Object.keys(m.load(file, { filter: (name) => name !== "layers.0.w" }).layers[0]), ["b"]);
});

test("a checkpoint of layout version 1 loads", () => {
  const { model, packed, rng, ...plain } = m.load(stored("checkpoint-v1.safetensors"));
  assert.deepEqual([plain, model.layers[0].val(), packed.dtype, packed.val()], [PLAIN, [1.5, -2], "int4", [1, -2, 3]]);
  m.setRngState(rng);
  const resumed = m.rand([3]).val();
  m.manualSeed(7);
  m.rand([1]);
  assert.deepEqual(resumed, m.rand([3]).val());
});

test("setRngState takes only a state", () => {
  for (const state of [undefined, m.zeros([16]), m.full([16], 255, "uint8")]) {
    assertRefuses(() => m.setRngState(state), m.ValueError, /what getRngState gives/);
  }
});
