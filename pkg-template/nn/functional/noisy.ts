// Activations that draw random numbers.
import { ValueError } from "../../errors.js";
import * as P from "../../generated/primitives.js";
import { cast, detach } from "../../ops/convert.js";
import { zerosLike } from "../../ops/create.js";
import { requireFloat, workingDType } from "../../ops/dims.js";
import { rand, uniform, wideUniform } from "../../ops/random.js";
import { scatter_ } from "../../ops/scatter.js";
import type { Tensor } from "../../tensor/tensor.js";
import type { Int } from "../../types.js";
import { inPlaceIf, widened } from "./shared.js";

/**
 * A draw from the softmax of `logits` that has a gradient: the lower `tau`, the nearer it is to one-hot. With `hard` it is
 * one-hot, and keeps the gradient of the soft draw. As in PyTorch, `eps` has no effect.
 *
 * @op nn.functional
 * @nomethod
 * @random
 */
export function gumbelSoftmax(logits: Tensor, tau = 1, hard = false, eps = 1e-10, dim: Int = -1): Tensor {
  void eps;
  if (!(tau > 0)) throw new ValueError(`tau must be positive, not ${tau}`);
  const scores = widened(logits);
  const waits = P.neg(P.log1p(P.neg(P.maximum(wideUniform(logits.shape), 2 ** -64))));
  const soft = P.softmax(P.div(P.sub(scores, cast(P.log(waits), scores.dtype)), tau), dim, false);
  if (!hard) return cast(soft, logits.dtype);
  const oneHot = scatter_(zerosLike(soft), dim, P.argmax(soft, dim, true), 1);
  return cast(P.add(oneHot, P.sub(soft, detach(soft))), logits.dtype);
}

/**
 * `leakyRelu` whose slope is drawn for each element from `lower` to `upper`. Without `training` it is their mean.
 *
 * @op root nn.functional
 * @nomethod
 * @random
 */
export function rrelu(input: Tensor, lower = 1 / 8, upper = 1 / 3, training = false, inplace = false): Tensor {
  requireFloat(input);
  if (!(lower <= upper)) throw new ValueError(`lower ${lower} must not be above upper ${upper}`);
  return inPlaceIf(inplace, input, (x) =>
    training
      ? P.mul(x, P.where(P.gt(x, 0), 1, uniform(x.shape, lower, upper, x.dtype)))
      : P.leakyRelu(x, (lower + upper) / 2),
  );
}

/** The value that `selu` tends to on the left. */
const SATURATED = -1.7580993408473766;

function saturate(input: Tensor, drawnDims: number, p: number, training: boolean, inplace: boolean): Tensor {
  if (!(p >= 0 && p <= 1)) throw new ValueError(`the probability must be between 0 and 1, not ${p}`);
  if (!training || p === 0) return input;
  const shape = input.shape.map((size, dim) => (dim < drawnDims ? size : 1));
  const isKept = P.ge(rand(shape, workingDType(input)), p);
  const scale = p === 1 ? 0 : ((1 - p) * (1 + p * SATURATED ** 2)) ** -0.5;
  return inPlaceIf(inplace, input, (x) =>
    cast(P.mul(P.sub(P.where(isKept, widened(x), SATURATED), p * SATURATED), scale), x.dtype),
  );
}

/**
 * Dropout for `selu` networks, which keeps a mean of 0 and a variance of 1.
 *
 * @op root nn.functional
 * @nomethod
 * @random
 */
export function alphaDropout(input: Tensor, p = 0.5, training = false, inplace = false): Tensor {
  return saturate(input, input.ndim, p, training, inplace);
}

/**
 * `alphaDropout` of whole channels of `[batch, channels, ...]`.
 *
 * @op root nn.functional
 * @nomethod
 * @random
 */
export function featureAlphaDropout(input: Tensor, p = 0.5, training = false, inplace = false): Tensor {
  return saturate(input, 2, p, training, inplace);
}
