// Layers that put the maxima of a pool back where they came from.
import { type Arguments, bind } from "../../api/arguments.js";
import * as F from "../../generated/namespaces/nn.functional.js";
import type { Tensor } from "../../tensor/tensor.js";
import type { Dims } from "../../types.js";
import { Module } from "../module.js";

const WINDOW = "kernelSize:Dims, stride?:Dims, padding:Dims=0";
const SIZE = "outputSize?:number[]";

export abstract class MaxUnpool extends Module {
  declare kernelSize: Dims;
  declare stride: Dims | undefined;
  declare padding: Dims;
  /** @internal */
  protected abstract readonly _unpool: typeof F.maxUnpool1d;

  constructor(...args: Arguments<typeof WINDOW>) {
    super();
    Object.assign(this, bind(this, WINDOW, args));
  }

  /** `input` and `indices` are what a max pool gives with `returnIndices`. `outputSize` may be the shape that it was given. */
  forward(input: Tensor, indices: Tensor, ...args: Arguments<typeof SIZE>): Tensor {
    const { outputSize } = bind(this.constructor.name, SIZE, args);
    return this._unpool(input, indices, this.kernelSize, this.stride, this.padding, outputSize);
  }
}

export class MaxUnpool1d extends MaxUnpool {
  /** @internal */
  protected readonly _unpool = F.maxUnpool1d;
}

export class MaxUnpool2d extends MaxUnpool {
  /** @internal */
  protected readonly _unpool = F.maxUnpool2d;
}

export class MaxUnpool3d extends MaxUnpool {
  /** @internal */
  protected readonly _unpool = F.maxUnpool3d;
}
