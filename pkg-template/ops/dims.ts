// Helpers for the dims and shapes that composite ops take.
import { DTypeError, IndexError, ValueError } from "../errors.js";
import { promoteTypes } from "../generated/margay.js";
import { DTYPE_INFOS, type DType, dtypeInfo } from "../tensor/dtypes.js";
import type { Tensor } from "../tensor/tensor.js";
import type { Dims, ValuesAndIndices } from "../types.js";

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
  return dtypes.reduce((a, b) => (a === b ? a : DTYPE_INFOS[promoteTypes(dtypeInfo(a).id, dtypeInfo(b).id)].name));
}

export const isFloat = (input: Tensor): boolean => input._layout.info.isFloat;

export function requireFloat(input: Tensor): void {
  if (!isFloat(input)) throw new DTypeError(`expected a floating-point tensor, not ${input.dtype}`);
}

export function valuesAndIndices(values: Tensor, indices: Tensor): ValuesAndIndices {
  return Object.assign([values, indices] as [Tensor, Tensor], { values, indices });
}
