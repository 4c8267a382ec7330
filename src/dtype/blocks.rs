//! GGUF's quantised encodings, in which a block of small integers shares its scales.
//!
//! Shapes, strides and offsets count elements as for any dtype. Element `i` of a storage lies in block `i / elements`.

use super::halves::narrow_half;
use super::{DType, Encoding};

/// The size of one block.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Blocks {
    pub elements: u16,
    pub bytes: u16,
}

pub(super) const fn blocks(elements: u16, bytes: u16) -> Encoding {
    Encoding::Blocks(Blocks { elements, bytes })
}

/// The elements of the smallest block, which divide those of every other.
pub const GROUP: usize = 32;

impl DType {
    #[inline]
    pub fn blocks(self) -> Option<Blocks> {
        if let Encoding::Blocks(blocks) = self.encoding() { Some(blocks) } else { None }
    }

    #[inline]
    pub fn is_quantized(self) -> bool {
        self.blocks().is_some()
    }

    /// The elements that can only be stored together.
    pub fn block_size(self) -> usize {
        self.blocks().map_or(1, |blocks| blocks.elements.into())
    }
}

/// The largest magnitude, or a NaN if there is one.
fn peak(values: &[f32; GROUP]) -> f32 {
    f32::from_bits(values.iter().fold(0, |peak, value| value.abs().to_bits().max(peak)))
}

/// Stores a block's scale, and returns the factor from its values to its integers.
fn put_scale(block: &mut [u8], scale: f32) -> f32 {
    block[..2].copy_from_slice(&narrow_half(scale).to_le_bytes());
    if scale == 0.0 { 0.0 } else { 1.0 / scale }
}

/// The first value of the largest magnitude becomes −8, the end of the range that has no opposite.
fn encode_q4_0(values: &[f32; GROUP], block: &mut [u8]) {
    let peak = peak(values);
    let extreme = values.iter().copied().find(|value| peak > 0.0 && value.abs() == peak).unwrap_or(peak);
    let factor = put_scale(block, extreme / -8.0);
    let level = |value: f32| ((value * factor + 8.5) as i32).clamp(0, 15) as u8;
    for (at, byte) in block[2..18].iter_mut().enumerate() {
        *byte = level(values[at]) | (level(values[at + 16]) << 4);
    }
}

fn encode_q8_0(values: &[f32; GROUP], block: &mut [u8]) {
    let factor = put_scale(block, peak(values) / 127.0);
    for (byte, value) in block[2..34].iter_mut().zip(values) {
        let scaled = value * factor;
        // Ties round away from zero. Adding a whole half would also round up the number just below one.
        *byte = (scaled + 0.5f32.next_down().copysign(scaled)) as i32 as u8;
    }
}

/// Fills a block from its values.
pub type Encoder = fn(&[f32; GROUP], &mut [u8]);

/// The encoder of a dtype that can be written.
pub fn encoder(dtype: DType) -> Option<Encoder> {
    match dtype {
        DType::Q4_0 => Some(encode_q4_0),
        DType::Q8_0 => Some(encode_q8_0),
        _ => None,
    }
}
