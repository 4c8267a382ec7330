// Transforms of each element by itself.
import { type Arguments, bind } from "../api/arguments.js";
import { named, ValueError } from "../errors.js";
import * as m from "../generated/namespaces/root.js";
import { commonShape } from "../ops/dims.js";
import { Tensor } from "../tensor/tensor.js";
import type { TensorLike } from "../types.js";
import { interval, positive, real, unitInterval } from "./constraints.js";
import { Distribution } from "./distribution.js";
import { placed, placementOf } from "./parameters.js";
import { expanded, insideUnit, requireInstance, type Shape, softplus, sumLast } from "./shared.js";
import { CACHE, Transform, widenedTo } from "./transform.js";

class Rising extends Transform {
  override get sign(): number {
    return 1;
  }
}

/** `exp(x)`. */
export class ExpTransform extends Rising {
  override codomain = positive;

  protected override _call(x: Tensor): Tensor {
    return x.exp();
  }

  protected override _inverse(y: Tensor): Tensor {
    return y.log();
  }

  protected override _logAbsDetJacobian(x: Tensor): Tensor {
    return x;
  }
}

/** `sigmoid(x)`, which is kept from being rounded to 0 or 1. */
export class SigmoidTransform extends Rising {
  override codomain = unitInterval;

  protected override _call(x: Tensor): Tensor {
    return insideUnit(x.sigmoid());
  }

  protected override _inverse(y: Tensor): Tensor {
    const held = insideUnit(y);
    return held.log().sub(held.neg().log1p());
  }

  protected override _logAbsDetJacobian(x: Tensor): Tensor {
    return x.logsigmoid().add(x.neg().logsigmoid());
  }
}

/** `tanh(x)`. Give it a `cacheSize` of 1 to take the `logProb` of a sample, which may have been rounded to 1 or -1. */
export class TanhTransform extends Rising {
  override codomain = interval(-1, 1);

  protected override _call(x: Tensor): Tensor {
    return x.tanh();
  }

  protected override _inverse(y: Tensor): Tensor {
    return y.atanh();
  }

  protected override _logAbsDetJacobian(x: Tensor): Tensor {
    return x.mul(2).logsigmoid().sub(x).add(Math.LN2).mul(2);
  }
}

/** `log(1 + exp(x))`. */
export class SoftplusTransform extends Rising {
  override codomain = positive;

  protected override _call(x: Tensor): Tensor {
    return softplus(x);
  }

  protected override _inverse(y: Tensor): Tensor {
    return y.neg().expm1().neg().log().add(y);
  }

  protected override _logAbsDetJacobian(x: Tensor): Tensor {
    return x.logsigmoid();
  }
}

/** `abs(x)`. Its inverse is the identity. */
export class AbsTransform extends Transform {
  override codomain = positive;
  override bijective = false;

  protected override _call(x: Tensor): Tensor {
    return x.abs();
  }

  protected override _inverse(y: Tensor): Tensor {
    return y;
  }
}

/** A number stays one, so that it takes the dtype and the device of each input. */
const operandOf = (value: TensorLike): Tensor | number =>
  value instanceof Tensor ? value : typeof value === "object" ? placed(value, placementOf([value])) : Number(value);

const signOf = (value: Tensor | number): Tensor | number => (value instanceof Tensor ? value.sign() : Math.sign(value));

const broadcastWith = (shape: Shape, ...operands: (Tensor | number)[]): Shape =>
  commonShape([shape, ...operands.map((operand) => (operand instanceof Tensor ? operand.shape : []))]);

const AFFINE = `loc:TensorLike, scale:TensorLike, eventDim:Int=0, ${CACHE}` as const;

/** `loc + scale * x`. `logAbsDetJacobian` sums over the last `eventDim` dims. */
export class AffineTransform extends Transform {
  readonly loc: Tensor | number;
  readonly scale: Tensor | number;
  readonly eventDim: number;

  constructor(...args: Arguments<typeof AFFINE>) {
    const { loc, scale, eventDim, cacheSize } = bind("AffineTransform", AFFINE, args);
    if (eventDim < 0) throw new ValueError(`eventDim must not be negative, but is ${eventDim}`, "AffineTransform");
    super(cacheSize);
    [this.loc, this.scale, this.eventDim] = [operandOf(loc), operandOf(scale), eventDim];
    this.domain = this.codomain = widenedTo(real, eventDim);
  }

  override get sign(): Tensor | number {
    return signOf(this.scale);
  }

  override forwardShape(shape: Shape): Shape {
    return broadcastWith(shape, this.loc, this.scale);
  }

  protected override _call(x: Tensor): Tensor {
    return x.mul(this.scale).add(this.loc);
  }

  protected override _inverse(y: Tensor): Tensor {
    return y.sub(this.loc).div(this.scale);
  }

  protected override _logAbsDetJacobian(x: Tensor): Tensor {
    const { scale } = this;
    const logs = scale instanceof Tensor ? scale.abs().log() : m.full([], Math.log(Math.abs(scale)), x.dtype);
    return sumLast(expanded(logs, this.forwardShape(x.shape)), this.eventDim);
  }
}

const POWER = `exponent:TensorLike, ${CACHE}` as const;

/** `x ** exponent`, for positive `x`. */
export class PowerTransform extends Transform {
  override domain = positive;
  override codomain = positive;
  readonly exponent: Tensor | number;

  constructor(...args: Arguments<typeof POWER>) {
    const { exponent, cacheSize } = bind("PowerTransform", POWER, args);
    super(cacheSize);
    this.exponent = operandOf(exponent);
  }

  override get sign(): Tensor | number {
    return signOf(this.exponent);
  }

  override forwardShape(shape: Shape): Shape {
    return broadcastWith(shape, this.exponent);
  }

  protected override _call(x: Tensor): Tensor {
    return x.pow(this.exponent);
  }

  protected override _inverse(y: Tensor): Tensor {
    return y.pow(this.exponent instanceof Tensor ? this.exponent.reciprocal() : 1 / this.exponent);
  }

  protected override _logAbsDetJacobian(x: Tensor, y: Tensor): Tensor {
    return y.mul(this.exponent).div(x).abs().log();
  }
}

/** The `cdf` of a distribution. */
export class CumulativeDistributionTransform extends Rising {
  override codomain = unitInterval;
  readonly distribution: Distribution;

  constructor(distribution: Distribution, ...args: Arguments<typeof CACHE>) {
    super(...args);
    this.distribution = named(this.constructor.name, () => requireInstance("distribution", distribution, Distribution));
    this.domain = distribution.support ?? real;
  }

  override forwardShape(shape: Shape): Shape {
    return commonShape([shape, this.distribution.batchShape]);
  }

  protected override _call(x: Tensor): Tensor {
    return this.distribution.cdf(x);
  }

  protected override _inverse(y: Tensor): Tensor {
    return this.distribution.icdf(y);
  }

  protected override _logAbsDetJacobian(x: Tensor): Tensor {
    return this.distribution.logProb(x);
  }
}
