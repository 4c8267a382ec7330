// Distributions whose draws are a fixed noise, shifted and scaled.
import type { Arguments } from "../api/arguments.js";
import * as m from "../generated/namespaces/root.js";
import type { Tensor } from "../tensor/tensor.js";
import { type Constraint, interval, positive, real } from "./constraints.js";
import { Distribution } from "./distribution.js";
import { openUniform, standardGamma, standardNormal } from "./noise.js";
import { expanded, LOG_TAU, type Shape } from "./shared.js";

export const LOC_SCALE = "loc:TensorLike, scale:TensorLike, validateArgs?:boolean";

/** What the distributions that are symmetric about `loc` share. */
class Centred extends Distribution {
  declare readonly loc: Tensor;
  declare readonly scale: Tensor;

  override get support(): Constraint {
    return real;
  }

  protected _standardised(value: Tensor): Tensor {
    return value.sub(this.loc).div(this.scale);
  }

  protected _shifted(noise: Tensor): Tensor {
    return noise.mul(this.scale).add(this.loc);
  }

  protected override _mean(): Tensor {
    return this.loc;
  }

  protected override _mode(): Tensor {
    return this.loc;
  }
}

/** The normal distribution with the mean `loc` and the standard deviation `scale`. */
export class Normal extends Centred {
  constructor(...args: Arguments<typeof LOC_SCALE>) {
    super();
    this._take(LOC_SCALE, args, { loc: real, scale: positive });
  }

  protected override _stddev(): Tensor {
    return this.scale;
  }

  protected override _variance(): Tensor {
    return this.scale.square();
  }

  protected override _rsample(sampleShape: Shape): Tensor {
    return this._shifted(standardNormal(this._shapeOf(sampleShape), this.loc));
  }

  protected override _logProb(value: Tensor): Tensor {
    return this._standardised(value).square().add(LOG_TAU).mul(-0.5).sub(this.scale.log());
  }

  protected override _cdf(value: Tensor): Tensor {
    return this._standardised(value).mul(-Math.SQRT1_2).erfc().mul(0.5);
  }

  protected override _icdf(value: Tensor): Tensor {
    return this._shifted(value.mul(2).sub(1).erfinv().mul(Math.SQRT2));
  }

  protected override _entropy(): Tensor {
    return this.scale.log().add((1 + LOG_TAU) / 2);
  }
}

/** The quantile function of the standard Laplace distribution. */
const laplaceQuantile = (p: Tensor): Tensor => m.where(p.lt(0.5), p.mul(2).log(), m.sub(1, p).mul(2).log().neg());

/** The distribution whose density falls as `exp(-|x - loc| / scale)`. */
export class Laplace extends Centred {
  constructor(...args: Arguments<typeof LOC_SCALE>) {
    super();
    this._take(LOC_SCALE, args, { loc: real, scale: positive });
  }

  protected override _variance(): Tensor {
    return this.scale.square().mul(2);
  }

  protected override _rsample(sampleShape: Shape): Tensor {
    return this._shifted(laplaceQuantile(openUniform(this._shapeOf(sampleShape), this.loc)).to(this.loc.dtype));
  }

  protected override _logProb(value: Tensor): Tensor {
    return this._standardised(value).abs().add(this.scale.mul(2).log()).neg();
  }

  protected override _cdf(value: Tensor): Tensor {
    const z = this._standardised(value);
    const isLow = z.lt(0);
    const tail = m.where(isLow, z, z.neg()).exp().mul(0.5);
    return m.where(isLow, tail, m.sub(1, tail));
  }

  protected override _icdf(value: Tensor): Tensor {
    return this._shifted(laplaceQuantile(value));
  }

  protected override _entropy(): Tensor {
    return this.scale.mul(2).log().add(1);
  }
}

const STUDENT = "df:TensorLike, loc:TensorLike=0, scale:TensorLike=1, validateArgs?:boolean";

/** Student's t distribution with `df` degrees of freedom. */
export class StudentT extends Centred {
  declare readonly df: Tensor;

  constructor(...args: Arguments<typeof STUDENT>) {
    super();
    this._take(STUDENT, args, { df: positive, loc: real, scale: positive });
  }

  protected override _mean(): Tensor {
    return m.where(this.df.gt(1), this.loc, Number.NaN);
  }

  protected override _variance(): Tensor {
    const { df, scale } = this;
    const exists = df.gt(2);
    const value = scale
      .square()
      .mul(df)
      .div(m.where(exists, df.sub(2), 1));
    return m.where(exists, value, m.where(df.gt(1), m.fullLike(df, Infinity), Number.NaN));
  }

  protected override _rsample(sampleShape: Shape): Tensor {
    const shape = this._shapeOf(sampleShape);
    const half = expanded(this.df.mul(0.5), shape);
    return this._shifted(standardNormal(shape, half).mul(standardGamma(half).div(half).rsqrt()));
  }

  /** The log of what the density is divided by. */
  private _logNormaliser(): Tensor {
    const half = this.df.mul(0.5);
    return this.scale.log().add(this.df.mul(Math.PI).log().mul(0.5)).add(half.lgamma()).sub(half.add(0.5).lgamma());
  }

  protected override _logProb(value: Tensor): Tensor {
    const { df } = this;
    return this._standardised(value).square().div(df).log1p().mul(df.add(1)).mul(-0.5).sub(this._logNormaliser());
  }

  protected override _entropy(): Tensor {
    const half = this.df.mul(0.5);
    const power = half.add(0.5);
    return power.mul(power.digamma().sub(half.digamma())).add(this._logNormaliser());
  }
}

const UNIFORM = "low:TensorLike, high:TensorLike, validateArgs?:boolean";

/** The uniform distribution from `low` up to, but without, `high`. */
export class Uniform extends Distribution {
  declare readonly low: Tensor;
  declare readonly high: Tensor;

  constructor(...args: Arguments<typeof UNIFORM>) {
    super();
    this._take(UNIFORM, args, { low: real, high: real });
    this._build(() => this._require(() => this.low.lt(this.high), "low must be below high"));
  }

  override get support(): Constraint {
    return interval(this.low, this.high);
  }

  private _width(): Tensor {
    return this.high.sub(this.low);
  }

  protected override _mean(): Tensor {
    return this.low.add(this.high).mul(0.5);
  }

  protected override _mode(): Tensor {
    return m.fullLike(this.high, Number.NaN);
  }

  protected override _variance(): Tensor {
    return this._width().square().div(12);
  }

  protected override _rsample(sampleShape: Shape): Tensor {
    const draws = this._icdf(m.rand(this._shapeOf(sampleShape), this.low.dtype));
    // Rounding can give `high`, where the density is 0.
    return m.where(draws.lt(this.high), draws, this.low);
  }

  protected override _logProb(value: Tensor): Tensor {
    return value.ge(this.low).logicalAnd(value.lt(this.high)).to(value.dtype).log().sub(this._width().log());
  }

  protected override _cdf(value: Tensor): Tensor {
    return value.sub(this.low).div(this._width()).clamp(0, 1);
  }

  protected override _icdf(value: Tensor): Tensor {
    return value.mul(this._width()).add(this.low);
  }

  protected override _entropy(): Tensor {
    return this._width().log();
  }
}
