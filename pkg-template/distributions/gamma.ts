// The gamma distribution and its special cases.
import type { Arguments } from "../api/arguments.js";
import * as m from "../generated/namespaces/root.js";
import type { Tensor } from "../tensor/tensor.js";
import { type Constraint, nonnegative, positive } from "./constraints.js";
import { Distribution } from "./distribution.js";
import { openUniform, standardGamma } from "./noise.js";
import { expanded, type Shape } from "./shared.js";

const EXPONENTIAL = "rate:TensorLike, validateArgs?:boolean";

/** The wait for an event that comes at a steady `rate`. */
export class Exponential extends Distribution {
  declare readonly rate: Tensor;

  constructor(...args: Arguments<typeof EXPONENTIAL>) {
    super();
    this._take(EXPONENTIAL, args, { rate: positive });
  }

  override get support(): Constraint {
    return nonnegative;
  }

  protected override _mean(): Tensor {
    return this.rate.reciprocal();
  }

  protected override _mode(): Tensor {
    return m.zerosLike(this.rate);
  }

  protected override _variance(): Tensor {
    return this.rate.square().reciprocal();
  }

  protected override _rsample(sampleShape: Shape): Tensor {
    return openUniform(this._shapeOf(sampleShape), this.rate).log().neg().to(this.rate.dtype).div(this.rate);
  }

  protected override _logProb(value: Tensor): Tensor {
    return this.rate.log().sub(this.rate.mul(value));
  }

  protected override _cdf(value: Tensor): Tensor {
    return this.rate.mul(value).neg().expm1().neg();
  }

  protected override _icdf(value: Tensor): Tensor {
    return value.neg().log1p().neg().div(this.rate);
  }

  protected override _entropy(): Tensor {
    return m.sub(1, this.rate.log());
  }
}

const GAMMA = "concentration:TensorLike, rate:TensorLike, validateArgs?:boolean";

/** The distribution whose density goes as `x ** (concentration - 1) * exp(-rate * x)`. */
export class Gamma extends Distribution {
  declare readonly concentration: Tensor;
  declare readonly rate: Tensor;

  constructor(...args: Arguments<typeof GAMMA>) {
    super();
    this._construct(args);
  }

  protected _construct(args: readonly unknown[]): void {
    this._take(GAMMA, args, { concentration: positive, rate: positive });
  }

  override get support(): Constraint {
    return nonnegative;
  }

  protected override _mean(): Tensor {
    return this.concentration.div(this.rate);
  }

  protected override _mode(): Tensor {
    return this.concentration.sub(1).div(this.rate).clampMin(0);
  }

  protected override _variance(): Tensor {
    return this._mean().div(this.rate);
  }

  protected override _rsample(sampleShape: Shape): Tensor {
    const draws = standardGamma(expanded(this.concentration, this._shapeOf(sampleShape)));
    return draws.div(this.rate).clampMin(m.finfo(draws.dtype).tiny);
  }

  protected override _logProb(value: Tensor): Tensor {
    const { concentration, rate } = this;
    return concentration
      .xlogy(rate)
      .add(concentration.sub(1).xlogy(value))
      .sub(rate.mul(value))
      .sub(concentration.lgamma());
  }

  protected override _cdf(value: Tensor): Tensor {
    return this.concentration.igamma(this.rate.mul(value));
  }

  protected override _entropy(): Tensor {
    const { concentration: alpha, rate } = this;
    return alpha.sub(rate.log()).add(alpha.lgamma()).sub(alpha.sub(1).mul(alpha.digamma()));
  }
}

const CHI2 = "df:TensorLike, validateArgs?:boolean";

/** The sum of the squares of `df` standard normal draws. */
export class Chi2 extends Gamma {
  declare readonly df: Tensor;

  constructor(...args: Arguments<typeof CHI2>) {
    super(...(args as Arguments<typeof GAMMA>));
  }

  protected override _construct(args: readonly unknown[]): void {
    this._take(CHI2, args, { df: positive });
    this._build(() => Object.assign(this, { concentration: this.df.mul(0.5), rate: m.fullLike(this.df, 0.5) }));
  }
}
