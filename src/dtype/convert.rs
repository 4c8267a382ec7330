//! Conversion of contiguous runs from any dtype to any other. Packed dtypes arrive as one byte an element.
//!
//! A run is decoded to a compute type, cast to another, and encoded, so the code grows with the number of dtypes and
//! not with its square.

use std::mem::MaybeUninit;

use half::{bf16, f16};

use super::{DType, Encoding};

/// The most elements that one call converts, and that a [`Block`] holds.
pub const BLOCK: usize = 1024;

/// Stack space for [`BLOCK`] elements of any dtype.
#[repr(align(16))]
pub struct Block(MaybeUninit<[u64; BLOCK]>);

impl Block {
    #[inline(always)]
    pub const fn uninit() -> Self {
        Self(MaybeUninit::uninit())
    }

    #[inline(always)]
    pub fn as_mut_ptr(&mut self) -> *mut u8 {
        self.0.as_mut_ptr().cast()
    }
}

/// A source, a destination that does not overlap it, and an element count.
#[derive(Clone, Copy)]
struct Run(*const u8, *mut u8, usize);

impl Run {
    /// The compiler vectorises this loop where `convert` allows.
    #[inline(always)]
    unsafe fn map<From: Copy, To>(self, convert: impl Fn(From) -> To) {
        #[inline(never)]
        fn each<From: Copy, To>(from: &[From], to: &mut [MaybeUninit<To>], convert: impl Fn(From) -> To) {
            to.iter_mut().zip(from).for_each(|(to, &from)| _ = to.write(convert(from)));
        }
        // SAFETY: the caller of `convert` vouches for both ranges.
        unsafe {
            each(
                std::slice::from_raw_parts(self.0.cast(), self.2),
                std::slice::from_raw_parts_mut(self.1.cast(), self.2),
                convert,
            )
        }
    }
}

/// The compute type that a dtype decodes to and encodes from. Minifloats round once, from float64.
fn carrier(dtype: DType) -> DType {
    if matches!(dtype.encoding(), Encoding::Mini(_)) { DType::F64 } else { dtype.compute() }
}

/// float16 to float32 without a branch, so that the loop vectorises; `half` has no wasm SIMD.
fn widen_half(bits: u16) -> f32 {
    let magnitude = (bits as u32 & 0x7fff) << 13;
    let normal = magnitude + ((127 - 15) << 23);
    let subnormal = (f32::from_bits(normal + (1 << 23)) - f32::from_bits(113 << 23)).to_bits();
    let finite = if magnitude < 1 << 23 { subnormal } else { normal };
    let wide = if magnitude >= 31 << 23 { magnitude | (255 << 23) } else { finite };
    f32::from_bits(wide | ((bits as u32 & 0x8000) << 16))
}

unsafe fn decode(dtype: DType, run: Run) {
    let spare_bits = 32 - dtype.bits().min(32);
    // SAFETY: each arm reads the dtype's width and writes its carrier's.
    unsafe {
        match (dtype.encoding(), dtype.width()) {
            (Encoding::Bool, _) => run.map(|x: u8| (x != 0) as i32),
            (Encoding::Signed, 1) => run.map(|x: u8| ((x as i32) << spare_bits) >> spare_bits),
            (Encoding::Signed, _) => run.map(|x: i16| x as i32),
            (Encoding::Unsigned, 1) => run.map(|x: u8| x as i32),
            (Encoding::Unsigned, 2) => run.map(|x: u16| x as i32),
            (Encoding::Unsigned, _) => run.map(|x: u32| x as i64),
            (Encoding::Float, _) if dtype == DType::F16 => run.map(widen_half),
            (Encoding::Float, _) => run.map(|x: u16| f32::from_bits((x as u32) << 16)),
            (Encoding::Mini(format), _) => run.map(|x: u8| format.decode(x)),
        }
    }
}

unsafe fn encode(dtype: DType, run: Run) {
    let mask = (1 << dtype.bits().min(8)) - 1;
    // SAFETY: each arm reads the carrier's width and writes the dtype's.
    unsafe {
        match (dtype.encoding(), dtype.width()) {
            (Encoding::Float, _) if dtype == DType::F16 => run.map(|x: f32| f16::from_f32(x).to_bits()),
            (Encoding::Float, _) => run.map(|x: f32| bf16::from_f32(x).to_bits()),
            (Encoding::Mini(format), _) => run.map(|x: f64| format.encode(x)),
            (_, 1) => run.map(|x: i32| (x & mask) as u8),
            (_, 2) => run.map(|x: i32| x as u16),
            (_, _) => run.map(|x: i64| x as u32),
        }
    }
}

/// From a compute type to another, or to bool. Integers wrap; floats are cut toward zero and saturate.
unsafe fn cast(from: DType, to: DType, run: Run) {
    macro_rules! from {
        ($from:ty) => {
            match to {
                DType::Bool => run.map(|x: $from| (x != 0 as $from) as u8),
                DType::F32 => run.map(|x: $from| x as f32),
                DType::F64 => run.map(|x: $from| x as f64),
                DType::I32 => run.map(|x: $from| x as i32),
                DType::I64 => run.map(|x: $from| x as i64),
                _ => run.map(|x: $from| if (x as i64) < 0 { x as i64 as u64 } else { x as u64 }),
            }
        };
    }
    // SAFETY: each arm reads `from`'s width and writes `to`'s.
    unsafe {
        match from {
            DType::F32 => from!(f32),
            DType::F64 => from!(f64),
            DType::I32 => from!(i32),
            DType::I64 => from!(i64),
            _ => from!(u64),
        }
    }
}

/// Converts `count` elements, at most [`BLOCK`], between two different dtypes.
///
/// # Safety
/// `source` is readable and `destination` writable for `count` aligned elements, and the two do not overlap.
pub unsafe fn convert(mut source: *const u8, from: DType, destination: *mut u8, to: DType, count: usize) {
    debug_assert!(from != to && count <= BLOCK);
    let (mut first, mut second) = (Block::uninit(), Block::uninit());
    let decoded = carrier(from);
    let to_encode = if to == DType::Bool { to } else { carrier(to) };
    // SAFETY: a stage writes to the destination if it gives `to`, and else to a block of its own.
    unsafe {
        if decoded != from {
            let target = if decoded == to { destination } else { first.as_mut_ptr() };
            decode(from, Run(source, target, count));
            source = target;
        }
        if decoded != to_encode {
            let target = if to_encode == to { destination } else { second.as_mut_ptr() };
            cast(decoded, to_encode, Run(source, target, count));
            source = target;
        }
        if to_encode != to {
            encode(to, Run(source, destination, count));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_float16_widens_as_in_the_half_crate() {
        for bits in 0..=u16::MAX {
            let (ours, theirs) = (widen_half(bits), f16::from_bits(bits).to_f32());
            assert!(ours.to_bits() == theirs.to_bits() || (ours.is_nan() && theirs.is_nan()), "{bits:#x}");
        }
    }
}
