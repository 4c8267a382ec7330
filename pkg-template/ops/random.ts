// Random tensors, drawn from the stream in use (`stream.ts`).

import { assign, callInPlace } from "../autograd/call.js";
import { DTypeError, ValueError } from "../errors.js";
import * as P from "../generated/primitives.js";
import { onDevice, placement } from "../runtime/placement.js";
import { fromPairs, isComplexTensor, pairsOf } from "../tensor/complex.js";
import { getDefaultDtype } from "../tensor/default-dtype.js";
import { dtypeInfo } from "../tensor/dtypes.js";
import { finfo } from "../tensor/limits.js";
import { requireHeld } from "../tensor/plain-numbers.js";
import type { Tensor } from "../tensor/tensor.js";
import type { Dims, DType, Int, Ints, Sizes } from "../types.js";
import { cast } from "./convert.js";
import { halfOpenRange } from "./half-open.js";
import { item } from "./read.js";
import { randomState, setRandomState } from "./stream.js";

/** The stream's next draw. */
export function draw(shape: Ints, distribution: "uniform" | "normal" | "bits", dtype: DType): Tensor {
  if (dtype === "float8_e8m0fnu")
    throw new DTypeError(`${dtype} has neither zero nor a sign, so it cannot hold a draw`);
  const { seed, draws } = randomState();
  const result = P.random(seed, draws, shape, distribution, dtype);
  setRandomState({ seed, draws: draws + 1 });
  return result;
}

/** The widest float that the device in use computes in. */
export const widestFloat = (): DType => (placement.device === "cpu" ? "float64" : "float32");

/** A float64 draw from [0, 1). On the GPU it is the same draw, rounded to float32. */
export function wideUniform(shape: Ints): Tensor {
  if (placement.device === "cpu") return draw(shape, "uniform", "float64");
  return P.minimum(P.mul(P.cast(draw(shape, "bits", "int64"), "float32"), 2 ** -63), 1 - 2 ** -24);
}

/**
 * Uniform on [0, 1).
 *
 * @op root Tensor
 * @random
 * @factory
 */
export function rand(size: Sizes = [], dtype: DType = getDefaultDtype()): Tensor {
  return draw(size, "uniform", dtype);
}

/**
 * Standard normal.
 *
 * @op root Tensor
 * @random
 * @factory
 */
export function randn(size: Sizes = [], dtype: DType = getDefaultDtype()): Tensor {
  return draw(size, "normal", dtype);
}

/**
 * Uniform on [0, 1), in another tensor's shape.
 *
 * @op root Tensor
 * @random
 * @factory
 */
export function randLike(input: Tensor, dtype: DType = input.dtype): Tensor {
  return rand(input.shape, dtype);
}

/**
 * Standard normal, in another tensor's shape.
 *
 * @op root Tensor
 * @random
 * @factory
 */
export function randnLike(input: Tensor, dtype: DType = input.dtype): Tensor {
  return randn(input.shape, dtype);
}

/** As in PyTorch, both parts of a complex draw are shifted. */
const spread = (draws: Tensor, shift: number, scale: number): Tensor =>
  isComplexTensor(draws) ? fromPairs(spread(pairsOf(draws), shift, scale)) : P.addScaled(shift, draws, scale);

/** Draws from [`low`, `high`) in the dtype `drawn`, which stay in that range when they are rounded to `stored`. */
export function uniformFor(size: Ints, low: number, high: number, drawn: DType, stored: DType): Tensor {
  if (!(low <= high)) throw new ValueError(`low ${low} must not be above high ${high}`);
  const fractions = rand(size, drawn);
  if (low === 0 && high === 1 && drawn === stored) return fractions;
  if (high - low > Math.max(finfo(drawn).max, finfo("float32").max))
    throw new ValueError(`the range from ${low} to ${high} is wider than ${drawn} can hold`);
  const result = spread(fractions, low, high - low);
  const [least, most] = halfOpenRange(low, high, dtypeInfo(stored).blockSize > 1 ? drawn : stored);
  const parts = isComplexTensor(result) ? pairsOf(result) : result;
  // A range that is too narrow for the dtype gives its lower bound.
  if (least <= most) callInPlace(P.table.clamp, [parts, least, most]);
  else assign(parts, low);
  return result;
}

/**
 * Uniform on [`low`, `high`).
 *
 * @op Tensor
 * @random
 * @factory
 */
export function uniform(size: Ints, low: number, high: number, dtype: DType = getDefaultDtype()): Tensor {
  return uniformFor(size, low, high, dtype, dtype);
}

/**
 * Normal, with the shape first.
 *
 * @op Tensor
 * @random
 * @name normal
 * @factory
 */
export function normalStatic(size: Ints, mean: number, std: number, dtype: DType = getDefaultDtype()): Tensor {
  if (!(std >= 0)) throw new ValueError(`std must not be negative, but is ${std}`);
  return spread(randn(size, dtype), mean, std);
}

/**
 * Whole numbers from `low` up to, but without, `high`, with the shape first.
 *
 * @op Tensor
 * @random
 * @name randint
 * @factory
 */
export function randintStatic(size: Ints, low: Int, high: Int, dtype: DType = "int64"): Tensor {
  if (low >= high) throw new ValueError(`low ${low} must be below high ${high}`);
  for (const value of [BigInt(low), BigInt(high) - 1n]) requireHeld(dtypeInfo(dtype), value);
  // The draws are below 2⁶³ already.
  const [bits, span] = [draw(size, "bits", "int64"), BigInt(high) - BigInt(low)];
  return P.cast(P.add(span === 2n ** 63n ? bits : P.fmod(bits, span), BigInt(low)), dtype);
}

/**
 * Whole numbers from `low` up to, but without, `high`. `low` may be left out for 0.
 *
 * @op
 * @random
 * @factory
 */
export function randint(high: Int, size: Ints): Tensor;
export function randint(low: Int, high: Int, size: Ints, dtype?: DType): Tensor;
export function randint(low: Int, high?: Dims, size?: Ints, dtype?: DType): Tensor {
  if (typeof high === "number" && size !== undefined) return randintStatic(size, low, high, dtype);
  const shape = typeof high === "object" ? high : size;
  if (shape === undefined) throw new ValueError("size must be an array of whole numbers");
  return randintStatic(shape, 0, low, dtype);
}

/**
 * Whole numbers from `low` up to, but without, `high`, in another tensor's shape. One bound is `high`, from 0.
 *
 * @op root Tensor
 * @random
 * @factory
 */
export function randintLike(input: Tensor, low: Int, high?: Int, dtype: DType = input.dtype): Tensor {
  return randintStatic(input.shape, high === undefined ? 0 : low, high ?? low, dtype);
}

/**
 * The numbers from 0 up to, but without, `n`, in a random order.
 *
 * @op root Tensor
 * @random
 * @factory
 */
export function randperm(n: Int, dtype: DType = "int64"): Tensor {
  if (n < 0) throw new ValueError(`n must not be negative, but is ${n}`);
  if (n > 0 && onDevice("cpu", () => item(P.cast(n - 1, dtype))) !== n - 1)
    throw new DTypeError(`${dtype} cannot hold ${n - 1}`);
  return cast(P.argsort(draw([n], "bits", "int64"), 0, false, n), dtype);
}
