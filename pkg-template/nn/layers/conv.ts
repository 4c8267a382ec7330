// Convolutions. The input is `[batch, channels, ...]`, or lacks the batch.

import { type Arguments, bind, PLACEMENT, type Settings } from "../../api/arguments.js";
import { blame, ValueError } from "../../errors.js";
import * as F from "../../generated/namespaces/nn.functional.js";
import { perDim, product } from "../../ops/dims.js";
import { scoped } from "../../runtime/scope.js";
import type { Tensor } from "../../tensor/tensor.js";
import type { Dims } from "../../types.js";
import { Module } from "../module.js";
import { drawUniform, uniformParameter } from "./parameters.js";

const SIZES = "inChannels:Int, outChannels:Int, kernelSize:Dims, stride:Dims=1";
const MODE = 'paddingMode:"zeros"|"reflect"|"replicate"|"circular"="zeros"';
const CONV =
  `${SIZES}, padding:Dims|"same"|"valid"=0, dilation:Dims=1, groups:Int=1, bias:boolean=true, ${MODE}, ${PLACEMENT}` as const;
const TRANSPOSED =
  `${SIZES}, padding:Dims=0, outputPadding:Dims=0, groups:Int=1, bias:boolean=true, dilation:Dims=1, paddingMode:"zeros"="zeros", ${PLACEMENT}` as const;

export abstract class Filter extends Module {
  declare readonly inChannels: number;
  declare readonly outChannels: number;
  declare readonly kernelSize: readonly number[];
  declare readonly groups: number;
  declare stride: Dims;
  declare dilation: Dims;
  declare weight: Tensor;
  declare bias: Tensor | undefined;

  /** Initialises the parameters again, in place. */
  resetParameters(): void {
    drawUniform([this.weight, this.bias], product(this.weight.shape.slice(1)));
  }

  /** @internal */
  protected _build(rank: number, settings: Settings<typeof CONV>, transposed: boolean): void {
    const { bias, dtype, device: _, ...fields } = settings;
    const { inChannels, outChannels, groups } = fields;
    try {
      if (groups < 1 || inChannels % groups !== 0 || outChannels % groups !== 0) {
        throw new ValueError(`${groups} groups do not divide ${inChannels} input and ${outChannels} output channels`);
      }
      Object.assign(this, fields, { kernelSize: perDim("kernelSize", fields.kernelSize, rank) });
    } catch (error) {
      throw blame(error, this.constructor.name);
    }
    const channels = transposed ? [inChannels, outChannels / groups] : [outChannels, inChannels / groups];
    const fan = channels[1] * product(this.kernelSize);
    this.weight = uniformParameter(this, [...channels, ...this.kernelSize], fan, dtype);
    this.bias = bias ? uniformParameter(this, [outChannels], fan, dtype) : undefined;
  }
}

/** `weight` is `[outChannels, inChannels / groups, ...kernelSize]`. */
export abstract class Conv extends Filter {
  declare padding: Dims | "same" | "valid";
  declare paddingMode: "zeros" | "reflect" | "replicate" | "circular";

  constructor(rank: number, args: readonly unknown[]) {
    super();
    this._build(rank, bind(this, CONV, args), false);
    if (this.padding === "same" && [this.stride].flat().some((step) => step !== 1)) {
      throw new ValueError('padding "same" needs a stride of 1', this.constructor.name);
    }
  }

  /** What `pad` takes: before and after each dim, from the last. */
  private margins(padding: Dims | "same"): number[] {
    const rank = this.kernelSize.length;
    const totals =
      padding === "same"
        ? perDim("dilation", this.dilation, rank).map((gap, dim) => gap * (this.kernelSize[dim] - 1))
        : perDim("padding", padding, rank).map((margin) => 2 * margin);
    return totals.reverse().flatMap((total) => [Math.floor(total / 2), Math.ceil(total / 2)]);
  }

  forward(input: Tensor): Tensor {
    const { weight, bias, stride, padding, paddingMode, dilation, groups } = this;
    const conv = [F.conv1d, F.conv2d, F.conv3d][this.kernelSize.length - 1];
    if (paddingMode === "zeros" || padding === "valid")
      return conv(input, weight, bias, stride, padding, dilation, groups);
    return scoped(() =>
      conv(F.pad(input, this.margins(padding), paddingMode), weight, bias, stride, 0, dilation, groups),
    );
  }
}

/** `weight` is `[inChannels, outChannels / groups, ...kernelSize]`. */
export abstract class ConvTranspose extends Filter {
  declare padding: Dims;
  declare outputPadding: Dims;

  constructor(rank: number, args: readonly unknown[]) {
    super();
    this._build(rank, bind(this, TRANSPOSED, args), true);
  }

  forward(input: Tensor): Tensor {
    const conv = [F.convTranspose1d, F.convTranspose2d, F.convTranspose3d][this.kernelSize.length - 1];
    return conv(
      input,
      this.weight,
      this.bias,
      this.stride,
      this.padding,
      this.outputPadding,
      this.groups,
      this.dilation,
    );
  }
}

export class Conv1d extends Conv {
  constructor(...args: Arguments<typeof CONV>) {
    super(1, args);
  }
}

export class Conv2d extends Conv {
  constructor(...args: Arguments<typeof CONV>) {
    super(2, args);
  }
}

export class Conv3d extends Conv {
  constructor(...args: Arguments<typeof CONV>) {
    super(3, args);
  }
}

export class ConvTranspose1d extends ConvTranspose {
  constructor(...args: Arguments<typeof TRANSPOSED>) {
    super(1, args);
  }
}

export class ConvTranspose2d extends ConvTranspose {
  constructor(...args: Arguments<typeof TRANSPOSED>) {
    super(2, args);
  }
}

export class ConvTranspose3d extends ConvTranspose {
  constructor(...args: Arguments<typeof TRANSPOSED>) {
    super(3, args);
  }
}
