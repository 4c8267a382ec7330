// Running results along a dim, and differences.
import { ValueError } from "../errors.js";
import * as P from "../generated/primitives.js";
import type { Tensor } from "../tensor/tensor.js";
import type { DType, Int, ValuesAndIndices } from "../types.js";
import { cast } from "./convert.js";
import { requireRank } from "./dims.js";
import { cat } from "./join.js";
import { pickAlong } from "./reduce.js";

/**
 * The running sum along a dim. Integers and bools sum to `int64`; floats are carried in `float64`.
 *
 * @op
 * @inplace
 */
export function cumsum(input: Tensor, dim: Int, dtype?: DType): Tensor {
  return P.cumsum(cast(input, dtype ?? input.dtype), dim, dtype);
}

/**
 * The running product along a dim.
 *
 * @op
 * @inplace
 */
export function cumprod(input: Tensor, dim: Int, dtype?: DType): Tensor {
  return P.cumprod(cast(input, dtype ?? input.dtype), dim, dtype);
}

/**
 * The logarithm of the running sum of exponentials along a dim, without overflow.
 *
 * @op
 */
export function logcumsumexp(input: Tensor, dim: Int): Tensor {
  return P.logcumsumexp(input, dim);
}

/**
 * The running maximum along a dim, with the last index at which it was seen. NaN stays.
 *
 * @op
 */
export function cummax(input: Tensor, dim: Int): ValuesAndIndices {
  return pickAlong(input, dim, P.runningIndex(input, dim, "max"), true);
}

/**
 * The running minimum along a dim, with the last index at which it was seen. NaN stays.
 *
 * @op
 */
export function cummin(input: Tensor, dim: Int): ValuesAndIndices {
  return pickAlong(input, dim, P.runningIndex(input, dim, "min"), true);
}

/**
 * Each element less the one before it along a dim, `n` times over, after joining `prepend` and `append` to the ends.
 *
 * @op
 */
export function diff(input: Tensor, n: Int = 1, dim: Int = -1, prepend?: Tensor, append?: Tensor): Tensor {
  requireRank("input", input, 1, Infinity);
  if (n < 0) throw new ValueError(`n must not be negative, but is ${n}`);
  const parts = (n === 0 ? [input] : [prepend, input, append]).filter((part) => part !== undefined);
  let result = parts.length === 1 && n > 0 ? input : cat(parts, dim);
  for (let done = 0; done < n && (done === 0 || result.shape.at(dim) !== 0); done++) {
    const [later, earlier] = [P.slice(result, dim, 1, undefined, 1), P.slice(result, dim, 0, -1, 1)];
    result = (result.dtype === "bool" ? P.logicalXor : P.sub)(later, earlier);
  }
  return result;
}
