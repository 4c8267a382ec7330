// Schedules that change the rate for `totalIters` epochs, and then leave it.

import { type Arguments, bind } from "../api/arguments.js";
import { isNumber } from "../ops/checks.js";
import { BaseScheduler, isOnSchedule, type OptimizerWithLR } from "./schedule.js";
import { LAST, requireCount, requireRange, requireSetting } from "./settings.js";

const CONSTANT = `factor?:number, totalIters:Int=5, ${LAST}` as const;

/** Scales the rate by `factor`, a third, for the first `totalIters` epochs. */
export class ConstantLR extends BaseScheduler {
  static override readonly kind: string = "ConstantLR";
  factor: number;
  totalIters: number;

  constructor(optimizer: OptimizerWithLR, ...args: Arguments<typeof CONSTANT>) {
    super(optimizer);
    const { factor = 1 / 3, totalIters, lastEpoch } = bind("ConstantLR", CONSTANT, args);
    this.factor = factor;
    this.totalIters = totalIters;
    this.start(lastEpoch);
  }

  /** @internal */
  protected override _checkSettings({ factor, totalIters }: ConstantLR): void {
    requireSetting("factor", factor, isNumber(factor) && factor >= 0 && factor <= 1, "a number from 0 to 1");
    requireCount("totalIters", totalIters, 0);
  }

  protected rateAt(epoch: number, base: number): number {
    return epoch < this.totalIters ? base * this.factor : base;
  }

  protected override nextRate(epoch: number, lr: number, base: number): number {
    if (epoch === 0) return this.rateAt(0, lr);
    if (epoch !== this.totalIters) return lr;
    return this.factor === 0 ? base : lr * (1 / this.factor);
  }

  /** @internal */
  protected override _resumedRate(epoch: number, lr: number, base: number): number {
    return isOnSchedule(lr, this.rateAt(epoch, base)) ? lr : this.nextRate(epoch, lr, base);
  }
}

const POLYNOMIAL = `totalIters:Int=5, power:number=1, ${LAST}` as const;

/** Scales the rate by `(1 - epoch / totalIters) ** power`, which is 0 from `totalIters` on. */
export class PolynomialLR extends BaseScheduler {
  static override readonly kind: string = "PolynomialLR";
  totalIters: number;
  power: number;

  constructor(optimizer: OptimizerWithLR, ...args: Arguments<typeof POLYNOMIAL>) {
    super(optimizer);
    const { totalIters, power, lastEpoch } = bind("PolynomialLR", POLYNOMIAL, args);
    this.totalIters = totalIters;
    this.power = power;
    this.start(lastEpoch);
  }

  /** @internal */
  protected override _checkSettings({ totalIters, power }: PolynomialLR): void {
    requireCount("totalIters", totalIters);
    requireRange("power", power);
  }

  private left(epoch: number): number {
    return 1 - Math.min(epoch / this.totalIters, 1);
  }

  protected rateAt(epoch: number, base: number): number {
    return base * this.left(epoch) ** this.power;
  }

  protected override nextRate(epoch: number, lr: number): number {
    return epoch === 0 || epoch > this.totalIters ? lr : lr * (this.left(epoch) / this.left(epoch - 1)) ** this.power;
  }

  /** @internal */
  protected override _resumedRate(_epoch: number, lr: number): number {
    return lr;
  }
}
