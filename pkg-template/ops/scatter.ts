// Writing at indices or under a mask. Each op has a form that changes its input and one that changes a copy.

import { assign, call, callInPlace } from "../autograd/call.js";
import { type Context, type Derivative, joint, record } from "../autograd/derivative.js";
import { withRecording } from "../autograd/mode.js";
import type { Grads } from "../autograd/node.js";
import { ShapeError, showShape, ValueError } from "../errors.js";
import * as P from "../generated/primitives.js";
import { updating } from "../runtime/updating.js";
import { Tensor } from "../tensor/tensor.js";
import type { Indices, Int, Operand, Scalar } from "../types.js";
import { nonzeroRows } from "./advanced-index.js";
import { cast, clone } from "./convert.js";
import { full } from "./create.js";
import {
  commonShape,
  isInexact,
  requireMask,
  requireRank,
  requireSameDType,
  shapeAlong,
  workingDType,
  wrapDim,
} from "./dims.js";
import { operandAs } from "./promotion.js";

/** `call` or `callInPlace`, so that an op and its in-place form share one definition. */
type Run = typeof call;

/** One value in a tensor's dtype, refused if an integer dtype cannot hold it. */
function fillValue(input: Tensor, value: Operand): Tensor {
  if (value instanceof Tensor) requireRank("the value", value, 0);
  return operandAs(value, input.dtype);
}

const sourceFor = (input: Tensor, index: Tensor, src: Operand | undefined): Tensor => {
  if (src === undefined) throw new ValueError("src or value is needed");
  return src instanceof Tensor ? src : P.expand(fillValue(input, src), index.shape);
};

/**
 * A copy with the elements of `src`, or one `value`, put at `index` along a dim. Of equal indices, the last wins.
 *
 * @op
 */
export function scatter(
  input: Tensor,
  dim: Int,
  index: Indices,
  src?: Operand,
  reduce?: "add" | "multiply",
  value?: Scalar,
): Tensor {
  const source = sourceFor(input, index, src ?? value);
  if (reduce === undefined) return P.scatter(input, index, source, dim, "replace");
  return scatterReduce(input, dim, index, source, reduce === "add" ? "sum" : "prod");
}

/**
 * `scatter` in place.
 *
 * @op method
 */
export function scatter_(
  input: Tensor,
  dim: Int,
  index: Indices,
  src?: Operand,
  reduce?: "add" | "multiply",
  value?: Scalar,
): Tensor {
  const source = sourceFor(input, index, src ?? value);
  if (reduce === "multiply")
    return updating(input, () => assign(input, scatterReduce(clone(input), dim, index, source, "prod")));
  return callInPlace(P.table.scatter, [input, index, source], [dim, reduce === undefined ? "replace" : "sum"]);
}

/**
 * A copy with the elements of `src` added at `index` along a dim.
 *
 * @op
 */
export function scatterAdd(input: Tensor, dim: Int, index: Indices, src: Tensor): Tensor {
  return P.scatter(input, index, src, dim, "sum");
}

/**
 * `scatterAdd` in place.
 *
 * @op method
 */
export function scatterAdd_(input: Tensor, dim: Int, index: Indices, src: Tensor): Tensor {
  return callInPlace(P.table.scatter, [input, index, src], [dim, "sum"]);
}

/** The inputs are the target, the index, and a source in the index's shape. */
type Combined = Context<{ dim: number; includeSelf: boolean }>;

/** The target, with `value` where its element takes no part in the result. */
function ownPart(target: Tensor, { b: index, attributes: { dim, includeSelf } }: Combined, value: number): Tensor {
  return includeSelf ? target : scatter(target, dim, index, value);
}

/** Ties share the gradient evenly. As in PyTorch, a tied element of the target is counted even where it is left out. */
function extremumGrads(g: Tensor, context: Combined): Grads {
  const {
    a,
    b: index,
    c: source,
    out,
    attributes: { dim },
  } = context;
  const ownWins = cast(P.eq(a, out), g.dtype);
  const sourceWins = cast(P.eq(source, P.gather(out, index, dim)), g.dtype);
  const share = P.div(g, scatterAdd(ownWins, dim, index, sourceWins));
  return [ownPart(P.mul(share, ownWins), context, 0), undefined, P.mul(P.gather(share, index, dim), sourceWins)];
}

/** Each factor's gradient is the product of the others. Zeros are counted and summed apart, so that none divides. */
function productGrads(g: Tensor, context: Combined): Grads {
  const {
    b: index,
    attributes: { dim },
  } = context;
  const [own, source] = [ownPart(context.a, context, 1), context.c].map((x) => {
    const isZero = P.eq(x, 0);
    return { count: cast(isZero, "int32"), zero: P.where(isZero, x, 0), rest: P.where(isZero, 1, x) };
  });
  const [count, zero] = [
    scatterAdd(own.count, dim, index, source.count),
    scatterAdd(own.zero, dim, index, source.zero),
  ];
  const rest = P.mul(g, scatterReduce(own.rest, dim, index, source.rest, "prod"));
  const others = (factor: typeof own, pick: (total: Tensor) => Tensor): Tensor => {
    const zeros = P.sub(pick(count), factor.count);
    const ofZeros = P.where(P.eq(zeros, 1), P.sub(pick(zero), factor.zero), P.eq(zeros, 0));
    return P.mul(P.div(pick(rest), factor.rest), ofZeros);
  };
  return [
    ownPart(
      others(own, (total) => total),
      context,
      0,
    ),
    undefined,
    others(source, (total) => P.gather(total, index, dim)),
  ];
}

const EXTREMUM: Derivative<Combined["attributes"]> = joint("a b c out", extremumGrads);
const PRODUCT: Derivative<Combined["attributes"]> = joint("a b c", productGrads);

/** The corner of a source that an index uses. One that does not fit is left for the op to refuse. */
function usedPart(src: Tensor, { shape }: Tensor): Tensor {
  if (src.ndim !== shape.length) return src.numel === 1 && shape.every((size) => size === 1) ? P.view(src, shape) : src;
  return shape.reduce((part, size, dim) => (size < part.shape[dim] ? P.slice(part, dim, 0, size, 1) : part), src);
}

/**
 * A copy with the elements of `src` combined at `index` along a dim. Without `includeSelf`, the input's element counts
 * only where no index names it.
 *
 * @op
 * @inplace
 */
export function scatterReduce(
  input: Tensor,
  dim: Int,
  index: Indices,
  src: Tensor,
  reduce: "sum" | "prod" | "mean" | "amax" | "amin",
  includeSelf = true,
): Tensor {
  const startingFrom = (start: Operand): Tensor => (includeSelf ? input : scatter(input, dim, index, start));
  if (index.numel === 0) return scatterAdd(input, dim, index, src);
  if (reduce === "sum" || reduce === "mean") {
    const total = scatterAdd(startingFrom(0), dim, index, src);
    if (reduce === "sum") return total;
    const counts = P.maximum(scatter_(full(input.shape, Number(includeSelf), "int32"), dim, index, 1, "add"), 1);
    if (!isInexact(input)) return cast(P.floorDivide(total, counts), input.dtype);
    return cast(P.div(cast(total, workingDType(input)), counts), input.dtype);
  }
  const source = usedPart(src, index);
  const result = withRecording(false, () =>
    P.scatter(startingFrom(reduce === "prod" ? 1 : source), index, source, dim, reduce),
  );
  return record(
    "scatterReduce",
    reduce === "prod" ? PRODUCT : EXTREMUM,
    [input, index, source],
    { dim, includeSelf },
    result,
  );
}

function addSlices(run: Run, input: Tensor, dim: number, index: Tensor, source: Tensor, alpha: Scalar): Tensor {
  const scaled = alpha === 1 ? source : P.mul(source, isInexact(source) ? alpha : fillValue(source, alpha));
  return run(P.table.indexAdd, [input, index, scaled], [dim]);
}

/**
 * A copy with the slices of `alpha * source` added at the 1-D `index` along a dim.
 *
 * @op
 */
export function indexAdd(input: Tensor, dim: Int, index: Indices, source: Tensor, alpha: Scalar = 1): Tensor {
  return addSlices(call, input, dim, index, source, alpha);
}

/**
 * `indexAdd` in place.
 *
 * @op method
 */
export function indexAdd_(input: Tensor, dim: Int, index: Indices, source: Tensor, alpha: Scalar = 1): Tensor {
  return addSlices(callInPlace, input, dim, index, source, alpha);
}

/** Where one slice is one element, it may be 0-d or 1-D whichever the input is. */
const asSlices = (input: Tensor, source: Tensor): Tensor =>
  input.ndim + source.ndim === 1 && source.numel === 1 ? P.view(source, input.ndim === 0 ? [] : [1]) : source;

/**
 * A copy with the slices of `source` put at the 1-D `index` along a dim.
 *
 * @op
 */
export function indexCopy(input: Tensor, dim: Int, index: Indices, source: Tensor): Tensor {
  return P.indexCopy(input, index, asSlices(input, source), dim);
}

/**
 * `indexCopy` in place.
 *
 * @op method
 */
export function indexCopy_(input: Tensor, dim: Int, index: Indices, source: Tensor): Tensor {
  return callInPlace(P.table.indexCopy, [input, index, asSlices(input, source)], [dim]);
}

/**
 * A copy with one value in the slices at the 1-D `index` along a dim. Negative indices count from the end.
 *
 * @op
 * @inplace
 */
export function indexFill(input: Tensor, dim: Int, index: Indices, value: Operand): Tensor {
  requireRank("index", index, 0, 1);
  const along = wrapDim(dim, input.ndim);
  const positions = P.view(P.wrapIndex(index, input.shape, along), [index.numel]);
  const mask = scatter_(full([input.shape[along] ?? 1], false), 0, positions, true);
  return maskedFill(input, P.view(mask, shapeAlong(input.ndim, along, mask.numel)), value);
}

/**
 * A copy with one value where a bool mask is set. The two broadcast.
 *
 * @op
 * @inplace
 */
export function maskedFill(input: Tensor, mask: Indices, value: Operand): Tensor {
  requireMask(mask);
  return P.where(mask, fillValue(input, value), input);
}

/**
 * A copy with the elements of `source`, in row-major order, where a bool mask is set. The input and the mask broadcast.
 *
 * @op
 * @inplace
 */
export function maskedScatter(input: Tensor, mask: Indices, source: Tensor): Tensor {
  requireMask(mask);
  requireSameDType(input, source);
  const shape = commonShape([input.shape, mask.shape]);
  const flat = (x: Tensor): Tensor => P.reshape(x, [x.numel]);
  const index = flat(nonzeroRows(flat(P.expand(mask, shape))));
  if (index.numel > source.numel)
    throw new ShapeError(`the mask sets ${index.numel} elements, but the source is ${showShape(source.shape)}`);
  return P.view(
    P.indexCopy(flat(P.expand(input, shape)), index, P.slice(flat(source), 0, 0, index.numel, 1), 0),
    shape,
  );
}
