// Variances, covariances and norms.

import { type Derivative, each, record, wrt } from "../autograd/derivative.js";
import { withRecording } from "../autograd/mode.js";
import { absSquared, adjoint, real, viewAsComplex, viewAsReal } from "../complex/ops.js";
import { DTypeError, ShapeError, showShape, ValueError } from "../errors.js";
import * as P from "../generated/primitives.js";
import { isComplexTensor, realOf } from "../tensor/complex.js";
import type { Tensor } from "../tensor/tensor.js";
import type { Dims, DType, Indices, Int } from "../types.js";
import { pow, square } from "./arithmetic.js";
import { cast } from "./convert.js";
import { deferred } from "./deferred.js";
import {
  floatDType,
  isFloat,
  product,
  promoteAll,
  reducedDims,
  requireFloat,
  requireInteger,
  requireRank,
  sizeAlong,
  workingDType,
} from "./dims.js";
import { requireAll } from "./require.js";

const FLAT_AT_ZERO: Derivative<number> = each(
  wrt("a", (g, { a, attributes: exponent }) => {
    const isZero = P.eq(a, 0);
    return P.where(isZero, 0, P.mul(P.mul(g, exponent), pow(P.where(isZero, 1, a), exponent - 1)));
  }),
);

/** A power whose slope at zero, which may be infinite, counts as zero. A norm's gradient at zero is then zero. */
export function powFlatAtZero(input: Tensor, exponent: number): Tensor {
  if (exponent === 1) return input;
  return record(
    "pow",
    FLAT_AT_ZERO,
    [input],
    exponent,
    withRecording(false, () => pow(input, exponent)),
  );
}

type Spread = (
  input: Tensor,
  dim?: Dims | boolean,
  unbiased?: boolean,
  keepdim?: boolean,
  correction?: number,
) => [Tensor, Tensor];

/** The variance raised to a power, and the mean. In the place of `dim`, a boolean is `unbiased`. */
const spread =
  (exponent: number): Spread =>
  (input, dim, unbiased, keepdim = false, correction = undefined) => {
    if (!isComplexTensor(input)) requireFloat(input);
    const corrects = typeof dim === "boolean" ? dim : unbiased;
    if (corrects !== undefined && correction !== undefined)
      throw new ValueError("give unbiased or correction, not both");
    const [x, dims] = [
      cast(input, workingDType(input)),
      reducedDims(input, typeof dim === "boolean" ? undefined : dim),
    ];
    const mean = P.mean(x, dims, true, undefined);
    const freedom = Math.max(
      product(dims.map((along) => sizeAlong(x, along))) - (correction ?? Number(corrects ?? true)),
      0,
    );
    const variance = P.div(P.sum(absSquared(P.sub(x, mean)), dims, keepdim, undefined), freedom);
    return [
      cast(powFlatAtZero(variance, exponent), realOf(input.dtype)),
      cast(P.view(mean, variance.shape), input.dtype),
    ];
  };
const [varianceAndMean, deviationAndMean] = [spread(1), spread(0.5)];

/**
 * The variance: the squared distances from the mean, over their count less `correction`. That is 1, or 0 if `unbiased`
 * is false.
 *
 * @op
 * @name var
 */
export function variance(
  input: Tensor,
  dim?: Dims | boolean,
  unbiased?: boolean,
  keepdim = false,
  correction?: number,
): Tensor {
  return varianceAndMean(input, dim, unbiased, keepdim, correction)[0];
}

/**
 * The square root of `var`.
 *
 * @op
 */
export function std(
  input: Tensor,
  dim?: Dims | boolean,
  unbiased?: boolean,
  keepdim = false,
  correction?: number,
): Tensor {
  return deviationAndMean(input, dim, unbiased, keepdim, correction)[0];
}

/**
 * `var` and `mean` together.
 *
 * @op
 */
export function varMean(
  input: Tensor,
  dim?: Dims | boolean,
  unbiased?: boolean,
  keepdim = false,
  correction?: number,
): [variance: Tensor, mean: Tensor] {
  return varianceAndMean(input, dim, unbiased, keepdim, correction);
}

/**
 * `std` and `mean` together.
 *
 * @op
 */
export function stdMean(
  input: Tensor,
  dim?: Dims | boolean,
  unbiased?: boolean,
  keepdim = false,
  correction?: number,
): [std: Tensor, mean: Tensor] {
  return deviationAndMean(input, dim, unbiased, keepdim, correction);
}

export function vectorNorm(x: Tensor, p: number, dims: readonly number[], keepdim: boolean): Tensor {
  const total = (terms: Tensor): Tensor => P.sum(terms, dims, keepdim, x.dtype);
  if (p === 0) return total(P.where(P.ne(x, x), 1, P.abs(P.sign(x))));
  if (Math.abs(p) === Infinity) return (p > 0 ? P.amax : P.amin)(P.abs(x), dims, keepdim);
  return powFlatAtZero(total(p === 2 ? square(x) : powFlatAtZero(P.abs(x), p)), 1 / p);
}

/**
 * The `p`-norm of the elements along some dims, or of all. `p` may be infinite; 0 counts the non-zero elements, and
 * `"fro"` is 2, and `"nuc"` is that of `linalg.matrixNorm`. The gradient at zero is zero.
 *
 * @op
 */
export function norm(
  input: Tensor,
  p: number | "fro" | "nuc" = 2,
  dim?: Dims,
  keepdim = false,
  dtype: DType = input.dtype,
): Tensor {
  const given = cast(input, dtype);
  if (p === "nuc") return deferred("norm")(given, p, dim, keepdim) as Tensor;
  const x = isComplexTensor(given) ? P.abs(given) : given;
  requireFloat(x);
  return cast(vectorNorm(cast(x, workingDType(x)), p === "fro" ? 2 : p, reducedDims(x, dim), keepdim), x.dtype);
}

function checkedWeights(name: string, weights: Tensor, count: number, dtype: DType): Tensor {
  if (weights.ndim > 1 || weights.numel !== count)
    throw new ShapeError(
      `${name} must have one weight for each of ${count} observations, not ${showShape(weights.shape)}`,
    );
  requireAll(P.ge(weights, 0), `${name} must not be negative or NaN`);
  return cast(P.view(weights, [count]), dtype);
}

/**
 * The covariance matrix of variables that are rows, whose observations are columns. `fweights` says how often each
 * observation occurs, and `aweights` how much it counts.
 *
 * @op
 */
export function cov(input: Tensor, correction: Int = 1, fweights?: Indices, aweights?: Tensor): Tensor {
  requireRank("input", input, 0, 2);
  if (input.dtype === "bool") throw new DTypeError("not defined for bools; cast them");
  if (fweights !== undefined) requireInteger("fweights", fweights);
  if (aweights !== undefined && !isFloat(aweights))
    throw new DTypeError(`aweights must be floats, not ${aweights.dtype}`);
  const promoted = aweights === undefined ? input : cast(input, promoteAll([input.dtype, aweights.dtype]));
  const x = cast(input.ndim === 2 ? promoted : P.view(promoted, [1, input.numel]), workingDType(promoted));
  const [frequency, importance] = [fweights, aweights].map((given, at) =>
    given === undefined
      ? P.expand(P.cast(1, realOf(x.dtype)), [x.shape[1]])
      : checkedWeights(at === 0 ? "fweights" : "aweights", given, x.shape[1], realOf(x.dtype)),
  );
  const total = (terms: Tensor): Tensor => P.sum(terms, [-1], terms.ndim === 2, undefined);
  const weights = P.mul(frequency, importance);
  const mass = total(weights);
  if ((fweights ?? aweights) !== undefined) requireAll(P.ne(mass, 0), "the weights sum to zero");
  const centred = P.sub(x, P.div(total(P.mul(x, weights)), mass));
  const freedom = P.relu(
    P.addScaled(mass, aweights === undefined ? 1 : P.div(total(P.mul(weights, importance)), mass), -correction),
  );
  const result = P.div(P.matmul(centred, adjoint(P.mul(centred, weights)), undefined), freedom);
  return cast(P.squeeze(result, [0, 1]), floatDType(promoted));
}

/**
 * The matrix of correlation coefficients of variables that are rows, whose observations are columns.
 *
 * @op
 */
export function corrcoef(input: Tensor): Tensor {
  const covariance = cov(isFloat(input) ? cast(input, workingDType(input)) : input);
  if (covariance.ndim === 0) return cast(P.div(covariance, covariance), floatDType(input));
  const deviations = P.sqrt(real(P.diagonal(covariance, 0, 0, 1)));
  const ratios = P.div(P.div(covariance, P.unsqueeze(deviations, 1)), deviations);
  if (isComplexTensor(ratios)) return viewAsComplex(P.clamp(viewAsReal(ratios), -1, 1));
  return cast(P.clamp(ratios, -1, 1), floatDType(input));
}
