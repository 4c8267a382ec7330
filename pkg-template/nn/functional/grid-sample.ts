// Reading an image or a volume at arbitrary points.
import { ShapeError, showShape, ValueError } from "../../errors.js";
import * as P from "../../generated/primitives.js";
import { cast } from "../../ops/convert.js";
import { product, requireSameDType } from "../../ops/dims.js";
import type { Tensor } from "../../tensor/tensor.js";
import { cubicWeights } from "./cubic.js";
import { widened } from "./shared.js";

type Mode = "bilinear" | "nearest" | "bicubic";
type PaddingMode = "zeros" | "border" | "reflection";

/** One neighbour of every point: where it is, its weight, and whether it lies in the input. */
interface Neighbour {
  readonly index: Tensor;
  readonly weight: Tensor;
  readonly inside: Tensor;
}

/** Folds a position into `[low, low + span]`, as mirrors at both ends would. */
function reflected(position: Tensor, low: number, span: number): Tensor {
  if (span === 0) return P.mul(position, 0);
  const phase = P.fmod(P.abs(P.sub(position, low)), 2 * span);
  return P.add(P.where(P.le(phase, span), phase, P.sub(2 * span, phase)), low);
}

/** Brings a position into the input, unless it is padded with zeros. A position at the border has no gradient. */
function confined(position: Tensor, size: number, paddingMode: PaddingMode, alignCorners: boolean): Tensor {
  if (paddingMode === "zeros") return position;
  const [low, span] = alignCorners ? [0, size - 1] : [-0.5, size];
  const x = paddingMode === "border" ? position : reflected(position, low, span);
  return P.where(P.gt(x, 0), P.where(P.lt(x, size - 1), x, size - 1), 0);
}

function neighboursAlong(
  coordinate: Tensor,
  size: number,
  mode: Mode,
  paddingMode: PaddingMode,
  alignCorners: boolean,
): Neighbour[] {
  const confine = (x: Tensor): Tensor => confined(x, size, paddingMode, alignCorners);
  const neighbour = (at: Tensor, weight: Tensor): Neighbour => {
    const inside = P.logicalAnd(P.ge(at, 0), P.lt(at, size));
    return { index: P.where(inside, P.cast(at, "int32"), 0), weight, inside };
  };
  const shifted = P.add(coordinate, 1);
  const position = alignCorners ? P.mul(shifted, (size - 1) / 2) : P.addScaled(-0.5, shifted, size / 2);
  if (mode === "bicubic") {
    const low = P.floor(position);
    return cubicWeights(P.sub(position, low)).map((weight, at) => neighbour(confine(P.add(low, at - 1)), weight));
  }
  const x = confine(position);
  // The weight is 1 throughout, but keeps the grid in the graph, where its gradient is 0.
  if (mode === "nearest") return [neighbour(P.round(x), P.where(true, 1, x))];
  const low = P.floor(x);
  const fraction = P.sub(x, low);
  return [neighbour(low, P.sub(1, fraction)), neighbour(P.add(low, 1), fraction)];
}

/**
 * Samples `[batch, channels, height, width]` at the `(x, y)` points of a grid `[batch, rows, columns, 2]`, or a volume
 * at `(x, y, z)` points. Coordinates run from -1 to 1: to the corner elements' centres with `alignCorners`, else to
 * their outer edges. `paddingMode` says what lies beyond. `"bicubic"` is for images alone.
 *
 * @op nn.functional
 */
export function gridSample(
  input: Tensor,
  grid: Tensor,
  mode: "bilinear" | "nearest" | "bicubic" = "bilinear",
  paddingMode: "zeros" | "border" | "reflection" = "zeros",
  alignCorners = false,
): Tensor {
  const [batch, channels, ...spatial] = input.shape;
  const rank = spatial.length;
  const fits = grid.ndim === input.ndim && grid.shape[0] === batch && grid.shape.at(-1) === rank;
  if (!fits || (rank !== 2 && rank !== 3) || spatial.includes(0)) {
    throw new ShapeError(
      `expected [N, C, H, W] with a grid [N, h, w, 2], or [N, C, D, H, W] with [N, d, h, w, 3], not ${showShape(input.shape)} with ${showShape(grid.shape)}`,
    );
  }
  requireSameDType(input, grid);
  if (mode === "bicubic" && rank === 3) throw new ValueError('mode "bicubic" does not take a volume');
  const sizes = grid.shape.slice(1, -1);
  const points = P.reshape(widened(grid), [batch, 1, product(sizes), rank]);
  const corners = spatial
    .map((size, dim) => neighboursAlong(P.select(points, 3, rank - 1 - dim), size, mode, paddingMode, alignCorners))
    .reduce((outer, inner, dim) =>
      outer.flatMap((a) =>
        inner.map((b) => ({
          index: P.addScaled(b.index, a.index, spatial[dim]),
          weight: P.mul(a.weight, b.weight),
          inside: P.logicalAnd(a.inside, b.inside),
        })),
      ),
    );
  const planes = P.reshape(widened(input), [batch, channels, product(spatial)]);
  const terms = corners.map(({ index, weight, inside }) => {
    const values = P.gather(planes, P.expand(index, [batch, channels, -1]), 2);
    return P.mul(P.where(inside, values, 0), weight);
  });
  const total = terms.reduce((a, b) => P.add(a, b));
  return cast(P.view(total, [batch, channels, ...sizes]), input.dtype);
}
