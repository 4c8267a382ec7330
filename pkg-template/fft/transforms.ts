// The Fourier transforms. `n` and `s` cut or pad the signal first; `norm` says which direction divides by its length.
import { ValueError } from "../errors.js";
import type { Tensor } from "../tensor/tensor.js";
import type { FftNorm, Int, Ints } from "../types.js";
import { transform } from "./engine.js";

function sizeOf(n: number | undefined): Ints | undefined {
  if (n !== undefined && n < 1) throw new ValueError(`n must be positive, not ${n}`);
  return n === undefined ? undefined : [n];
}

/**
 * The discrete Fourier transform along a dim, of any length. `n` cuts the signal or pads it with zeros. `norm` names the
 * direction that divides by the length; `"ortho"` shares that between the two.
 *
 * @op fft
 */
export function fft(input: Tensor, n?: Int, dim: Int = -1, norm?: FftNorm): Tensor {
  return transform("c2c", false, input, sizeOf(n), [dim], norm);
}

/**
 * `fftn` over the last two dims by default.
 *
 * @op fft
 */
export function fft2(input: Tensor, s?: Ints, dim: Ints = [-2, -1], norm?: FftNorm): Tensor {
  return fftn(input, s, dim, norm);
}

/**
 * `fft` over several dims: by default as many last ones as `s` has sizes, or all.
 *
 * @op fft
 */
export function fftn(input: Tensor, s?: Ints, dim?: Ints, norm?: FftNorm): Tensor {
  return transform("c2c", false, input, s, dim, norm);
}

/**
 * The inverse of `fft`.
 *
 * @op fft
 */
export function ifft(input: Tensor, n?: Int, dim: Int = -1, norm?: FftNorm): Tensor {
  return transform("c2c", true, input, sizeOf(n), [dim], norm);
}

/**
 * `ifftn` over the last two dims by default.
 *
 * @op fft
 */
export function ifft2(input: Tensor, s?: Ints, dim: Ints = [-2, -1], norm?: FftNorm): Tensor {
  return ifftn(input, s, dim, norm);
}

/**
 * `ifft` over several dims: by default as many last ones as `s` has sizes, or all.
 *
 * @op fft
 */
export function ifftn(input: Tensor, s?: Ints, dim?: Ints, norm?: FftNorm): Tensor {
  return transform("c2c", true, input, s, dim, norm);
}

/**
 * The first `n / 2 + 1` terms of a real signal's `fft`, from which the others follow.
 *
 * @op fft
 */
export function rfft(input: Tensor, n?: Int, dim: Int = -1, norm?: FftNorm): Tensor {
  return transform("r2c", false, input, sizeOf(n), [dim], norm);
}

/**
 * `rfftn` over the last two dims by default.
 *
 * @op fft
 */
export function rfft2(input: Tensor, s?: Ints, dim: Ints = [-2, -1], norm?: FftNorm): Tensor {
  return rfftn(input, s, dim, norm);
}

/**
 * `rfft` over several dims: by default as many last ones as `s` has sizes, or all. Only the last of them is halved.
 *
 * @op fft
 */
export function rfftn(input: Tensor, s?: Ints, dim?: Ints, norm?: FftNorm): Tensor {
  return transform("r2c", false, input, s, dim, norm);
}

/**
 * The inverse of `rfft`. Pass `n` to get a signal of odd length back.
 *
 * @op fft
 */
export function irfft(input: Tensor, n?: Int, dim: Int = -1, norm?: FftNorm): Tensor {
  return transform("c2r", true, input, sizeOf(n), [dim], norm);
}

/**
 * `irfftn` over the last two dims by default.
 *
 * @op fft
 */
export function irfft2(input: Tensor, s?: Ints, dim: Ints = [-2, -1], norm?: FftNorm): Tensor {
  return irfftn(input, s, dim, norm);
}

/**
 * `irfft` over several dims: by default as many last ones as `s` has sizes, or all. Only the last of them is halved.
 *
 * @op fft
 */
export function irfftn(input: Tensor, s?: Ints, dim?: Ints, norm?: FftNorm): Tensor {
  return transform("c2r", true, input, s, dim, norm);
}

/**
 * The real `fft` of a Hermitian signal, from its first half.
 *
 * @op fft
 */
export function hfft(input: Tensor, n?: Int, dim: Int = -1, norm?: FftNorm): Tensor {
  return transform("c2r", false, input, sizeOf(n), [dim], norm);
}

/**
 * `hfftn` over the last two dims by default.
 *
 * @op fft
 */
export function hfft2(input: Tensor, s?: Ints, dim: Ints = [-2, -1], norm?: FftNorm): Tensor {
  return hfftn(input, s, dim, norm);
}

/**
 * `hfft` over several dims: by default as many last ones as `s` has sizes, or all. Only the last of them is halved.
 *
 * @op fft
 */
export function hfftn(input: Tensor, s?: Ints, dim?: Ints, norm?: FftNorm): Tensor {
  return transform("c2r", false, input, s, dim, norm);
}

/**
 * The inverse of `hfft`.
 *
 * @op fft
 */
export function ihfft(input: Tensor, n?: Int, dim: Int = -1, norm?: FftNorm): Tensor {
  return transform("r2c", true, input, sizeOf(n), [dim], norm);
}

/**
 * `ihfftn` over the last two dims by default.
 *
 * @op fft
 */
export function ihfft2(input: Tensor, s?: Ints, dim: Ints = [-2, -1], norm?: FftNorm): Tensor {
  return ihfftn(input, s, dim, norm);
}

/**
 * `ihfft` over several dims: by default as many last ones as `s` has sizes, or all. Only the last of them is halved.
 *
 * @op fft
 */
export function ihfftn(input: Tensor, s?: Ints, dim?: Ints, norm?: FftNorm): Tensor {
  return transform("r2c", true, input, s, dim, norm);
}
