import { DTypeError, showValue, ValueError } from "../errors.js";
import { DTYPES, type DType } from "../generated/dtypes.js";

export type { DType };

/** A TypedArray whose elements are numbers. TypeScript cannot call `reduce` on the bare union. */
export type NumberArray = {
  reduce(fn: (total: number, value: number, index: number) => number, initial?: number): number;
} & (Int8Array | Int16Array | Int32Array | Uint8Array | Uint16Array | Uint32Array | Float32Array | Float64Array);

export type TypedArray = NumberArray | BigInt64Array | BigUint64Array;

export interface ArrayClass {
  new (length: number): TypedArray;
  new (buffer: ArrayBufferLike, byteOffset: number, length: number): TypedArray;
  readonly BYTES_PER_ELEMENT: number;
}

export interface DTypeInfo {
  readonly id: number;
  readonly name: DType;
  /** What one element takes in storage, with its share of a block's scales. */
  readonly bits: number;
  /** The elements that can only be stored together: more than 1 for a quantised dtype. */
  readonly blockSize: number;
  readonly kind: "bool" | "int" | "uint" | "float" | "complex";
  readonly isFloat: boolean;
  /** Whether it is a float or complex, and so can have a gradient. */
  readonly isInexact: boolean;
  /** For a complex dtype, that of its real and imaginary parts, in which its storage is counted. */
  readonly part: DTypeInfo | null;
  /** From 0: bool, integers, floats, complex. A result may be written only into its own category or a higher. */
  readonly category: number;
  /** The array that holds the storage. */
  readonly Array: ArrayClass;
  /** Whether that array's numbers are the elements, and not their raw bits. */
  readonly isNative: boolean;
}

const NATIVE: Partial<Record<DType, ArrayClass>> = {
  int8: Int8Array,
  int16: Int16Array,
  int32: Int32Array,
  int64: BigInt64Array,
  uint8: Uint8Array,
  uint16: Uint16Array,
  uint32: Uint32Array,
  uint64: BigUint64Array,
  float32: Float32Array,
  float64: Float64Array,
  bool: Uint8Array,
};

/** @internal By id. */
export const DTYPE_INFOS: readonly DTypeInfo[] = DTYPES.map(([name, bits, kind, blockSize], id) => ({
  id,
  name,
  bits,
  blockSize,
  kind,
  isFloat: kind === "float",
  isInexact: kind === "float" || kind === "complex",
  part: null,
  category: kind === "bool" ? 0 : kind === "float" ? 2 : kind === "complex" ? 3 : 1,
  Array: NATIVE[name] ?? (bits === 16 ? Uint16Array : Uint8Array),
  isNative: name in NATIVE,
}));

const BY_NAME = new Map<unknown, DTypeInfo>(DTYPE_INFOS.map((info) => [info.name, info]));

for (const bits of [32, 64]) {
  const part = BY_NAME.get(`float${bits}`) as DTypeInfo;
  Object.assign(BY_NAME.get(`complex${2 * bits}`) as DTypeInfo, { part, Array: part.Array });
}

/** @internal What has to run before there is a complex tensor. */
export const firstUse: { ofComplex: (() => void) | undefined } = { ofComplex: undefined };

/** @internal */
export function dtypeInfo(name: unknown): DTypeInfo {
  const info = BY_NAME.get(name);
  if (info === undefined) throw new DTypeError(`there is no dtype ${showValue(name)}`);
  if (info.part !== null) firstUse.ofComplex?.();
  return info;
}

const BY_ARRAY_TAG = new Map<unknown, DType>([
  ...Object.entries(NATIVE)
    .filter(([name]) => name !== "bool")
    .map(([name, Class]) => [(Class as unknown as { name: string }).name, name] as [string, DType]),
  ["Uint8ClampedArray", "uint8"],
  ["Float16Array", "float16"],
]);

/** @internal Refuses an array whose buffer was transferred, or has shrunk past it. It looks empty. */
export function requireAttached(source: ArrayBufferView | ArrayBufferLike): void {
  try {
    if (source.byteLength > 0) return;
    // Each of these throws for such an array, or buffer.
    (ArrayBuffer.isView(source) ? (source as Uint8Array) : new Uint8Array(source)).at?.(0);
  } catch {
    throw new ValueError("the buffer has been detached, or has shrunk past its view");
  }
}

/** @internal The dtype that a TypedArray brings, from any realm; `undefined` for any other value. */
export function dtypeOfArray(value: unknown): DType | undefined {
  return ArrayBuffer.isView(value) ? BY_ARRAY_TAG.get((value as TypedArray)[Symbol.toStringTag]) : undefined;
}
