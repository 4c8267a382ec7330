// Pooling with a fixed window, over one to three spatial dims.
import * as P from "../../generated/primitives.js";
import { perDim, valuesAndIndices } from "../../ops/dims.js";
import { searchsorted, sort } from "../../ops/sort.js";
import { flatten } from "../../ops/views.js";
import type { Tensor } from "../../tensor/tensor.js";
import type { Dims, Int, Ints, ValuesAndIndices } from "../../types.js";
import { withBatch } from "./shared.js";

function windowOf(rank: number, kernelSize: Dims, stride: Dims | undefined, padding: Dims): [Ints, Ints, Ints] {
  const kernel = perDim("kernelSize", kernelSize, rank);
  const hasStride = typeof stride === "number" || (stride !== undefined && stride.length > 0);
  return [kernel, hasStride ? perDim("stride", stride, rank) : kernel, perDim("padding", padding, rank)];
}

/** The kernel compares integers as float64, so those of 64 bits are pooled by their ranks within the channel. */
export function poolMaxima(batch: Tensor, ...settings: [Ints, Ints, Ints, Ints, boolean]): Tensor[] {
  if (batch.dtype !== "int64" && batch.dtype !== "uint64") return P.maxPool(batch, ...settings);
  const planes = flatten(batch, 2);
  const ranks = searchsorted(sort(planes).values, planes);
  const [top, indices] = P.maxPool(P.view(ranks, batch.shape), ...settings);
  const picked = P.view(P.gather(planes, flatten(indices, 2), 2), indices.shape);
  // A dilated window may lie wholly in the padding, and then gives the dtype's lowest value.
  return [P.where(P.lt(top, 0), batch.dtype === "int64" ? top : 0, picked), indices];
}

function maxPool(
  input: Tensor,
  window: [Ints, Ints, Ints],
  dilation: Dims,
  ceilMode: boolean,
  returnIndices: boolean,
): Tensor | ValuesAndIndices {
  const rank = window[0].length;
  const [batch, restore] = withBatch(input, rank);
  const [values, indices] = poolMaxima(batch, ...window, perDim("dilation", dilation, rank), ceilMode);
  return returnIndices ? valuesAndIndices(restore(values), restore(indices)) : restore(values);
}

function avgPool(
  input: Tensor,
  window: [Ints, Ints, Ints],
  ceilMode: boolean,
  countIncludePad: boolean,
  divisor?: Int,
): Tensor {
  const [batch, restore] = withBatch(input, window[0].length);
  return restore(P.avgPool(batch, ...window, ceilMode, countIncludePad, divisor));
}

/**
 * The largest element of each window over `[batch, channels, length]`; NaN where there is one.
 * The batch dim may be left out, and `stride` is `kernelSize` unless given. Indices are flat within a channel.
 *
 * @op root nn.functional
 */
export function maxPool1d(
  input: Tensor,
  kernelSize: Dims,
  stride?: Dims,
  padding?: Dims,
  dilation?: Dims,
  ceilMode?: boolean,
  returnIndices?: false,
): Tensor;
export function maxPool1d(
  input: Tensor,
  kernelSize: Dims,
  stride?: Dims,
  padding?: Dims,
  dilation?: Dims,
  ceilMode?: boolean,
  returnIndices?: true,
): ValuesAndIndices;
export function maxPool1d(
  input: Tensor,
  kernelSize: Dims,
  stride?: Dims,
  padding: Dims = 0,
  dilation: Dims = 1,
  ceilMode = false,
  returnIndices = false,
): Tensor | ValuesAndIndices {
  return maxPool(input, windowOf(1, kernelSize, stride, padding), dilation, ceilMode, returnIndices);
}

/**
 * The mean of each window over `[batch, channels, length]`.
 * The batch dim may be left out, and `stride` is `kernelSize` unless given. Integers are summed in float64.
 *
 * @op root nn.functional
 */
export function avgPool1d(
  input: Tensor,
  kernelSize: Dims,
  stride?: Dims,
  padding: Dims = 0,
  ceilMode = false,
  countIncludePad = true,
): Tensor {
  return avgPool(input, windowOf(1, kernelSize, stride, padding), ceilMode, countIncludePad);
}

/**
 * The largest element of each window over `[batch, channels, height, width]`; NaN where there is one.
 * The batch dim may be left out, and `stride` is `kernelSize` unless given. Indices are flat within a channel.
 *
 * @op root nn.functional
 */
export function maxPool2d(
  input: Tensor,
  kernelSize: Dims,
  stride?: Dims,
  padding?: Dims,
  dilation?: Dims,
  ceilMode?: boolean,
  returnIndices?: false,
): Tensor;
export function maxPool2d(
  input: Tensor,
  kernelSize: Dims,
  stride?: Dims,
  padding?: Dims,
  dilation?: Dims,
  ceilMode?: boolean,
  returnIndices?: true,
): ValuesAndIndices;
export function maxPool2d(
  input: Tensor,
  kernelSize: Dims,
  stride?: Dims,
  padding: Dims = 0,
  dilation: Dims = 1,
  ceilMode = false,
  returnIndices = false,
): Tensor | ValuesAndIndices {
  return maxPool(input, windowOf(2, kernelSize, stride, padding), dilation, ceilMode, returnIndices);
}

/**
 * The mean of each window over `[batch, channels, height, width]`.
 * The batch dim may be left out, and `stride` is `kernelSize` unless given. Integers are summed in float64.
 *
 * @op nn.functional
 */
export function avgPool2d(
  input: Tensor,
  kernelSize: Dims,
  stride?: Dims,
  padding: Dims = 0,
  ceilMode = false,
  countIncludePad = true,
  divisorOverride?: Int,
): Tensor {
  return avgPool(input, windowOf(2, kernelSize, stride, padding), ceilMode, countIncludePad, divisorOverride);
}

/**
 * The largest element of each window over `[batch, channels, depth, height, width]`; NaN where there is one.
 * The batch dim may be left out, and `stride` is `kernelSize` unless given. Indices are flat within a channel.
 *
 * @op root nn.functional
 */
export function maxPool3d(
  input: Tensor,
  kernelSize: Dims,
  stride?: Dims,
  padding?: Dims,
  dilation?: Dims,
  ceilMode?: boolean,
  returnIndices?: false,
): Tensor;
export function maxPool3d(
  input: Tensor,
  kernelSize: Dims,
  stride?: Dims,
  padding?: Dims,
  dilation?: Dims,
  ceilMode?: boolean,
  returnIndices?: true,
): ValuesAndIndices;
export function maxPool3d(
  input: Tensor,
  kernelSize: Dims,
  stride?: Dims,
  padding: Dims = 0,
  dilation: Dims = 1,
  ceilMode = false,
  returnIndices = false,
): Tensor | ValuesAndIndices {
  return maxPool(input, windowOf(3, kernelSize, stride, padding), dilation, ceilMode, returnIndices);
}

/**
 * The mean of each window over `[batch, channels, depth, height, width]`.
 * The batch dim may be left out, and `stride` is `kernelSize` unless given. Integers are summed in float64.
 *
 * @op nn.functional
 */
export function avgPool3d(
  input: Tensor,
  kernelSize: Dims,
  stride?: Dims,
  padding: Dims = 0,
  ceilMode = false,
  countIncludePad = true,
  divisorOverride?: Int,
): Tensor {
  return avgPool(input, windowOf(3, kernelSize, stride, padding), ceilMode, countIncludePad, divisorOverride);
}
