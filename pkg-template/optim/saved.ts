// Reads the settings in an optimiser's saved state, which margay or PyTorch may have written.

import { isPlainObject } from "../api/tree.js";
import { showValue, ValueError } from "../errors.js";
import { matchKeys, type SavedValue, spelling } from "../nn/state.js";
import { isListOf, isNumber } from "../ops/checks.js";
import { kindOf, requireKind, requireSameSettings } from "./kinds.js";
import { otherSpellings } from "./spellings.js";
import type { StateValue } from "./state.js";

type Settings = Record<string, unknown>;
export type SavedEntry = SavedValue | readonly SavedValue[];
export type SavedGroup = { params: number[] } & Settings;

/** A snapshot of an optimiser. Parameters are numbered in order, across the groups. */
export interface OptimizerState<Value = StateValue> {
  /** The `kind` of the optimiser's class. */
  kind?: string;
  state: Record<number, Record<string, Value>>;
  paramGroups: SavedGroup[];
  /** The optimiser's own settings. */
  defaults?: Settings;
}

/** What PyTorch's `state_dict` gives. */
export interface PyTorchOptimizerState {
  state: Record<number, Record<string, SavedEntry | null>>;
  param_groups: SavedGroup[];
}

/** PyTorch's settings that choose an implementation, or that stand for the class here. */
const PYTORCH_FLAGS = ["foreach", "fused", "capturable", "differentiable", "decoupled_weight_decay"];
/** The settings of PyTorch's update rules, as `spelling` gives them. Any other key of a group is the user's own. */
const RULE_SETTINGS =
  /^(weightdecay|momentum|dampening|nesterov|betas|eps|amsgrad|alpha|centered|rho|lrdecay|lambd|etas|momentumdecay|beta2decay|nssteps|historysize)$/;

/** A group with its settings under the optimiser's `names`, and the user's own keys as they are. */
function respelt(group: SavedGroup, names: readonly string[]): SavedGroup {
  const known = new Set([...names, ...names.flatMap(otherSpellings)].map(spelling));
  const own = Object.entries(group).filter(([key]) => !known.has(spelling(key)) && !PYTORCH_FLAGS.includes(key));
  const settings = matchKeys(names, group).flatMap((key, at) => (key === undefined ? [] : [[names[at], group[key]]]));
  return Object.fromEntries([...own, ...settings].filter(([, value]) => value !== undefined));
}

/** PyTorch's states name no kind, so it is told from the settings of their groups. */
function requireKindOfGroup(optimizer: object, group: SavedGroup, names: readonly string[]): void {
  const decoupled = group.decoupled_weight_decay;
  if (typeof decoupled === "boolean" && /^AdamW?$/.test(kindOf(optimizer)))
    requireKind(optimizer, decoupled ? "AdamW" : "Adam");
  const settings = respelt(group, names);
  const unknown = Object.keys(settings).filter((key) => !names.includes(key) && RULE_SETTINGS.test(spelling(key)));
  // A group that PyTorch wrote has this flag and every setting. One written by hand may have only some.
  const wanted = "foreach" in group ? names.filter((name) => RULE_SETTINGS.test(spelling(name))) : [];
  requireSameSettings(
    unknown,
    wanted.filter((name) => !(name in settings)),
  );
}

/** The settings on which all the groups agree. */
function sharedBy([first = { params: [] }, ...others]: readonly SavedGroup[], names: readonly string[]): Settings {
  const isShared = (name: string): boolean => others.every((group) => isSameSetting(group[name], first[name]));
  return Object.fromEntries(names.filter((name) => name in first && isShared(name)).map((name) => [name, first[name]]));
}

export function isSameSetting(a: unknown, b: unknown): boolean {
  return Array.isArray(a) && Array.isArray(b)
    ? a.length === b.length && a.every((item, at) => Object.is(item, b[at]))
    : Object.is(a, b);
}

/**
 * Checks that a state suits an optimiser whose settings are `names`, and gives it in margay's spelling. A state with no
 * settings for the optimiser itself gets those that its groups share, so that the groups go on following the optimiser.
 */
export function readState(
  optimizer: object,
  names: readonly string[],
  saved: OptimizerState<SavedEntry> | PyTorchOptimizerState,
): { state: PyTorchOptimizerState["state"]; groups: SavedGroup[]; defaults: Settings } {
  const { kind, state, defaults, paramGroups, param_groups } = Object(saved);
  const written: SavedGroup[] = paramGroups ?? param_groups;
  const isGroup = (group: unknown): boolean => isListOf((group as SavedGroup | null)?.params, isNumber);
  if (!isListOf(written, isGroup) || !isPlainObject(state))
    throw new ValueError(`expected what an optimiser's stateDict gives, not ${showValue(saved)}`);
  if (defaults !== undefined && !isPlainObject(defaults))
    throw new ValueError(`defaults must be an object, not ${showValue(defaults)}`);
  requireKind(optimizer, kind);
  const all = [...names, "initialLr"];
  const groups = written.map((group) => respelt(group, all));
  if (defaults === undefined) for (const group of written) requireKindOfGroup(optimizer, group, names);
  const own = defaults === undefined ? sharedBy(groups, all) : respelt(defaults as SavedGroup, all);
  if (defaults !== undefined) {
    // JSON leaves out a setting that is undefined or a function.
    const isSaved = (name: string): boolean => !/^(undefined|function)$/.test(typeof Reflect.get(optimizer, name));
    requireSameSettings(
      Object.keys(own).filter((name) => !all.includes(name)),
      names.filter((name) => !(name in own) && isSaved(name)),
    );
  }
  return { state: state as PyTorchOptimizerState["state"], groups, defaults: own };
}
