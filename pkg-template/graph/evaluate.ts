// Computes a lazy tensor from the data that its graph has now.

import { showValue, ValueError } from "../errors.js";
import { eagerly } from "../runtime/deferral.js";
import type { Storage } from "../runtime/storage.js";
import { type Node, nodesBehind, type Slot, slotsOf } from "./nodes.js";
import { type Bindings, Plan } from "./plan.js";
import type { Symbolic } from "./record.js";

/** The first slot among these that has no elements to give. */
function missingAmong(slots: readonly Slot[]): Slot | undefined {
  return slots.find(({ kind, storage }) => kind !== "value" && storage === null);
}

/** Whether a slot can be computed now. */
export function canEvaluate(slot: Slot): boolean {
  return missingAmong(slotsOf(nodesBehind([slot]), [slot])) === undefined;
}

/** The plan for one state of a slot, and its last result. */
export class Evaluation {
  readonly last: Node | null;
  private readonly plan: Plan;
  private result: Storage | null = null;
  /** Each slot's storage and version, as the result saw them. */
  private seen: (readonly [Storage | null, number | undefined])[] = [];

  constructor(slot: Slot) {
    this.last = slot.last;
    this.plan = new Plan(nodesBehind([slot]), new Set([slot]));
  }

  /** New storage, which the caller holds. */
  run(): Storage {
    const { plan } = this;
    const missing = missingAmong(plan.slots);
    if (missing !== undefined) {
      const which = missing.name === undefined ? "a placeholder" : `the placeholder ${showValue(missing.name)}`;
      throw new ValueError(`${which} has no data; call its bind(data) first`);
    }
    const bindings: Bindings = { storages: [], shifts: [] };
    eagerly(() => plan.run(bindings, true));
    bindings.storages[0].holders++;
    plan.release(bindings);
    return bindings.storages[0];
  }

  /** The result for the data as it is now, which stays this object's. */
  current(): Storage {
    const { slots } = this.plan;
    const isStale = ({ storage }: Slot, at: number): boolean =>
      storage !== this.seen[at][0] || storage?.version !== this.seen[at][1] || storage?.mayChangeUncounted() === true;
    if (this.result === null || slots.some(isStale)) {
      const result = this.run();
      this.result?.release();
      this.result = result;
      this.seen = slots.map(({ storage }) => [storage, storage?.version]);
    }
    return this.result;
  }

  dispose(): void {
    this.result?.release();
    this.result = null;
    this.plan.dispose();
  }
}

export function evaluationOf(storage: Symbolic): Evaluation {
  if (storage.evaluation?.last !== storage.slot.last) {
    storage.evaluation?.dispose();
    storage.evaluation = new Evaluation(storage.slot);
  }
  return storage.evaluation;
}

/** Ordinary storage with the elements, valid until the graph's data changes. */
export function evaluated(storage: Symbolic): Storage {
  return evaluationOf(storage).current();
}
