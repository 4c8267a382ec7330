// Matrix products.
import { lowered } from "../autograd/mode.js";
import { conj } from "../complex/ops.js";
import { DTypeError, ShapeError, showShape } from "../errors.js";
import * as P from "../generated/primitives.js";
import type { Tensor } from "../tensor/tensor.js";
import type { Int, Scalar } from "../types.js";
import { add, isFloatOperand } from "./arithmetic.js";
import { cast } from "./convert.js";
import { zeros } from "./create.js";
import { isFloat, isInexact, requireSameDType, sizeAlong, workingDType } from "./dims.js";
import { tensordot } from "./einsum.js";
import { stack } from "./join.js";
import { unbind } from "./split.js";

/**
 * The matrix product. A vector counts as a row on the left and a column on the right; batch dims broadcast.
 *
 * @op
 */
export function matmul(input: Tensor, other: Tensor): Tensor {
  return P.matmul(input, other, undefined);
}

/** Refuses operands of other ranks, and batches of different sizes. */
function requireRanks(a: Tensor, rankA: number, b: Tensor, rankB: number): void {
  const haveRanks = a.ndim === rankA && b.ndim === rankB;
  if (haveRanks && (rankA !== 3 || a.shape[0] === b.shape[0])) return;
  const shapes = `${showShape(a.shape)} and ${showShape(b.shape)}`;
  throw new ShapeError(
    haveRanks ? `the batch sizes of ${shapes} differ` : `expected ${rankA} and ${rankB} dims, not ${shapes}`,
  );
}

/**
 * The product of two matrices.
 *
 * @op
 */
export function mm(input: Tensor, mat2: Tensor): Tensor {
  requireRanks(input, 2, mat2, 2);
  return matmul(input, mat2);
}

/**
 * The products of two batches of matrices.
 *
 * @op
 */
export function bmm(input: Tensor, mat2: Tensor): Tensor {
  requireRanks(input, 3, mat2, 3);
  return matmul(input, mat2);
}

/**
 * The product of a matrix and a vector.
 *
 * @op
 */
export function mv(input: Tensor, vec: Tensor): Tensor {
  requireRanks(input, 2, vec, 1);
  return matmul(input, vec);
}

/**
 * The dot product of two vectors.
 *
 * @op
 */
export function dot(input: Tensor, tensor: Tensor): Tensor {
  requireRanks(input, 1, tensor, 1);
  return matmul(input, tensor);
}

/**
 * `input` times the transpose of an `[out, in]` weight, plus a bias.
 *
 * @op nn.functional
 */
export function linear(input: Tensor, weight: Tensor, bias?: Tensor): Tensor {
  if (weight.ndim === 0 || weight.ndim > 2 || input.shape.at(-1) !== weight.shape.at(-1)) {
    throw new ShapeError(
      `cannot apply a weight ${showShape(weight.shape)}, which is [out, in], to ${showShape(input.shape)}`,
    );
  }
  return P.matmul(lowered(input), P.transpose(lowered(weight), 0, -1), lowered(bias));
}

/**
 * The dot products over the last dims, for every pair of the other indices. A 0-d operand multiplies.
 *
 * @op
 */
export function inner(input: Tensor, other: Tensor): Tensor {
  if (input.ndim === 0 || other.ndim === 0) return P.mul(input, other);
  if (input.shape.at(-1) !== other.shape.at(-1))
    throw new ShapeError(`the last sizes of ${showShape(input.shape)} and ${showShape(other.shape)} differ`);
  return tensordot(input, other, [[-1], [-1]]);
}

/**
 * The matrix of the products of two vectors' elements.
 *
 * @op
 */
export function outer(input: Tensor, vec2: Tensor): Tensor {
  requireRanks(input, 1, vec2, 1);
  return P.mul(P.unsqueeze(input, 1), vec2);
}

/**
 * The Kronecker product: a copy of `other` times each element of `input`, in that element's place.
 *
 * @op
 */
export function kron(input: Tensor, other: Tensor): Tensor {
  const length = Math.max(input.ndim, other.ndim);
  const [a, b] = [input, other].map(({ shape }) =>
    Array.from({ length }, (_, dim) => shape[dim - length + shape.length] ?? 1),
  );
  const blocks = P.mul(
    P.view(
      input,
      a.flatMap((size) => [size, 1]),
    ),
    P.view(
      other,
      b.flatMap((size) => [1, size]),
    ),
  );
  return P.reshape(
    blocks,
    a.map((size, dim) => size * b[dim]),
  );
}

/**
 * The cross product of 3-vectors along a dim, by default the first of size 3. The other dims broadcast.
 *
 * @op
 */
export function cross(input: Tensor, other: Tensor, dim: Int = input.shape.indexOf(3)): Tensor {
  requireSameDType(input, other);
  if (input.ndim !== other.ndim || sizeAlong(input, dim) !== 3 || sizeAlong(other, dim) !== 3)
    throw new ShapeError(
      `${showShape(input.shape)} and ${showShape(other.shape)} must have one rank, and size 3 along the dim`,
    );
  const [a, b] = [input, other].map((x) => unbind(cast(x, isFloat(x) ? workingDType(x) : x.dtype), dim));
  const component = (i: number, j: number): Tensor => P.sub(P.mul(a[i], b[j]), P.mul(a[j], b[i]));
  return cast(stack([component(1, 2), component(2, 0), component(0, 1)], dim), input.dtype);
}

/**
 * `beta * input + alpha * product`, in the product's shape. With a `beta` of 0, not even a NaN in `input` counts. For
 * integers, the factors are cut toward zero.
 */
function addProduct(input: Tensor, product: Tensor, beta: Scalar, alpha: Scalar): Tensor {
  requireSameDType(input, product);
  if (!isInexact(input) && (isFloatOperand(beta) || isFloatOperand(alpha))) {
    if (!Number.isFinite(Number(beta) + Number(alpha)))
      throw new DTypeError(`beta ${beta} and alpha ${alpha} must be finite for integer operands`);
    return addProduct(input, product, Math.trunc(Number(beta)), Math.trunc(Number(alpha)));
  }
  const spread = P.expand(input, product.shape);
  return add(
    beta === 1 ? spread : Number(beta) === 0 ? P.where(false, spread, false) : P.mul(spread, beta),
    product,
    alpha,
  );
}

/**
 * `beta * input + alpha * mm(mat1, mat2)`.
 *
 * @op
 * @inplace
 */
export function addmm(input: Tensor, mat1: Tensor, mat2: Tensor, beta: Scalar = 1, alpha: Scalar = 1): Tensor {
  return addProduct(input, mm(mat1, mat2), beta, alpha);
}

/**
 * `beta * input + alpha * mv(mat, vec)`.
 *
 * @op
 * @inplace
 */
export function addmv(input: Tensor, mat: Tensor, vec: Tensor, beta: Scalar = 1, alpha: Scalar = 1): Tensor {
  return addProduct(input, mv(mat, vec), beta, alpha);
}

/**
 * `beta * input + alpha * bmm(batch1, batch2)`.
 *
 * @op
 * @inplace
 */
export function baddbmm(input: Tensor, batch1: Tensor, batch2: Tensor, beta: Scalar = 1, alpha: Scalar = 1): Tensor {
  return addProduct(input, bmm(batch1, batch2), beta, alpha);
}

/**
 * The dot product of two vectors, the first conjugated.
 *
 * @op
 */
export function vdot(input: Tensor, other: Tensor): Tensor {
  return dot(conj(input), other);
}

/**
 * The product of two `int8` matrices, summed in `int32`. It is PyTorch's `_int_mm`.
 *
 * @op
 * @nomethod
 */
export function intMm(input: Tensor, mat2: Tensor): Tensor {
  requireRanks(input, 2, mat2, 2);
  if (input.dtype !== "int8" || mat2.dtype !== "int8")
    throw new DTypeError(`expected two int8 matrices, not ${input.dtype} and ${mat2.dtype}`);
  return P.matmul(input, mat2, zeros([], "int32"));
}
