// Normalising layers. Each starts with a weight of ones and a bias of zeros.

import { withRecording } from "../../autograd/mode.js";
import { named, ValueError } from "../../errors.js";
import { batchNorm } from "../../nn/functional/normalization.js";
import { bounded } from "../../ops/checks.js";
import { clone } from "../../ops/convert.js";
import { rebind } from "../../ops/rebind.js";
import type { Tensor as MargayTensor } from "../../tensor/tensor.js";
import { apply } from "../apply.js";
import { real } from "../creation.js";
import type { dtype } from "../dtypes.js";
import { promoted, toFloat } from "../operands.js";
import { Tensor } from "../tensor.js";
import type { Other } from "../types.js";
import { asInput, requireChannels, requireSizes, trainable } from "./shared.js";

type Optional = MargayTensor | undefined;

export class BatchNorm {
  weight?: Tensor | undefined;
  bias?: Tensor | undefined;
  runningMean?: Tensor | undefined;
  runningVar?: Tensor | undefined;
  numFeatures: number;
  eps: number;
  momentum: number;
  affine: boolean;
  trackRunningStats: boolean;
  numBatchesTracked: number;

  constructor(
    numFeatures: number,
    eps = 1e-5,
    momentum = 0.1,
    affine = true,
    trackRunningStats = true,
    device?: string,
    dtype?: dtype,
  ) {
    this.weight = affine ? Tensor.ones([numFeatures], trainable(device, dtype)) : undefined;
    this.bias = affine ? Tensor.zeros([numFeatures], trainable(device, dtype)) : undefined;
    this.runningMean = trackRunningStats ? Tensor.zeros([numFeatures], { device, dtype }) : undefined;
    this.runningVar = trackRunningStats ? Tensor.ones([numFeatures], { device, dtype }) : undefined;
    this.numFeatures = numFeatures;
    this.eps = eps;
    this.momentum = momentum;
    this.affine = affine;
    this.trackRunningStats = trackRunningStats;
    this.numBatchesTracked = 0;
  }

  /** Uses the batch's statistics while `Tensor.training` is on or if it tracks none, and else the running ones. */
  forward(input: Other): Tensor {
    const running = this.trackRunningStats ? [this.runningMean, this.runningVar] : [];
    const training = Tensor.training || running[0] === undefined;
    const normalize = (batch: MargayTensor, weight: Optional, bias: Optional): MargayTensor => {
      // The update goes into copies, so that a `detach()` of a statistic stays a snapshot.
      const [mean, variance] = withRecording(false, () => running.map((statistic) => statistic && clone(statistic)));
      const result = promoted(
        [toFloat(batch), weight, bias],
        (x, w, b) =>
          batchNorm(x, mean, variance, w, b, training, real("momentum", this.momentum), real("eps", this.eps)),
        1,
      );
      if (training && running[0] !== undefined) {
        for (const [at, updated] of [mean, variance].entries()) if (updated) rebind(running[at] as Tensor, updated);
        this.numBatchesTracked++;
      }
      return result;
    };
    const batch = requireChannels("BatchNorm", asInput(input, this.weight ?? this.runningMean), this.numFeatures);
    return apply("BatchNorm", normalize, [batch, this.weight, this.bias]);
  }
}

export class InstanceNorm {
  weight?: Tensor | undefined;
  bias?: Tensor | undefined;
  numFeatures: number;
  eps: number;

  constructor(numFeatures: number, eps = 1e-5, affine = true, device?: string, dtype?: dtype) {
    this.weight = affine ? Tensor.ones([numFeatures], trainable(device, dtype)) : undefined;
    this.bias = affine ? Tensor.zeros([numFeatures], trainable(device, dtype)) : undefined;
    this.numFeatures = numFeatures;
    this.eps = eps;
  }

  forward(input: Other): Tensor {
    const batch = requireChannels("InstanceNorm", asInput(input, this.weight), this.numFeatures);
    return batch.instanceNorm(this.weight, this.bias, this.eps);
  }
}

export class GroupNorm {
  weight?: Tensor | undefined;
  bias?: Tensor | undefined;
  numGroups: number;
  numChannels: number;
  eps: number;

  constructor(numGroups: number, numChannels: number, eps = 1e-5, affine = true, device?: string, dtype?: dtype) {
    requireSizes("GroupNorm", { numGroups, numChannels });
    if (numChannels % numGroups !== 0)
      throw new ValueError(`${numGroups} groups do not divide ${numChannels} channels`, "GroupNorm");
    this.weight = affine ? Tensor.ones([numChannels], trainable(device, dtype)) : undefined;
    this.bias = affine ? Tensor.zeros([numChannels], trainable(device, dtype)) : undefined;
    this.numGroups = numGroups;
    this.numChannels = numChannels;
    this.eps = eps;
  }

  forward(input: Other): Tensor {
    const batch = requireChannels("GroupNorm", asInput(input, this.weight), this.numChannels);
    return batch.groupNorm(this.numGroups, this.weight, this.bias, this.eps);
  }
}

function trailingShape(layer: string, shape: number | readonly number[]): number[] {
  const sizes = [named(layer, () => bounded(shape))].flat();
  if (sizes.length === 0) throw new ValueError("normalizedShape must have at least one size", layer);
  return sizes;
}

export class LayerNorm {
  weight?: Tensor | undefined;
  bias?: Tensor | undefined;
  normalizedShape: number[];
  eps: number;

  constructor(
    normalizedShape: number | readonly number[],
    eps = 1e-5,
    elementwiseAffine = true,
    bias = true,
    device?: string,
    dtype?: dtype,
  ) {
    const shape = trailingShape("LayerNorm", normalizedShape);
    this.weight = elementwiseAffine ? Tensor.ones(shape, trainable(device, dtype)) : undefined;
    this.bias = elementwiseAffine && bias ? Tensor.zeros(shape, trainable(device, dtype)) : undefined;
    this.normalizedShape = shape;
    this.eps = eps;
  }

  forward(input: Other): Tensor {
    return asInput(input, this.weight).layerNorm(this.normalizedShape, this.weight, this.bias, this.eps);
  }
}

export class RMSNorm {
  weight?: Tensor | undefined;
  normalizedShape: number[];
  eps: number;

  constructor(
    normalizedShape: number | readonly number[],
    eps = 1e-5,
    elementwiseAffine = true,
    device?: string,
    dtype?: dtype,
  ) {
    const shape = trailingShape("RMSNorm", normalizedShape);
    this.weight = elementwiseAffine ? Tensor.ones(shape, trainable(device, dtype)) : undefined;
    this.normalizedShape = shape;
    this.eps = eps;
  }

  forward(input: Other): Tensor {
    return asInput(input, this.weight).rmsNorm(this.normalizedShape, this.weight, this.eps);
  }
}
