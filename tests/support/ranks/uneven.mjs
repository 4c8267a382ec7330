// Gradients from `split` and `averageGradients()` against one process's, where the ranks do not divide the batches.
import assert from "node:assert/strict";
import * as m from "margay";
import { DataParallel, world } from "margay/distributed";
import { assertClose, assertRefuses } from "../assert.mjs";
import { passed, seeded } from "./shared.mjs";

const group = world();
const batchOf = (rows) => seeded(rows, [rows, 9]);
const lossOf = (net, y) => y.square().mean().add(net.weight.square().sum());
const backward = (net, x) => lossOf(net, net.forward(x)).backward();

/** Each runs on some batches, and takes its rows of one with `split`. It is made once for a model. */
const LOOPS = {
  plain: (net, split) => (batches) => batches.map((batch) => backward(net, split(batch))),
  computedInputs: (net, split) => (batches) => batches.map((batch) => backward(net, split(batch).div(2))),
  rowsInSecondDim: (net, split) => (batches) =>
    batches.map((batch) => backward(net, split(batch).expand([11, -1, -1]))),
  splitFirst: (net, split) => (batches) => batches.map(split).map((part) => backward(net, part)),
  forwardsFirst: (net, split) => (batches) =>
    batches.map((batch) => net.forward(split(batch))).map((y) => lossOf(net, y).backward()),
  withoutForward: (net, split) => (batches) =>
    batches.map((batch) => lossOf(net, m.nn.functional.linear(split(batch), net.weight, net.bias)).backward()),
  evaluating: (net, split) => (batches) =>
    batches.map((batch) => {
      const part = split(batch).mul(1);
      net.forward(split(batchOf(31)));
      backward(net, part);
      return m.autograd.grad(net.forward(split(batchOf(37))).mean(), net.weight);
    }),
  compiled(net, split) {
    const step = m.jit((part) => void backward(net, part));
    return (batches) => batches.map((batch) => step(split(batch)));
  },
  compiledWithSplit: (net, split) => m.jit((batches) => void batches.map((batch) => backward(net, split(batch)))),
};
/** The rows of the batches that each step accumulates. The first are even, and each list comes twice for `jit`. */
const STEPS = [[6], [6], [6, 7], [5], [4], [5], [1], [7, 6, 5], [5, 1, 4], [1, 5], [2, 1], [6, 7], [5, 1, 4], [6]];

function pair() {
  const [plain, spread] = [0, 0].map(() => {
    m.manualSeed(0);
    return new m.nn.Linear(9, 2);
  });
  return [plain, spread, new DataParallel(spread)];
}

for (const [name, make] of Object.entries(LOOPS)) {
  const [plain, spread, parallel] = pair();
  const loops = [make(plain, (batch) => batch), make(spread, (batch) => parallel.split(batch))];
  for (const [at, rows] of STEPS.entries()) {
    for (const net of [plain, spread]) net.zeroGrad(at % 3 > 0);
    for (const loop of loops) loop(rows.map(batchOf));
    parallel.averageGradients();
    for (const key of ["weight", "bias"])
      assertClose(spread[key].grad, plain[key].grad, { atol: 1e-5, label: `${name}, rows ${rows}, ${key}` });
  }
}

// A whole step is compiled and replayed, with parts of one length from batches of different ones.
{
  const [plain, spread, parallel] = pair();
  const step = m.jit((part) => {
    spread.zeroGrad();
    backward(spread, part);
    parallel.averageGradients();
  });
  const rounds = Array(8).fill([4, 4, 5, 5]).flat();
  for (const rows of rounds) {
    step(parallel.split(batchOf(rows)));
    plain.zeroGrad();
    backward(plain, batchOf(rows));
    assertClose(spread.weight.grad, plain.weight.grad, { atol: 1e-5 });
  }
  assert.ok(step.traces <= 12, `${step.traces} traces`);
}

// One split serves many steps, and a caller's own weights are left alone.
{
  const [plain, spread, parallel] = pair();
  const parts = [7, 5].map((rows) => parallel.split(batchOf(rows)));
  const compare = (rows, run) => {
    for (const net of [plain, spread]) net.zeroGrad();
    for (const count of rows) plain.forward(batchOf(count)).square().mean().backward();
    run(parts.map((part) => spread.forward(part).square().mean()));
    assertClose(spread.weight.grad, plain.weight.grad, { atol: 1e-5 });
  };
  const byHand = (losses) => losses.map((loss, at) => loss.mul(parts[at].length / [7, 5][at]));
  for (const _ of [1, 2]) {
    compare([7], ([loss]) => {
      loss.backward();
      parallel.averageGradients();
    });
  }
  assertRefuses(
    () =>
      compare([7, 5], (losses) => {
        for (const loss of byHand(losses)) loss.backward();
        parallel.averageGradients(1);
      }),
    m.ValueError,
    /already weighted/,
  );
  assertRefuses(
    () =>
      compare([7, 5], ([a, b]) => {
        a.add(b).backward();
        parallel.averageGradients();
      }),
    m.ValueError,
    /one loss came from batches that the ranks divide differently/,
  );
  compare([7, 5], (losses) => {
    m.stack(byHand(losses)).sum().backward();
    parallel.averageGradients(1);
  });
  compare([7, 5], (losses) => {
    for (const loss of byHand(losses)) loss.backward();
    parallel.averageGradients(1);
  });
}

// Every rank ends with the same running statistics, so it evaluates and saves the same model.
const norm = new m.nn.BatchNorm1d(9);
const parallel = new DataParallel(norm);
norm
  .forward(parallel.split(batchOf(12)))
  .sum()
  .backward();
parallel.averageGradients();
assertClose(norm.runningMean, batchOf(12).mean(0).mul(0.1));
assert.ok(norm.runningVar.equal(group.broadcast(norm.runningVar)));
passed();
