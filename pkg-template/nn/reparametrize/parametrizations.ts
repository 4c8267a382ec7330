// `margay.nn.utils.parametrizations`

import { type Arguments, bind } from "../../api/arguments.js";
import { named } from "../../errors.js";
import type { Tensor } from "../../tensor/tensor.js";
import { untracked } from "../gradients.js";
import { Module } from "../module.js";
import { tensorAt } from "./fields.js";
import {
  iterate,
  normExcept,
  overSingularValue,
  randomVectors,
  SPECTRAL_NORM,
  type Spectral,
  spectralSettings,
  unit,
  WEIGHT_NORM,
  withNorm,
} from "./norms.js";
import { type Parametrized, registerParametrization } from "./parametrize.js";

class WeightNorm extends Module {
  constructor(readonly dim: number | null) {
    super();
  }

  forward(g: Tensor, v: Tensor): Tensor {
    return withNorm(g, v, this.dim);
  }

  rightInverse(weight: Tensor): Tensor[] {
    return [normExcept(weight, this.dim), weight];
  }
}

/** Trains a weight's norms along `dim`, `original0`, apart from its direction, `original1`. With `null` there is one norm. */
export function weightNorm<T extends Module>(module: T, ...args: Arguments<typeof WEIGHT_NORM>): T & Parametrized {
  const { name, dim } = bind("weightNorm", WEIGHT_NORM, args);
  return named("weightNorm", () => registerParametrization(module, name, new WeightNorm(dim), true));
}

/** The rounds that make the first estimate a fair one. */
const FIRST_ITERATIONS = 15;

class SpectralNorm extends Module {
  /** A vector needs none, as its singular value is its norm. */
  declare _u: Tensor | undefined;
  declare _v: Tensor;

  constructor(
    weight: Tensor,
    readonly settings: Spectral,
  ) {
    super();
    if (weight.ndim === 1) return;
    const [u, v] = randomVectors(weight, settings);
    iterate(
      weight,
      this.registerBuffer("_u", u),
      this.registerBuffer("_v", v),
      { ...settings, nPowerIterations: FIRST_ITERATIONS },
      "u",
    );
  }

  forward(weight: Tensor): Tensor {
    const { _u: u, _v: v, settings } = this;
    if (u === undefined) return unit(weight, settings.eps);
    if (this.training) iterate(weight, u, v, settings, "u");
    return overSingularValue(weight, u, v, settings.dim);
  }

  rightInverse(weight: Tensor): Tensor {
    return weight;
  }
}

/** Divides a weight by an estimate of its largest singular value. In training, each read of the weight improves that. */
export function spectralNorm<T extends Module>(module: T, ...args: Arguments<typeof SPECTRAL_NORM>): T & Parametrized {
  const { name, ...given } = bind("spectralNorm", SPECTRAL_NORM, args);
  return named("spectralNorm", () => {
    const weight = untracked(() => tensorAt(module, name));
    return registerParametrization(module, name, new SpectralNorm(weight, spectralSettings(module, weight, given)));
  });
}
