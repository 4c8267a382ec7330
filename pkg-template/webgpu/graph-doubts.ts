// Passes doubts (`faults.ts`) through a GPU program along its recorded nodes. So each result depends on the faults
// that it would depend on eagerly, however the nodes were fused, shared or moved.
import { table } from "../generated/table.js";
import { type Node, type Use, writesOf } from "../graph/nodes.js";
import type { Plan } from "../graph/plan.js";
import type { Storage } from "../runtime/storage.js";
import type { Context } from "./context.js";
import type { Doubt } from "./faults.js";
import { fills, Lineage } from "./lineage.js";
import { GpuStorage } from "./storage.js";

const usesAmong = (inputs: Node["inputs"]): Use[] => inputs.filter((use) => typeof use === "object");

/** A view, with its slot's number in the plan. */
interface Numbered extends Use {
  readonly id: number;
  readonly fillsSlot: boolean;
}

export class DoubtFlow {
  private readonly plan: Plan;
  private readonly context: Context;
  private readonly steps: readonly { reads: Numbered[]; writes: Numbered[] }[];
  /** For each node that may fault, the doubt of its last run. A constant one runs only once. */
  private readonly raised: (Doubt | undefined)[] = [];
  /** In a run, by slot: the lineage of its storage. A temporary has just a doubt, unless it is written in parts. */
  private readonly lineages: (Lineage | null)[];
  private readonly doubts: (Doubt | null)[];
  /** In a run: whether any value so far is in doubt, and the next node to pass. */
  private isInDoubt = false;
  private next = 0;

  constructor(plan: Plan, context: Context) {
    const numbered = ({ slot, layout, offset }: Use): Numbered => {
      return { slot, layout, offset, id: plan.ids.get(slot) as number, fillsSlot: fills(layout, offset, slot.bytes) };
    };
    this.plan = plan;
    this.context = context;
    this.lineages = plan.slots.map(() => null);
    this.doubts = plan.slots.map(() => null);
    this.steps = plan.nodes.map((node) => ({
      reads: [...usesAmong(node.inputs.slice(Number(node.op === table.assign))), ...node.guards].map(numbered),
      writes: writesOf(node).map(numbered),
    }));
  }

  /** Comes before the first segment of a run. */
  restart(): void {
    this.lineages.fill(null);
    this.doubts.fill(null);
    this.isInDoubt = false;
    this.next = 0;
  }

  /**
   * Comes after a segment is queued, whose dispatches took the tickets from `first` on. `holders` has pairs of a ticket,
   * counted from that one, and a node that it belongs to.
   */
  raise(holders: Uint32Array, first: number): void {
    const { faults } = this.context;
    for (let at = 1; at < holders.length; at += 2) this.raised[holders[at]] = undefined;
    let doubt: Doubt | null = null;
    for (let at = 0; at < holders.length; at += 2) {
      const [ticket, node] = [first + holders[at], holders[at + 1]];
      if (holders[at] !== holders[at - 2]) doubt = faults.raise(ticket, ticket + 1, this.plan.nodes[node].op);
      this.raised[node] = faults.join(this.raised[node] ?? null, doubt) as Doubt;
    }
  }

  /** Passes the nodes up to a callback, which sees to its own doubts as an eager op does. −1 stands for the end. */
  passUpTo(callback: number, storages: readonly (Storage | undefined)[]): void {
    const { steps, raised, lineages, doubts } = this;
    const { faults } = this.context;
    const [first, end] = [this.next, callback < 0 ? steps.length : callback];
    this.next = end + 1;
    for (let id = 0; id < storages.length; id++) {
      const storage = storages[id];
      if (!(storage instanceof GpuStorage)) continue;
      lineages[id] = storage.lineage;
      this.isInDoubt ||= !storage.lineage.isSound();
    }
    if (!this.isInDoubt && raised.length === 0) return;
    for (let at = first; at < end; at++) {
      const { reads, writes } = steps[at];
      let doubt: Doubt | null = null;
      for (let next = 0; next < reads.length; next++) {
        const { id, layout, offset } = reads[next];
        const read = lineages[id]?.of(layout, offset) ?? doubts[id];
        if (read !== null && read !== doubt) doubt = faults.join(doubt, read);
      }
      if (raised[at] !== undefined) doubt = faults.join(doubt, raised[at] as Doubt);
      for (let next = 0; next < writes.length; next++) {
        const { id, slot, layout, offset, fillsSlot } = writes[next];
        if (lineages[id] === null && !fillsSlot) {
          lineages[id] = new Lineage(faults, slot.bytes, doubts[id]);
          doubts[id] = null;
        }
        if (lineages[id] === null) doubts[id] = doubt;
        else lineages[id].write(layout, offset, doubt);
      }
    }
  }
}
