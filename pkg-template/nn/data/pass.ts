// One pass of a loader over its dataset, and its saved form.

import { ValueError } from "../../errors.js";
import { toBytes } from "../../ops/json.js";
import { onDevice } from "../../runtime/placement.js";
import { scoped } from "../../runtime/scope.js";
import { fromBytes } from "../../tensor/input.js";
import type { Tensor } from "../../tensor/tensor.js";
import type { Rows } from "./datasets.js";
import { checkedIndex } from "./indices.js";
import { savedOnHost } from "./saved.js";

/** @internal */
export interface Pass {
  /** How many batches the loop has been given. */
  done: number;
  /** The indices of the samples. Without them, the pass goes in order, or follows an iterable. */
  readonly order?: Int32Array | undefined;
  /** Where each batch ends in `order`, if a batch sampler decided that. */
  readonly ends?: Int32Array | undefined;
}

/** What is left of a pass. One with an `order` holds only the samples that are still to come. */
export interface PassState {
  done: number;
  order?: Tensor | undefined;
  ends?: Tensor | undefined;
}

/** @internal */
export function plannedPass(batches: readonly Int32Array[]): Pass {
  const ends = new Int32Array(batches.length);
  for (const [at, { length }] of batches.entries()) ends[at] = (ends[at - 1] ?? 0) + length;
  const order = new Int32Array(ends.at(-1) ?? 0);
  for (const [at, batch] of batches.entries()) order.set(batch, ends[at] - batch.length);
  return { done: 0, order, ends };
}

/** @internal The batches that are left of a pass that has an order, or that takes `length` samples as they come. */
export function* plannedRows(
  { done, order, ends }: Pass,
  length: number,
  batchSize: number,
  dropLast: boolean,
): Generator<Rows> {
  const count = order?.length ?? length;
  const batches = ends?.length ?? (dropLast ? Math.floor : Math.ceil)(count / batchSize);
  for (let at = done; at < batches; at++) {
    const [start, end] = ends ? [ends[at - 1] ?? 0, ends[at]] : [at * batchSize, Math.min((at + 1) * batchSize, count)];
    yield order?.subarray(start, end) ?? { start, end };
  }
}

/** @internal */
export function passState({ done, order, ends }: Pass, batchSize: number): PassState {
  if (order === undefined) return { done };
  const start = ends === undefined ? done * batchSize : (ends[done - 1] ?? 0);
  const stored = (list: Int32Array): Tensor => onDevice("cpu", () => fromBytes(list, [list.length], "int32"));
  return {
    done: 0,
    order: stored(order.subarray(start)),
    ends: ends && stored(ends.subarray(done).map((end) => end - start)),
  };
}

/** @internal */
export function readPass(saved: PassState, length: number): Pass {
  const corrupt = (): never => {
    throw new ValueError("the saved pass is corrupt");
  };
  const read = (list: Tensor): Int32Array => {
    const tensor = savedOnHost(list);
    return tensor.dtype === "int32" ? new Int32Array(toBytes(tensor).buffer) : corrupt();
  };
  if (!Number.isInteger(saved?.done) || saved.done < 0) corrupt();
  const [order, ends] = scoped(() => [saved.order, saved.ends].map((list) => list && read(list)));
  for (const index of order ?? []) checkedIndex(index, length);
  if (ends?.some((end, at) => end < (ends[at - 1] ?? 0) || end > (order?.length ?? 0))) corrupt();
  return { done: saved.done, order, ends };
}
