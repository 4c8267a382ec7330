import { type Arguments, bind, PLACEMENT } from "../../api/arguments.js";
import * as F from "../../generated/namespaces/nn.functional.js";
import type { Tensor } from "../../tensor/tensor.js";
import { EmbeddingTable, sizesOfTable } from "./embedding.js";

const LOOKUP =
  'maxNorm?:number, normType:number=2, scaleGradByFreq:boolean=false, mode:"sum"|"mean"|"max"="mean", sparse:boolean=false';
const BAGS = "includeLastOffset:boolean=false, paddingIdx?:Int";
const EMBEDDING_BAG = `numEmbeddings:Int, embeddingDim:Int, ${LOOKUP}, _weight?:Tensor, ${BAGS}, ${PLACEMENT}` as const;
const PRETRAINED = `freeze:boolean=true, ${LOOKUP}, ${BAGS}` as const;

/** The sum, mean or maximum of the rows of `weight` for each bag of indices. See `nn.functional.embeddingBag`. */
export class EmbeddingBag extends EmbeddingTable {
  declare mode: "sum" | "mean" | "max";
  declare includeLastOffset: boolean;

  constructor(...args: Arguments<typeof EMBEDDING_BAG>) {
    super();
    this._build(bind(this, EMBEDDING_BAG, args));
  }

  /** A layer on the storage of a `[numEmbeddings, embeddingDim]` table, frozen unless `freeze` is false. */
  static fromPretrained(embeddings: Tensor, ...args: Arguments<typeof PRETRAINED>): EmbeddingBag {
    const { freeze, ...lookup } = bind("fromPretrained", PRETRAINED, args);
    return new this(...sizesOfTable(embeddings), { ...lookup, _weight: embeddings }).requiresGrad_(!freeze);
  }

  forward(input: Tensor, offsets?: Tensor, perSampleWeights?: Tensor): Tensor;
  forward(input: Tensor, offsets: Tensor | undefined, options: { perSampleWeights?: Tensor }): Tensor;
  forward(input: Tensor, options: { offsets?: Tensor; perSampleWeights?: Tensor }): Tensor;
  forward(input: Tensor, ...args: unknown[]): Tensor {
    const given = bind<string>("EmbeddingBag", "offsets?:Indices, perSampleWeights?:unchecked", args) as {
      offsets?: Tensor;
      perSampleWeights?: Tensor;
    };
    const { maxNorm, normType, scaleGradByFreq, mode, sparse, includeLastOffset, paddingIdx } = this;
    return F.embeddingBag(input, this.weight, {
      ...given,
      maxNorm,
      normType,
      scaleGradByFreq,
      mode,
      sparse,
      includeLastOffset,
      paddingIdx,
    });
  }
}
