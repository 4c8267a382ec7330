// Connectionist temporal classification (Graves and others, 2006). An alignment walks through the states
// blank, label 0, blank, label 1, …, blank, and all sums over alignments are taken in log space.

import { each, record, wrt } from "../../autograd/derivative.js";
import { withRecording } from "../../autograd/mode.js";
import { IndexError, ShapeError, showShape, ValueError } from "../../errors.js";
import * as P from "../../generated/primitives.js";
import { cast } from "../../ops/convert.js";
import { full, zeros } from "../../ops/create.js";
import { requireInteger } from "../../ops/dims.js";
import { stack } from "../../ops/join.js";
import { val } from "../../ops/read.js";
import { requireAll } from "../../ops/require.js";
import { deferral } from "../../runtime/deferral.js";
import { scoped } from "../../runtime/scope.js";
import type { Tensor } from "../../tensor/tensor.js";
import type { Indices, Int } from "../../types.js";
import { constantPad } from "./padding.js";
import { reduced } from "./reduction.js";
import { count, widened } from "./shared.js";

/** Stands for the logarithm of 0. It is finite, so that differences and derivatives hold no NaN. */
const NEVER = -1e30;
const isNever = (logProb: Tensor): Tensor => P.lt(logProb, NEVER / 2);

/** A batch of problems. `frames` and `labels` are the `[batch, 1]` lengths, and `states` the class of each state. */
interface Problem {
  readonly logProbs: Tensor;
  readonly states: Tensor;
  readonly frames: Tensor;
  readonly labels: Tensor;
}

/** Each state's value from `by` states earlier. */
const shifted = (values: Tensor, by: number, fill: number): Tensor =>
  P.slice(constantPad(values, by > 0 ? [by, 0] : [0, -by], fill), -1, Math.max(-by, 0), by > 0 ? -by : undefined, 1);

/** The `[time, batch, states]` log-probabilities that each state emits its class. */
function emissionsOf({ logProbs, states }: Problem): Tensor {
  const picked = P.gather(logProbs, P.expand(states, [logProbs.shape[0], ...states.shape]), 2);
  return P.clamp(picked, NEVER, Infinity);
}

/**
 * For each frame and state, the log-probability of all the ways to get there, before the state emits: from the start
 * for `direction` 1, and from the end for -1. Past a sequence's last frame, its values stand still.
 */
function sweep(problem: Problem, emissions: Tensor, direction: 1 | -1): [before: Tensor[], last: Tensor] {
  const { states, frames, labels } = problem;
  const [time, places] = [emissions.shape[0], count(states.shape[1])];
  // Only a label that differs from the next may be followed by it directly; blanks are all equal.
  const stays = P.eq(states, shifted(states, 2 * direction, -1));
  const origin = P.eq(places, direction > 0 ? P.mul(labels, 0) : P.mul(labels, 2));
  let current = P.where(origin, zeros([], emissions.dtype), NEVER);
  const before: Tensor[] = [];
  for (let step = 0; step < time; step++) {
    const [frame, previous] = [direction > 0 ? step : time - 1 - step, current];
    [before[frame], current] = scoped(() => {
      const skipping = P.where(stays, NEVER, shifted(previous, 2 * direction, NEVER));
      const arriving = P.logaddexp(P.logaddexp(previous, shifted(previous, direction, NEVER)), skipping);
      return [arriving, P.where(P.gt(frames, frame), P.add(arriving, P.select(emissions, 0, frame)), previous)];
    });
  }
  return [before, current];
}

/** The `[batch, 1]` log-probability of the target: an alignment ends on the last blank or on the last label. */
function likelihood(last: Tensor, labels: Tensor): Tensor {
  const end = P.mul(labels, 2);
  return P.logaddexp(P.gather(last, end, 1), P.gather(shifted(last, 1, NEVER), end, 1));
}

/** As in PyTorch, this is the gradient with respect to the logits that `logSoftmax` made the input from. */
const CTC_LOSS = each<boolean>(
  wrt("a b c d", (g, { a: logProbs, b: states, c: frames, d: labels, attributes: zeroInfinity }) => {
    const problem = { logProbs, states, frames, labels };
    const emissions = emissionsOf(problem);
    const [[forward, last], [backward]] = [sweep(problem, emissions, 1), sweep(problem, emissions, -1)];
    const total = likelihood(last, labels);
    const active = P.lt(P.view(count(logProbs.shape[0]), [-1, 1, 1]), frames);
    const through = P.sub(P.add(P.add(stack(forward), emissions), stack(backward)), total);
    const visits = P.exp(P.where(P.logicalAnd(active, P.logicalNot(isNever(total))), through, NEVER));
    const slope = P.scatter(P.exp(logProbs), P.expand(states, visits.shape), P.neg(visits), 2, "sum");
    return P.where(active, P.where(isNever(total), zeroInfinity ? 0 : Number.NaN, P.mul(slope, g)), 0);
  }),
);

/** Checks some lengths, and gives a bound on them: the longest, or `most` where they cannot be read. */
function boundOf(name: string, lengths: Tensor, batch: number, most: number): number {
  requireInteger(name, lengths);
  if (lengths.numel !== batch) throw new ShapeError(`${name} must have ${batch} entries, not ${lengths.numel}`);
  const complaint = `${name} must be from 0 to ${most}`;
  if (deferral.current !== null) {
    requireAll(P.logicalAnd(P.ge(lengths, 0), P.le(lengths, most)), complaint);
    return most;
  }
  const values = val(P.reshape(lengths, [batch])) as number[];
  const bad = values.find((length) => length < 0 || length > most);
  if (bad !== undefined) throw new ValueError(`${complaint}, but one is ${bad}`);
  return values.reduce((a, b) => Math.max(a, b), 0);
}

/** The `[batch, 2 * longest + 1]` classes of the states, from targets that are padded or joined. */
function statesOf(targets: Tensor, labels: Tensor, longest: number, blank: Int): Tensor {
  const batch = labels.shape[0];
  const joined = targets.ndim === 1 && batch !== 1;
  const complaint = `targets must be [${batch}, length], or all joined in one dim, not ${showShape(targets.shape)}`;
  if (targets.ndim !== 1 && !(targets.ndim === 2 && targets.shape[0] === batch)) throw new ShapeError(complaint);
  if (joined) {
    const fits = P.eq(P.sum(labels, [0, 1], false, undefined), targets.numel);
    if (deferral.current !== null) requireAll(fits, complaint);
    else if (!val(fits)) throw new ShapeError(complaint);
  }
  if (targets.numel > 0) requireInteger("targets", targets);
  // Places past a target's end take the blank that follows all the targets.
  const flat = constantPad(P.reshape(cast(targets, "int64"), [targets.numel]), [0, 1], blank);
  const starts = joined
    ? P.sub(P.cumsum(labels, 0, "int64"), labels)
    : P.mul(P.view(count(batch), [batch, 1]), targets.shape.at(-1) as number);
  const places = P.where(P.lt(count(longest), labels), P.add(starts, count(longest)), targets.numel);
  const rows = P.view(P.indexSelect(flat, P.view(places, [batch * longest]), 0), [batch, longest]);
  const pairs = stack([full([batch, longest], blank, "int64"), rows], 2);
  return constantPad(P.view(pairs, [batch, 2 * longest]), [0, 1], blank);
}

/**
 * The negated log-probability of each target over all its alignments with `[time, batch, classes]` log-probabilities.
 *
 * `targets` is `[batch, length]` with padding, or all the targets joined. The batch dim may be left out. The mean is
 * of the losses over their targets' lengths. A target that cannot be aligned costs infinity, or 0 with `zeroInfinity`.
 * As in PyTorch, the gradient is right only for an input that came from `logSoftmax`.
 *
 * @op nn.functional
 */
export function ctcLoss(
  logProbs: Tensor,
  targets: Indices,
  inputLengths: Indices,
  targetLengths: Indices,
  blank: Int = 0,
  reduction: "none" | "mean" | "sum" = "mean",
  zeroInfinity = false,
): Tensor {
  if ((logProbs.ndim !== 2 && logProbs.ndim !== 3) || logProbs.numel === 0) {
    throw new ShapeError(`logProbs must be [time, batch, classes] and not empty, but is ${showShape(logProbs.shape)}`);
  }
  const x = widened(logProbs.ndim === 2 ? P.unsqueeze(logProbs, 1) : logProbs);
  const [time, batch, classes] = x.shape;
  if (blank < 0 || blank >= classes) throw new IndexError(`blank ${blank} is out of range for ${classes} classes`);
  boundOf("inputLengths", inputLengths, batch, time);
  const longest = boundOf("targetLengths", targetLengths, batch, targets.shape.at(-1) ?? 0);
  const [frames, labels] = [inputLengths, targetLengths].map((lengths) => P.view(P.cast(lengths, "int64"), [batch, 1]));
  const states = statesOf(targets, labels, longest, blank);
  const losses = withRecording(false, () => {
    const problem = { logProbs: x, states, frames, labels };
    const total = likelihood(sweep(problem, emissionsOf(problem), 1)[1], labels);
    return P.where(isNever(total), zeroInfinity ? 0 : Infinity, P.neg(total));
  });
  record("ctcLoss", CTC_LOSS, [x, states, frames, labels], zeroInfinity, losses);
  const scaled = reduction === "mean" ? P.div(losses, P.maximum(labels, 1)) : losses;
  return reduced(P.view(scaled, logProbs.ndim === 2 ? [] : [batch]), reduction, logProbs.dtype);
}
