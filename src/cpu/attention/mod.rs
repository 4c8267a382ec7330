//! Attention and its gradient, with keys and values read where they lie.
//!
//! Eight queries share the lanes of two vectors and meet the keys a block at a time, so the softmax needs no sum across
//! lanes and the scores stay in L1. A query on its own, as in decoding, spreads its elements over the lanes instead.

mod backward;
mod dropout;
mod forward;
mod rotary;
#[allow(unsafe_code)]
mod tiles;

use std::array::from_fn;
use std::f64::consts::{LN_2, LOG2_E};
use std::ops::Range;

pub use tiles::heat;
use tiles::{LANES, Lanes, Plane, each, multiply, rows_from};

use super::parallel::Scratch;
use super::simd::arch::i32x4_shl;
use super::simd::{F32x4, Vector, transpose};
use super::{copy_as, dense};
use crate::dtype::DType;
use crate::error::Result;
use crate::layout::numel;
use crate::ops::attention::Dropout;
use crate::ops::matmul::batch_dims;
use crate::ops::pointwise::Real;
use crate::tensor::{Operand, Tensor};

/// The keys in a block.
const KEYS: usize = 128;

/// A copy of an operand whose rows are not dense.
fn staged(operand: &Operand) -> Result<Option<Tensor>> {
    (operand.strides().last() != Some(&1)).then(|| copy_as(operand, DType::F32)).transpose()
}

/// The matrices of an operand, in a form that threads can share.
#[derive(Clone, Copy)]
struct Heads<'a> {
    data: &'a [f32],
    offset: isize,
    shape: &'a [usize],
    strides: &'a [isize],
}

impl<'a> Heads<'a> {
    fn new(operand: &Operand<'a>) -> Self {
        let offset = operand.offset() as isize;
        Self { data: dense::storage(operand), offset, shape: operand.shape(), strides: operand.strides() }
    }

    /// The matrix, broadcast to `shape`, for a row-major index into `batch`. Along a shorter dim, neighbouring indices share one.
    #[inline(never)]
    fn plane(&self, batch: &[usize], mut index: usize, shape: [usize; 2]) -> Plane<'a> {
        let mut dims = self.shape.iter().zip(self.strides).rev();
        let mut stride = || dims.next().map_or(0, |(&size, &stride)| if size == 1 { 0 } else { stride });
        let (across, down, mut offset) = (stride(), stride(), self.offset);
        for ((size, stride), whole) in dims.zip(batch.iter().rev()) {
            offset += (index % whole / (whole / size)) as isize * stride;
            index /= whole;
        }
        Plane::new(self.data, offset as usize, shape, [down, across])
    }
}

/// What the two directions share.
struct Problem<'a> {
    operands: [Heads<'a>; 3],
    masks: [Option<Heads<'a>>; 2],
    /// The seeds are int32, of which only the bits are used.
    seeds: Option<Heads<'a>>,
    dropout: Dropout,
    batch: &'a [usize],
    queries: usize,
    keys: usize,
    /// The last size of the query and the key, and that of the value.
    width: usize,
    value_width: usize,
    scale: f32,
    /// Query `i` sees the keys up to `i + reach`.
    reach: i64,
}

/// The matrices of one of the query's heads.
struct Head<'a> {
    query: Plane<'a>,
    key: Plane<'a>,
    value: Plane<'a>,
    masks: [Option<Plane<'a>>; 2],
    seeds: Option<Plane<'a>>,
}

/// Calls `solve` for a query, a key and a value that have passed the rule. `optional` has the masks and the seeds.
fn with_problem(
    inputs: &[Operand],
    optional: &[Operand],
    (scale, causal, dropout): (f64, Option<isize>, f64),
    solve: &dyn Fn(&Problem) -> Result<()>,
) -> Result<()> {
    let copies = [staged(&inputs[0])?, staged(&inputs[1])?, staged(&inputs[2])?];
    let (shape, rank) = (inputs[0].shape(), inputs[0].rank());
    solve(&Problem {
        operands: from_fn(|at| Heads::new(&copies[at].as_ref().map_or(inputs[at], Tensor::operand))),
        masks: from_fn(|at| optional[at].if_present().map(Heads::new)),
        seeds: optional[2].if_present().map(|seeds| Heads::new(&seeds.reinterpreted(DType::F32))),
        dropout: Dropout::new(dropout),
        batch: batch_dims(shape),
        queries: shape[rank - 2],
        keys: inputs[1].size(rank - 2),
        width: shape[rank - 1],
        value_width: inputs[2].size(rank - 1),
        scale: scale as f32,
        reach: causal.map_or(i32::MAX.into(), |offset| offset as i64),
    })
}

impl Problem<'_> {
    fn head(&self, index: usize) -> Head<'_> {
        let shapes = [[self.queries, self.width], [self.keys, self.width], [self.keys, self.value_width]];
        let [query, key, value] = from_fn(|at| self.operands[at].plane(self.batch, index, shapes[at]));
        let masks = self.masks.map(|mask| mask.map(|mask| mask.plane(self.batch, index, [self.queries, self.keys])));
        Head {
            query,
            key,
            value,
            masks,
            seeds: self.seeds.map(|seeds| seeds.plane(self.batch, index, [self.queries, 1])),
        }
    }

    /// How many keys a query sees, but for the mask.
    fn visible(&self, query: usize) -> usize {
        (query as i64 + self.reach + 1).clamp(0, self.keys as i64) as usize
    }

    /// A guess at the forward pass's time on one thread.
    fn nanos(&self) -> f64 {
        let pairs = (numel(self.batch) * self.queries) as f64 * self.visible(self.queries / 2) as f64;
        pairs * (self.width + self.value_width + 32) as f64 * if self.queries < LANES { 0.12 } else { 0.06 }
    }

    /// The scores of the keys from `first` on against packed `queries`, with −∞ for those that are hidden.
    #[inline(never)]
    fn score(&self, scores: &mut [Lanes], head: &Head, packed: &[Lanes], queries: &Range<usize>, first: usize) {
        multiply(scores, rows_from(head.key, first), packed, None);
        for &mask in head.masks.iter().flatten() {
            for (key, scores) in (first..).zip(scores.iter_mut()) {
                let bias = if mask.row_stride() == 0 { [mask.get(0, key); LANES] } else { column(mask, queries, key) };
                *scores = each([scores, &bias], |[score, bias]| score + bias);
            }
        }
        let seen_by_all = self.visible(queries.start).saturating_sub(first);
        for (key, scores) in (first as i64..).zip(scores.iter_mut()).skip(seen_by_all) {
            let hidden = (key - self.reach - queries.start as i64) as f64;
            *scores =
                each([scores, &from_fn(|lane| lane as f32)], |[x, lane]| lane.lt(hidden).select(f64::NEG_INFINITY, x));
        }
    }
}

/// One number of each of some rows. Spare lanes repeat the last.
#[inline(never)]
fn column(plane: Plane, rows: &Range<usize>, at: usize) -> Lanes {
    from_fn(|lane| plane.get((rows.end - 1).min(rows.start + lane), at))
}

/// Transposes some dense rows into lanes, times a factor. Spare lanes repeat the last row.
#[inline(never)]
fn pack(packed: &mut [Lanes], plane: Plane, rows: &Range<usize>, factor: f32) {
    let length = packed.len();
    let (fours, rest) = packed.as_chunks_mut::<4>();
    for half in [0, 4] {
        let rows: [_; 4] = from_fn(|lane| plane.row((rows.end - 1).min(rows.start + half + lane)));
        for (at, four) in fours.iter_mut().enumerate() {
            let columns = transpose(from_fn(|lane| F32x4::load(&rows[lane][4 * at..]).0));
            four.iter_mut().zip(columns).for_each(|(to, x)| (F32x4(x) * F32x4::splat(factor)).store(&mut to[half..]));
        }
    }
    for (lanes, at) in rest.iter_mut().zip(length / 4 * 4..) {
        *lanes = column(plane, rows, at).map(|x| x * factor);
    }
}

/// The inverse of [`pack`], with a factor for each row.
#[inline(never)]
fn unpack(rows: &mut [f32], packed: &[Lanes], factors: &Lanes) {
    let (length, mut done) = (packed.len(), 0);
    if rows.len() == LANES * length {
        for four in packed.as_chunks::<4>().0 {
            for half in [0, 4] {
                let factors = F32x4::load(&factors[half..]);
                let parts = transpose(from_fn(|at| (F32x4::load(&four[at][half..]) * factors).0));
                (0..4).for_each(|lane| F32x4(parts[lane]).store(&mut rows[(half + lane) * length + done..]));
            }
            done += 4;
        }
    }
    for ((lane, factor), row) in factors.iter().enumerate().zip(rows.chunks_exact_mut(length)) {
        row[done..].iter_mut().zip(&packed[done..]).for_each(|(to, lanes)| *to = lanes[lane] * factor);
    }
}

fn take_lanes<'a>(scratch: &mut Scratch<'a>, count: usize) -> &'a mut [Lanes] {
    scratch.take::<f32>(count * LANES).as_chunks_mut().0
}

/// The exponential of a number that is not positive, in half the steps of the general one. It is within 3 ulp near 0,
/// where weights count, within 1e-5 of itself further down, and 0 from −88 on.
#[inline(always)]
fn weight(x: F32x4) -> F32x4 {
    // Adding this leaves a whole number in the low bits of the mantissa, with the bias of an exponent.
    const ROUNDER: f64 = 12_582_912.0 + 127.0;
    let x = x.at_least(-88.0);
    let shifted = x.mul_add(F32x4::from(LOG2_E), F32x4::from(ROUNDER));
    let rest = (shifted - ROUNDER).mul_add(F32x4::from(-LN_2), x);
    let mut mantissa = F32x4::from(0.001_381_456);
    for coefficient in [0.008_368_735, 0.041_668_39, 0.166_665_21, 0.499_999_94, 1.0, 1.0] {
        mantissa = mantissa.mul_add(rest, F32x4::from(coefficient));
    }
    mantissa * F32x4(i32x4_shl(shifted.0, 23))
}

/// What to take off scores whose largest is `top`, so that a query that sees nothing gets weights of 0.
#[inline(always)]
fn shift(top: F32x4) -> F32x4 {
    top.eq(f64::NEG_INFINITY).select(0.0, top)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_weight_holds_its_bounds() {
        let ours = |x: f32| f64::from(weight(F32x4::splat(x)).to_array()[0]);
        for x in (0..87_000).map(|step| step as f32 / -1000.0) {
            let bound = if x > -1.0 { 3.0 * f64::from(f32::EPSILON) } else { 1e-5 };
            assert!((ours(x) / libm::exp(x.into()) - 1.0).abs() <= bound, "{x}");
        }
        assert!(ours(0.0) == 1.0 && ours(-88.0) == 0.0 && ours(f32::NEG_INFINITY) == 0.0 && ours(f32::NAN).is_nan());
    }
}
