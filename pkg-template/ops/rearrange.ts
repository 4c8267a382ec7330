// Copies in which the elements are reversed, rotated or repeated.
import { type Derivative, each, record, wrt } from "../autograd/derivative.js";
import { withRecording } from "../autograd/mode.js";
import { ShapeError, showShape, ValueError } from "../errors.js";
import * as P from "../generated/primitives.js";
import { Tensor } from "../tensor/tensor.js";
import type { Indices, Int, Ints, Sizes } from "../types.js";
import { cast, clone } from "./convert.js";
import { ones, zeros } from "./create.js";
import { distinctDims, requireInteger, requireRank, spliced, wrapDim } from "./dims.js";
import { cat } from "./join.js";
import { item } from "./read.js";
import { split } from "./split.js";

const FLIP: Derivative<Ints> = each(wrt("", (g, { attributes }) => flip(g, attributes)));

/**
 * A copy with the order reversed along some dims.
 *
 * @op
 */
export function flip(input: Tensor, dims: Sizes): Tensor {
  const along = distinctDims(dims, input.ndim).filter(() => input.ndim > 0);
  const reverse = (view: Tensor, dim: number): Tensor => P.slice(view, dim, undefined, undefined, -1);
  const result = withRecording(false, () => clone(along.reduce(reverse, input)));
  return record("flip", FLIP, [input], along, result);
}

function rollAlong(input: Tensor, shift: number, dim: number): Tensor {
  const length = input.shape[wrapDim(dim, input.ndim)];
  const moved = length > 0 ? ((shift % length) + length) % length : 0;
  return cat(split(input, [length - moved, moved], dim).reverse(), dim);
}

/**
 * Shifts along dims; what leaves one end comes in at the other. Without dims, it shifts the flattened tensor.
 *
 * @op
 */
export function roll(input: Tensor, shifts: Ints, dims: Ints = []): Tensor {
  if (shifts.length !== Math.max(dims.length, 1))
    throw new ValueError(`the shifts ${showShape(shifts)} do not match the dims ${showShape(dims)}`);
  if (dims.length === 0) return P.view(rollAlong(P.reshape(input, [input.numel]), shifts[0], 0), input.shape);
  requireRank("input", input, 1, Infinity);
  return dims.reduce((rolled, dim, at) => rollAlong(rolled, shifts[at], dim), input);
}

/**
 * Turns by `k` right angles, from the first of two dims toward the second.
 *
 * @op
 */
export function rot90(input: Tensor, k: Int = 1, dims: Ints = [0, 1]): Tensor {
  requireRank("input", input, 2, Infinity);
  if (dims.length !== 2) throw new ValueError(`expected two dims, not ${showShape(dims)}`);
  const [[first, second], turns] = [distinctDims(dims, input.ndim), ((k % 4) + 4) % 4];
  return flip(
    turns % 2 === 0 ? input : P.transpose(input, first, second),
    [[], [first], [first, second], [second]][turns],
  );
}

/**
 * Copies of the whole tensor side by side: `repeats` says how many along each dim, and may add leading dims.
 *
 * @op method
 */
export function repeat(input: Tensor, repeats: Sizes): Tensor {
  if (repeats.length < input.ndim || repeats.some((size) => size < 0))
    throw new ShapeError(
      `${showShape(repeats)} must give a count, not negative, for each dim of ${showShape(input.shape)}`,
    );
  const shape = repeats.map((_, dim) => input.shape[dim - repeats.length + input.ndim] ?? 1);
  const spaced = (count: (dim: number) => number): number[] =>
    shape.flatMap((size, dim) => (repeats[dim] === 1 ? [size] : [count(dim), size]));
  const copies = P.expand(
    P.view(
      input,
      spaced(() => 1),
    ),
    spaced((dim) => repeats[dim]),
  );
  return P.view(
    clone(copies),
    shape.map((size, dim) => size * repeats[dim]),
  );
}

/**
 * As `repeat`, but leading dims that `dims` leaves out are kept as they are.
 *
 * @op
 */
export function tile(input: Tensor, dims: Sizes): Tensor {
  return repeat(input, [...new Array<number>(Math.max(input.ndim - dims.length, 0)).fill(1), ...dims]);
}

/** Each index of the vector `counts`, as many times as it says. */
function repeatedIndices(counts: Tensor): Tensor {
  if (counts.numel === 0) return P.arange(0, 1, 0, "int64");
  const least = item(P.amin(counts, [0], false));
  if (least < 0) throw new ValueError(`repeats must not be negative, but one is ${least}`);
  // Each count is held to just past the limit on sizes, so that the total cannot wrap.
  const total = Number(item(P.sum(P.minimum(P.cast(counts, "int64"), 2 ** 31), [0], false, "int64")));
  // The index at a place is the number of runs that have ended by then.
  const ends = P.indexAdd(zeros([total + 1], "int32"), P.cumsum(counts, 0, "int64"), ones(counts.shape, "int32"), 0);
  return P.cumsum(P.slice(ends, 0, 0, total, 1), 0, "int64");
}

/**
 * Repeats each element along a dim, or each of the flattened tensor, by one count or by a count for each. Without
 * `repeats`, it takes the input as the counts, and repeats their indices.
 *
 * @op
 */
export function repeatInterleave(input: Tensor, repeats?: Int | Indices, dim?: Int, outputSize?: Int): Tensor {
  const counts = repeats ?? input;
  if (counts instanceof Tensor) {
    requireInteger("repeats", counts);
    requireRank("repeats", counts, 0, 1);
  } else if (counts < 0) throw new ValueError(`repeats must not be negative, but is ${counts}`);
  const source = dim === undefined ? P.reshape(input, [input.numel]) : input;
  requireRank("input", source, 1, Infinity);
  const along = wrapDim(dim ?? 0, source.ndim);
  const length = source.shape[along];
  const resized = (...sizes: number[]): number[] => spliced(source.shape, along, along + 1, sizes);
  let result: Tensor;
  if (counts instanceof Tensor) {
    if (counts.numel !== 1 && counts.numel !== length)
      throw new ShapeError(`${counts.numel} repeats do not fit dim ${along} of ${showShape(source.shape)}`);
    const indices = repeatedIndices(P.expand(counts, [length]));
    result = repeats === undefined ? cast(indices, input.dtype) : P.indexSelect(source, indices, along);
  } else {
    result = P.view(clone(P.expand(P.unsqueeze(source, along + 1), resized(length, counts))), resized(length * counts));
  }
  if (outputSize !== undefined && outputSize !== result.shape[along])
    throw new ShapeError(`outputSize is ${outputSize}, but the repeats come to ${result.shape[along]}`);
  return result;
}
