import { type Arguments, bind } from "../api/arguments.js";
import { named, showValue } from "../errors.js";
import { isNumber } from "../ops/checks.js";
import { item } from "../ops/read.js";
import { Tensor } from "../tensor/tensor.js";
import { BaseScheduler, type OptimizerWithLR } from "./schedule.js";
import { requireChoice, requireCount, requireNumbers, requireRange } from "./settings.js";

const PLATEAU =
  'mode:"min"|"max"="min", factor:number=0.1, patience:Int=10, threshold:number=1e-4, thresholdMode:"rel"|"abs"="rel", cooldown:Int=0, minLr:number|number[]=0, eps:number=1e-8';

/** Multiplies the rate by `factor` once a metric has not improved for more than `patience` epochs. */
export class ReduceLROnPlateau extends BaseScheduler<[metrics: number | Tensor]> {
  static override readonly kind: string = "ReduceLROnPlateau";
  /** Whether a lower or a higher metric is better. */
  declare mode: "min" | "max";
  declare factor: number;
  declare patience: number;
  /** What counts as an improvement: this share of the best, or with the mode `"abs"` this amount. */
  declare threshold: number;
  declare thresholdMode: "rel" | "abs";
  /** The epochs after a reduction in which none counts as bad. */
  declare cooldown: number;
  declare minLr: number | readonly number[];
  /** A smaller reduction is not made. */
  declare eps: number;
  /** The best metric so far; `null` before the first. */
  best: number | null = null;
  numBadEpochs = 0;
  cooldownCounter = 0;

  constructor(optimizer: OptimizerWithLR, ...args: Arguments<typeof PLATEAU>) {
    super(optimizer);
    Object.assign(this, bind("ReduceLROnPlateau", PLATEAU, args));
    this.start();
  }

  /** @internal */
  protected override _checkSettings(settings: ReduceLROnPlateau): void {
    const { best, numBadEpochs, cooldownCounter } = settings;
    requireChoice("mode", settings.mode, ["min", "max"]);
    requireRange("factor", settings.factor, 1);
    requireCount("patience", settings.patience, 0);
    requireRange("threshold", settings.threshold);
    requireChoice("thresholdMode", settings.thresholdMode, ["rel", "abs"]);
    requireCount("cooldown", settings.cooldown, 0);
    this._requirePerGroup("minLr", settings.minLr);
    requireRange("eps", settings.eps);
    requireNumbers({ best: best ?? 0, numBadEpochs, cooldownCounter });
  }

  /** @internal */
  protected override _begin(): void {
    this._advance();
  }

  private isBetter(metric: number): boolean {
    const sign = this.mode === "min" ? -1 : 1;
    if (this.best === null) return sign * metric > -Infinity;
    const bar =
      this.thresholdMode === "rel" ? this.best * (1 + sign * this.threshold) : this.best + sign * this.threshold;
    return sign * metric > sign * bar;
  }

  protected rateAt(_epoch: number, base: number): number {
    return base;
  }

  protected override nextRate(_epoch: number, lr: number, _base: number, group: number): number {
    if (this.numBadEpochs <= this.patience) return lr;
    const reduced = Math.max(lr * this.factor, this._ofGroup(this.minLr, group));
    return lr - reduced > this.eps ? reduced : lr;
  }

  /** Ends an epoch that reached `metrics`, such as a validation loss. */
  override step(metrics: number | Tensor): void {
    const metric = metrics instanceof Tensor ? named(this.constructor.name, () => Number(item(metrics))) : metrics;
    if (!isNumber(metric)) this._refuse(`step needs the metric to watch, not ${showValue(metrics)}`);
    const isBetter = this.isBetter(metric);
    this._setFields({
      best: isBetter ? metric : this.best,
      numBadEpochs: isBetter || this.cooldownCounter > 0 ? 0 : this.numBadEpochs + 1,
      cooldownCounter: Math.max(this.cooldownCounter - 1, 0),
    });
    this._advance();
    if (this.numBadEpochs > this.patience) this._setFields({ numBadEpochs: 0, cooldownCounter: this.cooldown });
  }
}
