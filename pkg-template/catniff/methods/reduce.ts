// Reductions, softmax, sorting and sampling.
import { showValue, ValueError } from "../../errors.js";
import * as P from "../../generated/primitives.js";
import { softmin } from "../../nn/functional/activations.js";
import { cast } from "../../ops/convert.js";
import { wrapDim } from "../../ops/dims.js";
import { std, variance } from "../../ops/moments.js";
import { all, amax, amin, any, argmax, argmin, logSoftmax, logsumexp, mean, softmax } from "../../ops/reduce.js";
import { multinomial } from "../../ops/sampling.js";
import { sort, topk } from "../../ops/sort.js";
import type { Tensor as MargayTensor } from "../../tensor/tensor.js";
import type { Dims, DType } from "../../types.js";
import { defineMethods } from "../apply.js";
import { real, whole } from "../creation.js";
import { toFloat } from "../operands.js";
import type { Tensor } from "../tensor.js";

/** `dims` is one dim or several. Without it all are reduced, and an empty array reduces none. */
export interface ReduceMethods {
  /** The sum. Integers narrower than 32 bits sum to `int32`. */
  sum(dims?: Dims, keepDims?: boolean): Tensor;
  prod(dims?: Dims, keepDims?: boolean): Tensor;
  mean(dims?: Dims, keepDims?: boolean): Tensor;
  /** The largest values, without their indices. Ties share the gradient. */
  max(dims?: Dims, keepDims?: boolean): Tensor;
  /** The smallest values, without their indices. Ties share the gradient. */
  min(dims?: Dims, keepDims?: boolean): Tensor;
  /** The variance, divided by N. */
  var(dims?: Dims, keepDims?: boolean): Tensor;
  /** The square root of `var`. */
  std(dims?: Dims, keepDims?: boolean): Tensor;
  /** 1 where no element is zero, in this tensor's dtype. */
  all(dims?: Dims, keepDims?: boolean): Tensor;
  /** 1 where some element is not zero, in this tensor's dtype. */
  any(dims?: Dims, keepDims?: boolean): Tensor;
  /** The `int32` index of the first largest element; a flat one without `dim`. */
  argmax(dim?: number, keepDim?: boolean): Tensor;
  /** The `int32` index of the first smallest element; a flat one without `dim`. */
  argmin(dim?: number, keepDim?: boolean): Tensor;
  softmax(dim?: number): Tensor;
  softmin(dim?: number): Tensor;
  logSoftmax(dim?: number): Tensor;
  /** Keeps the dim, which is the last unless given. */
  logsumexp(dim?: number): Tensor;
  /** The sorted values, without their indices. */
  sort(dim?: number, descending?: boolean): Tensor;
  /** The first `k` sorted values, or all if there are fewer. */
  topk(k: number, dim?: number, largest?: boolean): Tensor;
  /** `int32` draws from each row of weights. */
  multinomial(numSamples: number, replacement?: boolean): Tensor;
}

type Reduction = (input: MargayTensor, dims: readonly number[], keepDims: boolean) => MargayTensor;

function reduction(reduce: Reduction): (input: MargayTensor, dims?: Dims, keepDims?: boolean) => MargayTensor {
  return (input, dims, keepDims = false) => {
    const list = dims == null ? [...input.shape.keys()] : typeof dims === "number" ? [dims] : dims;
    if (!Array.isArray(list)) throw new ValueError(`dims must be a number or an array, not ${showValue(dims)}`);
    // Reducing a new dim of size 1 is reducing none.
    return list.length === 0 ? reduce(P.unsqueeze(input, 0), [0], false) : reduce(input, [...list], keepDims);
  };
}

/** The dtype of a sum or a product; `undefined` leaves it to margay. */
function totalDType({ dtype }: MargayTensor): DType | undefined {
  return dtype === "uint32" ? dtype : /^u?int(8|16|32)$/.test(dtype) ? "int32" : undefined;
}

defineMethods<ReduceMethods>({
  sum: reduction((input, dims, keep) => P.sum(input, dims, keep, totalDType(input))),
  prod: reduction((input, dims, keep) => P.prod(input, dims, keep, totalDType(input))),
  mean: reduction((input, dims, keep) => mean(toFloat(input), dims, keep)),
  max: reduction(amax),
  min: reduction(amin),
  var: reduction((input, dims, keep) => variance(toFloat(input), dims, false, keep)),
  std: reduction((input, dims, keep) => std(toFloat(input), dims, false, keep)),
  all: reduction((input, dims, keep) => cast(all(input, dims, keep), input.dtype)),
  any: reduction((input, dims, keep) => cast(any(input, dims, keep), input.dtype)),
  argmax: (input, dim, keepDim) => cast(argmax(input, dim, keepDim), "int32"),
  argmin: (input, dim, keepDim) => cast(argmin(input, dim, keepDim), "int32"),
  softmax: (input, dim = -1) => softmax(toFloat(input), dim),
  softmin: (input, dim = -1) => softmin(toFloat(input), dim),
  logSoftmax: (input, dim = -1) => logSoftmax(toFloat(input), dim),
  logsumexp: (input, dim = -1) => logsumexp(toFloat(input), dim ?? -1, true),
  sort: (input, dim = -1, descending = false) => sort(input, dim, descending, true).values,
  topk: (input, k, dim = -1, largest = true) =>
    topk(input, Math.min(real("k", k), input.shape[wrapDim(dim, input.ndim)] ?? 1), dim, largest).values,
  multinomial: (input, numSamples, replacement = false) =>
    cast(multinomial(toFloat(input), whole("numSamples", numSamples), replacement), "int32"),
});
