import { ShapeError, showShape } from "../../errors.js";
import * as P from "../../generated/primitives.js";
import { product } from "../../ops/dims.js";
import { linear, matmul } from "../../ops/products.js";
import { sameShape } from "../../tensor/layout.js";
import type { Tensor } from "../../tensor/tensor.js";
import { requireShape } from "./shared.js";

/**
 * `input1 @ weight[k] @ input2 + bias[k]` for each output `k`, over the last dims. `weight` is `[out, in1, in2]`, and
 * the inputs agree in their other dims.
 *
 * @op nn.functional
 * @nomethod
 */
export function bilinear(input1: Tensor, input2: Tensor, weight: Tensor, bias?: Tensor): Tensor {
  const [[outputs, first, second], leading] = [weight.shape, input1.shape.slice(0, -1)];
  if (weight.ndim !== 3 || input1.shape.at(-1) !== first || !sameShape(input2.shape, [...leading, second])) {
    const inputs = `${showShape(input1.shape)} and ${showShape(input2.shape)}`;
    throw new ShapeError(`cannot apply a weight ${showShape(weight.shape)}, which is [out, in1, in2], to ${inputs}`);
  }
  requireShape("bias", bias, [outputs]);
  const samples = product(leading);
  const partial = P.reshape(linear(input2, P.reshape(weight, [outputs * first, second])), [samples, outputs, first]);
  const result = P.reshape(matmul(partial, P.reshape(input1, [samples, first, 1])), [...leading, outputs]);
  return bias === undefined ? result : P.add(result, bias);
}
