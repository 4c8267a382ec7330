// Bessel functions and orthogonal polynomials. As in PyTorch, they have no gradient.
import * as P from "../generated/primitives.js";
import type { Tensor } from "../tensor/tensor.js";
import type { Operand } from "../types.js";
import { constant, type Name, withoutSlope } from "./kernel.js";

const decaying = (name: Name, input: Tensor): Tensor =>
  withoutSlope([input], (x) => P.mul(constant(name, x), P.exp(P.neg(x))));
const shifted = (name: Name, x: Operand, n: Operand): Tensor =>
  withoutSlope([x, n], (y, degree) => constant(name, P.addScaled(-1, y, 2), degree));

/**
 * The Airy function Ai.
 *
 * @op special
 */
export function airyAi(input: Tensor): Tensor {
  return constant("airyAi", input);
}

/**
 * The Bessel function of the first kind, of order 0.
 *
 * @op special
 */
export function besselJ0(input: Tensor): Tensor {
  return constant("j0", input);
}

/**
 * The Bessel function of the first kind, of order 1.
 *
 * @op special
 */
export function besselJ1(input: Tensor): Tensor {
  return constant("j1", input);
}

/**
 * The Bessel function of the second kind, of order 0.
 *
 * @op special
 */
export function besselY0(input: Tensor): Tensor {
  return constant("y0", input);
}

/**
 * The Bessel function of the second kind, of order 1.
 *
 * @op special
 */
export function besselY1(input: Tensor): Tensor {
  return constant("y1", input);
}

/**
 * `i0`, with no gradient.
 *
 * @op special
 */
export function modifiedBesselI0(input: Tensor): Tensor {
  return constant("i0", input);
}

/**
 * `i1`, with no gradient.
 *
 * @op special
 */
export function modifiedBesselI1(input: Tensor): Tensor {
  return constant("i1", input);
}

/**
 * The modified Bessel function of the second kind, of order 0.
 *
 * @op special
 */
export function modifiedBesselK0(input: Tensor): Tensor {
  return decaying("k0e", input);
}

/**
 * `exp(x) modifiedBesselK0(x)`.
 *
 * @op special
 */
export function scaledModifiedBesselK0(input: Tensor): Tensor {
  return constant("k0e", input);
}

/**
 * The modified Bessel function of the second kind, of order 1.
 *
 * @op special
 */
export function modifiedBesselK1(input: Tensor): Tensor {
  return decaying("k1e", input);
}

/**
 * `exp(x) modifiedBesselK1(x)`.
 *
 * @op special
 */
export function scaledModifiedBesselK1(input: Tensor): Tensor {
  return constant("k1e", input);
}

/**
 * `sin(x) / x`: 1 at zero, and 0 at the infinities.
 *
 * @op special
 */
export function sphericalBesselJ0(input: Tensor): Tensor {
  return withoutSlope([input], (x) => P.where(P.eq(x, 0), 1, P.where(P.eq(P.abs(x), Infinity), 0, P.div(P.sin(x), x))));
}

/**
 * The Chebyshev polynomial of the first kind, of degree `n`.
 *
 * @op special
 */
export function chebyshevPolynomialT(x: Operand, n: Operand): Tensor {
  return constant("chebyshevT", x, n);
}

/**
 * `chebyshevPolynomialT` at `2x - 1`.
 *
 * @op special
 */
export function shiftedChebyshevPolynomialT(x: Operand, n: Operand): Tensor {
  return shifted("chebyshevT", x, n);
}

/**
 * The Chebyshev polynomial of the second kind, of degree `n`.
 *
 * @op special
 */
export function chebyshevPolynomialU(x: Operand, n: Operand): Tensor {
  return constant("chebyshevU", x, n);
}

/**
 * `chebyshevPolynomialU` at `2x - 1`.
 *
 * @op special
 */
export function shiftedChebyshevPolynomialU(x: Operand, n: Operand): Tensor {
  return shifted("chebyshevU", x, n);
}

/**
 * The Chebyshev polynomial of the third kind, of degree `n`.
 *
 * @op special
 */
export function chebyshevPolynomialV(x: Operand, n: Operand): Tensor {
  return constant("chebyshevV", x, n);
}

/**
 * `chebyshevPolynomialV` at `2x - 1`.
 *
 * @op special
 */
export function shiftedChebyshevPolynomialV(x: Operand, n: Operand): Tensor {
  return shifted("chebyshevV", x, n);
}

/**
 * The Chebyshev polynomial of the fourth kind, of degree `n`.
 *
 * @op special
 */
export function chebyshevPolynomialW(x: Operand, n: Operand): Tensor {
  return constant("chebyshevW", x, n);
}

/**
 * `chebyshevPolynomialW` at `2x - 1`.
 *
 * @op special
 */
export function shiftedChebyshevPolynomialW(x: Operand, n: Operand): Tensor {
  return shifted("chebyshevW", x, n);
}

/**
 * The physicists' Hermite polynomial of degree `n`.
 *
 * @op special
 */
export function hermitePolynomialH(x: Operand, n: Operand): Tensor {
  return constant("hermiteH", x, n);
}

/**
 * The probabilists' Hermite polynomial of degree `n`.
 *
 * @op special
 */
export function hermitePolynomialHe(x: Operand, n: Operand): Tensor {
  return constant("hermiteHe", x, n);
}

/**
 * The Laguerre polynomial of degree `n`.
 *
 * @op special
 */
export function laguerrePolynomialL(x: Operand, n: Operand): Tensor {
  return constant("laguerre", x, n);
}

/**
 * The Legendre polynomial of degree `n`.
 *
 * @op special
 */
export function legendrePolynomialP(x: Operand, n: Operand): Tensor {
  return constant("legendre", x, n);
}
