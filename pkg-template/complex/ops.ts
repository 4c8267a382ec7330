// Between complex tensors and real ones. A complex tensor's gradient is `dL/dRe + i dL/dIm`, as in PyTorch.
import { recordView } from "../autograd/call.js";
import { type Derivative, each, record, wrt } from "../autograd/derivative.js";
import { withRecording } from "../autograd/mode.js";
import { DTypeError } from "../errors.js";
import * as P from "../generated/primitives.js";
import { cast, clone } from "../ops/convert.js";
import { commonShape, requireRank, requireSameDType } from "../ops/dims.js";
import { stack } from "../ops/join.js";
import { executeInPlace } from "../runtime/dispatch.js";
import { complexOf, fromPairs, isComplexTensor, pairsOf } from "../tensor/complex.js";
import type { Tensor } from "../tensor/tensor.js";

/**
 * A view of a complex tensor as a real one with a last dim of 2: the real part, then the imaginary part.
 *
 * @op
 */
export function viewAsReal(input: Tensor): Tensor {
  if (!isComplexTensor(input)) throw new DTypeError(`expected a complex tensor, not ${input.dtype}`);
  const derivative = each(wrt("", (g) => viewAsComplex(clone(g))));
  return recordView({ name: "viewAsReal", derivative }, input, [], pairsOf(input));
}

/**
 * The inverse of `viewAsReal`. The last dim must have size 2 and stride 1.
 *
 * @op
 */
export function viewAsComplex(input: Tensor): Tensor {
  return recordView({ name: "viewAsComplex", derivative: each(wrt("", viewAsReal)) }, input, [], fromPairs(input));
}

/**
 * A view of the real parts; a real tensor itself.
 *
 * @op
 */
export function real(input: Tensor): Tensor {
  return isComplexTensor(input) ? P.select(viewAsReal(input), -1, 0) : input;
}

/**
 * A view of a complex tensor's imaginary parts.
 *
 * @op
 */
export function imag(input: Tensor): Tensor {
  return P.select(viewAsReal(input), -1, 1);
}

/**
 * `real + i * imag`, from two float32 or two float64 tensors, which broadcast.
 *
 * @op
 * @nomethod
 */
export function complex(real_: Tensor, imag_: Tensor): Tensor {
  requireSameDType(real_, imag_);
  const shape = commonShape([real_.shape, imag_.shape]);
  return viewAsComplex(stack([P.expand(real_, shape), P.expand(imag_, shape)], -1));
}

/**
 * `abs * exp(i * angle)`.
 *
 * @op
 * @nomethod
 */
export function polar(abs: Tensor, angle: Tensor): Tensor {
  requireSameDType(abs, angle);
  if (!abs._layout.info.isFloat) throw new DTypeError(`expected float32 or float64, not ${abs.dtype}`);
  return complex(P.mul(abs, P.cos(angle)), P.mul(abs, P.sin(angle)));
}

/**
 * The complex conjugate, as a copy; a real tensor itself.
 *
 * @op
 * @alias conjPhysical
 */
export function conj(input: Tensor): Tensor {
  if (!isComplexTensor(input)) return input;
  const result = withRecording(false, () => clone(input));
  executeInPlace(P.table.neg, [P.select(pairsOf(result), -1, 1)], []);
  const derivative: Derivative<undefined> = each(wrt("", conj));
  return record("conj", derivative, [input], undefined, result);
}

/**
 * The tensor itself, since `conj` leaves nothing to be done later.
 *
 * @op
 */
export function resolveConj(input: Tensor): Tensor {
  return input;
}

/**
 * The conjugate of each matrix's transpose, which is also the field `mH`. For a real tensor it is a view.
 *
 * @op
 */
export function adjoint(input: Tensor): Tensor {
  requireRank("input", input, 2, Infinity);
  return P.transpose(conj(input), -2, -1);
}

/** The square of each element's absolute value. */
export function absSquared(input: Tensor): Tensor {
  return isComplexTensor(input) ? P.add(absSquared(real(input)), absSquared(imag(input))) : P.mul(input, input);
}

/**
 * Each element over its absolute value, and 0 for 0. For real numbers it is `sign`.
 *
 * @op
 * @inplace
 */
export function sgn(input: Tensor): Tensor {
  if (!isComplexTensor(input)) return P.sign(input);
  const size = P.abs(input);
  return P.div(input, P.where(P.eq(size, 0), Infinity, size));
}

/**
 * The tensor in `complex64`.
 *
 * @op method
 */
export function cfloat(input: Tensor): Tensor {
  return cast(input, complexOf("float32"));
}

/**
 * The tensor in `complex128`.
 *
 * @op method
 */
export function cdouble(input: Tensor): Tensor {
  return cast(input, complexOf("float64"));
}
