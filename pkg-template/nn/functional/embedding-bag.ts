// The sum, mean or maximum of several rows of an embedding.
import { withRecording } from "../../autograd/mode.js";
import { ShapeError, showShape, ValueError } from "../../errors.js";
import * as P from "../../generated/primitives.js";
import { cast, to } from "../../ops/convert.js";
import { full, ones, zeros } from "../../ops/create.js";
import { requireInteger } from "../../ops/dims.js";
import { cat } from "../../ops/join.js";
import { requireAll } from "../../ops/require.js";
import { indexAdd, scatterReduce } from "../../ops/scatter.js";
import { onDevice, placement } from "../../runtime/placement.js";
import type { Tensor } from "../../tensor/tensor.js";
import type { Indices, Int } from "../../types.js";
import { embedding } from "./embedding.js";
import { count, requireShape, widened } from "./shared.js";

/** The bag of each index, and the number of bags. An index that is in no bag gets that number. */
function bagsOf(input: Tensor, offsets: Tensor | undefined, includeLastOffset: boolean): [Tensor, number] {
  if (input.ndim === 2) {
    if (offsets !== undefined) throw new ValueError("each row of a matrix of indices is a bag, so it takes no offsets");
    return [P.reshape(P.expand(P.unsqueeze(count(input.shape[0]), 1), input.shape), [input.numel]), input.shape[0]];
  }
  if (input.ndim !== 1) throw new ShapeError(`the indices must be a vector or a matrix, not ${showShape(input.shape)}`);
  if (offsets?.ndim !== 1 || (includeLastOffset && offsets.numel === 0))
    throw new ValueError("a vector of indices needs offsets, a vector of where each bag starts");
  requireInteger("offsets", offsets);
  if (offsets.numel === 0) return [zeros([input.numel], "int64"), 0];
  const starts = to(offsets, placement.device, "int64");
  const ends = cat([P.slice(starts, 0, 1, undefined, 1), full([1], input.numel, "int64")]);
  const areSound = P.logicalAnd(P.le(starts, ends), P.eq(P.select(starts, 0, 0), 0));
  requireAll(areSound, "offsets must start at 0, must not fall, and must not pass the number of indices");
  return [P.sub(P.searchSorted(starts, count(input.numel), true), 1), offsets.numel - Number(includeLastOffset)];
}

/** Each bag's largest elements, and zeros for an empty bag. Of equal elements, the first gets the gradient. */
function maxima(rows: Tensor, bags: Tensor, slots: number): Tensor {
  const [length, size] = rows.shape;
  const places = withRecording(false, () => {
    const index = P.expand(P.unsqueeze(bags, 1), rows.shape);
    const peaks = scatterReduce(full([slots, size], -Infinity, rows.dtype), 0, index, rows, "amax");
    const isPeak = P.logicalOr(P.eq(rows, P.indexSelect(peaks, bags, 0)), P.ne(rows, rows));
    const candidates = P.where(isPeak, P.unsqueeze(count(length, "int32"), 1), length);
    return scatterReduce(full([slots, size], length, "int32"), 0, index, candidates, "amin");
  });
  return P.gather(cat([rows, zeros([1, size], rows.dtype)]), places, 0);
}

/**
 * For each bag of indices, the sum, mean or maximum of those rows of a `[count, size]` weight, as `[bags, size]`.
 *
 * A bag is a row of a matrix `input`, or the part of a vector from one of `offsets` to the next; with
 * `includeLastOffset`, the last of those only ends a bag. An empty bag gives zeros, and `paddingIdx` is in no bag.
 * `perSampleWeights` scales each index's row of a sum. The other settings are as for `embedding`.
 *
 * @op nn.functional
 * @nomethod
 */
export function embeddingBag(
  input: Indices,
  weight: Tensor,
  offsets?: Indices,
  maxNorm?: number,
  normType = 2,
  scaleGradByFreq = false,
  mode: "sum" | "mean" | "max" = "mean",
  sparse = false,
  perSampleWeights?: Tensor,
  includeLastOffset = false,
  paddingIdx?: Int,
): Tensor {
  if (perSampleWeights !== undefined && mode !== "sum")
    throw new ValueError(`perSampleWeights needs the mode "sum", not "${mode}"`);
  if (mode === "max" && (scaleGradByFreq || sparse))
    throw new ValueError('the mode "max" takes neither scaleGradByFreq nor sparse');
  requireShape("perSampleWeights", perSampleWeights, input.shape);
  return onDevice(weight.device, () => {
    const index = to(P.reshape(input, [input.numel]), weight.device);
    let [bags, total] = bagsOf(input, offsets, includeLastOffset);
    const found = embedding(index, weight, paddingIdx, maxNorm, normType, scaleGradByFreq, sparse);
    let rows = widened(found);
    if (perSampleWeights !== undefined)
      rows = P.mul(rows, P.reshape(cast(perSampleWeights, rows.dtype), [input.numel, 1]));
    if (paddingIdx !== undefined)
      bags = P.where(P.eq(index, paddingIdx < 0 ? paddingIdx + weight.shape[0] : paddingIdx), total, bags);
    // One more row takes what is in no bag.
    const summed = (values: Tensor): Tensor =>
      indexAdd(zeros([total + 1, values.shape[1]], values.dtype), 0, bags, values);
    let result = mode === "max" ? maxima(rows, bags, total + 1) : summed(rows);
    if (mode === "mean") result = P.div(result, P.maximum(summed(ones([input.numel, 1], rows.dtype)), 1));
    return cast(P.slice(result, 0, 0, total, 1), found.dtype);
  });
}
