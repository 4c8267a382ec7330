// Padding and cropping at the ends of dims.
import { assign } from "../../autograd/call.js";
import { type Derivative, each, record, wrt } from "../../autograd/derivative.js";
import { withRecording } from "../../autograd/mode.js";
import { ShapeError, showShape, ValueError } from "../../errors.js";
import * as P from "../../generated/primitives.js";
import { clone } from "../../ops/convert.js";
import { full } from "../../ops/create.js";
import type { Tensor } from "../../tensor/tensor.js";
import type { Ints, Scalar } from "../../types.js";

interface Margin {
  readonly dim: number;
  readonly before: number;
  readonly after: number;
}

function marginsOf(input: Tensor, amounts: Ints): Margin[] {
  if (amounts.length % 2 !== 0) throw new ValueError(`pad ${showShape(amounts)} must be pairs of before and after`);
  if (amounts.length > 2 * input.ndim) {
    throw new ShapeError(`pad ${showShape(amounts)} has more pairs than ${showShape(input.shape)} has dims`);
  }
  return Array.from({ length: amounts.length / 2 }, (_, pair) => ({
    dim: input.ndim - 1 - pair,
    before: amounts[2 * pair],
    after: amounts[2 * pair + 1],
  })).filter(({ before, after }) => before !== 0 || after !== 0);
}

/** The view without what negative amounts take off. */
function cropped(input: Tensor, { dim, before, after }: Margin): Tensor {
  const [start, end] = [Math.max(-before, 0), input.shape[dim] + Math.min(after, 0)];
  if (start > end) throw new ShapeError(`cannot pad dim ${dim} of ${showShape(input.shape)} by ${before} and ${after}`);
  return P.slice(input, dim, start, end, 1);
}

const CONSTANT_PAD: Derivative<Ints> = each(
  wrt("", (g, { attributes }) =>
    constantPad(
      g,
      attributes.map((amount) => -amount),
    ),
  ),
);

/** `pad` in its constant mode. */
export function constantPad(input: Tensor, amounts: Ints, value: Scalar = 0): Tensor {
  const margins = marginsOf(input, amounts);
  const result = withRecording(false, () => {
    const [source, shape] = [margins.reduce(cropped, input), [...input.shape]];
    if (margins.every(({ before, after }) => before <= 0 && after <= 0)) return clone(source);
    for (const { dim, before, after } of margins) shape[dim] += before + after;
    const padded = full(shape, value, input.dtype);
    const inside = margins.map(({ dim, before, after }) => ({ dim, before: -before, after: -after }));
    assign(inside.reduce(cropped, padded), source);
    return padded;
  });
  return record("constantPad", CONSTANT_PAD, [input], amounts, result);
}

function repeatEnds(input: Tensor, margin: Margin, mode: "reflect" | "replicate" | "circular"): Tensor {
  const { dim, before, after } = margin;
  const source = mode === "circular" ? cropped(input, margin) : input;
  const [size, length] = [source.shape[dim], input.shape[dim] + before + after];
  const most = mode === "reflect" ? size - 1 : mode === "circular" || size === 0 ? size : Infinity;
  if (Math.max(before, after) > most || length < 0) {
    throw new ShapeError(
      `dim ${dim} of ${showShape(input.shape)} is too short to pad by ${before} and ${after} in mode "${mode}"`,
    );
  }
  if (size === 0) return clone(source);
  const at = P.arange(mode === "circular" ? -Math.max(before, 0) : -before, 1, length, "int32");
  if (mode === "circular") return P.indexSelect(source, P.remainder(at, size), dim);
  const last = size - 1;
  const index = mode === "reflect" ? P.sub(last, P.abs(P.sub(last, P.abs(at)))) : P.clamp(at, 0, last);
  return P.indexSelect(source, index, dim);
}

/**
 * Extends dims at both ends. `pad` has a pair of before and after for each, last dim first; a negative amount crops.
 *
 * The new elements are `value`, the mirror image without the edge, the edge repeated, or those from the other end.
 *
 * @op nn.functional
 */
export function pad(
  input: Tensor,
  pad_: Ints,
  mode: "constant" | "reflect" | "replicate" | "circular" = "constant",
  value: Scalar = 0,
): Tensor {
  if (mode === "constant") return constantPad(input, pad_, value);
  if (Number(value) !== 0) throw new ValueError(`mode "${mode}" takes no value`);
  const margins = marginsOf(input, pad_);
  return margins.length === 0 ? clone(input) : margins.reduce((x, margin) => repeatEnds(x, margin, mode), input);
}
