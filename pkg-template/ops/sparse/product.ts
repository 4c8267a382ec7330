// Products of a sparse matrix and a dense one, a block of entries at a time.
import { callInPlace } from "../../autograd/call.js";
import { each, record, wrt } from "../../autograd/derivative.js";
import { withRecording } from "../../autograd/mode.js";
import * as P from "../../generated/primitives.js";
import { scoped } from "../../runtime/scope.js";
import type { Tensor } from "../../tensor/tensor.js";
import { contiguous } from "../convert.js";
import { zeros } from "../create.js";
import { blockElements } from "../gaps.js";
import { cat } from "../join.js";

/** Calls `work` on the same run of entries of each vector, for runs whose rows of `width` make one block. */
function byBlocks<T>(vectors: Tensor[], width: number, work: (...runs: Tensor[]) => T): T[] {
  const step = Math.ceil(blockElements() / Math.max(width, 1));
  return Array.from({ length: Math.ceil(vectors[0].numel / step) || 1 }, (_, at) =>
    scoped(() => work(...vectors.map((vector) => P.slice(vector, 0, at * step, (at + 1) * step, 1)))),
  );
}

/** For each entry, the dot product of its row of `left` and its column's row of `right`. */
function sampledProduct(rows: Tensor, columns: Tensor, left: Tensor, right: Tensor): Tensor {
  const [a, b] = [contiguous(left), contiguous(right)];
  const dots = (i: Tensor, j: Tensor): Tensor =>
    P.sum(P.mul(P.indexSelect(a, i, 0), P.indexSelect(b, j, 0)), [1], false, a.dtype);
  return cat(byBlocks([rows, columns], a.shape[1], dots));
}

const SPARSE_PRODUCT = each<null>(
  wrt("b c d", (g, { b: dense, c: rows, d: columns }) => sampledProduct(rows, columns, g, dense)),
  wrt("a c d", (g, context) => sparseProduct(context.a, g, context.d, context.c, context.shape(1)[0])),
);

/** The matrix of `height` rows that has `values` at `rows` and `columns`, times a dense one of the same dtype. */
export function sparseProduct(values: Tensor, dense: Tensor, rows: Tensor, columns: Tensor, height: number): Tensor {
  const result = zeros([height, dense.shape[1]], dense.dtype);
  withRecording(false, () => {
    const source = contiguous(dense);
    byBlocks([rows, columns, values], dense.shape[1], (i, j, factors) => {
      const terms = callInPlace(P.table.mul, [P.indexSelect(source, j, 0), P.unsqueeze(factors, 1)]);
      callInPlace(P.table.indexAdd, [result, i, terms], [0]);
    });
  });
  return record("sparseMm", SPARSE_PRODUCT, [values, dense, rows, columns], null, result);
}
