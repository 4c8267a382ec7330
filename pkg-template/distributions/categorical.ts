// Distributions over the positions of a last dim.
import type { Arguments } from "../api/arguments.js";
import { ShapeError } from "../errors.js";
import * as m from "../generated/namespaces/root.js";
import { commonShape, product } from "../ops/dims.js";
import { Tensor } from "../tensor/tensor.js";
import type { TensorLike } from "../types.js";
import { FromChances, PROBS_OR_LOGITS } from "./chances.js";
import { type Constraint, independent, integerInterval, nonnegative, oneHot, realVector } from "./constraints.js";
import { placed } from "./parameters.js";
import { clampProbs, expanded, type Shape, weighted } from "./shared.js";

/** A choice among categories, however its outcome is written. */
export abstract class Choice extends FromChances {
  constructor(...args: Arguments<typeof PROBS_OR_LOGITS>) {
    super();
    this._build(() => {
      const given = this._choose(
        this._bind(PROBS_OR_LOGITS, args, { probs: independent(nonnegative, 1), logits: realVector }),
      );
      if (given.size(-1) === 0) throw new ShapeError("there must be at least one category");
      const param = this._isLogits ? given.logSoftmax(-1) : given.div(given.sum(-1, true));
      const complaint = this._isLogits
        ? "each row of logits must have a finite value, and no Infinity"
        : "each row of probs must have a positive, finite sum";
      this._require(() => param.eq(param), complaint);
      Object.assign(this, { param });
    });
  }

  protected override _toProbs(): Tensor {
    return this.param.exp();
  }

  protected override _toLogits(): Tensor {
    return clampProbs(this.param).log();
  }

  protected override _entropy(): Tensor {
    return weighted(this.probs, this.logits).sum(-1).neg();
  }

  protected _drawIndices(sampleShape: Shape): Tensor {
    const [shape, count] = [[...sampleShape, ...this.batchShape], product(sampleShape)];
    if (product(shape) === 0) return m.zeros(shape, "int64");
    return this.probs.reshape(-1, this.param.size(-1)).multinomial(count, true).t().contiguous().reshape(shape);
  }

  protected _logitsAt(indices: Tensor): Tensor {
    const shape = commonShape([indices.shape, this.batchShape]);
    const logits = expanded(this.logits, [...shape, this.param.size(-1)]);
    return logits.gather(-1, expanded(indices, shape).unsqueeze(-1)).squeeze(-1);
  }
}

/** An `int64` index into the last dim of `probs` or `logits`. Give one of the two; it need not be normalised. */
export class Categorical extends Choice {
  override get support(): Constraint {
    return integerInterval(0, this.param.size(-1) - 1);
  }

  protected override _mean(): Tensor {
    return m.full(this.batchShape, Number.NaN, this.param.dtype);
  }

  protected override _mode(): Tensor {
    return this.param.argmax(-1);
  }

  protected override _variance(): Tensor {
    return this._mean();
  }

  protected override _sample(sampleShape: Shape): Tensor {
    return this._drawIndices(sampleShape);
  }

  /** A half type cannot hold every index, so integers stay as they are. */
  protected override _asTensor(value: TensorLike): Tensor {
    return value instanceof Tensor ? value : placed(value, { ...this._placement, dtype: "float32" });
  }

  protected override _logProb(value: Tensor): Tensor {
    return this._logitsAt(value.long());
  }

  protected override _outcomes(): Tensor {
    return m.arange(this.param.size(-1));
  }
}

/** `Categorical`, with each outcome as a vector that has a 1 at its index. */
export class OneHotCategorical extends Choice {
  constructor(...args: Arguments<typeof PROBS_OR_LOGITS>) {
    super(...args);
    this.eventShape = this.param.shape.slice(-1);
  }

  override get support(): Constraint {
    return oneHot;
  }

  private _encode(indices: Tensor): Tensor {
    return indices.unsqueeze(-1).eq(m.arange(this.eventShape[0])).to(this.param.dtype);
  }

  protected override _mean(): Tensor {
    return this.probs;
  }

  protected override _mode(): Tensor {
    return this._encode(this.param.argmax(-1));
  }

  protected override _variance(): Tensor {
    const { probs } = this;
    return probs.mul(m.sub(1, probs));
  }

  protected override _sample(sampleShape: Shape): Tensor {
    return this._encode(this._drawIndices(sampleShape));
  }

  protected override _logProb(value: Tensor): Tensor {
    return this._logitsAt(value.argmax(-1));
  }

  protected override _outcomes(): Tensor {
    return m.eye(this.eventShape[0], { dtype: this.param.dtype });
  }
}

/** `OneHotCategorical` with an `rsample` whose gradient is that of `probs`. */
export class OneHotCategoricalStraightThrough extends OneHotCategorical {
  protected override _rsample(sampleShape: Shape): Tensor {
    const { probs } = this;
    return this.sample(sampleShape).add(probs.sub(probs.detach()));
  }
}
