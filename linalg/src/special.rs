//! Special functions in float64, from libm where it has them, and else from their series and integrals.

use std::f64::consts::{FRAC_1_SQRT_2, FRAC_2_SQRT_PI, FRAC_PI_4, PI, TAU};

use libm::{cos, cosh, erf, erfc, exp, lgamma, log, log1p, pow, sin, sinh};

use crate::matrix::Scalar;
use crate::{Failure, Outcome, Slots};

/// A recurrence takes a step for each degree.
const MAX_DEGREE: f64 = 1e6;

/// Adds up terms, each the last times `ratio(k)` for k = 1, 2, …, until they no longer count.
fn series(first: f64, ratio: impl Fn(f64) -> f64) -> f64 {
    let (mut sum, mut term, mut k) = (first, first, 1.0);
    while term.abs() > 1e-17 * sum.abs() {
        term *= ratio(k);
        (sum, k) = (sum + term, k + 1.0);
    }
    sum
}

/// `exp(x²) erfc(x)`.
fn erfcx(x: f64) -> f64 {
    if x > 12.0 {
        return series(FRAC_2_SQRT_PI / 2.0 / x, |k| (0.5 - k) / (x * x));
    }
    if x < -27.0 {
        return f64::INFINITY;
    }
    // The square of the leading bits is exact.
    let high = f64::from(x as f32);
    exp(high * high) * exp((x - high) * (x + high)) * erfc(x)
}

fn log_ndtr(x: f64) -> f64 {
    let t = x * FRAC_1_SQRT_2;
    if x < -1.0 { log(erfcx(-t) / 2.0) - t * t } else { log1p(-erfc(t) / 2.0) }
}

/// The normal quantile: a rational first guess, then Halley's method.
fn ndtri(p: f64) -> f64 {
    let tail = p.min(1.0 - p);
    if tail <= 0.0 || p == 0.5 {
        return if tail < 0.0 { f64::NAN } else { (p - 0.5) / tail.abs() };
    }
    let t = (-2.0 * log(tail)).sqrt();
    let mut x = (2.30753 + 0.27061 * t) / (1.0 + (0.99229 + 0.04481 * t) * t) - t;
    for _ in 0..3 {
        let scaled_miss = if tail > 0.25 {
            (erf(x * FRAC_1_SQRT_2) / 2.0 - (tail - 0.5)) * exp(x * x / 2.0)
        } else {
            erfcx(-x * FRAC_1_SQRT_2) / 2.0 - exp(log(tail) + x * x / 2.0)
        };
        let step = scaled_miss * TAU.sqrt();
        x -= step / (1.0 + x * step / 2.0);
    }
    x.copysign(p - 0.5)
}

/// The modified Bessel function of the first kind, of order 0 or 1; with `scaled`, times `exp(-|x|)`.
fn bessel_i(order: f64, x: f64, scaled: bool) -> f64 {
    let (size, sign) = (x.abs(), if order == 0.0 { 1.0 } else { x.signum() });
    if size <= 25.0 {
        let sum = series(if order == 0.0 { 1.0 } else { x / 2.0 }, |k| x * x / (4.0 * k * (k + order)));
        return if scaled { sum * exp(-size) } else { sum };
    }
    let sum = series(sign / (TAU * size).sqrt(), |k| ((k - 0.5) * (k - 0.5) - order) / (2.0 * k * size));
    if scaled { sum } else { sum * exp(size / 2.0) * exp(size / 2.0) }
}

/// `exp(x)` times the modified Bessel function of the second kind: the trapezoid rule on its integral over `cosh t`.
fn scaled_bessel_k(order: f64, x: f64) -> f64 {
    if !(x > 0.0 && x.is_finite()) {
        return 1.0 / (x + 0.0).sqrt();
    }
    let step = (0.5 / x.sqrt()).min(0.2);
    let decays = (1..).map(|k| step * f64::from(k)).map(|t| (t, 2.0 * x * sinh(t / 2.0) * sinh(t / 2.0)));
    let terms = decays.take_while(|&(_, decay)| decay < 45.0).map(|(t, decay)| exp(-decay) * cosh(order * t));
    step * (0.5 + terms.sum::<f64>())
}

fn airy_ai(x: f64) -> f64 {
    let phase = 2.0 / 3.0 * x.abs() * x.abs().sqrt();
    if x > 1.0 {
        return (x / 3.0).sqrt() / PI * scaled_bessel_k(1.0 / 3.0, phase) * exp(-phase);
    }
    if x > -7.0 {
        let part = |first, shift: f64| series(first, |k| x * x * x / (3.0 * k * (3.0 * k + shift)));
        return part(0.355_028_053_887_817_2, -1.0) - part(0.258_819_403_792_806_8 * x, 1.0);
    }
    // The terms of the asymptotic series turn a quarter of a circle each, and at x = −7 the 24th is the least.
    let (mut along, mut across, mut term, mut sum) = (cos(phase - FRAC_PI_4), sin(phase - FRAC_PI_4), 1.0, 0.0);
    for k in (1..=24).map(f64::from) {
        sum += term * along;
        term *= (6.0 * k - 5.0) * (6.0 * k - 1.0) / (72.0 * k * phase);
        (along, across) = (across, -along);
    }
    sum / (PI * (-x).sqrt()).sqrt()
}

/// The Hurwitz zeta function, by the Euler–Maclaurin formula.
fn zeta(x: f64, mut q: f64) -> f64 {
    const BERNOULLI: [f64; 8] =
        [1.0 / 6.0, -1.0 / 30.0, 1.0 / 42.0, -1.0 / 30.0, 5.0 / 66.0, -691.0 / 2730.0, 7.0 / 6.0, -3617.0 / 510.0];
    if x <= 1.0 {
        return if x == 1.0 { f64::INFINITY } else { f64::NAN };
    }
    if x == f64::INFINITY || q == f64::INFINITY {
        return if q <= 1.0 { pow(q.max(0.0), -x) } else { f64::NAN };
    }
    if q <= 0.0 {
        let fraction = q - q.floor();
        if q == q.floor() {
            return f64::INFINITY;
        }
        return zeta(x, fraction) + pow(-1.0, x) * (zeta(x, 1.0 - fraction) - zeta(x, 1.0 - q));
    }
    let mut sum = 0.0;
    while q < 12.0 + x {
        let term = pow(q, -x);
        (sum, q) = (sum + term, q + 1.0);
        if term <= 1e-18 * sum {
            return sum;
        }
    }
    let power = pow(q, -x);
    let mut term = power * x / (2.0 * q);
    sum += pow(q, 1.0 - x) / (x - 1.0) + power / 2.0;
    for (bernoulli, k) in BERNOULLI.iter().zip((2..).step_by(2).map(f64::from)) {
        sum += bernoulli * term;
        term *= (x + k - 1.0) * (x + k) / ((k + 1.0) * (k + 2.0) * q * q);
    }
    sum
}

/// The regularised lower and upper incomplete gamma functions.
fn incomplete_gamma(a: f64, x: f64) -> (f64, f64) {
    if !(a >= 0.0 && x >= 0.0) || (a == x && (a == 0.0 || a.is_infinite())) {
        return (f64::NAN, f64::NAN);
    }
    if a == 0.0 || x == 0.0 || a.is_infinite() || x.is_infinite() {
        return if x > a { (1.0, 0.0) } else { (0.0, 1.0) };
    }
    if a > 1e7 {
        // The cube root of such a gamma variable is normal, to within 1 / a.
        let z = (libm::cbrt(x / a) - 1.0 + 1.0 / (9.0 * a)) * (4.5 * a).sqrt();
        return (erfc(-z) / 2.0, erfc(z) / 2.0);
    }
    let factor = exp(a * log(x) - x - lgamma(a));
    if x < a + 1.0 {
        let lower = factor * series(1.0 / a, |k| x / (a + k));
        return (lower, 1.0 - lower);
    }
    // Legendre's continued fraction, from a depth at which it has converged.
    let depth = (1..=(120.0 + 6.0 * a.sqrt()) as u32).rev().map(f64::from);
    let upper = factor / (x + 1.0 - a + depth.fold(0.0, |rest, k| k * (a - k) / (x + 2.0 * k + 1.0 - a + rest)));
    (1.0 - upper, upper)
}

/// An orthogonal polynomial, from that of degree 1 and the step `(k, p[k], p[k - 1])`. A negative degree gives 0.
fn polynomial(degree: f64, first: f64, step: impl Fn(f64, f64, f64) -> f64) -> f64 {
    if degree < 1.0 {
        return f64::from(degree > -1.0);
    }
    (1..degree as u32).fold((first, 1.0), |(last, before), k| (step(k.into(), last, before), last)).0
}

/// `pkg-template/special/kernel.ts` has the same numbers.
fn unary(function: u32, x: f64) -> f64 {
    match function {
        0 => erfcx(x),
        1 => log_ndtr(x),
        2 => ndtri(x),
        3 => bessel_i(0.0, x, false),
        4 => bessel_i(0.0, x, true),
        5 => bessel_i(1.0, x, false),
        6 => bessel_i(1.0, x, true),
        7 => libm::j0(x),
        8 => libm::j1(x),
        9 => libm::y0(x),
        10 => libm::y1(x),
        11 => scaled_bessel_k(0.0, x),
        12 => scaled_bessel_k(1.0, x),
        _ => airy_ai(x),
    }
}

const FIRST_BINARY: u32 = 14;
const FIRST_POLYNOMIAL: u32 = 17;

fn binary(function: u32, x: f64, y: f64) -> f64 {
    let chebyshev = |first| polynomial(y, first, |_, last, before| 2.0 * x * last - before);
    match function {
        14 => zeta(x, y),
        15 => incomplete_gamma(x, y).0,
        16 => incomplete_gamma(x, y).1,
        17 => chebyshev(x),
        18 => chebyshev(2.0 * x),
        19 => chebyshev(2.0 * x - 1.0),
        20 => chebyshev(2.0 * x + 1.0),
        21 => polynomial(y, 2.0 * x, |k, last, before| 2.0 * (x * last - k * before)),
        22 => polynomial(y, x, |k, last, before| x * last - k * before),
        23 => polynomial(y, 1.0 - x, |k, last, before| ((2.0 * k + 1.0 - x) * last - k * before) / (k + 1.0)),
        _ => polynomial(y, x, |k, last, before| ((2.0 * k + 1.0) * x * last - k * before) / (k + 1.0)),
    }
}

/// The first arguments, which become the values; the second arguments, if there are any. All are one entry.
pub fn special<T: Scalar>([first, second, ..]: &mut Slots, _: usize, function: u32) -> Outcome {
    if function < FIRST_BINARY {
        first.elements::<T>().iter_mut().for_each(|x| *x = T::of(unary(function, x.widen().re)));
        return Ok(());
    }
    for (x, y) in first.elements::<T>().iter_mut().zip(second.elements::<T>().iter().map(|y| y.widen().re)) {
        if function >= FIRST_POLYNOMIAL && y > MAX_DEGREE {
            return Err(Failure::DegreeTooHigh);
        }
        *x = T::of(binary(function, x.widen().re, y));
    }
    Ok(())
}
