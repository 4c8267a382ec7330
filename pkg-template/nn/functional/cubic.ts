// Keys's cubic convolution kernel.
import * as P from "../../generated/primitives.js";
import type { Tensor } from "../../tensor/tensor.js";

/** The kernel at a distance `x` of at most 1. */
export const cubicNear = (x: Tensor, a: number): Tensor => P.addScaled(1, P.addScaled(-a - 3, x, a + 2), P.mul(x, x));

/** The kernel at a distance `x` from 1 to 2. */
export const cubicFar = (x: Tensor, a: number): Tensor =>
  P.addScaled(-4 * a, P.addScaled(8 * a, P.addScaled(-5 * a, x, a), x), x);

/** The weights of the four neighbours of a point that lies `fraction` past the second. */
export function cubicWeights(fraction: Tensor): Tensor[] {
  const [a, rest] = [-0.75, P.sub(1, fraction)];
  return [cubicFar(P.add(fraction, 1), a), cubicNear(fraction, a), cubicNear(rest, a), cubicFar(P.add(rest, 1), a)];
}
