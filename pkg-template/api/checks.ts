// Checks and converts a user's arguments, by the type that the op's parameter is declared with.
import { DTypeError, showValue, ValueError } from "../errors.js";
import { dtypeInfo } from "../tensor/dtypes.js";
import { inspectNesting, isList, upload } from "../tensor/input.js";
import { MAX_NUMBERS } from "../tensor/output.js";
import { Tensor } from "../tensor/tensor.js";
import type { TensorData } from "../types.js";

/** Gives the value that the op gets, or `undefined` if it is not of the type. `first` is the op's first argument. */
type Convert = (value: unknown, first: unknown) => unknown;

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

/** Nested numbers beside a tensor take its dtype where that loses nothing of their kind. */
function toTensor(value: unknown, first: unknown): Tensor | undefined {
  if (value instanceof Tensor) return value;
  if (!isList(value) && !isScalar(value)) return undefined;
  const kind = first instanceof Tensor && first._layout.info.blockSize === 1 ? first._layout.info.kind : "bool";
  const adopts =
    kind !== "bool" &&
    leavesAre(value, kind === "float" || kind === "complex" ? (leaf) => typeof leaf === "number" : Number.isInteger);
  return upload(value as TensorData, adopts ? { dtype: (first as Tensor).dtype } : {});
}

function toIndices(value: unknown): Tensor | undefined {
  if (value instanceof Tensor) return value;
  if (!isList(value) && !isScalar(value)) return undefined;
  return upload(value as TensorData, leavesAre(value, Number.isInteger) ? { dtype: "int64" } : {});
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
    convert: (value, first) => (value instanceof Tensor || isScalar(value) ? value : toTensor(value, first)),
    wanted: "a tensor or a number",
  },
  Indices: { convert: toIndices, wanted: "a tensor of indices" },
  "Tensor[]": { convert: (value) => toList(value, isTensor), wanted: "an array of tensors" },
  Scalar: when(isScalar, "a number"),
  number: when(isNumber, "a number"),
  "number[]": { convert: (value) => toList(value, isNumber), wanted: "an array of numbers" },
  Int: when(Number.isInteger, "a whole number"),
  Ints: ints,
  Sizes: ints,
  Dims: {
    convert: (value, first) => (Number.isInteger(value) ? value : ints.convert(value, first)),
    wanted: "a whole number or an array of them",
  },
  boolean: when((value) => typeof value === "boolean", "true or false"),
  string: when((value) => typeof value === "string", "a string"),
  Device: when((value) => value === "cpu" || value === "webgpu", '"cpu" or "webgpu"'),
  DType: { convert: (value) => (typeof value === "string" ? dtypeInfo(value).name : undefined), wanted: "a dtype" },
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
    convert(value, first) {
      // A fractional dim or count is a mistake, and not a 0-d tensor.
      if (takesWhole && typeof value === "number" && !Number.isInteger(value)) return undefined;
      for (const { convert } of ordered) {
        const converted = convert(value, first);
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
