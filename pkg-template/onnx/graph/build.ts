// Turns a file's messages into a graph: resolves names, puts each function's body in place of its calls, and checks every
// node against its operator. All that is not supported is gathered, so that one error can list it.
import type { DType } from "../../index.js";
import { show } from "../../models/options.js";
import type {
  AttributeProto,
  FunctionProto,
  GraphProto,
  ModelProto,
  NodeProto,
  OpsetProto,
  TensorProto,
} from "../file/messages.js";
import { dtypeOf, type TensorReader } from "../file/tensors.js";
import { MAX_GRAPH_DEPTH, MAX_GRAPH_SIZE } from "../limits.js";
import type { Attribute, Operator } from "../operators/define.js";
import { OPERATORS } from "../operators/index.js";
import { type Element, Small } from "../values.js";
import { constant, type Graph, type Node, sortNodes, Value } from "./graph.js";

/** The names of one graph, or of one call of a function. */
interface Scope {
  /** `undefined` for an input that a function's caller left out. */
  readonly values: Map<string, Value | undefined>;
  readonly outer: Scope | undefined;
  readonly opsets: ReadonlyMap<string, number>;
  /** The attributes of the call that this scope is in, each with the scope where it was written. */
  readonly attributes: ReadonlyMap<string, Given>;
  /** The functions whose bodies this scope is in. */
  readonly calls: readonly FunctionProto[];
}

interface Given {
  readonly proto: AttributeProto;
  readonly scope: Scope;
}

/** The numbers of the attribute types in onnx.proto. */
const [FLOAT, INT, STRING, TENSOR, GRAPH, FLOATS, INTS, STRINGS] = [1, 2, 3, 4, 5, 6, 7, 8];

const domainOf = ({ domain = "" }: { domain?: string }): string => (domain === "ai.onnx" ? "" : domain);
const keyOf = (domain: string, type = ""): string => (domain === "" ? type : `${domain}.${type}`);
const opsetsOf = (opsets: OpsetProto[] = []) => opsets.map((opset) => [domainOf(opset), opset.version ?? 0] as const);
const narrowed = (int: bigint): Element => (Number.isSafeInteger(Number(int)) ? Number(int) : int);

class Builder {
  /** Operators that margay lacks, and the attributes and types that it does not follow. */
  readonly unknown = new Set<string>();
  readonly unfollowed = new Set<string>();
  /** The initialisers of every graph, in the file's order. */
  readonly initializers: Value[] = [];
  private readonly functions: ReadonlyMap<string, FunctionProto>;
  /** A function's tensors are shared by its calls. */
  private readonly stored = new Map<TensorProto, Value>();
  private readonly leastSizes = new Map<FunctionProto, number>();
  private size = 0;
  private depth = 0;

  constructor(
    model: ModelProto,
    private readonly tensors: TensorReader,
    private readonly refuse: (cause: string) => never,
  ) {
    this.functions = new Map(model.functions?.map((f) => [`${keyOf(domainOf(f), f.name)}:${f.overload ?? ""}`, f]));
  }

  /** Notes a type that is not supported, and gives one with which to go on looking for other faults. */
  private lacks(type: string): DType {
    this.unfollowed.add(`the type ${type}`);
    return "float32";
  }

  /** A lower bound on the size of a function's expansion, so that one past the limit is refused before any of it is made. */
  private leastSizeOf(body: FunctionProto | undefined, depth = 0): number {
    if (body === undefined || depth > MAX_GRAPH_DEPTH) return 0;
    if (!this.leastSizes.has(body)) {
      // A function that calls itself counts as nothing here, and is refused as a cycle.
      this.leastSizes.set(body, 0);
      const sizes = (body.nodes ?? []).map((node) => 1 + this.leastSizeOf(this.functionOf(node), depth + 1));
      this.leastSizes.set(
        body,
        sizes.reduce((total, size) => total + size, 0),
      );
    }
    return this.leastSizes.get(body) as number;
  }

  private functionOf(node: NodeProto): FunctionProto | undefined {
    return this.functions.get(`${keyOf(domainOf(node), node.type)}:${node.overload ?? ""}`);
  }

  private grow(by: number, toCome = 0): void {
    this.size += by;
    if (this.size + toCome > MAX_GRAPH_SIZE)
      this.refuse(`its graph is past the limit of ${MAX_GRAPH_SIZE} nodes, edges and attributes`);
  }

  private declare({ values }: Scope, name: string, value: Value | undefined): void {
    if (values.has(name)) this.refuse(`it defines the value ${show(name)} twice`);
    values.set(name, value);
  }

  private find(scope: Scope, name: string): Value | undefined {
    if (name === "") return undefined;
    for (let at: Scope | undefined = scope; at !== undefined; at = at.outer)
      if (at.values.has(name)) return at.values.get(name);
    return this.refuse(`it uses the value ${show(name)}, which nothing defines`);
  }

  private storedValue(proto: TensorProto, name: string): Value {
    const value =
      this.stored.get(proto) ?? Object.assign(new Value(name), { stored: this.tensors.describe(proto, name) });
    this.stored.set(proto, value);
    return value;
  }

  graph(proto: GraphProto, outer: Scope): Graph {
    const scope: Scope = { ...outer, values: new Map(), outer };
    const { initializers = [], inputs = [], outputs = [] } = proto;
    this.grow(1 + initializers.length + inputs.length + outputs.length);
    if (proto.sparseInitializers !== undefined) this.unfollowed.add("sparse initialisers");
    for (const tensor of initializers) {
      const value = Object.assign(this.storedValue(tensor, tensor.name ?? ""), { isWeight: true });
      this.declare(scope, value.name, value);
      this.initializers.push(value);
    }
    // Older files list their initialisers among the inputs too.
    const free = inputs.filter(({ name = "" }) => !scope.values.has(name)).map(({ name = "" }) => new Value(name));
    for (const value of free) this.declare(scope, value.name, value);
    const declared = outputs.map(({ type }) => ({
      dtype: dtypeOf(type?.tensor?.type || 1, (name) => this.lacks(name)),
      shape: type?.tensor?.shape?.dims?.map(({ size = 0 }) => size) ?? [],
    }));
    const graph: Graph = { inputs: free, outputs: [], nodes: [], declared };
    this.addNodes(proto.nodes ?? [], scope, graph.nodes);
    graph.outputs = outputs.map(({ name = "" }) => this.find(scope, name) ?? this.refuse("an output has no name"));
    sortNodes(graph, ({ name, type }) => this.refuse(`its graph has a cycle through the ${type} node ${show(name)}`));
    return graph;
  }

  private addNodes(protos: readonly NodeProto[], scope: Scope, nodes: Node[]): void {
    if (++this.depth > MAX_GRAPH_DEPTH)
      this.refuse(`its graphs and functions nest past the limit of ${MAX_GRAPH_DEPTH}`);
    // Every result is declared first, since some writers do not sort their nodes.
    for (const { outputs = [], inputs = [], attributes = [] } of protos) {
      this.grow(1 + outputs.length + inputs.length + attributes.length);
      for (const name of outputs) if (name !== "") this.declare(scope, name, new Value(name));
    }
    for (const proto of protos) {
      const domain = domainOf(proto);
      const type = keyOf(domain, proto.type);
      const [inputs, outputs] = [proto.inputs ?? [], proto.outputs ?? []].map((names) => {
        const values = names.map((name) => this.find(scope, name));
        return values.slice(0, values.findLastIndex(Boolean) + 1);
      });
      const given = this.attributesOf(proto, scope);
      const [body, operator] = [this.functionOf(proto), OPERATORS.get(type)];
      const name = proto.name || (outputs[0]?.name ?? "");
      if (body !== undefined) this.inline(body, inputs, outputs, given, scope, nodes);
      else if (operator === undefined) this.unknown.add(type.slice(0, 100));
      else {
        const opset = scope.opsets.get(domain) ?? this.refuse(`it uses ${type}, but imports no opset for its domain`);
        const node = { type, operator, name, opset, inputs, outputs, attributes: {}, graphs: [] };
        if (type === "Constant") link(nodes, this.constant(given, name), outputs[0]);
        else add(nodes, this.checked(node, given));
      }
    }
    this.depth--;
  }

  private attributesOf({ attributes = [] }: NodeProto, scope: Scope): Map<string, Given> {
    const given = new Map<string, Given>();
    for (const proto of attributes) {
      const found = proto.reference ? scope.attributes.get(proto.reference) : { proto, scope };
      if (found === undefined) continue;
      given.set(proto.name ?? "", found);
      this.grow((found.proto.ints ?? found.proto.floats ?? found.proto.texts)?.length ?? 0);
    }
    return given;
  }

  private inline(
    body: FunctionProto,
    inputs: Node["inputs"],
    outputs: Node["outputs"],
    given: Map<string, Given>,
    caller: Scope,
    nodes: Node[],
  ): void {
    if (caller.calls.includes(body)) this.refuse(`it has a cycle: the function ${show(body.name)} calls itself`);
    const { inputs: parameters = [], outputs: results = [], attributes: defaults = [], opsets = [] } = body;
    if (inputs.length > parameters.length || outputs.length > results.length)
      this.refuse(`a call of the function ${show(body.name)} has more inputs or outputs than the function`);
    this.grow(parameters.length + defaults.length + opsets.length + caller.opsets.size, this.leastSizeOf(body));
    const scope: Scope = {
      values: new Map(),
      outer: undefined,
      opsets: new Map([...caller.opsets, ...opsetsOf(opsets)]),
      attributes: given,
      calls: [...caller.calls, body],
    };
    for (const proto of defaults) if (!given.has(proto.name ?? "")) given.set(proto.name ?? "", { proto, scope });
    for (const [at, name] of parameters.entries()) this.declare(scope, name, inputs[at]);
    this.addNodes(body.nodes ?? [], scope, nodes);
    for (const [at, output] of outputs.entries()) link(nodes, output && this.find(scope, results[at]), output);
  }

  /** What a `Constant` node holds. */
  private constant(given: Map<string, Given>, name: string): Value | undefined {
    if (given.size !== 1) this.refuse(`the Constant node ${show(name)} must have one attribute`);
    const [[key, { proto }]] = given;
    if (key === "value" && proto.tensor !== undefined) return this.storedValue(proto.tensor, name);
    const [, type, plural] = /^value_(float|int)(s?)$/.exec(key) ?? [];
    if (type === undefined) return void this.unfollowed.add(`the attribute ${show(key)} of Constant`);
    const floats = plural ? (proto.floats ?? []) : [proto.float ?? 0];
    const ints = (plural ? (proto.ints ?? []) : [proto.int ?? 0n]).map(narrowed);
    const known = type === "float" ? new Small("float32", floats, !plural) : new Small("int64", ints, !plural);
    return constant(known);
  }

  /** Checks a node against its operator, and reads its attributes. */
  private checked(node: Node, given: Map<string, Given>): Node {
    const { type, operator, inputs, outputs } = node;
    const where = `the ${type} node ${show(node.name)}`;
    if (node.opset < operator.since) this.unfollowed.add(`${type} before opset ${operator.since}`);
    const lacking = operator.inputs.findIndex(({ isOptional }, at) => !isOptional && inputs[at] === undefined);
    if (lacking >= 0) this.refuse(`${where} lacks its input ${lacking}`);
    for (const [at, input] of inputs.entries()) {
      if (input === undefined && at >= operator.inputs.length && operator.rest)
        this.refuse(`${where} lacks its input ${at}`);
      if (input !== undefined && (operator.inputs[at]?.kind ?? operator.rest ?? "refused") === "refused")
        this.unfollowed.add(`input ${at} of ${type}`);
    }
    if (outputs.length > operator.outputs) this.unfollowed.add(`output ${outputs.length - 1} of ${type}`);
    for (const key of given.keys())
      if (!Object.hasOwn(operator.attributes, key)) this.unfollowed.add(`the attribute ${show(key)} of ${type}`);
    for (const [key, attribute] of Object.entries(operator.attributes)) {
      const found = given.get(key);
      if (found === undefined && attribute.isRequired) this.refuse(`${where} lacks the attribute ${key}`);
      const value = found === undefined ? attribute.fallback : this.read(attribute, found, node, key);
      if (found !== undefined && value === undefined) this.refuse(`${where} has the wrong type of ${key}`);
      for (const item of attribute.choices === undefined || found === undefined ? [] : [value].flat())
        if (!attribute.choices?.includes(item)) this.unfollowed.add(`${key} = ${show(item)} of ${type}`);
      node.attributes[key] = value;
    }
    return node;
  }

  /** An attribute's value, or `undefined` if it is of another kind. Protobuf writers may leave out a field that is 0. */
  private read({ kind }: Attribute<unknown>, { proto, scope }: Given, node: Node, key: string): unknown {
    const is = (...types: number[]): boolean => types.includes(proto.type ?? types[0]);
    switch (kind) {
      case "number":
        return is(INT, FLOAT) ? (proto.float ?? Number(proto.int ?? 0)) : undefined;
      case "numbers":
        return is(INTS, FLOATS) ? (proto.floats ?? proto.ints?.map(Number) ?? []) : undefined;
      case "text":
        return is(STRING) ? (proto.text ?? "") : undefined;
      case "texts":
        return is(STRINGS) ? (proto.texts ?? []) : undefined;
      case "dtype":
        // 0 is ONNX's "undefined", with which some operators take the type from an input.
        if (!is(INT) || !proto.int) return is(INT) && !node.operator.attributes[key].isRequired ? null : undefined;
        return dtypeOf(Number(proto.int), (name) => this.lacks(name));
      case "tensor":
        return is(TENSOR) ? proto.tensor && this.storedValue(proto.tensor, node.name) : undefined;
      case "graph":
        if (!is(GRAPH) || proto.graph === undefined) return undefined;
        node.graphs.push(this.graph(proto.graph, scope));
        return node.graphs.at(-1);
      case "unread":
        return null;
    }
  }
}

function add(nodes: Node[], node: Node): void {
  for (const output of node.outputs) if (output !== undefined) output.producer = node;
  nodes.push(node);
}

/** Makes one value another's copy, with an `Identity` node that is removed later. */
function link(nodes: Node[], from: Value | undefined, to: Value | undefined): void {
  if (from === undefined || to === undefined) return;
  const operator = OPERATORS.get("Identity") as Operator;
  add(nodes, {
    type: "Identity",
    operator,
    name: to.name,
    opset: 1,
    inputs: [from],
    outputs: [to],
    attributes: {},
    graphs: [],
  });
}

/** The model's graph, and its initialisers in the file's order. */
export function buildGraph(
  model: ModelProto,
  tensors: TensorReader,
  refuse: (cause: string) => never,
): [Graph, Value[]] {
  const builder = new Builder(model, tensors, refuse);
  const opsets = new Map(opsetsOf(model.opsets));
  const root = { values: new Map(), outer: undefined, opsets, attributes: new Map(), calls: [] };
  const graph = builder.graph(model.graph as GraphProto, root);
  const listed = (start: string, items: Set<string>): string[] =>
    items.size > 0 ? [`${start}: ${[...items].sort().join(", ")}`] : [];
  const faults = [
    ...listed("it has operators that margay lacks", builder.unknown),
    ...listed("it uses what margay does not support", builder.unfollowed),
  ];
  if (faults.length > 0) refuse(faults.join("; and "));
  return [graph, builder.initializers];
}
