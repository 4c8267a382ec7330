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

/// Four pixels from the first of these levels.
#[inline(always)]
fn four_pixels<const CHANNELS: usize>(levels: &[f32; 16], scale: F32x4) -> F32x4 {
    let planes = match CHANNELS {
        1 => [F32x4::load(levels).0; 4],
        _ => transpose(from_fn(|pixel| F32x4::load(&levels[pixel * CHANNELS..]).0)),
    };
    // Adding 2²³ rounds a level into the low byte of the float, and leaves the next byte clear. A NaN becomes 0.
    let level = |plane: usize| (F32x4::from(0.0).at_least(F32x4(planes[plane]) * scale).at_most(255.0) + 8_388_608.0).0;
    let alpha = if CHANNELS == 4 { level(3) } else { i32x4_splat(255) };
    let low = v128_or(v128_and(level(0), i32x4_splat(255)), i32x4_shl(level(1), 8));
    F32x4(v128_or(low, v128_or(i32x4_shl(level(2), 16), i32x4_shl(alpha, 24))))
}

/// Fills whole fours of pixels, as far as 16 levels are left, and tells how many bytes that was.
#[inline(never)]
fn fill<const CHANNELS: usize>(bytes: &mut [u8], levels: &[f32], scale: f32) -> usize {
    let count = (bytes.len() / 16).min((levels.len() + 4 * CHANNELS).saturating_sub(16) / (4 * CHANNELS));
    for at in 0..count {
        // SAFETY: `count` leaves 16 levels and 16 bytes at each place.
        unsafe {
            let pixels = four_pixels::<CHANNELS>(&*levels.as_ptr().add(4 * CHANNELS * at).cast(), F32x4::splat(scale));
            bytes.as_mut_ptr().cast::<F32x4>().add(at).write_unaligned(pixels);
        }
    }
    16 * count
}

impl Kernel for Pixels {
    fn run(&self, inputs: &[Operand], results: &[Operand]) -> Result<()> {
        let (channels, scale) = (inputs[0].size(inputs[0].rank() - 1), self.scale as f32);
        let (levels, mut bytes) = (dense::read::<f32>(&inputs[0])?, dense::write::<u8>(&results[0])?);
        let (levels, fill) = (&*levels, [fill::<1>, fill::<3>, fill::<4>][channels / 2]);
        Job::new(0.15 * bytes.len() as f64).rows(&mut bytes, 4, &|first, bytes, _| {
            let done = fill(bytes, &levels[first * channels..], scale);
            for (at, pixel) in (first + done / 4..).zip(bytes[done..].chunks_exact_mut(4)) {
                let (mut padded, mut four) = ([0.0; 16], [0; 16]);
                padded[..channels].copy_from_slice(&levels[at * channels..][..channels]);
                fill(&mut four, &padded, scale);
                pixel.copy_from_slice(&four[..4]);
            }
        });
        Ok(())
    }
}
