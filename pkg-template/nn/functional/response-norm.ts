import { ShapeError, showShape, ValueError } from "../../errors.js";
import * as P from "../../generated/primitives.js";
import { cast, clone } from "../../ops/convert.js";
import { product } from "../../ops/dims.js";
import type { Tensor } from "../../tensor/tensor.js";
import type { Int } from "../../types.js";
import { pad } from "./padding.js";
import { avgPool2d } from "./pooling.js";
import { widened } from "./shared.js";

/**
 * Divides each element of `[batch, channels, ...]` by `(k + alpha * s) ** beta`, where `s` is the mean square over the
 * `size` channels around it. Channels past the ends count as zeros.
 *
 * @op nn.functional
 * @nomethod
 */
export function localResponseNorm(input: Tensor, size: Int, alpha = 1e-4, beta = 0.75, k = 1): Tensor {
  if (input.ndim < 3)
    throw new ShapeError(`expected [batch, channels, ...] with 3 dims or more, not ${showShape(input.shape)}`);
  if (size < 1) throw new ValueError(`size must be positive, not ${size}`);
  if (input.numel === 0) return clone(input);
  const [x, [batch, channels, ...rest]] = [widened(input), input.shape];
  const squares = P.reshape(P.mul(x, x), [batch, channels, product(rest)]);
  const means = avgPool2d(pad(squares, [0, 0, Math.floor(size / 2), Math.floor((size - 1) / 2)]), [size, 1], 1);
  return cast(P.div(x, P.pow(P.addScaled(k, P.reshape(means, input.shape), alpha), beta)), input.dtype);
}
