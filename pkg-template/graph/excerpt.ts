// Some consecutive steps of a stretch, as the nodes and slots of a graph.
import { dtypeInfo } from "../tensor/dtypes.js";
import { contiguousLayout, type Layout } from "../tensor/layout.js";
import { type Node, newNode, Slot, type Use } from "./nodes.js";
import type { Operand, Step } from "./steps.js";
import type { Stretch } from "./stretch.js";

/** A step, with the numbers of the storages that it uses, and of those that it makes or writes. */
export interface Numbered {
  readonly step: Step;
  readonly reads: readonly number[];
  readonly writes: readonly number[];
}

/** The steps of a stretch. Its results were numbered as they were made. */
export function numbered(steps: readonly Step[], { storages, isMade }: Stretch): Numbered[] {
  const made = [...storages.keys()].filter((number) => isMade[number]).reverse();
  return steps.map((step) => {
    const reads = step.operands.flatMap(({ layout, storage }) => (layout === null ? [] : storage));
    return { step, reads, writes: [...reads.slice(0, step.writes), ...step.results.map(() => made.pop() as number)] };
  });
}

type Writable<T> = { -readonly [Key in keyof T]: T[Key] };

export class Excerpt {
  readonly nodes: Node[] = [];
  /** By the number of its storage. */
  readonly slots = new Map<number, Slot>();
  private readonly variables: [Slot, Operand][] = [];
  /** The nodes of the dynamic steps, each with the origins of its operands' storages. */
  private readonly dynamic: [Writable<Node>, Step, number[]][] = [];

  constructor(steps: readonly Numbered[], start: number, end: number, { storages, origins }: Stretch) {
    const slotOf = (number: number, kind: Slot["kind"]): Slot => {
      if (!this.slots.has(number)) this.slots.set(number, new Slot(kind, storages[number]));
      return this.slots.get(number) as Slot;
    };
    const inputOf = (operand: Operand, step: Step): Node["inputs"][number] => {
      const { layout, storage, offset, value } = operand;
      if (layout !== null) return { slot: slotOf(storage, "captured"), layout, offset: origins[storage] + offset };
      return operand.varies ? this.variable(operand, step) : value;
    };
    for (let at = start; at < end; at++) {
      const { step, writes } = steps[at];
      const inputs = step.operands.map((operand) => inputOf(operand, step));
      const guards = inputs.splice(inputs.length - step.guards) as Use[];
      const results = step.results.map((layout, place): Use => {
        const slot = slotOf(writes[place], "value");
        slot.layout = layout;
        return { slot, layout, offset: 0 };
      });
      if (step.op === null) continue;
      const node = newNode(at, step.op, step.attributes, inputs, guards, results);
      this.nodes.push(node);
      if (!step.isDynamic) continue;
      node.isDispatched = true;
      this.dynamic.push([node, step, step.operands.map(({ storage }) => origins[storage])]);
    }
  }

  private variable(operand: Operand, step: Step): Use {
    const slot = new Slot("variable", { length: 1, bytes: 8, device: "cpu" });
    slot.number = operand.value as number;
    slot.isFraction = step.takesAnyNumber && typeof operand.value === "number";
    this.variables.push([slot, operand]);
    return { slot, layout: contiguousLayout(dtypeInfo("float64"), []), offset: 0 };
  }

  /** Takes the numbers, and the dynamic steps' views and settings, from the call that has just passed the steps. */
  refresh(): void {
    const { variables, dynamic } = this;
    for (let at = 0; at < variables.length; at++) variables[at][0].number = variables[at][1].value as number;
    for (let at = 0; at < dynamic.length; at++) {
      const [node, { attributes, operands }, origins] = dynamic[at];
      node.attributes = attributes;
      for (let place = 0; place < node.inputs.length; place++) {
        const { layout, offset } = operands[place];
        if (layout !== null)
          Object.assign(node.inputs[place] as Use, { layout: layout as Layout, offset: origins[place] + offset });
      }
    }
  }
}
