// Learning-rate schedules. As in PyTorch, the constructor sets the rate of epoch 0, and `step` changes the rate that it
// finds, so two schedulers on one optimiser combine and a rate that was set by hand persists.

import { isListOf, isNumber } from "../api/checks.js";
import { showValue, ValueError } from "../errors.js";
import { repeated, tracing } from "../graph/state.js";
import { type Arguments, bind } from "../nn/arguments.js";

interface Rated {
  lr?: number;
  /** The rate before any schedule. */
  initialLr?: number;
}

/** What a schedule acts on. A group without a rate follows the optimiser's. */
export interface OptimizerWithLR {
  lr: number;
  readonly paramGroups: readonly object[];
}

export interface SchedulerState {
  lastEpoch: number;
  /** Before the schedule, and now: the optimiser's own rate, then each group's. */
  baseLrs: number[];
  lrs: number[];
  /** The states of the schedulers of a `SequentialLR`. */
  schedulers?: SchedulerState[];
}

/** The base of schedules. Extend it with `rateAt`, and end the constructor with `start`. */
export abstract class BaseScheduler {
  readonly optimizer: OptimizerWithLR;
  /** The epoch whose rate is set. */
  lastEpoch = -1;
  private bases: number[];

  constructor(optimizer: OptimizerWithLR) {
    if (typeof optimizer?.lr !== "number" || !Array.isArray(optimizer.paramGroups)) {
      this._refuse(`expected an optimiser with an lr, not ${showValue(optimizer)}`);
    }
    tracing.current?.spend();
    this.optimizer = optimizer;
    const rates = this.rates();
    for (const [at, holder] of this.holders().entries()) holder.initialLr ??= rates[at];
    this.bases = this.holders().map(({ initialLr }) => initialLr as number);
  }

  /** @internal */
  protected _refuse(message: string): never {
    throw new ValueError(message, this.constructor.name);
  }

  /** @internal */
  protected _requireNone(args: readonly unknown[]): void {
    if (args.length > 0) this._refuse("step takes no argument; to start at an epoch, construct it with lastEpoch");
  }

  private holders(): Rated[] {
    return [this.optimizer, ...this.optimizer.paramGroups];
  }

  private rates(): number[] {
    const rates = this.holders().map(({ lr }) => lr ?? this.optimizer.lr);
    return isListOf(rates, isNumber) ? rates : this._refuse("the optimiser's lr is not a number");
  }

  /** A group that agrees with the optimiser goes on following it. */
  private setRates(rates: readonly number[]): void {
    for (const [at, holder] of this.holders().entries()) {
      if ((holder.lr ?? this.optimizer.lr) !== rates[at]) holder.lr = rates[at];
    }
  }

  private change(rule: (lr: number, base: number, group: number) => number): void {
    // A group that was added after the schedule began starts from the rate that it has.
    const rates = this.rates();
    this.bases.push(...rates.slice(this.bases.length));
    this.setRates(rates.map((lr, at) => rule(lr, this.bases[at], Math.max(at - 1, 0))));
  }

  /** The rate at an epoch, for a group whose rate was `base` before the schedule. */
  protected abstract rateAt(epoch: number, base: number, group: number): number;

  /** The rate at an epoch, from the rate `lr` that is set. */
  protected nextRate(epoch: number, _lr: number, base: number, group: number): number {
    return this.rateAt(epoch, base, group);
  }

  /** Sets the rate of the epoch after `lastEpoch`. */
  protected start(lastEpoch = -1): void {
    if (lastEpoch === -1) this.step();
    else this._seek(lastEpoch + 1);
  }

  /** @internal Goes to an epoch, whatever the rates are. */
  _seek(epoch: number): void {
    this.lastEpoch = epoch;
    this.change((_, base, group) => this.rateAt(epoch, base, group));
  }

  /** Goes to the next epoch. Call it after the optimiser's `step`. */
  step(...none: []): void {
    this._requireNone(none);
    repeated(() => {
      const epoch = ++this.lastEpoch;
      this.change((lr, base, group) => this.nextRate(epoch, lr, base, group));
    });
  }

  /** Each group's rate. */
  getLastLr(): number[] {
    return this.rates().slice(1);
  }

  /** Where the schedule stands, as plain data. */
  stateDict(): SchedulerState {
    return { lastEpoch: this.lastEpoch, baseLrs: [...this.bases], lrs: this.rates() };
  }

  /** Continues from the state of a scheduler that was made with the same arguments, and sets the rates. */
  loadStateDict(state: SchedulerState): void {
    const groups = this.optimizer.paramGroups.length;
    const hasRates = [state?.lrs, state?.baseLrs].every((rates) => isListOf(rates, isNumber));
    if (!hasRates || !Number.isInteger(state.lastEpoch) || state.lrs.length !== groups + 1) {
      this._refuse(`expected the state of a scheduler over ${groups} parameter groups`);
    }
    this.lastEpoch = state.lastEpoch;
    this.bases = [...state.baseLrs];
    this.setRates(state.lrs);
  }
}

const LAST = "lastEpoch:Int=-1";
const STEP = `stepSize:Int, gamma:number=0.1, ${LAST}` as const;

/** Multiplies the rate by `gamma` every `stepSize` epochs. */
export class StepLR extends BaseScheduler {
  stepSize: number;
  gamma: number;

  constructor(optimizer: OptimizerWithLR, ...args: Arguments<typeof STEP>) {
    super(optimizer);
    const { stepSize, gamma, lastEpoch } = bind("StepLR", STEP, args);
    if (stepSize < 1) this._refuse(`stepSize must be positive, not ${stepSize}`);
    this.stepSize = stepSize;
    this.gamma = gamma;
    this.start(lastEpoch);
  }

  protected rateAt(epoch: number, base: number): number {
    return base * this.gamma ** Math.floor(epoch / this.stepSize);
  }

  protected override nextRate(epoch: number, lr: number): number {
    return epoch > 0 && epoch % this.stepSize === 0 ? lr * this.gamma : lr;
  }
}

const MULTI_STEP = `milestones:Dims, gamma:number=0.1, ${LAST}` as const;

/** Multiplies the rate by `gamma` at each of the epochs `milestones`. */
export class MultiStepLR extends BaseScheduler {
  milestones: readonly number[];
  gamma: number;

  constructor(optimizer: OptimizerWithLR, ...args: Arguments<typeof MULTI_STEP>) {
    super(optimizer);
    const { milestones, gamma, lastEpoch } = bind("MultiStepLR", MULTI_STEP, args);
    this.milestones = [milestones].flat();
    this.gamma = gamma;
    this.start(lastEpoch);
  }

  protected rateAt(epoch: number, base: number): number {
    return base * this.gamma ** this.milestones.filter((milestone) => milestone <= epoch).length;
  }

  protected override nextRate(epoch: number, lr: number): number {
    return lr * this.gamma ** this.milestones.filter((milestone) => milestone === epoch).length;
  }
}

const EXPONENTIAL = `gamma:number, ${LAST}` as const;

/** Multiplies the rate by `gamma` every epoch. */
export class ExponentialLR extends BaseScheduler {
  gamma: number;

  constructor(optimizer: OptimizerWithLR, ...args: Arguments<typeof EXPONENTIAL>) {
    super(optimizer);
    const { gamma, lastEpoch } = bind("ExponentialLR", EXPONENTIAL, args);
    this.gamma = gamma;
    this.start(lastEpoch);
  }

  protected rateAt(epoch: number, base: number): number {
    return base * this.gamma ** epoch;
  }

  protected override nextRate(epoch: number, lr: number): number {
    return epoch === 0 ? lr : lr * this.gamma;
  }
}

const LINEAR = `startFactor?:number, endFactor:number=1, totalIters:Int=5, ${LAST}` as const;

/** Scales the rate by a factor that goes evenly from `startFactor`, a third, to `endFactor` over `totalIters` epochs. */
export class LinearLR extends BaseScheduler {
  startFactor: number;
  endFactor: number;
  totalIters: number;

  constructor(optimizer: OptimizerWithLR, ...args: Arguments<typeof LINEAR>) {
    super(optimizer);
    const { startFactor = 1 / 3, endFactor, totalIters, lastEpoch } = bind("LinearLR", LINEAR, args);
    if (!(startFactor > 0 && startFactor <= 1)) this._refuse(`startFactor must be in (0, 1], not ${startFactor}`);
    if (!(endFactor >= 0 && endFactor <= 1)) this._refuse(`endFactor must be in [0, 1], not ${endFactor}`);
    if (totalIters < 1) this._refuse(`totalIters must be positive, not ${totalIters}`);
    this.startFactor = startFactor;
    this.endFactor = endFactor;
    this.totalIters = totalIters;
    this.start(lastEpoch);
  }

  protected rateAt(epoch: number, base: number): number {
    const progress = Math.min(epoch / this.totalIters, 1);
    return base * (this.startFactor * (1 - progress) + this.endFactor * progress);
  }

  protected override nextRate(epoch: number, lr: number): number {
    if (epoch > this.totalIters) return lr;
    return epoch === 0 ? this.rateAt(0, lr) : this.rateAt(epoch, lr) / this.rateAt(epoch - 1, 1);
  }
}

const COSINE = `TMax:number, etaMin:number=0, ${LAST}` as const;

/** Lowers the rate to `etaMin` along half a cosine of `TMax` epochs. After that it rises again. */
export class CosineAnnealingLR extends BaseScheduler {
  TMax: number;
  etaMin: number;

  constructor(optimizer: OptimizerWithLR, ...args: Arguments<typeof COSINE>) {
    super(optimizer);
    const { TMax, etaMin, lastEpoch } = bind("CosineAnnealingLR", COSINE, args);
    if (!(TMax > 0)) this._refuse(`TMax must be positive, not ${TMax}`);
    this.TMax = TMax;
    this.etaMin = etaMin;
    this.start(lastEpoch);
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
}

type Factor = (epoch: number) => number;

/** The first rate times a function of the epoch; there may be one function for each group. */
export class LambdaLR extends BaseScheduler {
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
    return isNumber(factor) ? base * factor : this._refuse(`lrLambda gave ${showValue(factor)}, not a number`);
  }
}

const SEQUENTIAL = `milestones:Dims, ${LAST}` as const;

/** Follows each of `schedulers` in turn. At each of the epochs `milestones` the next begins, from its own epoch 0. */
export class SequentialLR extends BaseScheduler {
  readonly schedulers: readonly BaseScheduler[];
  readonly milestones: readonly number[];

  constructor(optimizer: OptimizerWithLR, schedulers: readonly BaseScheduler[], ...args: Arguments<typeof SEQUENTIAL>) {
    super(optimizer);
    const { milestones, lastEpoch } = bind("SequentialLR", SEQUENTIAL, args);
    this.milestones = [milestones].flat();
    if (!isListOf(schedulers, (one: unknown) => one instanceof BaseScheduler && one.optimizer === optimizer)) {
      this._refuse("expected an array of schedulers of the same optimiser");
    }
    if (this.milestones.length !== schedulers.length - 1) {
      this._refuse(`${schedulers.length} schedulers need one milestone fewer, not ${this.milestones.length}`);
    }
    this.schedulers = [...schedulers];
    this._seek(lastEpoch + 1);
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
    repeated(() => {
      const [scheduler, own] = this.turnOf(++this.lastEpoch);
      if (own === 0) scheduler._seek(0);
      else scheduler.step();
    });
  }

  override stateDict(): SchedulerState {
    return { ...super.stateDict(), schedulers: this.schedulers.map((scheduler) => scheduler.stateDict()) };
  }

  override loadStateDict(state: SchedulerState): void {
    const states = state?.schedulers;
    if (states?.length !== this.schedulers.length)
      this._refuse(`expected the state of ${this.schedulers.length} schedulers`);
    super.loadStateDict(state);
    for (const [at, scheduler] of this.schedulers.entries()) scheduler.loadStateDict(states[at]);
  }
}
