// catniff's backward pass, on margay's engine. A tensor that a script has seen is `retained` by its node, which is how a
// pass finds it, so a graph goes when its tensors do.

import { dropGrad, peekGrad } from "../autograd/grad-field.js";
import { alias, attach, detachedAlias, edgeOf, edgesOf, gradFnOf, requiresGrad } from "../autograd/graph.js";
import { mode, withRecording } from "../autograd/mode.js";
import { Accumulator, type Grads, Node } from "../autograd/node.js";
import { runBackward } from "../backward/engine.js";
import * as P from "../generated/primitives.js";
import { cast } from "../ops/convert.js";
import { full } from "../ops/create.js";
import { sumToSize } from "../ops/reduce.js";
import { onDevice } from "../runtime/placement.js";
import { scoped, unscoped } from "../runtime/scope.js";
import { synchronous } from "../runtime/synchronous.js";
import { sameShape } from "../tensor/layout.js";
import { type Tensor as MargayTensor, REQUIRES_GRAD, storageOf } from "../tensor/tensor.js";
import { writeGrad } from "./grad.js";
import { Tensor } from "./tensor.js";

/** Calls `visit` for each tensor that takes its gradient from a node. */
function eachOwner(node: Node, visit: (tensor: MargayTensor) => void): void {
  if (node instanceof Accumulator) {
    if (node.leaf._storage !== null && edgeOf(node.leaf) === node) visit(node.leaf);
  } else if (node.retained !== null) {
    for (const { tensor } of node.retained) if (tensor._storage !== null && tensor._node === node) visit(tensor);
  }
}

function hasOwner(node: Node): boolean {
  let found = false;
  eachOwner(node, () => {
    found = true;
  });
  return found;
}

/** The tensors that some nodes lead to. Unless `deep` is set, it looks no further than the first on each path. */
function ownersFrom(start: Iterable<Node | null>, deep: boolean): MargayTensor[] {
  const [nodes, owners] = [new Set(start), [] as MargayTensor[]];
  const note = (tensor: MargayTensor): unknown => owners.push(tensor);
  for (const node of nodes) {
    if (node === null) continue;
    const before = owners.length;
    eachOwner(node, note);
    if (deep || owners.length === before) for (const next of node.next) nodes.add(next);
  }
  return owners;
}

const handMadeFn = (tensor: MargayTensor): (() => void) | null => (tensor instanceof Tensor ? tensor._gradFn : null);

/** Adds to a tensor's `grad`. The sum is a new tensor, as a script may hold the old one. */
function accumulate(tensor: MargayTensor, grad: MargayTensor): void {
  const old = peekGrad(tensor);
  const total = old === undefined ? grad : P.add(old, grad);
  writeGrad(tensor, mode.recording ? alias(total) : detachedAlias(total));
}

/** Runs `body` in a scope and on the CPU, recording only if gradients are to have graphs. */
const asPass = (body: () => void): void => onDevice("cpu", () => withRecording(Tensor.createGraph, () => scoped(body)));

/** Sums a gradient down to a tensor's shape, casts it, and adds it to that tensor's `grad`. */
export function addGrad(tensor: MargayTensor, grad: MargayTensor): void {
  asPass(() => {
    const { shape } = tensor;
    const ones = new Array<number>(Math.max(shape.length - grad.ndim, 0)).fill(1);
    const padded = ones.length === 0 ? grad : P.reshape(grad, [...ones, ...grad.shape]);
    const extra = padded.ndim - shape.length;
    const reach = padded.shape.map((size, dim) => (size === 1 && dim >= extra ? shape[dim - extra] : size));
    const summed = sameShape(grad.shape, shape) ? grad : sumToSize(P.expand(padded, reach), shape);
    accumulate(tensor, cast(summed, tensor.dtype));
  });
}

/** Runs the engine from `root`, and adds what arrives at each wanted node to its tensors. */
function propagate(root: MargayTensor, grad: MargayTensor, wants: (node: Node) => boolean): void {
  runBackward([root], [grad], {
    createGraph: Tensor.createGraph,
    retainGraph: true,
    wants,
    receive: (node, grads) =>
      eachOwner(node, (tensor) => {
        const arrived = grads[tensor._resultIndex];
        if (arrived === undefined) return;
        if (peekGrad(tensor) !== undefined) accumulate(tensor, arrived);
        else if (mode.recording) writeGrad(tensor, alias(arrived));
        else writeGrad(tensor, takeOver(tensor, arrived));
      }),
  });
}

/** A holder of one of the engine's gradients. A leaf is the last to need it, and so takes it without a copy. */
function takeOver(tensor: MargayTensor, grad: MargayTensor): MargayTensor {
  const held = detachedAlias(grad);
  if (tensor._node === null) grad.dispose();
  return held;
}

/** The `gradFn` of an op's result: it sends the tensor's `grad` as far as the op's inputs. */
export function defaultGradFn(tensor: MargayTensor): () => void {
  const [node, resultIndex] = [gradFnOf(tensor), tensor._resultIndex];
  return () => {
    const grad = peekGrad(tensor);
    if (node === undefined || grad === undefined) return;
    const root = detachedAlias(tensor);
    Object.assign(root, { _node: node, _resultIndex: resultIndex, _flags: REQUIRES_GRAD });
    const inputs = new Set(ownersFrom(node.next, false).map((input) => edgeOf(input) as Node));
    // With their edges taken away for the moment, the engine stops at the inputs.
    const edges = [...inputs].map((input) => [input, input.next.splice(0)] as const);
    try {
      asPass(() => propagate(root, grad, (reached) => inputs.has(reached)));
    } finally {
      for (const [input, next] of edges) for (const edge of next) input.next.push(edge);
      root.dispose();
    }
  };
}

function inputsOf(tensor: MargayTensor): MargayTensor[] {
  if (handMadeFn(tensor) !== null) return (tensor as Tensor).children.filter(requiresGrad);
  return ownersFrom(gradFnOf(tensor)?.next ?? [], false);
}

/** The tensors that `root` reaches, through hand-made nodes too, each before its inputs. */
function inOrder(root: MargayTensor): MargayTensor[] {
  const [order, seen] = [[] as MargayTensor[], new Set([root])];
  const stack = [{ tensor: root, inputs: inputsOf(root) }];
  while (stack.length > 0) {
    const { tensor, inputs } = stack[stack.length - 1];
    const input = inputs.pop();
    if (input === undefined) {
      order.push(tensor);
      stack.pop();
    } else if (!seen.has(input)) {
      seen.add(input);
      stack.push({ tensor: input, inputs: inputsOf(input) });
    }
  }
  return order.reverse();
}

const filled = ({ shape, dtype }: MargayTensor, value: number): MargayTensor => P.expand(full([], value, dtype), shape);

/** A script's `gradFn` reads and writes `grad` fields, so with one in the graph the pass goes a tensor at a time. */
function propagateByHand(order: readonly MargayTensor[]): void {
  accumulate(order[0], filled(order[0], 1));
  for (const tensor of order) {
    if (peekGrad(tensor) === undefined) accumulate(tensor, filled(tensor, 0));
    const gradFn = handMadeFn(tensor) ?? defaultGradFn(tensor);
    unscoped(() => synchronous(gradFn.call(tensor)));
  }
}

/** Makes a gradient reach its own tensor, so that the next derivative replaces it even where that is zero. */
class TieNode extends Node {
  readonly name = "GradientBackward";

  backward([grad]: Grads): Grads {
    return [grad, undefined];
  }
}

function tie(tensor: MargayTensor): void {
  const grad = peekGrad(tensor) as MargayTensor;
  if (!grad._layout.info.isFloat) return;
  const tied = detachedAlias(grad);
  attach(tied, new TieNode(...edgesOf([grad, tensor])));
  writeGrad(tensor, tied);
}

/** Gives every tensor that `root` reaches its gradient, starting from ones. */
export function backward(root: Tensor, zeroGrad: boolean): void {
  storageOf(root);
  if (Tensor.noGrad || !requiresGrad(root)) return;
  const recorded = ownersFrom([edgeOf(root)], true);
  const byHand = recorded.some((tensor) => handMadeFn(tensor) !== null);
  const reached = byHand ? inOrder(root) : recorded;
  // Old gradients are set aside and added afterwards, so that they are not sent back a second time.
  const old = zeroGrad ? [] : reached.map((tensor) => peekGrad(tensor)).map((grad) => grad && alias(grad));
  for (const tensor of reached) dropGrad(tensor);
  asPass(() => {
    try {
      if (byHand) propagateByHand(reached);
      else propagate(root, full(root.shape, 1, root.dtype), hasOwner);
    } finally {
      for (const [at, grad] of old.entries()) {
        if (grad !== undefined) accumulate(reached[at], grad);
        grad?.dispose();
      }
    }
    for (const tensor of reached) {
      if (peekGrad(tensor) === undefined) accumulate(tensor, filled(tensor, 0));
      if (mode.recording) tie(tensor);
    }
  });
}
