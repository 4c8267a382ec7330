import { callInPlace } from "../autograd/call.js";
import { ShapeError, showShape } from "../errors.js";
import * as P from "../generated/primitives.js";
import { isListOf } from "../ops/checks.js";
import { cast } from "../ops/convert.js";
import { requireFloat } from "../ops/dims.js";
import { matmul } from "../ops/products.js";
import { sum } from "../ops/reduce.js";
import type { Tensor } from "../tensor/tensor.js";
import { BaseOptimizer, type BaseParamGroup, type Params } from "./optimizer.js";
import { checkCommon, requireChoice, requireRange, requireSetting, withDefaults } from "./settings.js";
import { readBuffer } from "./state.js";
import { addScaled_, bufferOf, scale_ } from "./updates.js";

export interface MuonSettings {
  lr: number;
  /** Shrinks the parameters directly, as in `AdamW`. */
  weightDecay: number;
  momentum: number;
  nesterov: boolean;
  /** Each Newton-Schulz step takes a singular value `s` to `a * s + b * s ** 3 + c * s ** 5`. */
  nsCoefficients: readonly [a: number, b: number, c: number];
  eps: number;
  nsSteps: number;
  /** How the rate depends on a matrix's shape. `null` is `"original"`. */
  adjustLrFn: "original" | "match_rms_adamw" | "spectral_unclamped" | null;
}

const MOST_STEPS = 99;

/** PyTorch runs the iteration in bfloat16. Rounding where it does gives its answers, with float32's fast products. */
const rounded = (tensor: Tensor): Tensor => cast(cast(tensor, "bfloat16"), "float32");
const transposed = (matrix: Tensor): Tensor => P.transpose(matrix, 0, 1);

/** A matrix with the same singular vectors, and singular values near 1. */
function orthogonalised(matrix: Tensor, { nsCoefficients: [a, b, c], nsSteps, eps }: MuonSettings): Tensor {
  // The Gram matrix is smaller along the shorter side.
  const isTall = matrix.shape[0] > matrix.shape[1];
  let wide = rounded(cast(isTall ? transposed(matrix) : matrix, "float32"));
  wide = rounded(P.div(wide, rounded(P.maximum(P.sqrt(sum(P.mul(wide, wide))), eps))));
  for (let step = 0; step < nsSteps; step++) {
    const gram = rounded(matmul(wide, transposed(wide)));
    const polynomial = rounded(P.addScaled(P.mul(gram, b), matmul(gram, gram), c));
    wide = rounded(P.addScaled(matmul(polynomial, wide), wide, a));
  }
  return isTall ? transposed(wide) : wide;
}

function rateFor([rows, columns]: readonly number[], { lr, adjustLrFn }: MuonSettings): number {
  if (adjustLrFn === "match_rms_adamw") return lr * 0.2 * Math.sqrt(Math.max(rows, columns));
  return lr * Math.sqrt(Math.max(rows / columns, adjustLrFn === "spectral_unclamped" ? 0 : 1));
}

export type MuonOptions = Partial<MuonSettings>;
export interface Muon extends MuonSettings {}

/**
 * Steps along the momentum made orthogonal. It takes only matrices; give the other parameters to `AdamW`. `lr` is 0.001,
 * `weightDecay` 0.1 and `momentum` 0.95, with `nesterov`.
 */
// biome-ignore lint/suspicious/noUnsafeDeclarationMerging: the base class assigns the settings.
export class Muon extends BaseOptimizer<MuonSettings> {
  static override readonly kind: string = "Muon";
  readonly #momenta = this._stateMap("momentumBuffer", readBuffer);

  constructor(params: Params<MuonSettings>, options?: MuonOptions | number) {
    const defaults: MuonSettings = {
      lr: 1e-3,
      weightDecay: 0.1,
      momentum: 0.95,
      nesterov: true,
      nsCoefficients: [3.4445, -4.775, 2.0315],
      eps: 1e-7,
      nsSteps: 5,
      adjustLrFn: null,
    };
    super(params, withDefaults(new.target.name, defaults, options));
  }

  protected override checkSettings(settings: MuonSettings): void {
    const { nsCoefficients, nsSteps } = settings;
    checkCommon(settings);
    requireRange("momentum", settings.momentum);
    requireRange("eps", settings.eps);
    const areThree = isListOf(nsCoefficients, Number.isFinite) && nsCoefficients.length === 3;
    requireSetting("nsCoefficients", nsCoefficients, areThree, "three numbers");
    const isFew = Number.isInteger(nsSteps) && nsSteps >= 0 && nsSteps <= MOST_STEPS;
    requireSetting("nsSteps", nsSteps, isFew, `a whole number from 0 to ${MOST_STEPS}`);
    requireChoice("adjustLrFn", settings.adjustLrFn, [null, "original", "match_rms_adamw", "spectral_unclamped"]);
  }

  override addParamGroup(group: BaseParamGroup & MuonOptions): void {
    super.addParamGroup(group);
    const other = this.paramGroups.at(-1)?.params.find(({ ndim }) => ndim !== 2);
    if (other === undefined) return;
    this.paramGroups.pop();
    const message = `a parameter must be a matrix, but one has shape ${showShape(other.shape)}; give those to AdamW`;
    throw new ShapeError(message, this.constructor.name);
  }

  protected override update(parameter: Tensor, grad: Tensor, group: MuonSettings): void {
    requireFloat(parameter);
    const { momentum } = group;
    const buffer = callInPlace(P.table.lerp, [bufferOf(this.#momenta, parameter), grad, 1 - momentum]);
    const change = orthogonalised(group.nesterov ? P.lerp(grad, buffer, momentum) : buffer, group);
    addScaled_(scale_(parameter, 1 - group.lr * group.weightDecay), change, -rateFor(parameter.shape, group));
  }
}
