// A plain number beside an integer tensor: it is compared exactly, and refused where the result would wrap because of it.
import type { DTypeInfo } from "../tensor/dtypes.js";
import { isInteger, rangeOf, refuseNumber, requireHeld } from "../tensor/plain-numbers.js";
import type { Inputs } from "./frame.js";

/** For `integers op fraction`, the number that gives the same answers without a conversion of the integers to float32. */
const EQUIVALENT: Partial<Record<string, (fraction: number) => number>> = {
  lt: Math.ceil,
  ge: Math.ceil,
  le: Math.floor,
  gt: Math.floor,
  eq: () => Number.NaN,
  ne: () => Number.NaN,
};

export const isComparison = (op: string): boolean => Object.hasOwn(EQUIVALENT, op);

/** Whether a number's 64 bits would be read with the wrong sign in this dtype's arithmetic. */
const changesSign = (value: number | bigint, { name }: DTypeInfo): boolean =>
  name === "uint64" ? value < 0 : value >= 2 ** 63;

/** A comparison's two inputs, with a number replaced where the other input is a tensor of integers that it cannot meet exactly. */
export function comparedExactly(op: string, inputs: Inputs): Inputs {
  const at = typeof inputs[1] === "object" ? 0 : 1;
  const [number, other] = [inputs[at], inputs[1 - at]];
  if (typeof number !== "number" && typeof number !== "bigint") return inputs;
  if (typeof other !== "object" || !isInteger(other._layout.info)) return inputs;
  if (changesSign(number, other._layout.info)) return inputs.with(at, number < 0 ? -Infinity : Infinity);
  if (typeof number === "bigint" || Number.isInteger(number)) return inputs;
  const equivalent = EQUIVALENT[op] as (fraction: number) => number;
  return inputs.with(at, at === 1 ? equivalent(number) : -equivalent(-number));
}

/** These give the exact answer for a second operand of any size. */
const TAKES_ANY_SECOND = /^(truncDivide|floorDivide|fmod|pow|bitwiseAnd|bitwise(Left|Right)Shift)$/;

const DEPENDS_ON_SIGN = /^(maximum|minimum|clamp|truncDivide|floorDivide|remainder|fmod)$/;

function fits(op: string, at: number, value: number | bigint, info: DTypeInfo): boolean {
  const [least, limit] = rangeOf(info);
  if (changesSign(value, info) && DEPENDS_ON_SIGN.test(op)) return false;
  // A bound matters only on the side where it moves elements.
  if (op === "maximum" || (op === "clamp" && at < 2)) return value < limit;
  if (op === "minimum" || op === "clamp") return value >= least;
  if (at === 1 && (TAKES_ANY_SECOND.test(op) || (op === "remainder" && least === 0 && value > 0))) return true;
  // Arithmetic wraps, so it takes any pattern of the dtype's bits, read as signed or as unsigned.
  return value < limit - least && value > least - limit;
}

/** Checks the plain numbers of an `assign` or a pointwise op whose result has this integer dtype. */
export function checkNumbers(op: string, inputs: Inputs, info: DTypeInfo): void {
  for (let at = 0; at < inputs.length; at++) {
    const value = inputs[at];
    if (typeof value !== "number" && typeof value !== "bigint") continue;
    if (op === "assign" || op === "where") requireHeld(info, value);
    else if (!fits(op, at, value, info)) refuseNumber(info, value);
  }
}
