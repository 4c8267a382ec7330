//! Cutting a result and its broadcast inputs into rectangles that each fit a block.

use std::array::from_fn;
use std::marker::PhantomData;
use std::mem::MaybeUninit;
use std::ops::Range;

use super::grid::{self, Grid, Size};
use super::parallel::Job;
use crate::dtype::DType;
use crate::dtype::convert::BLOCK;
use crate::layout::walk::{Axes, Axis};
use crate::layout::{broadcasts_to, may_overlap_itself};
use crate::ops::pointwise::MAX_ARITY;
use crate::tensor::Operand;

/// The result, then the inputs.
pub const SLOTS: usize = 1 + MAX_ARITY;

/// Rows at least this long are worth a call each; shorter ones are gathered, many to a block.
const LONG_ROW: usize = 64;
/// The side of a tile that is read across its rows.
const TRANSPOSED_SIDE: usize = 32;
/// The columns that such tiles cover before they move down. Each is a page of the input, and the TLB holds only so many.
const TRANSPOSED_BAND: usize = 128;

/// The rows of a tile that passes through a buffer, and the bytes of each: several cache lines on either side.
const STRAIGHT_ROWS: usize = 128;
const STRAIGHT_BYTES: usize = 512;
/// One more cache line to a row spreads the buffer's columns over the cache.
const STRAIGHT_PITCH: usize = STRAIGHT_BYTES + 64;

#[derive(Clone)]
pub struct Tiling<'a> {
    outer: Axes<SLOTS>,
    rows: Axis<SLOTS>,
    columns: Axis<SLOTS>,
    grids: [Grid; SLOTS],
    /// Whether an input's memory order runs across the result's.
    pub transposed: bool,
    /// Whether this is a tile of another, with an input in a buffer. The stack has room for one such.
    buffered: bool,
    operands: PhantomData<Operand<'a>>,
}

/// The most dense elements for one call of a loop. An engine swaps in optimised code only between calls.
pub const LONGEST_CALL: usize = 16 * BLOCK;

/// The first and the count of each piece of a range.
#[inline(always)]
pub fn pieces(Range { start, end }: Range<usize>, most: usize) -> impl Iterator<Item = (usize, usize)> {
    (start..end).step_by(most).map(move |first| (first, most.min(end - first)))
}

fn crosses(grid: &Grid) -> bool {
    grid.row_stride == 1 && grid.column_stride.abs() > 1
}

impl<'a> Tiling<'a> {
    /// The result has elements, and the inputs broadcast to it.
    pub fn new(result: &Operand<'a>, inputs: &[Operand<'a>]) -> Self {
        assert!(result.numel() > 0 && inputs.iter().all(|input| broadcasts_to(input.shape(), result.shape())));
        let layouts = std::iter::once(result).chain(inputs).map(|operand| (operand.shape(), operand.strides()));
        let mut outer = Axes::broadcast(result.shape(), layouts).sorted().merged();
        let columns: Axis<SLOTS> = outer.pop();
        let runs_across =
            |axis: &Axis<SLOTS>| (1..SLOTS).any(|at| axis.strides[at] == 1 && columns.strides[at].abs() > 1);
        let across = outer.0.iter().rposition(runs_across);
        let rows = match across {
            Some(at) => outer.0.remove(at),
            None => outer.pop(),
        };
        let grids = from_fn(|slot| {
            let operand = inputs.get(slot.wrapping_sub(1)).unwrap_or(result);
            let (row_stride, column_stride) = (rows.strides[slot], columns.strides[slot]);
            Grid {
                base: operand.base(),
                dtype: operand.dtype(),
                offset: operand.offset() as isize,
                row_stride,
                column_stride,
            }
        });
        Self { outer, rows, columns, grids, transposed: across.is_some(), buffered: false, operands: PhantomData }
    }

    /// Cuts the tiling of `result` along one axis, and visits the parts on any threads.
    ///
    /// # Safety
    /// `visit` writes only its part of the result, and reads no other part.
    pub unsafe fn share(&self, result: &Operand, nanos_each: f64, visit: &dyn Fn(&Tiling)) {
        let nanos = result.numel() as f64 * nanos_each;
        // Packed elements share bytes.
        if Job::is_short(nanos) || result.dtype().is_packed() || may_overlap_itself(result.shape(), result.strides()) {
            return visit(self);
        }
        let job = Job::new(nanos);
        let sizes = self.outer.0.iter().chain([&self.rows, &self.columns]).map(|axis| axis.size);
        let enough = sizes.clone().max().unwrap_or(1).min(8 * job.threads());
        let Some((cut, size)) = sizes.enumerate().find(|&(_, size)| size >= enough) else { return };
        let unit = if cut > self.outer.0.len() || (cut == self.outer.0.len() && self.transposed) { 16 } else { 1 };
        let task = |range: Range<usize>| {
            let mut part = self.clone();
            if let Some(axis) = part.outer.0.iter_mut().chain([&mut part.rows, &mut part.columns]).nth(cut) {
                axis.size = range.len();
                part.grids
                    .iter_mut()
                    .zip(axis.strides)
                    .for_each(|(grid, step)| grid.offset += range.start as isize * step);
            }
            visit(&part);
        };
        // SAFETY: the parts have no element of the result in common.
        unsafe { job.ranges_unchecked(size, unit, &|range, _| task(range)) }
    }

    /// Whether the first `slots` operands all have long, dense rows, of `dtype` if one is given.
    pub fn has_dense_rows(&self, slots: usize, dtype: Option<DType>) -> bool {
        let is_dense = |grid: &Grid| grid.column_stride == 1 && dtype.is_none_or(|dtype| grid.dtype == dtype);
        self.columns.size >= LONG_ROW && self.grids[..slots].iter().all(is_dense)
    }

    /// If an input's memory order crosses the result's over a large plane, visits tiles in which a transposed copy stands
    /// for that input. Both are then touched in long runs, however their strides fall in the caches.
    pub fn straighten(&self, visit: &dyn Fn(&Tiling)) -> bool {
        let (rows, columns) = (self.rows.size, self.columns.size);
        if !self.transposed || self.buffered || rows < TRANSPOSED_SIDE || columns < LONG_ROW {
            return false;
        }
        let slot = (1..SLOTS).find(|&slot| crosses(&self.grids[slot]) && !self.grids[slot].dtype.is_packed());
        slot.map(|slot| self.through_buffer(slot, visit)).is_some()
    }

    #[inline(never)]
    fn through_buffer(&self, slot: usize, visit: &dyn Fn(&Tiling)) {
        let mut buffer = MaybeUninit::<[u128; STRAIGHT_ROWS * STRAIGHT_PITCH / 16]>::uninit();
        let (dtype, width) = (self.grids[slot].dtype, self.grids[slot].dtype.width());
        let copy = Grid::dense(buffer.as_mut_ptr().cast(), dtype, STRAIGHT_PITCH / width);
        let mut part = Self { outer: Axes::default(), buffered: true, ..self.clone() };
        self.for_each_tile(
            (STRAIGHT_ROWS, STRAIGHT_BYTES / width),
            self.columns.size,
            &mut |grids, (rows, columns)| {
                // SAFETY: the tile lies in the input, and fits the buffer.
                unsafe {
                    if width == 4 {
                        grid::copy(copy, grids[slot], (rows, columns));
                    } else {
                        grid::copy(copy.transposed(), grids[slot].transposed(), (columns, rows));
                    }
                }
                (part.grids, part.rows.size, part.columns.size) = (*grids, rows, columns);
                part.grids[slot] = copy;
                part.transposed = part.grids[1..].iter().any(crosses);
                visit(&part);
            },
        );
    }

    /// Visits tiles of at most a block's elements. Every grid, at the size given, lies in its operand.
    pub fn for_each_block(&self, visit: &mut dyn FnMut(&[Grid; SLOTS], Size)) {
        let widest = if self.transposed { BLOCK / self.rows.size.min(TRANSPOSED_SIDE) } else { BLOCK };
        let columns = self.columns.size.min(widest);
        // A long row can be used where it lies, but several with gaps between them would have to be copied.
        let has_gaps = |grid: &Grid| grid.column_stride == 1 && ![0, columns as isize].contains(&grid.row_stride);
        let alone = !self.transposed && columns >= LONG_ROW && self.grids.iter().any(has_gaps);
        let band = if self.transposed { TRANSPOSED_BAND.next_multiple_of(columns) } else { self.columns.size };
        self.for_each_tile((if alone { 1 } else { BLOCK / columns }, columns), band, visit);
    }

    /// Visits whole planes of the two innermost dims.
    pub fn for_each_plane(&self, visit: &mut dyn FnMut(&[Grid; SLOTS], Size)) {
        self.for_each_tile((self.rows.size, self.columns.size), self.columns.size, visit);
    }

    /// Goes down a `band` of columns before the next.
    fn for_each_tile(&self, (height, width): Size, band: usize, visit: &mut dyn FnMut(&[Grid; SLOTS], Size)) {
        let mut grids = self.grids;
        self.outer.for_each(from_fn(|slot| self.grids[slot].offset), &mut |start| {
            for first in (0..self.columns.size).step_by(band) {
                for row in (0..self.rows.size).step_by(height) {
                    for column in (first..self.columns.size.min(first + band)).step_by(width) {
                        for (grid, start) in grids.iter_mut().zip(start) {
                            grid.offset = start + row as isize * grid.row_stride + column as isize * grid.column_stride;
                        }
                        visit(&grids, (height.min(self.rows.size - row), width.min(self.columns.size - column)));
                    }
                }
            }
        });
    }
}
