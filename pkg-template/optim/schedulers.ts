// `margay.LRScheduler`: the learning-rate schedules, with PyTorch's formulas.

import { type Arguments, bind } from "../api/arguments.js";
import { showValue } from "../errors.js";
import { isListOf, isNumber } from "../ops/checks.js";
import { synchronous } from "../runtime/synchronous.js";
import { BaseScheduler, isOnSchedule, type OptimizerWithLR, type SchedulerState } from "./schedule.js";
import { LAST, requireMilestones, requireNumbers } from "./settings.js";

export { ChainedScheduler, SequentialLR } from "./combined-schedules.js";
export { CosineAnnealingWarmRestarts, CyclicLR, OneCycleLR } from "./cyclic-schedules.js";
export { ConstantLR, PolynomialLR } from "./finite-schedules.js";
export { ReduceLROnPlateau } from "./plateau.js";
export { BaseScheduler, type OptimizerWithLR, type SchedulerState };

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
