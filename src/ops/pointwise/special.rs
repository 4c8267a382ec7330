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

/// The highest order of [`polygamma`] whose factorial is finite.
const MAX_ORDER: u32 = 170;

/// Derivative number `order` of π·cot(πx). With c = cot(πx), each is a polynomial in c, since c′ = −π(1 + c²).
fn cotangent_derivative(x: f64, order: usize) -> f64 {
    let mut terms = [0.0; MAX_ORDER as usize + 3];
    terms[1] = PI;
    for _ in 0..order {
        // The terms of the polynomial's slope in c, at this power and the two below.
        let mut slopes = [0.0; 3];
        for power in 0..=order + 1 {
            slopes = [(power + 1) as f64 * terms[power + 1], slopes[0], slopes[1]];
            terms[power] = -PI * (slopes[0] + slopes[2]);
        }
    }
    let cotangent = libm::tan(PI * (x - x.round_ties_even())).recip();
    terms[..=order + 1].iter().rev().fold(0.0, |sum, term| sum * cotangent + term)
}

/// Derivative number `order` of the digamma function: a reflection, a recurrence upward, then the asymptotic series.
pub fn polygamma(mut x: f64, order: u32) -> f64 {
    const BERNOULLI: [f64; 7] =
        [1.0 / 6.0, -1.0 / 30.0, 1.0 / 42.0, -1.0 / 30.0, 5.0 / 66.0, -691.0 / 2730.0, 7.0 / 6.0];
    if order > MAX_ORDER || x == f64::NEG_INFINITY {
        return f64::NAN;
    }
    let (n, sign) = (f64::from(order), if order % 2 == 1 { 1.0 } else { -1.0 });
    if x <= 0.0 && x == x.floor() {
        return if order > 0 { sign * f64::INFINITY } else { -1.0 / if x == 0.0 { x } else { f64::NAN } };
    }
    if x < 0.0 {
        return -sign * polygamma(1.0 - x, order) - cotangent_derivative(x, order as usize);
    }
    let inverse_power = |x: f64| (0..order).fold(x.recip(), |power, _| power / x);
    let mut sum = 0.0;
    while x < 12.0 + 2.0 * n {
        (sum, x) = (sum + inverse_power(x), x + 1.0);
    }
    let mut term = inverse_power(x);
    sum += term / 2.0 + if order == 0 { -libm::log(x) } else { libm::pow(x, -n) / n };
    term *= (n + 1.0) / (2.0 * x);
    for (bernoulli, k) in BERNOULLI.iter().zip((2..).step_by(2).map(f64::from)) {
        sum += bernoulli * term;
        term *= (n + k) * (n + k + 1.0) / ((k + 1.0) * (k + 2.0) * x * x);
    }
    sign * (1..=order).map(f64::from).product::<f64>() * sum
}
