// From a script's data and options to storage and a layout.

import { ShapeError, showShape, showValue, ValueError } from "../errors.js";
import * as P from "../generated/primitives.js";
import { isListOf } from "../ops/checks.js";
import { cast } from "../ops/convert.js";
import { upload } from "../ops/from-data.js";
import { track } from "../runtime/scope.js";
import type { Storage } from "../runtime/storage.js";
import { type DType, type DTypeInfo, dtypeInfo, dtypeOfArray, requireAttached } from "../tensor/dtypes.js";
import { checkedLayout } from "../tensor/input.js";
import { Layout, reachOf } from "../tensor/layout.js";
import { handle, Tensor as MargayTensor, storageOf } from "../tensor/tensor.js";
import type { TensorData } from "../types.js";
import { getShape, isArrayLike } from "./arrays.js";
import { dtypeHiearchy, type MemoryBuffer, type TypedArrayConstructor } from "./dtypes.js";
import type { Other, TensorOptions, TensorValue } from "./types.js";
import { share } from "./value.js";

const isList = (value: unknown): boolean =>
  Array.isArray(value) || value instanceof MargayTensor || ArrayBuffer.isView(value);

/** The same data, with arrays in the place of any other array-likes. */
function asLists(value: Other): TensorData {
  let item: unknown = value;
  for (let depth = 0; Array.isArray(item) && depth < 64; depth++) item = item[0];
  if (isList(item) || !isArrayLike(item)) return value as TensorData;
  const copy = (part: TensorValue, depth: number): unknown =>
    depth > 0 && isArrayLike(part) ? Array.from(part, (inner) => copy(inner, depth - 1)) : part;
  return copy(value as TensorValue, getShape(value as TensorValue).length) as TensorData;
}

/** A cast as JavaScript's typed arrays do it: a float is cut, and wraps to fit an integer of up to 32 bits. */
export function castWrapping(input: MargayTensor, dtype: DType): MargayTensor {
  const wraps = input._layout.info.isFloat && /^u?int(8|16|32)$/.test(dtypeInfo(dtype).name);
  return cast(wraps ? P.cast(P.fmod(input, 2 ** 32), "int64") : input, dtype);
}

/** A tensor of some data, outside the graph. A typed array of that dtype is shared, and all else is copied. */
export function fromValue(value: Other, dtype: DType): MargayTensor {
  const [info, own] = [dtypeInfo(dtype), dtypeOfArray(value)];
  if (own !== undefined) requireAttached(value as MemoryBuffer);
  if (own === dtype && !(value instanceof Uint8ClampedArray)) {
    const array = value as MemoryBuffer;
    return track(handle(share(array), checkedLayout(info, [array.length]), 0));
  }
  // From floats to integers JavaScript's conversion wraps, which a cast does not promise.
  const wraps = own?.startsWith("float") && !info.isFloat && dtype in dtypeHiearchy;
  const data = wraps ? new (info.Array as unknown as TypedArrayConstructor)(value as MemoryBuffer) : asLists(value);
  return upload(data, { dtype }, true);
}

/** Refuses a layout that reaches outside a storage. */
export function requireWithin(storage: Storage, layout: Layout, offset: number): void {
  if (!Number.isInteger(offset)) throw new ValueError(`the offset must be a whole number, not ${showValue(offset)}`);
  const [first, last] = reachOf(layout, offset);
  if (layout.numel > 0 && (first < 0 || last >= storage.length)) {
    throw new ShapeError(
      `shape ${showShape(layout.shape)} with strides ${showShape(layout.strides)} and offset ${offset} does not fit ` +
        `${storage.length} elements`,
    );
  }
}

/** A layout from a user's shape and strides; row-major without the latter. */
export function layoutOf(info: DTypeInfo, shape: readonly number[], strides?: readonly number[]): Layout {
  const dense = checkedLayout(info, shape);
  if (strides === undefined) return dense;
  if (
    !Array.isArray(strides) ||
    strides.length !== shape.length ||
    !isListOf(strides, (step: number) => Number.isInteger(step) && (step | 0) === step)
  )
    throw new ShapeError(`shape ${showShape(shape)} needs a whole stride for each dim, not ${showValue(strides)}`);
  return new Layout(info, [...shape], [...strides]);
}

export function requireNumel({ numel, shape }: Layout, given: number): void {
  if (given !== numel) throw new ShapeError(`shape ${showShape(shape)} has ${numel} elements, not ${showValue(given)}`);
}

export function requireOptions(options: TensorOptions): void {
  if (typeof options !== "object" || options === null || Array.isArray(options))
    throw new ValueError(`the options must be an object, such as { shape, dtype }, not ${showValue(options)}`);
}

/** The view of a new, dense tensor that the options describe. */
export function arranged(dense: MargayTensor, { shape, strides, offset, numel }: TensorOptions): MargayTensor {
  if (strides === undefined && offset === undefined && numel === undefined)
    return shape === undefined ? dense : P.view(dense, shape);
  const layout = layoutOf(dense._layout.info, shape ?? dense.shape, strides);
  requireNumel(layout, numel ?? layout.numel);
  requireWithin(storageOf(dense), layout, offset ?? 0);
  return track(handle(storageOf(dense), layout, offset ?? 0));
}
