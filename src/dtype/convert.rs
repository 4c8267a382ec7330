//! Conversion of contiguous runs from any dtype to any other. Packed dtypes arrive as one byte an element.
//!
//! A run is decoded to a compute type, cast to another, and encoded, so the code grows with the number of dtypes and
//! not with its square.

#[cfg(target_arch = "wasm32")]
use std::arch::wasm32::v128;
use std::mem::MaybeUninit;

use super::halves::{narrow_bfloat, narrow_half, widen_bfloat, widen_half};
use super::minifloat::{decode_power_of_two, encode_power_of_two};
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

#[cfg(target_arch = "wasm32")]
impl Run {
    /// As [`Run::map`], with `step` doing to `I` vectors at a time what `_each` would to their elements.
    #[inline(always)]
    unsafe fn map_vectors<From, To, const I: usize, const O: usize>(
        self,
        _each: impl Fn(From) -> To,
        step: impl Fn([v128; I]) -> [v128; O] + Copy,
    ) {
        #[inline(never)]
        unsafe fn steps<const I: usize, const O: usize>(run: Run, step: impl Fn([v128; I]) -> [v128; O]) {
            let (from, to) = (run.0.cast::<[v128; I]>(), run.1.cast::<[v128; O]>());
            // SAFETY: this run counts whole steps.
            (0..run.2).for_each(|at| unsafe { to.add(at).write_unaligned(step(from.add(at).read_unaligned())) });
        }
        let group = const { 16 * I / size_of::<From>() };
        const { assert!(I * size_of::<To>() == O * size_of::<From>() && I <= 8 && O <= 8) };
        // SAFETY: a step takes a group of elements to as many, in at most 8 vectors.
        unsafe { self.in_groups(group, [size_of::<From>(), size_of::<To>()], &|run| steps(run, step)) }
    }

    /// Gives `steps` runs that count groups of elements. The last group overlaps the one before, or is padded.
    #[inline(never)]
    unsafe fn in_groups(self, group: usize, widths: [usize; 2], steps: &dyn Fn(Run)) {
        let Self(from, to, count) = self;
        if count >= group {
            steps(Self(from, to, count / group));
            if !count.is_multiple_of(group) {
                let [skipped_from, skipped_to] = widths.map(|width| (count - group) * width);
                steps(Self(from.wrapping_add(skipped_from), to.wrapping_add(skipped_to), 1));
            }
            return;
        }
        let mut padded = [[0u128; 8]; 2];
        let [source, result] = padded.each_mut().map(|vectors| vectors.as_mut_ptr().cast::<u8>());
        // SAFETY: the run's elements are fewer than a group, which each buffer holds.
        unsafe {
            source.copy_from_nonoverlapping(from, count * widths[0]);
            steps(Self(source, result, 1));
            to.copy_from_nonoverlapping(result, count * widths[1]);
        }
    }
}

/// Maps a run with a scalar function, or in wasm with its equal from `vectors`.
macro_rules! map {
    ($run:expr, $scalar:expr, $vector:ident) => {{
        #[cfg(target_arch = "wasm32")]
        $run.map_vectors($scalar, super::vectors::$vector);
        #[cfg(not(target_arch = "wasm32"))]
        $run.map($scalar);
    }};
}

unsafe fn decode(dtype: DType, run: Run) {
    let spare_bits = 32 - dtype.bits().min(32);
    // SAFETY: each arm reads the dtype's width and writes its compute type's.
    unsafe {
        match (dtype.encoding(), dtype.width()) {
            (Encoding::Bool, _) => map!(run, |x: u8| (x != 0) as i32, widen_bools),
            (Encoding::Signed, 1) => run.map(|x: u8| ((x as i32) << spare_bits) >> spare_bits),
            (Encoding::Signed, _) => run.map(|x: i16| x as i32),
            (Encoding::Unsigned, 1) => map!(run, |x: u8| x as i32, widen_bytes),
            (Encoding::Unsigned, 2) => run.map(|x: u16| x as i32),
            (Encoding::Unsigned, _) => run.map(|x: u32| x as i64),
            (Encoding::Float, _) if dtype == DType::F16 => map!(run, widen_half, widen_halves),
            (Encoding::Float, _) => map!(run, widen_bfloat, widen_bfloats),
            _ if dtype == DType::F8E8M0Fnu => run.map(decode_power_of_two),
            (Encoding::Mini(format), _) => run.map(format.decoder()),
            (Encoding::Blocks(_), _) => unreachable!(),
        }
    }
}

/// As in `ml_dtypes`, a float that a packed integer cannot hold gives 0, where another integer wraps.
unsafe fn encode(dtype: DType, was_float: bool, run: Run) {
    let mask = (1 << dtype.bits().min(8)) - 1;
    let least = if dtype.encoding() == Encoding::Signed { !(mask >> 1) } else { 0 };
    // SAFETY: each arm reads the compute type's width and writes the dtype's.
    unsafe {
        match (dtype.encoding(), dtype.width()) {
            (Encoding::Float, _) if dtype == DType::F16 => map!(run, narrow_half, narrow_halves),
            (Encoding::Float, _) => map!(run, narrow_bfloat, narrow_bfloats),
            _ if dtype == DType::F8E8M0Fnu => run.map(encode_power_of_two),
            (Encoding::Mini(format), _) => run.map(format.encoder()),
            _ if was_float && dtype.is_packed() => {
                run.map(|x: i32| if (least..=least + mask).contains(&x) { (x & mask) as u8 } else { 0 })
            }
            _ if dtype.is_packed() => run.map(|x: i32| (x & mask) as u8),
            (_, 1) => map!(run, |x: i32| x as u8, narrow_bytes),
            (_, 2) => run.map(|x: i32| x as u16),
            (_, _) => run.map(|x: i64| x as u32),
        }
    }
}

/// From a compute type to another, or to bool. Integers wrap; floats are cut toward zero and saturate.
unsafe fn cast(from: DType, to: DType, run: Run) {
    use DType::{Bool, F32, F64, I32, I64, U64};
    let unsigned = |x: f64| if x < 0.0 { x as i64 as u64 } else { x as u64 };
    // SAFETY: each arm reads `from`'s width and writes `to`'s.
    unsafe {
        match (from, to) {
            (F32, Bool) => map!(run, |x: f32| (x != 0.0) as u8, floats_to_bools),
            (F32, F64) => run.map(|x: f32| x as f64),
            (F32, I32) => run.map(|x: f32| x as i32),
            (F32, I64) => run.map(|x: f32| x as i64),
            (F32, _) => run.map(|x: f32| unsigned(x.into())),
            (F64, Bool) => map!(run, |x: f64| (x != 0.0) as u8, doubles_to_bools),
            (F64, F32) => map!(run, |x: f64| x as f32, narrow_doubles),
            (F64, I32) => map!(run, |x: f64| x as i32, doubles_to_ints),
            (F64, I64) => run.map(|x: f64| x as i64),
            (F64, _) => run.map(unsigned),
            (I32, Bool) => map!(run, |x: i32| (x != 0) as u8, ints_to_bools),
            (I32, F32) => run.map(|x: i32| x as f32),
            (I32, F64) => run.map(|x: i32| x as f64),
            (I32, _) => map!(run, |x: i32| x as i64, widen_ints),
            (I64, F32) => run.map(|x: i64| x as f32),
            (I64, F64) => run.map(|x: i64| x as f64),
            (U64, F32) => run.map(|x: u64| x as f32),
            (U64, F64) => run.map(|x: u64| x as f64),
            (_, Bool) => map!(run, |x: u64| (x != 0) as u8, longs_to_bools),
            (_, I32) => map!(run, |x: u64| x as i32, narrow_longs),
            (_, _) => run.map(|x: u64| x),
        }
    }
}

/// Rounds to odd: an inexact result gets its last bit set, so that rounding it again to a narrower float gives what
/// rounding the original would.
fn round_to_odd(value: f64) -> f32 {
    let nearest = value as f32;
    let (rounded, exact) = ((nearest as f64).abs(), value.abs());
    let (above, below) = (rounded > exact, rounded < exact);
    f32::from_bits((nearest.to_bits() - above as u32) | (above | below) as u32)
}

/// From a compute type to float32, on the way to a narrower float.
unsafe fn cast_to_odd(from: DType, run: Run) {
    // Past 2⁵³, the bits that float64 would lose are folded into the lowest that it keeps.
    let folded = |bits: u64| (bits | ((bits & 0x7ff) + 0x7ff)) & !0x7ff;
    let signed = |x: i64| if x.unsigned_abs() >> 53 == 0 { x } else { folded(x as u64) as i64 };
    // SAFETY: each arm reads `from`'s width and writes float32.
    unsafe {
        match from {
            DType::F64 => run.map(round_to_odd),
            DType::I32 => run.map(|x: i32| round_to_odd(x as f64)),
            DType::I64 => run.map(|x: i64| round_to_odd(signed(x) as f64)),
            _ => run.map(|x: u64| round_to_odd(if x >> 53 == 0 { x } else { folded(x) } as f64)),
        }
    }
}

/// Whether a conversion has one stage, which needs no block and so takes any number of elements.
pub fn is_direct(from: DType, to: DType) -> bool {
    let casts = from == from.compute() && (to == to.compute() || to == DType::Bool);
    let recodes = (from.compute() == to || from == to.compute()) && !from.is_packed() && !to.is_packed();
    from != to && (casts || recodes)
}

/// Converts `count` elements, at most [`BLOCK`] unless [`is_direct`], between two different dtypes.
///
/// # Safety
/// `source` is readable and `destination` writable for `count` aligned elements, and the two do not overlap.
pub unsafe fn convert(mut source: *const u8, from: DType, destination: *mut u8, to: DType, count: usize) {
    debug_assert!(from != to && (count <= BLOCK || is_direct(from, to)));
    let (mut first, mut second) = (Block::uninit(), Block::uninit());
    let decoded = from.compute();
    let to_encode = if to == DType::Bool { to } else { to.compute() };
    // SAFETY: a stage writes to the destination if it gives `to`, and else to a block of its own.
    unsafe {
        if decoded != from {
            let target = if decoded == to { destination } else { first.as_mut_ptr() };
            decode(from, Run(source, target, count));
            source = target;
        }
        if decoded != to_encode {
            let target = if to_encode == to { destination } else { second.as_mut_ptr() };
            if to.is_float() && to_encode != to {
                cast_to_odd(decoded, Run(source, target, count));
            } else {
                cast(decoded, to_encode, Run(source, target, count));
            }
            source = target;
        }
        if to_encode != to {
            encode(to, from.is_float(), Run(source, destination, count));
        }
    }
}
