// The settings of the built-in optimisers and schedules: their defaults and their checks.
import { showValue, ValueError } from "../errors.js";
import { isListOf, isNumber } from "../ops/checks.js";

/** The settings that all but `Muon` and `LBFGS` have. */
export interface CommonSettings {
  /** The learning rate. */
  lr: number;
  /** Adds this multiple of the parameter to its gradient. `AdamW` shrinks the parameter instead. */
  weightDecay: number;
  /** Whether to climb the gradient. */
  maximize: boolean;
}

/** The settings of Adam and its relatives. */
export interface MomentSettings extends CommonSettings {
  /** How much of the running first and second moments each step keeps. */
  betas: readonly [number, number];
  eps: number;
}

/** `options`, which may be the rate alone, over `defaults`. */
export function withDefaults<S extends { lr: number }>(op: string, defaults: S, options: Partial<S> | number = {}): S {
  if (typeof options === "number") return { ...defaults, lr: options };
  if (typeof options !== "object" || options === null) {
    throw new ValueError(`expected options such as { lr }, not ${showValue(options)}`, op);
  }
  const given = Object.entries(options).filter(([, value]) => value !== undefined);
  for (const [name, value] of given) {
    if (!Object.hasOwn(defaults, name)) {
      throw new ValueError(`there is no option "${name}"; there are ${Object.keys(defaults).join(", ")}`, op);
    }
    if (typeof defaults[name as keyof S] === "boolean" && typeof value !== "boolean") {
      throw new ValueError(`${name} must be true or false, not ${showValue(value)}`, op);
    }
  }
  return { ...defaults, ...Object.fromEntries(given) };
}

export function requireRange(name: string, value: unknown, limit = Infinity): void {
  if (typeof value === "number" && value >= 0 && value < limit) return;
  const range = limit === Infinity ? "from 0 up" : `from 0 to below ${limit}`;
  throw new ValueError(`${name} must be a number ${range}, not ${showValue(value)}`);
}

export function checkCommon({ lr, weightDecay }: Omit<CommonSettings, "maximize">): void {
  requireRange("lr", lr);
  requireRange("weightDecay", weightDecay);
}

export function checkMoments(settings: MomentSettings): void {
  checkCommon(settings);
  requireRange("eps", settings.eps);
  requireRange("betas[0]", settings.betas?.[0], 1);
  requireRange("betas[1]", settings.betas?.[1], 1);
}

/** Refuses a setting unless a condition holds. `wanted` completes "must be". */
export function requireSetting(name: string, value: unknown, holds: boolean, wanted: string): void {
  if (!holds) throw new ValueError(`${name} must be ${wanted}, not ${showValue(value)}`);
}

export const requireCount = (name: string, value: number, least = 1): void =>
  requireSetting(name, value, Number.isInteger(value) && value >= least, `a whole number from ${least} up`);

export const requireChoice = (name: string, value: unknown, choices: readonly unknown[]): void =>
  requireSetting(name, value, choices.includes(value), `one of ${choices.map(showValue).join(", ")}`);

/** The last argument of most schedules. */
export const LAST = "lastEpoch:Int=-1";

/** A constructor's arguments are checked by their declared types. Settings that come from a saved state are not. */
export function requireNumbers(settings: Record<string, unknown>): void {
  for (const [name, value] of Object.entries(settings)) {
    if (!isNumber(value)) throw new ValueError(`${name} must be a number, not ${showValue(value)}`);
  }
}

export function requireMilestones(milestones: unknown): void {
  if (!isListOf(milestones, isNumber))
    throw new ValueError(`milestones must be an array of numbers, not ${showValue(milestones)}`);
}
