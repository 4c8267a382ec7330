// Autograd across `vmap`. There is one graph, whose nodes inside a call each stand for all the samples. A pass that
// starts inside gives each sample its own gradients; one from outside sums them where the samples share a tensor.
import { OpNode, shouldRecord } from "../autograd/derivative.js";
import { attach, edgesOf } from "../autograd/graph.js";
import { Accumulator, type Grads, Node } from "../autograd/node.js";
import { AutogradError } from "../errors.js";
import * as P from "../generated/primitives.js";
import { clone } from "../ops/convert.js";
import type { Tensor } from "../tensor/tensor.js";
import { hasWholeStep, hideDim, isBatched, type Level, levelsOf, showDim } from "./batched.js";
import { enclosingLevels, withBatching } from "./batching.js";

class Boundary extends Node {
  readonly name = "VmapBackward";
  readonly level: Level;
  private readonly back: typeof enter;

  constructor(input: Tensor, level: Level, back: typeof enter) {
    super(...edgesOf([input]));
    this.level = level;
    this.back = back;
  }

  backward([grad]: Grads): Grads {
    if (this.level.open) throw new AutogradError("backward cannot leave a vmap that is still running; use grad");
    return [this.back(grad as Tensor, this.level)];
  }
}

function crossed(input: Tensor, result: Tensor, level: Level, back: typeof enter): Tensor {
  if (shouldRecord([input])) attach(result, new Boundary(input, level, back));
  return result;
}

/** A tensor's dim 0 as the samples of a level. */
export function enter(batch: Tensor, level: Level): Tensor {
  const input = batch.strides[0] < 0 && level.size > 1 ? clone(batch) : batch;
  return crossed(input, hideDim(input, level), level, leave);
}

/** The samples of a level along a new dim 0. */
export function leave(sample: Tensor, level: Level): Tensor {
  if (!isBatched(sample, level)) return P.expand(sample, [level.size, ...sample.shape]);
  if (!hasWholeStep(sample, level)) return leave(clone(sample), level);
  return crossed(sample, showDim(sample, level), level, enter);
}

/** For each node that was recorded while batching, the levels of each result. */
const resultLevels = new WeakMap<Node, Level[][]>();

function levelsAt(node: Node | null, resultIndex: number): readonly Level[] {
  return node instanceof Accumulator ? levelsOf(node.leaf) : (resultLevels.get(node as Node)?.[resultIndex] ?? []);
}

/** Whether each gradient of a node is one product, which can sum over the samples as it goes. */
const isProduct = (node: Node): boolean =>
  node instanceof OpNode && [P.table.matmul, P.table.conv].some(({ derivative }) => derivative === node.derivative);

const summed = (grad: Tensor, level: Level): Tensor => P.sum(leave(grad, level), [0], false, undefined);

function backwardOverSamples(node: Node, backward: Node["backward"], given: Grads, needs: readonly boolean[]): Grads {
  const results = resultLevels.get(node) as Level[][];
  const own = node instanceof Boundary ? node.level : undefined;
  const ended = [...new Set(results.flat())].filter((level) => !level.open && level !== own);
  const missing = (levels: readonly Level[]): Level[] => ended.filter((level) => !levels.includes(level));
  // The gradient of a result that the samples share is a sum already, so each takes its part.
  const grads = given.map(
    (grad, resultIndex) => grad && missing(results[resultIndex]).reduce((g, { size }) => P.div(g, size), grad),
  );
  const together = isProduct(node) ? undefined : backward(grads, needs);
  return needs.map((needed, at) => {
    if (!needed) return undefined;
    const levels = missing(levelsAt(node.next[at], node.resultIndices[at]));
    if (together !== undefined) return together[at] && levels.reduce(summed, together[at]);
    try {
      for (const level of levels) level.sums = 0;
      const only = needs.map((_, other) => other === at);
      const grad = backward(grads, only)[at] as Tensor;
      return levels.filter(({ sums }) => sums === 0).reduce(summed, grad);
    } finally {
      for (const level of levels) level.sums = null;
    }
  });
}

function mark(tensor: Tensor, node: Node): void {
  const known = resultLevels.get(node);
  resultLevels.set(node, [...(known ?? []), levelsOf(tensor)]);
  if (known !== undefined) return;
  const [backward, levels] = [node.backward.bind(node), enclosingLevels()];
  node.aroundPass = (pass) => within([], pass);
  // A checkpoint that runs again has to draw as it did the first time.
  node.backward = (grads, needs) => within(levels, () => backwardOverSamples(node, backward, grads, needs));
}

/** Runs `body` with batched tensors at work, inside `levels`. */
export const within = <T>(levels: readonly Level[], body: () => T): T => withBatching(levels, mark, body);
