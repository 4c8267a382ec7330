//! Copies and casts.

use super::grid;
use super::parallel::Job;
use super::tiles::{LONGEST_CALL, Tiling, pieces};
use super::{Kernel, run_pointwise};
use crate::dtype::DType;
use crate::dtype::convert::{Block, convert, is_direct};
use crate::error::Result;
use crate::layout::{broadcasts_to, may_overlap_itself};
use crate::ops::Pointwise;
use crate::ops::copy::{Assign, Cast, StridedSum};
use crate::tensor::{Operand, Tensor};

/// Writes `source`, broadcast and cast, into `target`, which it does not overlap.
pub fn assign(target: &Operand, source: &Operand) {
    assert!(broadcasts_to(source.shape(), target.shape()));
    if target.numel() == 0 {
        return;
    }
    if source.dtype().is_quantized() {
        return super::quantized::assign(target, source);
    }
    let (dtype, count) = (target.dtype(), target.numel());
    let nanos_each = if dtype == source.dtype() { 0.03 * dtype.width() as f64 } else { 0.25 };
    if is_direct(source.dtype(), dtype) && source.numel() == count && source.is_contiguous() && target.is_contiguous() {
        // SAFETY: both are `count` dense elements, and each task has its own.
        return unsafe {
            Job::new(count as f64 * nanos_each).ranges_unchecked(count, 64, &|range, _| {
                for (first, count) in pieces(range, LONGEST_CALL) {
                    let [from, to] = [source, target].map(|side| side.start().add(first * side.dtype().width()));
                    convert(from, source.dtype(), to, dtype, count);
                }
            })
        };
    }
    let tiling = Tiling::new(target, std::slice::from_ref(source));
    let nanos_each = if tiling.transposed { 0.6 } else { nanos_each };
    // SAFETY: a part writes its own elements of the target, and reads only the source.
    unsafe { tiling.share(target, nanos_each, &|part| assign_part(part, dtype, source)) }
}

fn assign_part(tiling: &Tiling, dtype: DType, source: &Operand) {
    if tiling.straighten(&|part| assign_part(part, dtype, source)) {
        return;
    }
    if dtype == source.dtype() {
        let visit = if tiling.transposed { Tiling::for_each_block } else { Tiling::for_each_plane };
        // SAFETY: a tiling's grids lie in their operands.
        return visit(tiling, &mut |grids, size| unsafe { grid::copy(grids[0], grids[1], size) });
    }
    if is_direct(source.dtype(), dtype) && tiling.has_dense_rows(2, None) {
        return tiling.for_each_plane(&mut |&[to, from, ..], (rows, columns)| {
            for row in 0..rows {
                // SAFETY: a tiling's grids lie in their operands, and these rows are dense.
                unsafe { convert(from.from(row, 0).start(), from.dtype, to.from(row, 0).start(), dtype, columns) }
            }
        });
    }
    let mut block = Block::uninit();
    if source.rank() == 0 {
        // SAFETY: the one element is cast once, and every grid over it has strides of zero.
        return tiling.for_each_plane(&mut |grids, size| unsafe {
            let value = grid::load(grids[1], (1, 1), dtype, &mut block);
            grid::copy(grids[0], grid::Grid { column_stride: 0, ..grid::Grid::dense(value, dtype, 0) }, size);
        });
    }
    // SAFETY: a tiling's grids lie in their operands, and these fit a block.
    tiling.for_each_block(&mut |grids, size| unsafe {
        match grids[0].as_dense(size) {
            Some(start) => grid::gather(grids[1], size, dtype, start),
            None => grid::store(grids[0], size, dtype, grid::load(grids[1], size, dtype, &mut block)),
        }
    });
}

pub fn fill(target: &Operand, mut value: f64) {
    assign(target, &Operand::scalar(&mut value));
}

/// A contiguous copy in a dtype.
pub fn copy_as(source: &Operand, dtype: DType) -> Result<Tensor> {
    let copy = Tensor::empty(source.shape(), dtype)?;
    assign(&copy.operand(), source);
    Ok(copy)
}

impl Kernel for Cast {
    fn run(&self, inputs: &[Operand], results: &[Operand]) -> Result<()> {
        assign(&results[0], &inputs[0]);
        Ok(())
    }
}

impl Kernel for Assign {
    fn run(&self, inputs: &[Operand], _: &[Operand]) -> Result<()> {
        assign(&inputs[0], &inputs[1]);
        Ok(())
    }
}

/// `target += source`, where the target's elements may share memory: its shortest dims are taken one index at a time.
fn accumulate(target: &Operand, source: &Operand) -> Result<()> {
    if !may_overlap_itself(target.shape(), target.strides()) {
        return run_pointwise(Pointwise::Add, &[*target, *source], target);
    }
    let cost = |&dim: &usize| (target.strides()[dim] != 0, target.size(dim));
    let dim = (0..target.rank()).filter(|&dim| target.size(dim) > 1).min_by_key(cost).unwrap_or(0);
    (0..target.size(dim) as isize).try_for_each(|index| {
        let (to, from) = (target.layout().select(dim as isize, index)?, source.layout().select(dim as isize, index)?);
        accumulate(&target.with_layout(&to)?, &source.with_layout(&from)?)
    })
}

impl Kernel for StridedSum {
    fn run(&self, inputs: &[Operand], results: &[Operand]) -> Result<()> {
        let destination = self.destination(&inputs[0])?;
        fill(&results[0], 0.0);
        accumulate(&results[0].with_layout(&destination)?, &inputs[0])
    }
}
