// `useKernels`: the "kernels" stage of the dispatcher.

import { requireFunction } from "../api/arguments.js";
import { isPlainObject } from "../api/tree.js";
import { showValue, ValueError } from "../errors.js";
import { table } from "../generated/table.js";
import { deferral } from "../runtime/deferral.js";
import { cpu, type Executor, intercept } from "../runtime/dispatch.js";
import { executeView, type Inputs, planLayouts } from "../runtime/frame.js";
import type { Primitive } from "../runtime/primitive.js";
import { scoped } from "../runtime/scope.js";
import type { Layout } from "../tensor/layout.js";
import { Tensor } from "../tensor/tensor.js";
import { type Kernel, runKernel } from "./kernel.js";
import { isCustomOp } from "./ops.js";

/** Kernels by the name of the op. Each gets the op's settings as a list, and may return `false` to leave a call alone. */
export type Kernels = Readonly<Record<string, Kernel<readonly unknown[]>>>;

/** The built-in ops, beside the pointwise ones, whose names and settings are public. */
const SWAPPABLE =
  "matmul conv softmax layerNorm avgPool sum mean prod amax amin argmax argmin cumsum cumprod gather indexSelect";

const sets = new Map<string, Map<string, Kernels[string]>>([["default", new Map()]]);
let choice = "default";
/** Whether a user's kernel is running. The ops that it calls get the built-in ones. */
let isInside = false;

/** The operands of a pointwise op come broadcast, and in the result's dtype unless that is bool. */
function operandFor(op: Primitive, input: Inputs[number], { shape, info }: Layout): Tensor | undefined {
  if (op.family !== "pointwise") return input as Tensor | undefined;
  const dtype = info.kind !== "bool" ? info.name : input instanceof Tensor ? input.dtype : "float64";
  const tensor = input instanceof Tensor && input.dtype === dtype ? input : cpu.execute(table.cast, [input], [dtype]);
  return executeView(table.expand, tensor, [shape]);
}

function swapped(op: Primitive, inputs: Inputs, attributes: readonly unknown[], inPlace: boolean): Tensor | undefined {
  const kernel = isInside ? undefined : sets.get(choice)?.get(op.name);
  if (kernel === undefined || inputs.some((input) => input instanceof Tensor && input.device !== "cpu"))
    return undefined;
  if (inPlace) planLayouts(op, inputs, attributes, true);
  const [layout] = planLayouts(op, inputs, attributes, false);
  isInside = true;
  try {
    return scoped(() => {
      const operands = inputs.map((input) => operandFor(op, input, layout));
      return runKernel(kernel, operands, layout, attributes);
    });
  } finally {
    isInside = false;
  }
}

const swapping = (next: Executor): Executor => ({
  execute: (op, inputs, attributes, rest) =>
    swapped(op, inputs, attributes, false) ?? next.execute(op, inputs, attributes, rest),
  executeInPlace(op, inputs, attributes) {
    const result = swapped(op, inputs, attributes, true);
    if (result === undefined) next.executeInPlace(op, inputs, attributes);
    else next.executeInPlace(table.assign, [inputs[0], result], []);
    result?.dispose();
  },
  create: (layout, bytes) => next.create(layout, bytes),
});

function checked(kernels: Kernels): Map<string, Kernels[string]> {
  if (!isPlainObject(kernels))
    throw new ValueError(`expected an object of kernels, not ${showValue(kernels)}`, "useKernels");
  for (const [name, kernel] of Object.entries(kernels)) {
    const isPointwise = table[name as "add"]?.family === "pointwise";
    if (!isPointwise && !SWAPPABLE.split(" ").includes(name) && !isCustomOp(name)) {
      throw new ValueError(
        `${showValue(name)} has no kernel to swap; there are the pointwise ops, custom ops, and ${SWAPPABLE.replaceAll(" ", ", ")}`,
        "useKernels",
      );
    }
    requireFunction("useKernels", kernel);
  }
  return new Map(Object.entries(kernels));
}

/**
 * Switches to a named set of CPU kernels, which `kernels` registers first if it is given. Ops that the set lacks keep
 * their own, and `"default"` is the built-in set. Returns the name of the earlier choice.
 */
export function useKernels(name: string, kernels?: Kernels): string {
  if (kernels !== undefined) {
    if (typeof name !== "string" || name === "default") {
      throw new ValueError(`${showValue(name)} cannot name a set of kernels`, "useKernels");
    }
    sets.set(name, checked(kernels));
  } else if (!sets.has(name)) {
    throw new ValueError(`there is no set ${showValue(name)}; there are ${[...sets.keys()].join(", ")}`, "useKernels");
  }
  deferral.current?.flush();
  const earlier = choice;
  choice = name;
  intercept("kernels", name === "default" ? undefined : swapping);
  return earlier;
}
