// Ops that are each a short formula over others.

import { DTypeError, ValueError } from "../errors.js";
import * as P from "../generated/primitives.js";
import { scoped } from "../runtime/scope.js";
import { isComplexTensor, pairsOf } from "../tensor/complex.js";
import { dtypeInfo } from "../tensor/dtypes.js";
import { isInteger } from "../tensor/plain-numbers.js";
import { Tensor } from "../tensor/tensor.js";
import type { Int, Operand } from "../types.js";
import { cast } from "./convert.js";
import { full } from "./create.js";
import { floatDType, requireRank, wrapDim } from "./dims.js";
import { cdist } from "./distances.js";
import { take } from "./gather.js";
import { cat } from "./join.js";
import { norm } from "./moments.js";
import { addmm } from "./products.js";
import { operandAs, resultType } from "./promotion.js";
import { flip } from "./rearrange.js";
import { sort } from "./sort.js";

/**
 * Reverses dim 1.
 *
 * @op
 */
export function fliplr(input: Tensor): Tensor {
  return flip(requireRank("input", input, 2, Infinity), [1]);
}

/**
 * Reverses dim 0.
 *
 * @op
 */
export function flipud(input: Tensor): Tensor {
  return flip(requireRank("input", input, 1, Infinity), [0]);
}

/**
 * The values sorted along dim 0.
 *
 * @op
 */
export function msort(input: Tensor): Tensor {
  return sort(input, 0).values;
}

/**
 * The `p`-norm of a difference.
 *
 * @op
 */
export function dist(input: Tensor, other: Tensor, p = 2): Tensor {
  return norm(P.sub(input, other), p);
}

/**
 * The `p`-norm distance of each pair of a matrix's rows, in the order of `triuIndices`.
 *
 * @op root nn.functional
 * @nomethod
 */
export function pdist(input: Tensor, p = 2): Tensor {
  if (!(p >= 0)) throw new ValueError(`p must not be negative, but is ${p}`);
  const [rows] = requireRank("input", input, 2).shape;
  // Each band of rows meets only those from its own first on, which spares almost half the pairs.
  const [height, bands] = [Math.max(Math.ceil(rows / 16), 32), [] as Tensor[]];
  for (let top = 0; top === 0 || top < rows; top += height) {
    const rest = P.slice(input, 0, top, undefined, 1);
    const distances = cdist(P.slice(rest, 0, 0, height, 1), rest, p, "donot_use_mm_for_euclid_dist");
    const [count, others] = distances.shape;
    const places = new Int32Array(count * others - (count * (count + 1)) / 2);
    for (let row = 0, at = 0; row < count; row++)
      for (let other = row + 1; other < others; other++) places[at++] = row * others + other;
    bands.push(take(distances, new Tensor(places)));
  }
  return cat(bands);
}

/**
 * Scales down each slice along a dim whose `p`-norm is above `maxnorm`, to that norm.
 *
 * @op
 * @inplace
 */
export function renorm(input: Tensor, p: number, dim: Int, maxnorm: number): Tensor {
  if (!(p > 0 && maxnorm >= 0)) throw new ValueError(`needs p > 0 and maxnorm >= 0, but they are ${p} and ${maxnorm}`);
  const along = wrapDim(dim, requireRank("input", input, 2, Infinity).ndim);
  const others = [...input.shape.keys()].filter((other) => other !== along);
  const norms = norm(input, p, others, true);
  return P.mul(input, P.where(P.gt(norms, maxnorm), P.div(maxnorm, P.add(norms, 1e-7)), 1));
}

/**
 * 0 below zero, 1 above it, and `values` at zero.
 *
 * @op
 */
export function heaviside(input: Tensor, values: Operand): Tensor {
  return P.where(P.eq(input, 0), values, cast(P.gt(input, 0), input.dtype));
}

/**
 * `input * 2 ** other`.
 *
 * @op
 */
export function ldexp(input: Tensor, other: Tensor): Tensor {
  return P.mul(input, P.exp2(other._layout.info.isInexact ? other : cast(other, floatDType(input))));
}

/**
 * `log2(2 ** input + 2 ** other)`, without overflow.
 *
 * @op
 */
export function logaddexp2(input: Tensor, other: Operand): Tensor {
  const dtype = resultType(input, other);
  const [a, b] = [input, other].map((x) => P.mul(operandAs(x, dtype === "float64" ? dtype : "float32"), Math.LN2));
  return cast(P.div(P.logaddexp(a, b), Math.LN2), dtypeInfo(dtype).isFloat ? dtype : floatDType(input));
}

/**
 * Whether each element's imaginary part is 0.
 *
 * @op
 */
export function isreal(input: Tensor): Tensor {
  return isComplexTensor(input) ? P.eq(P.select(pairsOf(input), -1, 1), 0) : full(input.shape, true);
}

/**
 * `beta * input + alpha * outer(vec1, vec2)`.
 *
 * @op
 */
export function addr(input: Tensor, vec1: Tensor, vec2: Tensor, beta = 1, alpha = 1): Tensor {
  const [column, row] = [P.unsqueeze(requireRank("vec1", vec1, 1), 1), P.unsqueeze(requireRank("vec2", vec2, 1), 0)];
  return addmm(input, column, row, beta, alpha);
}

/**
 * A matrix whose columns are the falling powers of a vector, from `N - 1` to 0; or with `increasing`, the rising ones.
 *
 * @op
 * @nomethod
 */
export function vander(x: Tensor, N: Int = x.numel, increasing = false): Tensor {
  if (N < 0) throw new ValueError(`N must not be negative, but is ${N}`);
  const column = P.unsqueeze(requireRank("x", x, 1), 1);
  const dtype = x._layout.info.isInexact ? x.dtype : "int64";
  return P.pow(cast(column, dtype), increasing ? P.arange(0, 1, N, dtype) : P.arange(N - 1, -1, N, dtype));
}

/**
 * The greatest common divisor of integers.
 *
 * @op
 * @nomethod
 */
export function gcd(input: Tensor, other: Operand): Tensor {
  const info = dtypeInfo(resultType(input, other));
  if (!isInteger(info)) throw new DTypeError(`expected integers, not ${info.name}`);
  let pair = [input, other].map((x) => P.abs(operandAs(x, info.name)));
  // Euclid's algorithm, for as many steps as the dtype's largest neighbouring Fibonacci numbers need.
  for (let step = 0; step < 1.5 * info.bits + 1; step++) {
    const [a, b] = pair;
    pair = scoped(() => [P.where(P.eq(b, 0), a, b), P.fmod(a, P.where(P.eq(b, 0), 1, b))]);
    for (const x of [a, b]) x.dispose();
  }
  return P.abs(pair[0]);
}

/**
 * The least common multiple of integers.
 *
 * @op
 * @nomethod
 */
export function lcm(input: Tensor, other: Operand): Tensor {
  return P.abs(P.mul(P.truncDivide(input, P.maximum(gcd(input, other), 1)), other));
}
