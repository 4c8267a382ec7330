//! The inner loops of each reduction, on bytes that hold dense elements.

use crate::cpu::simd::slices::{self, elements, elements_mut};
use crate::cpu::simd::{F32x4, F64x2, Vector};
use crate::dtype::{DType, Element};
use crate::ops::Pointwise;
use crate::ops::pointwise::{Formula, Integer, formulas};

/// Combines a run, which is not empty, into a total: a float64 or the compute type's integer. Or starts it, if told to.
type FoldRun = fn(run: &[u8], total: &mut [u8], starts: bool);
/// Combines four rows into a row of partial results.
type FoldRows = fn(rows: [&[u8]; 4], partial: &mut [u8]);
/// As [`slices::fold_each`].
type FoldEach = fn(values: &[u8], runs: [usize; 3], totals: &mut [u8]);
/// As [`slices::four_totals`].
type FoldFour = fn(runs: [&[u8]; 4]) -> [f64; 4];

/// A pointwise op that is used to reduce.
pub trait Reducer: Formula {
    const OP: Pointwise;
    const IDENTITY: f64;
}

macro_rules! reducers {
    ($($op:ident $identity:expr),*) => {$(
        impl Reducer for formulas::$op {
            const OP: Pointwise = Pointwise::$op;
            const IDENTITY: f64 = $identity;
        }
    )*};
}
reducers!(Add 0.0, Mul 1.0, Maximum f64::NEG_INFINITY, Minimum f64::INFINITY);

#[derive(Clone, Copy)]
pub struct Folds {
    pub op: Pointwise,
    pub identity: f64,
    /// The dtypes that `run` and the other folds read, and the one in which all combine.
    pub run_reads: DType,
    pub read: DType,
    pub compute: DType,
    pub run: FoldRun,
    pub rows: Option<FoldRows>,
    pub each: Option<FoldEach>,
    pub four: Option<FoldFour>,
}

impl Folds {
    pub fn new<R: Reducer>(input: DType, result: DType) -> Self {
        let compute = result.compute();
        let four = match (R::OP, compute) {
            (Pointwise::Add, DType::F32) => Some(four::<F32x4> as FoldFour),
            (Pointwise::Add, DType::F64) => Some(four::<F64x2> as FoldFour),
            _ => None,
        };
        let (op, identity) = (R::OP, R::IDENTITY);
        let with =
            |run, rows, each| Self { op, identity, run_reads: compute, read: compute, compute, run, rows, each, four };
        match compute {
            DType::F32 => with(run::<R, F32x4>, Some(rows::<R, F32x4>), Some(each::<R, F32x4>)),
            DType::F64 => with(run::<R, F64x2>, Some(rows::<R, F64x2>), Some(each::<R, F64x2>)),
            DType::I64 if R::OP == Pointwise::Add && input.compute() == DType::I32 => {
                let (run_reads, run): (_, FoldRun) = match input {
                    DType::Bool => (input, byte_run::<1>),
                    DType::U8 => (input, byte_run::<255>),
                    _ => (DType::I32, widening_run),
                };
                Self { run_reads, read: DType::I32, ..with(run, Some(integer_rows::<i32>), None) }
            }
            DType::I64 if R::OP == Pointwise::Add => with(integer_run::<R, i64>, Some(integer_rows::<i64>), None),
            DType::I32 => with(integer_run::<R, i32>, None, None),
            DType::I64 => with(integer_run::<R, i64>, None, None),
            _ => with(integer_run::<R, u64>, None, None),
        }
    }
}

#[inline(always)]
fn combine<R: Reducer, V: Vector>(a: V, b: V) -> V {
    R::real([a, b, b, b])
}

fn run<R: Reducer, V: Vector>(run: &[u8], total: &mut [u8], starts: bool) {
    // Whole quarters make more chains of additions than `fold` has.
    if R::OP == Pointwise::Add && run.len().is_multiple_of(1024) {
        let [a, b, c, d] = four::<V>(std::array::from_fn(|at| &run[at * run.len() / 4..][..run.len() / 4]));
        let total = &mut elements_mut::<f64>(total)[0];
        *total = a + b + c + d + if starts { 0.0 } else { *total };
        return;
    }
    let lanes = slices::fold([elements(run)], V::from(R::IDENTITY), |[x]| x, combine::<R, V>).to_array();
    let total = &mut elements_mut::<f64>(total)[0];
    let before = F64x2::from(if starts { R::IDENTITY } else { *total });
    *total = lanes.as_ref().iter().fold(before, |a, &lane| combine::<R, _>(a, F64x2::splat(lane.into()))).to_array()[0];
}

fn rows<R: Reducer, V: Vector>([a, b, c, d]: [&[u8]; 4], partial: &mut [u8]) {
    let (rows, combine) = ([elements(a), elements(b), elements(c), elements(d)], combine::<R, V>);
    slices::update(elements_mut(partial), rows, |old, [a, b, c, d]| {
        combine(old, combine(combine(a, b), combine(c, d)))
    });
}

fn each<R: Reducer, V: Vector>(values: &[u8], runs: [usize; 3], totals: &mut [u8]) {
    slices::fold_each(elements(values), runs, elements_mut(totals), V::from(R::IDENTITY), combine::<R, V>);
}

fn four<V: Vector>([a, b, c, d]: [&[u8]; 4]) -> [f64; 4] {
    slices::four_totals::<V>([elements(a), elements(b), elements(c), elements(d)])
}

fn integer_run<R: Reducer, I: Integer + Element>(run: &[u8], total: &mut [u8], starts: bool) {
    let (run, total) = (elements::<I>(run), &mut elements_mut::<I>(total)[0]);
    let (first, rest) = if starts { (run[0], &run[1..]) } else { (*total, run) };
    let combine = |a, b| R::int([a, b, b, b]);
    // The compiler has no vector loop for a 64-bit extremum, in which each step would wait for the last.
    let in_fours = size_of::<I>() == 8 && matches!(R::OP, Pointwise::Maximum | Pointwise::Minimum);
    let (fours, rest) = if in_fours { rest.as_chunks() } else { (&[][..], rest) };
    let first = fours.iter().fold(first, |all, &[a, b, c, d]| combine(all, combine(combine(a, b), combine(c, d))));
    *total = rest.iter().fold(first, |a, &b| combine(a, b));
}

/// Sums at most 2¹⁶ int32s in int32 lanes. Their high halves cannot overflow, and tell how often the plain sum wrapped.
fn widening_run(run: &[u8], total: &mut [u8], starts: bool) {
    let add = |(wrapped, high): (i32, i32), &x: &i32| (wrapped.wrapping_add(x), high.wrapping_add(x >> 16));
    let (wrapped, high) = elements(run).iter().fold((0, 0), add);
    add_to_total((i64::from(high) << 16) + i64::from(wrapped.wrapping_sub(high << 16) as u32), total, starts);
}

/// Sums bytes in 16-bit lanes, each counted as at most `MOST`.
fn byte_run<const MOST: u8>(run: &[u8], total: &mut [u8], starts: bool) {
    let sum = |bytes: &[u8]| bytes.iter().map(|&byte| u16::from(byte.min(MOST))).sum::<u16>();
    add_to_total(run.chunks(256).map(|bytes| i64::from(sum(bytes))).sum(), total, starts);
}

fn add_to_total(sum: i64, total: &mut [u8], starts: bool) {
    let total = &mut elements_mut::<i64>(total)[0];
    *total = if starts { sum } else { total.wrapping_add(sum) };
}

fn integer_rows<I: Element + Into<i64>>(rows: [&[u8]; 4], partial: &mut [u8]) {
    let partial = elements_mut::<i64>(partial);
    let [a, b, c, d] = std::array::from_fn(|row| elements::<I>(rows[row]).iter().map(|&x| x.into()));
    for ((((total, a), b), c), d) in partial.iter_mut().zip(a).zip(b).zip(c).zip(d) {
        *total = total.wrapping_add(a).wrapping_add(b).wrapping_add(c).wrapping_add(d);
    }
}
