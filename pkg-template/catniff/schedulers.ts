// Schedulers. A constructor changes no rate, and the first `step()` gives the rate of epoch 0.

import { showValue, ValueError } from "../errors.js";
import { isListOf, isNumber } from "../ops/checks.js";
import { refuseOtherSpellings } from "../optim/spellings.js";
import { real } from "./creation.js";
import type { OptimizerWithLR } from "./optim.js";

export interface Scheduler {
  step(): void;
}

/** A schedule that is a formula of the starting rate and the epoch. */
export abstract class Schedule implements Scheduler {
  optimizer: OptimizerWithLR;
  lastEpoch: number;
  baseLR: number;
  baseGroupLRs: number[];

  protected constructor(optimizer: OptimizerWithLR, lastEpoch: number, settings: Record<string, number>) {
    if (!Array.isArray(optimizer?.paramGroups))
      throw new ValueError(`expected an optimiser, not ${showValue(optimizer)}`, new.target.name);
    for (const [name, value] of Object.entries({ ...settings, lastEpoch })) real(name, value, new.target.name);
    Object.assign(this, settings);
    refuseOtherSpellings(this, [...Object.keys(settings), "lastEpoch"], new.target.name);
    this.optimizer = optimizer;
    this.lastEpoch = lastEpoch;
    this.baseLR = optimizer.lr;
    this.baseGroupLRs = optimizer.paramGroups.map((group) => group.lr ?? optimizer.lr);
  }

  /** @internal */
  protected abstract _rateFrom(base: number): number;

  step(): void {
    this.lastEpoch++;
    this.optimizer.lr = this._rateFrom(this.baseLR);
    for (const [at, group] of this.optimizer.paramGroups.entries())
      group.lr = this._rateFrom(this.baseGroupLRs[at] ?? this.baseLR);
  }
}

/** Multiplies the rate by `gamma` every `stepSize` epochs. */
export class StepLR extends Schedule {
  declare stepSize: number;
  declare gamma: number;

  constructor(optimizer: OptimizerWithLR, stepSize: number, gamma = 0.1, lastEpoch = -1) {
    super(optimizer, lastEpoch, { stepSize, gamma });
  }

  /** @internal */
  protected _rateFrom(base: number): number {
    return base * this.gamma ** Math.floor(this.lastEpoch / this.stepSize);
  }
}

/** Scales the rate by a factor that goes from `startFactor` to `endFactor` in `totalIters` epochs. */
export class LinearLR extends Schedule {
  declare startFactor: number;
  declare endFactor: number;
  declare totalIters: number;

  constructor(optimizer: OptimizerWithLR, startFactor = 1 / 3, endFactor = 1, totalIters = 5, lastEpoch = -1) {
    super(optimizer, lastEpoch, { startFactor, endFactor, totalIters });
  }

  /** @internal */
  protected _rateFrom(base: number): number {
    const progress = this.lastEpoch >= this.totalIters ? 1 : this.lastEpoch / this.totalIters;
    return base * (this.startFactor + (this.endFactor - this.startFactor) * progress);
  }
}

/** Follows a cosine down to `etaMin` at epoch `TMax`, and up again after it. */
export class CosineAnnealingLR extends Schedule {
  declare TMax: number;
  declare etaMin: number;

  constructor(optimizer: OptimizerWithLR, TMax: number, etaMin = 0, lastEpoch = -1) {
    super(optimizer, lastEpoch, { TMax, etaMin });
  }

  /** @internal */
  protected _rateFrom(base: number): number {
    return this.etaMin + ((base - this.etaMin) * (1 + Math.cos((Math.PI * this.lastEpoch) / this.TMax))) / 2;
  }
}

/** Steps each scheduler until its milestone, and the last one from then on. */
export class SequentialLR implements Scheduler {
  optimizer: OptimizerWithLR;
  schedulers: Scheduler[];
  milestones: number[];
  lastEpoch: number;

  constructor(optimizer: OptimizerWithLR, schedulers: Scheduler[], milestones: number[], lastEpoch = -1) {
    if (!isListOf(schedulers, (one?: Scheduler) => typeof one?.step === "function") || schedulers.length === 0)
      throw new ValueError(`expected an array of schedulers, not ${showValue(schedulers)}`, "SequentialLR");
    if (!isListOf(milestones, isNumber))
      throw new ValueError(`expected an array of milestones, not ${showValue(milestones)}`, "SequentialLR");
    this.optimizer = optimizer;
    this.schedulers = schedulers;
    this.milestones = milestones;
    this.lastEpoch = real("lastEpoch", lastEpoch, "SequentialLR");
  }

  step(): void {
    this.lastEpoch++;
    const current = this.milestones.findIndex((milestone) => this.lastEpoch < milestone);
    (this.schedulers[current] ?? this.schedulers[this.schedulers.length - 1]).step();
  }
}
