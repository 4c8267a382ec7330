// A tensor's `grad`. Knowing whether a user has ever read it lets `zeroGrad` free it at once.

import { ShapeError, showShape, showValue, ValueError } from "../errors.js";
import { tracing } from "../graph/state.js";
import { keep } from "../runtime/scope.js";
import { sameShape } from "../tensor/layout.js";
import { GRAD_SHOWN, Tensor } from "../tensor/tensor.js";

/** A tensor with a gradient has this as an own property, as `delete t.grad` would miss the one on the prototype. */
const OWN_GRAD: PropertyDescriptor = {
  configurable: true,
  get(this: Tensor) {
    return exposeGrad(this);
  },
  set(this: Tensor, grad: unknown) {
    setGrad(this, grad);
  },
};

/** The gradient, for code that will not show it to a user. */
export function peekGrad(owner: Tensor): Tensor | undefined {
  const tensor = tracing.current?.touchGrad(owner, false) ?? owner;
  if (tensor._grad !== undefined && !Object.hasOwn(tensor, "grad")) dropGrad(tensor);
  return tensor._grad;
}

export function exposeGrad(tensor: Tensor): Tensor | undefined {
  const grad = peekGrad(tensor);
  if (grad !== undefined) tensor._flags |= GRAD_SHOWN;
  return grad;
}

export function dropGrad(owner: Tensor): void {
  const tensor = tracing.current?.touchGrad(owner, true) ?? owner;
  const grad = tensor._grad;
  tensor._grad = undefined;
  if ((tensor._flags & GRAD_SHOWN) === 0) grad?.dispose();
  tensor._flags &= ~GRAD_SHOWN;
}

/** Gives a tensor a gradient that no user has seen. */
export function storeGrad(owner: Tensor, grad: Tensor): void {
  const tensor = tracing.current?.touchGrad(owner, true) ?? owner;
  dropGrad(tensor);
  if (!Object.hasOwn(tensor, "grad")) Object.defineProperty(tensor, "grad", OWN_GRAD);
  tensor._grad = keep(grad);
  // A replay sets gradients by itself.
  tracing.current?.kept.delete(grad);
}

/** A user's assignment. */
export function setGrad(tensor: Tensor, grad: unknown): void {
  if (grad == null) {
    dropGrad(tensor);
    return;
  }
  if (!(grad instanceof Tensor)) throw new ValueError(`expected a tensor or undefined, not ${showValue(grad)}`, "grad");
  if (!sameShape(grad.shape, tensor.shape)) {
    throw new ShapeError(
      `a gradient of shape ${showShape(grad.shape)} does not fit ${showShape(tensor.shape)}`,
      "grad",
    );
  }
  storeGrad(tensor, grad);
  tensor._flags |= GRAD_SHOWN;
}
