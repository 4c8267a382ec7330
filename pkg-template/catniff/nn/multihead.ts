import { ShapeError, showShape, ValueError } from "../../errors.js";
import * as P from "../../generated/primitives.js";
import type { Tensor as MargayTensor } from "../../tensor/tensor.js";
import { apply } from "../apply.js";
import { attend, attentionWeights } from "../attention.js";
import type { dtype } from "../dtypes.js";
import type { Tensor } from "../tensor.js";
import type { Other } from "../types.js";
import { Linear } from "./layers.js";
import { requireSizes } from "./shared.js";

/** Attention over `[batch, length, embed]`. */
export class MultiheadAttention {
  qProjection: Linear;
  kProjection: Linear;
  vProjection: Linear;
  oProjection: Linear;
  embedDim: number;
  numHeads: number;
  headDim: number;
  dropout: number;

  constructor(embedDim: number, numHeads: number, dropout = 0, bias = true, device?: string, dtype?: dtype) {
    requireSizes("MultiheadAttention", { embedDim, numHeads });
    if (embedDim % numHeads !== 0)
      throw new ValueError(`${numHeads} heads do not divide ${embedDim} features`, "MultiheadAttention");
    this.qProjection = new Linear(embedDim, embedDim, bias, device, dtype);
    this.kProjection = new Linear(embedDim, embedDim, bias, device, dtype);
    this.vProjection = new Linear(embedDim, embedDim, bias, device, dtype);
    this.oProjection = new Linear(embedDim, embedDim, bias, device, dtype);
    this.embedDim = embedDim;
    this.numHeads = numHeads;
    this.headDim = embedDim / numHeads;
    this.dropout = dropout;
  }

  /**
   * The output, and the weights if they are needed: `[batch, target, source]`, or `[batch, heads, target, source]`
   * unaveraged. A 1 in the mask blocks a position.
   */
  forward(
    query: Other,
    key: Other,
    value: Other,
    needWeights = true,
    attnMask?: Other,
    averageAttnWeights = true,
    isCausal = false,
  ): [output: Tensor, weights: Tensor | undefined] {
    const options = { attnMask, rate: this.dropout, isCausal };
    const split = (x: MargayTensor): MargayTensor => {
      if (x.ndim < 2) throw new ShapeError(`expected [batch, length, embed], not ${showShape(x.shape)}`);
      return P.transpose(P.reshape(x, [...x.shape.slice(0, -1), this.numHeads, this.headDim]), -2, -3);
    };
    const join = (heads: MargayTensor): MargayTensor =>
      P.reshape(P.transpose(heads, -2, -3), [...heads.shape.slice(0, -3), heads.shape[heads.ndim - 2], this.embedDim]);
    const mix = (...projected: MargayTensor[]): MargayTensor[] => {
      const [q, k, v] = projected.map(split);
      if (!needWeights) return [join(attend(q, k, v, options))];
      const weights = attentionWeights(q, k, options);
      return [
        join(P.matmul(weights, v, undefined)),
        averageAttnWeights ? P.mean(weights, [-3], false, undefined) : weights,
      ];
    };
    const projected = [this.qProjection.forward(query), this.kProjection.forward(key), this.vProjection.forward(value)];
    const [mixed, weights] = apply<Tensor[], MargayTensor[]>("MultiheadAttention", mix, projected);
    return [this.oProjection.forward(mixed), weights];
  }
}
