// Runs one op on the GPU: plans it, allocates its results, queues it, and notes what they depend on.
import { table } from "../generated/table.js";
import type { Executor } from "../runtime/dispatch.js";
import { type Inputs, planLayouts } from "../runtime/frame.js";
import type { Primitive } from "../runtime/primitive.js";
import { Tensor } from "../tensor/tensor.js";
import { queueOp } from "./call.js";
import type { Context } from "./context.js";
import { doubtOf, firstRead, setDoubt } from "./doubts.js";
import type { Origin } from "./faults.js";
import { MIN_EVICTED_BYTES, offerResult } from "./recompute.js";
import { GpuStorage } from "./storage.js";
import { contextOf, FLOAT64, gpuTensor } from "./tensors.js";
import { uploaded } from "./upload.js";

/** The results of a call that has been queued, or `undefined` if WGSL cannot do it. */
export function runOnGpu(
  cpu: Executor,
  op: Primitive,
  inputs: Inputs,
  attributes: readonly unknown[],
  writes: number,
): Tensor[] | undefined {
  if (op.script !== null) return op.script.gpu?.(inputs, attributes);
  for (let at = 0; at < inputs.length; at++) {
    const input = inputs[at];
    if (!(input instanceof Tensor)) continue;
    if (input._storage instanceof GpuStorage) {
      if (at < writes) input._storage.beforeWrite();
      else input._storage.restore();
      continue;
    }
    const isSingle = at >= writes && input.numel === 1;
    if (isSingle && input._layout.info.blockSize === 1) continue;
    if (at < writes || input._layout.info === FLOAT64) return undefined;
    // One element of a quantised block has no bits of its own, so it is expanded first.
    const copy = isSingle ? cpu.execute(table.cast, [input], ["float32"]) : uploaded(cpu, input);
    try {
      return runOnGpu(cpu, op, inputs.with(at, copy), attributes, writes);
    } finally {
      copy.dispose();
    }
  }
  const layouts = planLayouts(op, inputs, attributes, writes > 0);
  if (layouts.some(({ info }) => info === FLOAT64)) return undefined;
  const results: Tensor[] = [];
  let isQueued = false;
  try {
    const context = contextOf(inputs);
    const isLarge = layouts.length > 0 && layouts[0].bytes >= MIN_EVICTED_BYTES;
    if (isLarge) context.pool.makeRoom(layouts[0].bytes, inputs);
    for (const layout of layouts) results.push(gpuTensor(context, layout));
    isQueued = enqueue(context, op, inputs, results, writes);
    if (isLarge && isQueued) offerResult(op, inputs, attributes, results[0]);
    return isQueued ? results : undefined;
  } finally {
    if (!isQueued) for (const result of results) result.dispose();
  }
}

/** Queues the call that has just been planned, and tells whether WGSL can do it. A fault in it is blamed on `origin`. */
export function enqueue(
  context: Context,
  op: Primitive,
  inputs: Inputs,
  results: Tensor[],
  writes: number,
  origin: Origin = op,
  attributes?: Float64Array,
): boolean {
  const firstTicket = context.ticket;
  if (!queueOp(context, op, inputs, results, writes, attributes)) return false;
  const { faults, ticket: endTicket } = context;
  let doubt = doubtOf(context, inputs, firstRead(op));
  if (endTicket !== firstTicket) doubt = faults.join(doubt, faults.raise(firstTicket, endTicket, origin));
  for (let at = 0; at < writes; at++) setDoubt(inputs[at] as Tensor, doubt);
  if (doubt !== null) for (const result of results) setDoubt(result, doubt);
  return true;
}
