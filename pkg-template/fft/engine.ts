// The one routine behind every Fourier transform, and its three kernels along the last dim.

import { conj, real } from "../complex/ops.js";
import { DTypeError, ShapeError, showShape, ValueError } from "../errors.js";
import * as P from "../generated/primitives.js";
import { kernel } from "../linalg/module.js";
import { recordOne } from "../linalg/record.js";
import { columnsOf, requirePrecise } from "../linalg/shared.js";
import { cast, clone } from "../ops/convert.js";
import { zeros } from "../ops/create.js";
import { distinctDims, product, spliced } from "../ops/dims.js";
import { cat } from "../ops/join.js";
import { complexOf, isComplexTensor } from "../tensor/complex.js";
import { getDefaultDtype } from "../tensor/default-dtype.js";
import type { Tensor } from "../tensor/tensor.js";
import type { FftNorm, Ints } from "../types.js";

const halfOf = (length: number): number => Math.floor(length / 2) + 1;

const FFT = kernel("fft", ([x], length: number, inverse: boolean, scale: number) => ({
  batch: x.slice(0, -1),
  values: [length, inverse, scale],
  results: [[0, [length], "complex"]],
  whole: true,
}));
const RFFT = kernel("rfft", ([x], length: number, terms: number, scale: number) => ({
  batch: x.slice(0, -1),
  values: [length, terms, scale],
  results: [[1, [terms], "complex"]],
  whole: true,
}));
const IRFFT = kernel("irfft", ([x], length: number, scale: number) => ({
  batch: x.slice(0, -1),
  values: [length, scale],
  results: [[1, [length], "real"]],
  whole: true,
}));

/** Cuts a dim to a size, or pads its end with zeros. */
function resized(x: Tensor, dim: number, size: number): Tensor {
  const missing = size - x.shape[dim];
  if (missing > 0) return cat([x, zeros(spliced(x.shape, dim, dim + 1, [missing]), x.dtype)], dim);
  return missing === 0 ? x : P.slice(x, dim, 0, size, 1);
}

function complexRows(x: Tensor, inverse: boolean, scale: number): Tensor {
  if (!isComplexTensor(x)) {
    const spectra = fromRealRows(x, columnsOf(x), scale);
    return inverse ? conj(spectra) : spectra;
  }
  const [result] = FFT([x], columnsOf(x), inverse, scale);
  return recordOne("FftC2C", [x], result, [], (g) => [complexRows(g, !inverse, scale)]);
}

/** The first `terms` of each real row's transform: half of them, or all. */
function fromRealRows(x: Tensor, terms: number, scale: number): Tensor {
  const length = columnsOf(x);
  return recordOne("FftR2C", [x], RFFT([x], length, terms, scale)[0], [], (g) => [
    real(complexRows(resized(g, g.ndim - 1, length), true, scale)),
  ]);
}

function toRealRows(x: Tensor, length: number, scale: number): Tensor {
  return recordOne("FftC2R", [x], IRFFT([x], length, scale)[0], [], (g) => {
    // Every term but the first, and the last of an even length, also stands for its mirror image.
    const terms = P.arange(0, 2, halfOf(length), "int64");
    const isMirrored = P.logicalAnd(P.gt(terms, 0), P.lt(terms, length));
    return [P.mul(fromRealRows(g, halfOf(length), scale), P.where(isMirrored, 2, 1))];
  });
}

/** Complex to complex; real to the first half of the last dim; and back. */
export type Kind = "c2c" | "r2c" | "c2r";

/** The transform over `dim`, or else over as many last dims as `sizes` has, or else over all. A size of −1 is the default. */
export function transform(
  kind: Kind,
  inverse: boolean,
  input: Tensor,
  sizes?: Ints,
  dim?: Ints,
  norm: FftNorm = "backward",
): Tensor {
  let x = input._layout.info.isInexact ? input : cast(input, getDefaultDtype());
  requirePrecise(x);
  if (kind === "r2c" && isComplexTensor(input)) throw new DTypeError(`expected a real tensor, not ${input.dtype}`);
  const count = (dim ?? sizes ?? x.shape).length;
  if (count > x.ndim || (count === 0 && kind !== "c2c"))
    throw new ShapeError(`cannot transform ${count} dims of ${showShape(x.shape)}`);
  if (sizes !== undefined && sizes.length !== count)
    throw new ValueError(`s has ${sizes.length} sizes, but there are ${count} dims`);
  const dims = distinctDims(dim ?? Array.from({ length: count }, (_, at) => at - count), x.ndim);
  const last = dims[count - 1];
  const isHalf = (along: number): boolean => kind === "c2r" && along === last;
  const lengths = dims.map((along, at) => {
    const given = sizes?.[at] ?? -1;
    const length = given !== -1 ? given : isHalf(along) ? 2 * (x.shape[along] - 1) : x.shape[along];
    if (length < 1)
      throw new ShapeError(`cannot transform ${length} points along dim ${along} of ${showShape(x.shape)}`);
    return length;
  });
  if (count === 0) return clone(cast(x, complexOf(x.dtype)));
  for (const [at, along] of dims.entries()) x = resized(x, along, isHalf(along) ? halfOf(lengths[at]) : lengths[at]);

  const scale = product(lengths) ** (norm === "ortho" ? -0.5 : (norm === "backward") === inverse ? -1 : 0);
  const along = (y: Tensor, at: number, rows: (y: Tensor) => Tensor): Tensor =>
    at === y.ndim - 1 ? rows(y) : P.transpose(rows(P.transpose(y, at, -1)), at, -1);
  const others = (y: Tensor, backwards: boolean): Tensor =>
    dims.slice(0, -1).reduce((z, at) => along(z, at, (rows) => complexRows(rows, backwards, 1)), y);
  if (kind === "c2c")
    return others(
      along(x, last, (rows) => complexRows(rows, inverse, scale)),
      inverse,
    );
  // The real kernels go one way each, and the other way is the conjugate.
  if (kind === "r2c") {
    const spectra = others(
      along(x, last, (rows) => fromRealRows(rows, halfOf(lengths[count - 1]), scale)),
      false,
    );
    return inverse ? conj(spectra) : spectra;
  }
  const spectra = cast(inverse ? x : conj(x), complexOf(x.dtype));
  return along(others(spectra, true), last, (rows) => toRealRows(rows, lengths[count - 1], scale));
}
