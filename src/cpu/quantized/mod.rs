//! Quantised tensors, and products that read a quantised or half-precision weight where it lies.

mod activations;
mod bytes;
mod formats;
mod lanes;
mod panels;
#[cfg(not(target_arch = "wasm32"))]
mod portable;
mod product;
mod rows;

pub use bytes::multiply_bytes;
pub use panels::heat;
pub use product::multiply;

use super::gemm::Matrix;
use super::grid::{self, Grid};
use super::{Kernel, dense};
use crate::dtype::DType;
use crate::dtype::blocks::{GROUP, encoder};
use crate::dtype::convert::BLOCK;
use crate::error::Result;
use crate::layout::Layout;
use crate::layout::walk::Axes;
use crate::ops::quantized::{Quantize, has_whole_blocks};
use crate::tensor::Operand;

/// The bytes of a whole number of blocks, which is also where an element that starts a block lies.
fn bytes_of(dtype: DType, count: usize) -> usize {
    dtype.bytes_for(count) as usize
}

/// The whole storage of an operand that has elements.
fn storage<'a>(operand: &Operand<'a>) -> &'a [u8] {
    // SAFETY: an operand's storage is valid for its capacity.
    unsafe { std::slice::from_raw_parts(operand.base(), bytes_of(operand.dtype(), operand.capacity())) }
}

/// A run of whole blocks in the storage of an operand that is written, and so overlaps no other.
fn blocks_mut<'a>(operand: &'a mut Operand, first: usize, count: usize) -> &'a mut [u8] {
    assert!(first.saturating_add(count) <= operand.capacity());
    let (start, length) = (bytes_of(operand.dtype(), first), bytes_of(operand.dtype(), count));
    // SAFETY: the run was just checked against the storage.
    unsafe { std::slice::from_raw_parts_mut(operand.base().add(start), length) }
}

/// One matrix of a weight, as `[depth, columns]`.
struct Weight<'a> {
    operand: &'a Operand<'a>,
    offset: isize,
    shape: [usize; 2],
    strides: [isize; 2],
}

// SAFETY: a weight is only read.
unsafe impl Sync for Weight<'_> {}

impl Weight<'_> {
    /// Writes the part of a shape that starts at a corner into `panel`, as float32 with `strides`.
    fn expand(&self, corner: [usize; 2], shape: [usize; 2], panel: &mut [f32], strides: [isize; 2]) {
        let offset = self.offset + corner[0] as isize * self.strides[0] + corner[1] as isize * self.strides[1];
        let layout = |strides: &[isize], offset| Layout { shape: shape[..].into(), strides: strides.into(), offset };
        let (to, from) = (layout(&strides, 0), layout(&self.strides, offset as usize));
        assert!(!panel.is_empty());
        // SAFETY: a 0-d layout lies in the panel, which is not empty.
        let panel = unsafe { Operand::from_raw_parts(panel.as_mut_ptr().cast(), panel.len(), DType::F32, &[], &[], 0) };
        super::assign(
            &panel.with_layout(&to).expect("it fits"),
            &self.operand.with_layout(&from).expect("it is a part"),
        );
    }

    /// Each column's bytes, if they are dense and split no block.
    fn lines(&self) -> Option<Matrix<'_, u8>> {
        let (dtype, [depth, columns]) = (self.operand.dtype(), self.shape);
        let stride = if columns == 1 { 0 } else { self.strides[1] };
        let counts = [self.offset as usize, stride.unsigned_abs(), depth];
        (self.strides[0] == 1 && counts.iter().all(|count| count.is_multiple_of(dtype.block_size()))).then(|| {
            let [start, step, length] = counts.map(|count| bytes_of(dtype, count));
            Matrix::new(storage(self.operand), start, [columns, length], [step as isize * stride.signum(), 1])
        })
    }
}

/// Writes a quantised `source` into a `target` that has elements: as whole blocks, or in a dtype that is not quantised.
pub fn assign(target: &Operand, source: &Operand) {
    let (dtype, bytes) = (source.dtype(), storage(source));
    let layouts = [source, target].map(|operand| (operand.shape(), operand.strides()));
    let (axes, start) = (Axes::broadcast(target.shape(), layouts.into_iter()), [source, target].map(Operand::offset));
    let copies = target.dtype().is_quantized();
    let mut outer = if copies { axes.merged() } else { axes.sorted().merged() };
    let row = outer.pop();
    if copies {
        assert!(target.dtype() == dtype && has_whole_blocks(target) && has_whole_blocks(source));
        let mut target = *target;
        return outer.for_each(start.map(|at| at as isize), &mut |[from, to]| {
            let blocks = blocks_mut(&mut target, to as usize, row.size);
            blocks.copy_from_slice(&bytes[bytes_of(dtype, from as usize)..][..blocks.len()]);
        });
    }
    let ([step, column_stride], mut values) = (row.strides, [0.0; BLOCK]);
    outer.for_each(start.map(|at| at as isize), &mut |[from, to]| {
        let mut done = 0;
        while done < row.size {
            let first = (from + done as isize * step) as usize;
            let skipped = first % GROUP;
            let count = if step == 1 { (row.size - done).min(BLOCK - skipped) } else { 1 };
            formats::expand(dtype, bytes, first / GROUP, &mut values[..(skipped + count).next_multiple_of(GROUP)]);
            let offset = to + done as isize * column_stride;
            let grid = Grid { base: target.base(), dtype: target.dtype(), offset, row_stride: 0, column_stride };
            // SAFETY: the run lies in a row of the target, and fits a block.
            unsafe { grid::store(grid, (1, count), DType::F32, values[skipped..].as_ptr().cast()) };
            done += count;
        }
    });
}

/// Expands the slices of `input` at `indices`, which are in range.
pub fn index_select(input: &Operand, result: &Operand, indices: &[i64], dim: usize) -> Result<()> {
    if input.rank() == 0 {
        assign(result, input);
        return Ok(());
    }
    for (at, &index) in indices.iter().enumerate() {
        let to = result.layout().select(dim as isize, at as isize)?;
        let from = input.layout().select(dim as isize, index as isize)?;
        assign(&result.with_layout(&to)?, &input.with_layout(&from)?);
    }
    Ok(())
}

impl Kernel for Quantize {
    fn run(&self, inputs: &[Operand], results: &[Operand]) -> Result<()> {
        let (mut result, input) = (results[0], &inputs[0]);
        let (count, encode) = (result.numel(), encoder(self.dtype).expect("checked by the rule"));
        // A contiguous input becomes float32 a part at a time, so a half-precision weight is never held wide.
        let part = if input.is_contiguous() { 16 * BLOCK } else { count.max(1) };
        for first in (0..count).step_by(part) {
            let length = part.min(count - first);
            let mut run = Layout::contiguous(&[length]);
            run.offset = input.offset() + first;
            let values = dense::read::<f32>(&if input.is_contiguous() { input.with_layout(&run)? } else { *input })?;
            let blocks = blocks_mut(&mut result, first, length).chunks_exact_mut(bytes_of(self.dtype, GROUP));
            values.as_chunks().0.iter().zip(blocks).for_each(|(values, block)| encode(values, block));
        }
        Ok(())
    }
}
