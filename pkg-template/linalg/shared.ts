// Checks and small matrix expressions that the ops and their derivatives share.

import { DTypeError, ShapeError, showShape } from "../errors.js";
import * as P from "../generated/primitives.js";
import { eye } from "../ops/create.js";
import { requireRank } from "../ops/dims.js";
import { matmul } from "../ops/products.js";
import { realOf } from "../tensor/complex.js";
import { finfo } from "../tensor/limits.js";
import type { Tensor } from "../tensor/tensor.js";

export const rowsOf = ({ shape }: Tensor): number => shape[shape.length - 2];
export const columnsOf = ({ shape }: Tensor): number => shape[shape.length - 1];
export const batchOf = ({ shape }: Tensor): readonly number[] => shape.slice(0, -2);
export const epsOf = ({ dtype }: Tensor): number => finfo(realOf(dtype)).eps;

export function requirePrecise({ dtype }: Tensor): void {
  if (!/^float(32|64)$/.test(realOf(dtype)))
    throw new DTypeError(`expected float32, float64 or a complex dtype, not ${dtype}`);
}

export function requireMatrices(a: Tensor, name = "A"): void {
  requireRank(name, a, 2, Infinity);
  requirePrecise(a);
}

export function requireSquare(a: Tensor, name = "A"): void {
  requireRank(name, a, 2, Infinity);
  if (rowsOf(a) !== columnsOf(a)) throw new ShapeError(`${name} must be square matrices, but is ${showShape(a.shape)}`);
}

export function requireSquareMatrices(a: Tensor, name = "A"): void {
  requireSquare(a, name);
  requirePrecise(a);
}

export { tuple } from "../ops/dims.js";

/** Broadcasts the dims before the last `kept`. */
export const inBatch = (x: Tensor, batch: readonly number[], kept = 2): Tensor =>
  P.expand(x, [...batch, ...x.shape.slice(-kept)]);
export const transposed = (x: Tensor): Tensor => P.transpose(x, -2, -1);
export const diagonalOf = (x: Tensor): Tensor => P.diagonal(x, 0, -2, -1);
export const firstRows = (x: Tensor, count: number): Tensor => P.slice(x, -2, 0, count, 1);
export const firstColumns = (x: Tensor, count: number): Tensor => P.slice(x, -1, 0, count, 1);
/** Vectors as one-row matrices, which scale columns, and as one-column ones, which scale rows. */
export const asRow = (x: Tensor): Tensor => P.unsqueeze(x, -2);
export const asColumn = (x: Tensor): Tensor => P.unsqueeze(x, -1);
export const chain = (...factors: Tensor[]): Tensor => factors.reduce((a, b) => matmul(a, b));
export const identityLike = (a: Tensor): Tensor => inBatch(eye(rowsOf(a), rowsOf(a), a.dtype), batchOf(a));
export const diagonalMask = (size: number): Tensor => eye(size, size, "bool");

/** The sum of the terms that are there, of which there is one at least. */
export const sumOf = (...terms: (Tensor | undefined)[]): Tensor =>
  terms.filter((term) => term !== undefined).reduce((a, b) => P.add(a, b));
