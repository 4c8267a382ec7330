// Lists of the indices of samples. They are drawn and kept on the host, whatever the default device.

import { IndexError, showValue, ValueError } from "../../errors.js";
import { cast } from "../../ops/convert.js";
import { toBytes } from "../../ops/json.js";
import { randperm } from "../../ops/random.js";
import { val } from "../../ops/read.js";
import { type Stream, withGenerator } from "../../ops/stream.js";
import { onDevice } from "../../runtime/placement.js";
import { scoped } from "../../runtime/scope.js";
import { requireAttached } from "../../tensor/dtypes.js";
import { requirePlain } from "../../tensor/output.js";
import { Tensor } from "../../tensor/tensor.js";

/** Indices of samples. A tensor of them is read, so keep it on the CPU. */
export type IndexList = Tensor | Iterable<number>;

/** @internal */
export function checkedIndex(given: unknown, length: number): number {
  const index = typeof given === "bigint" ? Number(given) : given;
  if (Number.isInteger(index) && (index as number) >= 0 && (index as number) < length) return index as number;
  throw new IndexError(`${showValue(given)} is not the index of one of ${length} samples`);
}

/** @internal */
export function checkedIndices(indices: unknown, length: number): Int32Array {
  const list = indices instanceof Tensor ? val(indices) : indices;
  if (typeof list !== "object" || list === null || !(Symbol.iterator in list))
    throw new ValueError(`indices must be a list of whole numbers, not ${showValue(indices)}`);
  if (ArrayBuffer.isView(list)) requireAttached(list);
  const checked: number[] = [];
  for (const index of list as Iterable<unknown>) requirePlain(checked.push(checkedIndex(index, length)));
  return Int32Array.from(checked);
}

/** @internal The indices that `draw` makes, from a generator or else from the default stream. */
export const drawn = (generator: Stream | undefined, draw: () => Tensor): Int32Array =>
  onDevice("cpu", () => scoped(() => new Int32Array(toBytes(cast(withGenerator(generator, draw), "int32")).buffer)));

/** @internal */
export const permutation = (length: number, generator: Stream | undefined): Int32Array =>
  drawn(generator, () => randperm(length, "int32"));
