// Attention written with its scores, for what the fused kernels cannot do: float64, and gradients of masks and gradients.
import { requiresGrad } from "../../autograd/graph.js";
import { mode, withRecording } from "../../autograd/mode.js";
import type { Grads } from "../../autograd/node.js";
import { checkpoint } from "../../backward/checkpoint.js";
import { DTypeError, ShapeError, showShape } from "../../errors.js";
import * as P from "../../generated/primitives.js";
import { cast } from "../../ops/convert.js";
import { zeros } from "../../ops/create.js";
import { commonShape, isFloat, product, sizeAlong } from "../../ops/dims.js";
import { cat } from "../../ops/join.js";
import { split } from "../../ops/split.js";
import { scoped } from "../../runtime/scope.js";
import { sameShape } from "../../tensor/layout.js";
import type { Tensor } from "../../tensor/tensor.js";
import type { DType } from "../../types.js";
import { count } from "./shared.js";

/** The operands and settings of the `attention` primitive. The two masks are added to the scores. */
export interface Attention {
  query: Tensor;
  key: Tensor;
  value: Tensor;
  mask: Tensor | undefined;
  padding: Tensor | undefined;
  /** One random int32 for each query, from which the weights that it drops follow. */
  seeds: Tensor | undefined;
  scale: number;
  /** Query `i` sees the keys up to `i + causal`. */
  causal: number | undefined;
  dropout: number;
}

/** The most scores that are held at once, unless one query of every head has more. */
const MOST_SCORES = 2 ** 21;

/** Whether the fused kernels take a tensor in its working dtype. */
export const isFusable = (input: Tensor): boolean => input.dtype === "float32" && input.numel > 0;

export const isConstant = (input: Tensor | undefined): boolean =>
  input === undefined || !mode.recording || !requiresGrad(input);

/** Repeats each head of a key or a value for the heads of the query that share it. */
export function repeatHeads(input: Tensor, query: Tensor): Tensor {
  const [heads, wanted] = [input.shape.at(-3), query.shape.at(-3)];
  if (heads === undefined || wanted === undefined || (heads !== wanted && wanted % heads !== 0)) {
    throw new ShapeError(
      `the heads of ${showShape(input.shape)} must divide those of the query ${showShape(query.shape)}`,
    );
  }
  if (heads === wanted || heads === 1) return input;
  const [batch, matrix] = [input.shape.slice(0, -3), input.shape.slice(-2)];
  const repeated = P.expand(P.unsqueeze(input, -3), [...batch, heads, wanted / heads, ...matrix]);
  return P.reshape(repeated, [...batch, wanted, ...matrix]);
}

/** A mask as what it adds to the scores. A dim that was expanded goes back to size 1, so the copy does not grow. */
export function asBias(given: Tensor, dtype: DType): Tensor {
  if (given.dtype === dtype) return given;
  const { shape, strides } = given._layout;
  const isRepeated = (dim: number): boolean => strides[dim] === 0 && shape[dim] > 1 && isConstant(given);
  const mask = shape.reduce((view, _, dim) => (isRepeated(dim) ? P.slice(view, dim, 0, 1, 1) : view), given);
  if (mask.dtype !== "bool" && !isFloat(mask))
    throw new DTypeError(`attnMask must be bool or floating-point, not ${mask.dtype}`);
  return P.expand(isFloat(mask) ? cast(mask, dtype) : P.where(mask, zeros([], dtype), -Infinity), shape);
}

/** All that is added to the scores. */
function biasOf({ query, key, mask, padding, causal }: Attention): Tensor | undefined {
  const terms = [mask, padding].filter((term) => term !== undefined);
  if (causal !== undefined) {
    const [queries, keys] = [query, key].map((x) => count(sizeAlong(x, -2)));
    terms.push(asBias(P.ge(P.unsqueeze(P.add(queries, causal), 1), keys), query.dtype));
  }
  return terms.length === 0 ? undefined : terms.reduce((sum, term) => P.add(sum, term));
}

/** The softmax of the scores, with zeros for a query that may attend nowhere. */
function weightsOf(attention: Attention): Tensor {
  const [{ query, key, scale, mask, padding, causal = 0 }, bias] = [attention, biasOf(attention)];
  const weigh = (added: Tensor | undefined): Tensor =>
    P.softmax(P.matmul(P.mul(query, scale), P.transpose(key, -1, -2), added), -1, false);
  const mayBlock = mask !== undefined || padding !== undefined || causal < 0;
  if (bias === undefined || !mayBlock || key.shape.at(-2) === 0) return weigh(bias);
  // Such queries are found in the mask, which is often far smaller than the scores.
  const blocked = withRecording(false, () => P.eq(P.amax(bias, [-1], true), -Infinity));
  return P.where(blocked, 0, weigh(P.where(blocked, 0, bias)));
}

/** Drops the same weights as the kernels do, by the hash that `Dropout` in `src/ops/attention.rs` describes. */
function dropped(weights: Tensor, { seeds, dropout }: Attention): Tensor {
  if (seeds === undefined) return weights;
  const shifted = (x: Tensor, by: number): Tensor => P.bitwiseAnd(P.bitwiseRightShift(x, by), 2 ** (32 - by) - 1);
  const round = (x: Tensor, by: number, factor: number): Tensor => P.mul(P.bitwiseXor(x, shifted(x, by)), factor | 0);
  const stays = scoped(() => {
    const spread = P.mul(P.arange(0, 1, sizeAlong(weights, -1), "int32"), 0x9e3779b9 | 0);
    const hash = round(round(P.bitwiseXor(seeds, spread), 16, 0x7feb352d), 15, 0x846ca68b);
    return P.ge(shifted(hash, 8), Math.floor(dropout * 2 ** 24));
  });
  return P.mul(weights, P.mul(cast(stays, weights.dtype), dropout < 1 ? 1 / (1 - dropout) : 0));
}

/** Attention for a few queries at a time. The backward pass computes each block's scores again. */
export function attendInBlocks(attention: Attention): Tensor {
  const { query, key, value, mask, padding, seeds, causal } = attention;
  const attend = (block: Attention): Tensor =>
    scoped(() => P.matmul(dropped(weightsOf(block), block), block.value, undefined));
  const heads = product(commonShape([query.shape.slice(0, -2), key.shape.slice(0, -2)]));
  const [queries, rows] = [sizeAlong(query, -2), Math.ceil(MOST_SCORES / (heads * sizeAlong(key, -2)))];
  if (rows >= queries) return attend(attention);
  const [parts, ...others] = [query, mask, padding, seeds].map((x) =>
    x !== undefined && (x.shape.at(-2) ?? 1) > 1 ? split(x, rows, -2) : [],
  );
  const blocks = parts.map((part, at) => {
    const [ownMask = mask, ownPadding = padding, ownSeeds] = others.map((pieces) => pieces.at(at));
    const offset = causal === undefined ? undefined : causal + at * rows;
    // The tensors go as arguments, since a checkpoint keeps only those alive.
    return checkpoint(
      (query, key, value, mask, padding, seeds) =>
        attend({ ...attention, query, key, value, mask, padding, seeds, causal: offset }),
      part,
      key,
      value,
      ownMask,
      ownPadding,
      ownSeeds,
    );
  });
  return cat(blocks, -2);
}

/** The gradients of the fused kernel's query, key and value, from ops that have gradients themselves. */
export function recordedGrads(g: Tensor, attention: Attention): Grads {
  const { query, scale } = attention;
  const inputs = [query, attention.key, attention.value];
  const [key, value] = inputs.slice(1).map((x) => (x.ndim > 2 ? repeatHeads(x, query) : x));
  const weights = weightsOf({ ...attention, key });
  const transposed = (x: Tensor): Tensor => P.transpose(x, -1, -2);
  const changes = dropped(P.matmul(g, transposed(value), undefined), attention);
  const scores = P.mul(P.mul(weights, scale), P.sub(changes, P.sum(P.mul(weights, changes), [-1], true, undefined)));
  return [
    P.matmul(scores, key, undefined),
    P.matmul(transposed(scores), query, undefined),
    P.matmul(transposed(dropped(weights, attention)), g, undefined),
  ].map((grad, at) => {
    const { shape } = inputs[at];
    if (sameShape(grad.shape, shape)) return grad;
    return P.sum(P.reshape(grad, [...shape.slice(0, -2), -1, ...shape.slice(-2)]), [-3], false, undefined);
  });
}
