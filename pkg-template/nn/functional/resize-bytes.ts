// Resizing uint8 images in fixed point, as Pillow and PyTorch do. Each dim's result is rounded to bytes, so the two
// libraries' answers can be met exactly, on any device.
import * as P from "../../generated/primitives.js";
import { contiguous } from "../../ops/convert.js";
import { fromBytes } from "../../tensor/input.js";
import type { Tensor } from "../../tensor/tensor.js";
import { alongDim } from "./shared.js";

/** A kernel that is zero from `reach` on. */
export interface Filter {
  readonly reach: number;
  at(distance: number): number;
}

/** The weights of the neighbouring inputs, from `first` on, that make one element of the output. */
export interface Window {
  readonly first: number;
  readonly weights: number[];
}

export const TRIANGLE: Filter = { reach: 1, at: (x) => Math.max(1 - x, 0) };

/** Keys's kernel, as in `cubic.ts`, on numbers. */
export const cubicFilter = (a: number): Filter => ({
  reach: 2,
  at: (x) => (x < 1 ? ((a + 2) * x - a - 3) * x * x + 1 : x < 2 ? (((x - 5) * x + 8) * x - 4) * a : 0),
});

/** The antialiased window around `centre`: the filter is stretched to `step`, and cut at the input's edges. */
export function stretchedWindow({ reach, at }: Filter, centre: number, step: number, length: number): Window {
  const stretch = Math.max(step, 1);
  const first = Math.max(Math.floor(centre - reach * stretch + 0.5), 0);
  const end = Math.min(Math.floor(centre + reach * stretch + 0.5), length);
  const weights = Array.from({ length: end - first }, (_, tap) => at(Math.abs(first + tap - centre + 0.5) / stretch));
  const total = weights.reduce((sum, weight) => sum + weight, 0);
  return { first, weights: weights.map((weight) => weight / total) };
}

/** The window around the position `source`. What falls outside the input counts for the element at the edge. */
export function plainWindow({ reach, at }: Filter, source: number, length: number): Window {
  const inside = (position: number) => Math.min(Math.max(position, 0), length - 1);
  const low = Math.floor(source) - reach + 1;
  const [first, weights] = [inside(low), [] as number[]];
  for (let position = low; position < low + 2 * reach; position++) {
    const tap = inside(position) - first;
    weights[tap] = (weights[tap] ?? 0) + at(Math.abs(position - source));
  }
  return { first, weights };
}

/** Pillow's weights have this many binary places. PyTorch's have as many of those as fit an int16. */
export const MOST_PLACES = 22;

/** Resizes one dim of a uint8 tensor to a size of `windows.length`. */
export function blendBytes(input: Tensor, dim: number, windows: readonly Window[], places?: number): Tensor {
  let [taps, largest] = [0, 0];
  for (const { weights } of windows) {
    taps = Math.max(taps, weights.length);
    for (const weight of weights) largest = Math.max(largest, weight);
  }
  let unit = 2 ** (places ?? MOST_PLACES);
  while (places === undefined && Math.round(largest * unit) >= 2 ** 15) unit /= 2;
  const table = (entry: (window: Window, tap: number) => number): Tensor => {
    const values = new Int32Array(taps * windows.length);
    for (let at = 0; at < values.length; at++)
      values[at] = entry(windows[at % windows.length], Math.floor(at / windows.length));
    return fromBytes(values, [taps, windows.length], "int32");
  };
  const positions = table(({ first }, tap) => Math.min(first + tap, input.shape[dim] - 1));
  const weights = table(({ weights }, tap) => {
    const weight = weights[tap] ?? 0;
    return Math.sign(weight) * Math.round(Math.abs(weight) * unit);
  });
  // With the dim first, a tap copies whole rows.
  const rows = contiguous(P.transpose(input, 0, dim));
  let total: Tensor | number = unit / 2;
  for (let tap = 0; tap < taps; tap++) {
    const picked = P.indexSelect(rows, P.select(positions, 0, tap), 0);
    const before: Tensor | number = total;
    total = P.addScaled(before, picked, alongDim(P.select(weights, 0, tap), 0, input.ndim));
    // A photograph has dozens of taps, whose results should not all stay until the op ends.
    for (const spent of [picked, before]) if (typeof spent !== "number") spent.dispose();
  }
  const levels = P.clamp(P.bitwiseRightShift(total, Math.log2(unit)), 0, 255);
  return contiguous(P.transpose(P.cast(levels, "uint8"), 0, dim));
}
