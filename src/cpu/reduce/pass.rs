//! The walk of one reduction through its input, whose elements it hands to the folds as dense runs and rows.

use std::array::from_fn;
use std::mem::MaybeUninit;
use std::slice::{from_raw_parts, from_raw_parts_mut};

use super::folds::Folds;
use crate::cpu::grid::{self, Grid};
use crate::cpu::parallel::Job;
use crate::cpu::pointwise::Loop;
use crate::cpu::tiles::pieces;
use crate::dtype::DType;
use crate::dtype::convert::{BLOCK, Block};
use crate::error::Result;
use crate::layout::walk::{Axes, Axis};
use crate::layout::{Layout, Shape};
use crate::tensor::{Buffer, Operand};

/// Rows combined in the compute type before their total moves to the wide one.
const ROWS_A_PARTIAL: usize = 64;
/// A reduction with fewer independent pieces than this is also cut along a reduced axis, into at most as many parts.
const PARTS: usize = 16;
/// The least elements in such a part, and the least for each output.
const LEAST_PART: [usize; 2] = [64 * 1024, 128];
/// Runs up to this long are folded several at a time. Rows up to this long are joined, if they follow each other.
const SHORT: usize = 128;
/// The least run whose quarters are far enough apart to be streams of their own.
const QUARTERED: usize = 8 * BLOCK;
/// The blocks that make a group of outputs whose rows are read in place. Memory serves whole rows faster than parts.
const WIDE: usize = 4;

/// Room for the totals of any group.
fn wide_block() -> MaybeUninit<[Block; WIDE]> {
    MaybeUninit::uninit()
}

fn row(operand: &Operand, offset: isize, stride: isize) -> Grid {
    Grid { base: operand.base(), dtype: operand.dtype(), offset, row_stride: 0, column_stride: stride }
}

/// How the totals of neighbouring outputs are computed.
#[derive(Clone)]
pub struct Pass<'a> {
    folds: &'a Folds,
    averages: bool,
    input: &'a Operand<'a>,
    /// The dtype of the totals.
    wide: DType,
    way: Way,
    /// The reduced axes but the innermost, which is `run`.
    reduced: Axes<2>,
    run: Axis<2>,
    outputs: Axis<2>,
}

#[derive(Clone, Copy)]
enum Way {
    /// One output after another, with vectors along `run`.
    Runs,
    /// As `Runs`, for dense ones that are read four at a time: those of distant outputs, or each one's quarters.
    Streams { quarters: bool },
    /// All the outputs at once, with vectors along `outputs`.
    Rows,
    /// As `Rows`, where each element of a row is first folded from a short run along one more reduced axis.
    ShortRuns(Axis<2>),
    /// As `Rows`, where this many short rows, a power of two, are taken as one.
    ShortRows(usize),
}

impl Pass<'_> {
    /// Reduces an input that has elements over the dims in `mask`, into a new result.
    pub fn reduce(folds: &Folds, averages: bool, input: &Operand, mask: u64, result: &Operand) -> Result<()> {
        let kept_size = |(dim, &size): (usize, &usize)| if (mask >> dim) & 1 == 1 { 1 } else { size };
        let target = Layout::contiguous(&input.shape().iter().enumerate().map(kept_size).collect::<Shape>());
        let operands = [(input.shape(), input.strides()), (&target.shape[..], &target.strides[..])];
        let (mut kept, mut reduced) = (Axes::default(), Axes::default());
        for &axis in &Axes::<2>::broadcast(input.shape(), operands.into_iter()).sorted().0 {
            if axis.strides[1] == 0 { &mut reduced } else { &mut kept }.0.push(axis);
        }
        let (mut kept, mut reduced) = (kept.merged(), reduced.merged());
        assert!(input.numel() > 0 && kept.count() == result.numel() && result.is_contiguous());
        let (outputs, mut run) = (kept.pop(), reduced.pop());

        // Vectors go along whichever of the two innermost axes is denser, unless that one is short.
        let runs_are_denser = run.strides[0].abs() < outputs.strides[0].abs();
        let rows_follow = outputs.size > 1 && run.strides[0] == outputs.strides[0].wrapping_mul(outputs.size as isize);
        let along_runs =
            if runs_are_denser { run.size >= outputs.size.min(32) } else { outputs.size < run.size.min(8) };
        let is_dense = run.strides[0] == 1 && input.dtype() == folds.compute;
        let way = if runs_are_denser && (2..=SHORT).contains(&run.size) && folds.each.is_some() {
            Way::ShortRuns(std::mem::replace(&mut run, reduced.pop()))
        } else if rows_follow && outputs.size <= SHORT && run.size * outputs.size >= 4 * BLOCK {
            Way::ShortRows(1 << (BLOCK / outputs.size).ilog2())
        } else if along_runs && is_dense && run.size > SHORT && folds.four.is_some() {
            Way::Streams { quarters: run.size >= QUARTERED || outputs.size < 4 * PARTS }
        } else if along_runs {
            Way::Runs
        } else {
            Way::Rows
        };
        let is_long = matches!(way, Way::Runs | Way::Streams { .. }) || reduced.count() * run.size > ROWS_A_PARTIAL;
        let wide = if folds.compute.is_float() && (averages || is_long) { DType::F64 } else { folds.compute };
        Pass { folds, averages, input, wide, way, reduced, run, outputs }.run(&kept, result)
    }

    /// Fills the result. Its outputs are taken in groups: some neighbours along `outputs`, at one position of `kept`.
    fn run(&self, kept: &Axes<2>, result: &Operand) -> Result<()> {
        let (elements, size, outputs) = (self.input.numel(), result.numel(), self.outputs);
        let count = elements / size;
        // Packed results share bytes.
        let job = Job::new(if result.dtype().is_packed() { 0.0 } else { 0.12 * elements as f64 + 2.0 * size as f64 });
        let along_runs = !matches!(self.way, Way::Rows | Way::ShortRows(_));
        let in_place = outputs.strides[0] == 1 && self.input.dtype() == self.folds.read;
        let width = match along_runs {
            true => job.share(size, if size < 4 * PARTS { 1 } else { 4 }).min(BLOCK),
            // Narrow groups are better where there are too few rows to share among threads.
            false if in_place && (count >= 4 * LEAST_PART[1] || size >= PARTS * WIDE * BLOCK) => WIDE * BLOCK,
            false => BLOCK,
        };
        let across = outputs.size.div_ceil(width);
        let groups = kept.count() * across;
        // A group's offsets in the input and the result, its place among all the outputs, and its width.
        let group = |at: usize| {
            let (position, first) = (at / across, at % across * width);
            let start = kept.at([self.input.offset() as isize, result.offset() as isize], position);
            let [from, to] = [0, 1].map(|side| start[side] + first as isize * outputs.strides[side]);
            (from, to, position * outputs.size + first, width.min(outputs.size - first))
        };
        // SAFETY: the caller passes a group's offset and its totals.
        let store = |to: isize, width: usize, totals: *mut u8| unsafe {
            if self.averages {
                let totals = from_raw_parts_mut(totals.cast::<f64>(), width);
                totals.iter_mut().for_each(|total| *total /= count as f64);
            }
            for (first, count) in pieces(0..width, BLOCK) {
                let target = row(result, to, outputs.strides[1]).from(0, first);
                grid::store(target, (1, count), self.wide, totals.add(first * self.wide.width()));
            }
        };

        // The parts follow from the shape alone, since they decide the order of a sum.
        let has_pieces = if along_runs { size } else { groups } >= PARTS;
        let cut = self.reduced.0.iter().position(|axis| axis.size >= PARTS);
        let length = cut.map_or(self.run.size, |at| self.reduced.0[at].size);
        let parts = if has_pieces { 1 } else { PARTS.min(elements / LEAST_PART[0]).min(count / LEAST_PART[1]) };
        if parts <= 1 {
            // SAFETY: the axes come from the operands' layouts, a group's totals fit their room, and it has its own outputs.
            unsafe {
                job.ranges_unchecked(groups, 1, &|groups, _| {
                    let mut totals = wide_block();
                    let totals = totals.as_mut_ptr().cast::<Block>();
                    for (from, to, _, width) in groups.map(group) {
                        match self.way {
                            Way::ShortRuns(run) if run.size == count && self.wide == self.folds.compute => {
                                _ = self.fold_short_runs(from, width, run, &mut *totals)
                            }
                            _ => self.totals(from, width, totals.cast()),
                        }
                        store(to, width, totals.cast());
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
            let (combine, totals) = (Loop::new(self.folds.op, self.wide), partial(0, 0));
            for more in (1..parts).map(|part| partial(part, 0).cast_const()) {
                combine.run(totals, &[totals, more, more, more], size);
            }
            (0..groups).map(group).for_each(|(_, to, place, width)| store(to, width, partial(0, place)));
        }
        Ok(())
    }

    /// # Safety
    /// `width` outputs start at the offset `from`, and `totals` has room for them. They fit a block; or a wide one, if
    /// their rows are read in place.
    #[inline(never)]
    unsafe fn totals(&self, from: isize, width: usize, totals: *mut u8) {
        // SAFETY: the same contract.
        unsafe {
            match self.way {
                Way::Runs => self.fold_runs(from, width, totals),
                Way::Streams { quarters } => self.sum_streams(from, quarters, from_raw_parts_mut(totals.cast(), width)),
                Way::ShortRows(joined) if self.run.size >= joined => self.join_rows(from, joined, totals),
                _ => self.combine_rows(from, width, totals),
            }
        }
    }

    // The functions below share the contract of `totals`.

    unsafe fn fold_runs(&self, from: isize, width: usize, totals: *mut u8) {
        let (Folds { run: fold, run_reads: read, .. }, step, wide) =
            (*self.folds, self.run.strides[0], self.wide.width());
        let mut block = Block::uninit();
        let mut starts = true;
        self.reduced.for_each([from, 0], &mut |[start, _]| {
            for output in 0..width {
                let start = start + output as isize * self.outputs.strides[0];
                for (first, count) in pieces(0..self.run.size, BLOCK) {
                    let run = row(self.input, start + first as isize * step, step);
                    // SAFETY: the run lies in the input and fits a block, and there are `width` totals.
                    let (values, total) = unsafe {
                        let values = grid::load(run, (1, count), read, &mut block);
                        (
                            from_raw_parts(values, count * read.width()),
                            from_raw_parts_mut(totals.add(output * wide), wide),
                        )
                    };
                    fold(values, total, starts && first == 0);
                }
            }
            starts = false;
        });
    }

    unsafe fn sum_streams(&self, from: isize, quarters: bool, totals: &mut [f64]) {
        let (Some(fold), bytes, last) = (self.folds.four, self.folds.compute.width(), totals.len() - 1) else {
            unreachable!()
        };
        let (quarter, gap) = (self.run.size / 4 * bytes, totals.len().div_ceil(4));
        totals.fill(0.0);
        self.reduced.for_each([from, 0], &mut |[start, _]| {
            let run = |output: usize| {
                let run = row(self.input, start + output.min(last) as isize * self.outputs.strides[0], 1);
                // SAFETY: the run is dense, and lies in the input.
                unsafe { from_raw_parts(run.start(), self.run.size * bytes) }
            };
            for first in 0..if quarters { totals.len() } else { gap } {
                if quarters {
                    let (run, rest) = run(first).split_at(4 * quarter);
                    let [a, b, c, d] = fold(from_fn(|at| &run[at * quarter..][..quarter]));
                    totals[first] += a + b + c + d + if rest.is_empty() { 0.0 } else { fold([rest; 4])[0] };
                } else {
                    let sums = fold(from_fn(|at| run(first + at * gap)));
                    totals[first..].iter_mut().step_by(gap).zip(sums).for_each(|(total, sum)| *total += sum);
                }
            }
        });
    }

    /// For a group that has all of `outputs`, of which `joined` rows fit a block.
    unsafe fn join_rows(&self, from: isize, joined: usize, totals: *mut u8) {
        let (width, step, combine) = (self.outputs.size, self.run.strides[0], Loop::new(self.folds.op, self.wide));
        let (whole, left) = (self.run.size / joined, self.run.size % joined);
        let (mut sums, mut more) = (Block::uninit(), Block::uninit());
        let (sums, more) = (sums.as_mut_ptr(), more.as_mut_ptr());
        let mut pass = Self { run: Axis { size: whole, strides: [step * joined as isize, 0] }, ..self.clone() };
        // SAFETY: the rows follow each other, so the joined ones and those left over lie in the input. Each step reads
        // only totals that an earlier one wrote.
        unsafe {
            pass.combine_rows(from, joined * width, sums);
            if left > 0 {
                pass.run.size = 1;
                pass.combine_rows(from + (whole * joined) as isize * step, left * width, more);
                combine.run(sums, &[sums, more, more, more], left * width);
            }
            for half in (0..joined.ilog2()).rev().map(|power| width << power) {
                let upper = sums.add(half * self.wide.width());
                combine.run(if half == width { totals } else { sums }, &[sums, upper, upper, upper], half);
            }
        }
    }

    /// Folds `width` short runs into a row of the compute type in `block`.
    unsafe fn fold_short_runs(&self, from: isize, width: usize, run: Axis<2>, block: &mut Block) -> Grid {
        let (Folds { each: Some(fold), compute, .. }, step) = (*self.folds, self.outputs.strides[0]) else {
            unreachable!()
        };
        let runs = Grid { row_stride: step, ..row(self.input, from, run.strides[0]) };
        let (bytes, least) = (compute.width(), run.size.max(4));
        // The fold reads a whole vector of even the shortest run.
        let reach = |count: usize, step: usize| (count - 1) * step + least;
        let in_place = runs.dtype == compute
            && runs.column_stride == 1
            && step > 0
            && reach(width, step as usize) <= self.input.capacity() - from as usize;
        let (each, step) = if in_place { (BLOCK, step as usize) } else { ((BLOCK - 4) / run.size / 4 * 4, run.size) };
        let mut staged = Block::uninit();
        for first in (0..width).step_by(each) {
            let (count, runs) = (each.min(width - first), runs.from(first, 0));
            // SAFETY: the runs lie in the input. What the fold reaches lies in the storage, or in the staging block,
            // which is written up to there. Runs are taken in fours, so four totals fit the row's block.
            let (values, totals) = unsafe {
                if !in_place {
                    grid::gather(runs, (count, run.size), compute, staged.as_mut_ptr());
                    staged.as_mut_ptr().add(count * run.size * bytes).write_bytes(0, 16);
                }
                let start = if in_place { runs.start() } else { staged.as_mut_ptr() };
                let totals = from_raw_parts_mut(block.as_mut_ptr().add(first * bytes), (BLOCK - first) * bytes);
                (from_raw_parts(start, reach(count, step) * bytes), totals)
            };
            fold(values, [count, step, run.size], totals);
        }
        Grid::dense(block.as_mut_ptr(), compute, width)
    }

    #[inline(never)]
    unsafe fn combine_rows(&self, from: isize, width: usize, totals: *mut u8) {
        let (Folds { op, read, compute, rows: fold_rows, .. }, size) = (*self.folds, (1, width));
        let (narrow, wide) = (Loop::new(op, compute), Loop::new(op, self.wide));
        let (mut blocks, mut block, mut partial) = ([const { Block::uninit() }; 4], Block::uninit(), wide_block());
        let partial = if self.wide == compute { totals } else { partial.as_mut_ptr().cast() };
        let (mut seen, count) = (0, self.reduced.count() * self.run.size);
        let (mut in_partial, step) = (0, self.run.strides[0]);
        let mut absorb = |into: *mut u8, body: Loop, values: Grid, starts: bool| {
            for (first, count) in pieces(0..width, BLOCK) {
                // SAFETY: `values` is a row of `width` elements, and `into` has room for as many.
                unsafe {
                    let (into, values) = (into.add(first * body.dtype.width()), values.from(0, first));
                    if starts {
                        grid::gather(values, (1, count), body.dtype, into);
                    } else {
                        let values = grid::load(values, (1, count), body.dtype, &mut block);
                        body.run(into, &[into, values, values, values], count);
                    }
                }
            }
        };
        let row_at = |start: isize, block: &mut Block| match self.way {
            // SAFETY: the same contract.
            Way::ShortRuns(run) => unsafe { self.fold_short_runs(start, width, run, block) },
            _ => row(self.input, start, self.outputs.strides[0]),
        };
        // Where rows are folded in fours, those are a quarter of the run apart, each in a stream of its own.
        let fold_rows = fold_rows.filter(|_| self.run.size >= 8 && !matches!(self.way, Way::ShortRuns(_)));
        let fours = if fold_rows.is_some() { self.run.size / 4 } else { 0 };
        let (mut identity, one) = (0u64, Grid::dense((&raw const self.folds.identity).cast(), DType::F64, 1));
        // SAFETY: each side is one element.
        unsafe { grid::gather(one, (1, 1), compute, (&raw mut identity).cast()) };
        let identities = Grid { column_stride: 0, ..Grid::dense((&raw const identity).cast(), compute, 0) };
        self.reduced.for_each([from, 0], &mut |[start, _]| {
            for at in (0..fours).chain(4 * fours..self.run.size) {
                let values = row_at(start + at as isize * step, &mut blocks[0]);
                let taken = match fold_rows {
                    Some(fold) if at < fours => {
                        if in_partial == 0 {
                            absorb(partial, narrow, identities, true);
                        }
                        let mut rows = [&[][..]; 4];
                        // SAFETY: the four rows lie in the input, and in place or fit a block; the partial results are started.
                        unsafe {
                            for (next, (row, block)) in rows.iter_mut().zip(&mut blocks).enumerate() {
                                let values = Grid { row_stride: step, ..values }.from(next * fours, 0);
                                *row = from_raw_parts(grid::load(values, size, read, block), width * read.width());
                            }
                            fold(rows, from_raw_parts_mut(partial, width * compute.width()));
                        }
                        4
                    }
                    _ => {
                        absorb(partial, narrow, values, in_partial == 0);
                        1
                    }
                };
                (seen, in_partial) = (seen + taken, in_partial + taken);
                if partial != totals && (in_partial >= ROWS_A_PARTIAL || seen == count) {
                    absorb(totals, wide, Grid::dense(partial, compute, width), seen == in_partial);
                    in_partial = 0;
                }
            }
        });
    }
}
