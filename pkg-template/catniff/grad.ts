// The `grad` field. A pass gives every tensor that it reaches a gradient, and few are ever read, so a stored gradient may
// share its storage and have any strides. It becomes a dense tensor of catniff's when it is first read.
import { dropGrad, exposeGrad, peekGrad, setGrad, storeGrad } from "../autograd/grad-field.js";
import { table } from "../generated/table.js";
import { rebind } from "../ops/rebind.js";
import { execute } from "../runtime/dispatch.js";
import { keep } from "../runtime/scope.js";
import { GRAD_SHOWN, type Tensor as MargayTensor } from "../tensor/tensor.js";
import { adopt } from "./apply.js";
import { inheritDevice } from "./devices.js";
import { Tensor } from "./tensor.js";
import { ownsStorage } from "./value.js";

/** Gives a tensor dense storage of its own, if it has none. Its place in the graph stays. */
export function separate<T extends MargayTensor>(tensor: T): T {
  if (ownsStorage(tensor)) return tensor;
  const copy = execute(table.cast, [tensor], [tensor.dtype]);
  rebind(tensor, copy);
  copy.dispose();
  return tensor;
}

export function readGrad(tensor: Tensor): Tensor | undefined {
  const stored = peekGrad(tensor);
  if (stored === undefined || (tensor._flags & GRAD_SHOWN) !== 0) return stored as Tensor | undefined;
  const grad = adopt(separate(stored));
  stored.dispose();
  tensor._grad = keep(grad);
  exposeGrad(tensor);
  if (tensor._device !== "cpu") inheritDevice(grad, tensor._device);
  return grad;
}

/** An own property, so that `delete t.grad` is noticed. */
const OWN_GRAD: PropertyDescriptor = {
  configurable: true,
  get(this: Tensor) {
    return readGrad(this);
  },
  set(this: Tensor, grad: unknown) {
    setGrad(this, grad);
  },
};

/** Gives a tensor a gradient, of which nothing else holds the handle. */
export function writeGrad(tensor: MargayTensor, grad: MargayTensor): void {
  dropGrad(tensor);
  if (tensor instanceof Tensor) Object.defineProperty(tensor, "grad", OWN_GRAD);
  // A leaf's gradient is one that margay's own functions may change in place.
  storeGrad(tensor, tensor._node === null || !(tensor instanceof Tensor) ? separate(grad) : grad);
}
