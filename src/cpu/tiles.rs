//! Cutting a result and its broadcast inputs into rectangles that each fit a block.

use std::array::from_fn;

use super::grid::{Grid, Size};
use super::parallel::Job;
use crate::dtype::DType;
use crate::dtype::convert::BLOCK;
use crate::layout::may_overlap_itself;
use crate::layout::walk::{Axes, Axis};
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

#[derive(Clone)]
pub struct Tiling {
    outer: Axes<SLOTS>,
    rows: Axis<SLOTS>,
    columns: Axis<SLOTS>,
    grids: [Grid; SLOTS],
    /// Whether an input's memory order runs across the result's.
    pub transposed: bool,
}

impl Tiling {
    /// The result has elements, and the inputs broadcast to it.
    pub fn new(result: &Operand, inputs: &[Operand]) -> Self {
        let layouts = std::iter::once(result).chain(inputs).map(|operand| (operand.shape(), operand.strides()));
        let mut outer = Axes::broadcast(result.shape(), layouts).sorted().merged();
        let columns: Axis<SLOTS> = outer.pop();
        let crosses = |axis: &Axis<SLOTS>| (1..SLOTS).any(|at| axis.strides[at] == 1 && columns.strides[at].abs() > 1);
        let across = outer.0.iter().rposition(crosses);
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
        Self { outer, rows, columns, grids, transposed: across.is_some() }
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
        let task = |range: std::ops::Range<usize>| {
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

    /// Whether the first `slots` operands all have long, dense rows of `dtype`.
    pub fn has_dense_rows(&self, slots: usize, dtype: DType) -> bool {
        self.columns.size >= 16 && self.grids[..slots].iter().all(|grid| grid.dtype == dtype && grid.column_stride == 1)
    }

    /// Visits tiles of at most a block's elements. Every grid, at the size given, lies in its operand.
    pub fn for_each_block(&self, visit: &mut dyn FnMut(&[Grid; SLOTS], Size)) {
        let widest = if self.transposed { BLOCK / self.rows.size.min(TRANSPOSED_SIDE) } else { BLOCK };
        let columns = self.columns.size.min(widest);
        let rows = if self.transposed || columns < LONG_ROW { BLOCK / columns } else { 1 };
        self.for_each_tile((rows, columns), visit);
    }

    /// Visits whole planes of the two innermost dims.
    pub fn for_each_plane(&self, visit: &mut dyn FnMut(&[Grid; SLOTS], Size)) {
        self.for_each_tile((self.rows.size, self.columns.size), visit);
    }

    fn for_each_tile(&self, (height, width): Size, visit: &mut dyn FnMut(&[Grid; SLOTS], Size)) {
        let mut grids = self.grids;
        let band = if self.transposed { TRANSPOSED_BAND.next_multiple_of(width) } else { self.columns.size };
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
