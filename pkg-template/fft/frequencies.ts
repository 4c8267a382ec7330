// The frequencies of a transform's terms, and their order.

import { DTypeError, ValueError } from "../errors.js";
import * as P from "../generated/primitives.js";
import { clone } from "../ops/convert.js";
import { sizeAlong } from "../ops/dims.js";
import { roll } from "../ops/rearrange.js";
import { getDefaultDtype } from "../tensor/default-dtype.js";
import { dtypeInfo } from "../tensor/dtypes.js";
import type { Tensor } from "../tensor/tensor.js";
import type { DType, Int, Ints } from "../types.js";

/** The numbers from 0 up to `count`, in float64, on the way to a result of `length` and `dtype`. */
export function steps(count: number, length: number, dtype: DType): Tensor {
  if (length < 0) throw new ValueError(`the length must not be negative, but is ${length}`);
  if (!dtypeInfo(dtype).isInexact) throw new DTypeError(`expected a floating-point dtype, not ${dtype}`);
  return P.arange(0, 1, count, "float64");
}

/**
 * The frequency of each term of an `fft` of `n` samples that are `d` apart: zero, the positive ones, the negative ones.
 *
 * @op fft
 * @factory
 */
export function fftfreq(n: Int, d = 1, dtype: DType = getDefaultDtype()): Tensor {
  const k = steps(n, n, dtype);
  return P.cast(P.div(P.where(P.lt(k, n / 2), k, P.sub(k, n)), n * d), dtype);
}

/**
 * The frequency of each term of an `rfft` of `n` samples that are `d` apart.
 *
 * @op fft
 * @factory
 */
export function rfftfreq(n: Int, d = 1, dtype: DType = getDefaultDtype()): Tensor {
  return P.cast(P.div(steps(Math.floor(n / 2) + 1, n, dtype), n * d), dtype);
}

function shifted(input: Tensor, round: (half: number) => number, dims: Ints = [...input.shape.keys()]): Tensor {
  return dims.length === 0
    ? clone(input)
    : roll(
        input,
        dims.map((dim) => round(sizeAlong(input, dim) / 2)),
        dims,
      );
}

/**
 * Rolls some dims, or all, so that the frequencies rise and zero is in the middle.
 *
 * @op fft
 */
export function fftshift(input: Tensor, dim?: Ints): Tensor {
  return shifted(input, Math.floor, dim);
}

/**
 * The inverse of `fftshift`.
 *
 * @op fft
 */
export function ifftshift(input: Tensor, dim?: Ints): Tensor {
  return shifted(input, Math.ceil, dim);
}
