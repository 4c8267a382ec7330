// The commonest value, both extremes, and histograms with their edges.

import { withRecording } from "../autograd/mode.js";
import { ShapeError, showShape, ValueError } from "../errors.js";
import * as P from "../generated/primitives.js";
import { sameShape } from "../tensor/layout.js";
import { Tensor } from "../tensor/tensor.js";
import type { Int, TensorTuple, ValuesAndIndices } from "../types.js";
import { cast, clone } from "./convert.js";
import { rangeOfBins } from "./counting.js";
import { zeros } from "./create.js";
import { requireFloat, requireRank, shapeAlong, sizeAlong, tuple, workingDType, wrapDim } from "./dims.js";
import { amax, amin, pickAlong, sum } from "./reduce.js";
import { requireAll } from "./require.js";
import { cummax, diff } from "./scan.js";
import { scatterAdd_ } from "./scatter.js";
import { argsort } from "./sort.js";

/**
 * The commonest value along a dim, or the least of several, with the last index at which it stands.
 *
 * @op
 */
export function mode(input: Tensor, dim: Int = -1, keepdim = false): ValuesAndIndices {
  const [along, length] = [wrapDim(dim, input.ndim), sizeAlong(input, dim)];
  if (length === 0) throw new ShapeError(`dim ${dim} of ${showShape(input.shape)} has no element to pick`);
  const indices = withRecording(false, () => {
    const order = argsort(input, along);
    if (length === 1) return order;
    const [sorted, places] = [P.gather(input, order, along), P.arange(0, 1, length, "int64")];
    const previous = P.indexSelect(sorted, P.relu(P.sub(places, 1)), along);
    const place = P.view(places, shapeAlong(input.ndim, along, length));
    const runStart = cummax(P.mul(P.ne(sorted, previous), place), along).values;
    return P.gather(order, P.argmax(P.sub(place, runStart), along, true), along);
  });
  return pickAlong(input, along, indices, keepdim);
}

/**
 * The least and the greatest element, along a dim or of all.
 *
 * @op
 */
export function aminmax(input: Tensor, dim?: Int, keepdim = false): TensorTuple<["min", "max"]> {
  return tuple(["min", "max"], [amin(input, dim, keepdim), amax(input, dim, keepdim)]);
}

function edgesOf(x: Tensor, bins: number | Tensor, range: readonly number[] | undefined): Tensor {
  if (bins instanceof Tensor) {
    if (range !== undefined || requireRank("bins", bins, 1).numel < 2)
      throw new ValueError("a tensor of bins needs two edges or more, and no range");
    requireAll(P.ge(diff(bins), 0), "the edges in bins must not fall");
    return clone(cast(bins, x.dtype));
  }
  if (bins < 1) throw new ValueError(`bins must be positive, not ${bins}`);
  if (range !== undefined && range.length !== 2) throw new ValueError("range must be two numbers");
  const [min, max] = range ?? (x.numel === 0 ? [0, 1] : [0, 0]);
  const margin = range !== undefined && min === max ? 0.5 : 0;
  const [low, high] = rangeOfBins(x, min - margin, max + margin, 0.5);
  // As in `linspace`, each half counts from its own end.
  const [places, step] = [P.arange(0, 1, bins + 1, x.dtype), P.div(P.sub(high, low), bins)];
  const [rising, falling] = [P.add(low, P.mul(step, places)), P.sub(high, P.mul(step, P.sub(bins, places)))];
  return P.where(P.lt(places, (bins + 1) >> 1), rising, falling);
}

/**
 * The number of elements, or the sum of their `weight`, in each bin; and the bins' edges. `bins` is those edges, or a
 * count of equal bins over `range`, by default that of the elements. Only the last bin includes its upper edge.
 *
 * @op
 */
export function histogram(
  input: Tensor,
  bins: Int | Tensor = 100,
  range?: readonly number[],
  weight?: Tensor,
  density = false,
): TensorTuple<["hist", "binEdges"]> {
  requireFloat(input);
  if (weight !== undefined && !sameShape(weight.shape, input.shape))
    throw new ShapeError(`the weight is ${showShape(weight.shape)}, but the input is ${showShape(input.shape)}`);
  return withRecording(false, () => {
    const flat = (all: Tensor): Tensor => cast(P.reshape(all, [all.numel]), workingDType(input));
    const x = flat(input);
    const edges = edgesOf(x, bins, range);
    const inside = P.logicalAnd(P.ge(x, P.select(edges, 0, 0)), P.le(x, P.select(edges, 0, -1)));
    const amounts = weight === undefined ? cast(inside, "int32") : P.where(inside, flat(weight), 0);
    const bin = P.searchSorted(P.slice(edges, 0, 1, -1, 1), x, true);
    const counts = cast(scatterAdd_(zeros([edges.numel - 1], amounts.dtype), 0, bin, amounts), x.dtype);
    const hist = density ? P.div(counts, P.mul(sum(counts), diff(edges))) : counts;
    return tuple(["hist", "binEdges"], [cast(hist, input.dtype), cast(edges, input.dtype)]);
  });
}
