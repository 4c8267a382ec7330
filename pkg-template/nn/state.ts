// Loads values into the tensors of a model, and moves them.

import { bind } from "../api/arguments.js";
import { assign } from "../autograd/call.js";
import { dropGrad, peekGrad } from "../autograd/grad-field.js";
import { setRequiresGrad } from "../autograd/graph.js";
import { withRecording } from "../autograd/mode.js";
import { blame, DTypeError, named, ShapeError, showShape, showValue, ValueError } from "../errors.js";
import * as P from "../generated/primitives.js";
import { to } from "../ops/convert.js";
import { isInexact } from "../ops/dims.js";
import { upload } from "../ops/from-data.js";
import { fromJSON } from "../ops/json.js";
import { val } from "../ops/read.js";
import { rebind } from "../ops/rebind.js";
import { scoped } from "../runtime/scope.js";
import { isThenable } from "../runtime/synchronous.js";
import { sameShape } from "../tensor/layout.js";
import { storageOf, Tensor } from "../tensor/tensor.js";
import type { Device, NestedNumbers, TensorData, TensorJSON } from "../types.js";
import { isParameter } from "./parameter.js";
import { allocated, copied } from "./stand-in.js";
import { type Found, isCollection, tensorsOf } from "./walk.js";

/** @internal */
export function requireStateDict(stateDict: unknown): void {
  if (isThenable(stateDict)) throw new ValueError("the state is a promise; await it first", "loadStateDict");
  if (typeof stateDict !== "object" || stateDict === null || isCollection(stateDict) || stateDict instanceof Tensor)
    throw new ValueError(`expected an object of tensors by key, not ${showValue(stateDict)}`, "loadStateDict");
}

/** @internal */
export const showKeys = (keys: readonly string[]): string =>
  keys.slice(0, 8).join(", ") + (keys.length > 8 ? ` and ${keys.length - 8} more` : "");

/** @internal For a load that would leave a model as it is, most likely because of a prefix. */
export function refuseUnmatched(targets: readonly Found<Tensor>[], stateDict: object): never {
  const [own, given] = [targets.map(({ key }) => key), Object.keys(stateDict)].map((keys) => showKeys(keys) || "none");
  throw new ValueError(`no key matches: the model has ${own}, and the state has ${given}`, "loadStateDict");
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
export function savedTensor(key: string, value: SavedValue, target: Tensor, shape = target.shape): Tensor {
  const source =
    value instanceof Tensor ? value : isJSON(value) ? fromJSON(value) : upload(value, { dtype: target.dtype });
  storageOf(source);
  // Nested arrays cannot show the dims that follow an empty one.
  if (source !== value && source.numel === 0 && shape.includes(0)) return P.reshape(source, shape);
  if (!sameShape(source.shape, shape)) {
    throw new ShapeError(`"${key}" has shape ${showShape(shape)}, but ${showShape(source.shape)} was saved`);
  }
  return source;
}

/** Points `target` at the elements of `source`. */
function adopt(target: Tensor, source: Tensor): void {
  if (!isInexact(source) || source._layout.info.blockSize > 1) setRequiresGrad(target, false);
  dropGrad(target);
  rebind(target, source);
}

/** @internal Copies `source[keys[i]]` into each target that has a key, or shares it. If one does not fit, none changes. */
export function loadInto(
  targets: readonly Found<Tensor>[],
  keys: readonly (string | undefined)[],
  source: Readonly<Record<string, SavedValue>>,
  shares = false,
): void {
  try {
    scoped(() => {
      const values = keys.map((key, at) =>
        key === undefined ? undefined : savedTensor(key, source[key], targets[at].value),
      );
      withRecording(false, () => {
        for (const [at, value] of values.entries()) {
          if (value === undefined) continue;
          if (shares) adopt(targets[at].value, value);
          else assign(allocated(targets[at].value), value);
        }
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
          copied(tensor, (own) => (isInexact(own) ? to(own, device, dtype) : to(own, place))),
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

  /** Writes into each tensor that has a key, in PyTorch's spelling or ours. Missing and extra keys are passed over, unless none matches. */
  loadStateDict(
    model: object,
    stateDict: Readonly<Record<string, SavedValue>>,
    prefix = "",
    visited?: WeakSet<object>,
  ): void {
    requireStateDict(stateDict);
    const targets = tensorsOf(model, prefix, visited);
    const keys = matchKeys(
      targets.map(({ key }) => key),
      stateDict,
    );
    const isEmpty = targets.length + Object.keys(stateDict).length === 0;
    if (!isEmpty && keys.every((key) => key === undefined)) refuseUnmatched(targets, stateDict);
    loadInto(targets, keys, stateDict);
  },

  /** Moves every tensor to a device, in place. */
  moveParameters(model: object, device: Device): void {
    convertAll(tensorsOf(model), [device]);
  },
};
