// Checks and converts a user's arguments, by the type that the op's parameter is declared with.

import { DTypeError, showValue, ValueError } from "../errors.js";
import { checkDevice } from "../runtime/placement.js";
import { type DTypeInfo, dtypeInfo } from "../tensor/dtypes.js";
import { MAX_NUMBERS } from "../tensor/output.js";
import { isInteger, rangeOf } from "../tensor/plain-numbers.js";
import { Tensor } from "../tensor/tensor.js";
import type { DType, TensorData } from "../types.js";
import { inspectNesting, upload } from "./from-data.js";
import { isList } from "./nested.js";
import { Stream } from "./stream.js";

/** Gives the value that the op gets, or `undefined` if it is not of the type. `others` are all the op's arguments. */
type Convert = (value: unknown, others: readonly unknown[]) => unknown;

export interface Check {
  readonly convert: Convert;
  readonly wanted: string;
}

const isScalar = (value: unknown): boolean =>
  typeof value === "number" || typeof value === "boolean" || typeof value === "bigint";

/** Stops at a hole or a ragged row, so that it visits no more items than a tensor can have. */
function leavesAre(
  value: unknown,
  test: (leaf: unknown) => boolean,
  shape = inspectNesting(value)[0],
  dim = 0,
): boolean {
  if (!Array.isArray(value)) return test(value);
  return value.length === shape[dim] && isListOf(value, (item) => leavesAre(item, test, shape, dim + 1));
}

/** A copy of a list's tensors would leave the graph, and is usually a mistake, such as a forgotten `.values`. */
function refuseTensorsIn(value: unknown): void {
  leavesAre(value, (leaf) => {
    if (!(leaf instanceof Tensor)) return true;
    const fields = Object.keys(value as unknown[]).slice((value as unknown[]).length);
    throw new ValueError(
      fields.length > 0
        ? `expected one tensor, but got several results of an op; pick one, such as .${fields[0]}`
        : "expected one tensor, but got a list that holds tensors; join them with stack or cat",
    );
  });
}

/** The dtype that sets the precision of plain data: that of the first tensor in the highest category. */
function leadingDType(others: readonly unknown[]): DTypeInfo | undefined {
  let leading: DTypeInfo | undefined;
  for (const other of others) {
    const info = other instanceof Tensor ? other._layout.info : undefined;
    if (info !== undefined && info.category > (leading?.category ?? 0)) leading = info;
  }
  return leading?.blockSize === 1 ? leading : undefined;
}

/** Numbers beside a tensor take its dtype, unless they are fractions beside integers, or whole numbers that need int64. */
function dtypeBeside(value: unknown, info: DTypeInfo | undefined): DType | undefined {
  if (info === undefined) return undefined;
  if (!isInteger(info)) return leavesAre(value, isNumber) ? info.name : undefined;
  if (!leavesAre(value, Number.isInteger)) return undefined;
  const [least, limit] = rangeOf(info);
  return leavesAre(value, (leaf) => (leaf as number) >= least && (leaf as number) < limit) ? info.name : "int64";
}

function toTensor(value: unknown, others: readonly unknown[]): Tensor | undefined {
  if (value instanceof Tensor) return value;
  if (!isList(value) && !isScalar(value)) return undefined;
  const dtype = dtypeBeside(value, leadingDType(others));
  if (dtype === undefined) refuseTensorsIn(value);
  return upload(value as TensorData, { dtype });
}

function toIndices(value: unknown): Tensor | undefined {
  if (value instanceof Tensor) return value;
  if (!isList(value) && !isScalar(value)) return undefined;
  if (leavesAre(value, Number.isInteger)) return upload(value as TensorData, { dtype: "int64" });
  refuseTensorsIn(value);
  return upload(value as TensorData);
}

/** PyTorch's names for a GPU are refused here, so that `to("cuda")` does not go on to try them as a dtype. */
function toDevice(value: unknown): unknown {
  if (value === "cpu" || value === "webgpu") return value;
  return typeof value === "string" && /^(cuda|mps|xpu|gpu)/.test(value) ? checkDevice(value) : undefined;
}

/** A copy, since a recorded op holds on to it. */
function toList(value: unknown, test: (item: unknown) => boolean): unknown[] | undefined {
  const list = isList(value) ? value : [value];
  const items: unknown[] = [];
  for (let at = 0; at < list.length; at++) {
    const item = Array.isArray(list) ? list[at] : Number(list[at]);
    if (!test(item)) return undefined;
    items.push(item);
  }
  return items;
}

/** The items of a user's iterable, or `undefined` for any other value. */
export function itemsOf(value: unknown): unknown[] | undefined {
  const isIterable = typeof value === "object" && value !== null && Symbol.iterator in value;
  return isIterable && !(value instanceof Tensor || ArrayBuffer.isView(value))
    ? [...bounded(value as Iterable<unknown>)]
    : undefined;
}

/** Refuses an array, or a row of one, that is too long to go through, which one with holes can be at no cost. */
export function bounded<T>(value: T, depth = 1): T {
  if (!Array.isArray(value)) return value;
  if (value.length > MAX_NUMBERS)
    throw new ValueError(`an array of ${value.length} items is past the limit of ${MAX_NUMBERS}`);
  if (depth > 0) for (const row of value) bounded(row, 0);
  return value;
}

/** Unlike `every`, it does not pass over holes. */
export const isListOf = (value: unknown, test: (item: never) => boolean): boolean =>
  Array.isArray(value) && value.findIndex((item) => !test(item as never)) < 0;

const when = (test: (value: unknown) => boolean, wanted: string): Check => ({
  convert: (value) => (test(value) ? value : undefined),
  wanted,
});
const ints: Check = { convert: (value) => toList(value, Number.isInteger), wanted: "an array of whole numbers" };
export const isNumber = (value: unknown): boolean => typeof value === "number";
const isTensor = (value: unknown): boolean => value instanceof Tensor;

const CHECKS: Record<string, Check> = {
  Tensor: { convert: toTensor, wanted: "a tensor" },
  Operand: {
    convert: (value, others) => (value instanceof Tensor || isScalar(value) ? value : toTensor(value, others)),
    wanted: "a tensor or a number",
  },
  TensorLike: when((value) => isTensor(value) || isScalar(value) || isList(value), "a tensor or numbers"),
  Indices: { convert: toIndices, wanted: "a tensor of indices" },
  "Tensor[]": { convert: (value) => toList(value, isTensor), wanted: "an array of tensors" },
  Scalar: when(isScalar, "a number"),
  number: when(isNumber, "a number"),
  "number[]": { convert: (value) => toList(value, isNumber), wanted: "an array of numbers" },
  Int: when(Number.isInteger, "a whole number"),
  Ints: ints,
  Sizes: ints,
  Dims: {
    convert: (value, others) => (Number.isInteger(value) ? value : ints.convert(value, others)),
    wanted: "a whole number or an array of them",
  },
  boolean: when((value) => typeof value === "boolean", "true or false"),
  string: when((value) => typeof value === "string", "a string"),
  Device: { convert: toDevice, wanted: '"cpu" or "webgpu"' },
  DType: { convert: (value) => (typeof value === "string" ? dtypeInfo(value).name : undefined), wanted: "a dtype" },
  Generator: when((value) => value instanceof Stream, "a Generator"),
  function: when((value) => typeof value === "function", "a function"),
  unchecked: { convert: (value) => bounded(value), wanted: "any value" },
};

/** The check for a union of the types above and of quoted strings. A value that needs no conversion is preferred. */
export function checkFor(type: string): Check {
  const names = type.split("|");
  const checks = names.map((name) => CHECKS[name] ?? when((value) => value === name.slice(1, -1), name));
  if (checks.length === 1) return checks[0];
  const lastly = (at: number): number =>
    Number(names[at] === "Tensor" || names[at] === "Indices" || names[at] === "DType");
  const ordered = [...checks.keys()].sort((a, b) => lastly(a) - lastly(b)).map((at) => checks[at]);
  const takesWhole = /Int|Dims/.test(type);
  return {
    convert(value, others) {
      // A fractional dim or count is a mistake, and not a 0-d tensor.
      if (takesWhole && typeof value === "number" && !Number.isInteger(value)) return undefined;
      for (const { convert } of ordered) {
        const converted = convert(value, others);
        if (converted !== undefined) return converted;
      }
      return undefined;
    },
    wanted: checks.map(({ wanted }) => wanted).join(" or "),
  };
}

export function refuseArgument(name: string, { wanted }: Check, value: unknown): never {
  const Class = wanted === CHECKS.DType.wanted ? DTypeError : ValueError;
  throw new Class(`${name} must be ${wanted}, not ${value instanceof Tensor ? "a tensor" : showValue(value)}`);
}
