//! Counter-based random numbers: Threefry-2x32 with 20 rounds (Salmon and others, 2011).
//!
//! It needs only 32-bit adds, rotations and xors, so SIMD and a shader give the same stream. Block `i` of a draw is the
//! cipher of `(i, counter)` under the seed, and gives elements `2i` and `2i + 1`, or one element of 64 bits.

use std::f64::consts::TAU;

use super::simd::arch::*;
use super::simd::{F32x4, Vector};
use super::{Kernel, dense};
use crate::dtype::DType;
use crate::error::Result;
use crate::ops::create::{Distribution, Random};
use crate::ops::pointwise::Real;
use crate::tensor::Operand;

/// One draw's key and counter.
#[derive(Clone, Copy)]
struct Stream {
    key: [u32; 2],
    counter: u32,
}

impl Stream {
    /// A counter past 32 bits moves the key, so that the stream does not repeat.
    fn new(seed: u64, counter: u64) -> Self {
        let key = seed ^ (counter >> 32).wrapping_mul(0x9e37_79b9_7f4a_7c15);
        Self { key: [key as u32, (key >> 32) as u32], counter: counter as u32 }
    }

    /// The two words of blocks `first` to `first + 3`.
    #[inline(always)]
    fn blocks(self, first: usize) -> [v128; 2] {
        let keys = [self.key[0], self.key[1], self.key[0] ^ self.key[1] ^ 0x1bd1_1bda];
        let key = |at: usize, extra: u32| i32x4_splat(keys[at % 3].wrapping_add(extra) as i32);
        let mut words = [i32x4_add(key(0, first as u32), i32x4(0, 1, 2, 3)), key(1, self.counter)];
        // A macro, so that every rotation is by a constant.
        macro_rules! rounds {
            ($($injection:literal: $($by:literal)*;)*) => {$(
                $(
                    let sum = i32x4_add(words[0], words[1]);
                    words = [sum, v128_xor(sum, v128_or(i32x4_shl(words[1], $by), u32x4_shr(words[1], 32 - $by)))];
                )*
                words = [i32x4_add(words[0], key($injection, 0)), i32x4_add(words[1], key($injection + 1, $injection))];
            )*};
        }
        rounds! { 1: 13 15 26 6; 2: 17 29 16 24; 3: 13 15 26 6; 4: 17 29 16 24; 5: 13 15 26 6; }
        words
    }

    /// Fills float32 elements, where `shape` turns the two words of four blocks into two vectors.
    #[inline(never)]
    fn fill(self, output: &mut [f32], shape: impl Fn([v128; 2]) -> [F32x4; 2]) {
        for (at, chunk) in output.chunks_mut(8).enumerate() {
            let [even, odd] = shape(self.blocks(4 * at));
            let low = F32x4(i32x4_shuffle::<0, 4, 1, 5>(even.0, odd.0));
            let high = F32x4(i32x4_shuffle::<2, 6, 3, 7>(even.0, odd.0));
            if chunk.len() == 8 {
                low.store(chunk);
                high.store(&mut chunk[4..]);
            } else {
                low.store_partial(chunk);
                high.store_partial(chunk.get_mut(4..).unwrap_or_default());
            }
        }
    }

    /// Each block as 64 bits.
    fn wide(self) -> impl Iterator<Item = u64> {
        (0..).step_by(4).flat_map(move |first| {
            let [low, high] = self.blocks(first).map(|words| F32x4(words).to_array().map(f32::to_bits));
            [0, 1, 2, 3].map(|lane| (u64::from(high[lane]) << 32) | u64::from(low[lane]))
        })
    }
}

/// The top `bits` of each word, as a fraction in [0, 1).
#[inline(always)]
fn fraction(words: v128, bits: u32) -> F32x4 {
    F32x4(f32x4_convert_i32x4(u32x4_shr(words, 32 - bits))) * (1.0 / f64::from(1u32 << bits))
}

/// The Box–Muller transform of two fractions in [0, 1).
#[inline(always)]
fn gaussians<V: Real>(u: V, v: V) -> [V; 2] {
    let (radius, angle) = (((-u + 1.0).ln() * -2.0).sqrt(), v * TAU);
    [radius * angle.cos(), radius * angle.sin()]
}

impl Kernel for Random {
    fn run(&self, inputs: &[Operand], results: &[Operand]) -> Result<()> {
        let stream = Stream::new(dense::read_scalar(&inputs[0])?, dense::read_scalar(&inputs[1])?);
        let mut fractions = stream.wide().map(|bits| (bits >> 11) as f64 / (1u64 << 53) as f64);
        let mut next = || fractions.next().unwrap_or_default();
        match (self.distribution, self.dtype) {
            (Distribution::Bits, _) => {
                dense::write::<u64>(&results[0])?
                    .iter_mut()
                    .zip(stream.wide())
                    .for_each(|(value, bits)| *value = bits >> 1);
            }
            (Distribution::Uniform, DType::F64) => dense::write(&results[0])?.fill_with(next),
            (Distribution::Normal, DType::F64) => {
                for pair in dense::write::<f64>(&results[0])?.chunks_mut(2) {
                    let values = gaussians::<super::simd::F64x2>(next().into(), next().into());
                    pair.iter_mut().zip(values).for_each(|(slot, value)| *slot = value.to_array()[0]);
                }
            }
            (Distribution::Uniform, _) => {
                let bits = self.precision();
                stream.fill(&mut dense::write(&results[0])?, |[a, b]| [fraction(a, bits), fraction(b, bits)]);
            }
            (Distribution::Normal, _) => {
                stream.fill(&mut dense::write(&results[0])?, |[a, b]| gaussians(fraction(a, 24), fraction(b, 24)));
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_cipher_gives_the_published_answers() {
        let block = |key, counter, index: u32| {
            Stream { key, counter }.blocks(index as usize).map(|words| F32x4(words).to_array()[0].to_bits())
        };
        assert_eq!(block([0, 0], 0, 0), [0x6b20_0159, 0x99ba_4efe]);
        assert_eq!(block([0x1319_8a2e, 0x0370_7344], 0x85a3_08d3, 0x243f_6a88), [0xc492_3a9c, 0x483d_f7a0]);
    }
}
