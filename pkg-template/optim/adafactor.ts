import { callInPlace } from "../autograd/call.js";
import * as P from "../generated/primitives.js";
import { cast } from "../ops/convert.js";
import { requireFloat, workingDType } from "../ops/dims.js";
import { mean } from "../ops/reduce.js";
import { finfo } from "../tensor/limits.js";
import type { Tensor } from "../tensor/tensor.js";
import { BaseOptimizer, type Params } from "./optimizer.js";
import { type CommonSettings, checkCommon, requireRange, requireSetting, withDefaults } from "./settings.js";
import { type Reader, readBuffer, readNumber } from "./state.js";
import { addScaled_, bufferOf, nextStep, scale_ } from "./updates.js";

export interface AdafactorSettings extends CommonSettings {
  /** Step `n` moves the second moments by the share `n ** beta2Decay`. */
  beta2Decay: number;
  /** The least root of a second moment, where `null` is the dtype's epsilon; and the least size of a parameter. */
  eps: readonly [number | null, number];
  /** The largest root mean square of an update. */
  d: number;
}

/** A parameter's shape with one of its last two dims reduced. */
const without = ({ shape }: Tensor, dim: number): readonly number[] =>
  shape.map((size, at) => (at === shape.length + dim ? 1 : size));
const readReduced =
  (dim: number): Reader<Tensor> =>
  (saved, key, parameter) =>
    readBuffer(saved, key, parameter, without(parameter, dim));

const squared = (tensor: Tensor): Tensor => P.mul(tensor, tensor);
const rootMeanSquare = (tensor: Tensor): Tensor => P.sqrt(mean(squared(tensor)));

export type AdafactorOptions = Partial<AdafactorSettings>;
export interface Adafactor extends AdafactorSettings {}

/**
 * Keeps a matrix's second moments as one row and one column, and sizes each step by the parameter's own size. `lr` is
 * 0.01, `beta2Decay` -0.8, `eps` `[null, 0.001]` and `d` 1. `weightDecay` shrinks the parameters directly.
 */
// biome-ignore lint/suspicious/noUnsafeDeclarationMerging: the base class assigns the settings.
export class Adafactor extends BaseOptimizer<AdafactorSettings> {
  static override readonly kind: string = "Adafactor";
  readonly #steps = this._stateMap("step", readNumber);
  readonly #rows = this._stateMap("rowVar", readReduced(-1));
  readonly #columns = this._stateMap("colVar", readReduced(-2));
  readonly #variances = this._stateMap("variance", readBuffer);

  constructor(params: Params<AdafactorSettings>, options?: AdafactorOptions | number) {
    const defaults: AdafactorSettings = {
      lr: 0.01,
      beta2Decay: -0.8,
      eps: [null, 1e-3],
      d: 1,
      weightDecay: 0,
      maximize: false,
    };
    super(params, withDefaults(new.target.name, defaults, options));
  }

  protected override checkSettings(settings: AdafactorSettings): void {
    const { beta2Decay, eps, d } = settings;
    checkCommon(settings);
    requireSetting("beta2Decay", beta2Decay, typeof beta2Decay === "number" && beta2Decay <= 0, "a number up to 0");
    requireSetting("eps", eps, Array.isArray(eps) && eps.length === 2, "a pair, such as [null, 0.001]");
    requireRange("eps[0]", eps[0] ?? 0);
    requireRange("eps[1]", eps[1]);
    requireSetting("d", d, typeof d === "number" && d >= 1, "a number from 1 up");
  }

  /** Moves the running second moments toward `squares`, and gives their estimate for each element. */
  #estimate(parameter: Tensor, squares: Tensor, share: number, least: number): Tensor {
    const moved = (map: Map<Tensor, Tensor>, value: Tensor, shape?: readonly number[]): Tensor =>
      cast(callInPlace(P.table.lerp, [bufferOf(map, parameter, 0, shape), value, share]), squares.dtype);
    if (parameter.ndim < 2) return moved(this.#variances, squares);
    const rows = moved(this.#rows, mean(squares, -1, true), without(parameter, -1));
    const columns = moved(this.#columns, mean(squares, -2, true), without(parameter, -2));
    return P.mul(P.div(rows, P.maximum(mean(rows, -2, true), least)), columns);
  }

  protected override update(parameter: Tensor, narrowGrad: Tensor, group: AdafactorSettings): void {
    requireFloat(parameter);
    const { lr, eps, weightDecay } = group;
    const step = nextStep(this.#steps, parameter);
    const [grad, least] = [cast(narrowGrad, workingDType(parameter)), eps[0] ?? finfo(parameter.dtype).eps];
    const size = P.maximum(rootMeanSquare(cast(parameter, grad.dtype)), eps[1]);
    const estimate = this.#estimate(parameter, squared(grad), step ** group.beta2Decay, least);
    const change = P.mul(P.rsqrt(P.maximum(estimate, least * least)), grad);
    const excess = P.maximum(P.div(rootMeanSquare(change), group.d), 1);
    const rate = Math.min(lr, 1 / Math.sqrt(step));
    if (weightDecay !== 0) scale_(parameter, 1 - lr * weightDecay);
    addScaled_(parameter, change, P.mul(P.div(size, excess), group.maximize ? rate : -rate));
  }
}
