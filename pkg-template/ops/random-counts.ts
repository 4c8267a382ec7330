// Poisson and binomial draws. A small mean inverts the distribution function. A large one uses the transformed
// rejection of Hörmann (1993), whose constants these are. Each element computes both, and takes the one that suits it.

import { withRecording } from "../autograd/mode.js";
import * as P from "../generated/primitives.js";
import { scoped } from "../runtime/scope.js";
import type { Tensor } from "../tensor/tensor.js";
import { cast } from "./convert.js";
import { commonShape, promoteAll, requireFloat } from "./dims.js";
import { rand, widestFloat } from "./random.js";
import { accepted } from "./rejection.js";
import { requireAll } from "./require.js";

/** The least mean for which the rejection method's constants hold. */
const LARGE = 10;
/** Below that mean, a count past this has a probability under 10⁻⁹. */
const MOST_STEPS = 34;
/** A round accepts at least 70 % of its proposals. */
const ROUNDS = 15;

/** A count whose probability is `first` at 0, and `ratio(k)` times as much at `k + 1` as at `k`. */
function byInversion(first: Tensor, ratio: (k: number) => Tensor): Tensor {
  // The count of those steps at which the draw is still in the tail. Rounding can leave a little of the draw over for
  // ever, so steps whose whole probability is below that error do not count.
  const negligible = first.dtype === "float64" ? 0 : 2 ** -26;
  let state = [P.mul(first, 0), P.mul(first, 1), rand(first.shape, first.dtype)];
  for (let k = 0; k < MOST_STEPS; k++) {
    const [count, mass, rest] = state;
    state = scoped(() => {
      const [left, next] = [P.sub(rest, mass), P.mul(mass, ratio(k))];
      return [P.add(count, P.logicalAnd(P.ge(left, 0), P.gt(next, negligible))), next, left];
    });
    for (const tensor of [count, mass, rest]) tensor.dispose();
  }
  return state[0];
}

/** The log of a Poisson probability, by Stirling's series, in a form that cancels no large terms. */
function logPoisson(k: Tensor, mean: Tensor): Tensor {
  const n = P.add(k, 1);
  const [excess, inverse] = [P.sub(n, mean), P.reciprocal(n)];
  const square = P.mul(inverse, inverse);
  const series = P.mul(inverse, P.addScaled(1 / 12, P.mul(square, P.addScaled(-1 / 360, square, 1 / 1260)), 1));
  const main = P.sub(excess, P.mul(k, P.log1p(P.div(excess, mean))));
  return P.sub(P.addScaled(main, P.log(P.mul(n, 2 * Math.PI)), -0.5), series);
}

/** A curve that lies above the probabilities. Proposals are `floor((2a / (1/2 - |u|) + b) u + centre)`. */
interface Hat {
  readonly a: Tensor;
  readonly b: Tensor;
  readonly centre: Tensor;
  readonly height: Tensor;
}

/** `logMass` is the log of a count's probability on the hat's scale, and NaN or `-Infinity` for one that cannot occur. */
function byRejection({ a, b, centre, height }: Hat, logMass: (k: Tensor) => Tensor): Tensor {
  const uniform = (): Tensor => rand(b.shape, b.dtype);
  return accepted(ROUNDS, P.floor(centre), () => {
    const u = P.sub(uniform(), 0.5);
    const edge = P.sub(0.5, P.abs(u));
    const steep = P.div(a, edge);
    const k = P.floor(P.add(P.mul(P.addScaled(b, steep, 2), u), centre));
    const level = P.div(P.mul(P.sub(1, uniform()), height), P.add(P.div(steep, edge), b));
    return [k, P.logicalAnd(P.ge(k, 0), P.le(P.log(level), logMass(k)))];
  });
}

const widened = (input: Tensor): Tensor => cast(input, input.dtype === "float64" ? "float64" : widestFloat());

/**
 * A Poisson draw for each rate.
 *
 * @op
 * @nomethod
 * @random
 */
export function poisson(input: Tensor): Tensor {
  requireFloat(input);
  return withRecording(false, () => {
    requireAll(P.logicalAnd(P.ge(input, 0), P.lt(input, Infinity)), "rates must be finite and not negative");
    const rate = widened(input);
    const [small, large] = [P.minimum(rate, LARGE), P.maximum(rate, LARGE)];
    const b = P.addScaled(0.931, P.sqrt(large), 2.53);
    const height = P.add(P.div(1.1328, P.sub(b, 3.4)), 1.1239);
    const hat = { a: P.addScaled(-0.059, b, 0.02483), b, centre: P.add(large, 0.43), height };
    const few = byInversion(P.exp(P.neg(small)), (k) => P.div(small, k + 1));
    const many = byRejection(hat, (k) => logPoisson(k, large));
    return cast(P.where(P.lt(rate, LARGE), few, many), input.dtype);
  });
}

/**
 * How many of `count` trials succeed, each with probability `prob`. The two broadcast.
 *
 * @op
 * @nomethod
 * @random
 */
export function binomial(count: Tensor, prob: Tensor): Tensor {
  requireFloat(prob);
  const shape = commonShape([count.shape, prob.shape]);
  return withRecording(false, () => {
    const dtype = promoteAll([count.dtype, prob.dtype]);
    const [n, chance] = [count, prob].map((tensor) => P.expand(widened(cast(tensor, dtype)), shape));
    requireAll(P.logicalAnd(P.ge(n, 0), P.eq(P.frac(n), 0)), "count must be whole numbers that are not negative");
    requireAll(P.logicalAnd(P.ge(chance, 0), P.le(chance, 1)), "prob must be from 0 to 1");
    // Whichever of successes and failures is the rarer is drawn.
    const p = P.minimum(chance, P.sub(1, chance));
    const q = P.sub(1, p);
    const [hits, misses, odds] = [P.mul(n, p), P.mul(n, q), P.div(p, q)];
    const few = byInversion(P.exp(P.mul(n, P.log1p(P.neg(p)))), (k) => P.div(P.mul(P.sub(n, k), odds), k + 1));

    const deviation = P.sqrt(P.mul(hits, q));
    const b = P.addScaled(1.15, deviation, 2.53);
    const a = P.addScaled(P.addScaled(-0.0873, b, 0.0248), p, 0.01);
    const hat = { a, b, centre: P.add(hits, 0.5), height: P.mul(P.add(P.div(5.1, b), 2.83), deviation) };
    // Up to a constant, a binomial probability is that of two Poisson counts with this total.
    const logMass = (k: Tensor): Tensor => P.add(logPoisson(k, hits), logPoisson(P.sub(n, k), misses));
    const peak = logMass(P.floor(P.add(hits, p)));
    const many = byRejection(hat, (k) => P.where(P.le(k, n), P.sub(logMass(k), peak), -Infinity));
    const rarer = P.where(P.lt(hits, LARGE), few, many);
    return cast(P.where(P.gt(chance, 0.5), P.sub(n, rarer), rarer), dtype);
  });
}
