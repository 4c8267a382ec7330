//! The commonest conversions, in wasm's SIMD instructions. The compiler's own loops fill only a part of each narrow
//! vector, and leave saturating casts of float64 scalar.
//!
//! Each function gives what the scalar one that `convert` names beside it does.

use std::arch::wasm32::*;
use std::array::from_fn;

/// The least normal float16.
const LEAST_HALF: f32 = 1.0 / 16_384.0;
/// What separates a float32's biased exponent from a float16's, in the float32's high half.
const REBIAS: u16 = (127 - 15) << 7;

/// Bytes as 32-bit lanes.
#[inline(always)]
pub fn widen_bytes([bytes]: [v128; 1]) -> [v128; 4] {
    let halves = [u16x8_extend_low_u8x16(bytes), u16x8_extend_high_u8x16(bytes)];
    from_fn(|at| interleave(halves[at / 2], u64x2_splat(0))[at % 2])
}

#[inline(always)]
pub fn widen_bools([bytes]: [v128; 1]) -> [v128; 4] {
    widen_bytes([u8x16_min(bytes, u8x16_splat(1))])
}

/// Sixteen 32-bit lanes as bytes, each held within a signed byte's range.
#[inline(always)]
fn saturate([a, b, c, d]: [v128; 4]) -> v128 {
    i8x16_narrow_i16x8(i16x8_narrow_i32x4(a, b), i16x8_narrow_i32x4(c, d))
}

/// The low byte of each 32-bit lane. The dot product hides that the lanes are small, or the compiler would replace the
/// narrowing instructions with moves of single lanes.
#[inline(always)]
pub fn narrow_bytes(words: [v128; 4]) -> [v128; 1] {
    let [a, b, c, d] = from_fn(|at| i32x4_dot_i16x8(v128_and(words[at], i32x4_splat(0xff)), i32x4_splat(1)));
    [u8x16_narrow_i16x8(i16x8_narrow_i32x4(a, b), i16x8_narrow_i32x4(c, d))]
}

#[inline(always)]
pub fn ints_to_bools(words: [v128; 4]) -> [v128; 1] {
    [u8x16_min(saturate(words), u8x16_splat(1))]
}

#[inline(always)]
pub fn floats_to_bools(floats: [v128; 4]) -> [v128; 1] {
    ints_to_bools(from_fn(|at| i32x4_shl(floats[at], 1)))
}

#[inline(always)]
pub fn longs_to_bools(longs: [v128; 8]) -> [v128; 1] {
    let high = i32x4_shuffle::<1, 3, 5, 7>;
    ints_to_bools(from_fn(|at| {
        let (a, b) = (longs[2 * at], longs[2 * at + 1]);
        v128_or(narrow_longs([a, b])[0], high(a, b))
    }))
}

#[inline(always)]
pub fn doubles_to_bools(doubles: [v128; 8]) -> [v128; 1] {
    longs_to_bools(from_fn(|at| i64x2_shl(doubles[at], 1)))
}

#[inline(always)]
pub fn widen_ints([words]: [v128; 1]) -> [v128; 2] {
    [i64x2_extend_low_i32x4(words), i64x2_extend_high_i32x4(words)]
}

#[inline(always)]
pub fn narrow_longs([a, b]: [v128; 2]) -> [v128; 1] {
    [i32x4_shuffle::<0, 2, 4, 6>(a, b)]
}

#[inline(always)]
pub fn narrow_doubles([a, b]: [v128; 2]) -> [v128; 1] {
    [i64x2_shuffle::<0, 2>(f32x4_demote_f64x2_zero(a), f32x4_demote_f64x2_zero(b))]
}

#[inline(always)]
pub fn doubles_to_ints(doubles: [v128; 2]) -> [v128; 1] {
    narrow_longs(from_fn(|at| {
        let number = v128_and(doubles[at], f64x2_eq(doubles[at], doubles[at]));
        let held = f64x2_pmin(f64x2_pmax(number, f64x2_splat(i32::MIN.into())), f64x2_splat(i32::MAX.into()));
        // The sum has the whole number in its low bits.
        f64x2_add(f64x2_trunc(held), f64x2_splat((3u64 << 51) as f64))
    }))
}

/// Eight 32-bit lanes from their low and high halves.
#[inline(always)]
fn interleave(low: v128, high: v128) -> [v128; 2] {
    [i16x8_shuffle::<0, 8, 1, 9, 2, 10, 3, 11>(low, high), i16x8_shuffle::<4, 12, 5, 13, 6, 14, 7, 15>(low, high)]
}

#[inline(always)]
pub fn widen_bfloats([bits]: [v128; 1]) -> [v128; 2] {
    interleave(u64x2_splat(0), bits)
}

#[inline(always)]
pub fn narrow_bfloats([a, b]: [v128; 2]) -> [v128; 1] {
    let round = |x| i32x4_add(i32x4_add(x, i32x4_splat(0x7fff)), u32x4_shr(i32x4_shl(x, 15), 31));
    let tops = |a, b| i16x8_narrow_i32x4(i32x4_shr(a, 16), i32x4_shr(b, 16));
    let (rounded, nans) = (tops(round(a), round(b)), i16x8_narrow_i32x4(f32x4_ne(a, a), f32x4_ne(b, b)));
    if !v128_any_true(nans) {
        return [rounded];
    }
    let nan = v128_or(v128_and(tops(a, b), u16x8_splat(0x8000)), u16x8_splat(0x7fc0));
    [v128_bitselect(nan, rounded, nans)]
}

/// Normal numbers only need their exponents moved, which takes less than half the instructions.
#[inline(always)]
pub fn widen_halves(halves: [v128; 2]) -> [v128; 4] {
    let is_normal = |bits| v128_and(i16x8_add(bits, u16x8_splat(0x0400)), u16x8_splat(0x7800));
    let widen_normal = |bits| {
        let high = i16x8_add(v128_and(i16x8_shr(bits, 3), u16x8_splat(0x8fff)), u16x8_splat(REBIAS));
        interleave(i16x8_shl(bits, 13), high)
    };
    let [[a, b], [c, d]] = if i16x8_all_true(u16x8_min(is_normal(halves[0]), is_normal(halves[1]))) {
        [widen_normal(halves[0]), widen_normal(halves[1])]
    } else {
        [widen_any_halves(halves[0]), widen_any_halves(halves[1])]
    };
    [a, b, c, d]
}

/// A subnormal `x` is first read as though it had the implicit bit, which gives `n = 2⁻¹⁵ + x / 2`. Then `2n − 2⁻¹⁴` is
/// `x`, and only for a subnormal is it less than `n`.
#[inline(always)]
fn widen_any_halves(bits: v128) -> [v128; 2] {
    let magnitudes = v128_and(bits, u16x8_splat(0x7fff));
    let special = v128_and(i16x8_gt(magnitudes, u16x8_splat(0x7bff)), u16x8_splat(0x7f80));
    let high = v128_or(i16x8_add(u16x8_shr(magnitudes, 3), u16x8_splat(REBIAS)), special);
    let (normal, signs) = (interleave(i16x8_shl(bits, 13), high), widen_bfloats([v128_xor(bits, magnitudes)]));
    from_fn(|at| {
        let subnormal = f32x4_sub(f32x4_add(normal[at], normal[at]), f32x4_splat(LEAST_HALF));
        v128_or(f32x4_pmin(normal[at], subnormal), signs[at])
    })
}

/// Adding 2¹³ times its power of two rounds a number to a float16's precision. The sum's low 16 bits then hold the
/// significand and its high ones the exponent, and a dot product puts the two together.
#[inline(always)]
pub fn narrow_halves(floats: [v128; 2]) -> [v128; 1] {
    let [a, b] = from_fn(|at| {
        let size = f32x4_pmin(v128_and(floats[at], i32x4_splat(i32::MAX)), f32x4_splat(65_536.0));
        let power = i32x4_max(v128_and(size, f32x4_splat(f32::INFINITY)), f32x4_splat(LEAST_HALF));
        let sum = f32x4_add(size, i32x4_add(power, i32x4_splat(13 << 23)));
        i32x4_sub(i32x4_dot_i16x8(sum, i32x4_splat((8 << 16) | 1)), i32x4_splat(126 << 10))
    });
    // A NaN saturates, at either end.
    let magnitudes = u16x8_min(i16x8_narrow_i32x4(a, b), u16x8_splat(0x7e00));
    [v128_or(magnitudes, v128_and(i16x8_narrow_i32x4(floats[0], floats[1]), u16x8_splat(0x8000)))]
}
