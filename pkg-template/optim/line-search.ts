// Finds a step along a direction that meets the strong Wolfe conditions: the loss falls enough, and its slope flattens
// enough. It is algorithms 3.5 and 3.6 of Nocedal and Wright's Numerical Optimization, with PyTorch's safeguards, so that
// it tries the same steps.

/** The loss and its slope at a step of some length. */
export interface Probe {
  readonly step: number;
  readonly loss: number;
  readonly slope: number;
}

/** The share of the first slope by which the loss must fall, and the share of it that may be left. */
const DECREASE = 1e-4;
const CURVATURE = 0.9;
/** The least width of a bracket that is worth narrowing, as a change in a parameter. */
const RESOLUTION = 1e-9;

/** The minimum of the cubic through two probes, within bounds. Where it has none, the middle of those. */
function cubicMinimum(first: Probe, second: Probe, least: number, most: number): number {
  const [left, right] = first.step <= second.step ? [first, second] : [second, first];
  const bend = left.slope + right.slope - (3 * (left.loss - right.loss)) / (left.step - right.step);
  const root = Math.sqrt(bend ** 2 - left.slope * right.slope);
  const minimum =
    right.step - (right.step - left.step) * ((right.slope + root - bend) / (right.slope - left.slope + 2 * root));
  return Number.isNaN(minimum) ? (least + most) / 2 : Math.min(Math.max(minimum, least), most);
}

const lowerFirst = <P extends Probe>(a: P, b: P): [P, P] => (b.loss < a.loss ? [b, a] : [a, b]);

/**
 * The best probe that was found, which may be `start`. It makes one probe at `firstStep` and up to `extraProbes` more.
 * `reach` is the largest element of the direction. It pauses wherever `probeAt` does.
 */
export function* strongWolfe<P extends Probe, Pause, Answer>(
  probeAt: (step: number) => Generator<Pause, P, Answer>,
  start: P,
  firstStep: number,
  reach: number,
  extraProbes: number,
): Generator<Pause, P, Answer> {
  // A loss that is NaN counts as too high, so the search backs away from it.
  const isTooHigh = ({ loss, step }: P): boolean => !(loss <= start.loss + DECREASE * step * start.slope);
  const isFlat = ({ slope }: P): boolean => Math.abs(slope) <= -CURVATURE * start.slope;

  // First the step grows, until a minimum is known to lie between the last two probes.
  let [previous, probe] = [start, yield* probeAt(firstStep)];
  let used = 0;
  for (; ; used++) {
    if (used >= extraProbes) return lowerFirst(start, probe)[0];
    if (isTooHigh(probe) || (used > 1 && probe.loss >= previous.loss)) break;
    if (isFlat(probe)) return probe;
    if (probe.slope >= 0) break;
    const step = cubicMinimum(previous, probe, probe.step + 0.01 * (probe.step - previous.step), 10 * probe.step);
    [previous, probe] = [probe, yield* probeAt(step)];
  }

  // Then that bracket narrows.
  let [low, high] = lowerFirst(previous, probe);
  let wasNearEnd = false;
  for (; used < extraProbes; used++) {
    const [least, most] = [Math.min(low.step, high.step), Math.max(low.step, high.step)];
    if ((most - least) * reach < RESOLUTION) break;
    let step = cubicMinimum(low, high, least, most);
    // A step near an end narrows the bracket little. The second in a row, or one at the very end, is moved inward.
    const margin = 0.1 * (most - least);
    const isNearEnd = Math.min(most - step, step - least) < margin;
    const isMoved: boolean = isNearEnd && (wasNearEnd || step === least || step === most);
    if (isMoved) step = most - step < step - least ? most - margin : least + margin;
    wasNearEnd = isNearEnd && !isMoved;

    probe = yield* probeAt(step);
    if (isTooHigh(probe) || probe.loss >= low.loss) [low, high] = lowerFirst(low, probe);
    else if (isFlat(probe)) return probe;
    else [low, high] = [probe, probe.slope * (high.step - low.step) >= 0 ? low : high];
  }
  return low;
}
