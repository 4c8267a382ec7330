// What a pattern uses to look at a graph and to change it.
import type { Operator } from "../operators/define.js";
import { Small } from "../values.js";
import { type Graph, graphsIn, type Node, present, tidyUp, Value } from "./graph.js";

type Maybe = Value | undefined;

/** The number in a constant or a weight of one element. */
export const numberIn = (value: Maybe): number | undefined =>
  value?.known instanceof Small && value.known.elements.length === 1 ? Number(value.known.elements[0]) : undefined;

/** Whether a number is the one that is wanted, to the precision of a constant's dtype. */
export const isNear = (found: number | undefined, wanted: number, like: Maybe): boolean =>
  Math.abs((found ?? 0) / wanted - 1) < (like?.known?.dtype.endsWith("float16") ? 2e-3 : 1e-6);

/** The node that makes a value, if it is of this type. */
export const madeBy = (value: Maybe, type: string): Node | undefined =>
  value?.producer?.type === type ? value.producer : undefined;

/** The first answer that `match` gives for the two inputs of a commutative node, in either order. */
export const eitherWay = <T>(
  node: Node | undefined,
  match: (a: Value, b: Value) => T | false | undefined,
): T | undefined =>
  (node &&
    (match(node.inputs[0] as Value, node.inputs[1] as Value) ||
      match(node.inputs[1] as Value, node.inputs[0] as Value))) ||
  undefined;

export class Rewriter {
  private readonly own: ReadonlySet<Node>;

  constructor(
    private readonly graph: Graph,
    private readonly uses: ReadonlyMap<Value, number>,
  ) {
    this.own = new Set(graph.nodes);
  }

  /** As `madeBy`, if the node is in this graph. Work from outside a loop's body must stay there. */
  local(value: Maybe, type: string): Node | undefined {
    const node = madeBy(value, type);
    return node && this.own.has(node) ? node : undefined;
  }

  /** As `local`, if the node can go once the pattern no longer needs it. */
  sole(value: Maybe, type: string, users = 1): Node | undefined {
    return this.uses.get(value as Value) === users ? this.local(value, type) : undefined;
  }

  /** Adds a node, and gives its results. */
  add(type: string, operator: Operator, inputs: Maybe[], attributes: Node["attributes"] = {}): Value[] {
    const name = present(inputs)[0].name;
    const outputs = Array.from({ length: operator.outputs }, () => new Value(name));
    const node = { type, operator, name, opset: 1, inputs, outputs, attributes, graphs: [] };
    for (const output of outputs) output.producer = node;
    this.graph.nodes.push(node);
    return outputs;
  }
}

/** Makes a node compute its result in another way. The nodes that only it needed are dropped afterwards. */
export function become(
  node: Node,
  type: string,
  operator: Operator,
  inputs: Maybe[],
  attributes: Node["attributes"] = {},
): void {
  Object.assign(node, { type, operator, inputs, attributes });
}

export type Pattern = (node: Node, rewriter: Rewriter) => void;

/** Shows each node to each pattern, in the order in which the nodes run. */
export function rewrite(root: Graph, patterns: readonly Pattern[]): void {
  const [graphs, uses] = [graphsIn(root), new Map<Value, number>()];
  for (const { nodes, outputs } of graphs)
    for (const value of present(nodes.flatMap(({ inputs }) => inputs).concat(outputs)))
      uses.set(value, (uses.get(value) ?? 0) + 1);
  for (const graph of graphs) {
    const rewriter = new Rewriter(graph, uses);
    for (const node of [...graph.nodes]) for (const pattern of patterns) pattern(node, rewriter);
  }
  tidyUp(root);
}
