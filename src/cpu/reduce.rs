//! Sums, products and extrema over any dims of any layout.
//!
//! Floats are combined in their own type only a few at a time, and those partial results in float64, so the error of a
//! sum does not grow with its length.

use super::Kernel;
use super::copy::fill;
use super::grid::{self, Grid};
use super::parallel::Job;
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
use crate::tensor::{Buffer, Operand};

/// Rows combined in the compute type before their total moves to the wide one.
const ROWS_A_PARTIAL: usize = 64;
/// A reduction with fewer independent pieces than this is also cut along a reduced axis, into at most as many parts.
const PARTS: usize = 16;
/// The least elements in such a part, and the least for each output.
const LEAST_PART: [usize; 2] = [64 * 1024, 128];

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
        Pass { reduction: self, input, wide, along_runs, reduced, run, outputs }.run(&kept, result)
    }
}

fn row(operand: &Operand, offset: isize, stride: isize) -> Grid {
    Grid { base: operand.base(), dtype: operand.dtype(), offset, row_stride: 0, column_stride: stride }
}

/// How the totals of neighbouring outputs are computed.
#[derive(Clone)]
struct Pass<'a> {
    reduction: &'a Reduction,
    input: &'a Operand<'a>,
    wide: DType,
    along_runs: bool,
    /// The reduced axes but the innermost, which is `run`.
    reduced: Axes<2>,
    run: Axis<2>,
    outputs: Axis<2>,
}

impl Pass<'_> {
    /// Fills the result. Its outputs are taken in groups: some neighbours along `outputs`, at one position of `kept`.
    fn run(&self, kept: &Axes<2>, result: &Operand) -> Result<()> {
        let (elements, size, outputs) = (self.input.numel(), result.numel(), self.outputs);
        let count = elements / size;
        // Packed results share bytes.
        let job = Job::new(if result.dtype().is_packed() { 0.0 } else { 0.12 * elements as f64 + 2.0 * size as f64 });
        let width = if self.along_runs { job.share(size, 1).min(BLOCK) } else { BLOCK };
        let across = outputs.size.div_ceil(width);
        let groups = kept.count() * across;
        // A group's offsets in the input and the result, its place among all the outputs, and its width.
        let group = |at: usize| {
            let (position, first) = (at / across, at % across * width);
            let start = kept.at([self.input.offset() as isize, 0], position);
            let [from, to] = [0, 1].map(|side| start[side] + first as isize * outputs.strides[side]);
            (from, to, position * outputs.size + first, width.min(outputs.size - first))
        };
        // SAFETY: the caller passes a group's offset and its totals.
        let store = |to: isize, width: usize, totals: *mut u8| unsafe {
            if self.reduction.averages {
                let totals = std::slice::from_raw_parts_mut(totals.cast::<f64>(), width);
                totals.iter_mut().for_each(|total| *total /= count as f64);
            }
            grid::store(row(result, to, outputs.strides[1]), (1, width), self.wide, totals);
        };

        // The parts follow from the shape alone, since they decide the order of a sum.
        let has_pieces = if self.along_runs { size } else { groups } >= PARTS;
        let cut = self.reduced.0.iter().position(|axis| axis.size >= PARTS);
        let length = cut.map_or(self.run.size, |at| self.reduced.0[at].size);
        let parts = if has_pieces { 1 } else { PARTS.min(elements / LEAST_PART[0]).min(count / LEAST_PART[1]) };
        if parts <= 1 {
            // SAFETY: the axes come from the operands' layouts, a group's totals fit a block, and it has its own outputs.
            unsafe {
                job.ranges_unchecked(groups, 1, &|groups, _| {
                    let mut totals = Block::uninit();
                    for (from, to, _, width) in groups.map(group) {
                        self.totals(from, width, totals.as_mut_ptr());
                        store(to, width, totals.as_mut_ptr());
                    }
                });
            }
            return Ok(());
        }

        let each = length.div_ceil(parts);
        let parts = length.div_ceil(each);
        let partials = Buffer::new(self.wide.bytes_for(parts * size))?;
        let partial =
            |part: usize, place: usize| partials.as_ptr().wrapping_add((part * size + place) * self.wide.width());
        // SAFETY: as above, and each part of each group has its own place among the partial results.
        unsafe {
            job.run_unchecked(parts * groups, &|task, _| {
                let (part, (from, _, place, width), mut pass) = (task / groups, group(task % groups), self.clone());
                let axis = cut.map_or(&mut pass.run, |at| &mut pass.reduced.0[at]);
                axis.size = each.min(length - part * each);
                let from = from + (part * each) as isize * axis.strides[0];
                pass.totals(from, width, partial(part, place));
            });
            let (combine, totals) = (Loop::new(self.reduction.op, self.wide), partial(0, 0));
            for more in (1..parts).map(|part| partial(part, 0).cast_const()) {
                combine.run(totals, &[totals, more, more, more], size);
            }
            (0..groups).map(group).for_each(|(_, to, place, width)| store(to, width, partial(0, place)));
        }
        Ok(())
    }

    /// # Safety
    /// `width` outputs, at most a block, start at the offset `from`, and `totals` has room for them.
    #[inline(never)]
    unsafe fn totals(&self, from: isize, width: usize, totals: *mut u8) {
        // SAFETY: the same contract.
        unsafe {
            if self.along_runs { self.fold_runs(from, width, totals) } else { self.combine_rows(from, width, totals) }
        }
    }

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
