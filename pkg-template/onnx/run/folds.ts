// Constant folding. What depends only on constants and weights is computed by the first run that needs it, and kept for as
// long as those weights are frozen and unchanged. Otherwise it is computed by every run, with its gradient.
import * as m from "../../index.js";
import { present, type Value } from "../graph/graph.js";
import { mayChangeUnseen, stampOf } from "../storage.js";
import type { Datum } from "../values.js";
import type { Fold, Plan } from "./plan.js";

/** Inside `traceGraph`, or a `jit` call that fails, a tensor is made that never gets its elements. */
export const isUsable = (datum: Datum): boolean => !(datum instanceof m.Tensor) || datum.hasData;

function drop(fold: Fold): void {
  for (const result of fold.results ?? []) if (result instanceof m.Tensor) result.dispose();
  fold.results = undefined;
}

export class Folds {
  /** The weights that some fold uses. */
  readonly sources: ReadonlySet<Value>;
  private readonly stamps = new Map<Value, unknown[]>();

  constructor(private readonly plan: Plan) {
    this.sources = new Set(plan.folded.flatMap(({ node }) => present(node.inputs).filter(({ isWeight }) => isWeight)));
  }

  clear(): void {
    for (const { fold } of this.plan.folded) drop(fold as Fold);
  }

  /** Drops what is out of date, and marks what the coming run has to compute. `slots` holds the weights. */
  prepare(slots: readonly (Datum | undefined)[], isOwn: (weight: Value) => boolean): void {
    const { folded, foldOf } = this.plan;
    const [changed, live, isRecording] = [new Set<Value>(), new Set<Value>(), m.isGradEnabled()];
    for (const weight of this.sources) {
      const tensor = slots[weight.slot] as m.Tensor;
      const [before, now] = [this.stamps.get(weight), stampOf(tensor)];
      if (!isOwn(weight) || (isRecording && tensor.requiresGrad) || mayChangeUnseen(tensor)) live.add(weight);
      if (now.some((part, at) => part !== before?.[at])) changed.add(weight);
      this.stamps.set(weight, now);
    }
    for (const step of folded) {
      const [fold, inputs] = [step.fold as Fold, step.node.inputs as Value[]];
      fold.isLive = inputs.some((input) => live.has(input) || foldOf.get(input)?.isLive);
      fold.isStale = inputs.some((input) => changed.has(input) || foldOf.get(input)?.isStale);
      if (fold.isLive || fold.isStale || !fold.results?.every(isUsable)) drop(fold);
      fold.isDue = fold.isKept && fold.results === undefined;
    }
    for (let at = folded.length - 1; at >= 0; at--) {
      if (!folded[at].fold?.isDue) continue;
      for (const input of folded[at].node.inputs) {
        const source = foldOf.get(input);
        if (source) source.isDue = source.results === undefined;
      }
    }
  }
}
