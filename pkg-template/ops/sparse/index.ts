// The public ops that make and take apart sparse tensors. `docs/sparse.md` describes them.
import { ShapeError, showShape, ValueError } from "../../errors.js";
import * as P from "../../generated/primitives.js";
import { Tensor, tensorHooks } from "../../tensor/tensor.js";
import type { Dims, DType, Indices, Int, Ints, Scalar, TensorData } from "../../types.js";
import { nonzeroRows, readAt } from "../advanced-index.js";
import { cast, contiguous } from "../convert.js";
import { requireInteger, requireRank } from "../dims.js";
import { upload } from "../from-data.js";
import { val } from "../read.js";
import { requireAll } from "../require.js";
import { unbind } from "../split.js";
import { multiply, overloaded, sumOf } from "./overloads.js";
import { SparseTensor, sparseOf } from "./tensor.js";

/** The sizes fit a layout's 32 bits, and a position among all the elements is exact. */
const MAX_SIZE = 2 ** 31 - 1;

/** @internal A sparse tensor that a user may see. From then on, each public op looks for one among its arguments. */
export function publicSparse(...parts: Parameters<typeof sparseOf>): Tensor {
  tensorHooks.overloaded = overloaded;
  return sparseOf(...parts);
}

function requireSparse(input: Tensor): SparseTensor {
  if (input instanceof SparseTensor) return input;
  throw new ValueError(`expected a sparse tensor, not a dense one of shape ${showShape(input.shape)}`);
}

/**
 * A sparse tensor with `values[i]` at the place `indices[:, i]`. `indices` is `[sparse dims, entries]`, and `values`
 * `[entries, ...the other dims]`. Entries at one place add up. Without `size`, it is just large enough.
 *
 * @op
 * @nomethod
 */
export function sparseCooTensor(
  indices: Indices,
  values: TensorData,
  size?: Ints,
  dtype?: DType,
  requiresGrad = false,
): Tensor {
  requireRank("indices", indices, 2);
  if (indices.numel > 0) requireInteger("indices", indices);
  const [dims, entries] = indices.shape;
  const given = values instanceof Tensor ? cast(values, dtype ?? values.dtype) : upload(values, { dtype });
  if (dims === 0 || given.shape[0] !== entries)
    throw new ShapeError(
      `indices ${showShape(indices.shape)} and values ${showShape(given.shape)} must be [dims, n] and [n, ...]`,
    );
  const [places, inner] = [P.cast(indices, "int64"), given.shape.slice(1)];
  const largest = (): number[] =>
    entries === 0 ? new Array(dims).fill(0) : val<number[]>(P.add(P.amax(places, [1], false), 1)).map(Number);
  const shape = size ?? [...largest(), ...inner];
  const fits = shape.length === dims + inner.length && inner.every((length, at) => length === shape[dims + at]);
  if (!fits || shape.some((length) => length < 0 || length > MAX_SIZE) || shape.reduce((a, b) => a * b) > 2 ** 53)
    throw new ShapeError(
      `a size of ${showShape(shape)} does not fit ${dims} sparse dims and values of shape ${showShape(given.shape)}, or is past the limit`,
    );
  for (const [dim, row] of unbind(places).entries())
    requireAll(
      P.logicalAnd(P.ge(row, 0), P.lt(row, shape[dim])),
      `an index is out of range for dim ${dim} of ${showShape(shape)}`,
    );
  const result = publicSparse(places, given, shape);
  if (requiresGrad) result.requiresGrad = true;
  return result;
}

/**
 * The elements that are not zero, as a sparse tensor whose first `sparseDims` dims are sparse.
 *
 * @op method
 */
export function toSparse(input: Tensor, sparseDims: Int = input.ndim): Tensor {
  if (input.isSparse) return input;
  if (sparseDims < 1 || sparseDims > input.ndim)
    throw new ValueError(`sparseDims must be from 1 to ${input.ndim}, not ${sparseDims}`);
  const inner = [...input.shape.keys()].slice(sparseDims);
  const isSet = inner.length === 0 ? P.ne(input, 0) : P.gt(P.sum(P.ne(input, 0), inner, false, "int32"), 0);
  const indices = contiguous(P.transpose(nonzeroRows(isSet), 0, 1));
  return publicSparse(indices, readAt(input, unbind(indices)), input.shape, true);
}

/**
 * A sparse tensor with all its elements stored. A dense one gives itself.
 *
 * @op method
 */
export function toDense(input: Tensor): Tensor {
  return input instanceof SparseTensor ? input.dense() : input;
}

/**
 * The same sparse tensor with one entry for each place, in row-major order.
 *
 * @op method
 */
export function coalesce(input: Tensor): Tensor {
  return requireSparse(input).coalesced();
}

/**
 * Whether a sparse tensor is known to have one entry for each place, in row-major order.
 *
 * @op method
 */
export function isCoalesced(input: Tensor): boolean {
  return requireSparse(input)._isCoalesced;
}

/**
 * A sparse tensor's places, as `[sparse dims, entries]`. They may repeat until it is coalesced.
 *
 * @op method
 */
export function indices(input: Tensor): Tensor {
  const { _indices } = requireSparse(input);
  return P.cast(_indices, "int64");
}

/**
 * A view of a sparse tensor's entries, in the order of its `indices()`.
 *
 * @op method
 */
export function values(input: Tensor): Tensor {
  const { _values } = requireSparse(input);
  return P.expand(_values, _values.shape);
}

/**
 * The product of a sparse matrix and a dense one, with gradients for the dense one and for the sparse one's entries.
 *
 * @op sparse
 * @name mm
 * @nomethod
 */
export function sparseMm(mat1: Tensor, mat2: Tensor): Tensor {
  return multiply(requireSparse(mat1), requireRank("mat2", mat2, 2));
}

/**
 * `beta * mat + alpha * sparse.mm(mat1, mat2)`.
 *
 * @op sparse
 * @name addmm
 * @nomethod
 */
export function sparseAddmm(mat: Tensor, mat1: Tensor, mat2: Tensor, beta: Scalar = 1, alpha: Scalar = 1): Tensor {
  const product = P.mul(sparseMm(mat1, mat2), alpha);
  return beta === 0 ? product : P.addScaled(product, P.expand(mat, product.shape), beta);
}

/**
 * The sum of a sparse tensor over some dims, or all. The result is sparse while it has a sparse dim.
 *
 * @op sparse
 * @name sum
 * @nomethod
 */
export function sparseSum(input: Tensor, dim?: Dims): Tensor {
  return sumOf(requireSparse(input), dim);
}
