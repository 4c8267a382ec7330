import { type Arguments, bind, PLACEMENT, type Settings } from "../../api/arguments.js";
import { assign } from "../../autograd/call.js";
import { IndexError, ShapeError, showShape } from "../../errors.js";
import * as F from "../../generated/namespaces/nn.functional.js";
import * as P from "../../generated/primitives.js";
import { isFloat } from "../../ops/dims.js";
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

function drawRows(table: Tensor, paddingIdx: number | undefined): Tensor {
  normal_(table);
  if (paddingIdx !== undefined) untracked(() => void assign(P.select(table, 0, paddingIdx), 0));
  return table;
}

/** What `Embedding` and `EmbeddingBag` share. Rows start standard normal, but row `paddingIdx` at zero, where it stays. */
export abstract class EmbeddingTable extends Module {
  declare readonly numEmbeddings: number;
  declare readonly embeddingDim: number;
  declare paddingIdx: number | undefined;
  declare maxNorm: number | undefined;
  declare normType: number;
  declare scaleGradByFreq: boolean;
  declare sparse: boolean;
  declare weight: Tensor;

  /** @internal */
  protected _build({ _weight, dtype, device: _, ...fields }: Omit<Settings<typeof EMBEDDING>, "_freeze">): void {
    const [{ numEmbeddings: rows, embeddingDim, paddingIdx: row }, { name }] = [fields, this.constructor];
    if (row !== undefined && (row < -rows || row >= rows)) {
      throw new IndexError(`paddingIdx ${row} is out of range for ${rows} rows`, name);
    }
    Object.assign(this, fields, { paddingIdx: row !== undefined && row < 0 ? row + rows : row });
    if (_weight !== undefined && !sameShape(_weight.shape, [rows, embeddingDim])) {
      throw new ShapeError(`a table of shape ${showShape(_weight.shape)} is not [${rows}, ${embeddingDim}]`, name);
    }
    // A quantised table cannot be trained.
    this.weight = _weight
      ? new Parameter(_weight, isFloat(_weight) && _weight._layout.info.blockSize === 1)
      : drawRows(emptyParameter(this, [rows, embeddingDim], dtype), row);
  }

  /** Initialises the parameters again, in place. */
  resetParameters(): void {
    drawRows(this.weight, this.paddingIdx);
  }
}

/** @internal */
export function sizesOfTable(embeddings: Tensor): [rows: number, width: number] {
  if (embeddings instanceof Tensor && embeddings.ndim === 2) return [embeddings.shape[0], embeddings.shape[1]];
  throw new ShapeError(`expected a matrix, not ${showShape(embeddings?.shape ?? [])}`, "fromPretrained");
}

/** A row of `weight` for each index. Rows start standard normal, but row `paddingIdx` at zero, where it stays. */
export class Embedding extends EmbeddingTable {
  constructor(...args: Arguments<typeof EMBEDDING>) {
    super();
    const { _freeze, ...settings } = bind(this, EMBEDDING, args);
    this._build(settings);
    this.weight.requiresGrad = !_freeze;
  }

  /** A layer on the storage of a `[numEmbeddings, embeddingDim]` table, frozen unless `freeze` is false. */
  static fromPretrained(embeddings: Tensor, ...args: Arguments<typeof PRETRAINED>): Embedding {
    const { freeze, ...lookup } = bind("fromPretrained", PRETRAINED, args);
    return new this(...sizesOfTable(embeddings), { ...lookup, _weight: embeddings, _freeze: freeze });
  }

  forward(input: Tensor): Tensor {
    const { weight, paddingIdx, maxNorm, normType, scaleGradByFreq, sparse } = this;
    return F.embedding(input, weight, paddingIdx, maxNorm, normType, scaleGradByFreq, sparse);
  }
}
