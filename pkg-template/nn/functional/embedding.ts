// From indices to vectors.
import { callInPlace } from "../../autograd/call.js";
import { type Context, type Derivative, each, record, wrt } from "../../autograd/derivative.js";
import { isExclusive } from "../../autograd/graph.js";
import { mode, withRecording } from "../../autograd/mode.js";
import { addIntoZeros } from "../../derivatives/movement.js";
import { IndexError, ShapeError, showShape, ValueError } from "../../errors.js";
import * as P from "../../generated/primitives.js";
import { cast } from "../../ops/convert.js";
import { ones, zeros } from "../../ops/create.js";
import { requireInteger } from "../../ops/dims.js";
import { norm } from "../../ops/moments.js";
import { item } from "../../ops/read.js";
import { amax } from "../../ops/reduce.js";
import { publicSparse } from "../../ops/sparse/index.js";
import type { Tensor } from "../../tensor/tensor.js";
import type { Indices, Int } from "../../types.js";
import { widened } from "./shared.js";

interface Lookup {
  paddingIdx: Int | undefined;
  scaleGradByFreq: boolean;
}

/** What each lookup adds to its row's gradient. */
function rowGrads(g: Tensor, context: Context<Lookup>): Tensor {
  const [{ paddingIdx, scaleGradByFreq }, [count], index] = [context.attributes, context.shape(0), context.b];
  let rows = widened(g);
  if (scaleGradByFreq) {
    const uses = addIntoZeros(P.table.indexAdd, [count], index, ones(index.shape, rows.dtype), [0]);
    rows = P.div(rows, P.unsqueeze(P.indexSelect(uses, index, 0), 1));
  }
  return paddingIdx === undefined ? rows : P.where(P.unsqueeze(P.eq(index, (paddingIdx + count) % count), 1), 0, rows);
}

const denseGrad = (g: Tensor, context: Context<Lookup>): Tensor =>
  addIntoZeros(P.table.indexAdd, context.shape(0), context.b, rowGrads(g, context), [0]);

const EMBEDDING: Derivative<Lookup> = {
  ...each(wrt("b", denseGrad)),
  addInto: (total, g, context) =>
    void callInPlace(P.table.indexAdd, [total, context.b, cast(rowGrads(g, context), total.dtype)], [0]),
};

/** A gradient that is differentiated, batched or checked for anomalies has to be dense. */
const SPARSE_EMBEDDING = each<Lookup>(
  wrt("b", (g, context) => {
    if (mode.recording || mode.batching !== null || mode.watcher !== null) return denseGrad(g, context);
    const indices = P.unsqueeze(P.cast(context.b, "int64"), 0);
    const rows = cast(rowGrads(g, context), g.dtype);
    return publicSparse(indices, isExclusive(rows) ? rows : P.cast(rows, g.dtype), context.shape(0));
  }),
);

/** Scales the rows at `index` down to `maxNorm`, in place. */
function renormalize(weight: Tensor, index: Tensor, maxNorm: number, normType: number): void {
  const rows = widened(P.indexSelect(weight, index, 0));
  const norms = norm(rows, normType, 1, true);
  const scaled = P.mul(rows, P.where(P.gt(norms, maxNorm), P.div(maxNorm, P.add(norms, 1e-7)), 1));
  const places = P.expand(P.unsqueeze(index, 1), rows.shape);
  callInPlace(P.table.scatter, [weight, places, cast(scaled, weight.dtype)], [0, "replace"]);
}

/**
 * The rows of a `[count, size]` weight at `input`, as `[...input.shape, size]`.
 *
 * Row `paddingIdx` gets no gradient. `maxNorm` first scales the rows that are used down to that norm, in `weight`
 * itself. `scaleGradByFreq` divides each row's gradient by the number of its uses. With `sparse`, a weight that is a leaf gets
 * a sparse gradient, which has only the rows that were used.
 *
 * @op nn.functional
 */
export function embedding(
  input: Indices,
  weight: Tensor,
  paddingIdx?: Int,
  maxNorm?: number,
  normType = 2,
  scaleGradByFreq = false,
  sparse = false,
): Tensor {
  if (weight.ndim !== 2) throw new ShapeError(`the weight must be [count, size], not ${showShape(weight.shape)}`);
  const [rows, size] = weight.shape;
  if (paddingIdx !== undefined && (paddingIdx < -rows || paddingIdx >= rows)) {
    throw new IndexError(`paddingIdx ${paddingIdx} is out of range for ${rows} rows`);
  }
  const index = P.reshape(input, [input.numel]);
  const result = withRecording(false, () => {
    if (maxNorm !== undefined) renormalize(weight, index, maxNorm, normType);
    return P.indexSelect(weight, index, 0);
  });
  const derivative = sparse && weight.isLeaf ? SPARSE_EMBEDDING : EMBEDDING;
  record("embedding", derivative, [weight, index], { paddingIdx, scaleGradByFreq }, result);
  return input.ndim === 1 ? result : P.view(result, [...input.shape, size]);
}

/**
 * Adds a last dim that has a 1 at each index and 0 elsewhere, in `int64`. Without `numClasses`, its size is the
 * largest index plus one.
 *
 * @op nn.functional
 */
export function oneHot(tensor: Indices, numClasses: Int = -1): Tensor {
  requireInteger("the tensor", tensor);
  if (numClasses < -1 || numClasses === 0 || (numClasses === -1 && tensor.numel === 0)) {
    throw new ValueError(`numClasses must be positive, or -1 for a tensor that is not empty; it is ${numClasses}`);
  }
  const classes = numClasses === -1 ? Math.max(Number(item(amax(tensor))) + 1, 1) : numClasses;
  const index = P.unsqueeze(tensor, -1);
  const inputs = [zeros([...tensor.shape, classes], "int64"), index, P.expand(ones([], "int64"), index.shape)];
  return callInPlace(P.table.scatter, inputs, [-1, "replace"]);
}
