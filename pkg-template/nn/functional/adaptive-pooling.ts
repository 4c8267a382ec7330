// Pooling to a given size. Window `i` of `n` over a dim of length `size` covers `i * size / n` up to `(i + 1) * size / n`,
// rounded outwards.
import { ShapeError, showShape, showValue, ValueError } from "../../errors.js";
import * as P from "../../generated/primitives.js";
import { cast } from "../../ops/convert.js";
import { zeros } from "../../ops/create.js";
import { product, requireFloat, valuesAndIndices } from "../../ops/dims.js";
import type { Tensor } from "../../tensor/tensor.js";
import type { Int, Ints, ValuesAndIndices } from "../../types.js";
import { poolMaxima } from "./pooling.js";
import { alongDim, count, widened, withBatch } from "./shared.js";

type OutputSize = Int | readonly (Int | null)[];

function sizesOf(batch: Tensor, outputSize: OutputSize): number[] {
  const spatial = batch.shape.slice(2);
  const given = Array.isArray(outputSize) ? outputSize : spatial.map(() => outputSize);
  const sizes = given.map((size, dim) => size ?? spatial[dim]);
  if (sizes.length !== spatial.length || !sizes.every((size) => Number.isInteger(size) && size >= 0)) {
    throw new ValueError(`outputSize must be one size or ${spatial.length}, not ${showValue(outputSize)}`);
  }
  if (spatial.includes(0)) throw new ShapeError(`cannot pool the empty dims ${showShape(spatial)}`);
  return sizes;
}

/** Where windows of one length that are a fixed step apart do the job, the pooling kernels can. */
function evenKernel(batch: Tensor, sizes: Ints): Ints | undefined {
  const kernel = sizes.map((size, dim) => batch.shape[dim + 2] / size);
  return batch.shape[1] > 0 && kernel.every(Number.isInteger) ? kernel : undefined;
}

/** The `[windows, longest]` positions along a dim, where a shorter window repeats its last, and each window's length. */
function windowsOf(size: number, windows: number): { positions: Tensor; lengths: Tensor } {
  const scaled = P.unsqueeze(P.arange(0, size, windows, "int64"), 1);
  const [first, last] = [P.floorDivide(scaled, windows), P.floorDivide(P.add(scaled, size - 1), windows)];
  const longest = Math.ceil(size / windows) + Number(size % windows !== 0);
  return { positions: P.minimum(P.add(first, count(longest)), last), lengths: P.add(P.sub(last, first), 1) };
}

function averageAlong(input: Tensor, dim: number, windows: number): Tensor {
  if (input.shape[dim] === windows) return input;
  const { positions, lengths } = windowsOf(input.shape[dim], windows);
  const shape = [product(input.shape.slice(0, dim)), ...positions.shape, product(input.shape.slice(dim + 1))];
  const picked = P.reshape(P.indexSelect(input, P.reshape(positions, [-1]), dim), shape);
  const inside = P.unsqueeze(P.lt(count(positions.shape[1]), lengths), -1);
  const means = P.div(P.sum(P.where(inside, picked, 0), [2], false, undefined), alongDim(lengths, 1, 3));
  return P.reshape(
    means,
    input.shape.map((size, at) => (at === dim ? windows : size)),
  );
}

/** The adaptive mean over the last `rank` dims. */
export function adaptiveAvgPool(rank: number, input: Tensor, outputSize: OutputSize): Tensor {
  requireFloat(input);
  const [batch, restore] = withBatch(input, rank);
  const sizes = sizesOf(batch, outputSize);
  const dims = sizes.map((_, dim) => dim + 2);
  if (sizes.every((size) => size === 1)) return restore(P.mean(batch, dims, true, undefined));
  if (sizes.includes(0)) return restore(emptied(batch, sizes));
  const kernel = evenKernel(batch, sizes);
  if (kernel !== undefined) {
    return restore(P.avgPool(batch, kernel, kernel, new Array(rank).fill(0), false, true, undefined));
  }
  return restore(
    cast(
      dims.reduce((x, dim) => averageAlong(x, dim, sizes[dim - 2]), widened(batch)),
      input.dtype,
    ),
  );
}

/** A result with no elements, which stays in the graph. */
const emptied = (batch: Tensor, sizes: Ints): Tensor =>
  P.reshape(P.slice(batch, 2, 0, 0, 1), [...batch.shape.slice(0, 2), ...sizes]);

function adaptiveMaxPool(
  rank: number,
  input: Tensor,
  outputSize: OutputSize,
  returnIndices: boolean,
): Tensor | ValuesAndIndices {
  const [batch, restore] = withBatch(input, rank);
  const [sizes, spatial] = [sizesOf(batch, outputSize), batch.shape.slice(2)];
  const finish = (values: Tensor, indices: () => Tensor): Tensor | ValuesAndIndices =>
    returnIndices ? valuesAndIndices(restore(values), restore(indices())) : restore(values);
  const pool = (x: Tensor, kernel: Ints): Tensor[] =>
    poolMaxima(x, kernel, kernel, new Array(rank).fill(0), new Array(rank).fill(1), false);

  if (sizes.includes(0)) return finish(emptied(batch, sizes), () => zeros(emptied(batch, sizes).shape, "int64"));
  const kernel = evenKernel(batch, sizes);
  if (kernel !== undefined) {
    const [values, indices] = pool(batch, kernel);
    return finish(values, () => indices);
  }
  // Copying the windows side by side, all of one length, makes them even.
  const windows = sizes.map((size, dim) => windowsOf(spatial[dim], size).positions);
  const spread = (x: Tensor): Tensor =>
    windows.reduce((y, positions, dim) => P.indexSelect(y, P.reshape(positions, [-1]), dim - rank), x);
  const [values, indices] = pool(
    spread(batch),
    windows.map(({ shape }) => shape[1]),
  );
  return finish(values, () => {
    const origins = P.reshape(spread(P.view(count(product(spatial)), spatial)), [-1]);
    return P.view(P.indexSelect(origins, P.view(indices, [indices.numel]), 0), indices.shape);
  });
}

/**
 * Averages `[batch, channels, length]` down or up to `outputSize`.
 *
 * @op root nn.functional
 */
export function adaptiveAvgPool1d(input: Tensor, outputSize: Int | readonly Int[]): Tensor {
  return adaptiveAvgPool(1, input, outputSize);
}

/**
 * The largest elements of the windows that `adaptiveAvgPool1d` averages. Indices are flat within a channel.
 *
 * @op nn.functional
 */
export function adaptiveMaxPool1d(input: Tensor, outputSize: Int | readonly Int[], returnIndices?: false): Tensor;
export function adaptiveMaxPool1d(
  input: Tensor,
  outputSize: Int | readonly Int[],
  returnIndices?: true,
): ValuesAndIndices;
export function adaptiveMaxPool1d(
  input: Tensor,
  outputSize: Int | readonly Int[],
  returnIndices = false,
): Tensor | ValuesAndIndices {
  return adaptiveMaxPool(1, input, outputSize, returnIndices);
}

/**
 * Averages `[batch, channels, height, width]` down or up to `outputSize`. A size of `null` keeps a dim.
 *
 * @op nn.functional
 */
export function adaptiveAvgPool2d(input: Tensor, outputSize: Int | readonly (Int | null)[]): Tensor {
  return adaptiveAvgPool(2, input, outputSize);
}

/**
 * The largest elements of the windows that `adaptiveAvgPool2d` averages. Indices are flat within a channel.
 *
 * @op nn.functional
 */
export function adaptiveMaxPool2d(
  input: Tensor,
  outputSize: Int | readonly (Int | null)[],
  returnIndices?: false,
): Tensor;
export function adaptiveMaxPool2d(
  input: Tensor,
  outputSize: Int | readonly (Int | null)[],
  returnIndices?: true,
): ValuesAndIndices;
export function adaptiveMaxPool2d(
  input: Tensor,
  outputSize: Int | readonly (Int | null)[],
  returnIndices = false,
): Tensor | ValuesAndIndices {
  return adaptiveMaxPool(2, input, outputSize, returnIndices);
}

/**
 * Averages `[batch, channels, depth, height, width]` down or up to `outputSize`. A size of `null` keeps a dim.
 *
 * @op nn.functional
 */
export function adaptiveAvgPool3d(input: Tensor, outputSize: Int | readonly (Int | null)[]): Tensor {
  return adaptiveAvgPool(3, input, outputSize);
}

/**
 * The largest elements of the windows that `adaptiveAvgPool3d` averages. Indices are flat within a channel.
 *
 * @op nn.functional
 */
export function adaptiveMaxPool3d(
  input: Tensor,
  outputSize: Int | readonly (Int | null)[],
  returnIndices?: false,
): Tensor;
export function adaptiveMaxPool3d(
  input: Tensor,
  outputSize: Int | readonly (Int | null)[],
  returnIndices?: true,
): ValuesAndIndices;
export function adaptiveMaxPool3d(
  input: Tensor,
  outputSize: Int | readonly (Int | null)[],
  returnIndices = false,
): Tensor | ValuesAndIndices {
  return adaptiveMaxPool(3, input, outputSize, returnIndices);
}
