//! The wasm SIMD instructions that the kernels use, lane by lane, so that the kernels also run in native tests.

#![allow(non_camel_case_types, clippy::missing_transmute_annotations)]

use std::array::from_fn;
use std::mem::transmute;

#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct v128(u128);

fn split<T: Copy, const N: usize>(vector: v128) -> [T; N] {
    assert_eq!(size_of::<[T; N]>(), 16);
    // SAFETY: the sizes match, and every lane type is a plain number.
    unsafe { std::mem::transmute_copy(&vector) }
}

macro_rules! lanewise {
    ($type:ty, $lanes:literal: $($name:ident($($input:ident),*) $body:expr;)*) => {$(
        pub fn $name($($input: v128),*) -> v128 {
            $(let $input = split::<$type, $lanes>($input);)*
            let lanes: [_; $lanes] = from_fn(|lane| {
                $(let $input = $input[lane];)*
                $body
            });
            // SAFETY: plain numbers, 16 bytes in all.
            unsafe { transmute(lanes) }
        }
    )*};
}

macro_rules! floats {
    ($type:ty, $mask:ty, $lanes:literal, $splat:ident $add:ident $sub:ident $mul:ident $div:ident $neg:ident $abs:ident
     $sqrt:ident $floor:ident $ceil:ident $trunc:ident $nearest:ident $pmin:ident $pmax:ident $lt:ident $le:ident
     $eq:ident $ne:ident) => {
        pub fn $splat(value: $type) -> v128 {
            // SAFETY: plain numbers, 16 bytes in all.
            unsafe { transmute([value; $lanes]) }
        }

        lanewise! { $type, $lanes:
            $add(a, b) a + b; $sub(a, b) a - b; $mul(a, b) a * b; $div(a, b) a / b;
            $neg(a) -a; $abs(a) a.abs(); $sqrt(a) a.sqrt();
            $floor(a) a.floor(); $ceil(a) a.ceil(); $trunc(a) a.trunc(); $nearest(a) a.round_ties_even();
            $pmin(a, b) if b < a { b } else { a }; $pmax(a, b) if a < b { b } else { a };
            $lt(a, b) -<$mask>::from(a < b); $le(a, b) -<$mask>::from(a <= b);
            $eq(a, b) -<$mask>::from(a == b); $ne(a, b) -<$mask>::from(a != b);
        }
    };
}

floats!(f32, i32, 4, f32x4_splat f32x4_add f32x4_sub f32x4_mul f32x4_div f32x4_neg f32x4_abs f32x4_sqrt f32x4_floor
    f32x4_ceil f32x4_trunc f32x4_nearest f32x4_pmin f32x4_pmax f32x4_lt f32x4_le f32x4_eq f32x4_ne);
floats!(f64, i64, 2, f64x2_splat f64x2_add f64x2_sub f64x2_mul f64x2_div f64x2_neg f64x2_abs f64x2_sqrt f64x2_floor
    f64x2_ceil f64x2_trunc f64x2_nearest f64x2_pmin f64x2_pmax f64x2_lt f64x2_le f64x2_eq f64x2_ne);

lanewise! { i32, 4:
    i32x4_add(a, b) a.wrapping_add(b); i32x4_sub(a, b) a.wrapping_sub(b); f32x4_convert_i32x4(a) a as f32;
    i32x4_mul(a, b) a.wrapping_mul(b); v128_and(a, b) a & b; v128_or(a, b) a | b; v128_xor(a, b) a ^ b;
    v128_bitselect(a, b, mask) (a & mask) | (b & !mask);
}

lanewise! { u8, 16: u8x16_avgr(a, b) (u16::from(a) + u16::from(b)).div_ceil(2) as u8; }
lanewise! { i64, 2: i64x2_add(a, b) a.wrapping_add(b); i64x2_sub(a, b) a.wrapping_sub(b); }

pub fn i64x2_shl(vector: v128, count: u32) -> v128 {
    let [low, high]: [u64; 2] = split(vector);
    v128(u128::from(low << count) | u128::from(high << count) << 64)
}

pub fn u64x2_shr(vector: v128, count: u32) -> v128 {
    let [low, high]: [u64; 2] = split(vector);
    v128(u128::from(low >> count) | u128::from(high >> count) << 64)
}

fn join(lanes: [i32; 4]) -> v128 {
    // SAFETY: plain numbers, 16 bytes in all.
    unsafe { transmute(lanes) }
}

pub fn i32x4_splat(value: i32) -> v128 {
    join([value; 4])
}

pub fn i32x4(a: i32, b: i32, c: i32, d: i32) -> v128 {
    join([a, b, c, d])
}

pub fn i32x4_shl(vector: v128, count: u32) -> v128 {
    join(split(vector).map(|lane: i32| lane << count))
}

pub fn i32x4_shr(vector: v128, count: u32) -> v128 {
    join(split(vector).map(|lane: i32| lane >> count))
}

pub fn u32x4_shr(vector: v128, count: u32) -> v128 {
    join(split(vector).map(|lane: u32| (lane >> count) as i32))
}

pub fn i32x4_shuffle<const A: usize, const B: usize, const C: usize, const D: usize>(low: v128, high: v128) -> v128 {
    let halves: [[i32; 4]; 2] = [split(low), split(high)];
    join([A, B, C, D].map(|lane| halves[lane / 4][lane % 4]))
}

pub fn v128_any_true(vector: v128) -> bool {
    vector.0 != 0
}
