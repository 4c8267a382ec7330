// Losses over classes, which lie along dim 1, or along the only dim.
import { DTypeError, ShapeError, showShape, ValueError } from "../../errors.js";
import * as P from "../../generated/primitives.js";
import { cast } from "../../ops/convert.js";
import { isFloat, requireFloat } from "../../ops/dims.js";
import { sum } from "../../ops/reduce.js";
import { sameShape } from "../../tensor/layout.js";
import type { Tensor } from "../../tensor/tensor.js";
import type { Indices, Int } from "../../types.js";
import { chosenReduction, reduced } from "./reduction.js";
import { alongDim, requireShape, widened } from "./shared.js";

function classDim(input: Tensor, weight: Tensor | undefined): number {
  requireFloat(input);
  if (input.ndim === 0) throw new ShapeError("the input must be [classes] or [batch, classes, ...], not 0-d");
  const dim = Math.min(input.ndim - 1, 1);
  requireShape("the weight", weight, [input.shape[dim]]);
  return dim;
}

function checkClasses(input: Tensor, dim: number, target: Tensor): void {
  const shape = input.shape.filter((_, at) => at !== dim);
  if (!sameShape(target.shape, shape)) {
    throw new ShapeError(
      `the classes for an input ${showShape(input.shape)} must be ${showShape(shape)}, not ${showShape(target.shape)}`,
    );
  }
  if (target._layout.info.category !== 1) {
    throw new DTypeError(`classes must have an integer dtype, not ${target.dtype}; make them with { dtype: "int64" }`);
  }
}

/** Which targets count, and their classes with 0 in place of the others. */
function countedClasses(target: Tensor, ignoreIndex: Int): [counted: Tensor, classes: Tensor] {
  const classes = cast(target, "int64");
  const counted = P.ne(classes, ignoreIndex);
  return [counted, P.where(counted, classes, 0)];
}

/** Each target's weight, which is 0 for one that does not count. */
function weightsOf(weight: Tensor, counted: Tensor, classes: Tensor): Tensor {
  const picked = P.indexSelect(widened(weight), P.reshape(classes, [classes.numel]), 0);
  return P.where(counted, P.view(picked, classes.shape), 0);
}

function weightedLogProbs(input: Tensor, dim: number, weight: Tensor | undefined): Tensor {
  const logProbs = P.softmax(widened(input), dim, true);
  return weight === undefined ? logProbs : P.mul(logProbs, alongDim(weight, dim, input.ndim));
}

/**
 * The negated log-probability of each target's class, for an input `[classes]` or `[batch, classes, ...]`.
 *
 * `weight` has a factor for each class. The mean is over the weights of the targets that are not `ignoreIndex`.
 *
 * @op nn.functional
 */
export function nllLoss(
  input: Tensor,
  target: Indices,
  weight?: Tensor,
  sizeAverage?: boolean,
  ignoreIndex: Int = -100,
  reduce?: boolean,
  reduction: "none" | "mean" | "sum" = "mean",
): Tensor {
  const dim = classDim(input, weight);
  checkClasses(input, dim, target);
  const [counted, classes] = countedClasses(target, ignoreIndex);
  const picked = widened(P.squeeze(P.gather(input, P.unsqueeze(classes, dim), dim), [dim]));
  const weights = weight && weightsOf(weight, counted, classes);
  const losses = P.where(counted, P.neg(picked), 0);
  const how = chosenReduction(sizeAverage, reduce, reduction);
  return reduced(weights ? P.mul(losses, weights) : losses, how, input.dtype, sum(weights ?? counted));
}

/** The fused kernel's losses in the target's shape, and the number of targets that count. */
function fusedLosses(input: Tensor, dim: number, target: Tensor, ignoreIndex: Int): Tensor[] {
  if (input.ndim === 2) return P.crossEntropy(input, target, ignoreIndex);
  const classesLast = P.permute(input, [...[...input.shape.keys()].filter((at) => at !== dim), dim]);
  const rows = P.reshape(classesLast, [target.numel, input.shape[dim]]);
  const [losses, total] = P.crossEntropy(rows, P.reshape(target, [target.numel]), ignoreIndex);
  return [P.view(losses, target.shape), total];
}

/**
 * The cross-entropy of logits `[classes]` or `[batch, classes, ...]` with a target: integer classes in that shape
 * without the class dim, or probabilities in that shape itself.
 *
 * `weight` has a factor for each class. With classes, the mean is over the weights of the targets that are not
 * `ignoreIndex`. `labelSmoothing` moves that share of each target evenly onto all classes.
 *
 * @op nn.functional
 */
export function crossEntropy(
  input: Tensor,
  target: Indices,
  weight?: Tensor,
  sizeAverage?: boolean,
  ignoreIndex: Int = -100,
  reduce?: boolean,
  reduction: "none" | "mean" | "sum" = "mean",
  labelSmoothing = 0,
): Tensor {
  if (!(labelSmoothing >= 0 && labelSmoothing <= 1)) {
    throw new ValueError(`labelSmoothing must be between 0 and 1, not ${labelSmoothing}`);
  }
  const [dim, how] = [classDim(input, weight), chosenReduction(sizeAverage, reduce, reduction)];
  const share = labelSmoothing / input.shape[dim];
  if (sameShape(target.shape, input.shape)) {
    if (!isFloat(target))
      throw new DTypeError(`a target in the input's shape must be floating-point, not ${target.dtype}`);
    if (ignoreIndex >= 0) throw new ValueError("ignoreIndex does not apply to a target of probabilities");
    const smoothed = labelSmoothing === 0 ? target : P.addScaled(share, widened(target), 1 - labelSmoothing);
    return reduced(P.neg(sum(P.mul(weightedLogProbs(input, dim, weight), smoothed), dim)), how, input.dtype);
  }
  checkClasses(input, dim, target);
  let [losses, total] = fusedLosses(input, dim, target, ignoreIndex);
  if (weight === undefined && labelSmoothing === 0) return reduced(losses, how, input.dtype, total);
  const [counted, classes] = countedClasses(target, ignoreIndex);
  if (weight !== undefined) {
    const weights = weightsOf(weight, counted, classes);
    [losses, total] = [P.mul(losses, weights), sum(weights)];
  }
  if (labelSmoothing > 0) {
    const spread = P.where(counted, sum(weightedLogProbs(input, dim, weight), dim), 0);
    losses = P.addScaled(P.mul(losses, 1 - labelSmoothing), spread, -share);
  }
  return reduced(losses, how, input.dtype, total);
}
