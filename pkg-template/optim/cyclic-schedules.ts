// Schedules whose rate rises as well as falls.

import { type Arguments, bind } from "../api/arguments.js";
import { showValue } from "../errors.js";
import { isNumber } from "../ops/checks.js";
import { synchronous } from "../runtime/synchronous.js";
import { BaseScheduler, type OptimizerWithLR } from "./schedule.js";
import { LAST, requireChoice, requireCount, requireRange, requireSetting } from "./settings.js";

/** One value for all groups, or one for each. */
type PerGroup = number | readonly number[];

const requirePositive = (name: string, value: number): void =>
  requireSetting(name, value, Number.isFinite(value) && value > 0, "a positive number");

/** From `start` to `end` along half a cosine, as `progress` goes from 0 to 1. */
const alongCosine = (start: number, end: number, progress: number): number =>
  end + ((start - end) / 2) * (Math.cos(Math.PI * progress) + 1);

const RESTARTS = `T0:Int, TMult:Int=1, etaMin:number=0, ${LAST}` as const;

/** Lowers the rate to `etaMin` along half a cosine of `T0` epochs, and starts again, each time for `TMult` times as long. */
export class CosineAnnealingWarmRestarts extends BaseScheduler<[epoch?: number]> {
  static override readonly kind: string = "CosineAnnealingWarmRestarts";
  declare T0: number;
  declare TMult: number;
  declare etaMin: number;
  /** How far past `lastEpoch` it is, once `step` has been given an epoch with a fraction. */
  private fraction = 0;

  constructor(optimizer: OptimizerWithLR, ...args: Arguments<typeof RESTARTS>) {
    super(optimizer);
    const { lastEpoch, ...settings } = bind("CosineAnnealingWarmRestarts", RESTARTS, args);
    Object.assign(this, settings);
    this.start(lastEpoch);
  }

  /** @internal */
  protected override _checkSettings({ T0, TMult, etaMin, fraction }: CosineAnnealingWarmRestarts): void {
    requireCount("T0", T0);
    requireCount("TMult", TMult);
    requireRange("etaMin", etaMin);
    requireRange("fraction", fraction, 1);
  }

  protected rateAt(epoch: number, base: number): number {
    let [length, into] = [this.T0, this.TMult === 1 ? epoch % this.T0 : epoch];
    for (; into >= length; length *= this.TMult) into -= length;
    return alongCosine(base, this.etaMin, (into + this.fraction) / length);
  }

  /** Goes to the next epoch, or to `epoch`, which may have a fraction, such as `epoch + batch / loader.length`. */
  override step(epoch?: number): void {
    if (epoch === undefined) {
      this._advance();
      return;
    }
    if (!Number.isFinite(epoch) || epoch < 0) this._refuse(`epoch must be a number from 0 up, not ${showValue(epoch)}`);
    this._setFields({ fraction: epoch % 1 });
    this._advance(Math.floor(epoch));
  }
}

interface Moving {
  momentum?: number;
  betas?: readonly number[];
}

/** A schedule that moves the momentum, or Adam's `betas[0]`, against the rate. Step it after each batch. */
export abstract class MomentumCycle extends BaseScheduler {
  declare maxLr: PerGroup;
  declare cycleMomentum: boolean;
  /** The momentum at the highest rate, and at the lowest. */
  declare baseMomentum: PerGroup;
  declare maxMomentum: PerGroup;

  /** @internal */
  protected abstract _momentumAt(step: number, base: number, max: number): number;

  /** @internal */
  protected override _checkSettings({ maxLr, cycleMomentum, baseMomentum, maxMomentum }: MomentumCycle): void {
    for (const [name, value] of Object.entries({ maxLr, baseMomentum, maxMomentum }))
      this._requirePerGroup(name, value);
    const { momentum, betas } = this.optimizer as Moving;
    if (cycleMomentum && momentum === undefined && betas === undefined)
      this._refuse("the optimiser has neither momentum nor betas; pass { cycleMomentum: false }");
  }

  /** @internal A group that agrees with the optimiser goes on following it. */
  protected override _setOthers(step: number): void {
    if (!this.cycleMomentum) return;
    for (const [at, holder] of ([this.optimizer, ...this.optimizer.paramGroups] as Moving[]).entries()) {
      const [base, max] = [this.baseMomentum, this.maxMomentum].map((value) =>
        this._ofGroup(value, Math.max(at - 1, 0)),
      );
      const momentum = this._momentumAt(step, base, max);
      if ((holder.betas?.[0] ?? holder.momentum) === momentum) continue;
      if (holder.betas === undefined) holder.momentum = momentum;
      else holder.betas = [momentum, ...holder.betas.slice(1)];
    }
  }
}

const CYCLIC =
  `baseLr:number|number[], maxLr:number|number[], stepSizeUp:number=2000, stepSizeDown?:number, mode:"triangular"|"triangular2"|"exp_range"="triangular", gamma:number=1, scaleFn?:function(number), scaleMode:"cycle"|"iterations"="cycle", cycleMomentum:boolean=true, baseMomentum:number|number[]=0.8, maxMomentum:number|number[]=0.9, ${LAST}` as const;

/** Takes the rate evenly from `baseLr` up to `maxLr` and back, again and again. */
export class CyclicLR extends MomentumCycle {
  static override readonly kind: string = "CyclicLR";
  declare baseLr: PerGroup;
  declare stepSizeUp: number;
  declare stepSizeDown: number;
  /** `"triangular2"` halves each cycle's height, and `"exp_range"` scales it by `gamma` at each step. */
  declare mode: "triangular" | "triangular2" | "exp_range";
  declare gamma: number;
  /** In place of `mode`: the height's factor, from the number of the cycle or, by `scaleMode`, of the step. */
  declare scaleFn: ((at: number) => number) | undefined;
  declare scaleMode: "cycle" | "iterations";

  constructor(optimizer: OptimizerWithLR, ...args: Arguments<typeof CYCLIC>) {
    super(optimizer);
    const { lastEpoch, ...settings } = bind("CyclicLR", CYCLIC, args);
    Object.assign(this, settings, { stepSizeDown: settings.stepSizeDown ?? settings.stepSizeUp });
    this.start(lastEpoch);
    this._setBases((group) => this._ofGroup(this.baseLr, group));
  }

  /** @internal */
  protected override _checkSettings(settings: CyclicLR): void {
    super._checkSettings(settings);
    this._requirePerGroup("baseLr", settings.baseLr);
    requirePositive("stepSizeUp", settings.stepSizeUp);
    requireRange("stepSizeDown", settings.stepSizeDown);
    requireChoice("mode", settings.mode, ["triangular", "triangular2", "exp_range"]);
    requireRange("gamma", settings.gamma);
  }

  private scale(step: number, cycle: number): number {
    if (this.scaleFn === undefined)
      return this.mode === "triangular" ? 1 : this.mode === "triangular2" ? 2 ** (1 - cycle) : this.gamma ** step;
    const scale = synchronous(this.scaleFn(this.scaleMode === "cycle" ? cycle : step), "CyclicLR");
    return isNumber(scale) ? scale : this._refuse(`scaleFn gave ${showValue(scale)}, not a number`);
  }

  /** How far a step is from the base to the peak. */
  private height(step: number): number {
    const { stepSizeUp: up, stepSizeDown: down } = this;
    const into = step % (up + down);
    return (into <= up ? into / up : 1 - (into - up) / down) * this.scale(step, 1 + Math.floor(step / (up + down)));
  }

  protected rateAt(step: number, _base: number, group: number): number {
    const [base, max] = [this._ofGroup(this.baseLr, group), this._ofGroup(this.maxLr, group)];
    return base + (max - base) * this.height(step);
  }

  /** @internal */
  protected _momentumAt(step: number, base: number, max: number): number {
    return max - (max - base) * this.height(step);
  }
}

const ONE_CYCLE =
  `maxLr:number|number[], totalSteps?:Int, epochs?:Int, stepsPerEpoch?:Int, pctStart:number=0.3, annealStrategy:"cos"|"linear"="cos", cycleMomentum:boolean=true, baseMomentum:number|number[]=0.85, maxMomentum:number|number[]=0.95, divFactor:number=25, finalDivFactor:number=1e4, threePhase:boolean=false, ${LAST}` as const;

/**
 * Raises the rate from `maxLr / divFactor` to `maxLr` over the share `pctStart` of the run, and lowers it to the first
 * rate over `finalDivFactor`. The run has `totalSteps` steps, or `epochs` times `stepsPerEpoch`.
 */
export class OneCycleLR extends MomentumCycle {
  static override readonly kind: string = "OneCycleLR";
  declare totalSteps: number;
  declare pctStart: number;
  declare annealStrategy: "cos" | "linear";
  declare divFactor: number;
  declare finalDivFactor: number;
  /** Whether the rate first falls back as it rose, before it goes on to the last. */
  declare threePhase: boolean;

  constructor(optimizer: OptimizerWithLR, ...args: Arguments<typeof ONE_CYCLE>) {
    super(optimizer);
    const { lastEpoch, epochs = 0, stepsPerEpoch = 0, ...settings } = bind("OneCycleLR", ONE_CYCLE, args);
    if (settings.totalSteps === undefined && (epochs < 1 || stepsPerEpoch < 1))
      this._refuse("it needs totalSteps, or epochs and stepsPerEpoch, from 1 up");
    Object.assign(this, settings, { totalSteps: settings.totalSteps ?? epochs * stepsPerEpoch });
    this.start(lastEpoch);
    this._setBases((group) => this._ofGroup(this.maxLr, group) / this.divFactor);
  }

  /** @internal */
  protected override _checkSettings(settings: OneCycleLR): void {
    const { pctStart } = settings;
    super._checkSettings(settings);
    requireCount("totalSteps", settings.totalSteps);
    requireSetting("pctStart", pctStart, isNumber(pctStart) && pctStart >= 0 && pctStart <= 1, "a number from 0 to 1");
    requireChoice("annealStrategy", settings.annealStrategy, ["cos", "linear"]);
    requirePositive("divFactor", settings.divFactor);
    requirePositive("finalDivFactor", settings.finalDivFactor);
  }

  /** A value that goes from `first` to `peak` and on to `last`. */
  private valueAt(step: number, first: number, peak: number, last: number): number {
    const { totalSteps, threePhase } = this;
    if (step > totalSteps) this._refuse(`it was made for ${totalSteps} steps, and this is step ${step}`);
    const top = this.pctStart * totalSteps - 1;
    const turns = threePhase ? [0, top, 2 * top, totalSteps - 1] : [0, top, totalSteps - 1];
    const values = threePhase ? [first, peak, first, last] : [first, peak, last];
    const end = turns.findIndex((turn, at) => at > 0 && (step <= turn || at === turns.length - 1));
    const length = turns[end] - turns[end - 1];
    const progress = length === 0 ? 1 : (step - turns[end - 1]) / length;
    if (this.annealStrategy === "cos") return alongCosine(values[end - 1], values[end], progress);
    return values[end - 1] + (values[end] - values[end - 1]) * progress;
  }

  protected rateAt(step: number, _base: number, group: number): number {
    const peak = this._ofGroup(this.maxLr, group);
    return this.valueAt(step, peak / this.divFactor, peak, peak / this.divFactor / this.finalDivFactor);
  }

  /** @internal */
  protected _momentumAt(step: number, base: number, max: number): number {
    return this.valueAt(step, max, base, max);
  }
}
