import { ShapeError, showShape } from "../../errors.js";
import * as P from "../../generated/primitives.js";
import { full } from "../../ops/create.js";
import { product, requireFloat, shapeAlong } from "../../ops/dims.js";
import { stack } from "../../ops/join.js";
import { matmul } from "../../ops/products.js";
import type { Tensor } from "../../tensor/tensor.js";
import type { Ints } from "../../types.js";
import { requireShape } from "./shared.js";

/**
 * The grid with which `gridSample` applies a batch of affine maps: `[batch, 2, 3]` for a `size` of
 * `[batch, channels, height, width]`, or `[batch, 3, 4]` for one with a depth too.
 *
 * @op nn.functional
 * @nomethod
 */
export function affineGrid(theta: Tensor, size: Ints, alignCorners = false): Tensor {
  requireFloat(theta);
  if ((size.length !== 4 && size.length !== 5) || size.some((length) => length < 1))
    throw new ShapeError(`size must be 4 or 5 positive numbers, not ${showShape(size)}`);
  const [batch, , ...spatial] = size;
  const rank = spatial.length;
  requireShape("theta", theta, [batch, rank, rank + 1]);
  const axes = spatial.map((length, dim) => {
    const step = 2 / (alignCorners ? Math.max(length - 1, 1) : length);
    const centres = P.arange((-step * (length - 1)) / 2, step, length, theta.dtype);
    return P.expand(P.view(centres, shapeAlong(rank, dim, length)), spatial);
  });
  // A point lists its coordinates from the last dim to the first.
  const points = P.view(stack([...axes.reverse(), full(spatial, 1, theta.dtype)], -1), [product(spatial), rank + 1]);
  return P.reshape(matmul(points, P.transpose(theta, 1, 2)), [batch, ...spatial, rank]);
}
