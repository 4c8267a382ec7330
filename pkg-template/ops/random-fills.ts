// Less common draws into a tensor.

import { assign } from "../autograd/call.js";
import { ValueError } from "../errors.js";
import * as P from "../generated/primitives.js";
import { finfo } from "../tensor/limits.js";
import { rangeOf } from "../tensor/plain-numbers.js";
import type { Tensor } from "../tensor/tensor.js";
import type { Int } from "../types.js";
import { isFloat, requireFloat, workingDType } from "./dims.js";
import { normalStatic, randintStatic, wideUniform } from "./random.js";

/**
 * Fills the tensor with whole numbers from `from` up to, but without, `to`. One bound by position is `to`, from 0. With
 * none, they go as high as the dtype holds every one.
 *
 * @op method
 * @random
 */
export function random_(input: Tensor, from?: Int, to?: Int): Tensor {
  const { dtype } = input;
  const limit = isFloat(input)
    ? 2 / finfo(dtype).eps + 1
    : dtype === "bool"
      ? 2
      : Math.min(rangeOf(input._layout.info)[1], 2 ** 63);
  return assign(input, randintStatic(input.shape, to === undefined ? 0 : (from ?? 0), to ?? from ?? limit, dtype));
}

/**
 * Fills the tensor with the exponentials of normal draws.
 *
 * @op method
 * @random
 */
export function logNormal_(input: Tensor, mean = 1, std = 2): Tensor {
  requireFloat(input);
  return assign(input, P.exp(normalStatic(input.shape, mean, std, workingDType(input))));
}

/**
 * Fills the tensor with Cauchy draws.
 *
 * @op method
 * @random
 */
export function cauchy_(input: Tensor, median = 0, sigma = 1): Tensor {
  requireFloat(input);
  if (!(sigma > 0)) throw new ValueError(`sigma must be positive, not ${sigma}`);
  return assign(input, P.addScaled(median, P.tan(P.mul(P.sub(wideUniform(input.shape), 0.5), Math.PI)), sigma));
}

/**
 * Fills the tensor with the number of trials up to the first success, each of which has the probability `p`.
 *
 * @op method
 * @random
 */
export function geometric_(input: Tensor, p: number): Tensor {
  if (!(p > 0 && p < 1)) throw new ValueError(`p must be between 0 and 1, not ${p}`);
  return assign(input, P.add(P.floor(P.div(P.log1p(P.neg(wideUniform(input.shape))), Math.log1p(-p))), 1));
}
