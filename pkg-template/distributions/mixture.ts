import { bind } from "../api/arguments.js";
import { ShapeError, showShape } from "../errors.js";
import { commonShape } from "../ops/dims.js";
import type { Tensor } from "../tensor/tensor.js";
import { Categorical } from "./categorical.js";
import type { Constraint } from "./constraints.js";
import { Distribution } from "./distribution.js";
import type { Validation } from "./independent.js";
import { expanded, requireInstance, type Shape } from "./shared.js";

const SIGNATURE = "mixtureDistribution:unchecked, componentDistribution:unchecked, validateArgs?:boolean";

/** A weighted mixture. The last batch dim of `componentDistribution` lists the components that the other picks from. */
export class MixtureSameFamily<Component extends Distribution = Distribution> extends Distribution {
  declare readonly mixtureDistribution: Categorical;
  declare readonly componentDistribution: Component;

  constructor(mixtureDistribution: Categorical, componentDistribution: Component, options?: Validation | boolean);
  constructor(options: { mixtureDistribution: Categorical; componentDistribution: Component } & Validation);
  constructor(...args: unknown[]) {
    super();
    this._build(() => {
      const given = bind("MixtureSameFamily", SIGNATURE, args);
      const mixture = requireInstance("mixtureDistribution", given.mixtureDistribution, Categorical);
      const components = requireInstance("componentDistribution", given.componentDistribution, Distribution);
      const count = mixture.param.size(-1);
      if (components.batchShape.at(-1) !== count) {
        const batch = showShape(components.batchShape);
        throw new ShapeError(`the batch shape ${batch} of componentDistribution must end in the ${count} categories`);
      }
      this.batchShape = commonShape([mixture.batchShape, components.batchShape.slice(0, -1)]);
      [this.eventShape, this._placement, this._validates] = [components.eventShape, components._placement, false];
      Object.assign(this, {
        mixtureDistribution: mixture.expand(this.batchShape),
        componentDistribution: components.expand([...this.batchShape, count]),
      });
    });
  }

  /** The dim of the components, in a tensor that ends in the event dims. */
  private get _dim(): number {
    return -1 - this.eventShape.length;
  }

  override get support(): Constraint | undefined {
    const { support } = this.componentDistribution;
    return support && { ...support, check: (value) => support.check(value.unsqueeze(this._dim)).any(-1) };
  }

  /** The weighted mean over the components. */
  private _average(values: Tensor): Tensor {
    const { probs } = this.mixtureDistribution;
    return values.mul(probs.reshape([...probs.shape, ...this.eventShape.map(() => 1)])).sum(this._dim);
  }

  protected override _mean(): Tensor {
    return this._average(this.componentDistribution.mean);
  }

  protected override _variance(): Tensor {
    const { mean, variance } = this.componentDistribution;
    return this._average(variance.add(mean.sub(this._average(mean).unsqueeze(this._dim)).square()));
  }

  protected override _sample(sampleShape: Shape): Tensor {
    const picks = this.mixtureDistribution.sample(sampleShape);
    const index = picks.reshape([...picks.shape, 1, ...this.eventShape.map(() => 1)]);
    const draws = this.componentDistribution.sample(sampleShape);
    return draws.gather(this._dim, expanded(index, [...picks.shape, 1, ...this.eventShape])).squeeze(this._dim);
  }

  protected override _logProb(value: Tensor): Tensor {
    const logs = this.componentDistribution.logProb(value.unsqueeze(this._dim));
    return logs.add(this.mixtureDistribution.logits.logSoftmax(-1)).logsumexp(-1);
  }

  protected override _cdf(value: Tensor): Tensor {
    return this.componentDistribution.cdf(value.unsqueeze(this._dim)).mul(this.mixtureDistribution.probs).sum(-1);
  }
}
