// A model's graph, once names are resolved and functions are replaced by their bodies.
import type { DType, Tensor } from "../../index.js";
import type { StoredTensor } from "../file/tensors.js";
import type { Operator } from "../operators/define.js";
import type { Small } from "../values.js";

/** An edge of the graph. It is an input, a node's result, a constant or a weight. */
export class Value {
  producer: Node | undefined = undefined;
  /** For an initialiser or the value of a `Constant` node, where its elements are. */
  stored: StoredTensor | undefined = undefined;
  /** Whether it is part of the module's state, which users may train, replace and move. */
  isWeight = false;
  /** Whether it is a weight that is never trained, such as a running mean. */
  isBuffer = false;

  /** The elements of a constant, on the host. A small weight has its first ones here until the graph is rewritten. */
  known: Small | Tensor | undefined = undefined;
  /** Its place in the list of values of a run. */
  slot = -1;

  constructor(readonly name: string) {}
}

export const constant = (known: Small): Value => Object.assign(new Value(""), { known });

export interface Node {
  /** The operator's key in the table. */
  type: string;
  operator: Operator;
  readonly name: string;
  /** The version of the operator's domain. */
  readonly opset: number;
  /** `undefined` stands for an optional one that is left out. */
  inputs: (Value | undefined)[];
  readonly outputs: (Value | undefined)[];
  attributes: Record<string, unknown>;
  /** The subgraphs among the attributes. */
  readonly graphs: Graph[];
}

export interface Graph {
  readonly inputs: Value[];
  outputs: Value[];
  nodes: Node[];
  /** What the file says of each output, with 0 for a size that it leaves open. A loop of no turns has no other source. */
  readonly declared: readonly { readonly dtype: DType; readonly shape: readonly number[] }[];
}

export const present = <T>(items: readonly (T | undefined)[]): T[] => items.filter((item) => item !== undefined);

/** The values that a node needs: its inputs, and all that its subgraphs use, which includes those from outside them. */
export function usedBy(node: Node): Value[] {
  const inputs = present(node.inputs);
  if (node.graphs.length === 0) return inputs;
  return inputs.concat(node.graphs.flatMap(({ nodes, outputs }) => nodes.flatMap(usedBy).concat(outputs)));
}

/** A graph, and then those nested in it at any depth. */
export const graphsIn = (graph: Graph): Graph[] => [
  graph,
  ...graph.nodes.flatMap((node) => node.graphs.flatMap(graphsIn)),
];

/** Every node at any depth, each after those that it depends on. */
export const nodesIn = (graph: Graph): Node[] =>
  graph.nodes.flatMap((node) => (node.graphs.length === 0 ? node : [...node.graphs.flatMap(nodesIn), node]));

/** Every value that a node or an output uses, at any depth. */
export const valuesIn = (graph: Graph): Set<Value> => new Set(graph.nodes.flatMap(usedBy).concat(graph.outputs));

/**
 * Puts each node after those whose results it uses, and drops the nodes that no output depends on. The file's order is
 * kept where it is valid, since it is the order in which the model's author freed memory.
 */
export function sortNodes(graph: Graph, onCycle: (node: Node) => void): void {
  const own = new Set(graph.nodes);
  const sourcesOf = (values: Value[]): Node[] =>
    present(values.map(({ producer }) => producer)).filter((node) => own.has(node));
  const sources = new Map(graph.nodes.map((node) => [node, sourcesOf(usedBy(node))]));
  const needed = new Set(sourcesOf(graph.outputs));
  for (const node of needed) for (const source of sources.get(node) as Node[]) needed.add(source);
  // A depth-first walk with a stack of its own, as a chain of nodes may be longer than JavaScript's stack is deep.
  const [sorted, entered] = [new Set<Node>(), new Set<Node>()];
  for (const first of graph.nodes) {
    for (const stack = [first]; stack.length > 0; ) {
      const node = stack[stack.length - 1];
      entered.add(node);
      const source = sources.get(node)?.pop();
      if (source === undefined) sorted.add(stack.pop() as Node);
      else if (!entered.has(source)) stack.push(source);
      else if (!sorted.has(source)) onCycle(source);
    }
  }
  graph.nodes = [...sorted].filter((node) => needed.has(node));
}

/** Sorts and prunes every graph after a rewriting, which makes no cycle. The inner ones go first, as they use outer values. */
export function tidyUp(root: Graph): void {
  for (const graph of graphsIn(root).reverse()) sortNodes(graph, () => undefined);
}
