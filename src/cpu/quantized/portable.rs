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
    i16x8_extend_low_i8x16(a: [i8; 16];) -> [i16; 8] = |at| a[at].into();
    i16x8_extend_high_i8x16(a: [i8; 16];) -> [i16; 8] = |at| a[at + 8].into();
    i32x4_extend_low_i16x8(a: [i16; 8];) -> [i32; 4] = |at| a[at].into();
    i32x4_extend_high_i16x8(a: [i16; 8];) -> [i32; 4] = |at| a[at + 4].into();
}
