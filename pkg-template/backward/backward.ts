// The public ways to run a backward pass, and to watch one.

import { alias, cutHistory, edgeOf, gradFnOf, setRequiresGrad } from "../autograd/graph.js";
import { Accumulator, type Grads, type Node } from "../autograd/node.js";
import { AutogradError } from "../errors.js";
import * as P from "../generated/primitives.js";
import { track } from "../runtime/scope.js";
import { storageOf, type Tensor } from "../tensor/tensor.js";
import type { GradHook, HookHandle } from "../types.js";
import { accumulateGrad, type Pass, runBackward, startingGrad } from "./engine.js";
import { announce } from "./events.js";

type StartingGrads = Tensor | readonly (Tensor | null | undefined)[];

function startingGrads(roots: readonly Tensor[], starts: StartingGrads | undefined, name: string): Tensor[] {
  const given = starts === undefined ? undefined : Array.isArray(starts) ? starts : [starts];
  if (given !== undefined && given.length !== roots.length) {
    throw new AutogradError(`there are ${roots.length} outputs, but ${given.length} ${name}`);
  }
  return roots.map((root, at) => startingGrad(root, given?.[at]));
}

type Receiver = Pick<Pass, "wants" | "receive">;

const INTO_LEAVES: Receiver = {
  wants: (node) => node instanceof Accumulator || node.retained !== null,
  receive(node, grads) {
    if (node instanceof Accumulator && node.leaf.requiresGrad) accumulateGrad(node.leaf, grads[0] as Tensor);
    for (const { resultIndex, tensor } of node.retained ?? []) {
      const grad = grads[resultIndex];
      if (grad !== undefined) accumulateGrad(tensor, grad);
    }
  },
};

function into(inputs: readonly Tensor[]): Receiver {
  if (inputs.length === 0) throw new AutogradError("inputs must not be empty");
  const targets = new Map<Node, Set<Tensor>>();
  for (const [at, input] of inputs.entries()) {
    const node = requireEdge(input, `input ${at}`);
    targets.set(node, (targets.get(node) ?? new Set<Tensor>()).add(input));
  }
  return {
    wants: (node) => targets.has(node),
    receive(node, grads) {
      for (const input of targets.get(node) ?? []) {
        const grad = grads[input._resultIndex];
        if (grad !== undefined) accumulateGrad(input, grad);
      }
    },
  };
}

/**
 * Adds this tensor's gradient to the `grad` of every leaf that it was computed from, or of `inputs` alone. `gradient` is
 * needed unless the tensor has one element. What the graph saved is freed, unless `retainGraph` or `createGraph` is set.
 *
 * @op method
 */
export function backward(
  input: Tensor,
  gradient?: Tensor,
  retainGraph?: boolean,
  createGraph = false,
  inputs?: readonly Tensor[],
): void {
  backwardAll([input], gradient, retainGraph, createGraph, inputs);
}

/**
 * `backward` from several tensors in one pass, with a starting gradient for each that has more than one element.
 *
 * @op autograd
 * @name backward
 * @nomethod
 */
export function backwardAll(
  tensors: readonly Tensor[],
  gradTensors?: Tensor | readonly (Tensor | null | undefined)[],
  retainGraph?: boolean,
  createGraph = false,
  inputs?: readonly Tensor[],
): void {
  const rootGrads = startingGrads(tensors, gradTensors, "gradTensors");
  const { wants, receive } = inputs === undefined ? INTO_LEAVES : into(inputs);
  announce("beforeBackward", tensors);
  runBackward(tensors, rootGrads, { createGraph, retainGraph: retainGraph ?? createGraph, wants, receive });
  announce("afterBackward", tensors);
}

function requireEdge(input: Tensor, what: string): Node {
  const node = edgeOf(input);
  if (node === null) throw new AutogradError(`${what} does not require a gradient`);
  return node;
}

/**
 * The gradients of `outputs` with respect to each of `inputs`; no `grad` field changes. With `createGraph` they can be
 * differentiated again. With `allowUnused`, an input that the outputs do not depend on gets `null`, which is otherwise an
 * error.
 *
 * @op autograd
 * @nomethod
 */
export function grad(
  outputs: readonly Tensor[],
  inputs: readonly Tensor[],
  gradOutputs?: Tensor | readonly (Tensor | null | undefined)[],
  retainGraph?: boolean,
  createGraph = false,
  allowUnused = false,
): Tensor[] {
  const rootGrads = startingGrads(outputs, gradOutputs, "gradOutputs");
  const nodes = inputs.map((input, at) => requireEdge(input, `input ${at}`));
  const found = new Map<Node, Grads>(nodes.map((node) => [node, []]));
  runBackward(outputs, rootGrads, {
    createGraph,
    retainGraph: retainGraph ?? createGraph,
    wants: (node) => found.has(node),
    receive: (node, grads) =>
      found.set(
        node,
        grads.map((held) => held && alias(held)),
      ),
  });
  for (const grads of found.values()) for (const held of grads) if (held !== undefined) track(held);
  return inputs.map((input, at) => {
    const result = found.get(nodes[at])?.[input._resultIndex];
    if (result !== undefined) return result._layout.contiguous ? result : P.cast(result, result.dtype);
    if (allowUnused) return null as unknown as Tensor;
    throw new AutogradError(`the outputs do not depend on input ${at}; pass { allowUnused: true } to get null for it`);
  });
}

/**
 * Takes this tensor out of the graph.
 *
 * @op method
 */
export function detach_(input: Tensor): Tensor {
  cutHistory(input);
  return input;
}

/**
 * Sets `requiresGrad`, and returns the tensor.
 *
 * @op method
 */
export function requiresGrad_(input: Tensor, requiresGrad = true): Tensor {
  setRequiresGrad(input, requiresGrad);
  return input;
}

/**
 * Makes `backward` set this tensor's `grad`, although it is not a leaf.
 *
 * @op method
 */
export function retainGrad(input: Tensor): void {
  const node = requireEdge(input, "the tensor");
  if (gradFnOf(input) === undefined || node.retained?.some(({ tensor }) => tensor === input)) return;
  node.retained = [...(node.retained ?? []), { resultIndex: input._resultIndex, tensor: input }];
}

/**
 * Calls `hook` with this tensor's gradient whenever one is computed. A tensor that it returns takes the gradient's place.
 *
 * @op method
 */
export function registerHook(input: Tensor, hook: GradHook): HookHandle {
  const node = requireEdge(input, "the tensor");
  const entry = { resultIndex: input._resultIndex, hook };
  node.hooks = [...(node.hooks ?? []), entry];
  storageOf(input);
  return {
    remove() {
      node.hooks = node.hooks?.filter((other) => other !== entry) ?? null;
    },
  };
}
