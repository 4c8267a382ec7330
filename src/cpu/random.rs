//! Counter-based random numbers: Threefry-2x32 with 20 rounds (Salmon and others, 2011).
//!
//! It needs only 32-bit adds, rotations and xors, so SIMD and a shader give the same stream. Block `i` of a draw is the
//! cipher of `(i, counter)` under the seed, and gives elements `2i` and `2i + 1`, or one element of 64 bits.

use std::array::from_fn;
use std::f64::consts::TAU;

use super::parallel::{Job, no_rows};
use super::simd::arch::*;
use super::simd::{F32x4, F64x2, Vector};
use super::{Kernel, dense};
use crate::dtype::{DType, Element};
use crate::error::Result;
use crate::ops::create::{Distribution, Random};
use crate::ops::pointwise::Real;
use crate::tensor::Operand;

/// The vectors of blocks that are enciphered side by side. One's rounds wait for each other, and leave the processor idle.
const STREAMS: usize = 4;
/// The blocks that are enciphered at a time.
const BATCH: usize = 4 * STREAMS;

/// The two words of each four blocks of a batch.
type Words = [[v128; 2]; STREAMS];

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

    /// The batch that starts with block `first`.
    #[inline(never)]
    fn blocks(self, first: usize) -> Words {
        let keys = [self.key[0], self.key[1], self.key[0] ^ self.key[1] ^ 0x1bd1_1bda];
        let key = |at: u32, extra: u32| i32x4_splat(keys[at as usize % 3].wrapping_add(extra) as i32);
        let places = |stream| i32x4_add(key(0, first.wrapping_add(4 * stream) as u32), i32x4(0, 1, 2, 3));
        let mut words: Words = from_fn(|stream| [places(stream), key(1, self.counter)]);
        // A macro, so that every rotation is by a constant.
        macro_rules! rounds {
            ($injection:expr, $($by:literal)*) => {
                $(for [a, b] in &mut words {
                    *a = i32x4_add(*a, *b);
                    *b = v128_xor(*a, v128_or(i32x4_shl(*b, $by), u32x4_shr(*b, 32 - $by)));
                })*
                for [a, b] in &mut words {
                    (*a, *b) = (i32x4_add(*a, key($injection, 0)), i32x4_add(*b, key($injection + 1, $injection)));
                }
            };
        }
        // The count is hidden, or the compiler would write out all five.
        for injection in 1..=std::hint::black_box(5) {
            if injection % 2 == 1 {
                rounds!(injection, 13 15 26 6);
            } else {
                rounds!(injection, 17 29 16 24);
            }
        }
        words
    }

    /// Fills a result, where `shape` turns a batch into its `N` elements in about `nanos` each.
    #[inline(always)]
    fn fill<T: Element, const N: usize>(
        self,
        result: &Operand,
        nanos: f64,
        shape: impl Fn(&Words, &mut [T; N]) + Sync,
    ) -> Result<()> {
        let mut output = dense::write::<T>(result)?;
        let (job, count) = (Job::new(nanos * output.len() as f64), output.len().div_ceil(N));
        job.zip([count, 1], ((&mut *output, N), no_rows(), no_rows()), |batches, (output, ..), _| {
            let mut last = [T::default(); N];
            for (batch, chunk) in batches.zip(output.chunks_mut(N)) {
                shape(&self.blocks(BATCH * batch), chunk.first_chunk_mut().unwrap_or(&mut last));
                if chunk.len() < N {
                    chunk.copy_from_slice(&last[..chunk.len()]);
                }
            }
        });
        Ok(())
    }
}

/// Lanes of two vectors in turn.
#[inline(always)]
fn zip([even, odd]: [v128; 2]) -> [v128; 2] {
    [i32x4_shuffle::<0, 4, 1, 5>(even, odd), i32x4_shuffle::<2, 6, 3, 7>(even, odd)]
}

/// Float32 elements, where `shape` turns the two words of four blocks into two vectors.
#[inline(always)]
fn floats(words: &Words, output: &mut [f32; 2 * BATCH], shape: impl Fn([v128; 2]) -> [F32x4; 2]) {
    for (&words, output) in words.iter().zip(output.as_chunks_mut::<8>().0) {
        let [even, odd] = shape(words);
        let [low, high] = zip([even.0, odd.0]);
        F32x4(low).store(output);
        F32x4(high).store(&mut output[4..]);
    }
}

/// Each block as 64 bits, less the lowest `dropped`.
#[inline(never)]
fn longs(words: &Words, output: &mut [u64; BATCH], dropped: u32) {
    for (&words, output) in words.iter().zip(output.as_chunks_mut::<4>().0) {
        let [[a, b], [c, d]] = zip(words).map(|pair| F64x2(u64x2_shr(pair, dropped)).to_array());
        *output = [a.to_bits(), b.to_bits(), c.to_bits(), d.to_bits()];
    }
}

/// Float64 elements. For normal ones, each two blocks give a pair.
fn doubles(words: &Words, output: &mut [f64; BATCH], normal: bool) {
    let mut bits = [0; BATCH];
    longs(words, &mut bits, 11);
    for (bits, output) in bits.as_chunks::<4>().0.iter().zip(output.as_chunks_mut::<4>().0) {
        *output = from_fn(|at| bits[at] as i64 as f64 / (1u64 << 53) as f64);
        if normal {
            let [u, v] = from_fn(|side| F64x2::from_array([output[side], output[side + 2]]));
            let [[a, c], [b, d]] = gaussians(u, v).map(F64x2::to_array);
            *output = [a, b, c, d];
        }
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
        let (normal, bits, result) = (self.distribution == Distribution::Normal, self.precision(), &results[0]);
        if self.distribution == Distribution::Bits {
            stream.fill(result, 2.5, |words, output| longs(words, output, 1))
        } else if self.dtype == DType::F64 {
            stream.fill(result, 4.0, |words, output| doubles(words, output, normal))
        } else {
            stream.fill(result, if normal { 4.0 } else { 1.3 }, |words, output| match normal {
                true => floats(words, output, |[a, b]| gaussians(fraction(a, 24), fraction(b, 24))),
                false => floats(words, output, |[a, b]| [fraction(a, bits), fraction(b, bits)]),
            })
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_cipher_gives_the_published_answers() {
        let block = |key, counter, index: u32| {
            Stream { key, counter }.blocks(index as usize)[0].map(|words| F32x4(words).to_array()[0].to_bits())
        };
        assert_eq!(block([0, 0], 0, 0), [0x6b20_0159, 0x99ba_4efe]);
        assert_eq!(block([0x1319_8a2e, 0x0370_7344], 0x85a3_08d3, 0x243f_6a88), [0xc492_3a9c, 0x483d_f7a0]);
    }
}
