//! The longer `spare` formulas: for float32 values, on float64 lanes. A NaN leaves a lane to the `scalar` formula.

use std::f64::consts::{FRAC_2_PI, FRAC_PI_2, FRAC_PI_4, PI, SQRT_2};

use super::Real;

/// C's `pow`, but for an error that grows with the result's logarithm.
#[inline(always)]
pub fn power<V: Real>(base: V, exponent: V) -> V {
    let size = base.abs();
    let is_one = size.eq(1.0).and(exponent.eq(exponent)).or(base.eq(1.0)).or(exponent.eq(0.0));
    let value = is_one.select(1.0, (exponent * size.ln()).exp());
    let is_odd = (exponent - (exponent * 0.5).floor() * 2.0).eq(1.0);
    let is_complex = base.lt(0.0).and(size.lt(f64::INFINITY)).and(exponent.floor().lt(exponent));
    is_odd.select(value.copysign(base), value).or(is_complex)
}

/// An odd function of slope 1 at zero, from its value at `|x|`. That cancels near zero, where `x` itself is exact enough.
#[inline(always)]
pub fn odd<V: Real>(x: V, value: V) -> V {
    x.abs().lt(1e-5).select(x, value.copysign(x))
}

/// `a / b`, where that is small enough to round to the right whole number, and for its product with `b` to be exact.
#[inline(always)]
pub fn quotient<V: Real>(a: V, b: V) -> V {
    let ratio = a / b;
    ratio.or(ratio.abs().gt(1e8)).or(b.abs().eq(f64::INFINITY))
}

/// The remainder with the dividend's sign.
#[inline(always)]
pub fn fmod<V: Real>(a: V, b: V) -> V {
    (a - quotient(a, b).trunc() * b).copysign(a)
}

/// The remainder with the divisor's sign.
#[inline(always)]
pub fn remainder<V: Real>(a: V, b: V) -> V {
    let rest = fmod(a, b);
    (rest * b).lt(0.0).select(rest + b, rest)
}

/// Lambert's continued fraction, around the nearest multiple of π/2.
#[inline(always)]
pub fn tan<V: Real>(x: V) -> V {
    // The leading 33 bits of π/2, whose product with a multiple below 2²⁰ is exact; and the rest.
    const HIGH: f64 = f64::from_bits(FRAC_PI_2.to_bits() >> 20 << 20);
    const LOW: f64 = (FRAC_PI_2 - HIGH) + 6.123_233_995_736_766e-17;
    let size = x.abs().or(x.abs().gt(1e6));
    let n = (size * FRAC_2_PI).round();
    let r = size - n * HIGH - n * LOW;
    let square = r * r;
    let above = r * (((-square + 378.0) * square - 17_325.0) * square + 135_135.0);
    let below = ((square * -28.0 + 3150.0) * square - 62_370.0) * square + 135_135.0;
    let is_even = (n * 0.5).floor().eq(n * 0.5);
    is_even.select(above, -below) / is_even.select(below, above) * V::from(1.0).copysign(x)
}

/// The angle of the point `(x, y)`: Gauss's continued fraction, around the nearest multiple of π/4.
#[inline(always)]
pub fn angle<V: Real>(y: V, x: V) -> V {
    let (across, up) = (x.abs(), y.abs());
    let (small, large) = (across.at_most(up), across.at_least(up).or(up.nan_mask()));
    let is_middle = small.gt(large * (SQRT_2 - 1.0));
    let r = (small - is_middle.and(large)) / (large + is_middle.and(small));
    let square = r * r;
    let above = ((square * 15_159.0 + 147_455.0) * square + 345_345.0) * square + 225_225.0;
    let below = (((square * 1225.0 + 44_100.0) * square + 242_550.0) * square + 420_420.0) * square + 225_225.0;
    let octant = r * above / below + is_middle.and(FRAC_PI_4.into());
    let quadrant = up.gt(across).select(-octant + FRAC_PI_2, octant);
    x.lt(0.0).select(-quadrant + PI, quadrant).copysign(y)
}

/// `√(1 − x²)`.
#[inline(always)]
pub fn other_leg<V: Real>(x: V) -> V {
    (-(x * x) + 1.0).sqrt()
}

/// `y` times a rational function of √(−ln(1 − y²)), which was fitted to a relative error of 6e-11 for all float32 inputs.
#[inline(always)]
pub fn erfinv<V: Real>(y: V) -> V {
    // The coefficients above and below the line, from the highest power down.
    const TERMS: [[f64; 2]; 10] = [
        [7.70542047879e-05, -2.47883101167e-07],
        [-0.000505000715949, 7.92202056464e-05],
        [0.00259260615613, -0.000445380074924],
        [-0.00574695435158, 0.00144457798554],
        [0.0123337661205, 0.00348136930542],
        [0.0118799261519, -0.0242568388731],
        [-0.060151794507, 0.0648199026059],
        [0.315454799147, 0.0941535133257],
        [-0.449198039691, -0.506865719579],
        [0.886226925398, 1.0],
    ];
    let root = (-(-(y * y) + 1.0).ln()).abs().sqrt();
    let [mut above, mut below] = TERMS[0].map(V::from);
    for terms in &TERMS[1..] {
        (above, below) = (above * root + terms[0], below * root + terms[1]);
    }
    y * above / below
}
