import { type Arguments, bind, PLACEMENT, type Settings } from "../../api/arguments.js";
import { lowered } from "../../autograd/mode.js";
import { DTypeError, ShapeError, showShape, ValueError } from "../../errors.js";
import * as F from "../../generated/namespaces/nn.functional.js";
import * as P from "../../generated/primitives.js";
import { cast } from "../../ops/convert.js";
import { arange, zeros } from "../../ops/create.js";
import { isFloat } from "../../ops/dims.js";
import { cat } from "../../ops/join.js";
import { linear, matmul } from "../../ops/products.js";
import { mean, softmax } from "../../ops/reduce.js";
import { chunk } from "../../ops/split.js";
import { sameShape } from "../../tensor/layout.js";
import type { Tensor } from "../../tensor/tensor.js";
import type { DType } from "../../types.js";
import { attend } from "../functional/attention.js";
import { requireShape } from "../functional/shared.js";
import { xavierNormal_, xavierUniform_, zeros_ } from "../init.js";
import { Module } from "../module.js";
import { Linear } from "./linear.js";
import { asOneOp, constantParameter, emptyParameter } from "./parameters.js";

const ATTENTION =
  `embedDim:Int, numHeads:Int, dropout:number=0, bias:boolean=true, addBiasKv:boolean=false, addZeroAttn:boolean=false, kdim?:Int, vdim?:Int, batchFirst:boolean=false, ${PLACEMENT}` as const;
const MASKS =
  "keyPaddingMask?:Tensor, needWeights:boolean=true, attnMask?:Tensor, averageAttnWeights:boolean=true, isCausal:boolean=false";

/** True where a query would see a later key. */
const laterKeys = (queries: number, keys: number): Tensor => P.lt(P.unsqueeze(arange(queries), 1), arange(keys));

/** What a mask adds to the scores: a float one itself, and −∞ where a bool one is set. */
function additive(name: string, mask: Tensor, dtype: DType): Tensor {
  if (isFloat(mask)) return cast(mask, dtype);
  if (mask.dtype !== "bool") throw new DTypeError(`${name} must be bool or floating-point, not ${mask.dtype}`);
  return P.where(mask, -Infinity, zeros([], dtype));
}

/**
 * Attention with several heads. Inputs are `[length, batch, embed]`, `[batch, length, embed]` with `batchFirst`, or
 * `[length, embed]`.
 */
export class MultiheadAttention extends Module {
  declare readonly embedDim: number;
  declare readonly numHeads: number;
  declare dropout: number;
  declare addZeroAttn: boolean;
  declare batchFirst: boolean;
  readonly kdim: number;
  readonly vdim: number;
  readonly headDim: number;
  /** The projections of query, key and value as one `[3 * embedDim, embedDim]`, unless `kdim` or `vdim` differs. */
  inProjWeight: Tensor | undefined;
  qProjWeight: Tensor | undefined;
  kProjWeight: Tensor | undefined;
  vProjWeight: Tensor | undefined;
  inProjBias: Tensor | undefined;
  biasK: Tensor | undefined;
  biasV: Tensor | undefined;
  outProj: Linear;

  constructor(...args: Arguments<typeof ATTENTION>) {
    super();
    const { bias, addBiasKv, dtype, device, ...fields } = bind(this, ATTENTION, args);
    const { embedDim, numHeads, kdim = embedDim, vdim = embedDim } = fields;
    if (embedDim < 1 || numHeads < 1 || embedDim % numHeads !== 0) {
      throw new ValueError(`${numHeads} heads do not divide embedDim ${embedDim}`, "MultiheadAttention");
    }
    Object.assign(this, fields);
    this.kdim = kdim;
    this.vdim = vdim;
    this.headDim = embedDim / numHeads;
    const weight = (...shape: number[]): Tensor => xavierUniform_(emptyParameter(this, shape, dtype));
    if (kdim === embedDim && vdim === embedDim) this.inProjWeight = weight(3 * embedDim, embedDim);
    else
      [this.qProjWeight, this.kProjWeight, this.vProjWeight] = [embedDim, kdim, vdim].map((size) =>
        weight(embedDim, size),
      );
    if (bias) this.inProjBias = constantParameter(this, [3 * embedDim], 0, dtype);
    if (addBiasKv)
      [this.biasK, this.biasV] = [0, 1].map(() => xavierNormal_(emptyParameter(this, [1, 1, embedDim], dtype)));
    this.outProj = new Linear(embedDim, embedDim, { bias, device, dtype });
    if (this.outProj.bias !== undefined) zeros_(this.outProj.bias);
  }

  /**
   * The output, and with `needWeights` the weights: `[batch, queries, keys]`, or `[batch, heads, queries, keys]` unless
   * they are averaged. `keyPaddingMask` is `[batch, keys]`; `attnMask` is `[queries, keys]` or
   * `[batch * heads, queries, keys]`. A bool mask blocks where it is true, and a float one is added to the scores.
   * `isCausal` blocks later keys, and needs no mask.
   */
  forward(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    ...args: Arguments<typeof MASKS>
  ): [output: Tensor, weights: Tensor | undefined] {
    return asOneOp(this, query, () => {
      const given = bind("MultiheadAttention", "query:Tensor, key:Tensor, value:Tensor", [query, key, value]);
      return this.attend([given.query, given.key, given.value], bind("MultiheadAttention", MASKS, args));
    });
  }

  /** @internal */
  override _isPyTorchs(field: string): boolean {
    return /^((in|q|k|v)ProjWeight|inProjBias|bias[KV]|outProj)$/.test(field);
  }

  private attend(inputs: Tensor[], options: Settings<typeof MASKS>): [Tensor, Tensor | undefined] {
    const batched = inputs[0].ndim === 3;
    const [query, key, value] = this.toHeads(this.project(inputs), batched);
    const [batch, , queries] = query.shape;
    const { needWeights, isCausal, attnMask } = options;
    // As in PyTorch, `isCausal` is trusted to describe the mask, unless there is padding too.
    const isImplied = isCausal && (attnMask === undefined || options.keyPaddingMask === undefined);
    const causal = isImplied && !needWeights && this.extraKeys === 0;
    const given = causal ? { ...options, isCausal: false, attnMask: undefined } : options;
    const [mask, padding] = this.masksOf(given, query, key.shape[2] - this.extraKeys, batched);
    const dropout = this.training ? this.dropout : 0;
    let weights: Tensor | undefined;
    if (needWeights) {
      const scores = matmul(P.mul(query, this.headDim ** -0.5), P.transpose(key, 2, 3));
      const masked = [mask, padding].reduce<Tensor>((sum, term) => (term ? P.add(sum, term) : sum), scores);
      weights = F.dropout(softmax(masked, -1), dropout);
    }
    const heads = weights
      ? matmul(weights, value)
      : attend(query, key, value, { mask, padding, dropout, causal: causal ? 0 : undefined });
    const lengthFirst = batched && !this.batchFirst;
    const leading = !batched ? [queries] : lengthFirst ? [queries, batch] : [batch, queries];
    const joined = P.reshape(P.permute(heads, lengthFirst ? [2, 0, 1, 3] : [0, 2, 1, 3]), [...leading, this.embedDim]);
    if (weights !== undefined && options.averageAttnWeights) weights = mean(weights, 1);
    if (weights !== undefined && !batched) weights = P.select(weights, 0, 0);
    return [linear(joined, this.outProj.weight, this.outProj.bias), weights];
  }

  private get extraKeys(): number {
    return Number(this.biasK !== undefined) + Number(this.addZeroAttn);
  }

  private project(inputs: Tensor[]): Tensor[] {
    const [query, key, value] = inputs;
    const batchDim = this.batchFirst ? 0 : 1;
    const fits =
      (query.ndim === 2 || (query.ndim === 3 && query.shape[batchDim] === key.shape[batchDim])) &&
      key.ndim === query.ndim &&
      sameShape(key.shape.slice(0, -1), value.shape.slice(0, -1)) &&
      [this.embedDim, this.kdim, this.vdim].every((size, at) => inputs[at].shape.at(-1) === size);
    if (!fits) {
      const layout = this.batchFirst ? "[batch, length, size]" : "[length, batch, size]";
      throw new ShapeError(
        `query, key and value must be ${layout} with sizes ${this.embedDim}, ${this.kdim} and ${this.vdim}, ` +
          `not ${inputs.map(({ shape }) => showShape(shape)).join(", ")}`,
      );
    }
    const { inProjWeight: packed, inProjBias: bias } = this;
    if (packed !== undefined && query === key && key === value) return chunk(linear(query, packed, bias), 3, -1);
    const weights = packed ? chunk(packed, 3) : [this.qProjWeight, this.kProjWeight, this.vProjWeight];
    const biases = bias ? chunk(bias, 3) : [];
    return inputs.map((input, at) => linear(input, weights[at] as Tensor, biases[at]));
  }

  /** Each as `[batch, heads, length, headDim]`, keys and values with the extra steps that the settings ask for. */
  private toHeads(projected: Tensor[], batched: boolean): Tensor[] {
    return projected.map((tensor, at) => {
      let steps = !batched ? P.unsqueeze(tensor, 0) : this.batchFirst ? tensor : P.transpose(tensor, 0, 1);
      const [batch] = steps.shape;
      if (at > 0 && this.extraKeys > 0) {
        const extras = [at === 1 ? this.biasK : this.biasV, this.addZeroAttn ? zeros([], tensor.dtype) : undefined];
        steps = cat(
          [steps, ...extras.flatMap((extra) => (extra ? P.expand(lowered(extra), [batch, 1, this.embedDim]) : []))],
          1,
        );
      }
      return P.transpose(P.reshape(steps, [batch, steps.shape[1], this.numHeads, this.headDim]), 1, 2);
    });
  }

  /** What `attnMask` and `keyPaddingMask` add to the scores. */
  private masksOf(
    options: Settings<typeof MASKS>,
    query: Tensor,
    keys: number,
    batched: boolean,
  ): (Tensor | undefined)[] {
    const [batch, heads, queries] = query.shape;
    const { keyPaddingMask, attnMask = options.isCausal ? laterKeys(queries, keys) : undefined } = options;
    let mask: Tensor | undefined;
    let padding: Tensor | undefined;
    if (attnMask !== undefined) {
      requireShape("attnMask", attnMask, [queries, keys], [batch * heads, queries, keys]);
      mask = additive("attnMask", attnMask, query.dtype);
      if (mask.ndim === 3) mask = P.reshape(mask, [batch, heads, queries, keys]);
    }
    if (keyPaddingMask !== undefined) {
      requireShape("keyPaddingMask", keyPaddingMask, batched ? [batch, keys] : [keys]);
      padding = P.reshape(additive("keyPaddingMask", keyPaddingMask, query.dtype), [batch, 1, 1, keys]);
    }
    return [mask, padding].map((term) => (term && this.extraKeys > 0 ? F.pad(term, [0, this.extraKeys]) : term));
  }
}
