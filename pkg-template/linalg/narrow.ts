// Factorisations of real matrices with few columns, from ordinary ops and a fixed number of steps.
import * as P from "../generated/primitives.js";
import { zeros } from "../ops/create.js";
import { cat } from "../ops/join.js";
import { norm } from "../ops/moments.js";
import { matmul } from "../ops/products.js";
import { argsort } from "../ops/sort.js";
import { scoped } from "../runtime/scope.js";
import type { Tensor } from "../tensor/tensor.js";
import { asRow, columnsOf, firstColumns, firstRows, identityLike, rowsOf, transposed } from "./shared.js";

const columns = (x: Tensor, start: number, end?: number): Tensor => P.slice(x, -1, start, end, 1);
const dots = (a: Tensor, b: Tensor): Tensor => P.sum(P.mul(a, b), [-2], true, undefined);

/** Repeats `step`, and frees each state but the first and the last. */
function iterated(count: number, first: Tensor, step: (state: Tensor, round: number) => Tensor): Tensor {
  let state = first;
  for (let round = 0; round < count; round++) {
    const previous = state;
    state = scoped(() => step(previous, round));
    if (previous !== first) previous.dispose();
  }
  return state;
}

/** Orthonormal columns with the span of those of `x`, by Gram-Schmidt. A column that adds nothing gets a new direction. */
export function orthonormalised(x: Tensor): Tensor {
  const places = P.unsqueeze(P.arange(1, 1, rowsOf(x), x.dtype), 1);
  return iterated(columnsOf(x), columns(x, 0, 0), (basis, at) => {
    const rest = (column: Tensor): Tensor => P.sub(column, matmul(basis, matmul(transposed(basis), column)));
    const lengthOf = (column: Tensor): Tensor => norm(column, 2, -2, true);
    // A second pass removes the rounding error of the first. If it removes most of what was left, that was all error.
    const once = rest(columns(x, at, at + 1));
    const isNew = P.gt(lengthOf(rest(once)), P.mul(lengthOf(once), 0.5));
    const arbitrary = P.sin(P.mul(P.sqrt(places), 7 * (at + 1)));
    const column = rest(P.where(isNew, once, rest(P.expand(arbitrary, once.shape))));
    return cat([basis, P.div(column, lengthOf(column))], -1);
  });
}

/**
 * Turns each column of the first half against its partner in the second, until their first `size` rows are orthogonal.
 * Then all columns but the first move on one place in a ring, so that every pair meets once in a sweep.
 */
function rotated(x: Tensor, size: number): Tensor {
  const half = columnsOf(x) / 2;
  const [a, b] = [columns(x, 0, half), columns(x, half)];
  const [topA, topB] = [firstRows(a, size), firstRows(b, size)];
  const gap = P.sub(dots(topA, topA), dots(topB, topB));
  const angle = P.mul(P.atan(P.div(P.mul(dots(topA, topB), 2), P.add(gap, P.copysign(1e-18, gap)))), 0.5);
  const [cos, sin] = [P.cos(angle), P.sin(angle)];
  const [first, second] = [P.add(P.mul(a, cos), P.mul(b, sin)), P.sub(P.mul(b, cos), P.mul(a, sin))];
  if (half === 1) return cat([first, second], -1);
  return cat(
    [columns(first, 0, 1), columns(second, 0, 1), columns(first, 1, -1), columns(second, 1), columns(first, -1)],
    -1,
  );
}

/** The thin `[U, S, Vh]` of matrices with no more columns than rows, by the one-sided Jacobi method. */
export function jacobiSvd(x: Tensor): [Tensor, Tensor, Tensor] {
  const [size, basis] = [columnsOf(x), orthonormalised(x)];
  const square = matmul(transposed(basis), x);
  // The identity below the matrix collects the rotations. A column of zeros makes the count even.
  const scaled = P.div(square, P.maximum(P.amax(P.abs(square), [-2, -1], true), 1e-30));
  const stacked = cat([scaled, identityLike(square)], -2);
  const start = cat([stacked, zeros([...stacked.shape.slice(0, -1), size % 2], x.dtype)], -1);
  const sweeps = 4 + Math.ceil(Math.log2(size));
  // Whole sweeps bring each column back to its place.
  const end = iterated(sweeps * (columnsOf(start) - 1), start, (state) => rotated(state, size));
  const turns = firstColumns(P.slice(end, -2, size, undefined, 1), size);
  const order = argsort(norm(matmul(square, turns), 2, -2), -1, true);
  const right = P.gather(turns, P.expand(asRow(order), turns.shape), -1);
  const stretched = matmul(square, right);
  return [matmul(basis, orthonormalised(stretched)), norm(stretched, 2, -2), transposed(right)];
}
