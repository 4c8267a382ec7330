// Position-sensitive checksums, so that only a few numbers cross between processes.
import { stream } from "./cases.mjs";

export const TOLERANCE = 1e-3;

/** Four random projections: their distance from the reference's estimates the L2 error. */
export function checksum(values) {
  const next = stream(977);
  const sums = [0, 0, 0, 0];
  let squares = 0;
  for (let i = 0; i < values.length; i++) {
    const v = values[i],
      bits = next() * 16;
    squares += v * v;
    for (let k = 0; k < 4; k++) sums[k] += v * (((bits >> k) & 1) * 2 - 1);
  }
  return { length: values.length, norm: Math.sqrt(squares), sums };
}

/** Relative error; NaN or Infinity when the result is unusable. */
export function relativeError(got, want) {
  if (got.length !== want.length) return Infinity;
  return Math.max(...got.sums.map((s, k) => Math.abs(s - want.sums[k]))) / want.norm;
}

/** The mean and the mean square. */
export const moments = (values) =>
  [1, 2].map((power) => values.reduce((sum, v) => sum + v ** power, 0) / values.length);

/** The first loss and each later change, scaled up so that a wrong update cannot hide behind the loss. */
export const lossTrace = (losses) => losses.map((loss, i) => (i ? 10 * (loss - losses[i - 1]) : loss));

/** Text as numbers, for a checksum. */
export const codes = (text) => Array.from(text, (letter) => letter.charCodeAt(0));
