// Transformer blocks and stacks of them. Inputs and masks are as for `MultiheadAttention`.

import { type Arguments, bind, MAX_LAYERS, PLACEMENT, type Settings } from "../../api/arguments.js";
import { showValue, ValueError } from "../../errors.js";
import * as F from "../../generated/namespaces/nn.functional.js";
import { add, full, triu } from "../../generated/namespaces/root.js";
import { scoped } from "../../runtime/scope.js";
import type { Tensor } from "../../tensor/tensor.js";
import { deepCopy } from "../copy.js";
import { xavierUniform_ } from "../init.js";
import { Module } from "../module.js";
import { Dropout } from "./activations.js";
import { MultiheadAttention } from "./attention.js";
import { ModuleList } from "./containers.js";
import { Linear } from "./linear.js";
import { LayerNorm } from "./norms.js";

const NETWORK = 'dimFeedforward:Int=2048, dropout:number=0.1, activation:"relu"|"gelu"|function="relu"';
const NORMS =
  `layerNormEps:number=1e-5, batchFirst:boolean=false, normFirst:boolean=false, bias:boolean=true, ${PLACEMENT}` as const;
const BLOCK = `dModel:Int, nhead:Int, ${NETWORK}, ${NORMS}` as const;
const WHOLE =
  `dModel:Int=512, nhead:Int=8, numEncoderLayers:Int=6, numDecoderLayers:Int=6, ${NETWORK}, customEncoder?:null, customDecoder?:null, ${NORMS}` as const;
const SQUARE = `sz:Int, ${PLACEMENT}` as const;
const BOTH =
  "srcMask?:Tensor, tgtMask?:Tensor, memoryMask?:Tensor, srcKeyPaddingMask?:Tensor, tgtKeyPaddingMask?:Tensor, memoryKeyPaddingMask?:Tensor, srcIsCausal:boolean=false, tgtIsCausal:boolean=false, memoryIsCausal:boolean=false";
const ENCODER_LAYER = "srcMask?:Tensor, srcKeyPaddingMask?:Tensor, isCausal:boolean=false";
const ENCODER = "mask?:Tensor, srcKeyPaddingMask?:Tensor, isCausal:boolean=false";
const DECODER =
  "tgtMask?:Tensor, memoryMask?:Tensor, tgtKeyPaddingMask?:Tensor, memoryKeyPaddingMask?:Tensor, tgtIsCausal:boolean=false, memoryIsCausal:boolean=false";

/** A layer that takes and gives one tensor. */
export type Layer = Module & { forward(input: Tensor): Tensor };

type BlockSettings = Settings<typeof BLOCK>;

const attentionFor = ({ dModel, nhead, dropout, bias, batchFirst, device, dtype }: BlockSettings): MultiheadAttention =>
  new MultiheadAttention(dModel, nhead, { dropout, bias, batchFirst, device, dtype });
const normFor = ({ dModel, layerNormEps: eps, bias, device, dtype }: BlockSettings): LayerNorm =>
  new LayerNorm(dModel, { eps, bias, device, dtype });

/** Self-attention and a two-layer network, each added to its input. Norms follow them, or with `normFirst` lead. */
export abstract class TransformerBlock extends Module {
  declare selfAttn: MultiheadAttention;
  declare linear1: Linear;
  declare dropout: Dropout;
  declare linear2: Linear;
  declare norm1: Layer;
  declare norm2: Layer;
  declare dropout1: Dropout;
  declare dropout2: Dropout;
  declare normFirst: boolean;
  declare activation: (input: Tensor) => Tensor;

  /** @internal All that follows the attention, in PyTorch's order, for this many residual branches. */
  protected _build(settings: BlockSettings, branches: number): void {
    const { dModel, dimFeedforward, dropout, activation, bias, device, dtype } = settings;
    this.linear1 = new Linear(dModel, dimFeedforward, { bias, device, dtype });
    this.dropout = new Dropout(dropout);
    this.linear2 = new Linear(dimFeedforward, dModel, { bias, device, dtype });
    for (let at = 1; at <= branches; at++) Object.assign(this, { [`norm${at}`]: normFor(settings) });
    for (let at = 1; at <= branches; at++) Object.assign(this, { [`dropout${at}`]: new Dropout(dropout) });
    this.normFirst = settings.normFirst;
    this.activation = activation === "relu" ? F.relu : activation === "gelu" ? F.gelu : activation;
  }

  /** @internal */
  override _isPyTorchs(field: string): boolean {
    return field === "selfAttn" || field === "multiheadAttn";
  }

  /** @internal */
  protected _residual(input: Tensor, norm: Layer, dropout: Dropout, branch: (input: Tensor) => Tensor): Tensor {
    if (this.normFirst) return add(input, dropout.forward(branch(norm.forward(input))));
    return norm.forward(add(input, dropout.forward(branch(input))));
  }

  /** @internal */
  protected _feedForward(input: Tensor): Tensor {
    return this.linear2.forward(this.dropout.forward(this.activation(this.linear1.forward(input))));
  }
}

export class TransformerEncoderLayer extends TransformerBlock {
  constructor(...args: Arguments<typeof BLOCK>) {
    super();
    const settings = bind(this, BLOCK, args);
    this.selfAttn = attentionFor(settings);
    this._build(settings, 2);
  }

  forward(src: Tensor, ...args: Arguments<typeof ENCODER_LAYER>): Tensor {
    const { srcMask, srcKeyPaddingMask, isCausal } = bind("TransformerEncoderLayer", ENCODER_LAYER, args);
    const attend = (x: Tensor): Tensor =>
      this.selfAttn.forward(x, x, x, srcKeyPaddingMask, false, srcMask, true, isCausal)[0];
    const attended = this._residual(src, this.norm1, this.dropout1, attend);
    return this._residual(attended, this.norm2, this.dropout2, (x) => this._feedForward(x));
  }
}

/** Between self-attention and the network it attends to `memory`, which is an encoder's output. */
export class TransformerDecoderLayer extends TransformerBlock {
  declare multiheadAttn: MultiheadAttention;
  declare norm3: Layer;
  declare dropout3: Dropout;

  constructor(...args: Arguments<typeof BLOCK>) {
    super();
    const settings = bind(this, BLOCK, args);
    this.selfAttn = attentionFor(settings);
    this.multiheadAttn = attentionFor(settings);
    this._build(settings, 3);
  }

  forward(tgt: Tensor, memory: Tensor, ...args: Arguments<typeof DECODER>): Tensor {
    const { tgtMask, memoryMask, tgtKeyPaddingMask, memoryKeyPaddingMask, tgtIsCausal, memoryIsCausal } = bind(
      "TransformerDecoderLayer",
      DECODER,
      args,
    );
    const attend = (x: Tensor): Tensor =>
      this.selfAttn.forward(x, x, x, tgtKeyPaddingMask, false, tgtMask, true, tgtIsCausal)[0];
    const recall = (x: Tensor): Tensor =>
      this.multiheadAttn.forward(x, memory, memory, memoryKeyPaddingMask, false, memoryMask, true, memoryIsCausal)[0];
    const attended = this._residual(tgt, this.norm1, this.dropout1, attend);
    const recalled = this._residual(attended, this.norm2, this.dropout2, recall);
    return this._residual(recalled, this.norm3, this.dropout3, (x) => this._feedForward(x));
  }
}

/** `numLayers` copies of a block, which all start with its weights, and an optional last norm. */
export abstract class Stack<T extends Module> extends Module {
  layers: ModuleList<T>;
  norm: Layer | undefined;

  constructor(layer: T, numLayers: number | { numLayers: number; norm?: Layer }, norm?: Layer | { norm?: Layer }) {
    super();
    const refuse = (message: string): never => {
      throw new ValueError(message, this.constructor.name);
    };
    const given = {
      ...(typeof numLayers === "object" ? numLayers : { numLayers }),
      ...(norm instanceof Module ? { norm } : norm),
    };
    const { numLayers: count, norm: last, ...others } = given;
    for (const key in others) refuse(`there is no option "${key}"; there are numLayers, norm`);
    if (!(layer instanceof Module)) refuse(`expected a layer to copy, not ${showValue(layer)}`);
    if (!Number.isInteger(count) || count < 0 || count > MAX_LAYERS)
      refuse(`numLayers must be a whole number up to ${MAX_LAYERS}, not ${showValue(count)}`);
    this.layers = new ModuleList(Array.from({ length: count }, () => deepCopy(layer)));
    this.norm = last;
  }
}

export class TransformerEncoder extends Stack<TransformerEncoderLayer> {
  forward(src: Tensor, ...args: Arguments<typeof ENCODER>): Tensor {
    const { mask, srcKeyPaddingMask, isCausal } = bind("TransformerEncoder", ENCODER, args);
    let output = src;
    for (const layer of this.layers) output = layer.forward(output, mask, srcKeyPaddingMask, isCausal);
    return this.norm?.forward(output) ?? output;
  }
}

export class TransformerDecoder extends Stack<TransformerDecoderLayer> {
  forward(tgt: Tensor, memory: Tensor, ...args: Arguments<typeof DECODER>): Tensor {
    let output = tgt;
    for (const layer of this.layers) output = layer.forward(output, memory, ...args);
    return this.norm?.forward(output) ?? output;
  }
}

/**
 * An encoder and a decoder, each with a last norm, whose matrices start Xavier-uniform. `customEncoder` and
 * `customDecoder` only hold PyTorch's positions: assign to `encoder` or `decoder` instead.
 */
export class Transformer extends Module {
  encoder: TransformerEncoder;
  decoder: TransformerDecoder;
  readonly dModel: number;
  readonly nhead: number;
  readonly batchFirst: boolean;

  constructor(...args: Arguments<typeof WHOLE>) {
    super();
    const {
      numEncoderLayers,
      numDecoderLayers,
      customEncoder: _,
      customDecoder: __,
      ...block
    } = bind(this, WHOLE, args);
    const [encoding, decoding] = [new TransformerEncoderLayer(block), new TransformerDecoderLayer(block)];
    this.encoder = new TransformerEncoder(encoding, numEncoderLayers, normFor(block));
    this.decoder = new TransformerDecoder(decoding, numDecoderLayers, normFor(block));
    encoding.dispose();
    decoding.dispose();
    this.dModel = block.dModel;
    this.nhead = block.nhead;
    this.batchFirst = block.batchFirst;
    for (const parameter of this.parameters()) if (parameter.ndim > 1) xavierUniform_(parameter);
  }

  /** A `[sz, sz]` mask that hides later positions: `-Infinity` above the diagonal, and 0 elsewhere. */
  static generateSquareSubsequentMask(...args: Arguments<typeof SQUARE>): Tensor {
    const { sz, device, dtype } = bind("generateSquareSubsequentMask", SQUARE, args);
    return scoped(() => triu(full([sz, sz], -Infinity, { device, dtype }), 1));
  }

  forward(src: Tensor, tgt: Tensor, ...args: Arguments<typeof BOTH>): Tensor {
    const { srcMask, srcKeyPaddingMask, srcIsCausal, ...others } = bind("Transformer", BOTH, args);
    return this.decoder.forward(tgt, this.encoder.forward(src, srcMask, srcKeyPaddingMask, srcIsCausal), others);
  }
}
