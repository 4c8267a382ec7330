// What a custom function's own code does is not in the graph, so a gradient that should pass through that code would
// come out as a silent zero. This module follows the code closely enough to put an error in that gradient's place.

import { attach, detachedAlias, edgeOf, edgesOf, requiresGrad } from "../autograd/graph.js";
import type { Observer } from "../autograd/mode.js";
import { type Grads, Node } from "../autograd/node.js";
import { AutogradError } from "../errors.js";
import { clock } from "../runtime/block.js";
import { track } from "../runtime/scope.js";
import type { Storage } from "../runtime/storage.js";
import { Tensor } from "../tensor/tensor.js";

/** An edge of the autograd graph: a node, and the index of one of its results. */
export type Edge = readonly [node: Node, resultIndex: number];

export const edgeTo = (tensor: Tensor): Edge[] =>
  requiresGrad(tensor) ? [[edgeOf(tensor) as Node, tensor._resultIndex]] : [];

/** Finds the tensors of the graph that each value in an unrecorded `forward` was computed from. */
export class Origins implements Observer {
  /** The tensors of the graph on which numbers that `forward` has read depend. */
  readonly readFrom = new Set<Tensor>();
  private readonly start = ++clock.now;
  private readonly variables: readonly Tensor[];
  private readonly sources = new WeakMap<Storage, ReadonlySet<Tensor>>();

  constructor(args: readonly unknown[]) {
    this.variables = args.filter((arg): arg is Tensor => arg instanceof Tensor && requiresGrad(arg));
  }

  sourcesOf(value: unknown): Iterable<Tensor> {
    if (!(value instanceof Tensor) || value._storage === null) return [];
    const storage = value._storage;
    if (!requiresGrad(value) || storage.born >= this.start) return this.sources.get(storage) ?? [];
    // `x.detach().requiresGrad_()` is a leaf of the function's own, for a gradient that it takes itself.
    return [this.variables.includes(value) ? value : (this.variables.find((arg) => isTwin(arg, value)) ?? value)];
  }

  derive(inputs: readonly unknown[], result: Tensor): void {
    if (!result._layout.info.isInexact || result._storage === null) return;
    const sources = new Set(inputs.flatMap((input) => [...this.sourcesOf(input)]));
    if (sources.size === 0) return;
    for (const source of this.sources.get(result._storage) ?? []) sources.add(source);
    this.sources.set(result._storage, sources);
  }

  read(tensor: Tensor): void {
    for (const source of this.sourcesOf(tensor)) this.readFrom.add(source);
  }
}

const isTwin = (a: Tensor, b: Tensor): boolean =>
  a._storage === b._storage && a._layout === b._layout && a._offset === b._offset;

/** Collects the places in the graph of what a recorded `backward` reads as plain numbers. */
export class Readings implements Observer {
  readonly edges: Edge[] = [];
  /** The gradients and saved tensors that `backward` was given. Detaching one to read it hides nothing. */
  readonly given: Tensor[] = [];

  derive(): void {}

  read(tensor: Tensor): void {
    for (const other of [tensor, ...this.given])
      if (other._storage === tensor._storage) this.edges.push(...edgeTo(other));
  }
}

/** Passes a gradient on to its first input, and refuses to run for any other. */
class MissingDerivative extends Node {
  readonly name = "MissingDerivative";
  private readonly message: string;

  constructor(tensor: Tensor, missing: readonly Edge[], message: string) {
    const [next, resultIndices] = edgesOf([tensor]);
    super(
      [...next, ...missing.map(([node]) => node)],
      [...resultIndices, ...missing.map(([, resultIndex]) => resultIndex)],
    );
    this.message = message;
  }

  backward(grads: Grads, needs: readonly boolean[]): Grads {
    if (needs.includes(true, 1)) throw new AutogradError(this.message);
    return grads;
  }
}

/** The same tensor, but asking for its derivative by any of the `missing` places is an error. */
export function withMissingDerivative(tensor: Tensor, missing: readonly Edge[], message: string): Tensor {
  const result = track(detachedAlias(tensor));
  attach(result, new MissingDerivative(tensor, missing, message));
  return result;
}
