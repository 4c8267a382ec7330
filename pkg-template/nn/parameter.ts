import { switchOf } from "../api/arguments.js";
import { setRequiresGrad } from "../autograd/graph.js";
import { keep } from "../runtime/scope.js";
import { requireTensor, storageOf, Tensor } from "../tensor/tensor.js";

/** A tensor that a module trains, and lists even while it is frozen. It is a new leaf on `data`'s storage. */
export class Parameter extends Tensor {
  constructor(data: Tensor, requiresGrad: boolean | { requiresGrad?: boolean } = true) {
    requireTensor(data, "Parameter");
    const wanted = switchOf("Parameter", "requiresGrad", requiresGrad);
    super(storageOf(data), data._layout);
    this._offset = data._offset;
    setRequiresGrad(keep(this), wanted);
  }
}

/** Plain leaves that have been listed as parameters, so that freezing one does not hide it. */
const listed = new WeakSet<Tensor>();

/** @internal A `Parameter`, or any leaf that requires a gradient. */
export function isParameter(tensor: Tensor): boolean {
  if (tensor instanceof Parameter) return true;
  if (tensor.requiresGrad && tensor.isLeaf) listed.add(tensor);
  return listed.has(tensor);
}
