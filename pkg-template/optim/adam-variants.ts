// Adamax, NAdam and RAdam, which keep Adam's running moments and step differently.

import { callInPlace } from "../autograd/call.js";
import * as P from "../generated/primitives.js";
import type { Tensor } from "../tensor/tensor.js";
import { BaseOptimizer, type Params } from "./optimizer.js";
import { checkMoments, type MomentSettings, requireRange, withDefaults } from "./settings.js";
import { readBuffer, readNumber } from "./state.js";
import { addScaled_, average_, bufferOf, nextStep, parts, penalised, scale_ } from "./updates.js";

export interface AdamaxSettings extends MomentSettings {}

export interface RAdamSettings extends MomentSettings {
  /** Whether `weightDecay` shrinks the parameters directly, as in `AdamW`. */
  decoupledWeightDecay: boolean;
}

export interface NAdamSettings extends RAdamSettings {
  /** How fast the momentum rises from half of `betas[0]` to all of it. */
  momentumDecay: number;
}

/** Applies the weight decay in the group's way, and gives the gradient to descend. */
function decayed(parameter: Tensor, grad: Tensor, group: RAdamSettings): Tensor {
  const { weightDecay, decoupledWeightDecay: isDecoupled } = group;
  if (isDecoupled && weightDecay !== 0) scale_(parameter, 1 - group.lr * weightDecay);
  return parts(penalised(parameter, grad, group.maximize, isDecoupled ? 0 : weightDecay));
}

export type AdamaxOptions = Partial<AdamaxSettings>;
export interface Adamax extends AdamaxSettings {}

/** Adam, with a decaying maximum of the gradients for the second moment. `lr` is 0.002. */
// biome-ignore lint/suspicious/noUnsafeDeclarationMerging: the base class assigns the settings.
export class Adamax extends BaseOptimizer<AdamaxSettings> {
  static override readonly kind: string = "Adamax";
  readonly #steps = this._stateMap("step", readNumber);
  readonly #means = this._stateMap("expAvg", readBuffer);
  readonly #peaks = this._stateMap("expInf", readBuffer);

  constructor(params: Params<AdamaxSettings>, options?: AdamaxOptions | number) {
    const defaults: AdamaxSettings = { lr: 2e-3, betas: [0.9, 0.999], eps: 1e-8, weightDecay: 0, maximize: false };
    super(params, withDefaults(new.target.name, defaults, options));
  }

  protected override checkSettings(settings: AdamaxSettings): void {
    checkMoments(settings);
  }

  protected override update(parameter: Tensor, grad: Tensor, group: AdamaxSettings): void {
    const { betas } = group;
    const direction = parts(penalised(parameter, grad, group.maximize, group.weightDecay));
    const mean = average_(parts(bufferOf(this.#means, parameter)), direction, betas[0]);
    const peak = scale_(parts(bufferOf(this.#peaks, parameter)), betas[1]);
    callInPlace(P.table.maximum, [peak, P.add(P.abs(direction), group.eps)]);
    addScaled_(parts(parameter), P.div(mean, peak), -group.lr / (1 - betas[0] ** nextStep(this.#steps, parameter)));
  }
}

export type NAdamOptions = Partial<NAdamSettings>;
export interface NAdam extends NAdamSettings {}

/** Adam with Nesterov's momentum. `lr` is 0.002 and `momentumDecay` 0.004. */
// biome-ignore lint/suspicious/noUnsafeDeclarationMerging: the base class assigns the settings.
export class NAdam extends BaseOptimizer<NAdamSettings> {
  static override readonly kind: string = "NAdam";
  readonly #steps = this._stateMap("step", readNumber);
  readonly #means = this._stateMap("expAvg", readBuffer);
  readonly #squares = this._stateMap("expAvgSq", readBuffer);
  /** The product of the momenta so far, which corrects the first moment's bias. */
  readonly #products = this._stateMap("muProduct", readNumber);

  constructor(params: Params<NAdamSettings>, options?: NAdamOptions | number) {
    const defaults: NAdamSettings = {
      lr: 2e-3,
      betas: [0.9, 0.999],
      eps: 1e-8,
      weightDecay: 0,
      momentumDecay: 4e-3,
      decoupledWeightDecay: false,
      maximize: false,
    };
    super(params, withDefaults(new.target.name, defaults, options));
  }

  protected override checkSettings(settings: NAdamSettings): void {
    checkMoments(settings);
    requireRange("momentumDecay", settings.momentumDecay);
  }

  protected override update(parameter: Tensor, grad: Tensor, group: NAdamSettings): void {
    const { lr, betas } = group;
    const step = nextStep(this.#steps, parameter);
    const [now, next] = [step, step + 1].map((at) => betas[0] * (1 - 0.5 * 0.96 ** (at * group.momentumDecay)));
    const product = (this.#products.get(parameter) ?? 1) * now;
    this.#products.set(parameter, product);
    const direction = decayed(parameter, grad, group);
    const mean = average_(parts(bufferOf(this.#means, parameter)), direction, betas[0]);
    const square = average_(parts(bufferOf(this.#squares, parameter)), P.mul(direction, direction), betas[1]);
    const ahead = P.addScaled(P.mul(direction, (1 - now) / (1 - product)), mean, next / (1 - product * next));
    const divisor = P.addScaled(group.eps, P.sqrt(square), (1 - betas[1] ** step) ** -0.5);
    addScaled_(parts(parameter), P.div(ahead, divisor), -lr);
  }
}

export type RAdamOptions = Partial<RAdamSettings>;
export interface RAdam extends RAdamSettings {}

/** Adam that uses its second moment only as far as enough gradients have gone into it. `lr` is 0.001. */
// biome-ignore lint/suspicious/noUnsafeDeclarationMerging: the base class assigns the settings.
export class RAdam extends BaseOptimizer<RAdamSettings> {
  static override readonly kind: string = "RAdam";
  readonly #steps = this._stateMap("step", readNumber);
  readonly #means = this._stateMap("expAvg", readBuffer);
  readonly #squares = this._stateMap("expAvgSq", readBuffer);

  constructor(params: Params<RAdamSettings>, options?: RAdamOptions | number) {
    const defaults: RAdamSettings = {
      lr: 1e-3,
      betas: [0.9, 0.999],
      eps: 1e-8,
      weightDecay: 0,
      decoupledWeightDecay: false,
      maximize: false,
    };
    super(params, withDefaults(new.target.name, defaults, options));
  }

  protected override checkSettings(settings: RAdamSettings): void {
    checkMoments(settings);
  }

  protected override update(parameter: Tensor, grad: Tensor, group: RAdamSettings): void {
    const { betas } = group;
    const step = nextStep(this.#steps, parameter);
    const direction = decayed(parameter, grad, group);
    const mean = average_(parts(bufferOf(this.#means, parameter)), direction, betas[0]);
    const square = average_(parts(bufferOf(this.#squares, parameter)), P.mul(direction, direction), betas[1]);
    const [rate, filled] = [group.lr / (1 - betas[0] ** step), 1 - betas[1] ** step];
    // The lengths of the plain averages that the second moment is like: in the limit, and now.
    const limit = 2 / (1 - betas[1]) - 1;
    const length = limit - (2 * step * betas[1] ** step) / filled;
    if (length > 5) {
      const rectifier = ((length - 4) * (length - 2) * limit) / ((limit - 4) * (limit - 2) * length);
      addScaled_(
        parts(parameter),
        P.div(mean, P.add(P.sqrt(square), group.eps)),
        -rate * Math.sqrt(rectifier * filled),
      );
    } else {
      addScaled_(parts(parameter), mean, -rate);
    }
  }
}
