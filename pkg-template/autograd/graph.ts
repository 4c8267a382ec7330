// A tensor's place in the autograd graph.
import { AutogradError, DTypeError, showShape } from "../errors.js";
// biome-ignore lint/style/noRestrictedImports: only a type, which loads no code.
import type { SparseTensor } from "../ops/sparse/tensor.js";
import { extrasOf, handle, REQUIRES_GRAD, storageOf, Tensor } from "../tensor/tensor.js";
import { mode } from "./mode.js";
import { Accumulator, type Edges, type Node } from "./node.js";
import { StridedViewNode } from "./views.js";

export const isSparse = (tensor: Tensor | undefined): tensor is SparseTensor => tensor?.isSparse === true;

/** The tensor that owns a view's history. A base that has been bound to another storage no longer does. */
export function baseOf(tensor: Tensor): Tensor | null {
  const base = tensor._base;
  if (base?._storage && tensor._storage !== null && base._storage !== tensor._storage) tensor._base = null;
  return tensor._base;
}

export function requiresGrad(tensor: Tensor): boolean {
  return ((tensor._flags | (baseOf(tensor)?._flags ?? 0)) & REQUIRES_GRAD) !== 0;
}

/** Whether a copy of a tensor's numbers, made now, could cost it a gradient. A loss after its `backward` has none to lose. */
export function awaitsGradient(tensor: Tensor): boolean {
  return mode.recording && requiresGrad(tensor) && gradFnOf(tensor)?.isSpent !== true;
}

export function anyRequiresGrad(inputs: readonly unknown[]): boolean {
  for (let at = 0; at < inputs.length; at++) {
    const input = inputs[at];
    if (input instanceof Tensor && requiresGrad(input)) return true;
  }
  return false;
}

/** Gives a view a history that starts from its base as that is now. */
function rebuildViewNode(view: Tensor, base: Tensor): void {
  attach(view, new StridedViewNode(edgesOf([base]), view, base));
  view._baseNode = base._node;
}

/** The node that computed a tensor. A view whose base has since been written gets a new one. */
export function gradFnOf(tensor: Tensor): Node | undefined {
  const base = baseOf(tensor);
  if (base !== null && requiresGrad(base) && (tensor._node === null || tensor._baseNode !== base._node)) {
    rebuildViewNode(tensor, base);
  }
  return tensor._node ?? undefined;
}

/** The node that takes a tensor's gradient, as its result number `tensor._resultIndex`. */
export function edgeOf(tensor: Tensor): Node | null {
  if (!requiresGrad(tensor)) return null;
  const node = gradFnOf(tensor);
  if (node !== undefined) return node;
  const extras = extrasOf(tensor);
  extras.accumulator ??= new Accumulator(tensor);
  extras.accumulator.results[0] = tensor._layout;
  return extras.accumulator;
}

/** A new node's `next` and `resultIndices`. */
export function edgesOf(inputs: readonly unknown[]): Edges {
  const next = inputs.map((input) => (input instanceof Tensor ? edgeOf(input) : null));
  return [next, inputs.map((input) => (input instanceof Tensor ? input._resultIndex : 0))];
}

/** Makes a tensor the next result of a node. A `retainGrad` on it moves along. */
export function attach(tensor: Tensor, node: Node): void {
  const resultIndex = node.results.push(tensor._layout) - 1;
  const old = tensor._node;
  if (old?.retained?.some((entry) => entry.tensor === tensor)) {
    old.retained = old.retained.filter((entry) => entry.tensor !== tensor);
    node.retained = [...(node.retained ?? []), { resultIndex, tensor }];
  }
  tensor._node = node;
  tensor._resultIndex = resultIndex;
  tensor._flags |= REQUIRES_GRAD;
  mode.batching?.(tensor, node);
}

/** Takes a tensor out of the graph. */
export function cutHistory(tensor: Tensor): void {
  tensor._node = tensor._base = tensor._baseNode = null;
  tensor._resultIndex = 0;
  tensor._flags &= ~REQUIRES_GRAD;
}

export function setRequiresGrad(tensor: Tensor, wanted: boolean): void {
  if (gradFnOf(tensor) !== undefined) {
    if (wanted) return;
    throw new AutogradError("only a leaf can stop requiring a gradient; use detach()", "requiresGrad");
  }
  if (!wanted) {
    tensor._flags &= ~REQUIRES_GRAD;
    return;
  }
  if (!tensor._layout.info.isInexact) {
    throw new DTypeError(
      `only floating-point and complex tensors can have gradients, not ${tensor.dtype}`,
      "requiresGrad",
    );
  }
  if (tensor._layout.info.blockSize > 1)
    throw new DTypeError(`a ${tensor.dtype} tensor is frozen; call dequantize() to train it`, "requiresGrad");
  // As a leaf it owns its history, and that of its views.
  cutHistory(tensor);
  tensor._flags |= REQUIRES_GRAD;
}

/** Whether a gradient may be changed in place or adopted: nothing else can see its storage, which it fills in order. */
export function isExclusive(grad: Tensor): boolean {
  if (grad.isSparse) return false;
  const storage = storageOf(grad);
  // Inside `vmap`, several storages may share the same bytes.
  if (mode.recording || mode.batching !== null) return false;
  return storage.holders === 1 && grad._layout.contiguous && storage.length === grad.numel;
}

/** Another holder of a tensor's elements, outside the graph and outside every scope. */
export function detachedAlias(tensor: Tensor): Tensor {
  if (tensor._storage === null && isSparse(tensor)) return tensor.shared();
  return handle(storageOf(tensor), tensor._layout, tensor._offset);
}

/** Another holder of a tensor's elements and of its place in the graph as it is now, outside every scope. */
export function alias(tensor: Tensor): Tensor {
  const copy = detachedAlias(tensor);
  copy._node = edgeOf(tensor);
  if (copy._node !== null) {
    copy._resultIndex = tensor._resultIndex;
    copy._flags = REQUIRES_GRAD;
  }
  return copy;
}

/** A tensor that a node needs for `backward`. */
export class Saved {
  private readonly tensor: Tensor;
  private readonly version: number;

  constructor(tensor: Tensor) {
    this.tensor = alias(tensor);
    this.version = storageOf(tensor).version;
  }

  unpack(node: Node): Tensor {
    const { tensor } = this;
    if (tensor._storage === null) {
      throw new AutogradError(`an earlier pass freed what ${node.name} saved; pass { retainGraph: true } to that one`);
    }
    if (tensor._storage.version !== this.version) {
      throw new AutogradError(
        `${node.name} needs a ${tensor.dtype} tensor of shape ${showShape(tensor.shape)} that has since been changed in ` +
          `place (version ${this.version}, now ${tensor._storage.version}); use the op that makes a new tensor, or clone it`,
      );
    }
    return tensor;
  }

  release(): void {
    this.tensor.dispose();
  }
}
