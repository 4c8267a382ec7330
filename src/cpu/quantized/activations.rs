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
const MOST: f32 = 16383.0;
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

/// The largest magnitude, or a NaN if there is one.
#[inline(always)]
fn peak(values: &[f32]) -> f32 {
    let lanes = values.chunks_exact(4).fold(i32x4_splat(0), |peak, four| i32x4_max(peak, F32x4::load(four).abs().0));
    f32::from_bits(F32x4(fold_lanes(lanes, i32x4_max)).to_array()[0].to_bits())
}

/// Rounds each group of a row, and returns the unit: NaN unless the row is finite.
#[inline(never)]
pub fn round(row: &[f32], visit: &mut dyn FnMut(usize, Rounded)) -> f32 {
    let top = peak(row);
    let inverse = 1.0 / top.max(f32::MIN_POSITIVE);
    for (at, values) in row.as_chunks::<GROUP>().0.iter().enumerate() {
        let multiple = (peak(values) * inverse * MOST).ceil().clamp(1.0, MOST);
        let (factor, rounder) = (F32x4::splat(127.0 * MOST / multiple), F32x4::splat(ROUNDER));
        let four = |at: usize| {
            i32x4_sub((F32x4::load(&values[4 * at..]) * F32x4::splat(inverse) * factor + rounder).0, rounder.0)
        };
        let eight = |at: usize| i16x8_narrow_i32x4(four(2 * at), four(2 * at + 1));
        let levels = from_fn(|half| i8x16_narrow_i16x8(eight(2 * half), eight(2 * half + 1)));
        visit(at, Rounded { levels, multiple: multiple as i16 });
    }
    if top.is_finite() { top.max(f32::MIN_POSITIVE) / (127.0 * MOST) } else { f32::NAN }
}
