//! Sums, products and extrema over any dims of any layout.
//!
//! Floats are combined in their own type only a few at a time, and those partial results in float64, so the error of a
//! sum does not grow with its length.

use super::Kernel;
use super::copy::fill;
use super::grid::{self, Grid};
use super::pointwise::Loop;
use super::simd::{F32x4, F64x2, Float, Vector, slices};
use crate::dtype::DType;
use crate::dtype::convert::{BLOCK, Block};
use crate::error::Result;
use crate::layout::walk::{Axes, Axis};
use crate::layout::{Layout, Shape, dim_mask};
use crate::ops::Pointwise;
use crate::ops::pointwise::{Formula, Integer, formulas};
use crate::ops::reduce::{Amax, Amin, Mean, Prod, Sum};
use crate::tensor::Operand;

/// Rows combined in the compute type before their total moves to the wide one.
const ROWS_A_PARTIAL: usize = 64;

/// Combines a dense run, which is not empty, into a total of the wide type; or starts the total, if told to.
type Fold = unsafe fn(run: *const u8, count: usize, total: *mut u8, starts: bool);

/// Combines four dense rows of floats, `step` elements apart, into a row of partial results.
type FoldRows = unsafe fn(first: *const u8, step: isize, width: usize, partial: *mut u8);

/// A pointwise op that is used to reduce.
trait Reducer: Formula {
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

unsafe fn fold_floats<R: Reducer, V: Vector>(run: *const u8, count: usize, total: *mut u8, starts: bool) {
    // SAFETY: the caller vouches for the run and the total.
    let (run, total) = unsafe { (std::slice::from_raw_parts(run.cast::<V::Lane>(), count), total.cast::<f64>()) };
    let lanes = slices::fold([run], V::from(R::IDENTITY), |[x]| x, |a, b| R::real([a, b, b, b])).to_array();
    // SAFETY: a total that does not start here was written before.
    let before = F64x2::from(if starts { R::IDENTITY } else { unsafe { total.read() } });
    let combine = |a: F64x2, &lane: &V::Lane| R::real([a, F64x2::splat(lane.into()), a, a]);
    // SAFETY: as above.
    unsafe { total.write(Float::from_f64(lanes.as_ref().iter().fold(before, combine).to_array()[0])) }
}

unsafe fn fold_rows<R: Reducer, V: Vector>(first: *const u8, step: isize, width: usize, partial: *mut u8) {
    // SAFETY: the caller vouches for the rows and the partial results.
    let (rows, partial) = unsafe {
        let row = |at| std::slice::from_raw_parts(first.cast::<V::Lane>().offset(at * step), width);
        ([row(0), row(1), row(2), row(3)], std::slice::from_raw_parts_mut(partial.cast(), width))
    };
    let combine = |a: V, b: V| R::real([a, b, b, b]);
    slices::update(partial, rows, |old, [a, b, c, d]| combine(old, combine(combine(a, b), combine(c, d))));
}

unsafe fn fold_integers<R: Reducer, I: Integer>(run: *const u8, count: usize, total: *mut u8, starts: bool) {
    // SAFETY: as in `fold_floats`.
    unsafe {
        let (run, total) = (std::slice::from_raw_parts(run.cast::<I>(), count), total.cast::<I>());
        let (first, rest) = if starts { (run[0], &run[1..]) } else { (total.read(), run) };
        total.write(rest.iter().fold(first, |a, &b| R::int([a, b, b, b])));
    }
}

#[derive(Clone, Copy)]
struct Reduction {
    op: Pointwise,
    fold: Fold,
    fold_rows: Option<FoldRows>,
    identity: f64,
    compute: DType,
    averages: bool,
}

impl Reduction {
    fn new<R: Reducer>(result: &Operand) -> Self {
        let compute = result.dtype().compute();
        let fold = match compute {
            DType::F32 => fold_floats::<R, F32x4>,
            DType::F64 => fold_floats::<R, F64x2>,
            DType::I32 => fold_integers::<R, i32>,
            DType::I64 => fold_integers::<R, i64>,
            _ => fold_integers::<R, u64> as Fold,
        };
        let fold_rows = match compute {
            DType::F32 => Some(fold_rows::<R, F32x4> as FoldRows),
            DType::F64 => Some(fold_rows::<R, F64x2> as FoldRows),
            _ => None,
        };
        Self { op: R::OP, fold, fold_rows, identity: R::IDENTITY, compute, averages: false }
    }

    fn run(&self, input: &Operand, dims: &[isize], result: &Operand) -> Result<()> {
        if input.numel() == 0 {
            fill(result, if self.averages { f64::NAN } else { self.identity });
            return Ok(());
        }
        let mask = dim_mask(dims, input.rank())?;
        let kept_size = |(dim, &size): (usize, &usize)| if (mask >> dim) & 1 == 1 { 1 } else { size };
        let target = Layout::contiguous(&input.shape().iter().enumerate().map(kept_size).collect::<Shape>());
        let operands = [(input.shape(), input.strides()), (&target.shape[..], &target.strides[..])];
        let mut kept = Axes::<2>::broadcast(input.shape(), operands.into_iter()).sorted();
        let mut reduced = kept.clone();
        kept.0.retain(|axis| axis.strides[1] != 0);
        reduced.0.retain(|axis| axis.strides[1] == 0);
        let (mut kept, mut reduced) = (kept.merged(), reduced.merged());
        let count = reduced.count();
        let (outputs, run) = (kept.pop(), reduced.pop());

        // Vectors go along whichever of the two innermost axes is denser, unless that one is short.
        let runs_are_denser = run.strides[0].abs() < outputs.strides[0].abs();
        let along_runs =
            if runs_are_denser { run.size >= outputs.size.min(32) } else { outputs.size < run.size.min(8) };
        let widens = self.compute.is_float() && (along_runs || self.averages || count > ROWS_A_PARTIAL);
        let wide = if widens { DType::F64 } else { self.compute };
        let pass = Pass { reduction: self, input, wide, reduced, run, outputs };

        let mut totals = Block::uninit();
        let totals = totals.as_mut_ptr();
        kept.for_each([input.offset() as isize, 0], &mut |start| {
            for first in (0..outputs.size).step_by(BLOCK) {
                let width = BLOCK.min(outputs.size - first);
                let [from, to] = [0, 1].map(|side| start[side] + first as isize * outputs.strides[side]);
                // SAFETY: the axes come from the operands' layouts, and `width` totals fit a block.
                unsafe {
                    if along_runs {
                        pass.fold_runs(from, width, totals);
                    } else {
                        pass.combine_rows(from, width, totals);
                    }
                    if self.averages {
                        let totals = std::slice::from_raw_parts_mut(totals.cast::<f64>(), width);
                        totals.iter_mut().for_each(|total| *total /= count as f64);
                    }
                    grid::store(row(result, to, outputs.strides[1]), (1, width), wide, totals);
                }
            }
        });
        Ok(())
    }
}

fn row(operand: &Operand, offset: isize, stride: isize) -> Grid {
    Grid { base: operand.base(), dtype: operand.dtype(), offset, row_stride: 0, column_stride: stride }
}

/// How the totals of neighbouring outputs are computed.
struct Pass<'a> {
    reduction: &'a Reduction,
    input: &'a Operand<'a>,
    wide: DType,
    /// The reduced axes but the innermost, which is `run`.
    reduced: Axes<2>,
    run: Axis<2>,
    outputs: Axis<2>,
}

impl Pass<'_> {
    /// One output after another, with vectors along the reduced axis.
    unsafe fn fold_runs(&self, from: isize, width: usize, totals: *mut u8) {
        let (Reduction { fold, compute, .. }, step) = (*self.reduction, self.run.strides[0]);
        let mut block = Block::uninit();
        let mut starts = true;
        self.reduced.for_each([from, 0], &mut |[start, _]| {
            for output in 0..width {
                let start = start + output as isize * self.outputs.strides[0];
                for first in (0..self.run.size).step_by(BLOCK) {
                    let count = BLOCK.min(self.run.size - first);
                    // SAFETY: the run lies in the input and fits a block, and there are `width` totals.
                    unsafe {
                        let values = grid::load(
                            row(self.input, start + first as isize * step, step),
                            (1, count),
                            compute,
                            &mut block,
                        );
                        fold(values, count, totals.add(output * self.wide.width()), starts && first == 0);
                    }
                }
            }
            starts = false;
        });
    }

    /// All the outputs at once, with vectors along the kept axis.
    unsafe fn combine_rows(&self, from: isize, width: usize, totals: *mut u8) {
        let (Reduction { op, compute, fold_rows, .. }, size) = (*self.reduction, (1, width));
        let (narrow, wide) = (Loop::new(op, compute), Loop::new(op, self.wide));
        let (mut block, mut partial) = (Block::uninit(), Block::uninit());
        let partial = if self.wide == compute { totals } else { partial.as_mut_ptr() };
        let (mut seen, count) = (0, self.reduced.count() * self.run.size);
        let (mut in_partial, step) = (0, self.run.strides[0]);
        let mut absorb = |into: *mut u8, body: Loop, values: Grid, starts: bool| {
            // SAFETY: `values` is a row of `width` elements, and `into` has room for as many.
            unsafe {
                if starts {
                    return grid::gather(values, size, body.dtype, into);
                }
                let values = grid::load(values, size, body.dtype, &mut block);
                body.run(into, &[into, values, values, values], width);
            }
        };
        self.reduced.for_each([from, 0], &mut |[start, _]| {
            let mut at = 0;
            while at < self.run.size {
                let values = row(self.input, start + at as isize * step, self.outputs.strides[0]);
                let dense = values.as_dense(size).filter(|_| values.dtype == compute);
                let taken = match fold_rows.zip(dense) {
                    Some((fold_rows, first)) if in_partial > 0 && self.run.size - at >= 4 => {
                        // SAFETY: four dense rows are left, and the partial results have been started.
                        unsafe { fold_rows(first, step, width, partial) };
                        4
                    }
                    _ => {
                        absorb(partial, narrow, values, in_partial == 0);
                        1
                    }
                };
                (at, seen, in_partial) = (at + taken, seen + taken, in_partial + taken);
                if partial != totals && (in_partial >= ROWS_A_PARTIAL || seen == count) {
                    absorb(totals, wide, Grid::dense(partial, compute, width), seen == in_partial);
                    in_partial = 0;
                }
            }
        });
    }
}

macro_rules! kernels {
    ($($op:ident $reducer:ident $averages:literal),*) => {$(
        impl Kernel for $op {
            fn run(&self, inputs: &[Operand], results: &[Operand]) -> Result<()> {
                let reduction = Reduction { averages: $averages, ..Reduction::new::<formulas::$reducer>(&results[0]) };
                reduction.run(&inputs[0], &self.dims, &results[0])
            }
        }
    )*};
}
kernels!(Sum Add false, Mean Add true, Prod Mul false, Amax Maximum false, Amin Minimum false);
