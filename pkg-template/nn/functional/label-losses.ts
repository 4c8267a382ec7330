// Less common losses against labels and counts.
import { ValueError } from "../../errors.js";
import * as P from "../../generated/primitives.js";
import { cast } from "../../ops/convert.js";
import { requireInteger, requireRank } from "../../ops/dims.js";
import { take } from "../../ops/gather.js";
import { scatter } from "../../ops/scatter.js";
import type { Tensor } from "../../tensor/tensor.js";
import type { Indices, Int } from "../../types.js";
import { chosenReduction, reduced } from "./reduction.js";
import { requirePaired, requireShape, widened } from "./shared.js";

/**
 * A distance itself where the target is 1, and `max(0, margin - input)` where it is -1.
 *
 * @op nn.functional
 * @nomethod
 */
export function hingeEmbeddingLoss(
  input: Tensor,
  target: Tensor,
  margin = 1,
  sizeAverage?: boolean,
  reduce?: boolean,
  reduction: "none" | "mean" | "sum" = "mean",
): Tensor {
  requirePaired(input, target);
  const x = widened(input);
  const apart = P.where(P.ne(target, 1), P.clamp(P.sub(margin, x), 0, Infinity), 0);
  const losses = P.add(apart, P.where(P.ne(target, -1), x, 0));
  return reduced(losses, chosenReduction(sizeAverage, reduce, reduction), input.dtype);
}

/**
 * The logistic loss `log(1 + exp(-target * input))`, for targets of 1 and -1.
 *
 * @op nn.functional
 * @nomethod
 */
export function softMarginLoss(
  input: Tensor,
  target: Tensor,
  sizeAverage?: boolean,
  reduce?: boolean,
  reduction: "none" | "mean" | "sum" = "mean",
): Tensor {
  requirePaired(input, target);
  const losses = P.neg(P.logsigmoid(P.mul(widened(input), target)));
  return reduced(losses, chosenReduction(sizeAverage, reduce, reduction), input.dtype);
}

/**
 * For each sample, the mean over the last dim of the binary cross entropy of logits and targets of 0 and 1.
 *
 * @op nn.functional
 * @nomethod
 */
export function multilabelSoftMarginLoss(
  input: Tensor,
  target: Tensor,
  weight?: Tensor,
  sizeAverage?: boolean,
  reduce?: boolean,
  reduction: "none" | "mean" | "sum" = "mean",
): Tensor {
  requirePaired(input, target);
  const x = widened(input);
  const each = P.sub(P.mul(P.sub(target, 1), P.logsigmoid(P.neg(x))), P.mul(target, P.logsigmoid(x)));
  const losses = P.mean(weight === undefined ? each : P.mul(each, weight), [-1], false, undefined);
  return reduced(losses, chosenReduction(sizeAverage, reduce, reduction), input.dtype);
}

/**
 * The hinge loss of several classes: the mean of `max(0, margin - right + other) ** p` over a sample's scores, where
 * `right` is its target's, and adds nothing itself. `p` is 1 or 2.
 *
 * @op nn.functional
 * @nomethod
 */
export function multiMarginLoss(
  input: Tensor,
  target: Indices,
  p: Int = 1,
  margin = 1,
  weight?: Tensor,
  sizeAverage?: boolean,
  reduce?: boolean,
  reduction: "none" | "mean" | "sum" = "mean",
): Tensor {
  if (p !== 1 && p !== 2) throw new ValueError(`p must be 1 or 2, not ${p}`);
  requireInteger("target", target);
  const x = widened(requireRank("input", input, 1, 2));
  requireShape("target", target, ...(x.ndim === 1 ? [[], [1]] : [[x.shape[0]]]));
  requireShape("the weight", weight, x.shape.slice(-1));
  const index = P.reshape(target, [...x.shape.slice(0, -1), 1]);
  const gaps = scatter(P.relu(P.add(P.sub(x, P.gather(x, index, -1)), margin)), -1, index, 0);
  let losses = P.reshape(P.mean(P.pow(gaps, p), [-1], false, undefined), target.shape);
  if (weight !== undefined) losses = P.mul(losses, take(weight, target));
  return reduced(losses, chosenReduction(sizeAverage, reduce, reduction), input.dtype);
}

/**
 * The negative log-likelihood of counts under Poisson rates, or with `logInput` under their logs. `full` adds Stirling's
 * approximation of the term that depends on the target alone.
 *
 * @op nn.functional
 * @nomethod
 */
export function poissonNllLoss(
  input: Tensor,
  target: Tensor,
  logInput = true,
  full = false,
  sizeAverage?: boolean,
  eps = 1e-8,
  reduce?: boolean,
  reduction: "none" | "mean" | "sum" = "mean",
): Tensor {
  requirePaired(input, target);
  const x = widened(input);
  let losses = logInput ? P.sub(P.exp(x), P.mul(target, x)) : P.sub(x, P.mul(target, P.log(P.add(x, eps))));
  if (full) {
    const k = P.maximum(cast(target, x.dtype), 1);
    const stirling = P.addScaled(P.sub(P.xlogy(k, k), k), P.log(P.mul(k, 2 * Math.PI)), 0.5);
    losses = P.add(losses, P.where(P.gt(target, 1), stirling, 0));
  }
  return reduced(losses, chosenReduction(sizeAverage, reduce, reduction), input.dtype);
}
