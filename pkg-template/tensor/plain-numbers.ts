// Which plain numbers a dtype can take without silently becoming other numbers.
import { ValueError } from "../errors.js";
import type { Scalar } from "../types.js";
import type { DTypeInfo } from "./dtypes.js";

export const isInteger = ({ kind }: DTypeInfo): boolean => kind === "int" || kind === "uint";

/** An integer dtype's least value, and one more than its greatest. */
export function rangeOf({ kind, bits }: DTypeInfo): [least: number, limit: number] {
  return kind === "int" ? [-(2 ** (bits - 1)), 2 ** (bits - 1)] : [0, 2 ** bits];
}

export function refuseNumber(info: DTypeInfo, value: Scalar): never {
  throw new ValueError(`${info.name} cannot hold ${value}; use a dtype that can`);
}

/**
 * Refuses a number that is to be stored in an integer dtype, and is outside it. As in PyTorch, a fraction is cut, and an
 * unsigned dtype takes a small negative number as its two's complement, so that -1 sets every bit.
 */
export function requireHeld(info: DTypeInfo, value: Scalar): void {
  if (!isInteger(info)) return;
  const [least, limit] = rangeOf(info);
  const whole = typeof value === "bigint" ? value : Math.trunc(Number(value));
  if (!(whole < limit && (least < 0 ? whole >= least : whole > -limit))) refuseNumber(info, value);
}

/** float32 holds every whole number up to this one. */
export const FLOAT32_EXACT = 2 ** 24;

/**
 * Refuses a whole number that float32 would change, where nobody asked for float32: it is likely an id or a timestamp. A
 * round one such as 1e12, which has no more digits than float32 keeps, is a magnitude, as is any number past 2⁵³.
 */
export function requireDigitsKept(value: number | bigint): void {
  const number = Number(value);
  if (typeof value === "number" && !Number.isSafeInteger(value)) return;
  if (Math.fround(number) === number || Number(number.toPrecision(7)) === number) return;
  throw new ValueError(
    `${value} would become ${Math.fround(number)} in float32, the default; pass a dtype such as "int64" or "float64", ` +
      'or "float32" to round it',
  );
}
