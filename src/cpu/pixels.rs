//! An image's levels as the bytes that a canvas takes, in one pass.

use std::array::from_fn;

use super::parallel::Job;
use super::simd::arch::{i32x4_shl, i32x4_splat, v128_and, v128_or};
use super::simd::{F32x4, Vector, transpose};
use super::{Kernel, dense};
use crate::error::Result;
use crate::ops::copy::Pixels;
use crate::ops::pointwise::Real;
use crate::tensor::Operand;

/// Four pixels from the levels that start at `levels`, which run on for at least 16.
#[inline(always)]
fn four_pixels(levels: &[f32], channels: usize, scale: F32x4) -> F32x4 {
    let levels = &levels[..16];
    let planes = match channels {
        1 => [F32x4::load(levels).0; 4],
        _ => transpose(from_fn(|pixel| F32x4::load(&levels[pixel * channels.min(4)..]).0)),
    };
    // Adding 2²³ rounds a level into the low bits of the float. A NaN becomes 0.
    let byte = |plane: usize| {
        let level = F32x4(planes[plane]) * scale;
        let clamped = level.gt(0.0).select(level.at_most(255.0), 0.0);
        v128_and((clamped + 8_388_608.0).0, i32x4_splat(255))
    };
    let alpha = if channels == 4 { byte(3) } else { i32x4_splat(255) };
    let high = v128_or(i32x4_shl(byte(2), 16), i32x4_shl(alpha, 24));
    F32x4(v128_or(v128_or(byte(0), i32x4_shl(byte(1), 8)), high))
}

impl Kernel for Pixels {
    fn run(&self, inputs: &[Operand], results: &[Operand]) -> Result<()> {
        let (channels, scale) = (inputs[0].size(inputs[0].rank() - 1), F32x4::from(self.scale));
        let (levels, mut bytes) = (dense::read::<f32>(&inputs[0])?, dense::write::<u8>(&results[0])?);
        let levels = &*levels;
        Job::new(0.25 * bytes.len() as f64).rows(&mut bytes, 4, &|first, bytes, _| {
            for (at, bytes) in bytes.chunks_mut(16).enumerate() {
                let (mut rest, mut padded) = (&levels[(first + 4 * at) * channels..], None);
                if rest.len() < 16 {
                    rest = padded.insert(from_fn::<_, 16, _>(|at| rest.get(at).copied().unwrap_or(0.0)));
                }
                let packed = four_pixels(rest, channels, scale).to_array().map(f32::to_le_bytes);
                match bytes.first_chunk_mut::<16>() {
                    Some(whole) => whole.copy_from_slice(packed.as_flattened()),
                    None => bytes.copy_from_slice(&packed.as_flattened()[..bytes.len()]),
                }
            }
        });
        Ok(())
    }
}
