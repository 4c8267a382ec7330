// Reading nested lists of numbers into a TypedArray.
import { awaitsGradient } from "../autograd/graph.js";
import { AutogradError, ShapeError, showShape, showValue, ValueError } from "../errors.js";
import { type DTypeInfo, dtypeOfArray, type TypedArray } from "../tensor/dtypes.js";
import { nestedValues } from "../tensor/output.js";
import {
  FLOAT32_EXACT,
  isInteger,
  rangeOf,
  refuseNumber,
  requireDigitsKept,
  requireHeld,
} from "../tensor/plain-numbers.js";
import { Tensor } from "../tensor/tensor.js";

/** Whether a value is an array or a TypedArray. */
export const isList = (value: unknown): value is ArrayLike<unknown> =>
  Array.isArray(value) || dtypeOfArray(value) !== undefined;

/** The numbers that a new tensor accepts. Only an element outside `least` to `most` needs `check`, which may refuse it. */
interface Admission {
  readonly least: number;
  readonly most: number;
  check(element: number | bigint): void;
}

export const ANY_NUMBER: Admission = { least: -Infinity, most: Infinity, check() {} };
const DEFAULT_FLOAT: Admission = { least: -FLOAT32_EXACT, most: FLOAT32_EXACT, check: requireDigitsKept };

/** `isChosen` says that the caller named the dtype, and not the first element. */
export function admissionTo(info: DTypeInfo, isChosen: boolean): Admission {
  if (!isInteger(info))
    return !isChosen && (info.name === "float32" || info.name === "bool") ? DEFAULT_FLOAT : ANY_NUMBER;
  const [least, limit] = rangeOf(info);
  if (isChosen) return { least, most: Math.min(limit - 1, 2 ** 53), check: (element) => requireHeld(info, element) };
  const check = (element: number | bigint): void => {
    if (element < least || element >= limit || !Number.isInteger(Number(element))) refuseNumber(info, element);
  };
  return { least: 0, most: 0, check };
}

/** The elements of a tensor that stands in a list of data. */
function valuesIn(tensor: Tensor): unknown {
  if (!awaitsGradient(tensor)) return nestedValues(tensor);
  throw new AutogradError(
    "the list holds a tensor that requires a gradient, which a copy would drop; use stack, or detach it",
  );
}

/** Fills `flat` from nested lists, and tells whether any element was a plain number. */
export function flatten(
  data: unknown,
  shape: readonly number[],
  flat: TypedArray,
  { least, most, check }: Admission,
): boolean {
  const wide = flat instanceof BigInt64Array || flat instanceof BigUint64Array;
  const path: number[] = [];
  let count = 0;
  let sawNumber = false;
  const refuse = (dim: number, found: unknown): never => {
    const where = dim === 0 ? "the data" : `the item at ${showShape(path.slice(0, dim))}`;
    if (dim === shape.length && !isList(found)) throw new ValueError(`${where} is ${showValue(found)}, not a number`);
    const wanted = dim === shape.length ? "a number" : `${shape[dim]} items`;
    throw new ShapeError(
      `the data is ragged at dim ${dim}: expected ${wanted}, but ${where} ${isList(found) ? `has ${found.length} items` : `is ${showValue(found)}`}`,
    );
  };
  const visit = (raw: unknown, dim: number): void => {
    const item = raw instanceof Tensor ? valuesIn(raw) : raw;
    if (dim < shape.length) {
      if (!isList(item) || item.length !== shape[dim]) refuse(dim, item);
      const list = item as ArrayLike<unknown>;
      for (let at = 0; at < shape[dim]; at++) {
        const element = list[at];
        if (typeof element === "number" && !wide && dim + 1 === shape.length) {
          if (!(element >= least && element <= most)) check(element);
          flat[count++] = element;
          sawNumber = true;
        } else {
          path[dim] = at;
          visit(element, dim + 1);
        }
      }
    } else if (typeof item === "number") {
      if (wide && !Number.isFinite(item)) throw new ValueError(`cannot make a 64-bit integer of ${item}`);
      if (!(item >= least && item <= most)) check(item);
      flat[count++] = wide ? BigInt(Math.trunc(item)) : item;
      sawNumber = true;
    } else if (typeof item === "boolean" || typeof item === "bigint") {
      if (typeof item === "bigint" && !(item >= least && item <= most)) check(item);
      flat[count++] = wide ? BigInt(item) : Number(item);
    } else {
      refuse(dim, item);
    }
  };
  visit(data, 0);
  return sawNumber;
}
