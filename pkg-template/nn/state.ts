// Finds the tensors of a model, which is any object that holds them, and loads values into them.
import { assign } from "../autograd/call.js";
import { peekGrad } from "../autograd/grad-field.js";
import { withRecording } from "../autograd/mode.js";
import { blame, DTypeError, named, ShapeError, showShape, showValue, ValueError } from "../errors.js";
import { to } from "../ops/convert.js";
import { isInexact } from "../ops/dims.js";
import { val } from "../ops/read.js";
import { rebind } from "../ops/rebind.js";
import { scoped } from "../runtime/scope.js";
import { upload } from "../tensor/input.js";
import { sameShape } from "../tensor/layout.js";
import { fromJSON } from "../tensor/stored.js";
import { storageOf, Tensor } from "../tensor/tensor.js";
import type { Device, NestedNumbers, TensorData, TensorJSON } from "../types.js";
import { bind } from "./arguments.js";
import { isParameter } from "./parameter.js";

/** @internal An object that the walk met, as `owner[field]`. `key` is its dotted path. */
export interface Found<T> {
  readonly key: string;
  readonly value: T;
  readonly owner: object;
  readonly field: string;
}

const MAX_DEPTH = 1000;
const MAX_PATHS = 2 ** 20;

/**
 * @internal Shows `visit` every object under `owner`, depth first through own enumerable properties, and enters those
 * for which it returns true. It enters none that is in `visited`. With `repeats` an object leaves that set afterwards,
 * so it is entered once for each path to it.
 */
export function walk(
  owner: object,
  visit: (found: Found<object>) => boolean,
  { prefix = "", visited = new WeakSet<object>(), repeats = false } = {},
): void {
  let paths = 0;
  const entered = repeats ? new Set<object>() : undefined;
  const enter = (owner: object, path: string, depth: number): void => {
    if (visited.has(owner)) return;
    if (depth > MAX_DEPTH || (entered?.has(owner) && ++paths > MAX_PATHS))
      throw new ValueError(`the fields nest past ${MAX_DEPTH} deep, or have over ${MAX_PATHS} paths`, "nn.state");
    visited.add(owner);
    entered?.add(owner);
    for (const field of Object.keys(owner)) {
      const value: unknown = (owner as Record<string, unknown>)[field];
      if (typeof value !== "object" || value === null || ArrayBuffer.isView(value)) continue;
      const key = path === "" ? field : `${path}.${field}`;
      if (visit({ key, value, owner, field }) && !(value instanceof Tensor)) enter(value, key, depth + 1);
    }
    if (repeats) visited.delete(owner);
  };
  enter(owner, prefix, 0);
}

/** @internal Every tensor under `model`. A tied one is listed under each of its keys. */
export function tensorsOf(model: object, prefix = "", visited?: WeakSet<object>, repeats = false): Found<Tensor>[] {
  const tensors: Found<Tensor>[] = [];
  if (typeof model !== "object" || model === null) return tensors;
  if (typeof prefix !== "string") throw new ValueError(`prefix must be a string, not ${showValue(prefix)}`, "nn.state");
  if (visited !== undefined && !(visited instanceof WeakSet || (visited as unknown) instanceof Set)) {
    throw new ValueError(`visited must be a WeakSet, not ${showValue(visited)}`, "nn.state");
  }
  const visit = (found: Found<object>): boolean => {
    if (found.value instanceof Tensor) tensors.push(found as Found<Tensor>);
    return true;
  };
  walk(model, visit, { prefix, visited, repeats });
  return tensors;
}

/** @internal */
export function requireStateDict(stateDict: unknown): void {
  if (typeof stateDict !== "object" || stateDict === null)
    throw new ValueError(`expected an object of tensors, not ${showValue(stateDict)}`, "loadStateDict");
}

/** @internal What `runningMean` and `running_mean` have in common. */
export const spelling = (key: string): string => key.replaceAll("_", "").toLowerCase();

/** @internal For each of `keys`, the key of `source` that stands for it: itself, or else another spelling. */
export function matchKeys(keys: readonly string[], source: object): (string | undefined)[] {
  const wanted = new Set(keys);
  const others = new Map(Object.keys(source).flatMap((key) => (wanted.has(key) ? [] : [[spelling(key), key]])));
  return keys.map((key) => (Object.hasOwn(source, key) ? key : others.get(spelling(key))));
}

/** A tensor, nested numbers, or what `JSON.stringify` made of a tensor. */
export type SavedValue = TensorData | TensorJSON;

const isJSON = (value: SavedValue): value is TensorJSON =>
  typeof value === "object" && value !== null && "format" in value;

/** @internal A saved value as a tensor that fits `target`. */
export function savedTensor(key: string, value: SavedValue, target: Tensor): Tensor {
  const source =
    value instanceof Tensor ? value : isJSON(value) ? fromJSON(value) : upload(value, { dtype: target.dtype });
  storageOf(source);
  // Nested arrays cannot show the dims that follow an empty one.
  if (source !== value && source.numel === 0 && target.numel === 0) return target;
  if (!sameShape(source.shape, target.shape)) {
    throw new ShapeError(`"${key}" has shape ${showShape(target.shape)}, but ${showShape(source.shape)} was saved`);
  }
  return source;
}

/** @internal Copies `source[keys[i]]` into each target that has a key. If one does not fit, none changes. */
export function loadInto(
  targets: readonly Found<Tensor>[],
  keys: readonly (string | undefined)[],
  source: Readonly<Record<string, SavedValue>>,
): void {
  try {
    scoped(() => {
      const values = keys.map((key, at) =>
        key === undefined ? undefined : savedTensor(key, source[key], targets[at].value),
      );
      withRecording(false, () => {
        for (const [at, value] of values.entries()) if (value !== undefined) assign(targets[at].value, value);
      });
    });
  } catch (error) {
    throw blame(error, "loadStateDict");
  }
}

/** @internal Moves tensors and their gradients in place, given `to`'s arguments. Only floats and complex numbers change their dtype. */
export function convertAll(tensors: readonly Found<Tensor>[], args: readonly unknown[]): void {
  const { device, dtype } = bind("to", "device?:Device|DType|Tensor, dtype?:DType", args);
  const place = device instanceof Tensor ? device.device : device === "cpu" || device === "webgpu" ? device : undefined;
  for (const { value } of tensors) {
    for (const tensor of [value, peekGrad(value)]) {
      if (tensor === undefined) continue;
      const move = (): void => {
        const converted = withRecording(false, () =>
          isInexact(tensor) ? to(tensor, device, dtype) : to(tensor, place),
        );
        if (isInexact(tensor) && !isInexact(converted))
          throw new DTypeError(`a model's dtype must be a float or complex, not ${converted.dtype}`, "to");
        if (converted !== tensor) rebind(tensor, converted);
      };
      named("to", () => scoped(move));
    }
  }
}

/** Elements by dotted path, ready for `JSON.stringify`. */
export type StateDict = Record<string, NestedNumbers>;

/** For a model that is any object with layers and tensors in its fields. `visited` holds objects to pass over. */
export const state = {
  /** Each `Parameter`, and each other leaf that requires a gradient, once. */
  getParameters(model: object, visited?: WeakSet<object>): Tensor[] {
    return [...new Set(tensorsOf(model, "", visited).map(({ value }) => value))].filter(isParameter);
  },

  /** Every tensor's elements. */
  getStateDict(model: object, prefix = "", visited?: WeakSet<object>): StateDict {
    const found = tensorsOf(model, prefix, visited);
    return named("getStateDict", () => Object.fromEntries(found.map(({ key, value }) => [key, val(value)])));
  },

  /** Writes into each tensor that has a key, in PyTorch's spelling or ours. Missing and extra keys are passed over. */
  loadStateDict(
    model: object,
    stateDict: Readonly<Record<string, SavedValue>>,
    prefix = "",
    visited?: WeakSet<object>,
  ): void {
    requireStateDict(stateDict);
    const targets = tensorsOf(model, prefix, visited);
    const keys = targets.map(({ key }) => key);
    loadInto(targets, matchKeys(keys, stateDict), stateDict);
  },

  /** Moves every tensor to a device, in place. */
  moveParameters(model: object, device: Device): void {
    convertAll(tensorsOf(model), [device]);
  },
};
