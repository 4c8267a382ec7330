// A complex tensor is a layout over real storage that holds each real part before its imaginary part.
import { DTypeError, ShapeError, showShape, ValueError } from "../errors.js";
import { track } from "../runtime/scope.js";
import { type DType, type DTypeInfo, dtypeInfo } from "./dtypes.js";
import { internLayout, type Layout } from "./layout.js";
import { handle, storageOf, Tensor } from "./tensor.js";

export const isComplexTensor = (value: unknown): boolean => value instanceof Tensor && value._layout.info.part !== null;

/** The complex dtype that holds a dtype's values. */
export const complexOf = (dtype: DType): DType =>
  dtypeInfo(dtype === "float64" || dtype === "complex128" ? "complex128" : "complex64").name;

/** The dtype of a complex one's parts; any other as it is. */
export const realOf = (dtype: DType): DType => dtypeInfo(dtype).part?.name ?? dtype;

const words = new Int32Array(128);

function layoutOf(info: DTypeInfo, shape: readonly number[], strides: readonly number[]): Layout {
  words.set(shape);
  words.set(strides, 64);
  return internLayout(info, shape.length, words, 0, 64);
}

/** A complex layout as a real one with a last dim of 2. */
export function pairsLayout({ info, shape, strides }: Layout): Layout {
  if (shape.length >= 64) throw new ShapeError("a complex tensor has at most 63 dims");
  return layoutOf(info.part as DTypeInfo, [...shape, 2], [...strides.map((stride) => 2 * stride), 1]);
}

/** A view of a complex tensor as real pairs, outside the graph. */
export const pairsOf = (input: Tensor): Tensor =>
  track(handle(storageOf(input), pairsLayout(input._layout), 2 * input._offset));

/** Lends a function the pairs of a complex tensor, or any other tensor itself. */
export function withPairs<T>(input: Tensor, read: (real: Tensor) => T): T {
  if (input._layout.info.part === null) return read(input);
  const pairs = pairsOf(input);
  try {
    return read(pairs);
  } finally {
    pairs.dispose();
  }
}

/** The inverse of `pairsOf`. */
export function fromPairs(pairs: Tensor): Tensor {
  const { dtype, shape, strides, offset } = pairs;
  if (dtype !== "float32" && dtype !== "float64") throw new DTypeError(`expected float32 or float64, not ${dtype}`);
  if (shape.at(-1) !== 2) throw new ShapeError(`the last dim of ${showShape(shape)} must have size 2`);
  const outer = strides.slice(0, -1);
  const isOdd = (stride: number, dim: number): boolean => stride % 2 !== 0 && shape[dim] > 1;
  if (pairs.numel > 0 && (strides.at(-1) !== 1 || offset % 2 !== 0 || outer.some(isOdd))) {
    throw new ValueError(`strides ${showShape(strides)} and offset ${offset} split the pairs; clone the tensor first`);
  }
  const halved = outer.map((stride) => stride >> 1);
  return track(
    handle(storageOf(pairs), layoutOf(dtypeInfo(complexOf(dtype)), shape.slice(0, -1), halved), offset >> 1),
  );
}
