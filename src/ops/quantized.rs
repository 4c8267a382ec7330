//! What ops may do with quantised tensors: read any view of them, and move whole blocks.

use super::declare::op;
use super::index::selected_shape;
use super::{Compute, Emit, Rule, require_float};
use crate::dtype::DType;
use crate::dtype::blocks::encoder;
use crate::error::{Result, ensure};
use crate::layout::wrap_dim;
use crate::tensor::Operand;

op! {
    /// Floats as q4_0 or q8_0, in blocks along the last dim.
    Core Quantize "quantize" (input) -> 1 { dtype: DType }
    /// `indexSelect` along any dim but the last of a quantised tensor, whose blocks it copies as they are.
    Internal PickBlocks "pickBlocks" (input, index) -> 1 { dim: isize }
}

impl Rule for Quantize {
    fn plan(&self, inputs: &[Operand], emit: Emit) -> Result<()> {
        require_float(&inputs[0])?;
        ensure!(encoder(self.dtype).is_some(), DType, "can make q4_0 and q8_0, not {}", self.dtype);
        require_whole_rows(inputs[0].shape(), self.dtype)?;
        emit(inputs[0].shape(), self.dtype)
    }
}

impl Rule for PickBlocks {
    fn plan(&self, inputs: &[Operand], emit: Emit) -> Result<()> {
        let (input, shape) = (&inputs[0], selected_shape(&inputs[0], &inputs[1], self.dim)?);
        let is_row = input.dtype().is_quantized() && wrap_dim(self.dim, input.rank())? + 1 < input.rank();
        ensure!(is_row, Shape, "expected rows of a quantised tensor");
        require_copyable(input, input.dtype())?;
        emit(&shape, input.dtype())
    }
}

impl Compute {
    /// Whether the op's own rule decides about quantised inputs and results.
    pub(super) fn knows_blocks(&self) -> bool {
        matches!(
            self,
            Self::Cast(_)
                | Self::Assign(_)
                | Self::Quantize(_)
                | Self::IndexSelect(_)
                | Self::PickBlocks(_)
                | Self::Matmul(_)
        )
    }
}

#[inline]
pub(super) fn require_plain_inputs(inputs: &[Operand]) -> Result<()> {
    for dtype in inputs.iter().map(Operand::dtype) {
        ensure!(!dtype.is_quantized(), DType, "not defined for {dtype}, which is quantised; call dequantize() first");
    }
    Ok(())
}

pub(super) fn require_plain_result(dtype: DType) -> Result<()> {
    ensure!(
        !dtype.is_quantized(),
        DType,
        "cannot write elements of {dtype}, which is quantised; work in float32, with dequantize() and quantize()"
    );
    Ok(())
}

/// Refuses a shape that a new tensor of a dtype cannot have.
pub fn require_whole_rows(shape: &[usize], dtype: DType) -> Result<()> {
    let size = dtype.block_size();
    let whole = shape.last().unwrap_or(&1).is_multiple_of(size);
    ensure!(whole, Shape, "the last size of {shape:?} is not a multiple of {size}, the block size of {dtype}");
    Ok(())
}

/// Whether each row along the last dim is a run of whole blocks.
pub fn has_whole_blocks(operand: &Operand) -> bool {
    let size = operand.dtype().block_size();
    let mut dims = operand.shape().iter().zip(operand.strides()).rev();
    let rows = dims.next().is_some_and(|(length, &stride)| length.is_multiple_of(size) && stride == 1);
    let aligned = dims.all(|(&length, stride)| length == 1 || stride.unsigned_abs().is_multiple_of(size));
    rows && (operand.numel() == 0 || (aligned && operand.offset().is_multiple_of(size)))
}

/// Refuses a copy into a quantised dtype, unless it moves whole blocks of that dtype.
pub fn require_copyable(source: &Operand, dtype: DType) -> Result<()> {
    if source.dtype() != dtype {
        return require_plain_result(dtype);
    }
    ensure!(
        !dtype.is_quantized() || has_whole_blocks(source),
        Shape,
        "the rows of a {dtype} view with shape {:?}, strides {:?} and offset {} are not whole blocks of {}; call \
         dequantize() first",
        source.shape(),
        source.strides(),
        source.offset(),
        dtype.block_size()
    );
    Ok(())
}
