// Passes doubts (`gpu/faults.ts`) through a GPU program along its recorded nodes. So each result depends on the faults
// that it would depend on eagerly, however the nodes were fused, shared or moved.
import { table } from "../generated/primitives.js";
import type { Context } from "../gpu/context.js";
import type { Doubt } from "../gpu/faults.js";
import { Lineage } from "../gpu/lineage.js";
import { GpuStorage } from "../gpu/storage.js";
import type { Storage } from "../runtime/storage.js";
import { type Node, type Use, writesOf } from "./nodes.js";
import type { Plan } from "./plan.js";

const usesAmong = (inputs: Node["inputs"]): Use[] => inputs.filter((use) => typeof use === "object");

/** What a node depends on without reading it: the guards (`gpu/guards.ts`) that were open when it was recorded. */
export function guardsOf({ inputs, needs }: Node): Use[] {
  const slots = usesAmong(inputs).map(({ slot }) => slot);
  return needs.map(writesOf).flatMap((writes) => (writes.some(({ slot }) => slots.includes(slot)) ? [] : writes));
}

/** A view, with its slot's number in the plan. */
type Numbered = Use & { readonly id: number };

export class DoubtFlow {
  private readonly plan: Plan;
  private readonly context: Context;
  private readonly steps: readonly { reads: Numbered[]; writes: Numbered[] }[];
  /** For each segment that has been queued: pairs of a ticket, counted from its first, and the node that it belongs to. */
  private readonly holders: Uint32Array[] = [];
  /** For each node that may fault, the doubt of its last run. A constant one runs only once. */
  private readonly raised: (Doubt | undefined)[] = [];
  /** In a run: the lineages of the values that have no storage of their own, and the next node to pass. */
  private temporaries: (Lineage | undefined)[] = [];
  private next = 0;

  constructor(plan: Plan, context: Context) {
    const numbered = (use: Use): Numbered => ({ ...use, id: plan.ids.get(use.slot) as number });
    this.plan = plan;
    this.context = context;
    this.steps = plan.nodes.map((node) => ({
      reads: [...usesAmong(node.inputs.slice(Number(node.op === table.assign))), ...guardsOf(node)].map(numbered),
      writes: writesOf(node).map(numbered),
    }));
  }

  /** Comes before the first segment of a run. */
  restart(): void {
    this.temporaries = [];
    this.next = 0;
  }

  /** Comes after a segment is queued, whose dispatches took the tickets from `first` on. */
  raise(segment: number, first: number): void {
    const { queue, faults } = this.context;
    this.holders[segment] ??= queue.ticketHolders();
    const holders = this.holders[segment];
    const fresh = new Map<number, Doubt | null>();
    let doubt: Doubt | null = null;
    for (let at = 0; at < holders.length; at += 2) {
      const [ticket, node] = [first + holders[at], holders[at + 1]];
      if (holders[at] !== holders[at - 2]) doubt = faults.raise(ticket, ticket + 1, this.plan.nodes[node].op);
      fresh.set(node, faults.join(fresh.get(node) ?? null, doubt));
    }
    for (const [node, doubt] of fresh) this.raised[node] = doubt as Doubt;
  }

  /** Passes the nodes up to a callback, which sees to its own doubts as an eager op does. −1 stands for the end. */
  passUpTo(callback: number, storages: readonly (Storage | undefined)[]): void {
    const { steps, raised, temporaries } = this;
    const { faults } = this.context;
    const [first, end] = [this.next, callback < 0 ? steps.length : callback];
    this.next = end + 1;
    const isSound = (storage: Storage | undefined): boolean =>
      !(storage instanceof GpuStorage) || storage.lineage.isSound();
    if (raised.length === 0 && temporaries.length === 0 && storages.every(isSound)) return;
    const lineageOf = (id: number): Lineage | undefined =>
      (storages[id] as Partial<GpuStorage> | undefined)?.lineage ?? temporaries[id];
    for (let at = first; at < end; at++) {
      let doubt: Doubt | null = null;
      for (const { id, layout, offset } of steps[at].reads)
        doubt = faults.join(doubt, lineageOf(id)?.of(layout, offset) ?? null);
      doubt = faults.join(doubt, raised[at] ?? null);
      for (const { id, slot, layout, offset } of steps[at].writes) {
        if (doubt !== null && lineageOf(id) === undefined) temporaries[id] = new Lineage(faults, slot.bytes);
        lineageOf(id)?.write(layout, offset, doubt);
      }
    }
  }
}
