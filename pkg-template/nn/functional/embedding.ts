// From indices to vectors.
import { assign, callInPlace } from "../../autograd/call.js";
import { each, record, wrt } from "../../autograd/derivative.js";
import { withRecording } from "../../autograd/mode.js";
import { addIntoZeros } from "../../derivatives/movement.js";
import { IndexError, ShapeError, showShape, ValueError } from "../../errors.js";
import * as P from "../../generated/primitives.js";
import { cast } from "../../ops/convert.js";
import { ones, zeros } from "../../ops/create.js";
import { requireInteger } from "../../ops/dims.js";
import { norm } from "../../ops/moments.js";
import { item } from "../../ops/read.js";
import { amax } from "../../ops/reduce.js";
import type { Tensor } from "../../tensor/tensor.js";
import type { Indices, Int } from "../../types.js";
import { widened } from "./shared.js";

const EMBEDDING = each<{ paddingIdx: Int | undefined; scaleGradByFreq: boolean }>(
  wrt("b", (g, context) => {
    const [{ paddingIdx, scaleGradByFreq }, shape, index] = [context.attributes, context.shape(0), context.b];
    let rows = widened(g);
    if (scaleGradByFreq) {
      const uses = addIntoZeros(P.table.indexAdd, [shape[0]], index, ones(index.shape, rows.dtype), [0]);
      rows = P.div(rows, P.unsqueeze(P.indexSelect(uses, index, 0), 1));
    }
    const grad = addIntoZeros(P.table.indexAdd, shape, index, rows, [0]);
    if (paddingIdx !== undefined) assign(P.select(grad, 0, paddingIdx), 0);
    return grad;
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
 * itself. `scaleGradByFreq` divides each row's gradient by the number of its uses. Gradients are never `sparse`.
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
  if (sparse) throw new ValueError("sparse gradients are not supported");
  const [rows, size] = weight.shape;
  if (paddingIdx !== undefined && (paddingIdx < -rows || paddingIdx >= rows)) {
    throw new IndexError(`paddingIdx ${paddingIdx} is out of range for ${rows} rows`);
  }
  const index = P.reshape(input, [input.numel]);
  const result = withRecording(false, () => {
    if (maxNorm !== undefined) renormalize(weight, index, maxNorm, normType);
    return P.indexSelect(weight, index, 0);
  });
  record("embedding", EMBEDDING, [weight, index], { paddingIdx, scaleGradByFreq }, result);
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
