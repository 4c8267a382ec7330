//! How each quantised dtype lays out its blocks. All are read as groups of 32 elements.

use std::array::from_fn;
use std::sync::OnceLock;

use super::lanes::*;
use crate::cpu::simd::{F32x4, Vector};
use crate::dtype::blocks::GROUP;
use crate::dtype::{DType, widen_half};

/// Two halves of 16 elements. An element is `scale * (level - Format::ZERO) + offset`.
pub struct Group {
    pub levels: [v128; 2],
    pub scales: [f32; 2],
    pub offset: f32,
}

pub trait Format {
    /// The bytes of a block, and the groups in it.
    const BYTES: usize;
    const GROUPS: usize = 1;
    const ZERO: u8 = 0;
    const HAS_OFFSET: bool = false;
    /// Whether the levels are signed bytes, and not at most 7 bits.
    const IS_SIGNED: bool = false;
    /// Whether the two scales may differ.
    const SPLITS_SCALE: bool = false;

    /// One group of a block, given what turns a float16 into a float32.
    fn group(block: &[u8], at: usize, widen: impl Fn(u16) -> f32) -> Group;
}

#[inline(always)]
fn half(block: &[u8], at: usize) -> u16 {
    u16::from_le_bytes([block[at], block[at + 1]])
}

/// The bits under `mask` of each byte, after a shift down.
#[inline(always)]
fn field(bytes: v128, shift: usize, mask: u8) -> v128 {
    v128_and(u16x8_shr(bytes, shift as u32), u8x16_splat(mask))
}

/// 16 bytes whose low nibbles are the first half of a group, and whose high nibbles are the second.
#[inline(always)]
fn nibbles(bytes: &[u8]) -> [v128; 2] {
    [field(load(bytes), 0, 15), field(load(bytes), 4, 15)]
}

#[inline(always)]
fn with_high_bits(low: v128, high: v128) -> v128 {
    v128_or(low, i16x8_shl(high, 4))
}

/// 4 bytes that hold the fifth bit of each element, and then [`nibbles`].
#[inline(always)]
fn five_bits(bytes: &[u8]) -> [v128; 2] {
    const SPREAD: [[u8; 16]; 2] =
        [[0, 0, 0, 0, 0, 0, 0, 0, 1, 1, 1, 1, 1, 1, 1, 1], [2, 2, 2, 2, 2, 2, 2, 2, 3, 3, 3, 3, 3, 3, 3, 3]];
    let low = nibbles(&bytes[4..]);
    from_fn(|half| {
        let own = v128_and(i8x16_swizzle(load(bytes), load(&SPREAD[half])), u64x2_splat(0x8040_2010_0804_0201));
        with_high_bits(low[half], u8x16_min(own, u8x16_splat(1)))
    })
}

/// A scale and 4-bit levels.
pub struct Q4_0;

impl Format for Q4_0 {
    const BYTES: usize = 18;
    const ZERO: u8 = 8;

    #[inline(always)]
    fn group(block: &[u8], _: usize, widen: impl Fn(u16) -> f32) -> Group {
        Group { levels: nibbles(&block[2..]), scales: [widen(half(block, 0)); 2], offset: 0.0 }
    }
}

/// A scale, an offset and 4-bit levels.
pub struct Q4_1;

impl Format for Q4_1 {
    const BYTES: usize = 20;
    const HAS_OFFSET: bool = true;

    #[inline(always)]
    fn group(block: &[u8], _: usize, widen: impl Fn(u16) -> f32) -> Group {
        Group { levels: nibbles(&block[4..]), scales: [widen(half(block, 0)); 2], offset: widen(half(block, 2)) }
    }
}

/// A scale and 5-bit levels.
pub struct Q5_0;

impl Format for Q5_0 {
    const BYTES: usize = 22;
    const ZERO: u8 = 16;

    #[inline(always)]
    fn group(block: &[u8], _: usize, widen: impl Fn(u16) -> f32) -> Group {
        Group { levels: five_bits(&block[2..]), scales: [widen(half(block, 0)); 2], offset: 0.0 }
    }
}

/// A scale, an offset and 5-bit levels.
pub struct Q5_1;

impl Format for Q5_1 {
    const BYTES: usize = 24;
    const HAS_OFFSET: bool = true;

    #[inline(always)]
    fn group(block: &[u8], _: usize, widen: impl Fn(u16) -> f32) -> Group {
        Group { levels: five_bits(&block[4..]), scales: [widen(half(block, 0)); 2], offset: widen(half(block, 2)) }
    }
}

/// A scale and signed bytes.
pub struct Q8_0;

impl Format for Q8_0 {
    const BYTES: usize = 34;
    const IS_SIGNED: bool = true;

    #[inline(always)]
    fn group(block: &[u8], _: usize, widen: impl Fn(u16) -> f32) -> Group {
        Group { levels: [load(&block[2..]), load(&block[18..])], scales: [widen(half(block, 0)); 2], offset: 0.0 }
    }
}

/// A group of q4_k or q5_k, with the low four bits of its levels, of which each 32 bytes of `low` hold two groups.
///
/// The block starts with a unit for the scales and one for the negated offsets. 12 bytes then hold a 6-bit multiple of
/// each unit for each group: the last four groups keep their top two bits in the bytes of the first four.
#[inline(always)]
fn k_group(block: &[u8], low: &[u8], at: usize, widen: impl Fn(u16) -> f32) -> Group {
    let multiple = |kind: usize| {
        let (front, back) = (block[4 + 4 * kind + at % 4], block[12 + at % 4]);
        f32::from(if at < 4 { front & 63 } else { ((back >> (4 * kind)) & 15) | (front >> 6 << 4) })
    };
    Group {
        levels: from_fn(|half| field(load(&low[at / 2 * 32 + 16 * half..]), at % 2 * 4, 15)),
        scales: [widen(half(block, 0)) * multiple(0); 2],
        offset: -(widen(half(block, 2)) * multiple(1)),
    }
}

pub struct Q4K;

impl Format for Q4K {
    const BYTES: usize = 144;
    const GROUPS: usize = 8;
    const HAS_OFFSET: bool = true;

    #[inline(always)]
    fn group(block: &[u8], at: usize, widen: impl Fn(u16) -> f32) -> Group {
        k_group(block, &block[16..], at, widen)
    }
}

/// As q4_k, with 32 bytes before the nibbles in which each group has one bit.
pub struct Q5K;

impl Format for Q5K {
    const BYTES: usize = 176;
    const GROUPS: usize = 8;
    const HAS_OFFSET: bool = true;

    #[inline(always)]
    fn group(block: &[u8], at: usize, widen: impl Fn(u16) -> f32) -> Group {
        let group = k_group(block, &block[48..], at, widen);
        let levels = from_fn(|half| with_high_bits(group.levels[half], field(load(&block[16 + 16 * half..]), at, 1)));
        Group { levels, ..group }
    }
}

/// 128 bytes of low nibbles, 64 of the top two bits, a signed multiple for each 16 elements, and the scales' unit.
pub struct Q6K;

impl Format for Q6K {
    const BYTES: usize = 210;
    const GROUPS: usize = 8;
    const ZERO: u8 = 32;
    const SPLITS_SCALE: bool = true;

    #[inline(always)]
    fn group(block: &[u8], at: usize, widen: impl Fn(u16) -> f32) -> Group {
        let (side, quarter, unit) = (at / 4, at % 4, widen(half(block, 208)));
        let levels = from_fn(|half| {
            let low = field(load(&block[64 * side + quarter % 2 * 32 + 16 * half..]), quarter / 2 * 4, 15);
            with_high_bits(low, field(load(&block[128 + 32 * side + 16 * half..]), 2 * quarter, 3))
        });
        Group { levels, scales: from_fn(|half| unit * f32::from(block[192 + 2 * at + half] as i8)), offset: 0.0 }
    }
}

/// A function that is generic over a [`Format`], for the one that a quantised dtype has.
macro_rules! for_format {
    ($dtype:expr, $function:ident) => {{
        use $crate::cpu::quantized::formats::*;
        match $dtype {
            DType::Q4_0 => $function::<Q4_0>,
            DType::Q4_1 => $function::<Q4_1>,
            DType::Q5_0 => $function::<Q5_0>,
            DType::Q5_1 => $function::<Q5_1>,
            DType::Q8_0 => $function::<Q8_0>,
            DType::Q4K => $function::<Q4K>,
            DType::Q5K => $function::<Q5K>,
            _ => $function::<Q6K>,
        }
    }};
}
pub(super) use for_format;

/// Every float16 by its bits: a scale that is looked up costs no vector instruction. The first call must not come
/// from a task.
pub fn widened_halves() -> &'static [f32; 1 << 16] {
    static TABLE: OnceLock<Vec<f32>> = OnceLock::new();
    TABLE.get_or_init(|| (0..1 << 16).map(|bits| widen_half(bits as u16)).collect()).first_chunk().expect("all bits")
}

/// A group of a storage or a row.
#[inline(always)]
fn group_at<F: Format>(bytes: &[u8], at: usize) -> Group {
    let mut group = F::group(&bytes[at / F::GROUPS * F::BYTES..][..F::BYTES], at % F::GROUPS, widen_half);
    group.levels = from_fn(|half| i8x16_sub(group.levels[half], u8x16_splat(F::ZERO)));
    // Adding −0 changes no number, not even −0.
    Group { offset: if F::HAS_OFFSET { group.offset } else { -0.0 }, ..group }
}

/// Fills `values`, a whole number of groups, from group `first` of a storage on.
#[inline(never)]
pub fn expand(dtype: DType, bytes: &[u8], first: usize, values: &mut [f32]) {
    let read = for_format!(dtype, group_at);
    for (at, values) in values.as_chunks_mut::<GROUP>().0.iter_mut().enumerate() {
        let Group { levels, scales, offset } = read(bytes, first + at);
        for (half, values) in values.chunks_exact_mut(16).enumerate() {
            for (values, levels) in values.chunks_exact_mut(4).zip(widen(levels[half])) {
                (F32x4(levels) * F32x4::splat(scales[half]) + F32x4::splat(offset)).store(values);
            }
        }
    }
}
