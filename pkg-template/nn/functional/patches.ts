// Moving blocks of an image between its spatial dims and its channels.
import { ShapeError, showShape, ValueError } from "../../errors.js";
import * as P from "../../generated/primitives.js";
import { clone, contiguous } from "../../ops/convert.js";
import { perDim, product } from "../../ops/dims.js";
import type { Tensor } from "../../tensor/tensor.js";
import type { Dims, Int, Ints } from "../../types.js";
import { constantPad } from "./padding.js";
import { withBatch } from "./shared.js";

/** Where the patches of a padded, contiguous image lie. */
interface Patches {
  readonly kernel: Ints;
  /** How many patches there are down and across. */
  readonly counts: Ints;
  readonly padded: Ints;
  /** The padding, as `pad` takes it. */
  readonly amounts: Ints;
  /** The strides of `[planes, ...kernel, ...counts]`. */
  readonly strides: Ints;
}

function patchesOf(size: Ints, kernelSize: Dims, dilation: Dims, padding: Dims, stride: Dims): Patches {
  const [kernel, gaps] = [perDim("kernelSize", kernelSize, 2), perDim("dilation", dilation, 2)];
  const [margins, steps] = [perDim("padding", padding, 2), perDim("stride", stride, 2)];
  if (Math.min(...kernel, ...gaps, ...steps) < 1 || Math.min(...margins) < 0) {
    throw new ValueError("kernelSize, dilation and stride must be positive, and padding not negative");
  }
  const padded = size.map((length, dim) => length + 2 * margins[dim]);
  const counts = padded.map((length, dim) => Math.floor((length - (kernel[dim] - 1) * gaps[dim] - 1) / steps[dim]) + 1);
  if (Math.min(...counts) < 1 || Math.min(...size) < 1) {
    throw new ShapeError(
      `kernel ${showShape(kernel)} with dilation ${showShape(gaps)} does not fit an image ${showShape(size)} with padding ${showShape(margins)}`,
    );
  }
  const amounts = [margins[1], margins[1], margins[0], margins[0]];
  const strides = [product(padded), gaps[0] * padded[1], gaps[1], steps[0] * padded[1], steps[1]];
  return { kernel, counts, padded, amounts, strides };
}

/**
 * The sliding patches of `[batch, channels, height, width]` as the columns of `[batch, channels * kH * kW, patches]`.
 * The batch dim may be left out. The method `unfold` is another op.
 *
 * @op nn.functional
 * @nomethod
 */
export function unfold(
  input: Tensor,
  kernelSize: Dims,
  dilation: Dims = 1,
  padding: Dims = 0,
  stride: Dims = 1,
): Tensor {
  const [images, restore] = withBatch(input, 2);
  const [batch, channels, ...size] = images.shape;
  const { kernel, counts, amounts, strides } = patchesOf(size, kernelSize, dilation, padding, stride);
  const source = amounts.some(Boolean) ? constantPad(images, amounts) : contiguous(images);
  const patches = P.asStrided(source, [batch * channels, ...kernel, ...counts], strides, source.offset);
  return restore(P.view(clone(patches), [batch, channels * product(kernel), product(counts)]));
}

/**
 * The adjoint of `nn.functional.unfold`: adds each column to its patch of an image of `outputSize`.
 *
 * @op nn.functional
 */
export function fold(
  input: Tensor,
  outputSize: Dims,
  kernelSize: Dims,
  dilation: Dims = 1,
  padding: Dims = 0,
  stride: Dims = 1,
): Tensor {
  const [columns, restore] = withBatch(input, 1);
  const size = perDim("outputSize", outputSize, 2);
  const { kernel, counts, padded, amounts, strides } = patchesOf(size, kernelSize, dilation, padding, stride);
  const [batch, channels] = [columns.shape[0], columns.shape[1] / product(kernel)];
  if (!Number.isInteger(channels) || columns.shape[2] !== product(counts)) {
    throw new ShapeError(
      `expected ${product(counts)} columns of a multiple of ${product(kernel)} elements, not ${showShape(input.shape)}`,
    );
  }
  const shape = [batch, channels, ...padded];
  const patches = P.reshape(columns, [batch * channels, ...kernel, ...counts]);
  const images = P.view(P.stridedSum(patches, product(shape), strides, 0), shape);
  const crops = amounts.map((amount) => -amount);
  return restore(amounts.some(Boolean) ? constantPad(images, crops) : images);
}

/** A copy with the last three dims split into `parts`, which are put in `order` and joined to `sizes`. */
function rearranged(input: Tensor, factor: Int, parts: Ints, order: Ints, sizes: Ints): Tensor {
  if (factor < 1) throw new ValueError(`the factor must be positive, not ${factor}`);
  if (input.ndim < 3 || !parts.every(Number.isInteger)) {
    throw new ShapeError(
      `a factor of ${factor} does not divide ${showShape(input.shape)} as [..., channels, height, width]`,
    );
  }
  const batch = input.shape.slice(0, -3);
  return P.view(clone(P.permute(P.reshape(input, [product(batch), ...parts]), order)), [...batch, ...sizes]);
}

/**
 * Turns `[..., channels * r * r, height, width]` into `[..., channels, height * r, width * r]`.
 *
 * @op root nn.functional
 */
export function pixelShuffle(input: Tensor, upscaleFactor: Int): Tensor {
  const [r, [depth, height, width]] = [upscaleFactor, input.shape.slice(-3)];
  const channels = depth / (r * r);
  return rearranged(input, r, [channels, r, r, height, width], [0, 1, 4, 2, 5, 3], [channels, height * r, width * r]);
}

/**
 * The inverse of `pixelShuffle`.
 *
 * @op root nn.functional
 */
export function pixelUnshuffle(input: Tensor, downscaleFactor: Int): Tensor {
  const [r, [channels, ...size]] = [downscaleFactor, input.shape.slice(-3)];
  const [height, width] = size.map((length) => length / r);
  return rearranged(input, r, [channels, height, r, width, r], [0, 1, 3, 5, 2, 4], [channels * r * r, height, width]);
}
