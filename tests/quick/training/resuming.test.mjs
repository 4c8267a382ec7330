// A run that is saved and loaded continues exactly, or the load is refused and changes nothing.
import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { test } from "node:test";
import * as m from "margay";
import * as catniff from "margay/catniff";
import { assertClose, assertRefuses } from "../../support/assert.mjs";
import { makeRun, OPTIMIZERS, PAIRS, SCHEDULES, stateOf, train } from "./runs.mjs";

const { Optim, LRScheduler } = m;
const leaf = (value = 1) => m.tensor([value], { requiresGrad: true, dtype: "float64" });
const sgd = () => new Optim.SGD([leaf()], 1);
const throughJson = (value) => JSON.parse(JSON.stringify(value));
const weightsOf = ({ model }) => model.parameters().map((parameter) => parameter.val());
const load = (run, saved) => Object.entries(run).map(([key, part]) => part.loadStateDict(saved[key]));

function ratesOver(epochs, ...schedulers) {
  return Array.from({ length: epochs }, () => {
    const [rate] = schedulers[0].getLastLr();
    for (const scheduler of schedulers) scheduler.step();
    return rate;
  });
}

function assertRefusesState(part, state, pattern) {
  const before = JSON.stringify(part.stateDict());
  assertRefuses(() => part.loadStateDict(state), m.ValueError, pattern);
  assert.equal(JSON.stringify(part.stateDict()), before);
}

const stored = (name) => readFileSync(new URL(`stored/${name}`, import.meta.url));
const STORED = { checkpoint: m.load(stored("runs.safetensors")), JSON: JSON.parse(stored("runs.json.txt")) };

for (const [at, pair] of PAIRS.entries()) {
  test(`${pair.join(" under ")} resumes from today's states and from those of release 0.1.0`, () => {
    const half = train(makeRun(pair), 3);
    const unbroken = train(makeRun(pair), 8);
    const states = [m.load(m.save(half)), throughJson(stateOf(half)), STORED.checkpoint.runs[at], STORED.JSON.runs[at]];
    for (const [number, saved] of states.entries()) {
      const run = makeRun(pair);
      load(run, saved);
      // The last bits of stored weights depend on the kernels of their day.
      assertClose(weightsOf(train(run, 5)), weightsOf(unbroken), { rtol: number < 2 ? 0 : 1e-12, atol: 0 });
      assert.deepEqual(run.scheduler.stateDict(), unbroken.scheduler.stateDict());
    }
  });
}

test("every optimiser refuses the state of every other, even before its first step", () => {
  for (const [name, make] of Object.entries(OPTIMIZERS)) {
    for (const other of Object.keys(OPTIMIZERS).filter((other) => other !== name))
      assertRefusesState(make([leaf()]), throughJson(OPTIMIZERS[other]([leaf()]).stateDict()), /of the kind/);
  }
});

test("a state that names no kind is refused where its settings give it away", () => {
  for (const [at, [name]] of PAIRS.entries()) {
    const others = Object.keys(OPTIMIZERS).filter((other) => other.slice(0, 4) !== name.slice(0, 4));
    for (const other of others)
      assertRefusesState(makeRun([other, "StepLR"]).optimizer, STORED.JSON.runs[at].optimizer, /another kind/);
  }
  const sequence = STORED.JSON.runs[PAIRS.findIndex(([, name]) => name === "SequentialLR")].scheduler;
  assertRefusesState(makeRun(["SGD", "StepLR"]).scheduler, sequence, /"SequentialLR"/);
});

test("every schedule refuses the state of every other, also inside a sequence", () => {
  for (const [name, make] of Object.entries(SCHEDULES)) {
    for (const other of Object.keys(SCHEDULES).filter((other) => other !== name))
      assertRefusesState(make(sgd()), throughJson(SCHEDULES[other](sgd()).stateDict()), /of the kind/);
  }
  const optimizer = sgd();
  const stages = [SCHEDULES.LinearLR(optimizer), SCHEDULES.ExponentialLR(optimizer)];
  const saved = SCHEDULES.SequentialLR(sgd());
  ratesOver(6, saved);
  assertRefusesState(new LRScheduler.SequentialLR(optimizer, stages, [2]), saved.stateDict(), /"StepLR"/);
});

test("a kind does not depend on the name of a class, and a subclass inherits it or declares its own", () => {
  const renamed = (Class) => Object.defineProperty(class extends Class {}, "name", { value: "e" });
  const saved = new (renamed(Optim.AdamW))([leaf()], 0.5).stateDict();
  const optimizer = new Optim.AdamW([leaf()]);
  optimizer.loadStateDict(saved);
  assert.equal(optimizer.lr, 0.5);
  assertRefusesState(new (renamed(Optim.Adam))([leaf()]), saved, /"AdamW", so "Adam"/);
  class Lamb extends Optim.AdamW {
    static kind = "Lamb";
  }
  assertRefusesState(new Lamb([leaf()]), saved, /"AdamW", so "Lamb"/);
  const steps = new (renamed(LRScheduler.StepLR))(sgd(), 3).stateDict();
  assertRefusesState(new (renamed(LRScheduler.ExponentialLR))(sgd(), 0.1), steps, /"StepLR"/);
});

test("users' classes that declare no kind are told apart by their settings", () => {
  assertRefusesState(
    new Optim.BaseOptimizer([leaf()], { lr: 1, decay: 0 }),
    new Optim.BaseOptimizer([leaf()], { lr: 1 }).stateDict(),
    /lacks the setting "decay"/,
  );
  const [harmonic, other] = [SCHEDULES.Harmonic(sgd()), SCHEDULES.Harmonic(sgd())];
  other.floor = 0.1;
  assertRefusesState(harmonic, other.stateDict(), /has the setting "floor"/);
  assertRefusesState(other, harmonic.stateDict(), /lacks the setting "floor"/);
});

test("a schedule's settings come back with its state", () => {
  const changes = {
    StepLR: { stepSize: 3, gamma: 0.9 },
    MultiStepLR: { milestones: [4, 6, 6], gamma: 0.9 },
    ExponentialLR: { gamma: 0.9 },
    LinearLR: { startFactor: 0.5, endFactor: 0.75, totalIters: 7 },
    CosineAnnealingLR: { TMax: 5, etaMin: 0.125 },
    SequentialLR: { milestones: [6] },
    Harmonic: { offset: 7 },
  };
  for (const [name, change] of Object.entries(changes)) {
    const [first, resumed] = [SCHEDULES[name](sgd()), SCHEDULES[name](sgd())];
    ratesOver(2, Object.assign(first, change));
    assert.deepEqual(first.stateDict().settings, change);
    resumed.loadStateDict(throughJson(first.stateDict()));
    assert.deepEqual(ratesOver(9, resumed), ratesOver(9, first), name);
  }
  const endless = new LRScheduler.CosineAnnealingLR(sgd(), Infinity);
  endless.loadStateDict(throughJson(endless.stateDict()));
  assert.equal(endless.TMax, Infinity);
  const scheduler = SCHEDULES.StepLR(sgd());
  for (const settings of [{ stepSize: 0 }, { gamma: "1" }, { step: 1 }, { optimizer: 1 }, 5])
    assertRefusesState(scheduler, { ...scheduler.stateDict(), lastEpoch: 4, settings }, /^StepLR: /);
});

test("a group that is added under a schedule starts at the constructor's rate, also after a resume", () => {
  const first = SCHEDULES.ExponentialLR(sgd());
  ratesOver(2, first);
  const resumed = SCHEDULES.ExponentialLR(new Optim.SGD([leaf()], 7));
  resumed.optimizer.loadStateDict(first.optimizer.stateDict());
  resumed.loadStateDict(first.stateDict());
  for (const scheduler of [first, resumed]) {
    scheduler.optimizer.addParamGroup({ params: [leaf()] });
    scheduler.optimizer.addParamGroup({ params: [leaf()], lr: 4 });
    assert.deepEqual(scheduler.getLastLr(), [0.5625, 1, 4]);
    scheduler.step();
    assert.deepEqual(scheduler.getLastLr(), [0.421875, 0.75, 3]);
  }
});

test("the next schedule of a sequence starts an added group from its first rate", () => {
  const optimizer = sgd();
  const stages = [new LRScheduler.ExponentialLR(optimizer, 0.5), new LRScheduler.StepLR(optimizer, 9)];
  const scheduler = new LRScheduler.SequentialLR(optimizer, stages, [3]);
  optimizer.addParamGroup({ params: [leaf()], lr: 4 });
  ratesOver(3, scheduler);
  assert.deepEqual(scheduler.getLastLr(), [1, 4]);
});

const ARGUMENTS = {
  StepLR: [2, 0.5],
  MultiStepLR: [[2, 3, 6], 0.5],
  ExponentialLR: [0.75],
  LinearLR: [0.25, 1, 6],
  CosineAnnealingLR: [9, 0.125],
  LambdaLR: [(epoch) => 1 / (1 + epoch)],
};
const made = (name, optimizer, lastEpoch) => new LRScheduler[name](optimizer, ...ARGUMENTS[name], lastEpoch);

test("lastEpoch continues from the rate of a loaded optimiser, or from the formula on a new one", () => {
  for (const name of Object.keys(ARGUMENTS)) {
    for (const epochs of [1, 2, 3, 4]) {
      const [first, loaded] = [made(name, sgd()), sgd()];
      ratesOver(epochs, first);
      loaded.loadStateDict(first.optimizer.stateDict());
      const expected = ratesOver(6, first);
      for (const optimizer of [loaded, sgd()])
        assertClose(ratesOver(6, made(name, optimizer, epochs - 1)), expected, { rtol: 1e-12, atol: 0, label: name });
    }
  }
});

test("lastEpoch keeps a rate that was set by hand, and what another schedule has done", () => {
  const optimizer = made("ExponentialLR", sgd()).optimizer;
  optimizer.lr = 8;
  assert.deepEqual(ratesOver(2, made("ExponentialLR", optimizer, 4)), [8, 6]);
  assert.deepEqual(ratesOver(3, made("StepLR", optimizer, 3)), [2.25, 2.25, 1.125]);

  const both = (optimizer, lastEpoch) => ["ExponentialLR", "StepLR"].map((name) => made(name, optimizer, lastEpoch));
  const [first, loaded] = [both(sgd()), sgd()];
  ratesOver(3, ...first);
  loaded.loadStateDict(first[0].optimizer.stateDict());
  const expected = ratesOver(5, ...first);
  for (const optimizer of [loaded, sgd()]) assertClose(ratesOver(5, ...both(optimizer, 2)), expected, { rtol: 1e-12 });
});

const FLAGS = { maximize: false, foreach: null, capturable: false, differentiable: false };
const ADAM = { lr: 0.5, betas: [0.5, 0.75], eps: 0, weight_decay: 0.25, ...FLAGS };
const fromPyTorch = (group, state = {}) => ({ state: { 0: state }, param_groups: [{ ...group, params: [0] }] });

test("PyTorch's spellings in a loaded state take effect", () => {
  const x = leaf(4);
  const optimizer = new Optim.AdamW([x]);
  const group = { ...ADAM, amsgrad: false, decoupled_weight_decay: true, initial_lr: 2, lr_scale: 3 };
  optimizer.loadStateDict(fromPyTorch(group, { step: m.tensor(1), exp_avg: [0.5], exp_avg_sq: [0.25] }));
  x.sum().backward();
  optimizer.step();
  // The weight shrinks by an eighth, and both corrected moments are 1.
  assertClose(x, [3]);
  const settings = { lr: 0.5, betas: [0.5, 0.75], eps: 0, weightDecay: 0.25, amsgrad: false, maximize: false };
  assert.deepEqual(optimizer.stateDict().paramGroups, [{ ...settings, initialLr: 2, lr_scale: 3, params: [0] }]);
  optimizer.lr = 0.125;
  assert.equal(optimizer.paramGroups[0].lr, 0.125);

  const plain = sgd();
  plain.loadStateDict({ state: { 0: { momentum_buffer: null } }, paramGroups: [{ params: [0], weight_decay: 0.5 }] });
  assert.equal(plain.paramGroups[0].weightDecay, 0.5);
  const rms = new Optim.RMSprop([leaf()]);
  rms.loadStateDict(fromPyTorch({ alpha: 0.5 }, { step: 3, square_avg: [2] }));
  assert.deepEqual([rms.alpha, rms.stateDict().state[0].squareAvg.val()], [0.5, [2]]);
});

test("PyTorch's state of another kind is refused", () => {
  const decoupled = (flag) => fromPyTorch({ ...ADAM, amsgrad: false, decoupled_weight_decay: flag });
  assertRefusesState(new Optim.Adam([leaf()]), decoupled(true), /"AdamW", so "Adam"/);
  assertRefusesState(new Optim.AdamW([leaf()]), decoupled(false), /"Adam", so "AdamW"/);
  assertRefusesState(sgd(), decoupled(false), /has the setting "betas"/);
  // RAdam has Adam's buffers, and all its settings but this one.
  assertRefusesState(new Optim.Adam([leaf()]), fromPyTorch(ADAM), /lacks the setting "amsgrad"/);
  assertRefusesState(sgd(), fromPyTorch({ weight_decay: -1 }), /weightDecay must be/);
});

test("an assignment to a misspelt setting is an error that gives the spelling", () => {
  const optimizer = sgd();
  const [group] = optimizer.paramGroups;
  const mistakes = [
    [group, "weight_decay", "weightDecay"],
    [group, "initial_lr", "initialLr"],
    [group, "learning_rate", "lr"],
    [optimizer, "weight_decay", "weightDecay"],
    [optimizer, "learningRate", "lr"],
    [SCHEDULES.StepLR(optimizer), "step_size", "stepSize"],
    [SCHEDULES.CosineAnnealingLR(optimizer), "T_max", "TMax"],
    [SCHEDULES.SequentialLR(optimizer), "last_epoch", "lastEpoch"],
    [new catniff.StepLR(optimizer, 1), "step_size", "stepSize"],
  ];
  for (const [owner, wrong, right] of mistakes)
    assertRefuses(() => Object.assign(owner, { [wrong]: 0 }), m.ValueError, new RegExp(`"${wrong}".* ${right}$`));
  group.my_note = "kept";
  assert.equal(optimizer.stateDict().paramGroups[0].my_note, "kept");

  const params = [new catniff.Tensor([1], { requiresGrad: true })];
  assertRefuses(() => new catniff.Optim.AdamW(params, { weight_decay: 0 }), m.ValueError, /spelt weightDecay/);
  const other = new catniff.Optim.SGD(params);
  other.paramGroups[0].weight_decay = 0;
  assertRefuses(() => other.step(), m.ValueError, /spelt weightDecay/);
});

test("callbacks that return a promise are refused, and a schedule stays where it was", () => {
  const x = leaf();
  x.sum().backward();
  class Waiting extends Optim.BaseOptimizer {
    async update() {}
  }
  class Slow extends LRScheduler.BaseScheduler {
    async rateAt() {
      return 1;
    }
  }
  const late = new LRScheduler.LambdaLR(sgd(), (epoch) => (epoch === 0 ? 1 : Promise.resolve(2)));
  const calls = [
    () => new Optim.SGD([x], 1).step(async () => {}),
    () => new Waiting([x]).step(),
    () => new Slow(sgd()).step(),
    () => late.step(),
  ];
  for (const call of calls) assertRefuses(call, m.ValueError, /must be synchronous/);
  assert.deepEqual([x.item(), late.lastEpoch, late.getLastLr()], [1, 0, [1]]);
});

test("optimisers, their groups and schedules work in a reactive store", () => {
  /** As Vue does, it wraps every object that does not opt out, deeply and on each read. */
  const reactive = (value) =>
    typeof value === "object" && value !== null && !value.__v_skip
      ? new Proxy(value, { get: (...args) => reactive(Reflect.get(...args)) })
      : value;
  for (const pair of PAIRS) {
    const [plain, kept] = [makeRun(pair), makeRun(pair)];
    const store = reactive({
      optimizer: kept.optimizer,
      scheduler: kept.scheduler,
      groups: kept.optimizer.paramGroups,
    });
    const run = { model: kept.model, optimizer: store.optimizer, scheduler: store.scheduler };
    plain.optimizer.paramGroups[0].lr = store.groups[0].lr = 0.25;
    load(train(run, 2), reactive(throughJson(stateOf(run))));
    assert.deepEqual(weightsOf(train(run, 3)), weightsOf(train(plain, 5)));
  }
});
