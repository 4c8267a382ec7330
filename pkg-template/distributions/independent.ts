import { bind } from "../api/arguments.js";
import { showShape, ValueError } from "../errors.js";
import type { Tensor } from "../tensor/tensor.js";
import type { TensorLike } from "../types.js";
import { type Constraint, independent } from "./constraints.js";
import { Distribution } from "./distribution.js";
import { requireInstance, type Shape, splitShape, sumLast } from "./shared.js";

const SIGNATURE = "baseDistribution:unchecked, reinterpretedBatchNdims:Int, validateArgs?:boolean";

/** The options of a distribution that is made of others. Each of those checks by its own setting. */
export interface Validation {
  validateArgs?: boolean | undefined;
}

/** Makes the last batch dims of a distribution part of its event, so that `logProb` sums over them. */
export class Independent<Base extends Distribution = Distribution> extends Distribution {
  readonly baseDist: Base;
  readonly reinterpretedBatchNdims: number;

  constructor(baseDistribution: Base, reinterpretedBatchNdims: number, options?: Validation | boolean);
  constructor(baseDistribution: Base, options: { reinterpretedBatchNdims: number } & Validation);
  constructor(options: { baseDistribution: Base; reinterpretedBatchNdims: number } & Validation);
  constructor(...args: unknown[]) {
    super();
    const { baseDistribution, reinterpretedBatchNdims: dims } = bind("Independent", SIGNATURE, args);
    const base = this._run("", () => requireInstance("baseDistribution", baseDistribution, Distribution));
    if (dims < 0 || dims > base.batchShape.length) {
      const batch = showShape(base.batchShape);
      throw new ValueError(`reinterpretedBatchNdims ${dims} does not fit the batch shape ${batch}`, "Independent");
    }
    const [batch, moved] = splitShape(base.batchShape, dims);
    [this.baseDist, this.reinterpretedBatchNdims] = [base as Base, dims];
    [this.batchShape, this.eventShape] = [batch, [...moved, ...base.eventShape]];
    [this._placement, this._validates] = [base._placement, false];
  }

  override get hasRsample(): boolean {
    return this.baseDist.hasRsample;
  }

  override get support(): Constraint | undefined {
    const { support } = this.baseDist;
    return support && independent(support, this.reinterpretedBatchNdims);
  }

  /** As in PyTorch, a value may broadcast along the dims that became the event's. The base checks the rest. */
  override logProb(value: TensorLike): Tensor {
    return this._run("logProb", () => sumLast(this.baseDist.logProb(value), this.reinterpretedBatchNdims));
  }

  protected override _mean(): Tensor {
    return this.baseDist.mean;
  }

  protected override _mode(): Tensor {
    return this.baseDist.mode;
  }

  protected override _variance(): Tensor {
    return this.baseDist.variance;
  }

  protected override _sample(sampleShape: Shape): Tensor {
    return this.baseDist.sample(sampleShape);
  }

  protected override _rsample(sampleShape: Shape): Tensor {
    return this.baseDist.rsample(sampleShape);
  }

  protected override _entropy(): Tensor {
    return sumLast(this.baseDist.entropy(), this.reinterpretedBatchNdims);
  }
}
