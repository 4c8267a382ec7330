// From numbers to heights, with round ticks whose labels differ.
import { scaleLinear, scaleLog } from "d3-scale";

export interface Scale {
  /** The labels from the bottom of an axis to its top, which it spaces evenly. */
  labels: string[];
  /** From a value to its height, from 0 to 1. */
  height(value: number): number;
}

/** The least and the greatest finite value. */
export function extentOf(values: Iterable<number>): [low: number, high: number] {
  let [low, high] = [Infinity, -Infinity];
  for (const value of values) {
    if (!Number.isFinite(value)) continue;
    if (value < low) low = value;
    if (value > high) high = value;
  }
  return low <= high ? [low, high] : [0, 0];
}

/** Writes numbers with enough digits to tell apart `count` steps from `low` to `high`. */
export function formatFor(low: number, high: number, count: number): (value: number) => string {
  const size = Math.max(Math.abs(low), Math.abs(high));
  const isExtreme = size >= 1e9 || (size > 0 && size < 1e-4);
  return scaleLinear([low, high], [0, 1]).tickFormat(count, isExtreme ? "~e" : ",~f");
}

const TICKS = 4;

export function linearScale(values: readonly number[]): Scale {
  const [low, high] = extentOf(values);
  const margin = low === high ? Math.abs(low) / 5 || 1 : 0;
  const scale = scaleLinear([low - margin, high + margin], [0, 1]).nice(TICKS);
  const [bottom, top] = scale.domain();
  return { labels: scale.ticks(TICKS).map(formatFor(bottom, top, TICKS)), height: scale };
}

/** For losses. */
export const LOG_SCALE: Scale = {
  labels: ["0.001", "0.01", "0.1", "1", "10"],
  height: scaleLog([0.001, 10], [0, 1]).clamp(true),
};
