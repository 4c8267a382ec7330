// Reductions, running totals and softmaxes.
import * as m from "../../index.js";
import { isFloat, product } from "../values.js";
import { NUMBER, NUMBERS, operator, type Table } from "./define.js";
import { along, axisOf, count, lowest, padded, span } from "./shared.js";

type Reduce = (x: m.Tensor, dims: number[], keepdim: boolean) => m.Tensor;

const reduction = (reduce: Reduce) =>
  operator("tensor list?", { axes: NUMBERS, keepdims: 1, noop_with_empty_axes: 0 }, ([x, input], attributes) => {
    const axes = input ?? attributes.axes ?? [];
    // With no axis to reduce, what comes before and after the reduction still applies, such as a square or a logarithm.
    if (x.ndim === 0 || (axes.length === 0 && attributes.noop_with_empty_axes))
      return reduce(x.unsqueeze(0), [0], false).to(x.dtype);
    const dims = axes.length === 0 ? span(0, x.ndim) : [...new Set(axes.map((axis) => axisOf(axis, x.ndim)))];
    return reduce(x, dims, attributes.keepdims !== 0).to(x.dtype);
  });

/** PyTorch refuses the maximum of no elements, where ONNX gives the dtype's least value, and likewise the minimum. */
const extreme =
  (reduce: Reduce, ofNone: (dtype: m.DType) => m.Scalar): Reduce =>
  (x, dims, keepdim) =>
    x.numel > 0 ? reduce(x, dims, keepdim) : m.fullLike(x.sum(dims, keepdim), ofNone(x.dtype), x.dtype);

const highest = (dtype: m.DType): m.Scalar =>
  dtype === "bool" ? true : isFloat(dtype) ? Infinity : m.iinfo(dtype).max;

function mean(x: m.Tensor, dims: number[], keepdim: boolean): m.Tensor {
  return isFloat(x.dtype)
    ? x.mean(dims, keepdim)
    : x.sum(dims, keepdim).div(product(dims.map((dim) => x.shape[dim])), "trunc");
}

const position = (find: (x: m.Tensor, dim: number, keepdim: boolean) => m.Tensor) =>
  operator("tensor", { axis: 0, keepdims: 1, select_last_index: 0 }, ([x], { axis, keepdims, select_last_index }) =>
    select_last_index
      ? m.sub(x.shape[axisOf(axis, x.ndim)] - 1, find(x.flip([axis]), axis, keepdims !== 0))
      : find(x, axis, keepdims !== 0),
  );

const running = (accumulate: (x: m.Tensor, dim: number) => m.Tensor, neutral: number) =>
  operator("tensor number", { exclusive: 0, reverse: 0 }, ([x, given], { exclusive, reverse }) => {
    const axis = axisOf(given, x.ndim);
    const turned = (y: m.Tensor): m.Tensor => (reverse ? y.flip([axis]) : y);
    const input = exclusive && x.numel > 0 ? padded(turned(x), axis, [1], [-1], neutral) : turned(x);
    return turned(accumulate(input, axis).to(x.dtype));
  });

/** Before opset 13, these operators took the axis and all after it as one. */
export const normalised = (
  apply: (x: m.Tensor, dim: number) => m.Tensor,
  x: m.Tensor,
  given: number | undefined,
  opset: number,
): m.Tensor => {
  const axis = axisOf(given ?? (opset < 13 ? 1 : -1), Math.max(x.ndim, 1));
  return opset < 13 && axis < x.ndim - 1 ? apply(x.flatten(axis), axis).reshape(x.shape) : apply(x, axis);
};

const normalising = (apply: (x: m.Tensor, dim: number) => m.Tensor) =>
  operator("tensor", { axis: NUMBER }, ([x], { axis }, { opset }) => normalised(apply, x, axis, opset));

export const REDUCTIONS: Table = {
  ReduceSum: reduction(m.sum),
  ReduceMean: reduction(mean),
  ReduceProd: reduction(m.prod),
  ReduceMax: reduction(extreme(m.amax, lowest)),
  ReduceMin: reduction(extreme(m.amin, highest)),
  ReduceL1: reduction((x, dims, keepdim) => x.abs().sum(dims, keepdim)),
  ReduceL2: reduction((x, dims, keepdim) => (isFloat(x.dtype) ? x : x.double()).norm(2, dims, keepdim)),
  ReduceSumSquare: reduction((x, dims, keepdim) => x.square().sum(dims, keepdim)),
  ReduceLogSum: reduction((x, dims, keepdim) => x.sum(dims, keepdim).log()),
  ReduceLogSumExp: reduction(m.logsumexp),
  ArgMax: position(m.argmax),
  ArgMin: position(m.argmin),
  CumSum: running(m.cumsum, 0),
  CumProd: running(m.cumprod, 1),
  Softmax: normalising(m.softmax),
  LogSoftmax: normalising(m.logSoftmax),
  Hardmax: normalising((x, dim) =>
    x
      .argmax(dim, true)
      .eq(along(count(x.shape[dim], x.device), dim, x.ndim))
      .to(x.dtype),
  ),
};
