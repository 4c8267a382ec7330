// Resizing. Every mode but "area" works on one spatial dim after another.
import { ShapeError, showShape, ValueError } from "../../errors.js";
import * as P from "../../generated/primitives.js";
import { cast, clone } from "../../ops/convert.js";
import { zeros } from "../../ops/create.js";
import { workingDType } from "../../ops/dims.js";
import { cat } from "../../ops/join.js";
import type { Tensor } from "../../tensor/tensor.js";
import type { Dims, DType } from "../../types.js";
import { adaptiveAvgPool } from "./adaptive-pooling.js";
import { cubicFar, cubicNear, cubicWeights } from "./cubic.js";
import { blendBytes, cubicFilter, plainWindow, stretchedWindow, TRIANGLE, type Window } from "./resize-bytes.js";
import { alongDim, count, widened } from "./shared.js";

/** One dim's resizing. Positions are computed in the tensor's own precision, so that they round as PyTorch's do. */
interface Axis {
  readonly from: number;
  readonly to: number;
  /** How far the input moves for one step of the output. */
  readonly step: number;
  readonly alignCorners: boolean;
  readonly dtype: DType;
}

/** For each element of the output, a position in the input and its weight. */
type Tap = [position: Tensor, weight: Tensor];

const RANKS: Partial<Record<string, number>> = { linear: 1, bilinear: 2, bicubic: 2, trilinear: 3 };

/** The middle of each element of the output, measured from the input's edge. */
const centres = ({ to, step, dtype }: Axis): Tensor => P.mul(P.arange(0.5, 1, to, dtype), step);
const starts = ({ to, step, dtype }: Axis): Tensor => P.mul(count(to, dtype), step);
const sources = (axis: Axis): Tensor => (axis.alignCorners ? starts(axis) : P.sub(centres(axis), 0.5));

function linearTaps(axis: Axis): Tap[] {
  const source = P.clamp(sources(axis), 0, Infinity);
  const [low, fraction] = [P.floor(source), P.frac(source)];
  return [
    [low, P.sub(1, fraction)],
    [P.add(low, 1), fraction],
  ];
}

function cubicTaps(axis: Axis): Tap[] {
  const source = sources(axis);
  const low = P.floor(source);
  return cubicWeights(P.sub(source, low)).map((weight, at) => [P.add(low, at - 1), weight]);
}

/**
 * The kernel is stretched to the output's spacing, and its weights inside the input are scaled to sum to 1. Windows differ
 * in length, and a weight of zero would not hide a NaN, so the spare taps point just past the input, at a zero.
 */
function antialiasedTaps(axis: Axis, cubic: boolean): Tap[] {
  const stretch = Math.max(axis.step, 1);
  const [reach, centre] = [(cubic ? 2 : 1) * stretch, centres(axis)];
  const first = P.clamp(P.floor(P.add(centre, 0.5 - reach)), 0, Infinity);
  const taps = Math.min(2 * Math.ceil(reach) + 1, axis.from);
  const positions = P.add(P.unsqueeze(count(taps, axis.dtype), 1), first);
  const x = P.abs(P.div(P.sub(P.add(positions, 0.5), centre), stretch));
  const kernel = cubic
    ? P.where(P.lt(x, 1), cubicNear(x, -0.5), cubicFar(P.clamp(x, 1, 2), -0.5))
    : P.relu(P.sub(1, x));
  const inside = P.where(P.lt(positions, axis.from), kernel, 0);
  const weights = P.div(inside, P.sum(inside, [0], true, undefined));
  const end = P.clamp(P.floor(P.add(centre, 0.5 + reach)), 0, axis.from);
  const picked = P.where(P.lt(positions, end), positions, axis.from);
  return Array.from({ length: taps }, (_, tap) => [P.select(picked, 0, tap), P.select(weights, 0, tap)]);
}

const pick = (input: Tensor, dim: number, position: Tensor): Tensor =>
  P.indexSelect(input, P.clamp(P.cast(position, "int32"), 0, input.shape[dim] - 1), dim);

function blend(input: Tensor, dim: number, taps: Tap[]): Tensor {
  const [first, ...others] = taps.map(([position, weight]): Tap => [position, alongDim(weight, dim, input.ndim)]);
  let total = P.mul(pick(input, dim, first[0]), first[1]);
  for (const [position, weight] of others) total = P.addScaled(total, pick(input, dim, position), weight);
  return total;
}

function byteWindows({ from, to, step, alignCorners }: Axis, cubic: boolean, antialias: boolean): Window[] {
  const filter = cubic ? cubicFilter(antialias ? -0.5 : -0.75) : TRIANGLE;
  return Array.from({ length: to }, (_, at) =>
    antialias
      ? stretchedWindow(filter, step * (at + 0.5), step, from)
      : plainWindow(filter, alignCorners ? step * at : step * (at + 0.5) - 0.5, from),
  );
}

function perSpatialDim(name: string, value: number | readonly number[], input: Tensor): readonly number[] {
  const rank = input.ndim - 2;
  if (typeof value === "number") return new Array(rank).fill(value);
  if (value.length === rank) return value;
  throw new ShapeError(
    `${name} ${showShape(value)} must have an entry for each spatial dim of ${showShape(input.shape)}`,
  );
}

function resized(input: Tensor, size: Dims | undefined, factors: readonly number[] | undefined): readonly number[] {
  if ((size === undefined) === (factors === undefined)) throw new ValueError("give one of size and scaleFactor");
  const spatial = input.shape.slice(2);
  const sizes =
    factors?.map((factor, dim) => Math.floor(spatial[dim] * factor)) ?? perSpatialDim("size", size as Dims, input);
  if (![...spatial, ...sizes].every((length) => Number.isInteger(length) && length > 0)) {
    throw new ShapeError(`cannot resize ${showShape(spatial)} to ${showShape(sizes)}: every size must be positive`);
  }
  return sizes;
}

/**
 * Resizes the one to three spatial dims of `[batch, channels, ...]` to `size`, or by `scaleFactor`.
 *
 * With `alignCorners` the centres of the corner elements stay in place, and without it their outer edges do.
 * `recomputeScaleFactor` samples by the ratio of the rounded sizes. `antialias` widens the filter when shrinking.
 * The "nearest" modes take any dtype; "bilinear" and "bicubic" take uint8 as well as floats.
 *
 * @op nn.functional
 */
export function interpolate(
  input: Tensor,
  size?: Dims,
  scaleFactor?: number | readonly number[],
  mode: "nearest" | "nearest-exact" | "linear" | "bilinear" | "bicubic" | "trilinear" | "area" = "nearest",
  alignCorners?: boolean,
  recomputeScaleFactor = false,
  antialias = false,
): Tensor {
  const [rank, wanted] = [input.ndim - 2, RANKS[mode]];
  if (rank < 1 || rank > 3 || rank !== (wanted ?? rank)) {
    throw new ShapeError(`mode "${mode}" needs ${wanted ? wanted + 2 : "3 to 5"} dims, not ${showShape(input.shape)}`);
  }
  if (alignCorners !== undefined && wanted === undefined) throw new ValueError(`mode "${mode}" has no alignCorners`);
  if (antialias && wanted !== 2) throw new ValueError('antialias needs mode "bilinear" or "bicubic"');
  if (recomputeScaleFactor && size !== undefined) throw new ValueError("recomputeScaleFactor does not go with size");
  const factors = scaleFactor === undefined ? undefined : perSpatialDim("scaleFactor", scaleFactor, input);
  const sizes = resized(input, size, factors);
  if (mode === "area") return adaptiveAvgPool(rank, input, sizes);

  const isBytes = input.dtype === "uint8" && wanted === 2;
  let result = wanted === undefined || isBytes ? input : widened(input);
  // The last dim goes first: picking along it is the slowest, and an upscaled tensor only grows.
  for (let dim = input.ndim - 1; dim >= 2; dim--) {
    const [from, to] = [input.shape[dim], sizes[dim - 2]];
    const ratio = factors === undefined || recomputeScaleFactor ? from / to : 1 / factors[dim - 2];
    const step = alignCorners ? (to > 1 ? (from - 1) / (to - 1) : 0) : ratio;
    const axis: Axis = { from, to, step, alignCorners: alignCorners === true, dtype: workingDType(input) };
    if (wanted === undefined) {
      result = pick(result, dim, cast(mode === "nearest" ? starts(axis) : centres(axis), "float32"));
    } else if (isBytes) {
      if (from !== to) result = blendBytes(result, dim, byteWindows(axis, mode === "bicubic", antialias));
    } else if (from !== to || (mode === "bicubic" && !antialias && step !== 1)) {
      const cubic = mode === "bicubic";
      result = blend(
        antialias ? cat([result, zeros(result.shape.with(dim, 1), result.dtype)], dim) : result,
        dim,
        antialias ? antialiasedTaps(axis, cubic) : cubic ? cubicTaps(axis) : linearTaps(axis),
      );
    }
  }
  return result === input ? clone(input) : cast(result, input.dtype);
}
