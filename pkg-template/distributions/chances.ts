// What the distributions that take either probabilities or logits share.
import { ValueError } from "../errors.js";
import type { Tensor } from "../tensor/tensor.js";
import { Distribution } from "./distribution.js";

export const PROBS_OR_LOGITS = "probs?:TensorLike, logits?:TensorLike, validateArgs?:boolean";

export abstract class FromChances extends Distribution {
  /** Whichever of `probs` and `logits` was given. The other is computed from it when it is read. */
  declare readonly param: Tensor;
  /** @internal */
  _isLogits = false;

  get probs(): Tensor {
    return this._isLogits ? this._run("probs", () => this._toProbs()) : this.param;
  }

  get logits(): Tensor {
    return this._isLogits ? this.param : this._run("logits", () => this._toLogits());
  }

  protected abstract _toProbs(): Tensor;
  protected abstract _toLogits(): Tensor;

  /** Gives the one of the two that is there. */
  protected _choose({ probs, logits }: { probs: Tensor; logits: Tensor }): Tensor {
    if ((probs === undefined) === (logits === undefined)) throw new ValueError("give either probs or logits");
    this._isLogits = probs === undefined;
    return probs ?? logits;
  }
}
