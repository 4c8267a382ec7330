// `margay.LRScheduler`: the learning-rate schedules, with PyTorch's formulas.

import { type Arguments, bind } from "../api/arguments.js";
import { showValue, ValueError } from "../errors.js";
import { isListOf, isNumber } from "../ops/checks.js";
import { synchronous } from "../runtime/synchronous.js";
import { BaseScheduler, type OptimizerWithLR, type SchedulerState } from "./schedule.js";
import { refuseOtherSpellings } from "./spellings.js";

export { BaseScheduler, type OptimizerWithLR, type SchedulerState };

/**
 * Whether a rate is the one that a schedule's formula gives, but for rounding. A rate that was saved just after a drop
 * is, and must not drop again when the run resumes, as it does in PyTorch.
 */
const isOnSchedule = (lr: number, expected: number): boolean => Math.abs(lr - expected) <= 1e-9 * expected;

/** A constructor's arguments are checked by their declared types. Settings that come from a saved state are not. */
function requireNumbers(settings: Record<string, unknown>): void {
  for (const [name, value] of Object.entries(settings)) {
    if (!isNumber(value)) throw new ValueError(`${name} must be a number, not ${showValue(value)}`);
  }
}

function requireMilestones(milestones: unknown): void {
  if (!isListOf(milestones, isNumber))
    throw new ValueError(`milestones must be an array of numbers, not ${showValue(milestones)}`);
}

const LAST = "lastEpoch:Int=-1";
const STEP = `stepSize:Int, gamma:number=0.1, ${LAST}` as const;

/** Multiplies the rate by `gamma` every `stepSize` epochs. */
export class StepLR extends BaseScheduler {
  static override readonly kind: string = "StepLR";
  stepSize: number;
  gamma: number;

  constructor(optimizer: OptimizerWithLR, ...args: Arguments<typeof STEP>) {
    super(optimizer);
    const { stepSize, gamma, lastEpoch } = bind("StepLR", STEP, args);
    this.stepSize = stepSize;
    this.gamma = gamma;
    this.start(lastEpoch);
  }

  /** @internal */
  protected override _checkSettings({ stepSize, gamma }: StepLR): void {
    requireNumbers({ stepSize, gamma });
    if (stepSize < 1) this._refuse(`stepSize must be positive, not ${stepSize}`);
  }

  protected rateAt(epoch: number, base: number): number {
    return base * this.gamma ** Math.floor(epoch / this.stepSize);
  }

  protected override nextRate(epoch: number, lr: number): number {
    return epoch > 0 && epoch % this.stepSize === 0 ? lr * this.gamma : lr;
  }

  /** @internal */
  protected override _resumedRate(epoch: number, lr: number, base: number): number {
    return isOnSchedule(lr, this.rateAt(epoch, base)) ? lr : this.nextRate(epoch, lr);
  }
}

const MULTI_STEP = `milestones:Dims, gamma:number=0.1, ${LAST}` as const;

/** Multiplies the rate by `gamma` at each of the epochs `milestones`. */
export class MultiStepLR extends BaseScheduler {
  static override readonly kind: string = "MultiStepLR";
  milestones: readonly number[];
  gamma: number;

  constructor(optimizer: OptimizerWithLR, ...args: Arguments<typeof MULTI_STEP>) {
    super(optimizer);
    const { milestones, gamma, lastEpoch } = bind("MultiStepLR", MULTI_STEP, args);
    this.milestones = [milestones].flat();
    this.gamma = gamma;
    this.start(lastEpoch);
  }

  /** @internal */
  protected override _checkSettings({ milestones, gamma }: MultiStepLR): void {
    requireMilestones(milestones);
    requireNumbers({ gamma });
  }

  protected rateAt(epoch: number, base: number): number {
    return base * this.gamma ** this.milestones.filter((milestone) => milestone <= epoch).length;
  }

  protected override nextRate(epoch: number, lr: number): number {
    return lr * this.gamma ** this.milestones.filter((milestone) => milestone === epoch).length;
  }

  /** @internal */
  protected override _resumedRate(epoch: number, lr: number, base: number): number {
    return isOnSchedule(lr, this.rateAt(epoch, base)) ? lr : this.nextRate(epoch, lr);
  }
}

const EXPONENTIAL = `gamma:number, ${LAST}` as const;

/** Multiplies the rate by `gamma` every epoch. */
export class ExponentialLR extends BaseScheduler {
  static override readonly kind: string = "ExponentialLR";
  gamma: number;

  constructor(optimizer: OptimizerWithLR, ...args: Arguments<typeof EXPONENTIAL>) {
    super(optimizer);
    const { gamma, lastEpoch } = bind("ExponentialLR", EXPONENTIAL, args);
    this.gamma = gamma;
    this.start(lastEpoch);
  }

  /** @internal */
  protected override _checkSettings({ gamma }: ExponentialLR): void {
    requireNumbers({ gamma });
  }

  protected rateAt(epoch: number, base: number): number {
    return base * this.gamma ** epoch;
  }

  protected override nextRate(epoch: number, lr: number): number {
    return epoch === 0 ? lr : lr * this.gamma;
  }

  /** @internal */
  protected override _resumedRate(_epoch: number, lr: number): number {
    return lr;
  }
}

const LINEAR = `startFactor?:number, endFactor:number=1, totalIters:Int=5, ${LAST}` as const;

/** Scales the rate by a factor that goes evenly from `startFactor`, a third, to `endFactor` over `totalIters` epochs. */
export class LinearLR extends BaseScheduler {
  static override readonly kind: string = "LinearLR";
  startFactor: number;
  endFactor: number;
  totalIters: number;

  constructor(optimizer: OptimizerWithLR, ...args: Arguments<typeof LINEAR>) {
    super(optimizer);
    const { startFactor = 1 / 3, endFactor, totalIters, lastEpoch } = bind("LinearLR", LINEAR, args);
    this.startFactor = startFactor;
    this.endFactor = endFactor;
    this.totalIters = totalIters;
    this.start(lastEpoch);
  }

  /** @internal */
  protected override _checkSettings({ startFactor, endFactor, totalIters }: LinearLR): void {
    requireNumbers({ startFactor, endFactor, totalIters });
    if (!(startFactor > 0 && startFactor <= 1)) this._refuse(`startFactor must be in (0, 1], not ${startFactor}`);
    if (!(endFactor >= 0 && endFactor <= 1)) this._refuse(`endFactor must be in [0, 1], not ${endFactor}`);
    if (totalIters < 1) this._refuse(`totalIters must be positive, not ${totalIters}`);
  }

  protected rateAt(epoch: number, base: number): number {
    const progress = Math.min(epoch / this.totalIters, 1);
    return base * (this.startFactor * (1 - progress) + this.endFactor * progress);
  }

  protected override nextRate(epoch: number, lr: number): number {
    if (epoch > this.totalIters) return lr;
    return epoch === 0 ? this.rateAt(0, lr) : this.rateAt(epoch, lr) / this.rateAt(epoch - 1, 1);
  }

  /** @internal */
  protected override _resumedRate(_epoch: number, lr: number): number {
    return lr;
  }
}

const COSINE = `TMax:number, etaMin:number=0, ${LAST}` as const;

/** Lowers the rate to `etaMin` along half a cosine of `TMax` epochs. After that it rises again. */
export class CosineAnnealingLR extends BaseScheduler {
  static override readonly kind: string = "CosineAnnealingLR";
  TMax: number;
  etaMin: number;

  constructor(optimizer: OptimizerWithLR, ...args: Arguments<typeof COSINE>) {
    super(optimizer);
    const { TMax, etaMin, lastEpoch } = bind("CosineAnnealingLR", COSINE, args);
    this.TMax = TMax;
    this.etaMin = etaMin;
    this.start(lastEpoch);
  }

  /** @internal */
  protected override _checkSettings({ TMax, etaMin }: CosineAnnealingLR): void {
    requireNumbers({ TMax, etaMin });
    if (!(TMax > 0)) this._refuse(`TMax must be positive, not ${TMax}`);
  }

  private height(epoch: number): number {
    return (1 + Math.cos((Math.PI * epoch) / this.TMax)) / 2;
  }

  protected rateAt(epoch: number, base: number): number {
    return this.etaMin + (base - this.etaMin) * this.height(epoch);
  }

  protected override nextRate(epoch: number, lr: number, base: number): number {
    if (epoch === 0) return lr;
    const before = this.height(epoch - 1);
    // At the foot of the curve no ratio leads on.
    if (before === 0) return lr + (base - this.etaMin) * this.height(epoch);
    return this.etaMin + ((lr - this.etaMin) * this.height(epoch)) / before;
  }

  /** @internal */
  protected override _resumedRate(_epoch: number, lr: number): number {
    return lr;
  }
}

type Factor = (epoch: number) => number;

/** The first rate times a function of the epoch; there may be one function for each group. */
export class LambdaLR extends BaseScheduler {
  static override readonly kind: string = "LambdaLR";
  lrLambda: Factor | readonly Factor[];

  constructor(optimizer: OptimizerWithLR, lrLambda: Factor | readonly Factor[], ...args: Arguments<typeof LAST>) {
    super(optimizer);
    const groups = optimizer.paramGroups.length;
    const fits = Array.isArray(lrLambda) ? lrLambda.length === groups : true;
    if (!fits || !isListOf(Array.isArray(lrLambda) ? lrLambda : [lrLambda], (factor) => typeof factor === "function")) {
      this._refuse(`lrLambda must be a function, or ${groups} of them, not ${showValue(lrLambda)}`);
    }
    this.lrLambda = lrLambda;
    this.start(bind("LambdaLR", LAST, args).lastEpoch);
  }

  protected rateAt(epoch: number, base: number, group: number): number {
    const factor = (typeof this.lrLambda === "function" ? this.lrLambda : this.lrLambda[group])?.(epoch);
    synchronous(factor, "LambdaLR");
    return isNumber(factor) ? base * factor : this._refuse(`lrLambda gave ${showValue(factor)}, not a number`);
  }
}

const SEQUENTIAL = `milestones:Dims, ${LAST}` as const;

/** Follows each of `schedulers` in turn. At each of the epochs `milestones` the next begins, from its own epoch 0. */
export class SequentialLR extends BaseScheduler {
  static override readonly kind: string = "SequentialLR";
  readonly schedulers: readonly BaseScheduler[];
  readonly milestones: readonly number[];

  constructor(optimizer: OptimizerWithLR, schedulers: readonly BaseScheduler[], ...args: Arguments<typeof SEQUENTIAL>) {
    super(optimizer);
    const { milestones, lastEpoch } = bind("SequentialLR", SEQUENTIAL, args);
    this.milestones = [milestones].flat();
    if (!isListOf(schedulers, (one: unknown) => one instanceof BaseScheduler && one.optimizer === optimizer)) {
      this._refuse("expected an array of schedulers of the same optimiser");
    }
    this.schedulers = [...schedulers];
    this._checkSettings(this);
    refuseOtherSpellings(this, ["lastEpoch"], "SequentialLR");
    this._seek(lastEpoch + 1);
  }

  /** @internal */
  protected override _checkSettings({ milestones }: SequentialLR): void {
    requireMilestones(milestones);
    if (milestones.length !== this.schedulers.length - 1) {
      this._refuse(`${this.schedulers.length} schedulers need one milestone fewer, not ${milestones.length}`);
    }
  }

  /** The scheduler that has an epoch, and which of its own epochs that is. */
  private turnOf(epoch: number): [BaseScheduler, number] {
    const turn = this.milestones.filter((milestone) => milestone <= epoch).length;
    return [this.schedulers[turn], epoch - (this.milestones[turn - 1] ?? 0)];
  }

  protected rateAt(epoch: number, base: number, group: number): number {
    const [scheduler, own] = this.turnOf(epoch);
    return (scheduler as SequentialLR).rateAt(own, base, group);
  }

  /** @internal */
  override _seek(epoch: number): void {
    const [scheduler, own] = this.turnOf(epoch);
    this.lastEpoch = epoch;
    scheduler._seek(own);
  }

  override step(...none: []): void {
    this._requireNone(none);
    const [scheduler, own] = this.turnOf(this.lastEpoch + 1);
    if (own === 0) scheduler._seek(0);
    else scheduler.step();
    this._setEpoch(this.lastEpoch + 1);
  }

  override stateDict(): SchedulerState {
    return { ...super.stateDict(), schedulers: this.schedulers.map((scheduler) => scheduler.stateDict()) };
  }

  override loadStateDict(state: SchedulerState): void {
    const load = (state: SchedulerState): void => {
      super.loadStateDict(state);
      const states = state.schedulers;
      if (states?.length !== this.schedulers.length)
        this._refuse(`expected the state of ${this.schedulers.length} schedulers`);
      for (const [at, scheduler] of this.schedulers.entries()) scheduler.loadStateDict(states[at]);
    };
    const before = this.stateDict();
    try {
      load(state);
    } catch (error) {
      load(before);
      throw error;
    }
  }
}
