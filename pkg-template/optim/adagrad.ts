// Adagrad and Adadelta, which scale each element's step by the gradients that it has had.

import { isSparse } from "../autograd/graph.js";
import * as P from "../generated/primitives.js";
import type { Tensor } from "../tensor/tensor.js";
import { BaseOptimizer, type Params } from "./optimizer.js";
import { type CommonSettings, checkCommon, requireRange, requireSetting, withDefaults } from "./settings.js";
import { readBuffer, readNumber } from "./state.js";
import { addScaled_, average_, bufferOf, nextStep, parts, penalised, updateRows } from "./updates.js";

export interface AdagradSettings extends CommonSettings {
  /** The rate at step `n`, from 0, is `lr / (1 + n * lrDecay)`. */
  lrDecay: number;
  /** What the sum of squares starts at. */
  initialAccumulatorValue: number;
  eps: number;
}

export type AdagradOptions = Partial<AdagradSettings>;
export interface Adagrad extends AdagradSettings {}

/** Divides each gradient by the root of the sum of its squares so far. `lr` is 0.01 and `eps` 1e-10. */
// biome-ignore lint/suspicious/noUnsafeDeclarationMerging: the base class assigns the settings.
export class Adagrad extends BaseOptimizer<AdagradSettings> {
  static override readonly kind: string = "Adagrad";
  /** @internal */
  static override readonly _takesSparse = true;
  readonly #steps = this._stateMap("step", readNumber);
  readonly #sums = this._stateMap("sum", readBuffer);

  constructor(params: Params<AdagradSettings>, options?: AdagradOptions | number) {
    const defaults: AdagradSettings = {
      lr: 0.01,
      lrDecay: 0,
      weightDecay: 0,
      initialAccumulatorValue: 0,
      eps: 1e-10,
      maximize: false,
    };
    super(params, withDefaults(new.target.name, defaults, options));
  }

  protected override checkSettings(settings: AdagradSettings): void {
    checkCommon(settings);
    requireRange("lrDecay", settings.lrDecay);
    requireRange("initialAccumulatorValue", settings.initialAccumulatorValue);
    requireRange("eps", settings.eps);
  }

  protected override update(parameter: Tensor, grad: Tensor, group: AdagradSettings): void {
    const rate = group.lr / (1 + (nextStep(this.#steps, parameter) - 1) * group.lrDecay);
    const rule = (given: Tensor, [weights, sum]: Tensor[]): void => {
      const direction = parts(penalised(weights, given, group.maximize, group.weightDecay));
      addScaled_(parts(sum), direction, direction);
      addScaled_(parts(weights), P.div(direction, P.add(P.sqrt(parts(sum)), group.eps)), -rate);
    };
    const tensors = [parameter, bufferOf(this.#sums, parameter, group.initialAccumulatorValue)];
    // A weight's decay reaches every row.
    if (isSparse(grad) && group.weightDecay === 0) updateRows(grad, tensors, rule);
    else rule(isSparse(grad) ? grad.dense() : grad, tensors);
  }
}

export interface AdadeltaSettings extends CommonSettings {
  /** How much of the running averages each step keeps. */
  rho: number;
  eps: number;
}

export type AdadeltaOptions = Partial<AdadeltaSettings>;
export interface Adadelta extends AdadeltaSettings {}

/** Scales each gradient by the running size of the steps over that of the gradients. `lr` is 1, `rho` 0.9, `eps` 1e-6. */
// biome-ignore lint/suspicious/noUnsafeDeclarationMerging: the base class assigns the settings.
export class Adadelta extends BaseOptimizer<AdadeltaSettings> {
  static override readonly kind: string = "Adadelta";
  readonly #squares = this._stateMap("squareAvg", readBuffer);
  readonly #changes = this._stateMap("accDelta", readBuffer);

  constructor(params: Params<AdadeltaSettings>, options?: AdadeltaOptions | number) {
    const defaults: AdadeltaSettings = { lr: 1, rho: 0.9, eps: 1e-6, weightDecay: 0, maximize: false };
    super(params, withDefaults(new.target.name, defaults, options));
  }

  protected override checkSettings(settings: AdadeltaSettings): void {
    const { rho } = settings;
    checkCommon(settings);
    requireSetting("rho", rho, typeof rho === "number" && rho >= 0 && rho <= 1, "a number from 0 to 1");
    requireRange("eps", settings.eps);
  }

  protected override update(parameter: Tensor, grad: Tensor, group: AdadeltaSettings): void {
    const { rho, eps } = group;
    const direction = parts(penalised(parameter, grad, group.maximize, group.weightDecay));
    const square = average_(parts(bufferOf(this.#squares, parameter)), P.mul(direction, direction), rho);
    const changes = parts(bufferOf(this.#changes, parameter));
    const change = P.mul(P.div(P.sqrt(P.add(changes, eps)), P.sqrt(P.add(square, eps))), direction);
    average_(changes, P.mul(change, change), rho);
    addScaled_(parts(parameter), change, -group.lr);
  }
}
