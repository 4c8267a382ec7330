// The backward pass. It is iterative, so a graph of any depth works, and it frees each gradient once it has been used.

import { callInPlace } from "../autograd/call.js";
import { peekGrad, storeGrad } from "../autograd/grad-field.js";
import { alias, detachedAlias, edgeOf, isExclusive, isSparse } from "../autograd/graph.js";
import { mode, withRecording } from "../autograd/mode.js";
import type { Grads, Node } from "../autograd/node.js";
import { AutogradError, showShape, showValue } from "../errors.js";
import * as P from "../generated/primitives.js";
import { move } from "../ops/convert.js";
import { full } from "../ops/create.js";
import { sumToSize } from "../ops/reduce.js";
import { backend } from "../runtime/backend.js";
import { onDevice, placement } from "../runtime/placement.js";
import { closeScope, openScope, scoped, unscoped } from "../runtime/scope.js";
import { HOOK_REMEDY, synchronous } from "../runtime/synchronous.js";
import { type Layout, sameShape } from "../tensor/layout.js";
import { storageOf, Tensor } from "../tensor/tensor.js";
import { checkGradients } from "./anomaly.js";

/** The settings of one backward pass, and what it does with the gradients. */
export interface Pass {
  /** Whether gradients get graphs of their own. */
  readonly createGraph: boolean;
  /** Whether what the nodes saved survives the pass. */
  readonly retainGraph: boolean;
  /** Whether the caller wants this node's gradients. Only the nodes that lead to a wanted one run. */
  wants(node: Node): boolean;
  /** Takes a wanted node's gradients, which are disposed afterwards; `alias` and `accumulateGrad` hold on to one. */
  receive(node: Node, grads: Grads): void;
}

interface Visit {
  readonly node: Node;
  readonly wanted: boolean;
  /** Whether a node that it leads to is wanted. */
  runs: boolean;
  /** The visit of each of the node's `next`. */
  readonly targets: (Visit | undefined)[];
  readonly grads: Grads;
}

/** Every node that the roots lead to, oldest first, and the roots' own visits. */
function findNodes(roots: readonly Node[], pass: Pass): [order: Visit[], starts: Visit[]] {
  const order: Visit[] = [];
  const visitOf = (node: Node): Visit => {
    if (node.place < order.length && order[node.place].node === node) return order[node.place];
    const visit: Visit = {
      node,
      wanted: pass.wants(node),
      runs: false,
      targets: new Array(node.next.length),
      grads: [],
    };
    node.place = order.push(visit) - 1;
    return visit;
  };
  const starts = roots.map(visitOf);
  for (let at = 0; at < order.length; at++) {
    const { node, targets } = order[at];
    for (let input = 0; input < targets.length; input++) {
      const next = node.next[input];
      targets[input] = next === null ? undefined : visitOf(next);
    }
  }
  sortByAge(order.reverse());
  for (let at = 0; at < order.length; at++) order[at].runs = order[at].targets.some(isNeeded);
  return [order, starts];
}

/** The built-in sort takes a microsecond to start, which a small graph would notice. */
function sortByAge(visits: Visit[]): void {
  if (visits.length > 32) visits.sort((a, b) => a.node.age - b.node.age);
  for (let at = 1; at < visits.length; at++) {
    const visit = visits[at];
    let place = at;
    for (; place > 0 && visits[place - 1].node.age > visit.node.age; place--) visits[place] = visits[place - 1];
    visits[place] = visit;
  }
}

const isNeeded = (visit: Visit | undefined): boolean => visit !== undefined && (visit.wanted || visit.runs);

/** A new tensor over a gradient's storage, which the pass may dispose without affecting the caller's. */
const hold = (grad: Tensor): Tensor => (mode.recording ? alias(grad) : detachedAlias(grad));

/** Sums a gradient over the dims that its tensor was broadcast along, and casts it. */
function conform(grad: Tensor, { shape, info }: Layout): Tensor {
  const summed = sameShape(grad.shape, shape) ? grad : sumToSize(grad, shape);
  return summed._layout.info === info ? summed : P.cast(summed, info.name);
}

// Only a leaf's gradient can be sparse. The sum of two is sparse if both are.
const sum = (a: Tensor, b: Tensor): Tensor => (isSparse(a) ? a.plus(b) : isSparse(b) ? b.plus(a) : P.add(a, b));
const add_ = (total: Tensor, grad: Tensor): Tensor =>
  isSparse(grad) ? grad.addTo(total) : callInPlace(P.table.add, [total, grad]);

function addGrad({ node, grads }: Visit, resultIndex: number, raw: Tensor): void {
  const [old, grad] = [grads[resultIndex], conform(raw, node.results[resultIndex])];
  if (old !== undefined && isExclusive(old)) {
    add_(old, grad);
  } else {
    grads[resultIndex] = hold(old === undefined ? grad : sum(old, grad));
    old?.dispose();
  }
}

/** Adds one of the engine's gradients to a tensor's `grad`, without a copy where it can. */
export function accumulateGrad(tensor: Tensor, given: Tensor): void {
  const before = peekGrad(tensor);
  if (isSparse(given) || isSparse(before)) {
    storeGrad(tensor, before === undefined ? detachedAlias(given) : sum(before, given));
    return;
  }
  // A 0-d CPU tensor may be an operand of a GPU op, so its gradient may arrive on the other device.
  const { device } = tensor._storage ?? storageOf(given);
  const near = device === storageOf(given).device ? given : move(given, device);
  const [old, grad] = [before, mode.recording ? near : placement.alike(near, tensor)];
  if (old === undefined) storeGrad(tensor, isExclusive(grad) ? detachedAlias(grad) : P.cast(grad, grad.dtype));
  else if (!mode.recording && old._layout.contiguous) callInPlace(P.table.add, [old, grad]);
  else storeGrad(tensor, P.add(old, grad));
}

function runHooks({ node, grads }: Visit): void {
  for (const { resultIndex, hook } of [...(node.hooks ?? [])]) {
    const grad = grads[resultIndex];
    if (grad === undefined) continue;
    const replacement: unknown = unscoped(() => synchronous(hook(alias(grad)), "registerHook", HOOK_REMEDY));
    if (!(replacement instanceof Tensor)) continue;
    if (!sameShape(replacement.shape, grad.shape)) {
      throw new AutogradError(
        `a hook turned a gradient of shape ${showShape(grad.shape)} into ${showShape(replacement.shape)}`,
      );
    }
    grads[resultIndex] = hold(conform(replacement, grad._layout));
    grad.dispose();
  }
}

/** Has a node that reads a part of its input add to that input's gradient so far, and tells whether it did. */
function addsInPlace({ node, grads, targets }: Visit): boolean {
  const total = (targets[0] as Visit).grads[node.resultIndices[0]];
  if (total === undefined || mode.watcher !== null || total._layout.info.part !== null) return false;
  return isExclusive(total) && node.addInto(total, grads);
}

function step(visit: Visit, pass: Pass): void {
  const { node, grads, targets } = visit;
  if (node.hooks !== null) runHooks(visit);
  if (visit.wanted) pass.receive(node, grads);
  if (!visit.runs) return;
  const needs = targets.map(isNeeded);
  const results = needs[0] && addsInPlace(visit) ? [] : node.backward(grads, needs);
  if (mode.watcher !== null) checkGradients(node, grads, results, needs);
  for (let at = 0; at < needs.length; at++) {
    const result = results[at];
    if (needs[at] && result !== undefined) addGrad(targets[at] as Visit, node.resultIndices[at], result);
  }
  if (pass.retainGraph) return;
  node.release();
  node.isSpent = true;
}

let passes = 0;

/** How many backward passes have started. */
export const passCount = (): number => passes;

/** Sends `rootGrads` back from `roots`, which all require a gradient. */
export function runBackward(roots: readonly Tensor[], rootGrads: readonly Tensor[], pass: Pass): void {
  passes++;
  const nodes = roots.map((root) => edgeOf(root) as Node);
  const [order, starts] = findNodes(nodes, pass);
  const outer = placement.device;
  const around = order.find((visit) => visit.node.aroundPass !== undefined && isNeeded(visit))?.node.aroundPass;
  const run = (): void =>
    withRecording(pass.createGraph, () => {
      try {
        scoped(() => {
          for (let at = 0; at < starts.length; at++) addGrad(starts[at], roots[at]._resultIndex, rootGrads[at]);
        });
        for (let at = order.length - 1; at >= 0; at--) {
          const visit = order[at];
          if (visit.grads.length === 0) continue;
          const mark = openScope();
          try {
            if (placement.varies)
              placement.device = visit.grads.find((grad) => grad !== undefined)?._storage?.device ?? outer;
            step(visit, pass);
          } finally {
            placement.device = outer;
            closeScope(mark);
          }
          for (const grad of visit.grads) grad?.dispose();
        }
      } catch (error) {
        for (const { grads } of order) for (const grad of grads) grad?.dispose();
        throw error;
      }
    });
  if (around === undefined) run();
  else around(run);
}

/** Ones in the shape of a root. They depend on it, so a GPU error in the root is reported by every gradient too. */
export function onesFor(root: Tensor): Tensor {
  return scoped(() => {
    backend.current?.dependOn(root);
    return onDevice(storageOf(root).device, () => full(root.shape, 1, root.dtype));
  });
}

/** The gradient that a pass starts from at one root: the one given, or 1 for a single element. */
export function startingGrad(root: Tensor, given: unknown): Tensor {
  if (edgeOf(root) === null) {
    throw new AutogradError(
      "the tensor does not require a gradient: no input had requiresGrad, or it was made inside noGrad",
    );
  }
  if (given == null) {
    if (root._layout.info.part !== null)
      throw new AutogradError(`a ${root.dtype} tensor needs a starting gradient; pass one, or make a real loss of it`);
    if (root.numel === 1) return onesFor(root);
    throw new AutogradError(
      `a tensor of shape ${showShape(root.shape)} needs a starting gradient; pass one, or reduce it to one number`,
    );
  }
  if (!(given instanceof Tensor))
    throw new AutogradError(`a starting gradient must be a tensor, not ${showValue(given)}`);
  if (!sameShape(given.shape, root.shape)) {
    throw new AutogradError(
      `a starting gradient of shape ${showShape(given.shape)} does not fit ${showShape(root.shape)}`,
    );
  }
  return given;
}
