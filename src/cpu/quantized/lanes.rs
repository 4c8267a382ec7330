//! The instructions on 8-bit and 16-bit lanes that only the quantised kernels use.

#[cfg(not(target_arch = "wasm32"))]
pub use super::portable::*;
pub(super) use crate::cpu::simd::arch::*;

/// The first 16 bytes of a slice.
#[inline(always)]
pub fn load(bytes: &[u8]) -> v128 {
    // SAFETY: the slice was just cut to one vector's length.
    unsafe { bytes[..16].as_ptr().cast::<v128>().read_unaligned() }
}

/// 16 signed bytes as floats.
#[inline(always)]
pub fn widen(bytes: v128) -> [v128; 4] {
    let (low, high) = (i16x8_extend_low_i8x16(bytes), i16x8_extend_high_i8x16(bytes));
    let front = |half| f32x4_convert_i32x4(i32x4_extend_low_i16x8(half));
    let back = |half| f32x4_convert_i32x4(i32x4_extend_high_i16x8(half));
    [front(low), back(low), front(high), back(high)]
}
