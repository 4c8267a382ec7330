// Distances between all pairs of rows.

import { ShapeError, showShape, ValueError } from "../errors.js";
import * as P from "../generated/primitives.js";
import type { Tensor } from "../tensor/tensor.js";
import { square } from "./arithmetic.js";
import { isfinite } from "./compare.js";
import { cast, detach } from "./convert.js";
import { onesLike } from "./create.js";
import { commonShape, requireFloat, requireRank, requireSameDType, sizeAlong, workingDType } from "./dims.js";
import { gapNorms } from "./gaps.js";
import { cat } from "./join.js";
import { powFlatAtZero } from "./moments.js";
import { widestFloat } from "./random.js";

/** Up to this many coordinates, a pass over the result for each one costs little more than a matrix product. */
const FEW_COORDINATES = 16;

/** Squared distances as sums of squared differences, which cancel nothing. */
function squaresByCoordinate(a: Tensor, b: Tensor): Tensor {
  const gap = (at: number): Tensor => P.sub(P.unsqueeze(P.select(a, -1, at), -1), P.unsqueeze(P.select(b, -1, at), -2));
  let total = square(gap(0));
  for (let at = 1; at < sizeAlong(a, -1); at++) {
    const [next, last] = [gap(at), total];
    total = P.addScaled(last, next, next);
    for (const spent of [next, last]) spent.dispose();
  }
  return total;
}

/**
 * Squared distances as `|a|² + |b|² - 2 a·b`, in one matrix product. Those terms cancel for points that are close to each
 * other and far from the origin, so the origin is moved among the points, and the product is in the widest float.
 */
function squaresByProduct(a: Tensor, b: Tensor): Tensor {
  const points = cast(detach(b), widestFloat() === "float64" ? "float64" : b.dtype);
  const centre = P.mean(P.where(isfinite(points), points, 0), [-2], true, undefined);
  const [left, right] = [a, b].map((x) => P.sub(x, centre));
  const [leftSizes, rightSizes] = [left, right].map((x) => P.sum(square(x), [-1], true, undefined));
  const rows = cat([P.mul(left, -2), leftSizes, onesLike(leftSizes)], -1);
  const columns = cat([right, onesLike(rightSizes), rightSizes], -1);
  return P.relu(cast(P.matmul(rows, P.transpose(columns, -1, -2), undefined), a.dtype));
}

/**
 * The `p`-norm distance from each row of `x1` to each row of `x2`. Batch dims broadcast. When there are more than 25 rows,
 * or as `computeMode` says, Euclidean distances take a faster way. No way holds all the differences.
 *
 * @op
 */
export function cdist(
  x1: Tensor,
  x2: Tensor,
  p = 2,
  computeMode:
    | "use_mm_for_euclid_dist_if_necessary"
    | "use_mm_for_euclid_dist"
    | "donot_use_mm_for_euclid_dist" = "use_mm_for_euclid_dist_if_necessary",
): Tensor {
  requireRank("x1", x1, 2, Infinity);
  requireRank("x2", x2, 2, Infinity);
  requireFloat(x1);
  requireSameDType(x1, x2);
  if (!(p >= 0)) throw new ValueError(`p must not be negative, but is ${p}`);
  if (x1.shape.at(-1) !== x2.shape.at(-1))
    throw new ShapeError(`the rows of ${showShape(x1.shape)} and ${showShape(x2.shape)} differ in length`);
  commonShape([x1.shape.slice(0, -2), x2.shape.slice(0, -2)]);
  const [a, b] = [x1, x2].map((x) => cast(x, workingDType(x)));
  const many = Math.max(sizeAlong(a, -2), sizeAlong(b, -2)) > 25 && computeMode !== "donot_use_mm_for_euclid_dist";
  if (p === 2 && (many || computeMode === "use_mm_for_euclid_dist")) {
    const coordinates = sizeAlong(a, -1);
    const hasWiderFloat = a.dtype === "float32" && widestFloat() === "float64";
    const squares =
      !hasWiderFloat && coordinates > 0 && coordinates <= FEW_COORDINATES ? squaresByCoordinate : squaresByProduct;
    return cast(powFlatAtZero(squares(a, b), 0.5), x1.dtype);
  }
  const norms = gapNorms(P.unsqueeze(a, -2), P.unsqueeze(b, -3), a.numel * b.numel === 0 ? 1 : p);
  return cast(P.squeeze(norms, [-1]), x1.dtype);
}
