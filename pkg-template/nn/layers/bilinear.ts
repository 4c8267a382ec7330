import { type Arguments, bind, PLACEMENT } from "../../api/arguments.js";
import * as F from "../../generated/namespaces/nn.functional.js";
import type { Tensor } from "../../tensor/tensor.js";
import { Module } from "../module.js";
import { drawUniform, uniformParameter } from "./parameters.js";

const BILINEAR = `in1Features:Int, in2Features:Int, outFeatures:Int, bias:boolean=true, ${PLACEMENT}` as const;

/** `input1 @ weight[k] @ input2 + bias[k]` for each output `k`. `weight` is `[outFeatures, in1Features, in2Features]`. */
export class Bilinear extends Module {
  declare readonly in1Features: number;
  declare readonly in2Features: number;
  declare readonly outFeatures: number;
  weight: Tensor;
  bias: Tensor | undefined;

  constructor(...args: Arguments<typeof BILINEAR>) {
    super();
    const { bias, dtype, device: _, ...sizes } = bind(this, BILINEAR, args);
    const { in1Features, in2Features, outFeatures } = Object.assign(this, sizes);
    this.weight = uniformParameter(this, [outFeatures, in1Features, in2Features], in1Features, dtype);
    this.bias = bias ? uniformParameter(this, [outFeatures], in1Features, dtype) : undefined;
  }

  /** Initialises the parameters again, in place. */
  resetParameters(): void {
    drawUniform([this.weight, this.bias], this.in1Features);
  }

  forward(input1: Tensor, input2: Tensor): Tensor {
    return F.bilinear(input1, input2, this.weight, this.bias);
  }
}
