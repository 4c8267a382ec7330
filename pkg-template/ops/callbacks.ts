// Ops that call a user's function.

import { assign } from "../autograd/call.js";
import { requiresGrad } from "../autograd/graph.js";
import { mode } from "../autograd/mode.js";
import { AutogradError, named, showValue, ValueError } from "../errors.js";
import { unscoped } from "../runtime/scope.js";
import { synchronous } from "../runtime/synchronous.js";
import { updating } from "../runtime/updating.js";
import { flatValues, lendElements } from "../tensor/output.js";
import { Tensor } from "../tensor/tensor.js";
import type { Callable, DType, NumberArray, Scalar } from "../types.js";
import { clone } from "./convert.js";
import { upload } from "./from-data.js";

/**
 * A new tensor of what `fn` gives for each element and its row-major index. It has no gradient.
 *
 * @op method
 */
export function map(input: Tensor, fn: (value: number, index: number) => Scalar, dtype: DType = input.dtype): Tensor {
  const mapOne = (value: number, index: number): Scalar => {
    const result = synchronous(fn(value, index));
    if (typeof result === "number" || typeof result === "boolean" || typeof result === "bigint") return result;
    throw new ValueError(`the function gave ${showValue(result)} for element ${index}, not a number`);
  };
  const { shape } = input;
  mode.observer?.read(input);
  const values = flatValues(input);
  const results = unscoped(() => values.map(mapOne));
  return upload(results, { shape, dtype });
}

/**
 * Sets each element to what `fn` gives for it and its row-major index. If `fn` throws, nothing changes.
 *
 * @op method
 */
export function apply_(input: Tensor, fn: (value: number, index: number) => Scalar): Tensor {
  if (mode.recording && requiresGrad(input))
    throw new AutogradError("a function has no gradient; detach() the tensor, or do it inside noGrad(() => ...)");
  return updating(input, () => assign(input, map(clone(input), fn)));
}

/** Not an op, since it must open no scope: the tensors that `fn` makes are the caller's. */
export function borrow<T>(input: Tensor, fn: (elements: NumberArray) => T): T {
  return named("borrow", () => {
    if (typeof fn !== "function") throw new ValueError(`expected a function, not ${showValue(fn)}`);
    mode.observer?.read(input);
    return lendElements(input, (elements) => {
      const result = synchronous(fn(elements as NumberArray), undefined, "use value, or await data()");
      if (!ArrayBuffer.isView(result) || result.buffer !== elements.buffer) return result;
      throw new ValueError("the array is valid only during the call; return a copy of it, from slice()");
    });
  });
}

/** Not an op, since it must open no scope: the layers' tensors are the caller's, to keep or to `tidy`. */
export function sequential(input: Tensor, callables: readonly Callable[]): Tensor {
  const refuse = (message: string): never => {
    throw new ValueError(message, "sequential");
  };
  if (!Array.isArray(callables)) refuse(`expected an array of layers, not ${showValue(callables)}`);
  return callables.reduce<Tensor>((value, step, at) => {
    if (typeof step !== "function" && typeof step?.forward !== "function")
      refuse(`item ${at} is ${showValue(step)}, not a function or an object with a forward method`);
    const result = synchronous(typeof step === "function" ? step(value) : step.forward(value), "sequential");
    return result instanceof Tensor ? result : refuse(`item ${at} gave ${showValue(result)}, not a tensor`);
  }, input);
}
