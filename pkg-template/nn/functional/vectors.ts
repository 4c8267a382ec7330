// Lengths, distances and averages of feature vectors.

import { withRecording } from "../../autograd/mode.js";
import { ShapeError, showShape, ValueError } from "../../errors.js";
import * as P from "../../generated/primitives.js";
import { cast } from "../../ops/convert.js";
import { commonShape, isInexact, product, promoteAll, wrapDim } from "../../ops/dims.js";
import { dotAlong } from "../../ops/einsum.js";
import { gapNorms } from "../../ops/gaps.js";
import { norm } from "../../ops/moments.js";
import { sum } from "../../ops/reduce.js";
import { isComplexTensor, realOf } from "../../tensor/complex.js";
import type { Tensor } from "../../tensor/tensor.js";
import type { Dims, DType, Int } from "../../types.js";
import { requireShape, widened } from "./shared.js";

/** The dtype that tensors promote to, or float32 for integers. */
export const commonFloat = (...tensors: Tensor[]): DType =>
  tensors.some(isInexact) ? promoteAll(tensors.map(({ dtype }) => dtype)) : "float32";

/**
 * Divides by the `p`-norm along `dim`, or by `eps` where the norm is smaller.
 *
 * @op nn.functional
 */
export function normalize(input: Tensor, p = 2, dim: Dims = 1, eps = 1e-12): Tensor {
  const x = isComplexTensor(input) ? input : widened(input);
  return cast(P.div(x, P.clamp(norm(x, p, dim, true), eps, Infinity)), input.dtype);
}

/** Whether broadcasting makes more elements than either tensor has. */
const isAllPairs = (a: Tensor, b: Tensor): boolean =>
  product(commonShape([a.shape, b.shape])) > Math.max(a.numel, b.numel);

/** As in PyTorch, the floor on the length changes the value and leaves the length's gradient alone. */
function direction(x: Tensor, dim: Int, eps: number): Tensor {
  const length = norm(x, 2, dim, true);
  const shortfall = withRecording(false, () => P.relu(P.sub(eps, length)));
  return P.div(x, P.add(length, shortfall));
}

/**
 * The cosine of the angle between vectors along `dim`, after broadcasting. A zero vector gives 0.
 *
 * @op root nn.functional
 */
export function cosineSimilarity(x1: Tensor, x2: Tensor, dim: Int = 1, eps = 1e-8): Tensor {
  const [dtype, shape] = [commonFloat(x1, x2), commonShape([x1.shape, x2.shape])];
  const along = wrapDim(dim, shape.length);
  if (!(eps >= 0)) throw new ValueError(`eps must not be negative, but is ${eps}`);
  // Only `dim` is expanded, so that comparing all pairs normalises each vector once.
  const [a, b] = [x1, x2].map((x) => {
    const own = shape.map((size, at) => (at === along ? size : (x.shape.at(at - shape.length) ?? 1)));
    return direction(P.expand(widened(cast(x, dtype)), own), dim, eps);
  });
  return cast(isAllPairs(a, b) ? dotAlong(a, b, along) : sum(P.mul(a, b), dim), dtype);
}

/**
 * The `p`-norm of `x1 - x2 + eps` along the last dim.
 *
 * @op root nn.functional
 */
export function pairwiseDistance(x1: Tensor, x2: Tensor, p = 2, eps = 1e-6, keepdim = false): Tensor {
  const dtype = commonFloat(x1, x2);
  if (realOf(dtype) === dtype && isAllPairs(x1, x2)) {
    const norms = gapNorms(widened(cast(x1, dtype)), widened(cast(x2, dtype)), p, eps);
    return cast(keepdim ? norms : P.squeeze(norms, [-1]), dtype);
  }
  return cast(
    norm(P.add(P.sub(realOf(dtype) === dtype ? widened(cast(x1, dtype)) : x1, x2), eps), p, -1, keepdim),
    realOf(dtype),
  );
}

/**
 * The mean of `[batch, length, size]` over the positions where the `[batch, length]` mask is not zero. What lies at
 * the other positions does not matter, and a row with none gives zeros.
 *
 * @op root nn.functional
 */
export function meanPooling(input: Tensor, mask: Tensor): Tensor {
  if (input.ndim !== 3) throw new ShapeError(`expected [batch, length, size], not ${showShape(input.shape)}`);
  requireShape("the mask", mask, input.shape.slice(0, 2));
  const used = P.unsqueeze(P.ne(mask, 0), 2);
  return cast(P.div(sum(P.where(used, widened(input), 0), 1), P.maximum(sum(used, 1), 1)), input.dtype);
}
