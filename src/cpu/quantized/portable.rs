//! Stand-ins for the instructions in `lanes`, so that the kernels also run in native tests.

use std::array::from_fn;

use crate::cpu::simd::arch::v128;

fn cast<From, To>(value: From) -> To {
    assert!(size_of::<From>() == 16 && size_of::<To>() == 16);
    // SAFETY: the sizes match, and both are a vector or its lanes.
    unsafe { std::mem::transmute_copy(&value) }
}

/// Declares instructions as `name(vectors: their lanes; numbers) -> the result's lanes = |lane| value`.
macro_rules! instructions {
    ($($name:ident($($vector:ident: $lanes:ty),*; $($number:ident: $type:ty)?) -> $result:ty = $lane:expr;)*) => {$(
        pub fn $name($($vector: v128,)* $($number: $type)?) -> v128 {
            $(let $vector: $lanes = cast($vector);)*
            cast::<$result, v128>(from_fn($lane))
        }
    )*};
}

instructions! {
    u8x16_splat(; value: u8) -> [u8; 16] = |_| value;
    u64x2_splat(; value: u64) -> [u64; 2] = |_| value;
    i8x16_sub(a: [i8; 16], b: [i8; 16];) -> [i8; 16] = |at| a[at].wrapping_sub(b[at]);
    u8x16_min(a: [u8; 16], b: [u8; 16];) -> [u8; 16] = |at| a[at].min(b[at]);
    i8x16_swizzle(a: [u8; 16], b: [u8; 16];) -> [u8; 16] = |at| a.get(b[at] as usize).copied().unwrap_or(0);
    i16x8_shl(a: [i16; 8]; count: u32) -> [i16; 8] = |at| a[at] << count;
    u16x8_shr(a: [u16; 8]; count: u32) -> [u16; 8] = |at| a[at] >> count;
    i8x16_abs(a: [i8; 16];) -> [i8; 16] = |at| a[at].wrapping_abs();
    i8x16_lt(a: [i8; 16], b: [i8; 16];) -> [i8; 16] = |at| -i8::from(a[at] < b[at]);
    i8x16_narrow_i16x8(a: [i16; 8], b: [i16; 8];) -> [i8; 16] = |at| [a, b][at / 8][at % 8].clamp(-128, 127) as i8;
    i16x8_narrow_i32x4(a: [i32; 4], b: [i32; 4];) -> [i16; 8] = |at| [a, b][at / 4][at % 4].clamp(-32768, 32767) as i16;
    i16x8_splat(; value: i16) -> [i16; 8] = |_| value;
    i16x8_add(a: [i16; 8], b: [i16; 8];) -> [i16; 8] = |at| a[at].wrapping_add(b[at]);
    i16x8_mul(a: [i16; 8], b: [i16; 8];) -> [i16; 8] = |at| a[at].wrapping_mul(b[at]);
    i16x8_eq(a: [i16; 8], b: [i16; 8];) -> [i16; 8] = |at| -i16::from(a[at] == b[at]);
    i16x8_shr(a: [i16; 8]; count: u32) -> [i16; 8] = |at| a[at] >> count;
    i32x4_max(a: [i32; 4], b: [i32; 4];) -> [i32; 4] = |at| a[at].max(b[at]);
    i32x4_dot_i16x8(a: [i16; 8], b: [i16; 8];) -> [i32; 4] =
        |at| (2 * at..2 * at + 2).map(|lane| i32::from(a[lane]) * i32::from(b[lane])).sum();
    i16x8_extend_low_i8x16(a: [i8; 16];) -> [i16; 8] = |at| a[at].into();
    i16x8_extend_high_i8x16(a: [i8; 16];) -> [i16; 8] = |at| a[at + 8].into();
    i32x4_extend_low_i16x8(a: [i16; 8];) -> [i32; 4] = |at| a[at].into();
    i32x4_extend_high_i16x8(a: [i16; 8];) -> [i32; 4] = |at| a[at + 4].into();
}

/// The lanes of one half of `low`, each followed by that of `high`.
pub fn interleave(low: v128, high: v128) -> [v128; 2] {
    let lanes: [[u16; 8]; 2] = [cast(low), cast(high)];
    from_fn(|half| cast::<[u16; 8], v128>(from_fn(|at| lanes[at % 2][4 * half + at / 2])))
}
