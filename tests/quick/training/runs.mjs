// A small run of each optimiser and each schedule. `node runs.mjs FOLDER` saves them all part-way. The files in
// `stored` came from release 0.1.0, whose states have no kind and no settings of schedules; they never change.
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import * as m from "margay";

const { Optim, LRScheduler } = m;

class Signs extends Optim.BaseOptimizer {
  totals = this.stateMap("total");

  update(parameter, grad, { lr }) {
    if (!this.totals.has(parameter)) this.totals.set(parameter, m.zerosLike(parameter));
    parameter.sub_(this.totals.get(parameter).add_(grad.sign()).mul(lr));
  }
}

class Harmonic extends LRScheduler.BaseScheduler {
  offset = 2;

  constructor(optimizer) {
    super(optimizer);
    this.start();
  }

  rateAt(epoch, base) {
    return base / (epoch + this.offset);
  }
}

export const OPTIMIZERS = {
  SGD: (groups) => new Optim.SGD(groups, { lr: 0.1, momentum: 0.5 }),
  Adam: (groups) => new Optim.Adam(groups, { lr: 0.1, weightDecay: 0.25 }),
  AdamW: (groups) => new Optim.AdamW(groups, { lr: 0.1, amsgrad: true }),
  RMSprop: (groups) => new Optim.RMSprop(groups, { momentum: 0.5 }),
  Signs: (groups) => new Signs(groups, { lr: 0.01 }),
};

export const SCHEDULES = {
  StepLR: (optimizer) => new LRScheduler.StepLR(optimizer, 2, 0.5),
  MultiStepLR: (optimizer) => new LRScheduler.MultiStepLR(optimizer, [2, 5], 0.5),
  ExponentialLR: (optimizer) => new LRScheduler.ExponentialLR(optimizer, 0.75),
  LinearLR: (optimizer) => new LRScheduler.LinearLR(optimizer),
  CosineAnnealingLR: (optimizer) => new LRScheduler.CosineAnnealingLR(optimizer, 8),
  LambdaLR: (optimizer) => new LRScheduler.LambdaLR(optimizer, (epoch) => 1 / (1 + epoch)),
  SequentialLR: (optimizer) =>
    new LRScheduler.SequentialLR(optimizer, [SCHEDULES.LinearLR(optimizer), SCHEDULES.StepLR(optimizer)], [4]),
  Harmonic: (optimizer) => new Harmonic(optimizer),
};

/** Each schedule, with the optimisers in turn. */
export const PAIRS = Object.keys(SCHEDULES).map((schedule, at) => [Object.keys(OPTIMIZERS)[at % 5], schedule]);

export function makeRun([optimizerName, scheduleName]) {
  const model = new m.nn.Linear(2, 1, { dtype: "float64" });
  m.noGrad(() => model.parameters().map((parameter) => parameter.fill_(1)));
  const optimizer = OPTIMIZERS[optimizerName]([{ params: [model.weight] }, { params: [model.bias], lr: 0.05 }]);
  return { model, optimizer, scheduler: SCHEDULES[scheduleName](optimizer) };
}

export function train(run, steps) {
  for (let step = 0; step < steps; step++) {
    run.optimizer.zeroGrad();
    for (const parameter of run.model.parameters()) parameter.square().sum().backward();
    run.optimizer.step();
    run.scheduler.step();
  }
  return run;
}

export const stateOf = (run) => Object.fromEntries(Object.entries(run).map(([key, part]) => [key, part.stateDict()]));

if (process.argv[1] === fileURLToPath(import.meta.url)) {
  const runs = PAIRS.map((pair) => train(makeRun(pair), 3));
  m.save({ runs }, join(process.argv[2], "runs.safetensors"));
  writeFileSync(join(process.argv[2], "runs.json.txt"), JSON.stringify({ runs: runs.map(stateOf) }));
}
