//! Drops attention's weights by the hash that [`Dropout`] describes.

use std::ops::Range;

use super::tiles::{Lanes, Plane, each};
use super::{Problem, column};
use crate::cpu::simd::F32x4;
use crate::cpu::simd::arch::{i32x4_mul, i32x4_splat, i32x4_sub, u32x4_shr, v128_and, v128_xor};
use crate::ops::attention::Dropout;

impl Problem<'_> {
    /// Zeroes the numbers of the dropped weights, and scales the others. `values` has the keys from `first` on.
    #[inline(never)]
    pub(super) fn drop(&self, values: &mut [Lanes], seeds: Plane, queries: &Range<usize>, first: usize) {
        let (seeds, factor) = (column(seeds, queries, 0), F32x4::from(self.dropout.factor));
        let threshold = i32x4_splat(self.dropout.threshold as i32 - 1);
        for (key, values) in (first as u32..).zip(values) {
            let spread = i32x4_splat(key.wrapping_mul(Dropout::SPREAD) as i32);
            *values = each([values, &seeds], |[value, seed]| {
                let mut hash = v128_xor(seed.0, spread);
                for (shift, by) in Dropout::ROUNDS {
                    hash = i32x4_mul(v128_xor(hash, u32x4_shr(hash, shift)), i32x4_splat(by as i32));
                }
                // The difference is negative where the weight stays, and its sign bit then selects the factor.
                let stays = u32x4_shr(i32x4_sub(threshold, u32x4_shr(hash, 8)), 31);
                value * F32x4(v128_and(factor.0, i32x4_sub(i32x4_splat(0), stays)))
            });
        }
    }
}
