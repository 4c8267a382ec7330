// Norms of vectors and matrices, and condition numbers.

import { DTypeError, ShapeError, showShape, ValueError } from "../errors.js";
import * as P from "../generated/primitives.js";
import { cast } from "../ops/convert.js";
import { zeros } from "../ops/create.js";
import { distinctDims, promoteAll, reducedDims, requireRank, sizeAlong } from "../ops/dims.js";
import { norm as pNorm } from "../ops/moments.js";
import { movedim } from "../ops/views.js";
import { realOf } from "../tensor/complex.js";
import { dtypeInfo } from "../tensor/dtypes.js";
import type { Tensor } from "../tensor/tensor.js";
import type { Dims, DType, Ints } from "../types.js";
import { batchOf, requireMatrices } from "./shared.js";
import { invEx } from "./solve.js";
import { svdvals } from "./spectral.js";

/** The input in `dtype`, which may only add precision. */
function widened(input: Tensor, dtype: DType = input.dtype): Tensor {
  const { info } = input._layout;
  if (!info.isInexact) throw new DTypeError(`expected a floating-point or complex tensor, not ${input.dtype}`);
  if (dtypeInfo(dtype).kind !== info.kind || promoteAll([input.dtype, dtype]) !== dtype)
    throw new DTypeError(`dtype must be of the kind of ${input.dtype} and hold its values, but is ${dtype}`);
  return cast(input, dtype);
}

/**
 * The `ord`-norm of the elements along some dims, or of all. `ord` may be infinite; 0 counts the non-zero elements.
 *
 * @op linalg
 */
export function vectorNorm(x: Tensor, ord = 2, dim?: Dims, keepdim = false, dtype?: DType): Tensor {
  if ((ord < 0 || ord === Infinity) && reducedDims(x, dim).some((along) => sizeAlong(x, along) === 0))
    throw new ShapeError(`the ${ord}-norm of no elements has no value; the shape is ${showShape(x.shape)}`);
  return pNorm(widened(x, dtype), ord, dim, keepdim);
}

/**
 * A norm of the matrices over two dims: Frobenius, nuclear, or the largest column sum (1), singular value (2) or row sum
 * (`Infinity`). The negatives take the least.
 *
 * @op linalg
 */
export function matrixNorm(
  A: Tensor,
  ord: number | "fro" | "nuc" = "fro",
  dim: Ints = [-2, -1],
  keepdim = false,
  dtype?: DType,
): Tensor {
  requireRank("A", A, 2, Infinity);
  if (dim.length !== 2) throw new ValueError(`dim must be two dims, not ${showShape(dim)}`);
  const dims = distinctDims(dim, A.ndim);
  const a = movedim(widened(A, dtype), dims, [-2, -1]);
  const order = typeof ord === "number" ? Math.abs(ord) : ord;
  if (![1, 2, Infinity, "fro", "nuc"].includes(order))
    throw new ValueError(`ord must be "fro", "nuc", ±1, ±2 or ±Infinity, not ${ord}`);
  const sizes =
    order === 2 || order === "nuc"
      ? svdvals(a)
      : pNorm(a, order === "fro" ? 2 : 1, order === "fro" ? [-2, -1] : order === 1 ? -2 : -1);
  const isSum = order === "nuc" || (Number(ord) > 0 && sizes.shape.at(-1) === 0);
  const result =
    order === "fro"
      ? sizes
      : isSum
        ? P.sum(sizes, [-1], false, undefined)
        : (Number(ord) > 0 ? P.amax : P.amin)(sizes, [-1], false);
  return keepdim
    ? P.reshape(
        result,
        A.shape.map((size, at) => (dims.includes(at) ? 1 : size)),
      )
    : result;
}

/**
 * `matrixNorm` over two dims, or for a matrix with an `ord`; otherwise `vectorNorm`.
 *
 * @op linalg
 */
export function norm(A: Tensor, ord?: number | "fro" | "nuc", dim?: Dims, keepdim = false, dtype?: DType): Tensor {
  const dims = dim === undefined ? [...A.shape.keys()] : [dim].flat();
  if ((dim ?? ord) !== undefined && dims.length !== 1 && dims.length !== 2)
    throw new ShapeError(`a norm is over one dim or two, not over ${showShape(dims)} of ${showShape(A.shape)}`);
  if (typeof ord === "string" || (ord !== undefined && dims.length === 2))
    return matrixNorm(A, ord, dims, keepdim, dtype);
  return vectorNorm(A, ord, dim, keepdim, dtype);
}

/**
 * The condition number in a `matrixNorm`: that of `A` times that of its inverse. For ±2 it is a ratio of singular values.
 *
 * @op linalg
 */
export function cond(A: Tensor, p: number | "fro" | "nuc" = 2): Tensor {
  requireMatrices(A);
  if (A.numel === 0) return zeros(batchOf(A), realOf(A.dtype));
  if (p === 2 || p === -2) {
    const values = svdvals(A);
    const [largest, least] = [P.select(values, -1, 0), P.select(values, -1, -1)];
    return p === 2 ? P.div(largest, least) : P.div(least, largest);
  }
  const [inverse, info] = invEx(A);
  const isSingular = P.ne(info, 0);
  const finite = P.where(P.unsqueeze(P.unsqueeze(isSingular, -1), -1), 0, inverse);
  return P.where(isSingular, Infinity, P.mul(matrixNorm(A, p), matrixNorm(finite, p)));
}
