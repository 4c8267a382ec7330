// How an eager op passes doubts (`faults.ts`) from what it reads to what it writes.
import { table } from "../generated/table.js";
import type { Inputs } from "../runtime/frame.js";
import type { Primitive } from "../runtime/primitive.js";
import { Tensor } from "../tensor/tensor.js";
import type { Context } from "./context.js";
import type { Doubt } from "./faults.js";
import { openGuards } from "./guards.js";
import { GpuStorage } from "./storage.js";

/** `doubt` joined with that of an operand, if it is in a buffer of the context's. */
function withDoubtOf(context: Context, doubt: Doubt | null, operand: unknown): Doubt | null {
  if (!(operand instanceof Tensor)) return doubt;
  const storage = operand._storage;
  if (!(storage instanceof GpuStorage) || storage.lineage.isSound() || storage.context !== context) return doubt;
  return context.faults.join(doubt, storage.lineage.of(operand._layout, operand._offset));
}

/** The doubt of what is computed from the inputs from `first` on, under the guards that are open. */
export function doubtOf(context: Context, inputs: Inputs, first = 0): Doubt | null {
  let doubt: Doubt | null = null;
  for (let at = first; at < inputs.length; at++) doubt = withDoubtOf(context, doubt, inputs[at]);
  const guards = openGuards();
  for (let at = 0; at < guards.length; at++) doubt = withDoubtOf(context, doubt, guards[at]);
  return doubt;
}

/** Notes that a tensor's elements have been replaced by values with a doubt. */
export function setDoubt({ _storage: storage, _layout: layout, _offset: offset }: Tensor, doubt: Doubt | null): void {
  if (storage instanceof GpuStorage) storage.lineage.write(layout, offset, doubt);
}

/** An assignment is the one op whose result does not depend on what it overwrites. */
export const firstRead = (op: Primitive): number => (op === table.assign ? 1 : 0);
