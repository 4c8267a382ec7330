//! Activations rounded to signed bytes, for integer products with a quantised weight.
//!
//! Each group of 32 has its own step, which is a whole multiple of the row's unit. The multiple then rides on the
//! instruction that widens sums from 16 to 32 bits, and costs nothing.

use std::array::from_fn;

use super::lanes::*;
use crate::cpu::simd::relaxed::dot_i8_i7;
use crate::cpu::simd::{F32x4, Vector};
use crate::dtype::blocks::GROUP;
use crate::ops::pointwise::Real;

/// The multiple of the group that holds the row's peak. Eight products of bytes times this fit 32 bits.
const MOST: f64 = 16383.0;
/// Adding this leaves a small number, rounded to a whole one, in the low bits of the mantissa.
const ROUNDER: f32 = 12_582_912.0;

/// Each element is `level * multiple` units.
pub struct Rounded {
    pub levels: [v128; 2],
    pub multiple: i16,
}

impl Rounded {
    /// The sums of neighbouring levels in one half, in 16-bit lanes.
    #[inline(always)]
    pub fn pairs(&self, half: usize) -> v128 {
        dot_i8_i7(self.levels[half], u8x16_splat(1))
    }
}

/// The largest magnitude in each lane, or a NaN if there is one.
#[inline(always)]
fn peaks(values: &[f32; GROUP]) -> v128 {
    let four = |at: usize| F32x4::load(&values[4 * at..]).abs().0;
    let sixteen = |at: usize| i32x4_max(i32x4_max(four(at), four(at + 1)), i32x4_max(four(at + 2), four(at + 3)));
    i32x4_max(sixteen(0), sixteen(4))
}

/// Rounds each group of a row, and returns the unit: NaN unless the row is finite.
#[inline(always)]
pub fn round(row: &[f32], mut visit: impl FnMut(usize, Rounded)) -> f32 {
    let groups = row.as_chunks::<GROUP>().0;
    let lanes = groups.iter().fold(i32x4_splat(0), |top, values| i32x4_max(top, peaks(values)));
    let top = F32x4(fold_lanes(lanes, i32x4_max)).to_array()[0];
    let (inverse, rounder) = (F32x4::splat(1.0 / top.max(f32::MIN_POSITIVE)), F32x4::splat(ROUNDER));
    let whole = |x: F32x4| i32x4_sub((x + rounder).0, rounder.0);
    // Four groups find their steps together, as each step is a long chain of instructions.
    for (first, groups) in (0..).step_by(4).zip(groups.chunks(4)) {
        let lanes = from_fn(|at| F32x4(peaks(&groups[at.min(groups.len() - 1)])));
        let peaks = F32x4::from_array(F32x4::folds(lanes, |a, b| F32x4(i32x4_max(a.0, b.0))));
        let multiples = (peaks * inverse * MOST).ceil().at_least(1.0).at_most(MOST);
        let (factors, multiples) =
            ((F32x4::from(127.0 * MOST) / multiples).to_array(), F32x4(whole(multiples)).to_array());
        for (at, values) in groups.iter().enumerate() {
            let four =
                |place: usize| whole(F32x4::load(&values[4 * place..]) * inverse * F32x4::splat(factors[at % 4]));
            let eight = |at: usize| i16x8_narrow_i32x4(four(2 * at), four(2 * at + 1));
            let levels = from_fn(|half| i8x16_narrow_i16x8(eight(2 * half), eight(2 * half + 1)));
            visit(first + at, Rounded { levels, multiple: multiples[at % 4].to_bits() as i16 });
        }
    }
    if top.is_finite() { top.max(f32::MIN_POSITIVE) / (127.0 * MOST as f32) } else { f32::NAN }
}
