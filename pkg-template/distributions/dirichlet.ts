// Distributions of shares that sum to 1.
import type { Arguments } from "../api/arguments.js";
import { ShapeError } from "../errors.js";
import * as m from "../generated/namespaces/root.js";
import type { Tensor } from "../tensor/tensor.js";
import { type Constraint, independent, positive, simplex, unitInterval } from "./constraints.js";
import { Distribution } from "./distribution.js";
import { dirichlet } from "./noise.js";
import { expanded, type Shape } from "./shared.js";

/** The log of the multivariate beta function, of each vector of concentrations. */
export const logBeta = (alpha: Tensor): Tensor => alpha.lgamma().sum(-1).sub(alpha.sum(-1).lgamma());

/** The mean of each share's logarithm. */
export const meanLogs = (alpha: Tensor): Tensor => alpha.digamma().sub(alpha.sum(-1, true).digamma());

const meanOf = (alpha: Tensor): Tensor => alpha.div(alpha.sum(-1, true));

function modeOf(alpha: Tensor): Tensor {
  // With every concentration below 1 each corner is a mode, and PyTorch gives the first.
  const corner = m.arange(alpha.size(-1)).eq(0).to(alpha.dtype);
  return meanOf(m.where(alpha.lt(1).all(-1, true), corner, alpha.sub(1).clampMin(0)));
}

function varianceOf(alpha: Tensor): Tensor {
  const total = alpha.sum(-1, true);
  return alpha.mul(total.sub(alpha)).div(total.square().mul(total.add(1)));
}

const logProbOf = (alpha: Tensor, shares: Tensor): Tensor => alpha.sub(1).xlogy(shares).sum(-1).sub(logBeta(alpha));

const entropyOf = (alpha: Tensor): Tensor => logBeta(alpha).sub(alpha.sub(1).mul(meanLogs(alpha)).sum(-1));

const DIRICHLET = "concentration:TensorLike, validateArgs?:boolean";

/** A distribution of probability vectors, along the last dim of `concentration`. */
export class Dirichlet extends Distribution {
  declare readonly concentration: Tensor;

  constructor(...args: Arguments<typeof DIRICHLET>) {
    super();
    this._build(() => {
      Object.assign(this, this._bind(DIRICHLET, args, { concentration: independent(positive, 1) }));
      this.eventShape = this.concentration.shape.slice(-1);
      if (this.eventShape[0] === 0) throw new ShapeError("concentration has no elements along its last dim");
    });
  }

  override get support(): Constraint {
    return simplex;
  }

  protected override _mean(): Tensor {
    return meanOf(this.concentration);
  }

  protected override _mode(): Tensor {
    return modeOf(this.concentration);
  }

  protected override _variance(): Tensor {
    return varianceOf(this.concentration);
  }

  protected override _rsample(sampleShape: Shape): Tensor {
    return dirichlet(expanded(this.concentration, this._shapeOf(sampleShape)));
  }

  protected override _logProb(value: Tensor): Tensor {
    return logProbOf(this.concentration, value);
  }

  protected override _entropy(): Tensor {
    return entropyOf(this.concentration);
  }
}

const BETA = "concentration1:TensorLike, concentration0:TensorLike, validateArgs?:boolean";

/** The distribution whose density goes as `x ** (concentration1 - 1) * (1 - x) ** (concentration0 - 1)`. */
export class Beta extends Distribution {
  declare readonly concentration1: Tensor;
  declare readonly concentration0: Tensor;

  constructor(...args: Arguments<typeof BETA>) {
    super();
    this._take(BETA, args, { concentration1: positive, concentration0: positive });
  }

  override get support(): Constraint {
    return unitInterval;
  }

  /** @internal The concentrations of the Dirichlet distribution of `x` and `1 - x`. */
  _pair(): Tensor {
    return m.stack([this.concentration1, this.concentration0], -1);
  }

  protected override _mean(): Tensor {
    return meanOf(this._pair()).select(-1, 0);
  }

  protected override _mode(): Tensor {
    return modeOf(this._pair()).select(-1, 0);
  }

  protected override _variance(): Tensor {
    return varianceOf(this._pair()).select(-1, 0);
  }

  protected override _rsample(sampleShape: Shape): Tensor {
    return dirichlet(expanded(this._pair(), [...this._shapeOf(sampleShape), 2]))
      .select(-1, 0)
      .contiguous();
  }

  protected override _logProb(value: Tensor): Tensor {
    return logProbOf(this._pair(), m.stack([value, m.sub(1, value)], -1));
  }

  protected override _entropy(): Tensor {
    return entropyOf(this._pair());
  }
}
