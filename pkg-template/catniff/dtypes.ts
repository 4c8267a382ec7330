// catniff's nine dtypes, and its promotion by rank.
import { named } from "../errors.js";
import { promoteAll } from "../ops/dims.js";
import { type DType, dtypeInfo } from "../tensor/dtypes.js";
import type { Tensor as MargayTensor } from "../tensor/tensor.js";

export type dtype = "float64" | "float32" | "float16" | "int32" | "int16" | "int8" | "uint32" | "uint16" | "uint8";

export type MemoryBuffer =
  Float64Array | Float32Array | Int32Array | Int16Array | Int8Array | Uint32Array | Uint16Array | Uint8Array;

export interface TypedArrayConstructor {
  new (source: number | ArrayLike<number> | Iterable<number> | ArrayBufferLike): MemoryBuffer;
  new (buffer: ArrayBufferLike, byteOffset: number, length?: number): MemoryBuffer;
  from(source: ArrayLike<number> | Iterable<number>): MemoryBuffer;
  of(...items: number[]): MemoryBuffer;
  readonly BYTES_PER_ELEMENT: number;
}

/** @internal */
export const { Float16Array: HalfArray } = globalThis as { Float16Array?: TypedArrayConstructor };

/** The array that `value` is for each dtype. Without `Float16Array`, halves are shown in a `Float32Array`. */
export const TypedArray = {
  float64: Float64Array,
  float32: Float32Array,
  float16: HalfArray ?? Float32Array,
  int32: Int32Array,
  int16: Int16Array,
  int8: Int8Array,
  uint32: Uint32Array,
  uint16: Uint16Array,
  uint8: Uint8Array,
} as Record<dtype, TypedArrayConstructor>;

/** Each dtype's rank. Two tensors give the dtype of the higher rank. */
export const dtypeHiearchy: Record<dtype, number> = {
  float64: 8,
  float32: 7,
  float16: 6,
  int32: 5,
  int16: 4,
  int8: 3,
  uint32: 2,
  uint16: 1,
  uint8: 0,
};

const isRanked = (name: DType): name is dtype => typeof name === "string" && Object.hasOwn(dtypeHiearchy, name);

/** @internal By rank, or as in PyTorch where catniff lacks one of the two. */
export function resultDType(a: DType, b: DType): DType {
  if (!isRanked(a) || !isRanked(b))
    return named("getResultDtype", () => promoteAll([dtypeInfo(a).name, dtypeInfo(b).name]));
  return dtypeHiearchy[a] >= dtypeHiearchy[b] ? a : b;
}

/** @internal The dtype in which some tensors meet. Beside a dtype that catniff lacks, 0-d ones count as in PyTorch. */
export function commonDType(tensors: readonly MargayTensor[]): DType {
  const dtypesOf = (some: readonly MargayTensor[]): DType[] => some.map(({ dtype }) => dtype);
  const all = dtypesOf(tensors);
  if (all.every(isRanked)) return (all as DType[]).reduce(resultDType);
  const [overall, dimensioned] = [promoteAll(all), dtypesOf(tensors.filter(({ ndim }) => ndim > 0))];
  const preferred = dimensioned.length === 0 ? overall : promoteAll(dimensioned);
  return dtypeInfo(overall).category > dtypeInfo(preferred).category ? overall : preferred;
}
