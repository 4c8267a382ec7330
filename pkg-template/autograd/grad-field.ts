// A tensor's `grad`. Knowing whether a user has ever read it lets `zeroGrad` free it at once.

import { ShapeError, showShape, showValue, ValueError } from "../errors.js";
import { type Deferral, undoLog } from "../runtime/deferral.js";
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
export function peekGrad(tensor: Tensor): Tensor | undefined {
  if (tensor._grad !== undefined && !Object.hasOwn(tensor, "grad")) dropGrad(tensor);
  return tensor._grad;
}

export function exposeGrad(tensor: Tensor): Tensor | undefined {
  const grad = peekGrad(tensor);
  if (grad !== undefined) tensor._flags |= GRAD_SHOWN;
  return grad;
}

/** Keeps a gradient that is being dropped inside `jit` until the ops before this point are known to have worked. */
function dropUndoably(tensor: Tensor, grad: Tensor | undefined, shown: number, log: Deferral): void {
  // Holding a gradient that is not computed yet would make the program store it.
  const isKept = grad?._storage != null && (shown !== 0 || !log.isPending(grad._storage));
  const release = (): void => void (shown === 0 && grad?.dispose());
  if (!isKept) release();
  const restore = (): void => {
    if (!isKept || tensor._storage === null) {
      dropGrad(tensor);
      release();
    } else {
      storeGrad(tensor, grad as Tensor);
      tensor._flags |= shown;
    }
  };
  log.onFailure(restore, isKept ? release : undefined);
}

export function dropGrad(tensor: Tensor): void {
  const grad = tensor._grad;
  const shown = tensor._flags & GRAD_SHOWN;
  const log = undoLog();
  tensor._grad = undefined;
  tensor._flags &= ~GRAD_SHOWN;
  if (log !== undefined) dropUndoably(tensor, grad, shown, log);
  else if (shown === 0) grad?.dispose();
}

/** Gives a tensor a gradient that no user has seen. */
export function storeGrad(tensor: Tensor, grad: Tensor): void {
  dropGrad(tensor);
  if (!Object.hasOwn(tensor, "grad")) Object.defineProperty(tensor, "grad", OWN_GRAD);
  tensor._grad = keep(grad);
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
