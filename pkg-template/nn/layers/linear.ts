import { type Arguments, bind, PLACEMENT } from "../../api/arguments.js";
import * as F from "../../generated/namespaces/nn.functional.js";
import type { Tensor } from "../../tensor/tensor.js";
import { Module } from "../module.js";
import { drawUniform, uniformParameter } from "./parameters.js";

const LINEAR = `inFeatures:Int, outFeatures:Int, bias:boolean=true, ${PLACEMENT}` as const;

/** `input @ weight.T + bias` over the last dim. `weight` is `[outFeatures, inFeatures]`. */
export class Linear extends Module {
  readonly inFeatures: number;
  readonly outFeatures: number;
  weight: Tensor;
  bias: Tensor | undefined;

  constructor(...args: Arguments<typeof LINEAR>) {
    super();
    const { inFeatures, outFeatures, bias, dtype } = bind(this, LINEAR, args);
    this.inFeatures = inFeatures;
    this.outFeatures = outFeatures;
    this.weight = uniformParameter(this, [outFeatures, inFeatures], inFeatures, dtype);
    this.bias = bias ? uniformParameter(this, [outFeatures], inFeatures, dtype) : undefined;
  }

  /** Initialises the parameters again, in place. */
  resetParameters(): void {
    drawUniform([this.weight, this.bias], this.inFeatures);
  }

  forward(input: Tensor): Tensor {
    return F.linear(input, this.weight, this.bias);
  }
}
