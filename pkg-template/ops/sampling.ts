// Random draws whose distribution is a tensor, and draws into a tensor. No gradient flows through a draw.

import { assign } from "../autograd/call.js";
import { withRecording } from "../autograd/mode.js";
import { ShapeError, showShape, ValueError } from "../errors.js";
import * as P from "../generated/primitives.js";
import { isComplexTensor } from "../tensor/complex.js";
import { Tensor } from "../tensor/tensor.js";
import type { DType, Int, Ints, Operand } from "../types.js";
import { cast } from "./convert.js";
import { commonShape, requireFloat, requireRank, sizeAlong, workingDType } from "./dims.js";
import { resultType } from "./promotion.js";
import { normalStatic, rand, randn, uniform, widestFloat, wideUniform } from "./random.js";
import { requireAll } from "./require.js";

const shapeOf = (operand: Operand): readonly number[] => (operand instanceof Tensor ? operand.shape : []);

/** Bools of a shape, each set with its probability. */
function coins(shape: readonly number[], p: Operand): Tensor {
  requireAll(P.logicalAnd(P.ge(p, 0), P.le(p, 1)), "probabilities must be from 0 to 1");
  if (!(p instanceof Tensor)) return P.lt(rand(shape, "float32"), p);
  return P.lt(
    rand(shape, workingDType(p)),
    withRecording(false, () => P.expand(p, shape)),
  );
}

/**
 * 1 with each element's probability, or with `p`, and 0 otherwise.
 *
 * @op
 * @random
 */
export function bernoulli(input: Tensor, p?: number): Tensor {
  if (p === undefined) requireFloat(input);
  return cast(coins(input.shape, p ?? input), input.dtype);
}

/**
 * Sets each element to 1 with probability `p`, and to 0 otherwise.
 *
 * @op method
 * @random
 */
export function bernoulli_(input: Tensor, p: Operand = 0.5): Tensor {
  return assign(input, coins(input.shape, p));
}

/**
 * Fills the tensor with draws that are uniform between `from` and `to`.
 *
 * @op method
 * @random
 */
export function uniform_(input: Tensor, from = 0, to = 1): Tensor {
  return assign(input, uniform(input.shape, from, to, input.dtype));
}

/**
 * Fills the tensor with normal draws.
 *
 * @op method
 * @random
 */
export function normal_(input: Tensor, mean = 0, std = 1): Tensor {
  if (!isComplexTensor(input)) requireFloat(input);
  return assign(input, normalStatic(input.shape, mean, std, workingDType(input)));
}

/**
 * Fills the tensor with exponential draws of rate `lambd`.
 *
 * @op method
 * @random
 */
export function exponential_(input: Tensor, lambd = 1): Tensor {
  requireFloat(input);
  if (!(lambd > 0)) throw new ValueError(`lambd must be positive, not ${lambd}`);
  // From float64, so that a draw of exactly zero, whose logarithm callers often take, does not come up.
  return assign(input, P.div(P.log1p(P.neg(wideUniform(input.shape))), -lambd));
}

/**
 * Normal draws. `mean` and `std` broadcast; if both are numbers, `size` gives the shape.
 *
 * @op
 * @random
 * @factory
 */
export function normal(mean: Operand, std: Operand = 1, size?: Ints, dtype?: DType): Tensor {
  if (size !== undefined && (mean instanceof Tensor || std instanceof Tensor))
    throw new ValueError("size is for a mean and a std that are numbers");
  if (!(mean instanceof Tensor || std instanceof Tensor)) {
    if (size === undefined) throw new ValueError("size is needed when mean and std are numbers");
    return normalStatic(size, Number(mean), Number(std), dtype);
  }
  requireAll(P.ge(std, 0), "std must not be negative");
  const noise = randn(commonShape([shapeOf(mean), shapeOf(std)]), dtype ?? resultType(mean, std));
  return withRecording(false, () => cast(P.addScaled(mean, noise, std), noise.dtype));
}

/**
 * Indices drawn in proportion to the weights in a vector, or in each row of a matrix.
 *
 * @op
 * @random
 */
export function multinomial(input: Tensor, numSamples: Int, replacement = false): Tensor {
  requireFloat(input);
  requireRank("input", input, 1, 2);
  if (numSamples < 1) throw new ValueError(`numSamples must be positive, not ${numSamples}`);
  if (sizeAlong(input, -1) === 0) throw new ShapeError(`${showShape(input.shape)} has nothing to draw from`);
  return withRecording(false, () => {
    const weights = cast(input, input.dtype === "float64" ? "float64" : widestFloat());
    const running = P.cumsum(weights, -1, undefined);
    const total = P.slice(running, -1, -1, undefined, 1);
    const valid = P.logicalAnd(P.ge(P.amin(input, [-1], true), 0), P.logicalAnd(P.gt(total, 0), P.lt(total, Infinity)));
    requireAll(valid, "weights must be finite and not negative, and no row may be all zeros");
    if (replacement || numSamples === 1)
      return P.searchSorted(running, P.mul(wideUniform([...input.shape.slice(0, -1), numSamples]), total), true);
    const choices = P.sum(P.gt(weights, 0), [-1], false, undefined);
    requireAll(P.ge(choices, numSamples), `a row has fewer than ${numSamples} positive weights; set replacement`);
    // Each index arrives after an exponential wait whose rate is its weight, and the first to arrive are drawn.
    const waits = P.sub(P.log(P.neg(P.log(wideUniform(input.shape)))), P.log(weights));
    return P.argsort(waits, -1, false, numSamples);
  });
}
