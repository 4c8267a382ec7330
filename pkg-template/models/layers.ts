// Layers on loaded weights. Those of `nn` would first fill float weights of their own with random numbers.
import { nn, type Tensor } from "../index.js";
import type { Weights } from "./weights.js";

const F = nn.functional;

export class Linear extends nn.Module {
  weight: Tensor;
  bias: Tensor | undefined;

  constructor(weights: Weights, name: string, inputs: number, outputs: number) {
    super();
    this.weight = weights.take(`${name}.weight`, outputs, inputs);
    this.bias = weights.has(`${name}.bias`) ? weights.take(`${name}.bias`, outputs) : undefined;
  }

  forward(x: Tensor): Tensor {
    return F.linear(x, this.weight, this.bias);
  }
}

export class Embedding extends nn.Module {
  weight: Tensor;

  constructor(weights: Weights, name: string, rows: number, width: number) {
    super();
    this.weight = weights.take(`${name}.weight`, rows, width);
  }

  forward(ids: Tensor): Tensor {
    return F.embedding(ids, this.weight).cast("float32");
  }
}

export class LayerNorm extends nn.Module {
  weight: Tensor;
  bias: Tensor;
  readonly eps: number;

  constructor(weights: Weights, name: string, { width, eps }: { width: number; eps: number }) {
    super();
    this.weight = weights.take(`${name}.weight`, width);
    this.bias = weights.take(`${name}.bias`, width);
    this.eps = eps;
  }

  forward(x: Tensor): Tensor {
    return F.layerNorm(x, this.weight.shape, this.weight, this.bias, this.eps);
  }
}

export class RMSNorm extends nn.Module {
  weight: Tensor;
  readonly eps: number;

  constructor(weights: Weights, name: string, { width, eps }: { width: number; eps: number }) {
    super();
    this.weight = weights.take(`${name}.weight`, width);
    this.eps = eps;
  }

  forward(x: Tensor): Tensor {
    return F.rmsNorm(x, this.weight.shape, this.weight, this.eps);
  }
}

/** `count` modules. They are made one by one, so that a count that a file merely claims fails at the first gap. */
export function stack<T>(count: number, make: (at: number) => T): T[] {
  const modules: T[] = [];
  while (modules.length < count) modules.push(make(modules.length));
  return modules;
}
