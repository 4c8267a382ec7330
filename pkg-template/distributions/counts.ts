// Distributions of how often something happens. Their samples are floats.
import { type Arguments, bind } from "../api/arguments.js";
import { ValueError } from "../errors.js";
import * as m from "../generated/namespaces/root.js";
import type { Tensor } from "../tensor/tensor.js";
import { FromChances, PROBS_OR_LOGITS } from "./chances.js";
import {
  boolean,
  type Constraint,
  integerInterval,
  nonnegative,
  nonnegativeInteger,
  real,
  unitInterval,
} from "./constraints.js";
import { Distribution } from "./distribution.js";
import { clampProbs, expanded, type Shape, weighted } from "./shared.js";

/** Trials that each succeed or fail. */
export abstract class Trials extends FromChances {
  protected override _toProbs(): Tensor {
    return this.param.sigmoid();
  }

  protected override _toLogits(): Tensor {
    const probs = clampProbs(this.param);
    return probs.log().sub(probs.neg().log1p());
  }

  /** @internal `1 - probs`, with all its digits where it comes from a large logit. */
  _failure(): Tensor {
    return this._isLogits ? this.param.neg().sigmoid() : m.sub(1, this.param);
  }

  /** The log of the probability of so many successes and failures in one given order. */
  protected _logOfSequence(successes: Tensor, failures: Tensor): Tensor {
    const { logits } = this;
    return weighted(successes, logits.logsigmoid()).add(weighted(failures, logits.neg().logsigmoid()));
  }
}

/** 1 with the probability `probs`, and otherwise 0. Give either `probs` or `logits`. */
export class Bernoulli extends Trials {
  constructor(...args: Arguments<typeof PROBS_OR_LOGITS>) {
    super();
    this._build(() => {
      const param = this._choose(this._bind(PROBS_OR_LOGITS, args, { probs: unitInterval, logits: real }));
      Object.assign(this, { param });
    });
  }

  override get support(): Constraint {
    return boolean;
  }

  protected override _mean(): Tensor {
    return this.probs;
  }

  protected override _mode(): Tensor {
    const { probs } = this;
    return m.where(probs.eq(0.5), Number.NaN, probs.gt(0.5).to(probs.dtype));
  }

  protected override _variance(): Tensor {
    return this.probs.mul(this._failure());
  }

  protected override _sample(sampleShape: Shape): Tensor {
    return expanded(this.probs, this._shapeOf(sampleShape)).bernoulli();
  }

  protected override _logProb(value: Tensor): Tensor {
    return this._logOfSequence(value, m.sub(1, value));
  }

  protected override _entropy(): Tensor {
    return this._logOfSequence(this.probs, this._failure()).neg();
  }

  protected override _outcomes(): Tensor {
    return m.arange(2, { dtype: this.param.dtype });
  }
}

const BINOMIAL = `totalCount:TensorLike=1, ${PROBS_OR_LOGITS}` as const;

/** The number of successes in `totalCount` trials. Give either `probs` or `logits`. */
export class Binomial extends Trials {
  declare readonly totalCount: Tensor;
  /** `totalCount`, if it was given as one number. */
  private _count: number | undefined;

  constructor(...args: Arguments<typeof BINOMIAL>) {
    super();
    this._build(() => {
      const given = this._bind(BINOMIAL, args, { totalCount: nonnegativeInteger, probs: unitInterval, logits: real });
      const [totalCount, param] = [given.totalCount, this._choose(given)].map((x) => expanded(x, this.batchShape));
      Object.assign(this, { totalCount, param });
      const { totalCount: count } = bind("Binomial", BINOMIAL, args);
      this._count = typeof count === "number" ? count : undefined;
    });
  }

  override get support(): Constraint {
    return integerInterval(0, this._count ?? this.totalCount);
  }

  protected override _mean(): Tensor {
    return this.totalCount.mul(this.probs);
  }

  protected override _mode(): Tensor {
    return this.totalCount.add(1).mul(this.probs).floor().minimum(this.totalCount);
  }

  protected override _variance(): Tensor {
    return this._mean().mul(this._failure());
  }

  protected override _sample(sampleShape: Shape): Tensor {
    return m.binomial(expanded(this.totalCount, this._shapeOf(sampleShape)), this.probs);
  }

  protected override _logProb(value: Tensor): Tensor {
    const failures = this.totalCount.sub(value);
    const orders = this.totalCount.add(1).lgamma().sub(value.add(1).lgamma()).sub(failures.add(1).lgamma());
    return orders.add(this._logOfSequence(value, failures));
  }

  protected override _entropy(): Tensor {
    const logs = this._logProb(this.enumerateSupport(false));
    return weighted(logs.exp(), logs).sum(0).neg();
  }

  protected override _outcomes(): Tensor {
    const count = this._count ?? Number(this.totalCount.amax().item());
    if (this._count === undefined && this.totalCount.amin().item() !== count)
      throw new ValueError("totalCount must be the same throughout the batch");
    return m.arange(count + 1, { dtype: this.param.dtype });
  }
}

const POISSON = "rate:TensorLike, validateArgs?:boolean";

/** The number of independent events, of which `rate` are expected. */
export class Poisson extends Distribution {
  declare readonly rate: Tensor;

  constructor(...args: Arguments<typeof POISSON>) {
    super();
    this._take(POISSON, args, { rate: nonnegative });
  }

  override get support(): Constraint {
    return nonnegativeInteger;
  }

  protected override _mean(): Tensor {
    return this.rate;
  }

  protected override _mode(): Tensor {
    return this.rate.floor();
  }

  protected override _variance(): Tensor {
    return this.rate;
  }

  protected override _sample(sampleShape: Shape): Tensor {
    return m.poisson(expanded(this.rate, this._shapeOf(sampleShape)));
  }

  protected override _logProb(value: Tensor): Tensor {
    return value.xlogy(this.rate).sub(this.rate).sub(value.add(1).lgamma());
  }
}
