// Integrals, derivatives and interpolation of a function that is known at sample points.

import { DTypeError, ShapeError, showShape, ValueError } from "../errors.js";
import * as P from "../generated/primitives.js";
import { Tensor } from "../tensor/tensor.js";
import type { Dims, Int } from "../types.js";
import { isListOf, isNumber } from "./checks.js";
import { cast, contiguous } from "./convert.js";
import { full } from "./create.js";
import { distinctDims, floatDType, promoteAll, requireRank, shapeAlong, sizeAlong, wrapDim } from "./dims.js";
import { cat } from "./join.js";
import { requireAll } from "./require.js";
import { diff } from "./scan.js";
import { argsort } from "./sort.js";

const part = (x: Tensor, dim: number, start: number | undefined, end?: number): Tensor =>
  P.slice(x, dim, start, end, 1);

function asFloat(name: string, x: Tensor): Tensor {
  if (x.dtype === "bool") throw new DTypeError(`${name} must not be bool`);
  return cast(x, floatDType(x));
}

/** The area between each two neighbouring samples, and the dim along which they lie, counted from the end. */
function strips(y: Tensor, x: Tensor | undefined, dx: number | undefined, dim: number): [Tensor, number] {
  requireRank("y", y, 1, Infinity);
  if (x !== undefined && dx !== undefined) throw new ValueError("give either x or dx");
  const [along, heights] = [wrapDim(dim, y.ndim) - y.ndim, asFloat("y", y)];
  const middles = P.mul(P.add(part(heights, along, 0, -1), part(heights, along, 1)), 0.5);
  if (x === undefined) return [P.mul(middles, dx ?? 1), along];
  const points = x.ndim === 1 ? P.reshape(x, shapeAlong(-along, 0, x.numel)) : x;
  if (points.shape.at(along) !== y.shape.at(along))
    throw new ShapeError(
      `x ${showShape(x.shape)} must have a point for each sample of y ${showShape(y.shape)} along dim ${dim}`,
    );
  return [P.mul(middles, diff(points, 1, along)), along];
}

/**
 * The integral along a dim by the trapezoid rule, of samples at the points `x`, or `dx` apart, which is 1 by default.
 *
 * @op
 * @nomethod
 * @alias trapz
 */
export function trapezoid(y: Tensor, x?: Tensor, dx?: number, dim: Int = -1): Tensor {
  const [areas, along] = strips(y, x, dx, dim);
  return P.sum(areas, [along], false, undefined);
}

/**
 * `trapezoid` up to each sample after the first.
 *
 * @op
 * @nomethod
 */
export function cumulativeTrapezoid(y: Tensor, x?: Tensor, dx?: number, dim: Int = -1): Tensor {
  const [areas, along] = strips(y, x, dx, dim);
  return P.cumsum(areas, along, undefined);
}

/** The slope along one dim, from the parabola through each sample and its two neighbours. */
function slopeAlong(y: Tensor, dim: number, spacing: number | Tensor, edgeOrder: number): Tensor {
  const length = sizeAlong(y, dim);
  if (length <= edgeOrder)
    throw new ShapeError(`dim ${dim} of ${showShape(y.shape)} needs more than ${edgeOrder} samples`);
  const arePoints = spacing instanceof Tensor && spacing.ndim > 0;
  if (arePoints && (spacing.ndim > 1 || spacing.numel !== length))
    throw new ShapeError(
      `the spacing of dim ${dim} must have its ${length} coordinates, not ${showShape(spacing.shape)}`,
    );
  const even = (step: number | Tensor): Tensor => P.mul(full([length - 1], 1, y.dtype), step);
  const steps = P.reshape(arePoints ? diff(spacing) : even(spacing), shapeAlong(y.ndim, dim, length - 1));
  const slopes = P.div(diff(y, 1, dim), steps);
  const [before, after] = [part(steps, dim, 0, -1), part(steps, dim, 1)];
  const bends = P.div(diff(slopes, 1, dim), P.add(before, after));
  const inner = P.add(part(slopes, dim, 0, -1), P.mul(bends, before));
  const edge = (start: number, end: number | undefined, sign: number): Tensor => {
    const slope = part(slopes, dim, start, end);
    return edgeOrder === 1
      ? slope
      : P.addScaled(slope, P.mul(part(bends, dim, start, end), part(steps, dim, start, end)), sign);
  };
  return cat([edge(0, 1, -1), inner, edge(-1, undefined, 1)], dim);
}

/**
 * The slope of samples along each of some dims, or of all, by central differences. `spacing` is the distance between
 * samples, or for each dim that distance or a vector of coordinates. `edgeOrder` is 1 or 2: the accuracy at the ends.
 *
 * @op
 * @nomethod
 */
export function gradient(
  input: Tensor,
  spacing: number | readonly (number | Tensor)[] = 1,
  dim?: Dims,
  edgeOrder: Int = 1,
): Tensor[] {
  if (edgeOrder !== 1 && edgeOrder !== 2) throw new ValueError(`edgeOrder must be 1 or 2, not ${edgeOrder}`);
  const dims = dim === undefined ? [...input.shape.keys()] : distinctDims(dim, input.ndim);
  const spacings = typeof spacing === "number" ? dims.map(() => spacing) : spacing;
  if (
    !isListOf(spacings, (item: unknown) => isNumber(item) || item instanceof Tensor) ||
    spacings.length !== dims.length
  )
    throw new ValueError(
      `spacing must be a number, or a list of a number or a tensor for each of the ${dims.length} dims`,
    );
  const y = asFloat("input", input);
  return dims.map((along, at) => slopeAlong(y, along, spacings[at], edgeOrder));
}

/**
 * NumPy's `interp`: the value at each `x` of the straight lines through the points `xp`, which must not fall, and `fp`.
 * Outside them it is `left` or `right`, by default the nearest of `fp`. With a `period`, `xp` may be in any order.
 *
 * @op
 * @nomethod
 */
export function interp(x: Tensor, xp: Tensor, fp: Tensor, left?: number, right?: number, period?: number): Tensor {
  if (xp.ndim !== 1 || fp.ndim !== 1 || xp.numel !== fp.numel || xp.numel === 0)
    throw new ShapeError(
      `xp and fp must be vectors of one length above 0, not ${showShape(xp.shape)} and ${showShape(fp.shape)}`,
    );
  const dtype = promoteAll([x, xp, fp].map(floatDType));
  let [at, knots, values] = [x, xp, fp].map((tensor) => cast(tensor, dtype));
  if (period !== undefined) {
    const span = Math.abs(period);
    if (!(span > 0)) throw new ValueError(`period must not be ${period}`);
    [at, knots] = [P.remainder(at, span), P.remainder(knots, span)];
    const order = argsort(knots);
    const wrapped = (all: Tensor, shift: number): Tensor => {
      const sorted = P.indexSelect(all, order, 0);
      return cat([P.sub(part(sorted, 0, -1), shift), sorted, P.add(part(sorted, 0, 0, 1), shift)]);
    };
    [knots, values] = [wrapped(knots, span), wrapped(values, 0)];
  }
  requireAll(P.ge(diff(knots), 0), "xp must not fall, or hold NaN");
  const flat = P.reshape(at, [at.numel]);
  // Outside the points both neighbours are the same one.
  const next = P.searchSorted(contiguous(knots), flat, true);
  const [below, above] = [P.maximum(P.sub(next, 1), 0), P.minimum(next, knots.numel - 1)];
  const [x0, x1, y0, y1] = [knots, values].flatMap((all) => [
    P.indexSelect(all, below, 0),
    P.indexSelect(all, above, 0),
  ]);
  const isOutside = P.eq(below, above);
  const fraction = P.div(P.where(isOutside, 0, P.sub(flat, x0)), P.where(isOutside, 1, P.sub(x1, x0)));
  let result = P.lerp(y0, y1, fraction);
  if (left !== undefined) result = P.where(P.lt(flat, x0), left, result);
  if (right !== undefined) result = P.where(P.gt(flat, x1), right, result);
  return P.view(P.where(P.eq(flat, flat), result, Number.NaN), x.shape);
}
