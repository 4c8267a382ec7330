// Losses that compare an input with a target element by element.

import { each, record, wrt } from "../../autograd/derivative.js";
import { withRecording } from "../../autograd/mode.js";
import { ValueError } from "../../errors.js";
import * as P from "../../generated/primitives.js";
import { square } from "../../ops/arithmetic.js";
import { isFloat, promoteAll } from "../../ops/dims.js";
import { sum } from "../../ops/reduce.js";
import { requireAll } from "../../ops/require.js";
import type { Tensor } from "../../tensor/tensor.js";
import { chosenReduction, type Reduction, reduced } from "./reduction.js";
import { requirePaired, requireShape, widened } from "./shared.js";

/** A loss that is a function of `input - target`. With weights, its mean is a weighted one. */
function ofDifference(
  input: Tensor,
  target: Tensor,
  loss: (difference: Tensor) => Tensor,
  reduction: Reduction,
  weight?: Tensor,
): Tensor {
  requirePaired(input, target);
  requireShape("the weight", weight, input.shape);
  const losses = loss(isFloat(input) ? P.sub(widened(input), target) : P.sub(input, widened(target)));
  const dtype = promoteAll([input.dtype, target.dtype]);
  return weight === undefined
    ? reduced(losses, reduction, dtype)
    : reduced(P.mul(losses, weight), reduction, dtype, sum(weight, undefined, false, losses.dtype));
}

function huber(difference: Tensor, delta: number): Tensor {
  const limited = P.clamp(difference, -delta, delta);
  return P.mul(limited, P.addScaled(difference, limited, -0.5));
}

/** Scales losses by a weight that broadcasts to them. */
const weighted = (losses: Tensor, weight: Tensor | undefined): Tensor =>
  weight === undefined ? losses : P.mul(losses, P.expand(weight, losses.shape));

/**
 * The squared difference. With a `weight` for each element, the mean is a weighted one.
 *
 * @op nn.functional
 */
export function mseLoss(
  input: Tensor,
  target: Tensor,
  sizeAverage?: boolean,
  reduce?: boolean,
  reduction: "none" | "mean" | "sum" = "mean",
  weight?: Tensor,
): Tensor {
  return ofDifference(input, target, square, chosenReduction(sizeAverage, reduce, reduction), weight);
}

/**
 * The absolute difference. With a `weight` for each element, the mean is a weighted one.
 *
 * @op nn.functional
 */
export function l1Loss(
  input: Tensor,
  target: Tensor,
  sizeAverage?: boolean,
  reduce?: boolean,
  reduction: "none" | "mean" | "sum" = "mean",
  weight?: Tensor,
): Tensor {
  return ofDifference(input, target, P.abs, chosenReduction(sizeAverage, reduce, reduction), weight);
}

/**
 * `d² / (2 * beta)` for a difference `d` within `beta`, and `abs(d) - beta / 2` beyond.
 *
 * @op nn.functional
 */
export function smoothL1Loss(
  input: Tensor,
  target: Tensor,
  sizeAverage?: boolean,
  reduce?: boolean,
  reduction: "none" | "mean" | "sum" = "mean",
  beta = 1,
): Tensor {
  if (!(beta >= 0)) throw new ValueError(`beta must not be negative, but is ${beta}`);
  const loss = beta === 0 ? P.abs : (x: Tensor) => P.div(huber(x, beta), beta);
  return ofDifference(input, target, loss, chosenReduction(sizeAverage, reduce, reduction));
}

/**
 * `d² / 2` for a difference `d` within `delta`, and `delta * (abs(d) - delta / 2)` beyond; times `weight`.
 *
 * @op nn.functional
 */
export function huberLoss(
  input: Tensor,
  target: Tensor,
  reduction: "none" | "mean" | "sum" = "mean",
  delta = 1,
  weight?: Tensor,
): Tensor {
  if (!(delta > 0)) throw new ValueError(`delta must be positive, not ${delta}`);
  requireShape("the weight", weight, input.shape);
  return ofDifference(input, target, (x) => weighted(huber(x, delta), weight), reduction);
}

/** The floor on the divisor keeps the gradient finite at 0 and 1, where the loss is cut off. */
const BINARY_CROSS_ENTROPY = each<undefined>(
  wrt("a b", (g, { a, b }) => P.div(P.mul(g, P.sub(a, b)), P.clamp(P.mul(a, P.sub(1, a)), 1e-12, Infinity))),
  wrt("a", (g, { a }) => P.mul(g, P.sub(P.log1p(P.neg(a)), P.log(a)))),
);

function requireProbabilities(name: string, values: Tensor): void {
  requireAll(P.logicalAnd(P.ge(values, 0), P.le(values, 1)), `every element of the ${name} must be between 0 and 1`);
}

/**
 * The cross-entropy of probabilities with targets of the same shape, times `weight`. Each logarithm is at least -100.
 *
 * @op nn.functional
 */
export function binaryCrossEntropy(
  input: Tensor,
  target: Tensor,
  weight?: Tensor,
  sizeAverage?: boolean,
  reduce?: boolean,
  reduction: "none" | "mean" | "sum" = "mean",
): Tensor {
  requireShape("the target", target, input.shape);
  const [p, y] = [widened(input), widened(target)];
  requireProbabilities("input", p);
  requireProbabilities("target", y);
  const losses = withRecording(false, () => {
    const [yes, no] = [P.log(p), P.log1p(P.neg(p))].map((log) => P.clamp(log, -100, 0));
    return P.sub(P.mul(P.sub(y, 1), no), P.mul(y, yes));
  });
  record("binaryCrossEntropy", BINARY_CROSS_ENTROPY, [p, y], undefined, losses);
  return reduced(weighted(losses, weight), chosenReduction(sizeAverage, reduce, reduction), input.dtype);
}

/** Both logarithms of the probabilities that a logit gives. They share their costly part, and neither cancels. */
function logChances(logit: Tensor): [yes: Tensor, no: Tensor] {
  const shared = P.logsigmoid(P.abs(logit));
  return [P.add(shared, P.minimum(logit, 0)), P.sub(shared, P.relu(logit))];
}

/** The inputs are the logits, and the factors of the negative and the positive term. */
const WITH_LOGITS = each<undefined>(
  wrt("a b c", (g, { a, b, c }) => P.mul(g, P.sub(P.mul(b, P.sigmoid(a)), P.mul(c, P.sigmoid(P.neg(a)))))),
  wrt("a", (g, { a }) => P.mul(g, P.neg(P.logsigmoid(P.neg(a))))),
  wrt("a", (g, { a }) => P.mul(g, P.neg(P.logsigmoid(a)))),
);

/**
 * `binaryCrossEntropy` of `sigmoid(input)`, accurate for any logit. `posWeight` scales the term of positive targets.
 * The result has the target's dtype.
 *
 * @op nn.functional
 */
export function binaryCrossEntropyWithLogits(
  input: Tensor,
  target: Tensor,
  weight?: Tensor,
  sizeAverage?: boolean,
  reduce?: boolean,
  reduction: "none" | "mean" | "sum" = "mean",
  posWeight?: Tensor,
): Tensor {
  requireShape("the target", target, input.shape);
  const [x, y] = [widened(input), widened(target)];
  const [ofNo, ofYes] = [P.sub(1, y), weighted(y, posWeight)];
  const losses = withRecording(false, () => {
    const [yes, no] = logChances(x);
    return P.neg(P.addScaled(P.mul(ofNo, no), ofYes, yes));
  });
  record("binaryCrossEntropyWithLogits", WITH_LOGITS, [x, ofNo, ofYes], undefined, losses);
  return reduced(weighted(losses, weight), chosenReduction(sizeAverage, reduce, reduction), target.dtype);
}

/**
 * The terms of the Kullback–Leibler divergence, `target * (log(target) - input)`, for an input of log-probabilities.
 * `"batchmean"` gives the mean divergence of a batch. With `logTarget`, the target holds logarithms too.
 *
 * @op nn.functional
 */
export function klDiv(
  input: Tensor,
  target: Tensor,
  sizeAverage?: boolean,
  reduce?: boolean,
  reduction: "none" | "mean" | "sum" | "batchmean" = "mean",
  logTarget = false,
): Tensor {
  requirePaired(input, target);
  const [x, y, dtype] = [widened(input), widened(target), promoteAll([input.dtype, target.dtype])];
  const losses = logTarget ? P.mul(P.exp(y), P.sub(y, x)) : P.sub(P.xlogy(y, y), P.mul(y, x));
  const how = chosenReduction(sizeAverage, reduce, reduction);
  return how === "batchmean"
    ? reduced(P.div(sum(losses), input.shape[0] ?? 1), "none", dtype)
    : reduced(losses, how, dtype);
}
