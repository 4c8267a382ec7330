// Optimisers, schedulers, and whole scripts.
import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { test } from "node:test";
import * as m from "margay";
import { BaseOptimizer, LRScheduler, nn, Optim, Tensor } from "margay/catniff";
import { assertClose, assertRefuses } from "../../support/assert.mjs";
import { assertIs, assertNear, leaf, make } from "./support.mjs";

/** Three steps on `w²` from 1, beside a rule on plain numbers. */
function assertSteps(name, options, rule) {
  const w = leaf([1], "float64");
  const optimiser = new Optim[name]([w], options);
  let expected = 1;
  for (let step = 1; step <= 3; step++) {
    const before = w.detach();
    w.square().backward();
    optimiser.step();
    assertNear(before, [expected], { rtol: 1e-12, atol: 0 });
    assertNear(w.grad, [2 * expected]);
    expected = rule(expected, 2 * expected, step);
    assertNear(w, [expected], { rtol: 1e-12, atol: 0, label: name });
  }
  return [optimiser, w];
}

test("SGD follows PyTorch's rule", () => {
  assertSteps("SGD", undefined, (w, grad) => w - 0.001 * grad);
  for (const [dampening, nesterov] of [
    [0.2, false],
    [0, true],
  ]) {
    let velocity;
    const [optimiser, param] = assertSteps(
      "SGD",
      { lr: 0.1, momentum: 0.9, weightDecay: 0.5, dampening, nesterov },
      (w, grad, step) => {
        const slope = grad + 0.5 * w;
        velocity = step === 1 ? slope : 0.9 * velocity + (1 - dampening) * slope;
        return w - 0.1 * (nesterov ? slope + 0.9 * velocity : velocity);
      },
    );
    assertNear(optimiser.momentumBuffers.get(param), [velocity]);
  }
});

test("Adam and AdamW follow PyTorch's rules", () => {
  for (const [name, options] of [
    ["Adam"],
    ["AdamW"],
    ["Adam", { lr: 0.1, betas: [0.5, 0.6], eps: 0.1, weightDecay: 0.3 }],
  ]) {
    const { lr = 0.001, betas = [0.9, 0.999], eps = 1e-8, weightDecay = name === "AdamW" ? 0.01 : 0 } = options ?? {};
    let [mean, square] = [0, 0];
    const [optimiser, param] = assertSteps(name, options, (w, grad, step) => {
      const [slope, start] = name === "AdamW" ? [grad, w * (1 - lr * weightDecay)] : [grad + weightDecay * w, w];
      mean += (slope - mean) * (1 - betas[0]);
      square += (slope ** 2 - square) * (1 - betas[1]);
      return start - (lr * mean) / (1 - betas[0] ** step) / (Math.sqrt(square / (1 - betas[1] ** step)) + eps);
    });
    const snapshot = optimiser.momentumBuffers.get(param).detach();
    assertNear(optimiser.velocityBuffers.get(param), [square]);
    assert.equal(optimiser.stepCounts.get(param), 3);
    optimiser.step();
    assertNear(snapshot, [mean]);
  }
});

test("a setting comes from the group, and else from the optimiser", () => {
  const [a, b, idle, frozen] = [leaf(0), leaf(0), leaf(0), new Tensor(0, { grad: make(1) })];
  const optimiser = new Optim.SGD([{ params: [a, idle, frozen] }, { params: [b], lr: 10 }], { lr: 1 });
  a.add(b).backward();
  optimiser.step();
  optimiser.lr = 2;
  optimiser.paramGroups[1].lr = 20;
  optimiser.step();
  assert.deepEqual(
    [a, b, idle, frozen].map((w) => w.val()),
    [-3, -30, 0, 0],
  );
  optimiser.zeroGrad(false);
  assertIs(a.grad, 0);
  optimiser.zeroGrad();
  assert.equal(a.grad, undefined);
  assertRefuses(() => new Optim.Adam(a), m.ValueError, /^Adam/);
  class SignDescent extends BaseOptimizer {
    step() {
      for (const w of this.paramGroups[0].params) w.replace(w.sub(w.grad.sign()));
    }
  }
  a.square().backward();
  new SignDescent([a]).step();
  assertIs(a, -2);
});

test("a scheduler changes no rate until its first step", () => {
  const { StepLR, LinearLR, CosineAnnealingLR, SequentialLR } = LRScheduler;
  for (const [build, factors] of [
    [(o) => new StepLR(o, 2), [1, 1, 0.1, 0.1, 0.01]],
    [(o) => new StepLR(o, 1, 0.5, 1), [0.25, 0.125]],
    [(o) => new LinearLR(o), [5, 7, 9, 11, 13, 15, 15].map((part) => part / 15)],
    [(o) => new CosineAnnealingLR(o, 2), [1, 0.5, 0, 0.5, 1]],
    [(o) => new SequentialLR(o, [new LinearLR(o, 0.5, 1, 2), new StepLR(o, 1, 0.5)], [2]), [0.5, 0.75, 1, 0.5]],
  ]) {
    const optimiser = new Optim.SGD([{ params: [] }, { params: [], lr: 10 }], { lr: 2 });
    const scheduler = build(optimiser);
    assert.deepEqual([optimiser.lr, optimiser.paramGroups[0].lr, scheduler.optimizer], [2, undefined, optimiser]);
    for (const factor of factors) {
      scheduler.step();
      assertClose([optimiser.lr, ...optimiser.paramGroups.map(({ lr }) => lr)], [2 * factor, 2 * factor, 10 * factor]);
    }
  }
  const optimiser = new Optim.SGD([], { lr: 3 });
  const cosine = new CosineAnnealingLR(optimiser, 2, 1, 0);
  cosine.step();
  assert.deepEqual(
    [optimiser.lr, cosine.lastEpoch, cosine.baseLR, cosine.baseGroupLRs, cosine.TMax, cosine.etaMin],
    [2, 1, 3, [3], 2, 1],
  );
});

const STEPS = {
  "w = w.sub(...)": (w) => w.sub(w.grad.mul(0.3)),
  replace: (w) => w.replace(w.sub(w.grad.mul(0.3))),
  "writes to value"(w) {
    for (let at = 0; at < w.numel; at++) w.value[at] -= 0.3 * w.grad.value[at];
    return w;
  },
};

for (const [name, step] of Object.entries(STEPS)) {
  test(`XOR is learnt with ${name}, and no gradient is ever zeroed`, () => {
    m.manualSeed(5);
    const [x, y] = [
      make([
        [0, 0],
        [0, 1],
        [1, 0],
        [1, 1],
      ]),
      make([[0], [1], [1], [0]]),
    ];
    let weights = [[2, 8], [8], [8, 1]].map((shape) => Tensor.uniform(shape, -1, 1, { requiresGrad: true }));
    const predict = () => x.matmul(weights[0]).add(weights[1]).tanh().matmul(weights[2]);
    for (let epoch = 0; epoch < 220; epoch++) {
      predict().sub(y).square().mean().mul(0.5).backward();
      weights = weights.map(step);
    }
    assertNear(predict(), y.val(), { atol: 0.2 });
  });
}

test("a model learns inside tidy", () => {
  m.manualSeed(6);
  const model = new nn.Linear(1, 1);
  const optimiser = new Optim.Adam(nn.state.getParameters(model), { lr: 0.1 });
  for (let step = 0; step < 200; step++) {
    m.tidy(() => {
      model
        .forward([[0], [1]])
        .sub([[1], [3]])
        .square()
        .sum()
        .backward();
      optimiser.step();
    });
  }
  assertNear(model.weight.view([1]).cat(model.bias), [2, 1], { atol: 0.01 });
});

test("a synchronous loop that disposes nothing keeps memory bounded", () => {
  // Each step makes about 8 MB of tensors, so a leak of a tenth of them would pass the bound.
  const script = `
    const { Tensor, Optim } = require("margay/catniff");
    const w = Tensor.randn([200000], { requiresGrad: true });
    const optimiser = new Optim.Adam([w]);
    const run = (steps) => {
      for (let step = 0; step < steps; step++) {
        const hidden = w.mul(2).add(1);
        hidden.square().mean().backward();
        if (hidden.grad.value.length + w.value.length !== 400000) throw new Error("lost a gradient");
        optimiser.step();
      }
      return process.memoryUsage().rss / 2 ** 20;
    };
    console.log(-run(60) + run(240));`;
  const growth = Number(execFileSync(process.execPath, ["-e", script], { encoding: "utf8" }));
  assert.ok(growth < 150, `memory grew by ${growth} MB`);
});
