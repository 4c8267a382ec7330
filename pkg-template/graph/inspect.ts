// Lists the instructions of a traced function, of lazy tensors, and of the autograd graph.
import { edgeOf } from "../autograd/graph.js";
import { Accumulator, type Node as GradNode } from "../autograd/node.js";
import { AutogradError, blame, showValue, ValueError } from "../errors.js";
import { eagerly } from "../runtime/deferral.js";
import { contiguousLayout, type Layout, sameShape } from "../tensor/layout.js";
import { Tensor } from "../tensor/tensor.js";
import { Graph, type Instruction } from "./graph.js";
import { nodesBehind, type Slot, type Use, writesOf } from "./nodes.js";
import { Plan } from "./plan.js";
import { Preview } from "./preview.js";
import { isSymbolic, useOf } from "./record.js";

const FATES = { "-1": "removed", "-2": "constant" } as const;
const SOURCES = { input: "input", captured: "constant", variable: "variable", value: "empty" };

class Listing {
  readonly instructions: Instruction[] = [];
  /** The instruction that stands for each slot as it is now, and the view that it is of. */
  private readonly latest = new Map<Slot, [Instruction, Layout, number]>();

  add(op: string, { shape, info }: Layout, rest: Partial<Instruction> = {}): Instruction {
    const instruction = {
      id: this.instructions.length,
      op,
      inputs: [],
      attributes: [],
      shape,
      dtype: info.name,
      ...rest,
    };
    this.instructions.push(instruction);
    return instruction;
  }

  define({ slot, layout, offset }: Use, op: string, rest: Partial<Instruction>): Instruction {
    const instruction = this.add(op, layout, rest);
    this.latest.set(slot, [instruction, layout, offset]);
    return instruction;
  }

  /** The instruction for a view, after any that are needed to reach it. */
  read(use: Use): Instruction {
    const { slot, layout, offset } = use;
    if (!this.latest.has(slot)) {
      const whole =
        slot.layout ?? (layout.numel === slot.length ? layout : contiguousLayout(layout.info, [slot.length]));
      this.define({ slot, layout: whole, offset: 0 }, SOURCES[slot.kind], { name: slot.name });
    }
    const [source, known, start] = this.latest.get(slot) as [Instruction, Layout, number];
    if (start === offset && sameShape(known.dims, layout.dims)) return source;
    return this.add("view", layout, { inputs: [source], attributes: [layout.strides, offset] });
  }
}

function listPlan(plan: Plan, inputs: readonly Use[], outputs: readonly Use[]): Graph {
  const listing = new Listing();
  const steps = plan.compile().steps();
  const kernels = [...new Set(steps.filter((step) => step >= 0).sort())];
  const numbers = new Map(kernels.map((step, at) => [step, at]));
  plan.dispose();
  for (const input of inputs) listing.define(input, "input", { name: input.slot.name });
  for (const [at, node] of plan.nodes.entries()) {
    const operands = node.inputs.map((use) => (typeof use === "object" ? listing.read(use) : use));
    const [first, ...others] = writesOf(node);
    const made = listing.define(first, node.results.length > 0 ? node.op.name : `${node.op.name}_`, {
      inputs: operands,
      attributes: node.attributes,
      kernel: numbers.get(steps[at]) ?? FATES[steps[at] as -1 | -2],
    });
    for (const [rank, use] of others.entries())
      listing.define(use, "result", { inputs: [made], attributes: [rank + 1] });
  }
  return new Graph(
    listing.instructions,
    outputs.map((use) => listing.read(use)),
  );
}

/**
 * The ops that `fn` runs on arguments like these, as `jit` would compile them. Nothing is computed, and no tensor or
 * gradient changes. Tensors that `fn` closes over are the graph's constants.
 */
export function traceGraph<Args extends unknown[]>(fn: (...args: Args) => unknown, ...examples: Args): Graph {
  try {
    if (typeof fn !== "function") throw new ValueError(`expected a function, not ${showValue(fn)}`);
    return eagerly(() => {
      const { plan, inputs, outputs } = new Preview().run(fn as (...args: unknown[]) => unknown, examples);
      return listPlan(plan, inputs, outputs);
    });
  } catch (error) {
    throw blame(error, "traceGraph");
  }
}

function requireTensors(op: string, tensors: readonly unknown[]): void {
  const at = tensors.findIndex((tensor) => !(tensor instanceof Tensor));
  if (at >= 0 || tensors.length === 0) throw new ValueError(`expected a tensor, not ${showValue(tensors[at])}`, op);
}

/** The ops that `eval` would run for some lazy tensors. For the autograd graph, see `autograd.graphOf`. */
export function graphOf(...tensors: Tensor[]): Graph {
  requireTensors("graphOf", tensors);
  if (!tensors.every(isSymbolic))
    throw new ValueError("expected lazy tensors; see also traceGraph and autograd.graphOf", "graphOf");
  const outputs = tensors.map(useOf);
  const slots = outputs.map(({ slot }) => slot);
  return listPlan(new Plan(nodesBehind(slots), new Set(slots)), [], outputs);
}

/** The nodes that `backward` would run from some tensors, in the order in which they were recorded. */
export function autogradGraphOf(...tensors: Tensor[]): Graph {
  requireTensors("graphOf", tensors);
  const roots = tensors.map(edgeOf) as GradNode[];
  if (roots.some((root) => root === null)) throw new AutogradError("the tensor does not require a gradient", "graphOf");
  const found = new Set(roots);
  for (const node of found) for (const next of node.next) if (next !== null) found.add(next);
  const listing = new Listing();
  const listed = new Map<GradNode | null, Instruction>();
  for (const node of [...found].sort((a, b) => a.age - b.age)) {
    const name = (node instanceof Accumulator ? node.leaf : tensors[roots.indexOf(node)])?.name;
    listed.set(
      node,
      listing.add(node.name, node.results[0], { inputs: node.next.map((next) => listed.get(next)), name }),
    );
  }
  return new Graph(
    listing.instructions,
    roots.map((root) => listed.get(root) as Instruction),
  );
}
