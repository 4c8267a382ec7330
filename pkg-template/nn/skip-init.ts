// Building layers without initialising them.

import { requireFunction } from "../api/arguments.js";
import { showValue, ValueError } from "../errors.js";
import { type Interceptor, intercept } from "../runtime/dispatch.js";
import { synchronous } from "../runtime/synchronous.js";
import type { Tensor } from "../tensor/tensor.js";
import { Module } from "./module.js";
import { allocated, building, isStandIn } from "./stand-in.js";

/** A constructor may go on to change its weights in place, which must do nothing while they have no memory. */
const ignoreWrites: Interceptor = (next) => ({
  create: (layout, bytes) => next.create(layout, bytes),
  execute: (op, inputs, attributes, rest) => next.execute(op, inputs, attributes, rest),
  executeInPlace(op, inputs, attributes) {
    if (!isStandIn(inputs[0] as Tensor)) next.executeInPlace(op, inputs, attributes);
  },
});

/**
 * Gives what `build` returns. The parameters of the built-in layers that it makes have shapes, but no memory, and no
 * random numbers are drawn for them. They read as NaN until `loadStateDict` or `nn.init` gives them values.
 */
export function withoutWeights<T>(build: () => T): T {
  requireFunction("withoutWeights", build);
  if (building.skipsWeights) return synchronous(build(), "withoutWeights");
  building.skipsWeights = true;
  intercept("skip", ignoreWrites);
  try {
    return synchronous(build(), "withoutWeights");
  } finally {
    building.skipsWeights = false;
    intercept("skip", undefined);
  }
}

/** `new moduleClass(...args)`, with parameters that have memory but arbitrary elements. No random numbers are drawn. */
export function skipInit<Args extends unknown[], T extends Module>(
  moduleClass: new (...args: Args) => T,
  ...args: NoInfer<Args>
): T {
  if (!(moduleClass?.prototype instanceof Module))
    throw new ValueError(`expected a class that extends nn.Module, not ${showValue(moduleClass)}`, "skipInit");
  const module = withoutWeights(() => new moduleClass(...args));
  if (!building.skipsWeights) module.parameters().forEach(allocated);
  return module;
}
