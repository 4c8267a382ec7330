// Checks for what callers pass, and for what a model's files say.
import { ValueError } from "../index.js";
import { isError, isSignal } from "../realms.js";

/** What a value must be, in words, and the test of it. */
export type Rule<T = unknown> = readonly [wanted: string, fits: (value: unknown) => value is T];

export const rule = <T>(wanted: string, fits: (value: unknown) => boolean): Rule<T> => [wanted, fits as Rule<T>[1]];
export const wholeFrom = (least: number): Rule<number> =>
  rule(`a whole number from ${least} up`, (value) => Number.isSafeInteger(value) && (value as number) >= least);
export const numberIn = (wanted: string, fits: (value: number) => boolean): Rule<number> =>
  rule(`a number ${wanted}`, (value) => typeof value === "number" && fits(value));

export const isRecord = (value: unknown): value is Record<string, unknown> =>
  typeof value === "object" && value !== null && !Array.isArray(value);

export const COUNT = wholeFrom(1);
export const POSITIVE = numberIn("above 0", (value) => value > 0 && value < Infinity);
export const TEXT = rule<string>("a string", (value) => typeof value === "string");
export const SWITCH = rule<boolean>("true or false", (value) => typeof value === "boolean");
export const RECORD = rule<Record<string, unknown>>("an object", isRecord);
export const listOf = <T>(wanted: string, [, fits]: Rule<T>): Rule<T[]> =>
  rule(`a list of ${wanted}`, (value) => Array.isArray(value) && value.findIndex((item) => !fits(item)) < 0);
export const STRINGS = listOf("strings", TEXT);
export const CALLBACK = rule("a function", (value) => typeof value === "function");
export const SIGNAL = rule("an AbortSignal", isSignal);

/** A value as an error message shows it. */
export function show(value: unknown): string {
  if (typeof value === "string") return JSON.stringify(value.slice(0, 200));
  if (Array.isArray(value)) return "an array";
  return typeof value === "function" ? "a function" : isRecord(value) ? "an object" : String(value);
}

export const messageOf = (error: unknown): string => (isError(error) ? error.message : String(error));

/** Refuses an option that has no rule, or that breaks its rule. */
export function checkOptions(op: string, options: unknown, rules: Readonly<Record<string, Rule>>): void {
  if (!isRecord(options)) throw new ValueError(`the options must be an object, not ${show(options)}`, op);
  for (const [name, value] of Object.entries(options)) {
    if (!Object.hasOwn(rules, name)) {
      throw new ValueError(`there is no option "${name}"; there are ${Object.keys(rules).join(", ")}`, op);
    }
    const [wanted, fits] = rules[name];
    if (value !== undefined && !fits(value)) throw new ValueError(`${name} must be ${wanted}, not ${show(value)}`, op);
  }
}

/** The rules that an architecture of your own can read its settings by. */
export const RULES = { count: COUNT, positive: POSITIVE, text: TEXT, boolean: SWITCH };
