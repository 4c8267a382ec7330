// `customVjp`

import { requireFunction } from "../api/arguments.js";
import { flatten, flattenLike, isPlainObject, type Structure, unflatten } from "../api/tree.js";
import { CustomFunction, type FunctionContext } from "../backward/function.js";
import { AutogradError, named, showValue } from "../errors.js";
import { synchronous } from "../runtime/synchronous.js";
import { Tensor } from "../tensor/tensor.js";

/** The gradient of a value: nested as it is, with `null` for any part that has none. */
type GradientOf<T> = (T extends Tensor ? Tensor : { readonly [K in keyof T]?: GradientOf<T[K]> }) | null | undefined;

type Backward = (grad: unknown, inputs: unknown[], output: unknown) => unknown;

/** One gradient for each leaf, where `null` or a missing key stands for all below it. */
function gradientsIn(structure: Structure, value: unknown, what: string): unknown[] {
  if (structure === null) return [value];
  const { keys, children } = structure;
  const gaps = (keys ?? []).map((key) => [key, null]);
  const whole = isPlainObject(value) && keys !== null ? { ...Object.fromEntries(gaps), ...value } : value;
  const parts = flattenLike({ keys, children: children.map(() => null) }, whole, what, value == null);
  return children.flatMap((child, at) => gradientsIn(child, parts[at], `${what}[${JSON.stringify(keys?.[at] ?? at)}]`));
}

/** @internal Calls `forward` unrecorded, and records the call as one node with `backward` as its derivative. */
export function callWithVjp(
  name: string,
  forward: (args: unknown[]) => unknown,
  backward: Backward | undefined,
  args: unknown[],
): unknown {
  const [inputs, inputStructure] = named(name, () => flatten(args));
  const count = inputs.length;
  let outputStructure: Structure = null;
  /** The leaves of the arguments and then of the result, less the tensors, which are saved. */
  let others: unknown[] = [];
  const definition = {
    name,
    forward(context: FunctionContext): unknown[] {
      const [outputs, structure] = flatten(synchronous(forward(args)));
      const leaves = [...inputs, ...outputs];
      outputStructure = structure;
      others = leaves.map((leaf) => (leaf instanceof Tensor ? undefined : leaf));
      context.saveForBackward(...leaves.map((leaf) => (leaf instanceof Tensor ? leaf : undefined)));
      return outputs;
    },
    backward(context: FunctionContext, ...grads: unknown[]): unknown[] {
      if (backward === undefined) throw new AutogradError(`the op ${showValue(name)} was defined with no backward`);
      const leaves = context.savedTensors.map((tensor, at) => tensor ?? others[at]);
      const given = unflatten(inputStructure, leaves) as unknown[];
      const result = backward(
        unflatten(outputStructure, grads),
        given,
        unflatten(outputStructure, leaves.slice(count)),
      );
      return named(name, () =>
        gradientsIn(inputStructure, result instanceof Tensor ? [result] : synchronous(result), "the gradients"),
      );
    },
  };
  const outputs = CustomFunction.apply.call(definition, ...(inputs as [])) as unknown[];
  return unflatten(outputStructure, outputs);
}

/**
 * `fn` with a derivative of your own. `vjp(grad, inputs, output)` gets the gradient of the output, the list of arguments
 * and the output, and gives a list with each argument's gradient, or `null`. A tensor that needs a gradient
 * must be an argument: asking for that of one which `fn` closes over is an error.
 */
export function customVjp<Args extends unknown[], R>(
  fn: (...args: Args) => R,
  vjp: (grad: R, inputs: Args, output: R) => readonly GradientOf<Args[number]>[] | Tensor,
): (...args: Args) => R {
  requireFunction("customVjp", fn);
  requireFunction("customVjp", vjp);
  return (...args) =>
    callWithVjp(fn.name || "customVjp", (given) => fn(...(given as Args)), vjp as Backward, args) as R;
}
