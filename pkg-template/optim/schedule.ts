// What all learning-rate schedules share. As in PyTorch, the constructor sets the rate of epoch 0, and `step` changes
// the rate that it finds, so two schedulers on one optimiser combine and a rate that was set by hand persists.

import { isPlainObject } from "../api/tree.js";
import { named, showValue, ValueError } from "../errors.js";
import { isListOf, isNumber } from "../ops/checks.js";
import { undoLog } from "../runtime/deferral.js";
import { synchronous } from "../runtime/synchronous.js";
import { keepOutOfProxies } from "../runtime/unproxied.js";
import { CUSTOM, kindOf, requireKind, requireSameSettings } from "./kinds.js";
import { refuseOtherSpellings } from "./spellings.js";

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
  /** The `kind` of the scheduler's class. */
  kind?: string;
  /** The scheduler's fields that hold plain data, such as `gamma`. */
  settings?: Record<string, unknown>;
  lastEpoch: number;
  /** Before the schedule, and now: the optimiser's own rate, then each group's. */
  baseLrs: number[];
  lrs: number[];
  /** The states of the schedulers of a `SequentialLR` or a `ChainedScheduler`. */
  schedulers?: SchedulerState[];
}

const BASE_FIELDS = ["optimizer", "lastEpoch", "bases"];
const MAX_NESTING = 8;

/** A copy of numbers, strings, booleans and nulls in arrays and plain objects; `undefined` for anything else. */
function plainCopy(value: unknown, depth = 0): unknown {
  if (value === null || /^(number|string|boolean)$/.test(typeof value)) return value;
  if (depth === MAX_NESTING || !(isListOf(value, (item) => item !== undefined) || isPlainObject(value)))
    return undefined;
  const entries: [string, unknown][] = [];
  for (const [key, item] of Object.entries(value as object)) {
    const copy = plainCopy(item, depth + 1);
    if (copy === undefined) return undefined;
    entries.push([key, copy]);
  }
  return Array.isArray(value) ? entries.map(([, item]) => item) : Object.fromEntries(entries);
}

/**
 * @internal Whether a rate is the one that a schedule's formula gives, but for rounding. A rate that was saved just after a drop
 * is, and must not drop again when the run resumes, as it does in PyTorch.
 */
export const isOnSchedule = (lr: number, expected: number): boolean => Math.abs(lr - expected) <= 1e-9 * expected;

/**
 * For an optimiser that had no schedule before one began part-way: that epoch and its rates. A second schedule that
 * begins there has not yet left its mark on those rates either.
 */
const begunPartWay = new WeakMap<OptimizerWithLR, string>();

/**
 * The base of schedules. Extend it with `rateAt`, and end the constructor with `start`. Fields that hold plain data are
 * saved and loaded.
 */
export abstract class BaseScheduler<StepArguments extends unknown[] = []> {
  /** The name of the schedule in a saved state. The state of another kind is refused. */
  static readonly kind: string = CUSTOM;

  readonly optimizer: OptimizerWithLR;
  /** The epoch whose rate is set. */
  lastEpoch = -1;
  private bases: number[] = [];
  /** Whether a schedule has acted on the optimiser, or on the one whose state it loaded. */
  readonly #wasScheduled: boolean;

  constructor(optimizer: OptimizerWithLR) {
    if (typeof optimizer?.lr !== "number" || !Array.isArray(optimizer.paramGroups)) {
      this._refuse(`expected an optimiser with an lr, not ${showValue(optimizer)}`);
    }
    this.optimizer = optimizer;
    this.#wasScheduled = this.holders().some(({ initialLr }) => initialLr !== undefined);
    this.#noteBases(this.rates());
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

  /** Notes the first rate of each group that it has not seen, such as one that was added after the schedule began. */
  #noteBases(rates: readonly number[]): void {
    const holders = this.holders();
    for (let at = this.bases.length; at < rates.length; at++) {
      const holder = holders[at];
      holder.initialLr ??= rates[at];
      this.bases.push(holder.initialLr);
    }
  }

  /** @internal Inside `jit`, the fields go back if an earlier op fails. The optimiser sees to its rates. */
  protected _setFields(fields: object): void {
    const before = Object.fromEntries(Object.keys(fields).map((name) => [name, Reflect.get(this, name)]));
    undoLog()?.onFailure(() => Object.assign(this, before));
    Object.assign(this, fields);
  }

  /** @internal For a schedule whose rates do not depend on the optimiser's: sets each group's rate before the schedule. */
  protected _setBases(baseOf: (group: number) => number): void {
    this.bases = this.holders().map((holder, at) => {
      holder.initialLr = baseOf(Math.max(at - 1, 0));
      return holder.initialLr;
    });
  }

  /** @internal Sets what the schedule changes beside the rates. It runs when those have been set. */
  protected _setOthers(_epoch: number): void {}

  /** @internal Refuses a setting that is not a number, or a list of one for each group. */
  protected _requirePerGroup(name: string, value: unknown): void {
    const groups = this.optimizer.paramGroups.length;
    const isRate = (rate: unknown): boolean => isNumber(rate) && (rate as number) >= 0;
    if (isRate(value) || (isListOf(value, isRate) && (value as unknown[]).length === groups)) return;
    this._refuse(`${name} must be a number from 0 up, or ${groups} of them, not ${showValue(value)}`);
  }

  /** @internal A group's value of such a setting. */
  protected _ofGroup(value: number | readonly number[], group: number): number {
    const own = typeof value === "number" ? value : value[group];
    return own ?? this._refuse("a group has been added, for which the settings that are lists have no value");
  }

  /** Goes to an epoch, and gives each group the rate that `rule` makes of its own. If that throws, nothing changes. */
  #goTo(epoch: number, rule: (lr: number, base: number, group: number) => number): void {
    const [rates, before] = [this.rates(), this.lastEpoch];
    this.#noteBases(rates);
    this._setFields({ lastEpoch: epoch });
    try {
      const next = rates.map((lr, at) => rule(lr, this.bases[at], Math.max(at - 1, 0)));
      this.setRates(next.map((rate) => synchronous(rate, this.constructor.name)));
      this._setOthers(epoch);
    } catch (error) {
      this.lastEpoch = before;
      throw error;
    }
  }

  /** The rate at an epoch, for a group whose rate was `base` before the schedule. */
  protected abstract rateAt(epoch: number, base: number, group: number): number;

  /** The rate at an epoch, from the rate `lr` that is set. */
  protected nextRate(epoch: number, _lr: number, base: number, group: number): number {
    return this.rateAt(epoch, base, group);
  }

  /** @internal The rate with which a schedule that is given a `lastEpoch` takes up the rate `lr` of an earlier run. */
  protected _resumedRate(epoch: number, lr: number, base: number, group: number): number {
    return this.nextRate(epoch, lr, base, group);
  }

  /** @internal Throws if settings make no sense. It runs when the schedule starts, and before a state is loaded. */
  protected _checkSettings(_settings: object): void {}

  /**
   * Sets the rate of the epoch after `lastEpoch`. An optimiser that has been under a schedule goes on from the rates
   * that it has, as in PyTorch. A new one, which PyTorch refuses, gets the rates that the schedule has at that epoch.
   */
  protected start(lastEpoch = -1): void {
    named(this.constructor.name, () => this._checkSettings(this));
    refuseOtherSpellings(this, Object.keys(this), this.constructor.name);
    const epoch = lastEpoch + 1;
    const position = (): string => [epoch, ...this.rates()].join();
    if (epoch === 0) {
      this._begin();
    } else if (this.#wasScheduled && begunPartWay.get(this.optimizer) !== position()) {
      this.#goTo(epoch, (lr, base, group) => this._resumedRate(epoch, lr, base, group));
    } else {
      this.#goTo(epoch, (lr, base, group) => this._rateOver(epoch, lr, base, group));
      begunPartWay.set(this.optimizer, position());
    }
  }

  /** @internal Sets the rate of epoch 0. */
  protected _begin(): void {
    this.step(...([] as unknown[] as StepArguments));
  }

  /** @internal The rate at an epoch, on top of the rate `lr` that other schedules give at that epoch. */
  _rateOver(epoch: number, lr: number, base: number, group: number): number {
    return this.rateAt(epoch, this.nextRate === formulaAlone() ? base : lr, group);
  }

  /** @internal Goes to an epoch, whatever the rates are. */
  _seek(epoch: number): void {
    this.#goTo(epoch, (_, base, group) => this.rateAt(epoch, base, group));
  }

  /** Goes to the next epoch. Call it after the optimiser's `step`. */
  step(...none: StepArguments): void {
    this._requireNone(none);
    this._advance();
  }

  /** @internal */
  protected _advance(epoch = this.lastEpoch + 1): void {
    this.#goTo(epoch, (lr, base, group) => this.nextRate(epoch, lr, base, group));
  }

  /** Each group's rate. */
  getLastLr(): number[] {
    return this.rates().slice(1);
  }

  #settings(): Record<string, unknown> {
    const fields = Object.entries(this).filter(([name]) => !BASE_FIELDS.includes(name));
    const copies = fields.map(([name, value]) => [name, plainCopy(value)]);
    return Object.fromEntries(copies.filter(([, copy]) => copy !== undefined));
  }

  /** Where the schedule stands, and its settings, as plain data. A function is not saved. */
  stateDict(): SchedulerState {
    const { lastEpoch, bases } = this;
    return { kind: kindOf(this), settings: this.#settings(), lastEpoch, baseLrs: [...bases], lrs: this.rates() };
  }

  /** The settings to take from a state. One from before settings were saved leaves them as they are. */
  #settingsIn({ kind, settings, schedulers }: SchedulerState): object {
    requireKind(this, kind ?? (schedulers === undefined || kindOf(this) === CUSTOM ? undefined : "SequentialLR"));
    if (settings === undefined) return {};
    const [theirs, ours] = [plainCopy(settings, -1), this.#settings()];
    if (!isPlainObject(theirs)) throw new ValueError(`settings must be plain data, not ${showValue(settings)}`);
    // A state adds a field only to a class of a known kind, and never takes the place of a method or a function.
    const isSetting = (name: string): boolean =>
      name in this ? Object.hasOwn(ours, name) || Reflect.get(this, name) === undefined : kindOf(this) !== CUSTOM;
    requireSameSettings(
      Object.keys(theirs).filter((name) => !isSetting(name)),
      kindOf(this) === CUSTOM ? Object.keys(ours).filter((name) => !Object.hasOwn(theirs, name)) : [],
    );
    // JSON writes an infinite number as null.
    const isLost = (name: string): boolean => theirs[name] === null && Math.abs(ours[name] as number) === Infinity;
    const loaded = Object.fromEntries(Object.entries(theirs).filter(([name]) => !isLost(name)));
    this._checkSettings({ ...ours, ...loaded });
    return loaded;
  }

  /** Continues from the state of a scheduler of its kind: takes its settings, and sets the rates. */
  loadStateDict(state: SchedulerState): void {
    const groups = this.optimizer.paramGroups.length;
    const hasRates = [state?.lrs, state?.baseLrs].every((rates) => isListOf(rates, isNumber));
    if (!hasRates || !Number.isInteger(state.lastEpoch) || state.lrs.length !== groups + 1) {
      this._refuse(`expected the state of a scheduler over ${groups} parameter groups`);
    }
    named(this.constructor.name, () => Object.assign(this, this.#settingsIn(state)));
    this.lastEpoch = state.lastEpoch;
    this.bases = [...state.baseLrs];
    this.setRates(state.lrs);
    this._setOthers(this.lastEpoch);
  }
}

/** The `nextRate` of a schedule that takes no notice of the rate that is set. */
const formulaAlone = (): unknown => Reflect.get(BaseScheduler.prototype, "nextRate");

keepOutOfProxies(BaseScheduler);
