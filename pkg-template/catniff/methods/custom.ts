// Recorded ops whose formula and gradients are a script's own functions.

import { requireFunction } from "../../api/arguments.js";
import { joint, record } from "../../autograd/derivative.js";
import { detachedAlias } from "../../autograd/graph.js";
import { mode } from "../../autograd/mode.js";
import { showValue, ValueError } from "../../errors.js";
import * as P from "../../generated/primitives.js";
import { zeros } from "../../ops/create.js";
import { track, unscoped } from "../../runtime/scope.js";
import { synchronous } from "../../runtime/synchronous.js";
import { Tensor as MargayTensor } from "../../tensor/tensor.js";
import { defineMethods, twin } from "../apply.js";
import { separate } from "../grad.js";
import { mapOne, mapTwo } from "../map.js";
import { toTensor } from "../operands.js";
import type { Tensor } from "../tensor.js";
import type { Other } from "../types.js";

type OneGrad = (self: Tensor, outGrad: Tensor) => Tensor;
type TwoGrad = (self: Tensor, other: Tensor, outGrad: Tensor) => Tensor;

export interface CustomMethods {
  /** Calls `op` for each element. `thisGrad` gives the gradient, which is zero without it. */
  elementWiseSelfDAG(op: (value: number) => number, thisGrad?: OneGrad): Tensor;
  /** Calls `op` for each pair of elements, broadcast and promoted. A gradient without a callback is zero. */
  elementWiseABDAG(other: Other, op: (a: number, b: number) => number, thisGrad?: TwoGrad, otherGrad?: TwoGrad): Tensor;
}

/** A tensor for a callback, which may store it. It is in the graph only if the gradient is to have one. */
function shown(tensor: MargayTensor): Tensor {
  return twin(mode.recording ? tensor : track(detachedAlias(tensor)));
}

/** Each input's gradient, from its callback. */
const CUSTOM = joint<readonly (((...tensors: Tensor[]) => Tensor) | undefined)[]>("a b", (grad, context, needs) => {
  const inputs = context.has(1) ? [context.a, context.b] : [context.a];
  return context.attributes.map((callback, at) => {
    if (!needs[at]) return undefined;
    if (callback === undefined) return zeros(inputs[at].shape, inputs[at].dtype);
    requireFunction("backward", callback);
    const result: unknown = unscoped(() => synchronous(callback(...inputs.map(shown), separate(shown(grad)))));
    if (!(result instanceof MargayTensor))
      throw new ValueError(`a gradient callback must return a tensor, not ${showValue(result)}`);
    return result.numel < grad.numel && result.numel < inputs[at].numel ? P.expand(result, inputs[at].shape) : result;
  });
});

defineMethods<CustomMethods>({
  elementWiseSelfDAG: (input, op, thisGrad) => record("elementWise", CUSTOM, [input], [thisGrad], mapOne(input, op)),
  elementWiseABDAG(input, other, op, thisGrad, otherGrad) {
    const operand = toTensor(other, input.dtype);
    return record("elementWise", CUSTOM, [input, operand], [thisGrad, otherGrad], mapTwo(input, operand, op));
  },
});
