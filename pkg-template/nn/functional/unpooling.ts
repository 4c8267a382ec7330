// The partial inverse of max pooling.
import { ShapeError, showShape, ValueError } from "../../errors.js";
import * as P from "../../generated/primitives.js";
import { zeros } from "../../ops/create.js";
import { perDim, product } from "../../ops/dims.js";
import { scatter } from "../../ops/scatter.js";
import type { Tensor } from "../../tensor/tensor.js";
import type { Dims, Indices, Ints } from "../../types.js";
import { requireShape, withBatch } from "./shared.js";

function unpool(
  rank: number,
  input: Tensor,
  indices: Tensor,
  window: readonly [Dims, Dims, Dims],
  outputSize: Ints | undefined,
): Tensor {
  requireShape("indices", indices, input.shape);
  const [batch, unbatched] = withBatch(input, rank);
  const [kernel, stride, padding] = ["kernelSize", "stride", "padding"].map((name, at) =>
    perDim(name, window[at], rank),
  );
  if ([...kernel, ...stride].some((size) => size < 1) || padding.some((size) => size < 0))
    throw new ValueError("kernelSize and stride must be positive, and padding must not be negative");
  const [leading, pooled] = [batch.shape.slice(0, 2), batch.shape.slice(2)];
  const usual = pooled.map((size, dim) => (size - 1) * stride[dim] + kernel[dim] - 2 * padding[dim]);
  const sizes = outputSize?.slice(-rank) ?? usual;
  const isNear = sizes.length === rank && sizes.every((size, dim) => Math.abs(size - usual[dim]) < stride[dim]);
  if (!isNear || (outputSize?.length ?? 0) > rank + 2)
    throw new ShapeError(
      `outputSize must be within a stride of ${showShape(usual)}, not ${showShape(outputSize ?? [])}`,
    );
  const flat = (tensor: Tensor): Tensor => P.reshape(tensor, [...leading, product(pooled)]);
  const planes = scatter(zeros([...leading, product(sizes)], input.dtype), 2, flat(indices), flat(batch));
  return unbatched(P.reshape(planes, [...leading, ...sizes]));
}

/**
 * Puts each element at the place that `maxPool1d` gave in `indices`, among zeros. Several sizes pool to the same one, so
 * `outputSize` may name the size that was pooled.
 *
 * @op nn.functional
 * @nomethod
 */
export function maxUnpool1d(
  input: Tensor,
  indices: Indices,
  kernelSize: Dims,
  stride?: Dims,
  padding: Dims = 0,
  outputSize?: Ints,
): Tensor {
  return unpool(1, input, indices, [kernelSize, stride ?? kernelSize, padding], outputSize);
}

/**
 * Puts each element at the place that `maxPool2d` gave in `indices`, among zeros. Several sizes pool to the same one, so
 * `outputSize` may name the size that was pooled.
 *
 * @op nn.functional
 * @nomethod
 */
export function maxUnpool2d(
  input: Tensor,
  indices: Indices,
  kernelSize: Dims,
  stride?: Dims,
  padding: Dims = 0,
  outputSize?: Ints,
): Tensor {
  return unpool(2, input, indices, [kernelSize, stride ?? kernelSize, padding], outputSize);
}

/**
 * Puts each element at the place that `maxPool3d` gave in `indices`, among zeros. Several sizes pool to the same one, so
 * `outputSize` may name the size that was pooled.
 *
 * @op nn.functional
 * @nomethod
 */
export function maxUnpool3d(
  input: Tensor,
  indices: Indices,
  kernelSize: Dims,
  stride?: Dims,
  padding: Dims = 0,
  outputSize?: Ints,
): Tensor {
  return unpool(3, input, indices, [kernelSize, stride ?? kernelSize, padding], outputSize);
}
