// A saved state names the kind of optimiser or schedule that wrote it, as another kind would continue a different run.
// The name is a static field: a minifier renames classes, and a subclass inherits the field.
import { showValue, ValueError } from "../errors.js";

/** The kind of a user's class that declares none. Such classes are told apart by the names of their settings. */
export const CUSTOM = "custom";

export const kindOf = (instance: object): string => Reflect.get(instance.constructor, "kind");

/** Refuses the state of another kind. One that names none is from PyTorch, or from before states had a kind. */
export function requireKind(instance: object, saved: unknown): void {
  const kind = kindOf(instance);
  if (saved === undefined || saved === kind) return;
  throw new ValueError(`the state is of the kind ${showValue(saved)}, so "${kind}" would not continue its run`);
}

/** Refuses a state that has a setting which the loader lacks, or that lacks one which the loader has. */
export function requireSameSettings(unknown: readonly string[], missing: readonly string[]): void {
  if (unknown.length > 0)
    throw new ValueError(`the state is of another kind: it has the setting "${unknown[0]}", and this has none such`);
  if (missing.length > 0) throw new ValueError(`the state is of another kind: it lacks the setting "${missing[0]}"`);
}
