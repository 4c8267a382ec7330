// Schedules that are made of others.

import { type Arguments, bind } from "../api/arguments.js";
import { isPlainObject } from "../api/tree.js";
import { showValue, ValueError } from "../errors.js";
import { isListOf } from "../ops/checks.js";
import { kindOf } from "./kinds.js";
import { BaseScheduler, type OptimizerWithLR, type SchedulerState } from "./schedule.js";
import { LAST, requireMilestones } from "./settings.js";
import { refuseOtherSpellings } from "./spellings.js";

/** Its state holds those of its schedulers. */
export abstract class Combination extends BaseScheduler {
  readonly schedulers: readonly BaseScheduler[];

  constructor(optimizer: OptimizerWithLR, schedulers: readonly BaseScheduler[]) {
    super(optimizer);
    if (!isListOf(schedulers, (one: unknown) => one instanceof BaseScheduler && one.optimizer === optimizer)) {
      this._refuse("expected an array of schedulers of the same optimiser");
    }
    if (schedulers.some((one) => kindOf(one) === "ReduceLROnPlateau"))
      this._refuse("ReduceLROnPlateau needs a metric at each step, so step it by itself");
    this.schedulers = [...schedulers];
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

const SEQUENTIAL = `milestones:Dims, ${LAST}` as const;

/** Follows each of `schedulers` in turn. At each of the epochs `milestones` the next begins, from its own epoch 0. */
export class SequentialLR extends Combination {
  static override readonly kind: string = "SequentialLR";
  readonly milestones: readonly number[];

  constructor(optimizer: OptimizerWithLR, schedulers: readonly BaseScheduler[], ...args: Arguments<typeof SEQUENTIAL>) {
    super(optimizer, schedulers);
    const { milestones, lastEpoch } = bind("SequentialLR", SEQUENTIAL, args);
    this.milestones = [milestones].flat();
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
    this._setFields({ lastEpoch: this.lastEpoch + 1 });
  }
}

/** The optimiser that a `ChainedScheduler` was given, or else that of its first scheduler. */
function optimizerOf(schedulers: readonly BaseScheduler[], given: unknown): OptimizerWithLR {
  if (!Array.isArray(schedulers) || !(schedulers[0] instanceof BaseScheduler))
    throw new ValueError(
      `expected an array of one scheduler or more, not ${showValue(schedulers)}`,
      "ChainedScheduler",
    );
  const optimizer = isPlainObject(given) && !("lr" in given) ? given.optimizer : given;
  return (optimizer ?? schedulers[0].optimizer) as OptimizerWithLR;
}

/** Steps all of `schedulers` at each step, in order, so that their factors multiply. */
export class ChainedScheduler extends Combination {
  static override readonly kind: string = "ChainedScheduler";

  constructor(schedulers: readonly BaseScheduler[], optimizer?: OptimizerWithLR | { optimizer?: OptimizerWithLR }) {
    super(optimizerOf(schedulers, optimizer), schedulers);
    this.lastEpoch = schedulers[0].lastEpoch;
    refuseOtherSpellings(this, ["lastEpoch"], "ChainedScheduler");
  }

  protected rateAt(epoch: number, base: number, group: number): number {
    return this.schedulers.reduce((lr, scheduler) => scheduler._rateOver(epoch, lr, base, group), base);
  }

  /** @internal */
  override _seek(epoch: number): void {
    for (const scheduler of this.schedulers) scheduler._seek(epoch);
    super._seek(epoch);
  }

  override step(...none: []): void {
    this._requireNone(none);
    for (const scheduler of this.schedulers) scheduler.step();
    this._setFields({ lastEpoch: this.lastEpoch + 1 });
  }
}
