//! Reads and writes at indices that are themselves a tensor.

use super::attributes::choice;
use super::declare::op;
use super::{Emit, Ints, Rule, require_same_dtype, require_shape};
use crate::dtype::{Category, DType};
use crate::error::{Result, ensure};
use crate::layout::{Shape, wrap_dim};
use crate::tensor::Operand;

choice! {
    /// How a scattered element meets the one that is there.
    Combine { Replace "replace", Sum "sum", Prod "prod", Amax "amax", Amin "amin" }
}

op! {
    /// The elements of `input` at `index` along a dim, in `index`'s shape.
    Core Gather "gather" (input, index) -> 1 { dim: isize }
    /// Puts the elements of `source` into `target` at `index` along a dim, in row-major order.
    Core Scatter "scatter" [target] (index, source) -> 0 { dim: isize, combine: Combine }
    /// The slices of `input` at the 1-D `index` along a dim; in float32 if it is quantised.
    Core IndexSelect "indexSelect" (input, index) -> 1 { dim: isize }
    /// Adds the slices of `source` to `target` at the 1-D `index` along a dim.
    Core IndexAdd "indexAdd" [target] (index, source) -> 0 { dim: isize }
    /// Writes the slices of `source` into `target` at the 1-D `index` along a dim. Of equal indices, the last wins.
    Internal IndexCopy "indexCopy" [target] (index, source) -> 0 { dim: isize }
    /// Indices into a dim of a shape as int64, checked, with the negative ones counted from the end.
    Internal WrapIndex "wrapIndex" (index) -> 1 { shape: Ints, dim: isize }
}

pub(super) fn require_indices(index: &Operand) -> Result<()> {
    let fits = index.dtype().category() == Category::Integer || index.numel() == 0;
    ensure!(fits, DType, "indices must have an integer dtype, not {}", index.dtype());
    Ok(())
}

/// Refuses an index of another rank than `other`, or a larger one in any dim but `free`.
fn require_within(index: &Operand, other: &Operand, free: Option<usize>) -> Result<()> {
    let same_rank = index.rank().max(1) == other.rank().max(1);
    let fits = same_rank && (0..index.rank().max(1)).all(|dim| Some(dim) == free || index.size(dim) <= other.size(dim));
    ensure!(
        fits || index.numel() == 0,
        Shape,
        "an index of shape {:?} does not fit a tensor of shape {:?}",
        index.shape(),
        other.shape()
    );
    Ok(())
}

/// The shape of the slices of `input` that a 1-D index picks.
pub(super) fn selected_shape(input: &Operand, index: &Operand, dim: isize) -> Result<Shape> {
    require_indices(index)?;
    let dim = wrap_dim(dim, input.rank())?;
    ensure!(index.rank() <= 1, Shape, "the index must be 1-D, not {:?}", index.shape());
    let mut shape = Shape::from(input.shape());
    match shape.get_mut(dim) {
        Some(size) => *size = index.numel(),
        None => {
            ensure!(index.numel() == 1, Shape, "a 0-d tensor takes one index, not {}", index.numel());
        }
    }
    Ok(shape)
}

impl Rule for Gather {
    fn plan(&self, inputs: &[Operand], emit: Emit) -> Result<()> {
        let (input, index) = (&inputs[0], &inputs[1]);
        require_indices(index)?;
        require_within(index, input, Some(wrap_dim(self.dim, input.rank())?))?;
        emit(index.shape(), input.dtype())
    }
}

impl Rule for Scatter {
    fn plan(&self, inputs: &[Operand], _: Emit) -> Result<()> {
        let (target, index, source) = (inputs[0], inputs[1], inputs[2]);
        require_indices(&index)?;
        require_same_dtype(&[target, source])?;
        require_within(&index, &target, Some(wrap_dim(self.dim, target.rank())?))?;
        require_within(&index, &source, None)
    }
}

impl Rule for IndexSelect {
    fn plan(&self, inputs: &[Operand], emit: Emit) -> Result<()> {
        let dtype = if inputs[0].dtype().is_quantized() { DType::F32 } else { inputs[0].dtype() };
        emit(&selected_shape(&inputs[0], &inputs[1], self.dim)?, dtype)
    }
}

/// Refuses a source that is not the slices of the target that the index picks.
fn require_slices(inputs: &[Operand], dim: isize) -> Result<()> {
    require_same_dtype(&[inputs[0], inputs[2]])?;
    require_shape("the source", &inputs[2], &selected_shape(&inputs[0], &inputs[1], dim)?)
}

impl Rule for IndexAdd {
    fn plan(&self, inputs: &[Operand], _: Emit) -> Result<()> {
        require_slices(inputs, self.dim)
    }
}

impl Rule for IndexCopy {
    fn plan(&self, inputs: &[Operand], _: Emit) -> Result<()> {
        require_slices(inputs, self.dim)
    }
}

impl Rule for WrapIndex {
    fn plan(&self, inputs: &[Operand], emit: Emit) -> Result<()> {
        require_indices(&inputs[0])?;
        wrap_dim(self.dim, self.shape.len())?;
        emit(inputs[0].shape(), DType::I64)
    }
}
