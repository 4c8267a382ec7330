// A jitted step must leave a model, its gradients and its optimiser just as the eager step does.
import assert from "node:assert/strict";
import { test } from "node:test";
import * as m from "margay";
import { assertClose, assertRefuses } from "../../support/assert.mjs";

const { nn, Optim, LRScheduler } = m;
const F = nn.functional;

/** Runs a script eagerly and jitted, compares all that it leaves, and gives the number of traces. */
function compare(makeOptimizer, script) {
  const runs = [(fn) => fn, m.jit].map((wrap) => {
    m.manualSeed(5);
    const model = new nn.Sequential(
      new nn.Linear(4, 8),
      new nn.BatchNorm1d(8),
      new nn.ReLU(),
      new nn.Dropout(0.25),
      new nn.Linear(8, 3),
    );
    const optimizer = makeOptimizer(model.parameters());
    const compiled = [];
    const compile = (fn) => compiled[compiled.push(wrap(fn)) - 1];
    const lossOf = (x, y) => F.crossEntropy(model.forward(x), y);
    const step = compile((x, y) => {
      optimizer.zeroGrad();
      const loss = lossOf(x, y);
      loss.backward();
      optimizer.step();
      return loss;
    });
    const batch = () => [m.randn([6, 4]), m.randint(3, [6])];
    const train = (count, fn = step) => Array.from({ length: count }, () => fn(...batch()).item());
    const losses = script({ model, optimizer, compile, lossOf, step, batch, train });
    const state = Object.values(optimizer.stateDict().state).flatMap(Object.values);
    const grads = model.parameters().map(({ grad }) => grad ?? -1);
    return { compiled, values: [losses.flat(), ...Object.values(model.stateDict()), ...state, ...grads, optimizer.lr] };
  });
  assert.equal(runs[1].values.length, runs[0].values.length);
  for (const [at, value] of runs[0].values.entries()) assertClose(runs[1].values[at], value, { label: `value ${at}` });
  return runs[1].compiled.reduce((sum, { traces }) => sum + traces, 0);
}

const adam = (params) => new Optim.Adam(params, { lr: 0.01 });

const OPTIMIZERS = {
  SGD: (params) => new Optim.SGD(params, { lr: 0.1, momentum: 0.9, nesterov: true, weightDecay: 0.01 }),
  Adam: adam,
  "AdamW with amsgrad": (params) => new Optim.AdamW(params, { lr: 0.01, amsgrad: true }),
  RMSprop: (params) => new Optim.RMSprop(params, { lr: 0.01, momentum: 0.5, centered: true }),
  "groups of Adam": (params) => new Optim.Adam([{ params: params.slice(0, 2), lr: 0.1 }, { params: params.slice(2) }]),
};

for (const [name, make] of Object.entries(OPTIMIZERS)) {
  test(`a step of ${name} needs few traces, and follows a schedule`, () => {
    const traces = compare(make, ({ optimizer, train }) => {
      const schedule = new LRScheduler.StepLR(optimizer, 1, 0.5);
      return [1, 2, 3].map(() => [train(2), schedule.step()][0]);
    });
    // The first step makes the state. A number that changes is compiled in until it has.
    assert.ok(traces <= 3, `${traces} traces`);
  });
}

test("SGD's dampening spares the first step", () => {
  assert.equal(
    compare(
      (params) => new Optim.SGD(params, { lr: 0.1, momentum: 0.9, dampening: 0.5 }),
      ({ train }) => train(5),
    ),
    2,
  );
});

test("a scheduler, clipping and a checkpoint work inside the step", () => {
  const traces = compare(adam, ({ model, optimizer, compile, train }) => {
    const schedule = new LRScheduler.CosineAnnealingLR(optimizer, 8);
    const step = compile((x, y) => {
      const loss = F.crossEntropy(
        m.autograd.checkpoint((input) => model.forward(input), x),
        y,
      );
      loss.backward();
      nn.utils.clipGradNorm_(model.parameters(), 0.1, 2, true);
      optimizer.step();
      schedule.step();
      optimizer.zeroGrad();
      return loss;
    });
    return [train(6, step), schedule.lastEpoch];
  });
  assert.equal(traces, 2);
});

test("a rate that the step itself sets is followed", () => {
  compare(adam, ({ optimizer, compile, step, batch }) => {
    const withRate = compile((lr, ...args) => {
      optimizer.lr = lr;
      return step(...args);
    });
    const decaying = compile((...args) => {
      optimizer.paramGroups[0].lr *= 0.5;
      return step(...args);
    });
    return [
      ...[0.1, 0.01, 0.1].map((lr) => withRate(lr, ...batch())),
      ...[1, 2, 3].map(() => decaying(...batch())),
    ].map(Number);
  });
});

test("gradients accumulate across calls, and pass between jitted and eager code", () => {
  const traces = compare(adam, ({ optimizer, compile, lossOf, batch, train }) => {
    const accumulate = compile((x, y) => {
      const loss = lossOf(x, y);
      loss.backward();
      return loss;
    });
    const update = compile(() => {
      optimizer.step();
      optimizer.zeroGrad(false);
    });
    return [1, 2, 3].map(() => {
      const losses = train(2, accumulate);
      lossOf(...batch()).backward();
      update();
      return losses;
    });
  });
  assert.equal(traces, 4);
});

test("a change of mode, settings, state, dtype, hooks or frozen layers is noticed", () => {
  compare(adam, ({ model, optimizer, train }) => {
    const [first, , , dropout] = model.children();
    let hook;
    const changes = [
      () => model.eval(),
      () => model.train(),
      () => Object.assign(dropout, { training: false }),
      () => Object.assign(optimizer, { weightDecay: 0.5 }),
      () => optimizer.betas.fill(0.5),
      () => first.requiresGrad_(false),
      () => first.requiresGrad_(true),
      () => optimizer.loadStateDict(optimizer.stateDict()),
      () => optimizer.dispose(),
      () =>
        model.loadStateDict(Object.fromEntries(Object.entries(model.stateDict()).map(([key, t]) => [key, t.abs()]))),
      () => (hook = first.registerForwardHook((_, __, output) => output.neg())),
      () => hook.remove(),
      () => first.weight.registerHook((grad) => grad.neg()),
      () => model.to("float64").to("float32"),
    ];
    return [train(2), ...changes.map((change) => [change(), train(2)][1])];
  });
});

test("training and evaluation each keep their trace", () => {
  const traces = compare(adam, ({ model, compile, lossOf, train }) => {
    const evaluate = compile((x, y) => m.noGrad(() => lossOf(x, y)));
    return [true, false, true, false].map((mode) => [model.train(mode), train(2, evaluate)][1]);
  });
  assert.equal(traces, 2);
});

test("a user's optimiser gives eager's answers", () => {
  class Decaying extends Optim.BaseOptimizer {
    #steps = 0;
    sums = this.stateMap("sum");
    update(parameter, grad) {
      this.sums.set(parameter, this.sums.get(parameter)?.add(grad) ?? grad.clone());
      parameter.sub_(this.sums.get(parameter).mul(this.lr / ++this.#steps));
    }
  }
  compare(
    (params) => new Decaying(params, { lr: 0.1 }),
    ({ train }) => train(20),
  );
});

test("parameters may be arguments, also when the optimiser holds them", () => {
  const runs = [(fn) => fn, m.jit].map((wrap) => {
    const [a, b] = [1, 2].map((value) => m.tensor([value], { requiresGrad: true }));
    const optimizer = new Optim.SGD([a], 0.125);
    const step = wrap((p, q) => {
      optimizer.zeroGrad();
      p.mul(q).mul(p).sum().backward();
      optimizer.step();
    });
    return [
      [a, b],
      [a, b],
      [b, a],
      [a, a],
      [b, b],
      [a, b],
    ].map((args) => [step(...args), a.val(), a.grad?.val(), b.grad?.val()]);
  });
  assert.deepEqual(runs[1], runs[0]);
});

test("a step that throws leaves what eager would, and the next one works", () => {
  compare(adam, ({ compile, step, batch, train }) => {
    const failing = compile((...args) => {
      step(...args);
      throw new RangeError("after the step");
    });
    assert.throws(() => failing(...batch()), RangeError);
    return train(2);
  });
  const w = m.zeros([1, 3], { requiresGrad: true });
  const optimizer = adam([w]);
  const step = m.jit((y) => {
    optimizer.zeroGrad();
    F.crossEntropy(w, y).backward();
    optimizer.step();
  });
  const label = (value) => m.tensor([value], { dtype: "int64" });
  for (const steps of [1, 2]) {
    assertRefuses(() => step(label(7)), m.IndexError, /7/);
    step(label(1));
    assert.equal(optimizer.stepCounts.get(w), steps);
    assertClose(w, [[-0.01 * steps, 0.01 * steps, -0.01 * steps]], { atol: 1e-4 });
  }
});

test("a gradient that was read stays as it was, and steps leak nothing", () => {
  const w = m.randn([30, 30], { requiresGrad: true });
  const optimizer = adam([w]);
  const step = m.jit((x) => {
    optimizer.zeroGrad();
    w.matmul(x).square().sum().backward();
    optimizer.step();
  });
  const x = m.randn([30, 30]);
  step(x);
  const [grad, values] = [w.grad, w.grad.val()];
  step(x);
  assert.deepEqual(grad.val(), values);
  assert.notDeepEqual(w.grad.val(), values);
  step(x);
  const before = m.memory({ collect: false }).live;
  for (let call = 0; call < 20; call++) step(x);
  assert.equal(m.memory({ collect: false }).live, before);
});
