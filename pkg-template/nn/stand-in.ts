// A stand-in is a weight that has a shape, a dtype and a device, but no memory yet. It is one NaN that is expanded to
// the shape, so a model that runs before it is loaded gives NaN, and never plausible numbers.

import * as P from "../generated/primitives.js";
import { empty } from "../ops/create.js";
import { rebind } from "../ops/rebind.js";
import { asStrided } from "../ops/views.js";
import { onDevice } from "../runtime/placement.js";
import { scoped } from "../runtime/scope.js";
import type { Storage } from "../runtime/storage.js";
import type { Tensor } from "../tensor/tensor.js";

/** @internal Whether layers are being built inside `withoutWeights`. */
export const building = { skipsWeights: false };

const storages = new WeakSet<Storage>();

/** @internal Whether a tensor is a stand-in, or a view of one. */
export const isStandIn = (tensor: Tensor): boolean => storages.has(tensor._storage as Storage);

/** @internal A stand-in that repeats a 0-d tensor. */
export function standIn(element: Tensor, shape: readonly number[]): Tensor {
  storages.add(element._storage as Storage);
  return P.expand(element, shape);
}

/** @internal The result of a copy or a cast, which for a stand-in is another stand-in. */
export const copied = (tensor: Tensor, copy: (tensor: Tensor) => Tensor): Tensor =>
  isStandIn(tensor) ? standIn(copy(asStrided(tensor, [], [])), tensor.shape) : copy(tensor);

/** @internal Gives a stand-in memory of its own, with arbitrary elements, so that it can be written. */
export function allocated(tensor: Tensor): Tensor {
  if (!isStandIn(tensor) || tensor._base !== null) return tensor;
  onDevice(tensor.device, () => scoped(() => rebind(tensor, empty(tensor.shape, tensor.dtype))));
  return tensor;
}
