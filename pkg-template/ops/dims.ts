// Helpers for the dims and shapes that composite ops take.

import { DTypeError, IndexError, ShapeError, showShape, ValueError } from "../errors.js";
import { promoteTypes } from "../generated/margay.js";
import { complexOf } from "../tensor/complex.js";
import { getDefaultDtype } from "../tensor/default-dtype.js";
import { DTYPE_INFOS, type DType, dtypeInfo } from "../tensor/dtypes.js";
import type { Tensor } from "../tensor/tensor.js";
import type { Dims, TensorTuple, ValuesAndIndices } from "../types.js";

/** A dim that may count from the end, as an index. A 0-d tensor accepts 0 and -1. */
export function wrapDim(dim: number, rank: number): number {
  const count = Math.max(rank, 1);
  if (dim < -count || dim >= count) throw new IndexError(`dim ${dim} is out of range [${-count}, ${count - 1}]`);
  return dim < 0 ? dim + count : dim;
}

/** The dims that a reduction covers: all of them for none and for an empty list, as in PyTorch. */
export function reducedDims(input: Tensor, dim: Dims | undefined): readonly number[] {
  if (typeof dim === "number") return [dim];
  return dim === undefined || dim.length === 0 ? input.shape.map((_, at) => at) : dim;
}

export const product = (sizes: readonly number[]): number => sizes.reduce((count, size) => count * size, 1);

/** A setting with one entry for each spatial dim, from one number or a list of one or of all. */
export function perDim(name: string, value: Dims, rank: number): readonly number[] {
  const values = typeof value === "number" ? [value] : value;
  if (values.length === rank) return values;
  if (values.length === 1) return new Array(rank).fill(values[0]);
  throw new ValueError(`${name} must be one number or ${rank}, not ${values.length}`);
}

/** The dtype that several promote to. */
export function promoteAll(dtypes: readonly DType[]): DType {
  return dtypes.reduce((a, b) => {
    if (a === b) return a;
    const [first, second] = [dtypeInfo(a), dtypeInfo(b)];
    const { name } = DTYPE_INFOS[promoteTypes((first.part ?? first).id, (second.part ?? second).id)];
    return (first.part ?? second.part) === null ? name : complexOf(name);
  });
}

export const isFloat = (input: Tensor): boolean => input._layout.info.isFloat;
export const isInexact = (input: Tensor): boolean => input._layout.info.isInexact;

export function requireFloat(input: Tensor): void {
  if (!isFloat(input)) throw new DTypeError(`expected a floating-point tensor, not ${input.dtype}`);
}

/** Results by position and by name. */
export function tuple<const Names extends readonly string[]>(
  names: Names,
  tensors: readonly Tensor[],
): TensorTuple<Names> {
  return Object.assign([...tensors], Object.fromEntries(names.map((name, at) => [name, tensors[at]]))) as never;
}

export function valuesAndIndices(values: Tensor, indices: Tensor): ValuesAndIndices {
  return Object.assign([values, indices] as [Tensor, Tensor], { values, indices });
}

/** The size of a dim; 1 for a 0-d tensor. */
export const sizeAlong = (input: Tensor, dim: number): number => input.shape[wrapDim(dim, input.ndim)] ?? 1;

/** Dims as indices. A repeated one is an error. */
export function distinctDims(dims: Dims, rank: number): number[] {
  const wrapped = [dims].flat().map((dim) => wrapDim(dim, rank));
  if (new Set(wrapped).size < wrapped.length)
    throw new ValueError(`a dim appears twice in ${showShape([dims].flat())}`);
  return wrapped;
}

/** A shape with the dims from `start` up to `end` replaced. */
export const spliced = (shape: readonly number[], start: number, end: number, sizes: readonly number[]): number[] => [
  ...shape.slice(0, start),
  ...sizes,
  ...shape.slice(end),
];

/** A shape of `rank` dims with `size` along `dim` and 1 elsewhere. */
export const shapeAlong = (rank: number, dim: number, size: number): number[] =>
  Array.from({ length: rank }, (_, at) => (at === dim ? size : 1));

/** The shape that several broadcast to. */
export function commonShape(shapes: readonly (readonly number[])[]): number[] {
  const common = new Array<number>(Math.max(0, ...shapes.map(({ length }) => length))).fill(1);
  for (const shape of shapes) {
    for (const [dim, size] of shape.entries()) {
      const at = common.length - shape.length + dim;
      if (common[at] === 1) common[at] = size;
      else if (size !== 1 && size !== common[at])
        throw new ShapeError(`cannot broadcast ${shapes.map(showShape).join(" with ")}`);
    }
  }
  return common;
}

export function requireRank(name: string, tensor: Tensor, least: number, most = least): Tensor {
  const { shape } = tensor;
  if (shape.length >= least && shape.length <= most) return tensor;
  const wanted = least === most ? least : most === Infinity ? `at least ${least}` : `${least} to ${most}`;
  throw new ShapeError(
    `${name} must have ${wanted} dim${least === 1 && (most === 1 || most === Infinity) ? "" : "s"}, but is ${showShape(shape)}`,
  );
}

export function requireSameDType(a: Tensor, b: Tensor): void {
  if (a.dtype !== b.dtype) throw new DTypeError(`dtypes ${a.dtype} and ${b.dtype} differ; cast one of them`);
}

/** The dtype in which the steps of a floating-point composite lose nothing that its result would keep. */
export const workingDType = ({ dtype, _layout }: Tensor): DType =>
  dtype === "float64" || _layout.info.part !== null ? dtype : "float32";

/** The dtype of a floating-point function's result. */
export const floatDType = (input: Tensor): DType => (isInexact(input) ? input.dtype : getDefaultDtype());

export function requireInteger(name: string, input: Tensor): void {
  if (input._layout.info.category !== 1) throw new DTypeError(`${name} must have an integer dtype, not ${input.dtype}`);
}

export function requireMask(mask: Tensor): void {
  if (mask.dtype !== "bool") throw new DTypeError(`a mask must be bool, not ${mask.dtype}`);
}
