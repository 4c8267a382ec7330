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
    pub offsets: [f32; 2],
}

pub trait Format {
    /// The bytes of a block, and the groups in it.
    const BYTES: usize;
    const GROUPS: usize = 1;
    const ZERO: u8 = 0;
    const HAS_OFFSET: bool = false;
    /// Whether the levels are signed bytes, and not at most 7 bits.
    const IS_SIGNED: bool = false;
    /// Whether the two halves of a group may differ in scale and offset.
    const SPLITS_SCALE: bool = false;
    /// Whether a product has registers for three lines at once, and not just two.
    const IS_SIMPLE: bool = false;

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
        let offset = if Self::HAS_OFFSET { factors[8 + at] } else { -0.0 };
        Group { levels: Self::levels(block, at), scales, offsets: [offset; 2] }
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
    const IS_SIMPLE: bool = true;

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
    const IS_SIMPLE: bool = true;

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

/// The 2-bit levels of a group, of which each 32 bytes hold four groups.
#[inline(always)]
fn two_bits(bytes: &[u8], at: usize) -> [v128; 2] {
    fields(&bytes[at / 4 % 2 * 32..], at % 4 * 2, 3)
}

/// A byte for each 16 elements, with a multiple for their scale in the low nibble and one for their negated offset in
/// the high one. Then come 2-bit levels, and the two units.
pub struct Q2K;

impl Format for Q2K {
    const BYTES: usize = 84;
    const GROUPS: usize = 8;
    const HAS_OFFSET: bool = true;
    const SPLITS_SCALE: bool = true;

    #[inline(always)]
    fn levels(block: &[u8], at: usize) -> [v128; 2] {
        two_bits(&block[16..], at)
    }

    /// Only the units, as there is no room for 16 scales and 16 offsets.
    #[inline(always)]
    fn factors(block: &[u8], widen: impl Fn(u16) -> f32) -> Factors {
        let mut factors = [0.0; 16];
        (factors[0], factors[1]) = (widen(half(block, 80)), -widen(half(block, 82)));
        factors
    }

    #[inline(always)]
    fn group(block: &[u8], units: &Factors, at: usize) -> Group {
        let bytes = [block[at % 8 * 2], block[at % 8 * 2 + 1]];
        let scales = from_fn(|half| units[0] * f32::from(bytes[half] & 15));
        Group {
            levels: Self::levels(block, at),
            scales,
            offsets: from_fn(|half| units[1] * f32::from(bytes[half] >> 4)),
        }
    }
}

/// 32 bytes of third bits, 64 of the low two, 12 with a 6-bit multiple for each 16 elements, and the scales' unit.
pub struct Q3K;

impl Format for Q3K {
    const BYTES: usize = 110;
    const GROUPS: usize = 8;
    const ZERO: u8 = 4;
    const SPLITS_SCALE: bool = true;

    #[inline(always)]
    fn levels(block: &[u8], at: usize) -> [v128; 2] {
        let (low, high) = (two_bits(&block[32..], at), fields(block, at, 1));
        from_fn(|half| v128_or(low[half], i16x8_shl(high[half], 2)))
    }

    /// The multiples count from −32. Eight bytes hold their low nibbles, and four their top two bits.
    #[inline(always)]
    fn factors(block: &[u8], widen: impl Fn(u16) -> f32) -> Factors {
        let words = load(&block[92..]);
        let low = i32x4_shuffle::<1, 2, 5, 6>(field(words, 0, 15), field(words, 4, 15));
        let pair = |shift| i32x4_shuffle::<3, 7, 3, 7>(field(words, shift, 3), field(words, shift + 2, 3));
        let bytes = with_high_bits(low, i32x4_shuffle::<0, 1, 4, 5>(pair(0), pair(4)));
        multiples(i8x16_sub(bytes, u8x16_splat(32)), [widen(half(block, 108)); 2])
    }
}

/// [`nibbles`] that are places in a table of levels.
#[inline(always)]
fn looked_up(table: [i8; 16], bytes: &[u8]) -> [v128; 2] {
    let (table, places) = (load(&table.map(i8::cast_unsigned)), nibbles(bytes));
    from_fn(|half| i8x16_swizzle(table, places[half]))
}

/// A scale, and nibbles that choose among 16 uneven levels.
pub struct Iq4Nl;

impl Format for Iq4Nl {
    const BYTES: usize = 18;
    const IS_SIGNED: bool = true;

    #[inline(always)]
    fn levels(block: &[u8], _: usize) -> [v128; 2] {
        looked_up([-127, -104, -83, -65, -49, -35, -22, -10, 1, 13, 25, 38, 53, 69, 89, 113], &block[2..])
    }
}

/// The scales' unit, a 6-bit multiple for each group, and the nibbles of iq4_nl.
pub struct Iq4Xs;

impl Format for Iq4Xs {
    const BYTES: usize = 136;
    const GROUPS: usize = 8;
    const IS_SIGNED: bool = true;

    #[inline(always)]
    fn levels(block: &[u8], at: usize) -> [v128; 2] {
        Iq4Nl::levels(&block[6 + at % 8 * 16..], 0)
    }

    /// The multiples count from −32. Two bytes hold their top two bits, and four their low nibbles.
    #[inline(always)]
    fn group(block: &[u8], unit: &Factors, at: usize) -> Group {
        let (low, high) = (block[4 + at / 2 % 4] >> (at % 2 * 4) & 15, half(block, 2) >> (at % 8 * 2) & 3);
        let scale = unit[0] * (f32::from(u16::from(low) | high << 4) - 32.0);
        Group { levels: Self::levels(block, at), scales: [scale; 2], offsets: [-0.0; 2] }
    }
}

/// A power of two, and nibbles that are 4-bit floats. The levels are twice those floats, which makes them whole.
pub struct Mxfp4;

impl Format for Mxfp4 {
    const BYTES: usize = 17;
    const IS_SIGNED: bool = true;

    #[inline(always)]
    fn levels(block: &[u8], _: usize) -> [v128; 2] {
        looked_up([0, 1, 2, 3, 4, 6, 8, 12, 0, -1, -2, -3, -4, -6, -8, -12], &block[1..])
    }

    /// The scale is `2 ** (byte - 128)`, which is subnormal for the first two bytes.
    #[inline(always)]
    fn factors(block: &[u8], _: impl Fn(u16) -> f32) -> Factors {
        let (exponent, mut factors) = (u32::from(block[0]), [0.0; 16]);
        factors[0] = f32::from_bits(if exponent < 2 { 1 << (21 + exponent) } else { (exponent - 1) << 23 });
        factors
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
            DType::Q2K => $function::<Q2K>,
            DType::Q3K => $function::<Q3K>,
            DType::Iq4Nl => $function::<Iq4Nl>,
            DType::Iq4Xs => $function::<Iq4Xs>,
            DType::Mxfp4 => $function::<Mxfp4>,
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
        let Group { levels, scales, offsets } = read(bytes, first + at);
        for (half, values) in values.chunks_exact_mut(16).enumerate() {
            for (values, levels) in values.chunks_exact_mut(4).zip(widen(levels[half])) {
                (F32x4(levels) * F32x4::splat(scales[half]) + F32x4::splat(offsets[half])).store(values);
            }
        }
    }
}
