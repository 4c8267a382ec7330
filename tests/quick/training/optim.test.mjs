import assert from "node:assert/strict";
import { test } from "node:test";
import * as m from "margay";
import { assertClose, assertRefuses } from "../../support/assert.mjs";
import { assertDigests, camelCase, digest, recorded, wave } from "./reference.mjs";
import { descent } from "./scenarios.mjs";

const { nn, Optim, LRScheduler } = m;
const leaf = (data) => m.tensor(data, { requiresGrad: true });

function descend(optimizer, [a, b], from, to) {
  for (let step = from; step < to; step++) {
    m.tidy(() => {
      optimizer.zeroGrad();
      const loss = a
        .mul(a)
        .mul(wave(a.shape, step))
        .sum()
        .div((step + 1) ** 3);
      (step === 2 ? loss : loss.add(b.sin().sum())).backward();
      optimizer.step();
    });
  }
}

const groupsOf = ([a, b], second = { lr: 0.05 }) => [{ params: [a] }, { params: [b], ...second }];
const start = (dtype) => [wave([2, 3], 0), wave([5], 1)].map((tensor) => tensor.cast(dtype).requiresGrad_());

for (const example of recorded("optimizers")) {
  const { name, options, state, results } = example;
  const label = `${name} ${JSON.stringify(options)}`;

  test(`${label} steps as in PyTorch, also under jit`, () => {
    for (const compile of [(step) => step, m.jit]) {
      const { parameters, optimizer, step } = descent(example, "float64");
      const compiled = compile(step);
      for (let at = 0; at < 8; at++) compiled(at);
      assertDigests(parameters.map(digest), results);
      const keys = state.map(camelCase).filter((key) => key !== "step" || !/RMSprop|Adadelta/.test(name));
      assert.deepEqual(Object.keys(optimizer.stateDict().state[0] ?? {}).sort(), keys.sort());
    }
  });

  test(`${label} resumes bit for bit`, () => {
    for (const store of [(saved) => m.load(m.save(saved)), (saved) => JSON.parse(JSON.stringify(saved))]) {
      const [first, resumed] = [descent(example, "float32"), descent({ name, options: {} }, "float32", {})];
      for (let at = 0; at < 4; at++) m.tidy(() => first.step(at));
      for (const [at, parameter] of first.parameters.entries())
        resumed.parameters[at].detach().copy_(parameter.detach());
      m.tidy(() => resumed.optimizer.loadStateDict(store(first.optimizer.stateDict())));
      for (let at = 4; at < 8; at++) for (const { step } of [first, resumed]) step(at);
      assert.deepEqual(...[resumed, first].map(({ parameters }) => parameters.map((tensor) => tensor.val())));
    }
  });
}

test("an optimiser's state goes through JSON", () => {
  const parameters = start("float32");
  const [optimizer, resumed] = [0.3, 1].map((lr) => new Optim.Adam(parameters, lr));
  descend(optimizer, parameters, 0, 2);
  const text = JSON.stringify(optimizer.stateDict());
  resumed.loadStateDict(JSON.parse(text));
  assert.equal(JSON.stringify(resumed.stateDict()), text);
  assert.equal(resumed.stepCounts.get(parameters[0]), 2);
});

test("a group follows the optimiser's settings until it has its own", () => {
  const [a, b] = [leaf(0), leaf(0)];
  const optimizer = new Optim.SGD([{ params: a }, { params: [b] }], { lr: 1 });
  a.add(b).backward();
  optimizer.lr = 2;
  optimizer.paramGroups[1].lr *= 5;
  optimizer.step();
  optimizer.lr = 3;
  optimizer.step();
  assert.deepEqual([a.item(), b.item(), a.grad.item()], [-5, -20, 1]);
});

test("a step runs its closure, skips frozen tensors, and counts a tied one once", () => {
  const [a, frozen] = [leaf(1), leaf(1)];
  const optimizer = new Optim.SGD([a, frozen, a], 0.5);
  const loss = m.noGrad(() =>
    optimizer.step(() => {
      const value = a.mul(frozen);
      value.backward();
      frozen.requiresGrad = false;
      return value;
    }),
  );
  assert.deepEqual([loss.item(), a.item(), frozen.item()], [1, 0.5, 1]);
  optimizer.zeroGrad(false);
  assert.equal(a.grad.item(), 0);
  optimizer.zeroGrad();
  assert.equal(a.grad, undefined);
});

test("a step changes strided and half-precision parameters in place, and a stale graph notices", () => {
  for (const Class of [Optim.Adam, Optim.RMSprop, Optim.SGD]) {
    const parameters = [m.ones([2, 3]), m.ones([3, 2]).t(), m.ones([2, 3], "bfloat16")].map((x) => new nn.Parameter(x));
    for (const parameter of parameters)
      parameter
        .mul(m.arange(1, 7).reshape([2, 3]))
        .sum()
        .backward();
    const stale = parameters[0].square().sum();
    new Class(parameters, 0.1).step();
    assert.ok(parameters[0].max().item() < 1);
    assertClose(parameters[1], parameters[0]);
    assertClose(parameters[2], parameters[0], { atol: 0.02 });
    assertRefuses(() => stale.backward(), m.AutogradError, /changed in place/);
  }
});

test("a subclass gets groups, saving and disposal from BaseOptimizer", () => {
  class Totals extends Optim.BaseOptimizer {
    totals = this.stateMap("total");

    update(parameter, grad, { lr }) {
      if (!this.totals.has(parameter)) this.totals.set(parameter, m.zerosLike(parameter));
      parameter.sub_(this.totals.get(parameter).add_(grad).mul(lr));
    }
  }
  const x = leaf([0]);
  const optimizer = new Totals([x], { lr: 2 });
  x.sum().backward();
  optimizer.step();
  optimizer.step();
  assert.deepEqual([x.val(), optimizer.stateDict().state[0].total.val()], [[-6], [2]]);
  const total = optimizer.totals.get(x);
  optimizer.dispose();
  assertRefuses(() => total.val(), m.DisposedError, /disposed/);
});

test("an optimiser refuses bad parameters, settings and state", () => {
  const x = leaf([1, 2]);
  const optimizer = new Optim.Adam([x]);
  const saved = (state) => ({ state: { 0: state }, paramGroups: [{ params: [0], lr: 5 }] });
  const refusals = [
    [() => new Optim.Adam([]), /Adam: there are no parameters/],
    [() => new Optim.Adam(new nn.Linear(1, 1)), /model.parameters\(\)/],
    [() => new Optim.Adam(x), /array of parameters/],
    [() => new Optim.Adam([x.mul(2)]), /must be a leaf/],
    [() => new Optim.Adam([{ params: [x] }, { params: [x] }]), /two groups/],
    [() => new Optim.AdamW([x], { weight_decay: 1 }), /AdamW: there is no option "weight_decay"/],
    [() => new Optim.Adam([{ params: [x], rate: 1 }]), /no option "rate"/],
    [() => new Optim.Adam([x], { betas: [1, 0.5] }), /betas\[0\]/],
    [() => new Optim.SGD([x], { nesterov: true }), /nesterov needs/],
    [() => Object.assign(new Optim.SGD([x]), { lr: Number.NaN }).step(), /SGD: lr must be/],
    [() => optimizer.loadStateDict({ state: {}, paramGroups: [{ params: [0, 1] }] }), /\[1\] parameters, but \[2\]/],
    [() => optimizer.loadStateDict(saved({ squareAvg: [1, 2] })), /Adam has no state "squareAvg"/],
    [() => optimizer.loadStateDict(saved({ exp_avg: [1, 2, 3] })), /"0.exp_avg" has shape \[2\]/],
  ];
  for (const [action, pattern] of refusals) assertRefuses(action, m.MargayError, pattern);
  assert.equal(optimizer.paramGroups[0].lr, 0.001);
});

function scheduled({ schedulers, milestones }) {
  const optimizer = new Optim.SGD(groupsOf([leaf(0), leaf(0)], { lr: 0.5 }), 2);
  const made = schedulers.map(([name, ...args]) => new LRScheduler[name](optimizer, ...args));
  return milestones ? [new LRScheduler.SequentialLR(optimizer, made, milestones)] : made;
}

function ratesOver(epochs, schedulers) {
  return Array.from({ length: epochs }, () => {
    const rates = schedulers[0].getLastLr();
    assert.equal(schedulers[0].optimizer.lr, rates[0]);
    for (const scheduler of schedulers) scheduler.step();
    return rates;
  });
}

for (const example of recorded("schedules")) {
  test(`${JSON.stringify(example.schedulers)} gives PyTorch's rates, and resumes`, () => {
    const [first, resumed] = [scheduled(example), scheduled(example)];
    const early = ratesOver(5, first);
    for (const [at, scheduler] of resumed.entries())
      scheduler.loadStateDict(JSON.parse(JSON.stringify(first[at].stateDict())));
    const late = ratesOver(7, first);
    assertClose([early, late], example.rates, { rtol: 1e-12, atol: 1e-14 });
    assert.deepEqual(ratesOver(7, resumed), late);
  });
}

test("LambdaLR scales each group's first rate, and lastEpoch starts a schedule part-way", () => {
  const optimizer = () => new Optim.SGD(groupsOf([leaf(0), leaf(0)], { lr: 4 }), 2);
  const factors = [(epoch) => 1 / (epoch + 1), (epoch) => epoch];
  assert.deepEqual(ratesOver(2, [new LRScheduler.LambdaLR(optimizer(), factors)]), [
    [2, 0],
    [1, 4],
  ]);
  assert.deepEqual(new LRScheduler.LambdaLR(optimizer(), factors[1], { lastEpoch: 2 }).getLastLr(), [6, 12]);
  assert.deepEqual(new LRScheduler.StepLR(optimizer(), 2, 0.5, 3).getLastLr(), [0.5, 1]);
});

test("a rate that is set by hand persists under a schedule", () => {
  const optimizer = new Optim.SGD([leaf(0)], 1);
  const scheduler = new LRScheduler.ExponentialLR(optimizer, { gamma: 0.5 });
  scheduler.step();
  optimizer.lr = 8;
  scheduler.step();
  assert.equal(optimizer.paramGroups[0].lr, 4);
});

test("a scheduler refuses bad arguments", () => {
  const optimizer = new Optim.SGD([leaf(0)]);
  const step = new LRScheduler.StepLR(optimizer, 1);
  assertRefuses(() => new LRScheduler.StepLR({}, 1), m.ValueError, /StepLR: expected an optimiser/);
  assertRefuses(() => new LRScheduler.StepLR(optimizer, 0), m.ValueError, /stepSize must be positive/);
  assertRefuses(() => new LRScheduler.LinearLR(optimizer, 0), m.ValueError, /startFactor/);
  assertRefuses(() => new LRScheduler.LambdaLR(optimizer, []), m.ValueError, /must be a function/);
  assertRefuses(() => new LRScheduler.SequentialLR(optimizer, [step], [1]), m.ValueError, /one milestone fewer/);
  assertRefuses(() => step.loadStateDict({}), m.ValueError, /state of a scheduler/);
});

test("clipping scales gradients together, or clamps each element", () => {
  const parameters = [leaf([0, 0]), leaf([0]), leaf([0])];
  const clip = (action) => {
    [parameters[0].grad, parameters[1].grad] = [m.tensor([3, -4]), m.tensor([12])];
    return [action()?.item() ?? 0, parameters[0].grad.val(), parameters[1].grad.val()];
  };
  assertClose(
    clip(() => nn.utils.clipGradNorm_(parameters, 6.5)),
    [13, 1.5, -2, 6],
  );
  assertClose(
    clip(() => nn.utils.clipGradNorm_(parameters, 20)),
    [13, 3, -4, 12],
  );
  assertClose(
    clip(() => nn.utils.clipGradNorm_(parameters, 3, { normType: Infinity })),
    [12, 0.75, -1, 3],
  );
  assertClose(
    clip(() => nn.utils.clipGradNorm_(parameters[0], 1, 1)),
    [7, 3 / 7, -4 / 7, 12],
  );
  assertClose(
    clip(() => nn.utils.clipGradValue_(parameters, 3.5)),
    [0, 3, -3.5, 3.5],
  );
  assert.equal(nn.utils.clipGradNorm_([], 1).item(), 0);
  parameters[2].grad = m.tensor([Number.NaN]);
  assertRefuses(() => nn.utils.clipGradNorm_(parameters, 1, { errorIfNonfinite: true }), m.ValueError, /is NaN/);
});
