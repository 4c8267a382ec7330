//! Elementary functions on four float32 lanes. The coefficients are minimax fits; the tests hold each stated bound.

use std::f64::consts::{FRAC_1_PI, FRAC_1_SQRT_2, LN_2, LOG2_E, PI};

use super::arch::*;
use super::{F32x4, Vector, relaxed};
use crate::ops::pointwise::Real;

/// Adding this leaves a small number, rounded to a whole one, in the low bits of the mantissa.
const ROUNDER: f64 = 12_582_912.0;
/// The leading bits of ln 2, whose product with any exponent is exact.
const LN_2_HIGH: f64 = 0.693_359_375;

/// Lanes of float32 whose bits can also be taken as 32-bit integers. Generated kernels run the functions below on
/// symbols, and so have the same results as the built-in ones.
pub trait Bits: Real {
    fn mul_add(self, factor: Self, term: Self) -> Self;
    fn add_bits(self, other: Self) -> Self;
    fn sub_bits(self, other: Self) -> Self;
    fn shift_left(self, count: u32) -> Self;
    fn shift_right(self, count: u32) -> Self;
    fn shift_right_signed(self, count: u32) -> Self;
    /// The signed integer in the bits, as a float.
    fn to_float(self) -> Self;
}

macro_rules! bits {
    ($($method:ident($this:ident $(, $argument:ident: $type:ty)*) $body:expr;)*) => {$(
        #[inline(always)]
        fn $method($this $(, $argument: $type)*) -> Self {
            Self($body)
        }
    )*};
}

impl Bits for F32x4 {
    bits! {
        mul_add(self, factor: Self, term: Self) relaxed::mul_add_f32(self.0, factor.0, term.0);
        add_bits(self, other: Self) i32x4_add(self.0, other.0);
        sub_bits(self, other: Self) i32x4_sub(self.0, other.0);
        shift_left(self, count: u32) i32x4_shl(self.0, count);
        shift_right(self, count: u32) u32x4_shr(self.0, count);
        shift_right_signed(self, count: u32) i32x4_shr(self.0, count);
        to_float(self) f32x4_convert_i32x4(self.0);
    }
}

#[inline(always)]
fn mul_add<V: Bits>(a: V, factor: impl Into<V>, term: impl Into<V>) -> V {
    a.mul_add(factor.into(), term.into())
}

/// Horner's rule, from the constant term up.
#[inline(always)]
fn polynomial<V: Bits, const N: usize>(x: V, coefficients: [f64; N]) -> V {
    let mut value = V::from(coefficients[N - 1]);
    for at in (0..N - 1).rev() {
        value = mul_add(value, x, coefficients[at]);
    }
    value
}

/// Within 2 ulp, subnormal results included.
#[inline(always)]
pub fn exp<V: Bits>(x: V) -> V {
    let x = x.at_least(-104.0).at_most(89.0);
    let shifted = mul_add(x, LOG2_E, ROUNDER);
    let n = shifted - ROUNDER;
    let r = mul_add(n, LN_2_HIGH - LN_2, mul_add(n, -LN_2_HIGH, x));
    let square = r * r;
    let high = mul_add(square, 0.001_381_456, polynomial(r, [0.041_668_39, 0.008_368_735]));
    let mantissa = mul_add(mul_add(high, square, polynomial(r, [0.499_999_94, 0.166_665_21])), square, r) + 1.0;
    // 2ⁿ is applied in two halves, as n runs past both ends of the exponent's range.
    let half = shifted.shift_right(1).shift_left(23);
    let (rest, one) = (shifted.shift_left(23).sub_bits(half), V::from(1.0));
    mantissa * half.add_bits(one) * rest.add_bits(one)
}

/// Within 2 ulp.
#[inline(always)]
pub fn ln<V: Bits>(x: V) -> V {
    let subnormal = x.lt(f64::from(f32::MIN_POSITIVE));
    let normal = subnormal.select(x * 8_388_608.0, x);
    // Splits x into 2ⁿ (1 + f) with 1 + f between √½ and √2.
    let exponent = normal.sub_bits(V::from(FRAC_1_SQRT_2)).shift_right_signed(23);
    let f = normal.sub_bits(exponent.shift_left(23)) - 1.0;
    let n = exponent.to_float() - subnormal.and(V::from(23.0));
    let square = f * f;
    let low = polynomial(f, [0.333_333_3, -0.250_008_23, 0.200_012_36, -0.166_233_02]);
    let high = polynomial(f, [0.142_015_04, -0.131_605, 0.127_636_6, -0.076_363_22]);
    let small = mul_add(mul_add(mul_add(high, square * square, low), f, -0.5), square, n * (LN_2 - LN_2_HIGH));
    let value = mul_add(n, LN_2_HIGH, small + f);
    let special = x.eq(0.0).select(f64::NEG_INFINITY, x.or(x.lt(0.0)));
    x.gt(0.0).and(x.lt(f64::INFINITY)).select(value, special)
}

/// `x P(x²) / Q(x²)`, held within ±1, and exactly ±1 from `limit` on.
#[inline(always)]
fn odd_saturating<V: Bits, const N: usize>(x: V, limit: f64, numerator: [f64; N], denominator: [f64; N]) -> V {
    let size = x.abs();
    let square = size * size;
    let value = (size * polynomial(square, numerator) / polynomial(square, denominator)).at_most(1.0);
    size.ge(limit).select(1.0, value).or(x.and(V::from(-0.0)))
}

/// Within 7 ulp.
#[inline(always)]
pub fn tanh<V: Bits>(x: V) -> V {
    let numerator = [1.0, 0.133_810_25, 0.003_495_587_5, 2.060_907_5e-5, 1.335_465_3e-8];
    odd_saturating(x, 9.0, numerator, [1.0, 0.467_143_42, 0.025_876_98, 0.000_328_563_42, 7.776_554_3e-7])
}

/// Within 7 ulp.
#[inline(always)]
pub fn erf<V: Bits>(x: V) -> V {
    let slope = std::f64::consts::FRAC_2_SQRT_PI;
    let numerator = [slope, 0.190_407_28, 0.052_748_837, 0.003_765_653_8, 0.000_284_883_86, 2.050_085e-6];
    odd_saturating(x, 3.92, numerator, [1.0, 0.502_076_8, 0.114_109_46, 0.014_969_289, 0.001_162_545, 3.809_174_8e-5])
}

/// sin(x + π `half_turns`) for `half_turns` of 0 or ½. Arguments too large to reduce in float32 go to `exact`.
#[inline(always)]
fn sine(x: F32x4, half_turns: f64, exact: fn(f64) -> f64) -> F32x4 {
    // π in parts of 11 bits, whose products with a multiple below 2¹² are exact.
    const PARTS: [f64; 3] = [3.140_625, 9.675_025_939_941_406e-4, 1.509_906_724_095_344_5e-7];
    let shifted = x * FRAC_1_PI + half_turns + ROUNDER;
    let n = shifted - ROUNDER - half_turns;
    let r = x - n * PARTS[0] - n * PARTS[1] - n * PARTS[2] - n * (PI - PARTS[0] - PARTS[1] - PARTS[2]);
    let square = r * r;
    let value = r + r * square * polynomial(square, [-0.166_666_6, 0.008_333_084, -0.000_198_108_1, 2.608_202_5e-6]);
    let value = F32x4(v128_xor(value.at_most(1.0).at_least(-1.0).0, i32x4_shl(shifted.0, 31)));
    let large = x.abs().gt(6000.0);
    if large.any() { large.select(x.per_lane(exact), value) } else { value }
}

/// Within 3 ulp.
#[inline(always)]
pub fn sin(x: F32x4) -> F32x4 {
    x.eq(0.0).select(x, sine(x, 0.0, libm::sin))
}

/// Within 3 ulp.
#[inline(always)]
pub fn cos(x: F32x4) -> F32x4 {
    x.abs().lt(1e-4).select(1.0, sine(x, 0.5, libm::cos))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The worst error in ulp over a spread of all bit patterns, and the special values.
    fn worst_error(ours: fn(F32x4) -> F32x4, exact: fn(f64) -> f64) -> f64 {
        let specials = [0.0, -0.0, 1.0, -1.0, f32::INFINITY, f32::NEG_INFINITY, f32::NAN, f32::MAX, 1e-45];
        let errors = (0..=u32::MAX).step_by(9973).map(f32::from_bits).chain(specials).map(|x| {
            let (got, want) = (ours(F32x4::splat(x)).to_array()[0], exact(x.into()));
            let rounded = want as f32;
            if !rounded.is_finite() {
                assert!(got == rounded || (got.is_nan() && rounded.is_nan()), "{got} at {x}");
                return 0.0;
            }
            assert!(got.is_finite(), "{got} at {x}");
            (f64::from(got) - want).abs() / f64::from(rounded.abs().next_up() - rounded.abs())
        });
        errors.fold(0.0, f64::max)
    }

    #[test]
    fn each_function_holds_its_bound() {
        let errors = [
            ("exp", worst_error(exp, libm::exp), 2.0),
            ("ln", worst_error(ln, libm::log), 2.0),
            ("tanh", worst_error(tanh, libm::tanh), 7.0),
            ("erf", worst_error(erf, libm::erf), 7.0),
            ("sin", worst_error(sin, libm::sin), 3.0),
            ("cos", worst_error(cos, libm::cos), 3.0),
        ];
        assert!(errors.iter().all(|(_, error, bound)| error <= bound), "{errors:?}");
    }
}
