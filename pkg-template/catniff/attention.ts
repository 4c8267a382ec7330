// Attention with catniff's masks, in which a 1 blocks a position.
import * as P from "../generated/primitives.js";
import { scaledDotProductAttention } from "../nn/functional/attention.js";
import { dropout } from "../nn/functional/dropout.js";
import { ones } from "../ops/create.js";
import { triu } from "../ops/triangles.js";
import type { Tensor as MargayTensor } from "../tensor/tensor.js";
import { toFloat, toMask } from "./operands.js";
import { Tensor } from "./tensor.js";
import type { Other } from "./types.js";

export interface AttentionOptions {
  attnMask: Other | undefined;
  /** The rate of dropout on the weights while `Tensor.training` is on. */
  rate: number;
  /** Takes the mask's place. */
  isCausal: boolean;
  /** What the scores are divided by; the root of the query's last size. */
  scale?: number | undefined;
}

export function attend(
  query: MargayTensor,
  key: MargayTensor,
  value: MargayTensor,
  { attnMask, rate, isCausal, scale }: AttentionOptions,
): MargayTensor {
  const allowed = isCausal || attnMask == null ? undefined : P.logicalNot(toMask(attnMask));
  const factor = scale === undefined ? undefined : 1 / scale;
  const [q, k, v] = [query, key, value].map(toFloat);
  return scaledDotProductAttention(q, k, v, allowed, Tensor.training ? rate : 0, isCausal, factor);
}

/** The weights that `attend` gives the values. A query that may attend nowhere has zeros. */
export function attentionWeights(
  query: MargayTensor,
  key: MargayTensor,
  { attnMask, rate, isCausal }: AttentionOptions,
): MargayTensor {
  const scaled = P.div(query, Math.sqrt(query.shape[query.ndim - 1]));
  const scores = P.matmul(scaled, P.transpose(key, -1, -2), undefined);
  const blocked = isCausal ? triu(ones(scores.shape.slice(-2), "bool"), 1) : attnMask == null ? null : toMask(attnMask);
  if (blocked === null) return dropout(P.softmax(scores, -1, false), rate, Tensor.training);
  const isIdle = P.amin(blocked, [-1], true);
  const weights = P.softmax(P.where(P.logicalXor(blocked, isIdle), -Infinity, scores), -1, false);
  return dropout(P.where(isIdle, 0, weights), rate, Tensor.training);
}
