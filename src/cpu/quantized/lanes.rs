//! The instructions on 8-bit and 16-bit lanes that only the quantised kernels use.

#[cfg(not(target_arch = "wasm32"))]
pub use super::portable::*;
pub(super) use crate::cpu::simd::arch::*;
pub use crate::cpu::simd::slices::Stepper;
use crate::cpu::simd::{F32x4, Vector};

/// The first 16 bytes of a slice.
#[inline(always)]
pub fn load(bytes: &[u8]) -> v128 {
    // SAFETY: the slice was just cut to one vector's length.
    unsafe { bytes[..16].as_ptr().cast::<v128>().read_unaligned() }
}

/// The float16 at an offset, as bits. Put together from its bytes, it would take two loads.
#[inline(always)]
pub fn half(bytes: &[u8], at: usize) -> u16 {
    // SAFETY: the slice was just cut to two bytes.
    u16::from_le(unsafe { bytes[at..][..2].as_ptr().cast::<u16>().read_unaligned() })
}

/// 16 signed bytes as floats.
#[inline(always)]
pub fn widen(bytes: v128) -> [v128; 4] {
    let (low, high) = (i16x8_extend_low_i8x16(bytes), i16x8_extend_high_i8x16(bytes));
    let front = |half| f32x4_convert_i32x4(i32x4_extend_low_i16x8(half));
    let back = |half| f32x4_convert_i32x4(i32x4_extend_high_i16x8(half));
    [front(low), back(low), front(high), back(high)]
}

/// The 16-bit lanes of each half of `low`, each followed by that of `high`.
#[cfg(target_arch = "wasm32")]
#[inline(always)]
pub fn interleave(low: v128, high: v128) -> [v128; 2] {
    [i16x8_shuffle::<0, 8, 1, 9, 2, 10, 3, 11>(low, high), i16x8_shuffle::<4, 12, 5, 13, 6, 14, 7, 15>(low, high)]
}

/// Combines all four 32-bit lanes, into each of them.
#[inline(always)]
pub fn fold_lanes(lanes: v128, combine: fn(v128, v128) -> v128) -> v128 {
    let halves = combine(lanes, i32x4_shuffle::<2, 3, 0, 1>(lanes, lanes));
    combine(halves, i32x4_shuffle::<1, 0, 3, 2>(halves, halves))
}

/// The sum of four float32 lanes.
#[inline(always)]
pub fn total(lanes: v128) -> f32 {
    F32x4(fold_lanes(lanes, f32x4_add)).to_array()[0]
}

/// A record of vectors and numbers.
///
/// # Safety
/// Any bytes are a valid value, and the alignment is at most a vector's.
pub unsafe trait Record: Sized {
    /// As many records as fit in bytes that start aligned.
    fn all_in(bytes: &mut [u8]) -> &mut [Self] {
        assert!(bytes.as_ptr().cast::<Self>().is_aligned());
        // SAFETY: see the trait.
        unsafe { std::slice::from_raw_parts_mut(bytes.as_mut_ptr().cast(), bytes.len() / size_of::<Self>()) }
    }
}
