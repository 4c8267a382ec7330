// A list of parameters as one vector, and back.
import { assign } from "../autograd/call.js";
import { named, ShapeError, showShape, ValueError } from "../errors.js";
import * as P from "../generated/primitives.js";
import { cat } from "../ops/join.js";
import { scoped } from "../runtime/scope.js";
import { requireTensor, type Tensor } from "../tensor/tensor.js";
import { tensorList, untracked } from "./gradients.js";

/** The elements of all the tensors, in one new vector through which gradients reach them. */
export function parametersToVector(parameters: Tensor | Iterable<Tensor>): Tensor {
  const list = tensorList("parametersToVector", parameters);
  if (list.length === 0) throw new ValueError("there are no parameters", "parametersToVector");
  return named("parametersToVector", () => scoped(() => cat(list.map((one) => P.reshape(one, [one.numel])))));
}

/** Copies a vector's elements into the tensors in turn, unrecorded. They do not share its storage afterwards. */
export function vectorToParameters(vec: Tensor, parameters: Tensor | Iterable<Tensor>): void {
  const list = tensorList("vectorToParameters", parameters);
  const length = list.reduce((sum, { numel }) => sum + numel, 0);
  named("vectorToParameters", () => {
    requireTensor(vec);
    if (vec.ndim !== 1 || vec.numel !== length)
      throw new ShapeError(`expected a vector of the parameters' ${length} elements, not ${showShape(vec.shape)}`);
    let start = 0;
    for (const one of list) {
      untracked(() => void assign(one, P.reshape(P.slice(vec, 0, start, start + one.numel, 1), one.shape)));
      start += one.numel;
    }
  });
}
