// The nodes of the autograd graph.
import type { Layout } from "../tensor/layout.js";
import type { Tensor } from "../tensor/tensor.js";
import type { GradFn, GradHook } from "../types.js";

/** A gradient for each result or input; `undefined` stands for zeros. */
export type Grads = (Tensor | undefined)[];

/** A node's `next` and `resultIndices`. */
export type Edges = [next: (Node | null)[], resultIndices: number[]];

/** A tensor that a node has saved for `backward`. */
export interface Stored {
  unpack(node: Node): Tensor;
  release(): void;
}

let created = 0;

/** The age that the next node will have. */
export const nextAge = (): number => created;

export abstract class Node implements GradFn {
  abstract readonly name: string;
  /** A node is younger than all that it leads to, so this orders a backward pass. */
  age = created++;
  /** For each input, the node that takes its gradient, and as which of that node's results. */
  readonly next: (Node | null)[];
  readonly resultIndices: number[];
  /** The layout of each result, which its gradient's shape and dtype must match. */
  readonly results: Layout[] = [];
  /** Its position in the list of the latest search for a pass's nodes that reached it. That spares the search a map. */
  place = 0;
  /** Whether a backward pass has run it, and did not retain the graph. */
  isSpent = false;
  hooks: { resultIndex: number; hook: GradHook }[] | null = null;
  /** The results whose `grad` is to be set, although they are not leaves. */
  retained: { resultIndex: number; tensor: Tensor }[] | null = null;
  /** On a node from inside `vmap`: runs a whole pass, with batched tensors at work. */
  declare aroundPass?: (pass: () => void) => void;

  constructor(next: (Node | null)[], resultIndices: number[]) {
    this.next = next;
    this.resultIndices = resultIndices;
  }

  /** For a node that gains inputs after it was made, and that nothing leads to yet. */
  protected makeYoungest(): void {
    this.age = created++;
  }

  get nextFunctions(): [Node | null, number][] {
    return this.next.map((node, at) => [node, this.resultIndices[at]]);
  }

  /**
   * The inputs' gradients from the results'. It runs in a scope. A gradient may still have the dims that its input was
   * broadcast to, and another dtype.
   */
  abstract backward(grads: Grads, needs: readonly boolean[]): Grads;

  /**
   * For a node whose gradient is zero but for a small part of its first input, and that has no other: adds that part to
   * `total`, which is contiguous. A loop over rows then costs the rows, and not the whole tensor for each. It gives
   * `false` if `backward` has to run instead.
   */
  addInto(_total: Tensor, _grads: Grads): boolean {
    return false;
  }

  /** Lets go of what was saved for `backward`. */
  release(): void {}
}

/** Where a leaf's gradient arrives. */
export class Accumulator extends Node {
  readonly name = "AccumulateGrad";
  readonly leaf: Tensor;

  constructor(leaf: Tensor) {
    super([], []);
    this.leaf = leaf;
    this.results.push(leaf._layout);
  }

  backward(): Grads {
    return [];
  }
}
