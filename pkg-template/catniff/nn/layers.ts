// Layers are plain objects that read their fields on each call. Tensors are assigned in the order that `state` lists them.
import { ValueError } from "../../errors.js";
import type { dtype } from "../dtypes.js";
import { Tensor } from "../tensor.js";
import type { Callable, Other } from "../types.js";
import { asInput, initialiser, requireSizes, trainable } from "./shared.js";

export class Linear {
  /** `[out, in]`. */
  weight: Tensor;
  bias?: Tensor | undefined;

  constructor(inFeatures: number, outFeatures: number, bias = true, device?: string, dtype?: dtype) {
    requireSizes("Linear", { inFeatures, outFeatures });
    const draw = initialiser(inFeatures, device, dtype);
    this.weight = draw(outFeatures, inFeatures);
    this.bias = bias ? draw(outFeatures) : undefined;
  }

  forward(input: Other): Tensor {
    return asInput(input, this.weight).linear(this.weight, this.bias);
  }
}

export class Sequential {
  callables: Callable[];

  constructor(callables: Callable[]) {
    this.callables = callables;
  }

  forward(input: Other): Tensor {
    return asInput(input).sequential(this.callables);
  }
}

type Size = number | [height: number, width: number];

export class Conv2d {
  /** `[out, in / groups, kernelSize, kernelSize]`. */
  weight: Tensor;
  bias?: Tensor | undefined;
  stride: Size;
  padding: Size;
  dilation: Size;
  groups: number;

  constructor(
    inChannels: number,
    outChannels: number,
    kernelSize: number,
    stride: Size = 1,
    padding: Size = 0,
    dilation: Size = 1,
    groups = 1,
    bias = true,
    device?: string,
    dtype?: dtype,
  ) {
    requireSizes("Conv2d", { inChannels, outChannels, kernelSize, groups });
    if (inChannels % groups !== 0 || outChannels % groups !== 0)
      throw new ValueError(`${groups} groups do not divide ${inChannels} and ${outChannels} channels`, "Conv2d");
    const draw = initialiser((kernelSize ** 2 * inChannels) / groups, device, dtype);
    this.weight = draw(outChannels, inChannels / groups, kernelSize, kernelSize);
    this.bias = bias ? draw(outChannels) : undefined;
    this.stride = stride;
    this.padding = padding;
    this.dilation = dilation;
    this.groups = groups;
  }

  forward(input: Other): Tensor {
    const { weight, bias, stride, padding, dilation, groups } = this;
    return asInput(input, weight).conv2d(weight, bias, stride, padding, dilation, groups);
  }
}

export class Embedding {
  weight: Tensor;

  constructor(numEmbeddings: number, embeddingDim: number, device?: string, dtype?: dtype) {
    requireSizes("Embedding", { numEmbeddings, embeddingDim });
    this.weight = Tensor.randn([numEmbeddings, embeddingDim], trainable(device, dtype));
  }

  forward(input: Other): Tensor {
    return this.weight.index(input);
  }
}
