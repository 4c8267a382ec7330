// Works out, once, where each node runs, which results are folded, and when each value is freed.
import { type Graph, graphsIn, type Node, nodesIn, present, usedBy, type Value, valuesIn } from "../graph/graph.js";
import { isRead, type Kind, kindOf } from "../operators/define.js";
import type { Datum } from "../values.js";

/** The state of a node that depends only on constants and weights. `folds.ts` keeps it up to date. */
export interface Fold {
  /** Whether its results are kept between runs, because a node that is not folded uses them. */
  isKept: boolean;
  results: Datum[] | undefined;
  /** Whether a weight behind it has changed since the last run. */
  isStale: boolean;
  /** Whether a weight behind it needs a gradient, or may change unseen, so that nothing can be kept. */
  isLive: boolean;
  /** Whether this run has to compute it. */
  isDue: boolean;
}

export interface Step {
  readonly node: Node;
  readonly kinds: readonly Kind[];
  /** Whether the host will read something that depends on it. It then runs on the CPU, if its inputs are there. */
  readonly prefersHost: boolean;
  /** Whether it also depends on nothing but shapes and constants, so that a short result can be read at once. */
  readonly isShapeArithmetic: boolean;
  readonly fold: Fold | undefined;
  /** The values of which it is the last user. */
  readonly frees: Value[];
}

export interface Plan {
  readonly graph: Graph;
  readonly steps: ReadonlyMap<Graph, readonly Step[]>;
  /** The outputs that a graph's own nodes make. */
  readonly freedLast: ReadonlyMap<Graph, readonly Value[]>;
  /** The steps that have a fold, at any depth, in order. */
  readonly folded: readonly Step[];
  /** The fold of the node that makes a value. */
  readonly foldOf: ReadonlyMap<Value | undefined, Fold>;
  /** Every value, by its slot. */
  readonly values: readonly Value[];
}

/** The inputs whose elements a node uses. */
const operandsOf = ({ inputs, operator }: Node): Value[] =>
  present(inputs.filter((_, at) => kindOf(operator, at) !== "like"));

export function planOf(graph: Graph): Plan {
  const [nodes, graphs] = [nodesIn(graph), graphsIn(graph)];
  const values = [
    ...new Set([
      ...valuesIn(graph),
      ...graphs.flatMap(({ inputs }) => inputs),
      ...present(nodes.flatMap(({ outputs }) => outputs)),
    ]),
  ];
  for (const [slot, value] of values.entries()) value.slot = slot;

  const read = new Set<Value | undefined>();
  for (const node of nodes.toReversed()) {
    for (const [at, input] of node.inputs.entries()) if (input && isRead(kindOf(node.operator, at))) read.add(input);
    if (node.outputs.some((output) => read.has(output))) for (const input of operandsOf(node)) read.add(input);
  }

  const fromShapes = new Set(values.filter(({ known, isWeight }) => known && !isWeight));
  const foldOf = new Map<Value | undefined, Fold>();
  const stepOf = new Map<Node, Step>();
  for (const node of nodes) {
    const { operator, inputs, outputs } = node;
    const isFromShapes = operator.folds && operandsOf(node).every((input) => fromShapes.has(input));
    const isFolded =
      operator.folds && present(inputs).every((input) => input.isWeight || input.known || foldOf.has(input));
    const fold = isFolded
      ? { isKept: false, results: undefined, isStale: false, isLive: false, isDue: false }
      : undefined;
    for (const output of present(outputs)) {
      if (isFromShapes) fromShapes.add(output);
      if (fold) foldOf.set(output, fold);
    }
    const prefersHost = outputs.some((output) => read.has(output));
    const kinds = Array.from({ length: Math.max(inputs.length, operator.inputs.length) }, (_, at) =>
      kindOf(operator, at),
    );
    stepOf.set(node, { node, kinds, prefersHost, isShapeArithmetic: prefersHost && isFromShapes, fold, frees: [] });
  }

  const steps = new Map(graphs.map((each) => [each, each.nodes.map((node) => stepOf.get(node) as Step)]));
  const freedLast = new Map<Graph, Value[]>();
  for (const [each, own] of steps) {
    const lastUser = new Map<Value, Step>();
    const keep = (value: Value): void => void Object.assign(foldOf.get(value) ?? {}, { isKept: true });
    for (const step of own) {
      for (const value of usedBy(step.node)) if (lastUser.has(value)) lastUser.set(value, step);
      for (const value of present(step.node.outputs)) lastUser.set(value, step);
      // A fold that a subgraph uses is kept too, since the subgraph may run on another occasion than the fold's own graph.
      for (const value of present(step.node.inputs)) if (!step.fold || !lastUser.has(value)) keep(value);
    }
    each.outputs.forEach(keep);
    freedLast.set(
      each,
      each.outputs.filter((value) => lastUser.delete(value)),
    );
    for (const [value, step] of lastUser) step.frees.push(value);
  }
  return { graph, steps, freedLast, folded: [...stepOf.values()].filter(({ fold }) => fold), foldOf, values };
}
