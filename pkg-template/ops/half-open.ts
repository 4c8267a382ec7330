// Which values of a float dtype lie in a half-open range.
import { finfo } from "../tensor/limits.js";
import type { DType, FloatLimits } from "../types.js";

/** The distance from `bound`, or from the dtype's next value above it, down to the dtype's next value below it. */
function stepBelow(bound: number, { eps, tiny }: FloatLimits): number {
  // The logarithm may be off by a rounding. Just below a power of two, values lie twice as close as just above it.
  let power = 2 ** Math.min(Math.ceil(Math.log2(Math.abs(bound))) + 1, 1023);
  while (power > tiny && (bound > 0 ? power >= bound : power > -bound)) power /= 2;
  return Math.max(power, tiny) * eps;
}

/**
 * The least and the largest finite value of a dtype from `low` up to, but without, `high`. It also leaves out the value
 * that `high` rounds to, which compares as equal to it.
 */
export function halfOpenRange(low: number, high: number, dtype: DType): [least: number, most: number] {
  const limits = finfo(dtype);
  const [lowStep, highStep] = [stepBelow(low, limits), stepBelow(high, limits)];
  const below = (Math.ceil(high / highStep) - 1) * highStep;
  const most = high - below <= highStep / 2 ? below - stepBelow(below, limits) : below;
  return [Math.max(Math.ceil(low / lowStep) * lowStep, limits.min), Math.min(most, limits.max)];
}
