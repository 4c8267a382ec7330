// Runs margay's plain functions for catniff's methods: in a scope, with the results turned into catniff's tensors.

import { requiresGrad } from "../autograd/graph.js";
import { blame, ValueError } from "../errors.js";
import * as P from "../generated/primitives.js";
import { bounded } from "../ops/checks.js";
import { cast } from "../ops/convert.js";
import { onDevice, placement } from "../runtime/placement.js";
import { closeScope, openScope, scoped, track } from "../runtime/scope.js";
import type { DType } from "../tensor/dtypes.js";
import { dtypeInfo } from "../tensor/dtypes.js";
import { fillsStorage, Tensor as MargayTensor, REQUIRES_GRAD, storageOf } from "../tensor/tensor.js";
import { configure } from "./creation.js";
import { inheritDevice, requireSameDevice } from "./devices.js";
import { arranged, requireOptions } from "./input.js";
import { checkSettings, kindsFor } from "./settings.js";
// biome-ignore lint/suspicious/noImportCycles: an op makes tensors of this class, whose statics are ops.
import { Tensor } from "./tensor.js";
import type { TensorOptions } from "./types.js";

/** A catniff tensor with the elements of one of margay's, and its place in the graph. It is outside every scope. */
export function twin(source: MargayTensor): Tensor {
  const tensor = new Tensor(storageOf(source), source._layout);
  tensor._offset = source._offset;
  if (source._node !== null) {
    tensor._node = source._node;
    tensor._resultIndex = source._resultIndex;
    tensor._flags |= REQUIRES_GRAD;
  }
  return tensor;
}

/** A twin that takes the place of a tensor that nobody else has seen, and that `backward` gives a `grad`. */
export function adopt(source: MargayTensor): Tensor {
  const [tensor, node] = [twin(source), source._node];
  if (node !== null) {
    const entry = { resultIndex: source._resultIndex, tensor };
    node.retained = node.retained === null ? [entry] : [...node.retained, entry];
  }
  return tensor;
}

/** The tensors among an op's arguments, and in those that are lists of tensors. */
function tensorsAmong(values: readonly unknown[], found: MargayTensor[] = []): MargayTensor[] {
  for (let at = 0; at < values.length; at++) {
    const value = bounded(values[at]);
    if (value instanceof MargayTensor) found.push(value);
    else if (Array.isArray(value) && (value[0] instanceof MargayTensor || value.at(-1) instanceof MargayTensor))
      tensorsAmong(value, found);
  }
  return found;
}

/** Whether an op's result may be a view, or has to be dense and apart from its inputs. */
export type Kind = "view" | "computed";

function finishTensor(result: MargayTensor, inputs: readonly MargayTensor[], kind: Kind): MargayTensor {
  if (result instanceof Tensor) return result;
  let source = result;
  if (kind === "computed") {
    const storage = storageOf(result);
    const isShared = storage.external !== null || inputs.some((input) => input._storage === storage);
    if (isShared || !result._layout.canonical || !fillsStorage(result)) source = P.cast(result, result.dtype);
  } else if (inputs.includes(result)) {
    return result;
  }
  const tensor = adopt(source);
  if (source._node !== null) {
    tensor._children = inputs.filter(requiresGrad) as Tensor[];
    // Only a view in the graph follows its base: catniff's `requiresGrad` and `replace` do not reach earlier views.
    tensor._base = source._base;
    tensor._baseNode = source._baseNode;
  }
  track(tensor);
  if (inputs[0].device !== "cpu") inheritDevice(tensor, inputs[0].device);
  return tensor;
}

const holdsTensors = (value: unknown): value is unknown[] =>
  Array.isArray(value) && (value[0] instanceof MargayTensor || (Array.isArray(value[0]) && holdsTensors(value[0])));

/** Turns a tensor, or those of a list, into catniff's. A list's named fields follow their positions. */
function finish(result: unknown, inputs: readonly MargayTensor[], kind: Kind): unknown {
  if (result instanceof MargayTensor) return finishTensor(result, inputs, kind);
  if (!holdsTensors(result)) return result;
  const list = result.map((item) => finish(item, inputs, kind));
  for (const [key, item] of Object.entries(result).slice(result.length))
    Object.assign(list, { [key]: result.includes(item) ? list[result.indexOf(item)] : item });
  return list;
}

/** What `body` makes of some values, of which the first is a tensor, with catniff's tensors for margay's. */
export function apply<Result = Tensor, Values extends unknown[] = never>(
  name: string,
  body: (...values: Values) => unknown,
  values: Values,
  kind: Kind = "computed",
): Result {
  const mark = openScope();
  let result: unknown;
  try {
    const inputs = tensorsAmong(values);
    for (let at = 1; at < inputs.length; at++) requireSameDevice(inputs[0], inputs[at]);
    const made = placement.varies ? onDevice("cpu", () => body(...values)) : body(...values);
    result = finish(made, inputs, kind);
    return result as Result;
  } catch (error) {
    throw blame(error, name);
  } finally {
    closeScope(mark, result instanceof MargayTensor || holdsTensors(result) ? result : undefined);
  }
}

/** For each method, a function of the receiver and the method's arguments. */
export type Bodies<Methods> = {
  [Name in keyof Methods]: Methods[Name] extends (...values: infer Values) => unknown
    ? (input: MargayTensor, ...values: Values) => unknown
    : never;
};

export function defineMethod(name: PropertyKey, method: (this: Tensor, ...values: never[]) => unknown): void {
  Object.defineProperty(Tensor.prototype, name, { value: method, writable: true, configurable: true });
}

const isKeywordOptions = (value: unknown): boolean =>
  typeof value === "object" && value !== null && value.constructor === Object && !("length" in value);

/** Installs a family of methods. */
export function defineMethods<Methods>(bodies: Bodies<Methods>, kind: Kind = "computed"): void {
  for (const [name, body] of Object.entries<(...values: unknown[]) => unknown>(bodies as never)) {
    let kinds: string | undefined;
    defineMethod(name, function (...values: unknown[]) {
      if (values.length > 0 && isKeywordOptions(values[values.length - 1]))
        throw new ValueError("catniff's methods take no options object; margay's functions do", name);
      kinds ??= kindsFor(name);
      checkSettings(name, kinds, values);
      return apply(name, body, [this, ...values], kind);
    });
  }
}

type Make = (dtype: DType) => MargayTensor;

/** A new tensor with the constructor's options. `fallback` is the dtype unless they give one. */
export function create(name: string, options: TensorOptions, make: Make, fallback: DType = "float32"): Tensor {
  try {
    requireOptions(options);
    const dtype = dtypeInfo(options.dtype ?? fallback).name;
    const tensor = onDevice("cpu", () =>
      scoped(() => track(twin(arranged(cast(make(dtype), dtype), options))) as Tensor),
    );
    return configure(tensor, options);
  } catch (error) {
    throw blame(error, name);
  }
}
