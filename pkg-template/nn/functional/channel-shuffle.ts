import { ShapeError, showShape } from "../../errors.js";
import * as P from "../../generated/primitives.js";
import { clone } from "../../ops/convert.js";
import { requireRank, spliced } from "../../ops/dims.js";
import type { Tensor } from "../../tensor/tensor.js";
import type { Int } from "../../types.js";

/**
 * Splits the channels of `[batch, channels, ...]` into `groups`, and takes one from each group in turn.
 *
 * @op root nn.functional
 * @nomethod
 */
export function channelShuffle(input: Tensor, groups: Int): Tensor {
  const { shape } = requireRank("input", input, 3, Infinity);
  if (groups < 1 || shape[1] % groups !== 0)
    throw new ShapeError(`groups must divide the channels of ${showShape(shape)}, but is ${groups}`);
  return P.view(clone(P.transpose(P.reshape(input, spliced(shape, 1, 2, [groups, shape[1] / groups])), 1, 2)), shape);
}
