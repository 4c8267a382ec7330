// Norms of the differences between two tensors that broadcast, without holding all the differences.

import { joint, record } from "../autograd/derivative.js";
import { withRecording } from "../autograd/mode.js";
import * as P from "../generated/primitives.js";
import { placement } from "../runtime/placement.js";
import { scoped } from "../runtime/scope.js";
import type { Tensor } from "../tensor/tensor.js";
import { pow } from "./arithmetic.js";
import { commonShape, product } from "./dims.js";
import { cat } from "./join.js";
import { vectorNorm } from "./moments.js";
import { sumToSize } from "./reduce.js";

/** How many elements an op that works in blocks takes at once: few enough for a CPU's cache, or enough to fill a GPU. */
export const blockElements = (): number => (placement.device === "cpu" ? 2 ** 16 : 2 ** 23);

/**
 * Calls `work` on blocks of tensors of one rank that broadcast, and never cuts the last dim. Result `i` has the leading
 * dims of operand `like[i]`, so its blocks are joined along a dim that this operand has, and else added up.
 */
function inBlocks(operands: Tensor[], like: number[], work: (blocks: Tensor[]) => Tensor[]): Tensor[] {
  const shape = commonShape(operands.map((x) => x.shape));
  const dim = shape.slice(0, -1).findIndex((size) => size > 1);
  if (dim < 0 || product(shape) <= blockElements()) return scoped(() => work(operands));
  const step = Math.floor((blockElements() * shape[dim]) / product(shape)) || 1;
  return scoped(() => {
    const pieces: Tensor[][] = like.map(() => []);
    for (let start = 0; start < shape[dim]; start += step) {
      const blocks = operands.map((x) => (x.shape[dim] > 1 ? P.slice(x, dim, start, start + step, 1) : x));
      for (const [at, piece] of inBlocks(blocks, like, work).entries()) {
        const total = operands[like[at]].shape[dim] > 1 ? undefined : pieces[at].pop();
        pieces[at].push(total === undefined ? piece : P.add(total, piece));
        if (total !== undefined) for (const spent of [total, piece]) spent.dispose();
      }
    }
    return pieces.map((list) => (list.length > 1 ? cat(list, dim) : list[0]));
  });
}

const gapsOf = (a: Tensor, b: Tensor, eps: number): Tensor => (eps === 0 ? P.sub(a, b) : P.add(P.sub(a, b), eps));

/** The slope of a norm by each of its elements, which counts as zero at zero. Ties for an extremum share it. */
function slopes(gaps: Tensor, norms: Tensor, p: number): Tensor {
  if (p === 0) return P.mul(P.sign(gaps), 0);
  if (p === 1) return P.sign(gaps);
  if (p === 2) return P.div(gaps, P.where(P.eq(norms, 0), Infinity, norms));
  if (Math.abs(p) === Infinity) {
    const isExtreme = P.eq(P.abs(gaps), norms);
    return P.div(P.mul(P.sign(gaps), isExtreme), P.sum(isExtreme, [-1], true, gaps.dtype));
  }
  const ratios = P.div(P.abs(gaps), P.where(P.eq(norms, 0), 1, norms));
  return P.mul(P.sign(gaps), pow(P.where(P.eq(gaps, 0), 1, ratios), p - 1));
}

const GAP_NORMS = joint<{ p: number; eps: number }>("a b out", (g, { a, b, out, attributes: { p, eps } }) => {
  const [first, second] = inBlocks([a, b, out, g], [0, 1], ([left, right, norms, grad]) => {
    const terms = P.mul(slopes(gapsOf(left, right, eps), norms, p), grad);
    return [sumToSize(terms, left.shape), sumToSize(terms, right.shape)];
  });
  return [first, P.neg(second)];
});

/** The `p`-norm of `x1 - x2 + eps` along the last dim, which is kept. Both have one real dtype and at least one dim. */
export function gapNorms(x1: Tensor, x2: Tensor, p: number, eps = 0): Tensor {
  const shape = commonShape([x1.shape, x2.shape]);
  const [a, b] = [x1, x2].map((x) => P.expand(x, [...shape.slice(x.ndim).fill(1), ...x.shape]));
  const [norms] = withRecording(false, () => {
    // It has the result's shape, and no memory.
    const model = P.expand(P.cast(0, "uint8"), shape.with(-1, 1));
    return inBlocks([a, b, model], [2], ([left, right]) => [vectorNorm(gapsOf(left, right, eps), p, [-1], true)]);
  });
  return record("distance", GAP_NORMS, [a, b], { p, eps }, norms);
}
