import { type Arguments, bind, PLACEMENT } from "../../api/arguments.js";
import { assign } from "../../autograd/call.js";
import { IndexError, ShapeError, showShape } from "../../errors.js";
import * as F from "../../generated/namespaces/nn.functional.js";
import * as P from "../../generated/primitives.js";
import { sameShape } from "../../tensor/layout.js";
import { Tensor } from "../../tensor/tensor.js";
import { untracked } from "../gradients.js";
import { normal_ } from "../init.js";
import { Module } from "../module.js";
import { Parameter } from "../parameter.js";
import { emptyParameter } from "./parameters.js";

const LOOKUP =
  "paddingIdx?:Int, maxNorm?:number, normType:number=2, scaleGradByFreq:boolean=false, sparse:boolean=false";
const EMBEDDING =
  `numEmbeddings:Int, embeddingDim:Int, ${LOOKUP}, _weight?:Tensor, _freeze:boolean=false, ${PLACEMENT}` as const;
const PRETRAINED = `freeze:boolean=true, ${LOOKUP}` as const;

/** A row of `weight` for each index. Rows start standard normal, but row `paddingIdx` at zero, where it stays. */
export class Embedding extends Module {
  declare readonly numEmbeddings: number;
  declare readonly embeddingDim: number;
  declare paddingIdx: number | undefined;
  declare maxNorm: number | undefined;
  declare normType: number;
  declare scaleGradByFreq: boolean;
  declare sparse: boolean;
  weight: Tensor;

  constructor(...args: Arguments<typeof EMBEDDING>) {
    super();
    const { _weight, _freeze, dtype, device: _, ...fields } = bind(this, EMBEDDING, args);
    const { numEmbeddings: rows, embeddingDim, paddingIdx: row } = fields;
    if (row !== undefined && (row < -rows || row >= rows)) {
      throw new IndexError(`paddingIdx ${row} is out of range for ${rows} rows`, "Embedding");
    }
    Object.assign(this, fields, { paddingIdx: row !== undefined && row < 0 ? row + rows : row });
    if (_weight !== undefined && !sameShape(_weight.shape, [rows, embeddingDim])) {
      throw new ShapeError(
        `a table of shape ${showShape(_weight.shape)} is not [${rows}, ${embeddingDim}]`,
        "Embedding",
      );
    }
    this.weight = _weight ? new Parameter(_weight, false) : normal_(emptyParameter(this, [rows, embeddingDim], dtype));
    if (row !== undefined && !_weight) untracked(() => void assign(P.select(this.weight, 0, row), 0));
    this.weight.requiresGrad = !_freeze;
  }

  /** A layer on the storage of a `[numEmbeddings, embeddingDim]` table, frozen unless `freeze` is false. */
  static fromPretrained(embeddings: Tensor, ...args: Arguments<typeof PRETRAINED>): Embedding {
    const { freeze, ...lookup } = bind("fromPretrained", PRETRAINED, args);
    if (!(embeddings instanceof Tensor) || embeddings.ndim !== 2) {
      throw new ShapeError(`expected a matrix, not ${showShape(embeddings?.shape ?? [])}`, "fromPretrained");
    }
    return new this(embeddings.shape[0], embeddings.shape[1], { ...lookup, _weight: embeddings, _freeze: freeze });
  }

  forward(input: Tensor): Tensor {
    const { weight, paddingIdx, maxNorm, normType, scaleGradByFreq, sparse } = this;
    return F.embedding(input, weight, paddingIdx, maxNorm, normType, scaleGradByFreq, sparse);
  }
}
