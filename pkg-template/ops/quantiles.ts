// Medians and quantiles.

import { ShapeError, showShape, ValueError } from "../errors.js";
import * as P from "../generated/primitives.js";
import { Tensor } from "../tensor/tensor.js";
import type { Int, ValuesAndIndices } from "../types.js";
import { cast, clone } from "./convert.js";
import { full } from "./create.js";
import { requireFloat, requireRank, requireSameDType, sizeAlong, workingDType, wrapDim } from "./dims.js";
import { operandAs } from "./promotion.js";
import { pickAlong, pickOfAll } from "./reduce.js";
import { requireAll } from "./require.js";
import { argsort, sort } from "./sort.js";
import { movedim } from "./views.js";

/** The number of elements along a dim that are not NaN. They come first in the order. */
const countNumbers = (input: Tensor, dim: number): Tensor => P.sum(P.eq(input, input), [dim], true, undefined);

function lengthAlong(input: Tensor, dim: number): number {
  const length = sizeAlong(input, dim);
  if (length === 0) throw new ShapeError(`dim ${dim} of ${showShape(input.shape)} has no element to pick`);
  return length;
}

function medianAlong(input: Tensor, dim: number, keepdim: boolean, skipsNan: boolean): ValuesAndIndices {
  const [length, count] = [lengthAlong(input, dim), countNumbers(input, dim)];
  const middle = P.truncDivide(P.sub(count, 1), 2);
  const place = skipsNan ? middle : P.where(P.lt(count, length), count, middle);
  return pickAlong(input, dim, P.gather(argsort(input, dim), place, dim), keepdim);
}

function medianOf(
  input: Tensor,
  dim: number | undefined,
  keepdim: boolean,
  skipsNan: boolean,
): Tensor | ValuesAndIndices {
  if (dim !== undefined) return medianAlong(input, dim, keepdim, skipsNan);
  if (keepdim) throw new ValueError("keepdim needs a dim");
  return pickOfAll("median", input, () =>
    input.numel === 0
      ? full([], Number.NaN, input.dtype)
      : clone(medianAlong(P.reshape(input, [-1]), 0, false, skipsNan).values),
  );
}

/**
 * The middle element, or the lower of two; or along a dim, such values with their indices. Any NaN gives NaN.
 *
 * @op
 */
export function median(input: Tensor): Tensor;
export function median(input: Tensor, dim: Int, keepdim?: boolean): ValuesAndIndices;
export function median(input: Tensor, dim?: Int, keepdim = false): Tensor | ValuesAndIndices {
  return medianOf(input, dim, keepdim, false);
}

/**
 * The `median` of the elements that are not NaN.
 *
 * @op
 */
export function nanmedian(input: Tensor): Tensor;
export function nanmedian(input: Tensor, dim: Int, keepdim?: boolean): ValuesAndIndices;
export function nanmedian(input: Tensor, dim?: Int, keepdim = false): Tensor | ValuesAndIndices {
  return medianOf(input, dim, keepdim, true);
}

type Interpolation = "linear" | "lower" | "higher" | "midpoint" | "nearest";

/** The sorted last dim's values at places that may lie between two elements. */
function valuesAt(sorted: Tensor, places: Tensor, interpolation: Interpolation): Tensor {
  const at = (whole: Tensor): Tensor => P.gather(sorted, cast(whole, "int64"), -1);
  if (interpolation !== "linear" && interpolation !== "midpoint")
    return at({ lower: P.floor, higher: P.ceil, nearest: P.round }[interpolation](places));
  const [below, above] = [at(places), at(P.ceil(places))];
  return P.lerp(below, above, interpolation === "midpoint" ? 0.5 : cast(P.frac(places), sorted.dtype));
}

function quantileOf(
  input: Tensor,
  given: number | readonly number[] | Tensor,
  dim: number | undefined,
  keepdim: boolean,
  interpolation: Interpolation,
  skipsNan: boolean,
): Tensor {
  requireFloat(input);
  if (given instanceof Tensor) requireSameDType(input, requireRank("q", given, 0, 1));
  const q = Array.isArray(given) ? new Tensor(given, { dtype: workingDType(input) }) : (given as number | Tensor);
  if (input.numel === 0) throw new ShapeError(`${showShape(input.shape)} has no element to pick`);
  const along = dim === undefined ? undefined : wrapDim(dim, input.ndim);
  const x = cast(input, workingDType(input));
  const rows = along === undefined || x.ndim === 0 ? P.reshape(x, [x.numel]) : movedim(x, along, -1);
  const length = lengthAlong(rows, -1);
  // Past 2²⁴ elements, float32 cannot tell places apart.
  const fractions = operandAs(q, length > 2 ** 24 ? "float64" : x.dtype);
  requireAll(P.logicalAnd(P.ge(fractions, 0), P.le(fractions, 1)), "q must be from 0 to 1");
  const count = countNumbers(rows, -1);
  const places = P.mul(P.view(fractions, [fractions.numel]), P.relu(P.sub(count, 1)));
  const values = valuesAt(
    sort(rows).values,
    skipsNan ? places : P.where(P.lt(count, length), length - 1, places),
    interpolation,
  );
  const shape = input.shape.flatMap((size, at) => (at !== (along ?? at) ? [size] : keepdim ? [1] : []));
  return cast(P.reshape(movedim(values, -1, 0), [...fractions.shape, ...shape]), input.dtype);
}

/**
 * The value that a fraction `q` of the elements lie below, along a dim or among all. A 1-D `q` adds a first dim. Any NaN
 * gives NaN.
 *
 * @op
 */
export function quantile(
  input: Tensor,
  q: number | readonly number[] | Tensor,
  dim?: Int,
  keepdim = false,
  interpolation: "linear" | "lower" | "higher" | "midpoint" | "nearest" = "linear",
): Tensor {
  return quantileOf(input, q, dim, keepdim, interpolation, false);
}

/**
 * The `quantile` of the elements that are not NaN.
 *
 * @op
 */
export function nanquantile(
  input: Tensor,
  q: number | readonly number[] | Tensor,
  dim?: Int,
  keepdim = false,
  interpolation: "linear" | "lower" | "higher" | "midpoint" | "nearest" = "linear",
): Tensor {
  return quantileOf(input, q, dim, keepdim, interpolation, true);
}
