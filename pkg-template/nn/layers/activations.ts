// Each is the function of its name in `nn.functional`, with its options as settings.

import { type Arguments, bind, PLACEMENT } from "../../api/arguments.js";
import * as F from "../../generated/namespaces/nn.functional.js";
import type { Tensor } from "../../tensor/tensor.js";
import { constant_ } from "../init.js";
import { Module } from "../module.js";
import { constantParameter } from "./parameters.js";
import { wrap } from "./wrap.js";

const INPLACE = "inplace:boolean=false";

export class ReLU extends wrap(F.relu, INPLACE) {}
export class ReLU6 extends wrap(F.relu6, INPLACE) {}
export class LeakyReLU extends wrap(F.leakyRelu, `negativeSlope:number=0.01, ${INPLACE}`) {}
export class ELU extends wrap(F.elu, `alpha:number=1, ${INPLACE}`) {}
export class CELU extends wrap(F.celu, `alpha:number=1, ${INPLACE}`) {}
export class SELU extends wrap(F.selu, INPLACE) {}
export class GELU extends wrap(F.gelu, 'approximate:"none"|"tanh"="none"') {}
export class SiLU extends wrap(F.silu, INPLACE) {}
export class Mish extends wrap(F.mish, INPLACE) {}
export class Sigmoid extends wrap(F.sigmoid, "") {}
export class LogSigmoid extends wrap(F.logsigmoid, "") {}
export class Tanh extends wrap(F.tanh, "") {}
export class Hardtanh extends wrap(F.hardtanh, `minVal:number=-1, maxVal:number=1, ${INPLACE}`) {}
export class Hardsigmoid extends wrap(F.hardsigmoid, INPLACE) {}
export class Hardswish extends wrap(F.hardswish, INPLACE) {}
export class Hardshrink extends wrap(F.hardshrink, "lambd:number=0.5") {}
export class Softshrink extends wrap(F.softshrink, "lambd:number=0.5") {}
export class Tanhshrink extends wrap(F.tanhshrink, "") {}
export class Softplus extends wrap(F.softplus, "beta:number=1, threshold:number=20") {}
export class Softsign extends wrap(F.softsign, "") {}
export class Threshold extends wrap(F.threshold, `threshold:number, value:number, ${INPLACE}`) {}
export class GLU extends wrap(F.glu, "dim:Int=-1") {}
export class Softmax extends wrap(F.softmax, "dim:Int=-1") {}
export class Softmin extends wrap(F.softmin, "dim:Int=-1") {}
export class LogSoftmax extends wrap(F.logSoftmax, "dim:Int=-1") {}

const DROPOUT = `p:number=0.5, ${INPLACE}`;

/** In training, zeroes each element with probability `p` and scales up the rest. */
export class Dropout extends wrap(F.dropout, DROPOUT, true) {}
export class Dropout1d extends wrap(F.dropout1d, DROPOUT, true) {}
export class Dropout2d extends wrap(F.dropout2d, DROPOUT, true) {}
export class Dropout3d extends wrap(F.dropout3d, DROPOUT, true) {}

const PRELU = `numParameters:Int=1, init:number=0.25, ${PLACEMENT}` as const;

/** A leaky ReLU that learns its slope: one in all, or one for each channel. */
export class PReLU extends Module {
  weight: Tensor;
  /** What each slope starts at. */
  readonly init: number;

  constructor(...args: Arguments<typeof PRELU>) {
    super();
    const { numParameters, init, dtype } = bind(this, PRELU, args);
    this.init = init;
    this.weight = constantParameter(this, [numParameters], init, dtype);
  }

  /** Initialises the parameters again, in place. */
  resetParameters(): void {
    constant_(this.weight, this.init);
  }

  forward(input: Tensor): Tensor {
    return F.prelu(input, this.weight);
  }
}
export class AlphaDropout extends wrap(F.alphaDropout, DROPOUT, true) {}
export class FeatureAlphaDropout extends wrap(F.featureAlphaDropout, DROPOUT, true) {}
export class RReLU extends wrap(F.rrelu, `lower:number=0.125, upper:number=0.3333333333333333, ${INPLACE}`, true) {}
