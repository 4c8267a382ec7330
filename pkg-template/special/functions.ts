// Special functions with gradients. Integers give float32.
import { ValueError } from "../errors.js";
import * as P from "../generated/primitives.js";
import type { Tensor } from "../tensor/tensor.js";
import type { Int, Operand } from "../types.js";
import { binary, onFloats, unary, withSlope } from "./kernel.js";

const ROOT_TAU = Math.sqrt(2 * Math.PI);
const halfSquare = (x: Tensor): Tensor => P.mul(P.mul(x, x), 0.5);

/** `y / x`, or at zero the limit that it has for `i1`. */
const overArgument = (y: Tensor, x: Tensor): Tensor => P.where(P.eq(x, 0), 0.5, P.div(y, P.where(P.eq(x, 0), 1, x)));

const gammaDensity = (a: Tensor, x: Tensor): Tensor => P.exp(P.sub(P.sub(P.xlogy(P.sub(a, 1), x), x), P.lgamma(a)));

/**
 * The entropy term `-x log(x)`: 0 at zero, and `-Infinity` below it.
 *
 * @op special
 */
export function entr(input: Tensor): Tensor {
  return onFloats([input], (x) =>
    withSlope(
      "entr",
      x,
      () => P.where(P.lt(x, 0), -Infinity, P.neg(P.xlogy(x, x))),
      (x) => P.sub(-1, P.log(x)),
    ),
  );
}

/**
 * `input * log1p(other)`, which is 0 where `input` is, unless `other` is NaN.
 *
 * @op special
 */
export function xlog1py(input: Operand, other: Operand): Tensor {
  return onFloats([input, other], (x, y) => {
    const isCut = P.logicalAnd(P.eq(x, 0), P.le(y, -1));
    return P.mul(x, P.log1p(P.where(P.logicalOr(isCut, P.logicalAnd(P.eq(x, 0), P.eq(y, Infinity))), 0, y)));
  });
}

/**
 * `exp(x²) erfc(x)`, without overflow or underflow on the way.
 *
 * @op special
 */
export function erfcx(input: Tensor): Tensor {
  return unary("erfcx", input, (x, y) => P.addScaled(-2 / Math.sqrt(Math.PI), P.mul(x, y), 2));
}

/**
 * The standard normal distribution function, accurate in the lower tail.
 *
 * @op special
 */
export function ndtr(input: Tensor): Tensor {
  return onFloats([input], (x) => P.mul(P.erfc(P.mul(x, -Math.SQRT1_2)), 0.5));
}

/**
 * The logarithm of `ndtr`, accurate in both tails.
 *
 * @op special
 */
export function logNdtr(input: Tensor): Tensor {
  return unary("logNdtr", input, (x) => {
    // The density over the distribution function, in a form that does not overflow on its side of zero.
    const isLow = P.lt(x, 0);
    const [low, high] = [P.where(isLow, x, 0), P.where(isLow, 0, x)];
    const ratio = P.where(
      isLow,
      P.div(2, erfcx(P.mul(low, -Math.SQRT1_2))),
      P.div(P.exp(P.neg(halfSquare(high))), ndtr(high)),
    );
    return P.div(ratio, ROOT_TAU);
  });
}

/**
 * The inverse of `ndtr`.
 *
 * @op special
 */
export function ndtri(input: Tensor): Tensor {
  return unary("ndtri", input, (_, y) => P.mul(P.exp(halfSquare(y)), ROOT_TAU));
}

/**
 * The modified Bessel function of the first kind, of order 0.
 *
 * @op special root
 * @inplace
 */
export function i0(input: Tensor): Tensor {
  return unary("i0", input, i1);
}

/**
 * `exp(-|x|) i0(x)`.
 *
 * @op special
 */
export function i0e(input: Tensor): Tensor {
  return unary("i0e", input, (x, y) => P.sub(i1e(x), P.mul(P.sign(x), y)));
}

/**
 * The modified Bessel function of the first kind, of order 1.
 *
 * @op special
 */
export function i1(input: Tensor): Tensor {
  return unary("i1", input, (x, y) => P.sub(i0(x), overArgument(y, x)));
}

/**
 * `exp(-|x|) i1(x)`.
 *
 * @op special
 */
export function i1e(input: Tensor): Tensor {
  return unary("i1e", input, (x, y) => P.sub(P.sub(i0e(x), P.mul(P.sign(x), y)), overArgument(y, x)));
}

/**
 * The Hurwitz zeta function: the sum of `(other + k) ** -input` over `k` from 0. `input` gets no gradient.
 *
 * @op special
 */
export function zeta(input: Operand, other: Operand): Tensor {
  return binary("zeta", input, other, (x, q) => P.mul(P.neg(x), zeta(P.add(x, 1), q)));
}

/**
 * The regularised lower incomplete gamma function, which is also `special.gammainc`. `input` gets no gradient.
 *
 * @op root
 * @inplace
 */
export function igamma(input: Operand, other: Operand): Tensor {
  return binary("igamma", input, other, gammaDensity);
}

/**
 * `1 - igamma`, accurate in the tail, which is also `special.gammaincc`.
 *
 * @op root
 * @inplace
 */
export function igammac(input: Operand, other: Operand): Tensor {
  return binary("igammac", input, other, (a, x) => P.neg(gammaDensity(a, x)));
}

/**
 * The logarithm of the multivariate gamma function in `p` dimensions, which is also `special.multigammaln`.
 *
 * @op root
 * @inplace
 */
export function mvlgamma(input: Tensor, p: Int): Tensor {
  if (p < 1) throw new ValueError(`p must be positive, not ${p}`);
  return onFloats([input], (x) => {
    const terms = P.lgamma(P.add(P.unsqueeze(x, -1), P.arange(0, -0.5, p, x.dtype)));
    return P.add(P.sum(terms, [-1], false, undefined), (p * (p - 1) * Math.log(Math.PI)) / 4);
  });
}
