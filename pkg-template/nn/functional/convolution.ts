// Convolutions and their transposes, over one to three spatial dims.
import { ShapeError, showShape, ValueError } from "../../errors.js";
import * as P from "../../generated/primitives.js";
import { cast } from "../../ops/convert.js";
import { perDim, requireRank, requireSameDType } from "../../ops/dims.js";
import type { Tensor } from "../../tensor/tensor.js";
import type { Dims, Int, Ints } from "../../types.js";
import { constantPad } from "./padding.js";
import { alongDim, requireShape, withBatch } from "./shared.js";

function kernelOf(weight: Tensor, rank: number): Ints {
  requireRank("the weight", weight, rank + 2);
  if (weight.shape[0] === 0) throw new ShapeError(`the weight ${showShape(weight.shape)} has no filters`);
  return weight.shape.slice(2);
}

type Product = (input: Tensor, weight: Tensor) => Tensor;

/**
 * Runs a floating-point convolution on integers, exactly and with their wrap-around. They are cut into digits so
 * short that no sum of products passes 2⁵³.
 */
function byDigits(product: Product, input: Tensor, weight: Tensor): Tensor {
  requireSameDType(input, weight);
  const width = Math.floor((53 - Math.log2(weight.numel + 1)) / 2);
  const length = Math.ceil(input._layout.info.bits / width);
  const [left, right] = [input, weight].map((x) =>
    Array.from({ length }, (_, at) =>
      cast(P.bitwiseAnd(P.bitwiseRightShift(cast(x, "int64"), at * width), 2 ** width - 1), "float64"),
    ),
  );
  const terms = left.flatMap((a, i) =>
    right.slice(0, length - i).map((b, j) => P.bitwiseLeftShift(cast(product(a, b), "int64"), (i + j) * width)),
  );
  return cast(
    terms.reduce((total, term) => P.add(total, term)),
    input.dtype,
  );
}

const isInteger = (input: Tensor): boolean => input._layout.info.category === 1;

function addBias(result: Tensor, bias: Tensor | undefined): Tensor {
  if (bias === undefined) return result;
  requireShape("the bias", bias, [result.shape[1]]);
  requireSameDType(result, bias);
  return P.add(result, alongDim(bias, 1, result.ndim));
}

/** Adds zeros after each spatial dim. */
function extended(input: Tensor, amounts: Ints): Tensor {
  if (amounts.every((amount) => amount === 0)) return input;
  return constantPad(
    input,
    [...amounts].reverse().flatMap((amount) => [0, amount]),
  );
}

function convolve(
  rank: number,
  input: Tensor,
  weight: Tensor,
  bias: Tensor | undefined,
  stride: Dims,
  padding: Dims | "valid" | "same",
  dilation: Dims,
  groups: Int,
): Tensor {
  const [batch, restore] = withBatch(input, rank);
  const kernel = kernelOf(weight, rank);
  const [steps, gaps] = [perDim("stride", stride, rank), perDim("dilation", dilation, rank)];
  const run = (x: Tensor, margins: Ints): Tensor =>
    isInteger(x)
      ? addBias(
          byDigits((a, b) => P.conv(a, b, undefined, steps, margins, gaps, groups), x, weight),
          bias,
        )
      : P.conv(x, weight, bias, steps, margins, gaps, groups);
  if (padding !== "same") return restore(run(batch, perDim("padding", padding === "valid" ? 0 : padding, rank)));
  if (steps.some((step) => step !== 1)) throw new ValueError(`padding "same" needs stride 1, not ${showShape(steps)}`);
  const totals = kernel.map((size, dim) => Math.max((size - 1) * gaps[dim], 0));
  const [both, odd] = [totals.map((total) => Math.floor(total / 2)), totals.map((total) => total % 2)];
  return restore(run(extended(batch, odd), both));
}

function convolveTransposed(
  rank: number,
  input: Tensor,
  weight: Tensor,
  bias: Tensor | undefined,
  stride: Dims,
  padding: Dims,
  outputPadding: Dims,
  groups: Int,
  dilation: Dims,
): Tensor {
  const [batch, restore] = withBatch(input, rank);
  const kernel = kernelOf(weight, rank);
  const [steps, gaps] = [perDim("stride", stride, rank), perDim("dilation", dilation, rank)];
  const [margins, extras] = [perDim("padding", padding, rank), perDim("outputPadding", outputPadding, rank)];
  if (Math.min(groups, ...steps, ...gaps) < 1) throw new ValueError("stride, dilation and groups must be positive");
  if (extras.some((extra, dim) => extra < 0 || extra >= Math.max(steps[dim], gaps[dim]))) {
    throw new ValueError(`outputPadding ${showShape(extras)} must be from 0 to below the stride or the dilation`);
  }
  if (batch.shape[1] !== weight.shape[0]) {
    throw new ShapeError(
      `weight ${showShape(weight.shape)} needs ${weight.shape[0]} input channels, but the input is ${showShape(input.shape)}`,
    );
  }
  const sizes = kernel.map(
    (size, dim) =>
      (batch.shape[dim + 2] - 1) * steps[dim] - 2 * margins[dim] + (size - 1) * gaps[dim] + extras[dim] + 1,
  );
  if (sizes.some((size) => size < 1)) {
    throw new ShapeError(`padding ${showShape(margins)} leaves nothing of the input ${showShape(input.shape)}`);
  }
  // Each whole stride of output padding is one more window of the convolution that this one is the gradient of.
  const windows = extras.map((extra, dim) => Math.floor(extra / steps[dim]));
  const shape = [batch.shape[0], weight.shape[1] * groups, ...sizes];
  const product: Product = (a, b) => P.convInputGrad(extended(a, windows), b, steps, margins, gaps, groups, shape);
  return restore(addBias(isInteger(batch) ? byDigits(product, batch, weight) : product(batch, weight), bias));
}

/**
 * Cross-correlates `[batch, in, length]` with a weight `[out, in / groups, k]`.
 * The batch dim may be left out. Padding `"same"` keeps the size, and `"valid"` is 0.
 *
 * @op root nn.functional
 */
export function conv1d(
  input: Tensor,
  weight: Tensor,
  bias?: Tensor,
  stride: Dims = 1,
  padding: Dims | "valid" | "same" = 0,
  dilation: Dims = 1,
  groups: Int = 1,
): Tensor {
  return convolve(1, input, weight, bias, stride, padding, dilation, groups);
}

/**
 * The transpose of `conv1d`, with a weight `[in, out / groups, k]`.
 * `outputPadding` lengthens the result at its end, to pick among the sizes that a stride maps to the input's.
 *
 * @op root nn.functional
 */
export function convTranspose1d(
  input: Tensor,
  weight: Tensor,
  bias?: Tensor,
  stride: Dims = 1,
  padding: Dims = 0,
  outputPadding: Dims = 0,
  groups: Int = 1,
  dilation: Dims = 1,
): Tensor {
  return convolveTransposed(1, input, weight, bias, stride, padding, outputPadding, groups, dilation);
}

/**
 * Cross-correlates `[batch, in, height, width]` with a weight `[out, in / groups, kH, kW]`.
 * The batch dim may be left out. Padding `"same"` keeps the size, and `"valid"` is 0.
 *
 * @op root nn.functional
 */
export function conv2d(
  input: Tensor,
  weight: Tensor,
  bias?: Tensor,
  stride: Dims = 1,
  padding: Dims | "valid" | "same" = 0,
  dilation: Dims = 1,
  groups: Int = 1,
): Tensor {
  return convolve(2, input, weight, bias, stride, padding, dilation, groups);
}

/**
 * The transpose of `conv2d`, with a weight `[in, out / groups, kH, kW]`.
 * `outputPadding` lengthens the result at its end, to pick among the sizes that a stride maps to the input's.
 *
 * @op root nn.functional
 */
export function convTranspose2d(
  input: Tensor,
  weight: Tensor,
  bias?: Tensor,
  stride: Dims = 1,
  padding: Dims = 0,
  outputPadding: Dims = 0,
  groups: Int = 1,
  dilation: Dims = 1,
): Tensor {
  return convolveTransposed(2, input, weight, bias, stride, padding, outputPadding, groups, dilation);
}

/**
 * Cross-correlates `[batch, in, depth, height, width]` with a weight `[out, in / groups, kD, kH, kW]`.
 * The batch dim may be left out. Padding `"same"` keeps the size, and `"valid"` is 0.
 *
 * @op root nn.functional
 */
export function conv3d(
  input: Tensor,
  weight: Tensor,
  bias?: Tensor,
  stride: Dims = 1,
  padding: Dims | "valid" | "same" = 0,
  dilation: Dims = 1,
  groups: Int = 1,
): Tensor {
  return convolve(3, input, weight, bias, stride, padding, dilation, groups);
}

/**
 * The transpose of `conv3d`, with a weight `[in, out / groups, kD, kH, kW]`.
 * `outputPadding` lengthens the result at its end, to pick among the sizes that a stride maps to the input's.
 *
 * @op root nn.functional
 */
export function convTranspose3d(
  input: Tensor,
  weight: Tensor,
  bias?: Tensor,
  stride: Dims = 1,
  padding: Dims = 0,
  outputPadding: Dims = 0,
  groups: Int = 1,
  dilation: Dims = 1,
): Tensor {
  return convolveTransposed(3, input, weight, bias, stride, padding, outputPadding, groups, dilation);
}
