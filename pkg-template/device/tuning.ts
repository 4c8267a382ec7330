// The choice among the GPU's kernels.
import { named, showValue, ValueError } from "../errors.js";
import { backend, requireBackend } from "../runtime/backend.js";
import { deferral } from "../runtime/deferral.js";
import type { GpuTuner } from "../types.js";

/**
 * With `true`, the same program gives the same bits on every run on one machine. The GPU then keeps to its default
 * kernels, which may be slower than those that its tuner finds, and adds the floats of a scatter in order.
 */
export function useDeterministicAlgorithms(mode: boolean): void {
  named("useDeterministicAlgorithms", () => {
    if (typeof mode !== "boolean") throw new ValueError(`expected true or false, not ${showValue(mode)}`);
    if (mode === backend.isDeterministic) return;
    deferral.current?.flush();
    backend.isDeterministic = mode;
    backend.current?.tuner().override();
  });
}

/** The tuner of the GPU in use, which times the variants of hot kernels in the background and keeps the fastest. */
export function gpuTuner(): GpuTuner {
  return named("gpuTuner", () => requireBackend().tuner());
}
