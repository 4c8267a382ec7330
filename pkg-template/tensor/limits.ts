// The range and the precision of each dtype.

import { DTypeError } from "../errors.js";
import type { DType, FloatLimits, IntegerLimits } from "../types.js";
import { getDefaultDtype } from "./default-dtype.js";
import { dtypeInfo } from "./dtypes.js";

/** The bits of the fraction, the exponent of the least normal number, and the largest finite number. */
const FLOATS: Partial<Record<DType, [fraction: number, exponent: number, max: number]>> = {
  float64: [52, -1022, Number.MAX_VALUE],
  float32: [23, -126, 2 ** 128 - 2 ** 104],
  bfloat16: [7, -126, 2 ** 128 - 2 ** 120],
  float16: [10, -14, 65504],
  float8_e3m4: [4, -2, 15.5],
  float8_e4m3: [3, -6, 240],
  float8_e4m3fn: [3, -6, 448],
  float8_e4m3fnuz: [3, -7, 240],
  float8_e4m3b11fnuz: [3, -10, 30],
  float8_e5m2: [2, -14, 57344],
  float8_e5m2fnuz: [2, -15, 57344],
  float8_e8m0fnu: [0, -127, 2 ** 127],
  float6_e2m3fn: [3, 0, 7.5],
  float6_e3m2fn: [2, -2, 28],
  float4_e2m1fn: [1, 0, 6],
};

const bitsOf = (dtype: DType): number => Number(/\d+/.exec(dtype));

/**
 * The limits of a floating-point dtype: `bits`, `eps`, `min`, `max` and `smallestNormal`, which is also `tiny`.
 *
 * @op root
 */
export function finfo(dtype: DType = getDefaultDtype()): FloatLimits {
  const { part } = dtypeInfo(dtype);
  if (part !== null) return finfo(part.name);
  const format = FLOATS[dtype];
  if (dtypeInfo(dtype).blockSize > 1) throw new DTypeError(`the range of ${dtype} depends on each block's scale`);
  if (format === undefined) throw new DTypeError(`${dtype} is not a floating-point dtype; see iinfo`);
  const [fraction, exponent, max] = format;
  const tiny = 2 ** exponent;
  const min = dtype === "float8_e8m0fnu" ? tiny : -max;
  return { dtype, bits: bitsOf(dtype), eps: 2 ** -fraction, min, max, smallestNormal: tiny, tiny };
}

/**
 * The limits of an integer dtype: `bits`, `min` and `max`. One past 2⁵³ is a BigInt.
 *
 * @op root
 */
export function iinfo(dtype: DType): IntegerLimits {
  const { isInexact, kind } = dtypeInfo(dtype);
  if (isInexact || kind === "bool") throw new DTypeError(`${dtype} is not an integer dtype; see finfo`);
  const bits = bitsOf(dtype);
  const min = dtype.startsWith("u") ? 0n : -(1n << BigInt(bits - 1));
  const shown = (limit: bigint): number | bigint => (Number.isSafeInteger(Number(limit)) ? Number(limit) : limit);
  return { dtype, bits, min: shown(min), max: shown(min + (1n << BigInt(bits)) - 1n) };
}
