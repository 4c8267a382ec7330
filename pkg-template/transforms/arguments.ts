// The checks that the transforms share.

import { requireFunction } from "../api/arguments.js";
import { flatten, isPlainObject, unflatten } from "../api/tree.js";
import { DTypeError, named, showValue, ValueError } from "../errors.js";
import { isListOf } from "../ops/checks.js";
import { checkOptions } from "../runtime/options.js";
import { onDevice, placement } from "../runtime/placement.js";
import { scoped } from "../runtime/scope.js";
import { Tensor } from "../tensor/tensor.js";

/** Any function. */
export type Transformable = (...args: never[]) => unknown;

/** A transform's settings in the order of `names`, from positions and from a trailing options object. */
export function settingsOf(op: string, fn: unknown, given: readonly unknown[], names: readonly string[]): unknown[] {
  requireFunction(op, fn);
  const values = [...given];
  const options = isPlainObject(values.at(-1)) ? (values.pop() as Record<string, unknown>) : {};
  named(op, () => checkOptions(options, names));
  if (values.length > names.length)
    throw new ValueError(`too many arguments: the settings are ${names.join(", ")}`, op);
  return names.map((name, at) => {
    if (values[at] !== undefined && options[name] !== undefined) {
      throw new ValueError(`${name} is given both by position and by name`, op);
    }
    const value = values[at] === undefined ? options[name] : values[at];
    if (value === undefined || (SETTINGS[name]?.[1](value) ?? true)) return value;
    throw new ValueError(`${name} must be ${SETTINGS[name][0]}, not ${showValue(value)}`, op);
  });
}

const SETTINGS: Record<string, [wanted: string, test: (value: unknown) => boolean]> = {
  argnums: [
    "a position or a list of them",
    (value) => Number.isInteger(value) || (isListOf(value, Number.isInteger) && (value as number[]).length > 0),
  ],
  hasAux: ["true or false", (value) => typeof value === "boolean"],
  chunkSize: ["a whole number from 1 up", (value) => Number.isInteger(value) && (value as number) > 0],
  randomness: ['"error", "same" or "different"', (value) => ["error", "same", "different"].includes(value as string)],
};

export function requireTensor(what: string, value: unknown): Tensor {
  if (value instanceof Tensor) return value;
  throw new ValueError(`${what} must be made of tensors, but has ${showValue(value)}`);
}

/** One pullback of a complex output would differentiate only its real part. */
export function requireReal({ dtype }: Tensor): void {
  if (dtype.startsWith("complex"))
    throw new DTypeError(`the output must be real, not ${dtype}; use viewAsReal, vjp or jvp`);
}

/** A nested value with each tensor replaced. */
export function mapTensors(value: unknown, change: (tensor: Tensor) => Tensor): unknown {
  const [leaves, structure] = flatten(value);
  return unflatten(
    structure,
    leaves.map((leaf) => (leaf instanceof Tensor ? change(leaf) : leaf)),
  );
}

/** Runs `body` in a scope, with new tensors going to the device of the first tensor in a nested value. */
export function scopedBeside<T>(value: unknown, body: () => T): T {
  const first = flatten(value)[0].find((leaf) => leaf instanceof Tensor);
  return onDevice(first?.device ?? placement.device, () => scoped(body));
}
