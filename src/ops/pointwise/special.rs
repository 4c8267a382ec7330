//! Float64 functions that `libm` lacks, or defines otherwise than PyTorch.

use std::f64::consts::{FRAC_2_SQRT_PI, PI};

/// The remainder with the divisor's sign.
pub fn remainder(a: f64, b: f64) -> f64 {
    let rest = libm::fmod(a, b);
    if rest != 0.0 && (rest < 0.0) != (b < 0.0) { rest + b } else { rest }
}

/// Python's `a // b`, which goes by the exact remainder and not by the rounded quotient.
pub fn floor_divide(a: f64, b: f64) -> f64 {
    if b == 0.0 {
        return a / b;
    }
    let rest = libm::fmod(a, b);
    let quotient = (a - rest) / b - f64::from(rest != 0.0 && (rest < 0.0) != (b < 0.0));
    if quotient == 0.0 { 0f64.copysign(a / b) } else { quotient.round_ties_even() }
}

/// The inverse of `erf`: a closed-form first guess, then Halley's method.
pub fn erfinv(y: f64) -> f64 {
    let size = y.abs();
    if size >= 1.0 {
        return if size == 1.0 { y * f64::INFINITY } else { f64::NAN };
    }
    const SHAPE: f64 = 0.147;
    let log = libm::log1p(-size * size);
    let middle = 2.0 / (PI * SHAPE) + log / 2.0;
    let mut x = ((middle * middle - log / SHAPE).sqrt() - middle).sqrt();
    if size < 0.01 {
        x = size / FRAC_2_SQRT_PI;
    }
    for _ in 0..3 {
        let miss = if size < 0.5 { libm::erf(x) - size } else { (1.0 - size) - libm::erfc(x) };
        x -= miss / (FRAC_2_SQRT_PI * libm::exp(-x * x) + x * miss);
    }
    x.copysign(y)
}
