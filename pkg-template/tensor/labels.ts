// The list of named tensors. It holds their labels and never the tensors, so that listing one does not keep its memory.
import { afterJob } from "../runtime/after-job.js";
import { canCollect, collect } from "../runtime/heap.js";
import type { Layout } from "./layout.js";

/** It dies with its tensor, which is its only strong holder once it has settled. */
export interface Label {
  readonly id: number;
  readonly name: string;
  layout: Layout;
  isLive: boolean;
}

/** How many labels a synchronous loop may gather before the dead are looked for, or else new ones go unlisted. */
const MAX_FRESH = 65536;

/** Held strongly while the job lasts: a `WeakRef` would keep even a disposed tensor's label until then. */
const fresh = new Set<Label>();
let settled: WeakRef<Label>[] = [];
let settlingIsDue = false;
let pruneAt = 1024;

function prune(): Label[] {
  settled = settled.filter((reference) => reference.deref()?.isLive);
  pruneAt = 2 * settled.length + 1024;
  return settled.map((reference) => reference.deref() as Label);
}

function settle(): void {
  if (settled.length >= pruneAt) prune();
  for (const label of fresh) settled.push(new WeakRef(label));
  fresh.clear();
}

export function addLabel(label: Label): Label {
  if (fresh.size >= MAX_FRESH) {
    if (!canCollect()) return label;
    settle();
    collect();
  }
  fresh.add(label);
  if (!settlingIsDue)
    settlingIsDue = afterJob(() => {
      settlingIsDue = false;
      settle();
    });
  return label;
}

export function dropLabel(label: Label): void {
  label.isLive = false;
  fresh.delete(label);
}

/** The labels of the tensors that are not known to be dead, oldest first. */
export function liveLabels(collectFirst: boolean): Label[] {
  if (collectFirst && canCollect()) settle();
  if (collectFirst) collect();
  return [...prune(), ...fresh];
}
