// One run of a model: it takes the steps in order, and frees each tensor after its last use.
import * as m from "../../index.js";
import { messageOf, show } from "../../models/options.js";
import type { Graph, Value } from "../graph/graph.js";
import { type Call, isRead, type Kind } from "../operators/define.js";
import { alias, type Datum, numberOf, numbersOf, requireDense, Sequence, Small } from "../values.js";
import { isUsable } from "./folds.js";
import type { Plan, Step } from "./plan.js";
import { evaluateOnHost } from "./shape-arithmetic.js";

/** What the runs of a model share. */
export interface Setting {
  readonly plan: Plan;
  readonly producer: string;
  readonly device: m.Device;
  /** What the graph's float32 is computed in, which `module.to` may have changed. */
  readonly float: m.DType;
  /** The constants that have been needed as tensors on that device. */
  readonly placed: Map<Value, m.Tensor>;
}

/** Marks the errors that name their node already, so that the nodes around a subgraph add nothing. */
const located = new WeakSet<object>();

/** An error of the same class that names the node. Any other than margay's comes of attributes that make no sense. */
function locate(error: unknown, { node }: Step): unknown {
  if (located.has(error as object)) return error;
  const Class = error instanceof m.MargayError ? (error.constructor as typeof m.MargayError) : m.ValueError;
  const result = new Class(`in the ${node.type} node ${show(node.name)}: ${messageOf(error)}`, "forward", {
    cause: error,
  });
  located.add(result);
  return result;
}

const isOffHost = (datum: Datum | undefined): boolean => datum instanceof m.Tensor && datum.device !== "cpu";

class NodeCall implements Call {
  constructor(
    private readonly owner: Run,
    private readonly step: Step,
    readonly device: m.Device,
  ) {}

  get opset(): number {
    return this.step.node.opset;
  }

  get wanted(): readonly unknown[] {
    return this.step.node.outputs;
  }

  get outputs(): number {
    return this.wanted.length;
  }

  get producer(): string {
    return this.owner.setting.producer;
  }

  tensor(datum: Datum | undefined): m.Tensor {
    return this.owner.tensor(datum, this.device);
  }

  run(graph: Graph, inputs: readonly Datum[]): Datum[] {
    return this.owner.graph(graph, inputs);
  }
}

export class Run {
  constructor(
    readonly setting: Setting,
    /** Each value by its slot. It starts with the constants and the weights. */
    private readonly slots: (Datum | undefined)[],
  ) {}

  tensor(datum: Datum | undefined, device: m.Device): m.Tensor {
    const dense = requireDense(datum);
    const tensor = dense instanceof Small ? dense.toTensor(device) : dense.device === device ? dense : dense.to(device);
    const { float } = this.setting;
    return float !== "float32" && tensor.dtype === "float32" ? tensor.to(float) : tensor;
  }

  /** Gives new handles on a graph's outputs, and leaves no other tensor of its own behind. */
  graph(graph: Graph, inputs: readonly Datum[]): Datum[] {
    const { slots } = this;
    if (inputs.length !== graph.inputs.length)
      throw new m.ValueError(`a subgraph takes ${graph.inputs.length} inputs, not ${inputs.length}`);
    for (const [at, { slot }] of graph.inputs.entries()) slots[slot] = inputs[at];
    const steps = this.setting.plan.steps.get(graph) as Step[];
    for (const step of steps) {
      try {
        this.take(step);
      } catch (error) {
        throw locate(error, step);
      }
      for (const value of step.frees) this.free(value);
    }
    const results = graph.outputs.map((value) => {
      const datum = slots[value.slot];
      if (datum === undefined) throw new m.ValueError(`nothing gives the value ${show(value.name)}`, "forward");
      return datum instanceof m.Tensor ? alias(datum) : datum;
    });
    for (const value of this.setting.plan.freedLast.get(graph) ?? []) this.free(value);
    return results;
  }

  private free(value: Value): void {
    const datum = this.slots[value.slot];
    if (datum instanceof m.Tensor && this.setting.plan.foldOf.get(value)?.results === undefined) datum.dispose();
    this.slots[value.slot] = undefined;
  }

  private take(step: Step): void {
    const { fold, node } = step;
    let results = fold?.results;
    if (results === undefined) {
      if (fold && !fold.isDue) return;
      results = this.compute(step);
      if (fold?.isKept && !fold.isLive)
        fold.results = results.map((result) => (result instanceof m.Tensor ? m.keep(result) : result));
    }
    for (let at = 0; at < node.outputs.length; at++) {
      const output = node.outputs[at];
      if (output !== undefined) this.slots[output.slot] = results[at];
    }
  }

  private compute(step: Step): Datum[] {
    const { node, kinds } = step;
    const inputs = node.inputs.map((value) => value && this.slots[value.slot]);
    const onHost = evaluateOnHost(node, inputs);
    if (onHost !== undefined) return [onHost];
    const staysOnHost =
      step.prefersHost && !inputs.some((input, at) => isOffHost(input) && kinds[at] !== "like" && !isRead(kinds[at]));
    const call = new NodeCall(this, step, staysOnHost && node.graphs.length === 0 ? "cpu" : this.setting.device);
    let results: Datum[] = [];
    m.tidy(() => {
      const given = kinds.map((kind, at) =>
        node.inputs[at] ? this.argument(kind, inputs[at], node.inputs[at], inputs, call.device) : undefined,
      );
      const returned = node.operator.run(given, node.attributes, call);
      const all: readonly (Datum | undefined)[] = Array.isArray(returned) ? returned : [returned];
      results = node.outputs.map((output, at) => {
        const result = output ? all[at] : null;
        if (result === undefined) throw new m.ValueError(`it has no output ${at}`);
        if (!(result instanceof m.Tensor)) return result;
        if (step.isShapeArithmetic && Small.fits(result.dtype, result.shape)) return Small.of(result);
        // Each value has a handle of its own, so that it can be freed by itself.
        return given.includes(result) || all.indexOf(result) < at ? alias(result) : result;
      });
      return results.length === 1 ? results[0] : results;
    });
    return results;
  }

  private argument(
    kind: Kind,
    datum: Datum | undefined,
    value: Value,
    inputs: readonly (Datum | undefined)[],
    device: m.Device,
  ): unknown {
    switch (kind) {
      case "list":
        return numbersOf(datum);
      case "number":
        return numberOf(datum);
      case "like":
      case "typed":
        return requireDense(datum);
      case "any":
        return datum;
      case "sequence":
        if (datum instanceof Sequence) return datum;
        throw new m.ValueError("expected a sequence");
    }
    if (
      kind === "operand" &&
      datum instanceof Small &&
      datum.ndim === 0 &&
      datum.dtype !== "bool" &&
      typeof datum.elements[0] === "number"
    ) {
      if (inputs.some((other) => other instanceof m.Tensor && other.dtype === datum.dtype)) return datum.elements[0];
    }
    if (value.known === undefined || device !== this.setting.device) return this.tensor(datum, device);
    const { placed } = this.setting;
    if (!placed.has(value) || !isUsable(placed.get(value) as m.Tensor))
      placed.set(value, m.keep(alias(this.tensor(datum, device))));
    return placed.get(value);
  }
}
