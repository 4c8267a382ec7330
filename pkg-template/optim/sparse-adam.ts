// Adam for sparse gradients.

import { isSparse } from "../autograd/graph.js";
import { ValueError } from "../errors.js";
import * as P from "../generated/primitives.js";
import type { Tensor } from "../tensor/tensor.js";
import { BaseOptimizer, type Params } from "./optimizer.js";
import { checkMoments, type MomentSettings, withDefaults } from "./settings.js";
import { readBuffer, readNumber } from "./state.js";
import { addScaled_, average_, bufferOf, nextStep, updateRows } from "./updates.js";

export type SparseAdamSettings = Omit<MomentSettings, "weightDecay">;
export type SparseAdamOptions = Partial<SparseAdamSettings>;
export interface SparseAdam extends SparseAdamSettings {}

/** Adam on only the rows that a sparse gradient has; the others' moments do not decay. Its defaults are Adam's. */
// biome-ignore lint/suspicious/noUnsafeDeclarationMerging: the base class assigns the settings.
export class SparseAdam extends BaseOptimizer<SparseAdamSettings> {
  static override readonly kind: string = "SparseAdam";
  /** @internal */
  static override readonly _takesSparse = true;
  readonly #steps = this._stateMap("step", readNumber);
  readonly #means = this._stateMap("expAvg", readBuffer);
  readonly #squares = this._stateMap("expAvgSq", readBuffer);

  constructor(params: Params<SparseAdamSettings>, options?: SparseAdamOptions | number) {
    const defaults: SparseAdamSettings = { lr: 1e-3, betas: [0.9, 0.999], eps: 1e-8, maximize: false };
    super(params, withDefaults(new.target.name, defaults, options));
  }

  protected override checkSettings({ lr, betas, eps, maximize }: SparseAdamSettings): void {
    checkMoments({ lr, betas, eps, maximize, weightDecay: 0 });
  }

  protected override update(parameter: Tensor, grad: Tensor, { lr, betas, eps, maximize }: SparseAdamSettings): void {
    if (!isSparse(grad)) throw new ValueError("a gradient is dense; use Adam for that parameter");
    const step = nextStep(this.#steps, parameter);
    const rate = (lr * Math.sqrt(1 - betas[1] ** step)) / (1 - betas[0] ** step);
    const tensors = [parameter, bufferOf(this.#means, parameter), bufferOf(this.#squares, parameter)];
    updateRows(grad, tensors, (totals, [weights, mean, square]) => {
      average_(mean, maximize ? P.neg(totals) : totals, betas[0]);
      average_(square, P.mul(totals, totals), betas[1]);
      addScaled_(weights, P.div(mean, P.add(P.sqrt(square), eps)), -rate);
    });
  }
}
