//! How each quantised dtype lays out its blocks. All are read as groups of 32 elements.

use std::array::from_fn;
use std::sync::OnceLock;

use super::lanes::*;
use crate::cpu::simd::{F32x4, Vector};
use crate::dtype::blocks::GROUP;
use crate::dtype::{DType, widen_half};

/// A block's factors as float32: each group's scale and then each group's offset, or a scale for each half of a group.
pub type Factors = [f32; 16];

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
    /// Whether the two scales of a group may differ.
    const SPLITS_SCALE: bool = false;

    fn levels(block: &[u8], at: usize) -> [v128; 2];

    /// Given what turns a float16 into a float32. A block of one group starts with its scale and any offset.
    #[inline(always)]
    fn factors(block: &[u8], widen: impl Fn(u16) -> f32) -> Factors {
        let mut factors = [0.0; 16];
        factors[0] = widen(half(block, 0));
        if Self::HAS_OFFSET {
            factors[8] = widen(half(block, 2));
        }
        factors
    }

    #[inline(always)]
    fn group(block: &[u8], factors: &Factors, at: usize) -> Group {
        let scales = if Self::SPLITS_SCALE { [factors[2 * at], factors[2 * at + 1]] } else { [factors[at]; 2] };
        // Adding −0 changes no number, not even −0.
        Group { levels: Self::levels(block, at), scales, offset: if Self::HAS_OFFSET { factors[8 + at] } else { -0.0 } }
    }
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
    fn levels(block: &[u8], _: usize) -> [v128; 2] {
        nibbles(&block[2..])
    }
}

/// A scale, an offset and 4-bit levels.
pub struct Q4_1;

impl Format for Q4_1 {
    const BYTES: usize = 20;
    const HAS_OFFSET: bool = true;

    #[inline(always)]
    fn levels(block: &[u8], _: usize) -> [v128; 2] {
        nibbles(&block[4..])
    }
}

/// A scale and 5-bit levels.
pub struct Q5_0;

impl Format for Q5_0 {
    const BYTES: usize = 22;
    const ZERO: u8 = 16;

    #[inline(always)]
    fn levels(block: &[u8], _: usize) -> [v128; 2] {
        five_bits(&block[2..])
    }
}

/// A scale, an offset and 5-bit levels.
pub struct Q5_1;

impl Format for Q5_1 {
    const BYTES: usize = 24;
    const HAS_OFFSET: bool = true;

    #[inline(always)]
    fn levels(block: &[u8], _: usize) -> [v128; 2] {
        five_bits(&block[4..])
    }
}

/// A scale and signed bytes.
pub struct Q8_0;

impl Format for Q8_0 {
    const BYTES: usize = 34;
    const IS_SIGNED: bool = true;

    #[inline(always)]
    fn levels(block: &[u8], _: usize) -> [v128; 2] {
        [load(&block[2..]), load(&block[18..])]
    }
}

/// Sixteen signed bytes, the first eight times one unit and the others times another.
#[inline(always)]
fn multiples(bytes: v128, units: [f32; 2]) -> Factors {
    let mut factors = [0.0; 16];
    for (at, four) in widen(bytes).into_iter().enumerate() {
        (F32x4(four) * F32x4::splat(units[at / 2])).store(&mut factors[4 * at..]);
    }
    factors
}

/// A block of q4_k or q5_k starts with a unit for the scales and one for the negated offsets. 12 bytes then hold a 6-bit
/// multiple of each unit for each group: the last four groups keep their top two bits in the bytes of the first four.
#[inline(always)]
fn k_factors(block: &[u8], widen: impl Fn(u16) -> f32) -> Factors {
    let words = load(block);
    let (front, back) = (i32x4_shuffle::<1, 1, 2, 2>(words, words), i32x4_shuffle::<3, 3, 3, 3>(words, words));
    let low = i32x4_shuffle::<0, 1, 4, 5>(field(back, 0, 15), field(back, 4, 15));
    let last_four = with_high_bits(low, field(front, 6, 3));
    let bytes = i32x4_shuffle::<0, 5, 2, 7>(field(front, 0, 63), last_four);
    multiples(bytes, [widen(half(block, 0)), -widen(half(block, 2))])
}

/// The same bits of 32 bytes.
#[inline(always)]
fn fields(bytes: &[u8], shift: usize, mask: u8) -> [v128; 2] {
    [field(load(bytes), shift, mask), field(load(&bytes[16..]), shift, mask)]
}

#[inline(always)]
fn joined(low: [v128; 2], high: [v128; 2]) -> [v128; 2] {
    [with_high_bits(low[0], high[0]), with_high_bits(low[1], high[1])]
}

/// After the factors, each 32 bytes hold the nibbles of two groups.
pub struct Q4K;

impl Format for Q4K {
    const BYTES: usize = 144;
    const GROUPS: usize = 8;
    const HAS_OFFSET: bool = true;

    #[inline(always)]
    fn levels(block: &[u8], at: usize) -> [v128; 2] {
        fields(&block[16 + at / 2 % 4 * 32..], at % 2 * 4, 15)
    }

    #[inline(always)]
    fn factors(block: &[u8], widen: impl Fn(u16) -> f32) -> Factors {
        k_factors(block, widen)
    }
}

/// As q4_k, with 32 bytes before the nibbles in which each group has one bit.
pub struct Q5K;

impl Format for Q5K {
    const BYTES: usize = 176;
    const GROUPS: usize = 8;
    const HAS_OFFSET: bool = true;

    #[inline(always)]
    fn levels(block: &[u8], at: usize) -> [v128; 2] {
        joined(Q4K::levels(&block[32..], at), fields(&block[16..], at, 1))
    }

    #[inline(always)]
    fn factors(block: &[u8], widen: impl Fn(u16) -> f32) -> Factors {
        k_factors(block, widen)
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
    fn levels(block: &[u8], at: usize) -> [v128; 2] {
        let (side, quarter) = (at / 4 % 2, at % 4);
        let low = fields(&block[64 * side + quarter % 2 * 32..], quarter / 2 * 4, 15);
        joined(low, fields(&block[128 + 32 * side..], 2 * quarter, 3))
    }

    #[inline(always)]
    fn factors(block: &[u8], widen: impl Fn(u16) -> f32) -> Factors {
        multiples(load(&block[192..]), [widen(half(block, 208)); 2])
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

/// A group of a storage, with its levels counted from zero.
fn group_at<F: Format>(bytes: &[u8], at: usize) -> Group {
    let block = &bytes[at / F::GROUPS * F::BYTES..][..F::BYTES];
    let group = F::group(block, &F::factors(block, widen_half), at % F::GROUPS);
    Group { levels: from_fn(|half| i8x16_sub(group.levels[half], u8x16_splat(F::ZERO))), ..group }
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
