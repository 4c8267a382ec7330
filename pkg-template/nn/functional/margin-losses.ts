// Losses that ask for a margin between two scores or distances.

import { ShapeError, showShape, ValueError } from "../../errors.js";
import * as P from "../../generated/primitives.js";
import { cast } from "../../ops/convert.js";
import { workingDType } from "../../ops/dims.js";
import { sum } from "../../ops/reduce.js";
import { realOf } from "../../tensor/complex.js";
import type { Tensor } from "../../tensor/tensor.js";
import { chosenReduction, reduced } from "./reduction.js";
import { requirePaired } from "./shared.js";
import { commonFloat, pairwiseDistance } from "./vectors.js";

/** Unlike `relu`, it passes the gradient at 0. */
const hinge = (x: Tensor): Tensor => P.clamp(x, 0, Infinity);
const working = (x: Tensor): Tensor => cast(x, workingDType(x));
const showShapes = (tensors: Tensor[]): string => tensors.map(({ shape }) => showShape(shape)).join(", ");

function requireOneRank(...tensors: Tensor[]): void {
  if (tensors.some(({ ndim }) => ndim !== tensors[0].ndim)) {
    throw new ShapeError(`the three tensors must have the same number of dims, not ${showShapes(tensors)}`);
  }
}

/**
 * `max(0, margin - target * (input1 - input2))`: a target of 1 wants `input1` higher, and one of -1 wants it lower.
 *
 * @op nn.functional
 */
export function marginRankingLoss(
  input1: Tensor,
  input2: Tensor,
  target: Tensor,
  margin = 0,
  sizeAverage?: boolean,
  reduce?: boolean,
  reduction: "none" | "mean" | "sum" = "mean",
): Tensor {
  requireOneRank(input1, input2, target);
  requirePaired(input1, input2, target);
  const losses = hinge(P.sub(margin, P.mul(target, P.sub(working(input1), input2))));
  const dtype = commonFloat(input1, input2, target);
  return reduced(losses, chosenReduction(sizeAverage, reduce, reduction), dtype);
}

/**
 * For the cosine `c` of each pair of vectors, `1 - c` where the target is 1 and `max(0, c - margin)` where it is -1.
 *
 * @op nn.functional
 */
export function cosineEmbeddingLoss(
  input1: Tensor,
  input2: Tensor,
  target: Tensor,
  margin = 0,
  sizeAverage?: boolean,
  reduce?: boolean,
  reduction: "none" | "mean" | "sum" = "mean",
): Tensor {
  if (target.ndim > 1 || input1.ndim !== target.ndim + 1 || input2.ndim !== input1.ndim) {
    throw new ShapeError(
      `expected [batch, size], [batch, size], [batch], or those without the batch, not ${showShapes([input1, input2, target])}`,
    );
  }
  const [a, b] = [working(input1), working(input2)];
  const [lengthA, lengthB] = [a, b].map((x) => P.sqrt(P.add(sum(P.mul(x, x), -1), 1e-12)));
  const cosine = P.div(sum(P.mul(a, b), -1), P.mul(lengthA, lengthB));
  const losses = P.where(P.eq(target, 1), P.sub(1, cosine), P.where(P.eq(target, -1), hinge(P.sub(cosine, margin)), 0));
  return reduced(losses, chosenReduction(sizeAverage, reduce, reduction), commonFloat(input1, input2));
}

/**
 * `max(0, margin + d(anchor, positive) - d(anchor, negative))`, where `d` is `pairwiseDistance`.
 * With `swap`, the negative's distance is the smaller of those from the anchor and from the positive.
 *
 * @op nn.functional
 */
export function tripletMarginLoss(
  anchor: Tensor,
  positive: Tensor,
  negative: Tensor,
  margin = 1,
  p = 2,
  eps = 1e-6,
  swap = false,
  sizeAverage?: boolean,
  reduce?: boolean,
  reduction: "none" | "mean" | "sum" = "mean",
): Tensor {
  requireOneRank(anchor, positive, negative);
  requirePaired(anchor, positive, negative);
  if (!(margin > 0)) throw new ValueError(`margin must be positive, not ${margin}`);
  const distance = (a: Tensor, b: Tensor): Tensor => pairwiseDistance(working(a), b, p, eps);
  const away = distance(anchor, negative);
  const nearest = swap ? P.minimum(away, distance(positive, negative)) : away;
  const losses = hinge(P.sub(P.add(distance(anchor, positive), margin), nearest));
  const dtype = realOf(commonFloat(anchor, positive, negative));
  return reduced(losses, chosenReduction(sizeAverage, reduce, reduction), dtype);
}
