// Views, joins, padding and rows by index.
import { requiresGrad } from "../../autograd/graph.js";
import { ShapeError, showShape, showValue, ValueError } from "../../errors.js";
import * as P from "../../generated/primitives.js";
import { pad } from "../../nn/functional/padding.js";
import { index } from "../../ops/conveniences.js";
import { wrapDim } from "../../ops/dims.js";
import { cat, stack } from "../../ops/join.js";
import { chunk } from "../../ops/split.js";
import { flatten, slice, squeeze, t } from "../../ops/views.js";
import { uninitialised } from "../../tensor/input.js";
import { flatValues } from "../../tensor/output.js";
import { type Tensor as MargayTensor, storageOf } from "../../tensor/tensor.js";
import type { Dims, SliceRange } from "../../types.js";
import { apply, defineMethod, defineMethods } from "../apply.js";
import { whole } from "../creation.js";
import { promoted, toTensor } from "../operands.js";
import type { Tensor } from "../tensor.js";
import type { Other } from "../types.js";
import { largeArrayOf } from "../value.js";

type Shape = readonly number[];

interface Views {
  /** The same elements under another shape, of which one size may be -1. An error where that would take a copy. */
  view(shape: Shape): Tensor;
  /** As `view`, but it copies where it has to. */
  reshape(shape: Shape): Tensor;
  flatten(startDim?: number, endDim?: number): Tensor;
  transpose(dim1: number, dim2: number): Tensor;
  swapaxes(dim1: number, dim2: number): Tensor;
  swapdims(dim1: number, dim2: number): Tensor;
  t(): Tensor;
  permute(dims: Shape): Tensor;
  /** Drops some dims, which must have size 1, or else all that have. */
  squeeze(dims?: Dims): Tensor;
  unsqueeze(dim: number): Tensor;
  expand(shape: Shape): Tensor;
  unfold(dim: number, size: number, step: number): Tensor;
  /** One `[start, end, step]` for each leading dim, as in Python. Any entry may be left out. */
  slice(ranges: readonly (readonly (number | undefined)[] | undefined)[]): Tensor;
  /** Views along a dim, of equal size but for the last. */
  chunk(chunks: number, dim?: number): Tensor[];
}

interface Joins {
  /** This tensor, then one other, along a dim that they have. */
  cat(other: Other, dim?: number): Tensor;
  /** This tensor, then each of the others, along a new dim. */
  stack(others: readonly Other[], dim?: number): Tensor;
  /** Pairs of amounts to add before and after, from the last dim. A negative one crops. */
  pad(pad: Shape, mode?: string, value?: number): Tensor;
}

export interface ShapeMethods extends Views, Joins {
  /** Copies rows of dim 0. The indices may have any dtype, and negative ones count from the end. */
  index(indices: Other): Tensor;
  indexWithArray(indices: readonly number[]): Tensor;
}

/** A recorded op holds on to its list, so it gets a copy. */
const copied = (list: Shape): Shape => (Array.isArray(list) ? [...list] : list);

defineMethods<Views>(
  {
    view: (input, shape) => P.view(input, copied(shape)),
    reshape: (input, shape) => P.reshape(input, copied(shape)),
    flatten: (input, startDim = 0, endDim = -1) => flatten(input, whole("startDim", startDim), whole("endDim", endDim)),
    transpose: P.transpose,
    swapaxes: P.transpose,
    swapdims: P.transpose,
    t,
    permute: (input, dims) => P.permute(input, copied(dims)),
    squeeze(input, dims) {
      const wide = [dims ?? []].flat().find((dim) => (input.shape[wrapDim(dim, input.ndim)] ?? 1) !== 1);
      if (wide !== undefined) throw new ShapeError(`dim ${wide} of ${showShape(input.shape)} does not have size 1`);
      return squeeze(input, dims ?? undefined);
    },
    unsqueeze: P.unsqueeze,
    expand: (input, shape) => P.expand(input, copied(shape)),
    unfold: P.unfold,
    slice: (input, ranges) => slice(input, ranges as SliceRange[]),
    chunk: (input, chunks, dim = 0) => chunk(input, whole("chunks", chunks), dim),
  },
  "view",
);

const PAD_MODES = ["constant", "reflect", "replicate", "circular"] as const;

defineMethods<Joins>({
  cat: (input, other, dim = 0) => promoted([input, other], (...parts) => cat(parts, dim)),
  stack(input, others, dim = 0) {
    if (!Array.isArray(others)) throw new ValueError(`expected an array of operands, not ${showValue(others)}`);
    return promoted([input, ...(others as Other[])], (...parts) => stack(parts, dim));
  },
  pad(input, amounts, mode = "constant", value = 0) {
    const known = PAD_MODES.find((name) => name === mode);
    if (known === undefined) throw new ValueError(`there is no mode ${showValue(mode)}`);
    if (!Array.isArray(amounts)) throw new ValueError(`expected an array of amounts, not ${showValue(amounts)}`);
    return pad(input, amounts, known, value);
  },
});

/** A few rows of a large array of the user's, such as a batch of a data set, are read with no copy of all the others. */
function rowsAt(input: MargayTensor, indices: MargayTensor): MargayTensor {
  const [bytes, [count, ...rest]] = [largeArrayOf(input), input.shape];
  const isFew = bytes !== null && input._layout.contiguous && !requiresGrad(input) && 2 * indices.numel < count;
  const rows = isFew ? flatValues(indices) : [];
  if (!isFew || !rows.every((row) => Number.isInteger(row) && row >= -count && row < count))
    return index(input, indices);
  const [first, width] = [(input.offset * input._layout.info.bits) / 8, input._layout.bytes / count];
  const result = uninitialised([...indices.shape, ...rest], input.dtype);
  const target = storageOf(result).view();
  for (const [at, row] of rows.entries()) {
    const start = first + (row < 0 ? row + count : row) * width;
    target.set(bytes.subarray(start, start + width), at * width);
  }
  return result;
}

// The indices stay out of the op's inputs: they may be on another device, and they get no gradient.
for (const name of ["index", "indexWithArray"]) {
  defineMethod(name, function (indices: Other) {
    return apply(name, (input: MargayTensor) => rowsAt(input, toTensor(indices, "float64")), [this]);
  });
}
