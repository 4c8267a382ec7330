import { type Arguments, bind, PLACEMENT, type Settings } from "../../api/arguments.js";
import { assign, callInPlace } from "../../autograd/call.js";
import { ShapeError, showShape, ValueError } from "../../errors.js";
import * as F from "../../generated/namespaces/nn.functional.js";
import * as P from "../../generated/primitives.js";
import { ones, zeros } from "../../ops/create.js";
import { item } from "../../ops/read.js";
import { scoped } from "../../runtime/scope.js";
import { Tensor } from "../../tensor/tensor.js";
import type { Dims, DType } from "../../types.js";
import { ones_, zeros_ } from "../init.js";
import { Module } from "../module.js";
import { constantParameter, placed } from "./parameters.js";

/** A norm that may scale by `weight`, which starts at 1, and shift by `bias`, which starts at 0. */
export abstract class Affine extends Module {
  declare weight: Tensor | undefined;
  declare bias: Tensor | undefined;

  /** @internal */
  protected _build(shape: readonly number[], weight: boolean, bias: boolean, dtype: DType): void {
    this.weight = weight ? constantParameter(this, shape, 1, dtype) : undefined;
    this.bias = weight && bias ? constantParameter(this, shape, 0, dtype) : undefined;
  }

  /** Initialises the parameters again, in place. */
  resetParameters(): void {
    if (this.weight !== undefined) ones_(this.weight);
    if (this.bias !== undefined) zeros_(this.bias);
  }

  /** @internal */
  protected _requireChannels(input: Tensor, dim: number, channels: number): void {
    if (input instanceof Tensor && input.shape[dim] === channels) return;
    const message = `expected ${channels} channels in dim ${dim}, but the input has shape ${showShape(input?.shape ?? [])}`;
    throw new ShapeError(message, this.constructor.name);
  }
}

const FEATURES = "numFeatures:Int, eps:number=1e-5, momentum:number|null=0.1";
const BATCH = `${FEATURES}, affine:boolean=true, trackRunningStats:boolean=true, ${PLACEMENT}` as const;
const INSTANCE = `${FEATURES}, affine:boolean=false, trackRunningStats:boolean=false, ${PLACEMENT}` as const;

/** A norm for each channel, which may track running statistics to use after `eval()`. */
export abstract class ChannelNorm extends Affine {
  readonly numFeatures: number;
  eps: number;
  /** How far each batch moves the running statistics. With `null`, a batch norm averages all batches evenly. */
  momentum: number | null;
  readonly affine: boolean;
  trackRunningStats: boolean;
  declare runningMean: Tensor | undefined;
  declare runningVar: Tensor | undefined;
  declare numBatchesTracked: Tensor | undefined;

  constructor(signature: string, args: readonly unknown[]) {
    super();
    const settings: Settings<typeof BATCH> = bind(this, signature as typeof BATCH, args);
    const { numFeatures, affine, trackRunningStats: tracks, dtype } = settings;
    this.numFeatures = numFeatures;
    this.eps = settings.eps;
    this.momentum = settings.momentum;
    this.affine = affine;
    this.trackRunningStats = tracks;
    this._build([numFeatures], affine, true, dtype);
    this.registerBuffer("runningMean", tracks ? placed(this, () => zeros([numFeatures], dtype)) : undefined);
    this.registerBuffer("runningVar", tracks ? placed(this, () => ones([numFeatures], dtype)) : undefined);
    this.registerBuffer("numBatchesTracked", tracks ? placed(this, () => zeros([], "int64")) : undefined);
  }

  /** @internal Weights from older versions of PyTorch, and from other libraries, have no count. */
  override _isOptional(field: string): boolean {
    return field === "numBatchesTracked";
  }

  /** @internal */
  override _isPyTorchs(field: string): boolean {
    return /^(running(Mean|Var)|numBatchesTracked)$/.test(field);
  }

  /** Initialises the parameters and the statistics again, in place. */
  override resetParameters(): void {
    super.resetParameters();
    this.resetRunningStats();
  }

  resetRunningStats(): void {
    if (this.runningMean !== undefined) assign(this.runningMean, 0);
    if (this.runningVar !== undefined) assign(this.runningVar, 1);
    if (this.numBatchesTracked !== undefined) assign(this.numBatchesTracked, 0);
  }

  /** @internal The ranks that the input may have; any if there are none. */
  protected readonly _ranks: readonly number[] = [];

  /** @internal */
  protected _requireRank(input: Tensor): void {
    if (this._ranks.length === 0 || !(input instanceof Tensor) || this._ranks.includes(input.ndim)) return;
    const message = `expected ${this._ranks.join(" or ")} dims, but the input has shape ${showShape(input.shape)}`;
    throw new ShapeError(message, this.constructor.name);
  }
}

/** Normalises each channel of `[batch, channels, ...]`, of any rank from 2, over all other dims. */
export class BatchNorm extends ChannelNorm {
  constructor(...args: Arguments<typeof BATCH>) {
    super(BATCH, args);
  }

  forward(input: Tensor): Tensor {
    this._requireRank(input);
    this._requireChannels(input, 1, this.numFeatures);
    const { training, weight, bias, eps } = this;
    const count = training && this.trackRunningStats ? this.numBatchesTracked : undefined;
    const [mean, variance] = training && !this.trackRunningStats ? [] : [this.runningMean, this.runningVar];
    const momentum = this.momentum ?? (count === undefined ? 0 : 1 / (item(count) + 1));
    const output = F.batchNorm(input, mean, variance, weight, bias, training || mean === undefined, momentum, eps);
    if (count !== undefined) callInPlace(P.table.add, [count, 1]);
    return output;
  }
}

/** Normalises each channel of each sample of `[batch, channels, ...]`, of any rank from 3. */
export class InstanceNorm extends ChannelNorm {
  constructor(...args: Arguments<typeof INSTANCE>) {
    super(INSTANCE, args);
  }

  forward(input: Tensor): Tensor {
    this._requireRank(input);
    const isSample = this._ranks.length > 0 && input?.ndim === this._ranks[0];
    this._requireChannels(input, isSample ? 0 : 1, this.numFeatures);
    const { runningMean, runningVar, weight, bias, momentum, eps } = this;
    const own = this.training || !this.trackRunningStats;
    const normalise = (batch: Tensor): Tensor =>
      F.instanceNorm(batch, runningMean, runningVar, weight, bias, own, momentum ?? 0, eps);
    return isSample ? scoped(() => P.select(normalise(P.unsqueeze(input, 0)), 0, 0)) : normalise(input);
  }
}

export class BatchNorm1d extends BatchNorm {
  /** @internal */
  protected override readonly _ranks = [2, 3];
}

export class BatchNorm2d extends BatchNorm {
  /** @internal */
  protected override readonly _ranks = [4];
}

export class BatchNorm3d extends BatchNorm {
  /** @internal */
  protected override readonly _ranks = [5];
}

export class InstanceNorm1d extends InstanceNorm {
  /** @internal */
  protected override readonly _ranks = [2, 3];
}

export class InstanceNorm2d extends InstanceNorm {
  /** @internal */
  protected override readonly _ranks = [3, 4];
}

export class InstanceNorm3d extends InstanceNorm {
  /** @internal */
  protected override readonly _ranks = [4, 5];
}

const GROUP = `numGroups:Int, numChannels:Int, eps:number=1e-5, affine:boolean=true, ${PLACEMENT}` as const;

/** Normalises each group of channels of each sample of `[batch, channels, ...]`. */
export class GroupNorm extends Affine {
  readonly numGroups: number;
  readonly numChannels: number;
  eps: number;

  constructor(...args: Arguments<typeof GROUP>) {
    super();
    const { numGroups, numChannels, eps, affine, dtype } = bind(this, GROUP, args);
    if (numGroups < 1 || numChannels % numGroups !== 0) {
      throw new ValueError(`${numGroups} groups do not divide ${numChannels} channels`, "GroupNorm");
    }
    this.numGroups = numGroups;
    this.numChannels = numChannels;
    this.eps = eps;
    this._build([numChannels], affine, true, dtype);
  }

  forward(input: Tensor): Tensor {
    this._requireChannels(input, 1, this.numChannels);
    return F.groupNorm(input, this.numGroups, this.weight, this.bias, this.eps);
  }
}

function trailingShape(layer: object, normalizedShape: Dims): readonly number[] {
  const shape = [normalizedShape].flat();
  if (shape.length === 0) throw new ValueError("normalizedShape must not be empty", layer.constructor.name);
  return shape;
}

const LAYER =
  `normalizedShape:Dims, eps:number=1e-5, elementwiseAffine:boolean=true, bias:boolean=true, ${PLACEMENT}` as const;

/** Normalises over the last dims, which have `normalizedShape`. */
export class LayerNorm extends Affine {
  readonly normalizedShape: readonly number[];
  eps: number;

  constructor(...args: Arguments<typeof LAYER>) {
    super();
    const { normalizedShape, eps, elementwiseAffine, bias, dtype } = bind(this, LAYER, args);
    this.normalizedShape = trailingShape(this, normalizedShape);
    this.eps = eps;
    this._build(this.normalizedShape, elementwiseAffine, bias, dtype);
  }

  forward(input: Tensor): Tensor {
    return F.layerNorm(input, this.normalizedShape, this.weight, this.bias, this.eps);
  }
}

const RMS = `normalizedShape:Dims, eps?:number, elementwiseAffine:boolean=true, ${PLACEMENT}` as const;

/** Divides by the root mean square over the last dims. Without `eps` it uses the dtype's epsilon. */
export class RMSNorm extends Module {
  readonly normalizedShape: readonly number[];
  eps: number | undefined;
  weight: Tensor | undefined;

  constructor(...args: Arguments<typeof RMS>) {
    super();
    const { normalizedShape, eps, elementwiseAffine, dtype } = bind(this, RMS, args);
    this.normalizedShape = trailingShape(this, normalizedShape);
    this.eps = eps;
    this.weight = elementwiseAffine ? constantParameter(this, this.normalizedShape, 1, dtype) : undefined;
  }

  /** Initialises the parameters again, in place. */
  resetParameters(): void {
    if (this.weight !== undefined) ones_(this.weight);
  }

  forward(input: Tensor): Tensor {
    return F.rmsNorm(input, this.normalizedShape, this.weight, this.eps);
  }
}
