// SGD, Adam and RMSprop. Their update rules and defaults are PyTorch's.

import { callInPlace } from "../autograd/call.js";
import { isSparse } from "../autograd/graph.js";
import { ValueError } from "../errors.js";
import * as P from "../generated/primitives.js";
import type { SavedValue } from "../nn/state.js";
import { executeInPlace } from "../runtime/dispatch.js";
import { storageOf, Tensor } from "../tensor/tensor.js";
import type { Operand } from "../types.js";
import { BaseOptimizer, type BaseParamGroup, type Params } from "./optimizer.js";
import {
  type CommonSettings,
  checkCommon,
  checkMoments,
  type MomentSettings,
  requireRange,
  withDefaults,
} from "./settings.js";
import { readBuffer, readNumber } from "./state.js";
import { addScaled_, average_, bufferOf, parts, penalised, scale_ } from "./updates.js";

export interface SGDSettings extends CommonSettings {
  momentum: number;
  dampening: number;
  nesterov: boolean;
}

export interface AdamSettings extends MomentSettings {
  /** Whether to divide by the largest second moment so far. */
  amsgrad: boolean;
}

export interface RMSpropSettings extends CommonSettings {
  alpha: number;
  eps: number;
  momentum: number;
  /** Whether to divide by the gradient's deviation, not by its root mean square. */
  centered: boolean;
}

export type SGDOptions = Partial<SGDSettings>;
export type AdamOptions = Partial<AdamSettings>;
export type AdamWOptions = AdamOptions;
export type RMSpropOptions = Partial<RMSpropSettings>;
export type SGDParamGroup = BaseParamGroup & SGDOptions;
export type AdamParamGroup = BaseParamGroup & AdamOptions;
export type AdamWParamGroup = AdamParamGroup;
export type RMSpropParamGroup = BaseParamGroup & RMSpropOptions;

export interface SGD extends SGDSettings {}

/** Gradient descent, with optional momentum. `lr` is 0.001, and the other settings are off. */
// biome-ignore lint/suspicious/noUnsafeDeclarationMerging: the base class assigns the settings.
export class SGD extends BaseOptimizer<SGDSettings> {
  static override readonly kind: string = "SGD";
  /** @internal */
  static override readonly _takesSparse = true;
  readonly momentumBuffers = this._stateMap("momentumBuffer", readBuffer);

  constructor(params: Params<SGDSettings>, options?: SGDOptions | number) {
    const defaults = { lr: 1e-3, momentum: 0, dampening: 0, weightDecay: 0, nesterov: false, maximize: false };
    super(params, withDefaults<SGDSettings>(new.target.name, defaults, options));
  }

  protected override checkSettings(settings: SGDSettings): void {
    checkCommon(settings);
    requireRange("momentum", settings.momentum);
    requireRange("dampening", settings.dampening);
    if (settings.nesterov && (settings.momentum === 0 || settings.dampening !== 0)) {
      throw new ValueError("nesterov needs a momentum above 0 and no dampening");
    }
  }

  protected override update(parameter: Tensor, grad: Tensor, group: SGDSettings): void {
    const { momentum } = group;
    // Momentum and a weight's decay reach every row.
    if (isSparse(grad) && momentum === 0 && group.weightDecay === 0) {
      grad.addTo(parameter, group.maximize ? group.lr : -group.lr);
      return;
    }
    let direction = penalised(parameter, isSparse(grad) ? grad.dense() : grad, group.maximize, group.weightDecay);
    if (momentum !== 0) {
      const share = this.momentumBuffers.has(parameter) ? 1 - group.dampening : 1;
      const buffer = bufferOf(this.momentumBuffers, parameter);
      addScaled_(scale_(buffer, momentum), direction, share);
      direction = group.nesterov ? P.addScaled(direction, buffer, momentum) : buffer;
    }
    addScaled_(parameter, direction, -group.lr);
  }
}

// Only the GPU knows which steps a `GradScaler` has skipped there, so Adam's count of steps may be a tensor on it.

/** A saved count stays on the GPU if it cannot be read. */
const readCount = (saved: SavedValue, key: string): number =>
  saved instanceof Tensor && !storageOf(saved).canReadNow()
    ? (P.cast(P.reshape(saved, []), "float32") as never)
    : readNumber(saved, key);

/** The number of a parameter's next step. A count on the GPU goes up in place. */
function nextCount(counts: Map<Tensor, number>, parameter: Tensor): number | Tensor {
  const count = (counts.get(parameter) ?? 0) as number | Tensor;
  if (typeof count === "number" || parameter.device === "cpu") return readNumber(count, "step") + 1;
  return callInPlace(P.table.add, [count, 1]);
}

/** `factor` times a power of the bias correction `1 - beta ** step`. */
const corrected = (factor: number, beta: number, step: number | Tensor, power: number): Operand =>
  typeof step === "number"
    ? factor * (1 - beta ** step) ** power
    : P.mul(P.pow(P.neg(P.expm1(P.mul(step, Math.log(beta)))), power), factor);

export interface Adam extends AdamSettings {}

const ADAM: AdamSettings = {
  lr: 1e-3,
  betas: [0.9, 0.999],
  eps: 1e-8,
  weightDecay: 0,
  amsgrad: false,
  maximize: false,
};

/** Adam. `lr` is 0.001, `betas` `[0.9, 0.999]` and `eps` 1e-8. */
// biome-ignore lint/suspicious/noUnsafeDeclarationMerging: the base class assigns the settings.
export class Adam extends BaseOptimizer<AdamSettings> {
  static override readonly kind: string = "Adam";
  /** Once a `GradScaler` has stepped it on the GPU, each is a 0-d tensor there. */
  readonly stepCounts = this._stateMap("step", readCount);
  /** The first and second moments, before their bias is corrected. */
  readonly momentumBuffers = this._stateMap("expAvg", readBuffer);
  readonly velocityBuffers = this._stateMap("expAvgSq", readBuffer);
  readonly #peaks = this._stateMap("maxExpAvgSq", readBuffer);
  /** @internal */
  protected _decoupled = false;

  constructor(params: Params<AdamSettings>, options?: AdamOptions | number) {
    super(params, withDefaults(new.target.name, ADAM, options));
  }

  protected override checkSettings(settings: AdamSettings): void {
    checkMoments(settings);
  }

  protected override update(key: Tensor, wholeGrad: Tensor, group: AdamSettings): void {
    const [parameter, grad] = [parts(key), parts(wholeGrad)];
    const { betas, eps, weightDecay, maximize } = group;
    const [mean, square] = [parts(bufferOf(this.momentumBuffers, key)), parts(bufferOf(this.velocityBuffers, key))];
    const step = nextCount(this.stepCounts, key);
    if (group.amsgrad) {
      const direction = penalised(parameter, grad, maximize, this._decoupled ? 0 : weightDecay);
      if (this._decoupled) scale_(parameter, 1 - group.lr * weightDecay);
      average_(mean, direction, betas[0]);
      average_(square, P.mul(direction, direction), betas[1]);
      const peak = callInPlace(P.table.maximum, [parts(bufferOf(this.#peaks, key)), square]);
      const divisor = P.addScaled(eps, P.sqrt(peak), corrected(1, betas[1], step, -0.5));
      addScaled_(parameter, P.div(mean, divisor), corrected(-group.lr, betas[0], step, -1));
    } else {
      executeInPlace(
        P.table.adamStep,
        [parameter, mean, square, maximize ? P.neg(grad) : grad, group.lr, step],
        [betas[0], betas[1], eps, weightDecay, this._decoupled],
      );
    }
    if (typeof step === "number") this.stepCounts.set(key, step);
  }
}

/** Adam, but `weightDecay`, which is 0.01, shrinks the parameters directly. */
export class AdamW extends Adam {
  static override readonly kind: string = "AdamW";
  /** @internal */
  protected override _decoupled = true;

  constructor(params: Params<AdamSettings>, options?: AdamWOptions | number) {
    super(params, withDefaults(new.target.name, { ...ADAM, weightDecay: 0.01 }, options));
  }
}

export interface RMSprop extends RMSpropSettings {}

/** Divides each gradient by its running root mean square. `lr` is 0.01, `alpha` 0.99 and `eps` 1e-8. */
// biome-ignore lint/suspicious/noUnsafeDeclarationMerging: the base class assigns the settings.
export class RMSprop extends BaseOptimizer<RMSpropSettings> {
  static override readonly kind: string = "RMSprop";
  readonly #squares = this._stateMap("squareAvg", readBuffer);
  readonly #means = this._stateMap("gradAvg", readBuffer);
  readonly #momenta = this._stateMap("momentumBuffer", readBuffer);

  constructor(params: Params<RMSpropSettings>, options?: RMSpropOptions | number) {
    const defaults = {
      lr: 0.01,
      alpha: 0.99,
      eps: 1e-8,
      weightDecay: 0,
      momentum: 0,
      centered: false,
      maximize: false,
    };
    super(params, withDefaults<RMSpropSettings>(new.target.name, defaults, options));
  }

  protected override checkSettings(settings: RMSpropSettings): void {
    checkCommon(settings);
    requireRange("alpha", settings.alpha);
    requireRange("eps", settings.eps);
    requireRange("momentum", settings.momentum);
  }

  protected override update(parameter: Tensor, grad: Tensor, group: RMSpropSettings): void {
    const { alpha, momentum } = group;
    const direction = parts(penalised(parameter, grad, group.maximize, group.weightDecay));
    let spread = average_(parts(bufferOf(this.#squares, parameter)), P.mul(direction, direction), alpha);
    if (group.centered) {
      const mean = average_(parts(bufferOf(this.#means, parameter)), direction, alpha);
      spread = P.sub(spread, P.mul(mean, mean));
    }
    let change = P.div(direction, callInPlace(P.table.add, [P.sqrt(spread), group.eps]));
    if (momentum !== 0) change = addScaled_(scale_(parts(bufferOf(this.#momenta, parameter)), momentum), change, 1);
    addScaled_(parts(parameter), change, -group.lr);
  }
}
