// The activations that are one pointwise primitive, and so need no temporary in place.
import { callInPlace } from "../../autograd/call.js";
import * as P from "../../generated/primitives.js";
import type { Tensor } from "../../tensor/tensor.js";

/**
 * `max(input, 0)`, keeping NaN.
 *
 * @op root nn.functional
 */
export function relu(input: Tensor, inplace = false): Tensor {
  return inplace ? relu_(input) : P.relu(input);
}

/**
 * `relu` in place.
 *
 * @op method
 */
export function relu_(input: Tensor): Tensor {
  return callInPlace(P.table.relu, [input]);
}

/**
 * `input * sigmoid(input)`.
 *
 * @op nn.functional
 * @alias swish
 */
export function silu(input: Tensor, inplace = false): Tensor {
  return inplace ? silu_(input) : P.silu(input);
}

/**
 * `silu` in place.
 *
 * @op method
 * @alias swish_
 */
export function silu_(input: Tensor): Tensor {
  return callInPlace(P.table.silu, [input]);
}

/**
 * `input * tanh(softplus(input))`.
 *
 * @op nn.functional
 */
export function mish(input: Tensor, inplace = false): Tensor {
  return inplace ? mish_(input) : P.mish(input);
}

/**
 * `mish` in place.
 *
 * @op method
 */
export function mish_(input: Tensor): Tensor {
  return callInPlace(P.table.mish, [input]);
}

/**
 * `clamp(input + 3, 0, 6) / 6`.
 *
 * @op nn.functional
 */
export function hardsigmoid(input: Tensor, inplace = false): Tensor {
  return inplace ? hardsigmoid_(input) : P.hardsigmoid(input);
}

/**
 * `hardsigmoid` in place.
 *
 * @op method
 */
export function hardsigmoid_(input: Tensor): Tensor {
  return callInPlace(P.table.hardsigmoid, [input]);
}

/**
 * `input * hardsigmoid(input)`.
 *
 * @op nn.functional
 */
export function hardswish(input: Tensor, inplace = false): Tensor {
  return inplace ? hardswish_(input) : P.hardswish(input);
}

/**
 * `hardswish` in place.
 *
 * @op method
 */
export function hardswish_(input: Tensor): Tensor {
  return callInPlace(P.table.hardswish, [input]);
}
