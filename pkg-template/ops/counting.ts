// Distinct values and histograms. Their shapes or errors depend on the values, and they have no gradients.

import { withRecording } from "../autograd/mode.js";
import { ShapeError, showShape, ValueError } from "../errors.js";
import * as P from "../generated/primitives.js";
import { scoped } from "../runtime/scope.js";
import { sameShape } from "../tensor/layout.js";
import type { Tensor } from "../tensor/tensor.js";
import type { Indices, Int } from "../types.js";
import { nonzeroRows } from "./advanced-index.js";
import { cast } from "./convert.js";
import { full, zeros } from "./create.js";
import { product, requireFloat, requireInteger, requireRank, workingDType } from "./dims.js";
import { cat } from "./join.js";
import { operandAs } from "./promotion.js";
import { item } from "./read.js";
import { amax, amin, any } from "./reduce.js";
import { requireAll } from "./require.js";
import { diff } from "./scan.js";
import { scatterAdd_ } from "./scatter.js";
import { argsort } from "./sort.js";
import { movedim } from "./views.js";

/** The order of a matrix's rows by their first column, then their second, and so on. */
function orderOfRows(rows: Tensor): Tensor {
  let order = argsort(P.select(rows, 1, -1));
  for (let column = rows.shape[1] - 2; column >= 0; column--) {
    const before = order;
    order = scoped(() => P.indexSelect(before, argsort(P.indexSelect(P.select(rows, 1, column), before, 0)), 0));
    before.dispose();
  }
  return order;
}

/** One slice of each run of equal ones, after sorting them if told to; then each slice's run, and each run's length. */
function runs(
  input: Tensor,
  sorts: boolean,
  returnInverse: boolean,
  returnCounts: boolean,
  dim: number | undefined,
): Tensor | Tensor[] {
  if (dim !== undefined) requireRank("input", input, 1, Infinity);
  const source = dim === undefined ? P.reshape(input, [input.numel]) : input;
  const slices = movedim(source, dim ?? 0, 0);
  const [length, width] = [slices.shape[0], product(slices.shape.slice(1))];
  if (width === 0) throw new ShapeError(`the slices of ${showShape(input.shape)} along dim ${dim} have no elements`);
  const given = P.reshape(slices, [length, width]);
  const order = sorts ? orderOfRows(given) : undefined;
  const rows = order === undefined ? given : P.indexSelect(given, order, 0);
  const changes = any(P.ne(P.slice(rows, 0, 1, undefined, 1), P.slice(rows, 0, 0, -1, 1)), 1);
  const isStart = cat([full([Math.min(length, 1)], true), changes]);
  const starts = P.squeeze(nonzeroRows(isStart), [1]);
  const results = [P.indexSelect(source, order === undefined ? starts : P.indexSelect(order, starts, 0), dim ?? 0)];
  if (returnInverse) {
    const run = P.sub(P.cumsum(isStart, 0, undefined), 1);
    const inverse = order === undefined ? run : P.indexCopy(run, order, run, 0);
    results.push(dim === undefined ? P.view(inverse, input.shape) : inverse);
  }
  if (returnCounts) results.push(diff(starts, 1, 0, undefined, full([1], length, "int64")));
  return results.length === 1 ? results[0] : results;
}

/**
 * The distinct elements, or slices along a dim, in order whatever `sorted` says. Each NaN is distinct. With
 * `returnInverse` or `returnCounts` it gives an array: those values, each element's index among them, and their counts.
 *
 * @op
 */
export function unique(input: Tensor, sorted?: boolean, returnInverse?: false, returnCounts?: false, dim?: Int): Tensor;
export function unique(
  input: Tensor,
  sorted?: boolean,
  returnInverse?: boolean,
  returnCounts?: boolean,
  dim?: Int,
): Tensor[];
export function unique(
  input: Tensor,
  sorted = true,
  returnInverse = false,
  returnCounts = false,
  dim?: Int,
): Tensor | Tensor[] {
  void sorted;
  return withRecording(false, () => runs(input, true, returnInverse, returnCounts, dim));
}

/**
 * As `unique`, but it sorts nothing, and so drops only what equals its neighbour before.
 *
 * @op
 */
export function uniqueConsecutive(input: Tensor, returnInverse?: false, returnCounts?: false, dim?: Int): Tensor;
export function uniqueConsecutive(input: Tensor, returnInverse?: boolean, returnCounts?: boolean, dim?: Int): Tensor[];
export function uniqueConsecutive(
  input: Tensor,
  returnInverse = false,
  returnCounts = false,
  dim?: Int,
): Tensor | Tensor[] {
  return withRecording(false, () => runs(input, false, returnInverse, returnCounts, dim));
}

/**
 * How often each whole number from 0 up occurs in a vector, or the sum of its `weights`.
 *
 * @op
 */
export function bincount(input: Indices, weights?: Tensor, minlength: Int = 0): Tensor {
  requireRank("input", input, 1);
  if (minlength < 0) throw new ValueError(`minlength must not be negative, but is ${minlength}`);
  if (weights !== undefined && !sameShape(weights.shape, input.shape))
    throw new ShapeError(`the weights are ${showShape(weights.shape)}, but the input is ${showShape(input.shape)}`);
  if (input.numel === 0) return zeros([minlength], "int64");
  requireInteger("input", input);
  const [least, most] = [amin, amax].map((extremum) => Number(item(extremum(input))));
  if (least < 0) throw new ValueError(`the input must not be negative, but has ${least}`);
  const dtype = weights === undefined ? "int64" : weights.dtype === "float32" ? "float32" : "float64";
  return withRecording(false, () =>
    scatterAdd_(
      zeros([Math.max(most + 1, minlength)], dtype),
      0,
      input,
      P.expand(operandAs(weights ?? 1, dtype), input.shape),
    ),
  );
}

/** The ends of a histogram, as 0-d tensors. A range of one number is widened by `slack` on each side. */
export function rangeOfBins(x: Tensor, min: number, max: number, slack = 1): Tensor[] {
  if (min !== max || x.numel === 0) {
    const [low, high] = min === max ? [min - slack, max + slack] : [min, max];
    if (!(low < high && Number.isFinite(high - low))) throw new ValueError(`cannot make bins from ${low} to ${high}`);
    return [P.cast(low, x.dtype), P.cast(high, x.dtype)];
  }
  const [least, most] = [amin(x), amax(x)];
  requireAll(P.lt(P.maximum(P.abs(least), P.abs(most)), Infinity), "cannot make bins, as an element is not finite");
  const margin = P.mul(cast(P.eq(least, most), x.dtype), slack);
  return [P.sub(least, margin), P.add(most, margin)];
}

/**
 * The number of elements in each of `bins` equal bins from `min` to `max`, or over the elements' own range if the two
 * are equal. Elements outside, and NaN, are left out.
 *
 * @op
 */
export function histc(input: Tensor, bins: Int = 100, min = 0, max = 0): Tensor {
  requireFloat(input);
  if (bins < 1) throw new ValueError(`bins must be positive, not ${bins}`);
  return withRecording(false, () => {
    const x = cast(P.reshape(input, [input.numel]), workingDType(input));
    const [low, high] = rangeOfBins(x, min, max);
    const inside = P.logicalAnd(P.ge(x, low), P.le(x, high));
    const places = P.div(P.mul(P.sub(x, low), bins), P.sub(high, low));
    const bin = P.clamp(cast(places, "int64"), 0, bins - 1);
    return cast(scatterAdd_(zeros([bins], "int32"), 0, bin, cast(inside, "int32")), input.dtype);
  });
}
