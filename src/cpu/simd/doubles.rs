//! Elementary functions on two float64 lanes, from power series that are cut where the next term is below a tenth of an
//! ulp. The tests hold each stated bound. Many formulas share each, so it is not inlined unless asked for.

use std::f64::consts::{FRAC_1_SQRT_2, LN_2, LOG2_E};

use super::arch::*;
use super::{F64x2, Vector};
use crate::ops::pointwise::Real;

/// Adding this leaves a small number, rounded to a whole one, in the low bits of the mantissa.
const ROUNDER: f64 = (3u64 << 51) as f64;
/// The leading 32 bits of ln 2, whose product with any exponent is exact; and the rest.
const LN_2_HIGH: f64 = f64::from_bits(LN_2.to_bits() >> 21 << 21);
const LN_2_LOW: f64 = (LN_2 - LN_2_HIGH) + 2.319_046_813_846_299_6e-17;

/// The sum of `terms[k] xᵏ`, for 10 or 12 terms. Neighbours are joined first, so that few steps wait for each other.
#[inline(always)]
fn series<const N: usize>(x: F64x2, terms: [f64; N]) -> F64x2 {
    let (square, pair) = (x * x, |at: usize| x.mul_add(terms[at + 1], terms[at]));
    let (fourth, four) = (square * square, |at: usize| pair(at + 2).mul_add(square, pair(at)));
    (if N == 12 { four(8) } else { pair(8) }).mul_add(fourth, four(4)).mul_add(fourth, four(0))
}

/// Splits exp(x) into 2ⁿ (1 + f). Gives `n + ROUNDER`, and f as a large part and a small one.
#[inline(always)]
fn split_exp(x: F64x2) -> (F64x2, [F64x2; 2]) {
    let inverse_factorials = const {
        let (mut terms, mut factorial, mut k) = ([0.0; 12], 1.0, 0);
        while k < 12 {
            factorial *= (k + 2) as f64;
            terms[k] = 1.0 / factorial;
            k += 1;
        }
        terms
    };
    let shifted = x.mul_add(LOG2_E, ROUNDER);
    let n = shifted - ROUNDER;
    let (high, low) = (n.mul_add(-LN_2_HIGH, x), n * -LN_2_LOW);
    let r = n.mul_add(-LN_2_LOW, high);
    (shifted, [high, series(r, inverse_factorials).mul_add(r * r, low)])
}

/// 2ⁿ, from n in the top 12 bits.
#[inline(always)]
fn power_of_two(exponent: v128) -> F64x2 {
    F64x2(i64x2_add(exponent, F64x2::from(1.0).0))
}

/// Within 1 ulp, subnormal results included.
#[inline(never)]
pub fn exp(x: F64x2) -> F64x2 {
    exp_inline(x)
}

#[inline(always)]
pub fn exp_inline(x: F64x2) -> F64x2 {
    let (shifted, [large, small]) = split_exp(x.at_least(-746.0).at_most(710.0));
    // What the first sum rounds off joins the small part, so that the mantissa is in effect rounded once.
    let rough = large + 1.0;
    let mantissa = rough + (small + (large - (rough - 1.0)));
    // 2ⁿ is applied in two halves, as n runs past both ends of the exponent's range.
    let half = i64x2_shl(u64x2_shr(shifted.0, 1), 52);
    mantissa * power_of_two(half) * power_of_two(i64x2_sub(i64x2_shl(shifted.0, 52), half))
}

/// Within 1 ulp.
#[inline(never)]
pub fn ln(x: F64x2) -> F64x2 {
    let subnormal = x.lt(f64::MIN_POSITIVE);
    let normal = subnormal.select(x * (1u64 << 52) as f64, x);
    // Splits x into 2ⁿ (1 + f) with 1 + f between √½ and √2. The exponent is biased, as a float's is.
    let offset = i64x2_sub(F64x2::from(1.0).0, F64x2::from(FRAC_1_SQRT_2).0);
    let exponent = u64x2_shr(i64x2_add(normal.0, offset), 52);
    let f = F64x2(i64x2_sub(i64x2_add(normal.0, F64x2::from(1.0).0), i64x2_shl(exponent, 52))) - 1.0;
    let n = F64x2(exponent).or(ROUNDER.into()) - (ROUNDER + 1023.0) - subnormal.and(52.0.into());
    // ln(1 + f) = 2 atanh(s), where 2s = f − h + s h, with h half the square of f.
    let (s, h) = (f / (f + 2.0), f * f * 0.5);
    let rest = series::<10>(s * s, std::array::from_fn(|k| 2.0 / (2 * k + 3) as f64)).mul_add(s * s, h);
    let value = n.mul_add(LN_2_HIGH, s.mul_add(rest, n * LN_2_LOW) - h + f);
    let special = x.eq(0.0).select(f64::NEG_INFINITY, x.or(x.lt(0.0)));
    x.gt(0.0).and(x.lt(f64::INFINITY)).select(value, special)
}

/// Within 3 ulp.
#[inline(never)]
pub fn tanh(x: F64x2) -> F64x2 {
    let (shifted, [large, small]) = split_exp(x.abs().at_most(20.0) * 2.0);
    let power = power_of_two(i64x2_shl(shifted.0, 52));
    let excess = (large + small).mul_add(power, power - 1.0);
    (excess / (excess + 2.0)).copysign(x)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The most ulp from the library's answer, which is itself up to one off, over a spread of all bit patterns.
    fn worst_gap(ours: fn(F64x2) -> F64x2, library: fn(f64) -> f64) -> u64 {
        let specials = [0.0, -0.0, 1.0, f64::INFINITY, f64::NEG_INFINITY, f64::NAN, f64::MAX, 5e-324, 709.78, -745.1];
        let spread = (0..100_000u64).map(|at| f64::from_bits(at.wrapping_mul(0x9e37_79b9_7f4a_7c15)));
        let near = (-50_000..50_000).map(|at| f64::from(at) * 1e-4).flat_map(|x| [x, x * 149.0]);
        let gaps = spread.chain(near).chain(specials).map(|x| {
            let (got, want) = (ours(x.into()).to_array()[0], library(x));
            if got.is_nan() && want.is_nan() { 0 } else { got.to_bits().abs_diff(want.to_bits()) }
        });
        gaps.max().unwrap()
    }

    #[test]
    fn each_function_holds_its_bound() {
        let gaps = [worst_gap(exp, libm::exp), worst_gap(ln, libm::log), worst_gap(tanh, libm::tanh)];
        assert!(gaps[0] <= 1 && gaps[1] <= 1 && gaps[2] <= 4, "{gaps:?}");
    }
}
