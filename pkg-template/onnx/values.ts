// What flows along the edges of a graph while it runs.
import * as m from "../index.js";

/** An element as `toFlatArray` gives it: a BigInt past 2⁵³, and 0 or 1 for a bool. */
export type Element = number | bigint;

/** The most elements of a `Small`. It is the most dims of a tensor, so that any shape fits. */
const MAX_SMALL = 64;
const SMALL_DTYPES = new Set<m.DType>(["int64", "int32", "bool", "float32", "float64", "float16", "bfloat16"]);

/**
 * A scalar or a short vector that is held as JavaScript numbers, such as a shape. Arithmetic on these runs no op of
 * margay, so it reads nothing back from a GPU and does not end a trace of `jit`.
 */
export class Small {
  readonly shape: readonly number[];

  constructor(
    readonly dtype: m.DType,
    readonly elements: readonly Element[],
    isScalar = false,
  ) {
    this.shape = isScalar ? [] : [elements.length];
  }

  static fits(dtype: m.DType, shape: readonly number[]): boolean {
    return shape.length <= 1 && (shape[0] ?? 0) <= MAX_SMALL && SMALL_DTYPES.has(dtype);
  }

  static of(tensor: m.Tensor): Small {
    return new Small(tensor.dtype, tensor.toFlatArray(), tensor.ndim === 0);
  }

  static scalar(dtype: m.DType, element: Element): Small {
    return new Small(dtype, [element], true);
  }

  get ndim(): number {
    return this.shape.length;
  }

  toTensor(device: m.Device): m.Tensor {
    return m.tensor(this.ndim === 0 ? this.elements[0] : this.elements, { dtype: this.dtype, device });
  }
}

/** ONNX's list of tensors. Its items are handles of its own, which are freed only when the run ends. */
export class Sequence {
  constructor(readonly items: readonly m.Tensor[]) {}
}

/** `null` is an optional that holds nothing. One that holds something is that thing itself. */
export type Datum = m.Tensor | Small | Sequence | null;

/** A second handle on a tensor's elements, so that either can be disposed without the other. */
export const alias = (tensor: m.Tensor): m.Tensor => tensor.expand(tensor.shape);

export function requireDense(datum: Datum | undefined): m.Tensor | Small {
  if (datum instanceof m.Tensor || datum instanceof Small) return datum;
  throw new m.ValueError(`expected a tensor, not ${datum instanceof Sequence ? "a sequence" : "an empty optional"}`);
}

/** The elements on the host, in row-major order. */
export function numbersOf(datum: Datum | undefined): number[] {
  const dense = requireDense(datum);
  return (dense instanceof Small ? dense.elements : dense.toFlatArray()).map(Number);
}

export function numberOf(datum: Datum | undefined): number {
  const numbers = numbersOf(datum);
  if (numbers.length !== 1) throw new m.ShapeError(`expected one number, not ${numbers.length}`);
  return numbers[0];
}

export const product = (sizes: readonly number[]): number => sizes.reduce((total, size) => total * size, 1);

export const isFloat = (dtype: m.DType): boolean => dtype.includes("float");
