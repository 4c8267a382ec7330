import assert from "node:assert/strict";
import { test } from "node:test";
import * as m from "margay";

const { nn, Optim } = m;
/** Without a collection, this falls only by what is freed at once. */
const live = () => m.memory({ collect: false }).live;
/** Small tensors share slabs, which are counted whole. */
const SLACK = 256 * 1024;

class Model extends nn.Module {
  lstm = new nn.LSTM(32, 32, { batchFirst: true });
  block = new nn.TransformerEncoderLayer(32, 2, 64, { batchFirst: true });
  head = new nn.Sequential(new nn.Conv1d(4, 8, 3), new nn.BatchNorm1d(8), new nn.Flatten(), new nn.Linear(240, 3));

  forward(x) {
    return this.head.forward(this.block.forward(this.lstm.forward(x)[0]));
  }
}

function trainer(Class, options, around) {
  m.manualSeed(0);
  const model = new Model();
  const optimizer = new Class(model.parameters(), options);
  const loader = new m.DataLoader([m.randn([64, 4, 32]), m.randint(3, [64])], { batchSize: 32, shuffle: true });
  return (epochs) => {
    for (let epoch = 0; epoch < epochs; epoch++) {
      around(() => {
        for (const [x, y] of loader) {
          optimizer.zeroGrad();
          nn.functional.crossEntropy(model.forward(x), y).backward();
          nn.utils.clipGradNorm_(model.parameters(), 1);
          optimizer.step();
        }
      });
    }
  };
}

for (const [Class, options] of [
  [Optim.SGD, { momentum: 0.9, nesterov: true }],
  [Optim.AdamW, {}],
  [Optim.RMSprop, { centered: true, momentum: 0.5 }],
]) {
  test(`training with ${Class.name} in tidy leaves nothing for the collector`, () => {
    const train = trainer(Class, options, m.tidy);
    train(2);
    const before = m.memory().live;
    train(6);
    assert.ok(live() - before < SLACK, `grew by ${live() - before} bytes`);
  });
}

test("training with nothing disposed holds no more after more steps", () => {
  const train = trainer(Optim.Adam, {}, (epoch) => epoch());
  train(2);
  const before = m.memory().live;
  train(8);
  assert.ok(m.memory().live - before < SLACK);
});

test("disposing frees gradients, moments, parameters and buffers at once", () => {
  const megabyte = 2 ** 20;
  const [model, x] = [new nn.Linear(512, 512, false), m.ones([1, 512])];
  model.registerBuffer("table", m.zeros([512, 512]));
  const optimizer = new Optim.Adam(model.parameters());
  const step = () => {
    m.tidy(() => model.forward(x).sum().backward());
    optimizer.step();
  };
  step();
  m.memory();
  const freedBy = (action) => {
    const before = live();
    action();
    return Math.round((before - live()) / megabyte);
  };
  assert.equal(
    freedBy(() => optimizer.zeroGrad()),
    1,
  );
  step();
  assert.equal(
    freedBy(() => optimizer.dispose()),
    2,
  );
  assert.equal(
    freedBy(() => model.dispose()),
    3,
  );
  assert.throws(() => model.forward(x), m.DisposedError);
});

test("a checkpoint keeps its input instead of its activations", () => {
  const x = m.ones([2 ** 18], { requiresGrad: true });
  const deep = (input) =>
    Array.from({ length: 8 })
      .reduce((value) => value.tanh(), input)
      .sum();
  const heldBy = (run) => {
    const before = m.memory().live;
    const loss = m.tidy(run);
    const held = Math.round((live() - before) / 2 ** 20);
    loss.backward();
    x.grad = undefined;
    return held;
  };
  assert.deepEqual([heldBy(() => deep(x)), heldBy(() => m.autograd.checkpoint(deep, x))], [8, 0]);
});
