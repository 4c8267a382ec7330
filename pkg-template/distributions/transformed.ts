// The distribution of a transform of another's samples.
import { type Arguments, bind } from "../api/arguments.js";
import { ShapeError, showShape } from "../errors.js";
import * as m from "../generated/namespaces/root.js";
import { sameShape } from "../tensor/layout.js";
import type { Tensor } from "../tensor/tensor.js";
import type { Constraint } from "./constraints.js";
import { Distribution } from "./distribution.js";
import { Independent, type Validation } from "./independent.js";
import { LOC_SCALE, Normal } from "./location-scale.js";
import { ExpTransform } from "./pointwise-transforms.js";
import { requireInstance, type Shape, splitShape, sumLast } from "./shared.js";
import { ComposeTransform, Transform, widenedTo } from "./transform.js";

const SIGNATURE = "baseDistribution:unchecked, transforms:unchecked, validateArgs?:boolean";

type Transforms = Transform | readonly Transform[];

/** The distribution of what `transforms`, one after the other, make of the samples of another. */
export class TransformedDistribution extends Distribution {
  declare readonly baseDist: Distribution;
  /** @internal */
  declare _whole: ComposeTransform;

  constructor(baseDistribution: Distribution, transforms: Transforms, options?: Validation | boolean);
  constructor(baseDistribution: Distribution, options: { transforms: Transforms } & Validation);
  constructor(options: { baseDistribution: Distribution; transforms: Transforms } & Validation);
  constructor(...args: unknown[]) {
    super();
    this._build(() => {
      const given = bind(this.constructor.name, SIGNATURE, args);
      let base = requireInstance("baseDistribution", given.baseDistribution, Distribution);
      const whole = new ComposeTransform(
        [given.transforms].flat().map((part) => requireInstance("each transform", part, Transform)),
      );
      const [own, baseDims] = [[...base.batchShape, ...base.eventShape], base.eventShape.length];
      const { domain, codomain } = whole;
      if (own.length < domain.eventDim)
        throw new ShapeError(
          `the transforms need ${domain.eventDim} dims, but the base's samples are ${showShape(own)}`,
        );
      const shape = whole.forwardShape(own);
      // Where a transform's parameters have more elements than the base, each of them needs a draw of its own.
      const needed = whole.inverseShape(shape);
      if (!sameShape(needed, own)) base = base.expand(splitShape(needed, baseDims)[0]);
      if (domain.eventDim > baseDims) base = new Independent(base, domain.eventDim - baseDims);
      const eventDims = Math.max(codomain.eventDim, baseDims + codomain.eventDim - domain.eventDim);
      [this.batchShape, this.eventShape] = splitShape(shape, eventDims);
      [this._placement, this._validates] = [base._placement, given.validateArgs ?? this._validates];
      Object.assign(this, { baseDist: base, _whole: whole });
    });
  }

  get transforms(): readonly Transform[] {
    return this._whole.parts;
  }

  override get hasRsample(): boolean {
    return this.baseDist.hasRsample;
  }

  override get support(): Constraint | undefined {
    return this.transforms.length === 0
      ? this.baseDist.support
      : widenedTo(this._whole.codomain, this.eventShape.length);
  }

  protected override _sample(sampleShape: Shape): Tensor {
    return this._whole.forward(this.baseDist.sample(sampleShape));
  }

  protected override _rsample(sampleShape: Shape): Tensor {
    return this._whole.forward(this.baseDist.rsample(sampleShape));
  }

  protected override _logProb(value: Tensor): Tensor {
    let [y, eventDims] = [value, this.eventShape.length];
    const stretches = this.transforms.toReversed().map((part) => {
      const x = part.inverse(y);
      eventDims += part.domain.eventDim - part.codomain.eventDim;
      const stretch = sumLast(part.logAbsDetJacobian(x, y), eventDims - part.domain.eventDim);
      y = x;
      return stretch;
    });
    return stretches.reduce((total, stretch) => total.sub(stretch), this.baseDist.logProb(y));
  }

  /** A falling map turns the probability below a value into that above it. */
  private _oriented(probability: Tensor): Tensor {
    const { sign } = this._whole;
    return sign === 1 ? probability : probability.sub(0.5).mul(sign).add(0.5);
  }

  protected override _cdf(value: Tensor): Tensor {
    return this._oriented(this.baseDist.cdf(this._whole.inverse(value)));
  }

  protected override _icdf(value: Tensor): Tensor {
    return this._whole.forward(this.baseDist.icdf(this._oriented(value)));
  }
}

/** The distribution whose logarithm is normal, with the mean `loc` and the standard deviation `scale`. */
export class LogNormal extends TransformedDistribution {
  declare readonly baseDist: Normal;

  constructor(...args: Arguments<typeof LOC_SCALE>) {
    const { loc, scale, validateArgs } = bind("LogNormal", LOC_SCALE, args);
    super(new Normal(loc, scale, { validateArgs }), new ExpTransform(), { validateArgs });
  }

  get loc(): Tensor {
    return this.baseDist.loc;
  }

  get scale(): Tensor {
    return this.baseDist.scale;
  }

  protected override _mean(): Tensor {
    return m.add(this.loc, this.baseDist.variance, { alpha: 0.5 }).exp();
  }

  protected override _mode(): Tensor {
    return this.loc.sub(this.baseDist.variance).exp();
  }

  protected override _variance(): Tensor {
    return this.baseDist.variance.expm1().mul(this._mean().square());
  }

  protected override _entropy(): Tensor {
    return this.baseDist.entropy().add(this.loc);
  }
}
