//! Ops that move elements without computing on them.

use super::declare::op;
use super::quantized::require_copyable;
use super::view::layout_from;
use super::{Emit, Ints, Rule, check_writable};
use crate::dtype::DType;
use crate::error::{Result, ensure};
use crate::layout::{Layout, broadcasts_to, shape_from};
use crate::tensor::Operand;

op! {
    /// A contiguous copy in a dtype.
    Core Cast "cast" (input) -> 1 { dtype: DType }
    /// Writes `source`, broadcast and cast, into `target`.
    Core Assign "assign" [target] (source) -> 0 {}
    /// The adjoint of `asStrided`: `length` zeros, with each element added where the layout puts it.
    Internal StridedSum "stridedSum" (input) -> 1 { length: isize, stride: Ints, offset: isize }
    /// `[height, width, 1, 3 or 4]` times `scale`, rounded and clamped to the bytes of opaque or RGBA pixels.
    Internal Pixels "pixels" (input) -> 1 { scale: f64 }
}

impl Rule for Cast {
    fn plan(&self, inputs: &[Operand], emit: Emit) -> Result<()> {
        require_copyable(&inputs[0], self.dtype)?;
        emit(inputs[0].shape(), self.dtype)
    }
}

impl Rule for Assign {
    fn plan(&self, inputs: &[Operand], _: Emit) -> Result<()> {
        let (target, source) = (inputs[0].shape(), inputs[1].shape());
        ensure!(broadcasts_to(source, target), Shape, "cannot broadcast {source:?} to {target:?}");
        if inputs[0].dtype().is_quantized() {
            inputs.iter().rev().try_for_each(|operand| require_copyable(operand, inputs[0].dtype()))?;
        }
        // One value may go to an element any number of times.
        if source.is_empty() { Ok(()) } else { check_writable(&inputs[0]) }
    }
}

impl Rule for Pixels {
    fn plan(&self, inputs: &[Operand], emit: Emit) -> Result<()> {
        let shape = inputs[0].shape();
        ensure!(matches!(shape.last(), Some(1 | 3 | 4)), Shape, "{shape:?} has no 1, 3 or 4 channels");
        emit(&[&shape[..shape.len() - 1], &[4]].concat(), DType::U8)
    }
}

impl StridedSum {
    /// Where the input's elements go in the result.
    pub fn destination(&self, input: &Operand) -> Result<Layout> {
        let size: Ints = input.shape().iter().map(|&size| size as isize).collect();
        layout_from(&size, &self.stride, self.offset)
    }
}

impl Rule for StridedSum {
    fn plan(&self, inputs: &[Operand], emit: Emit) -> Result<()> {
        let shape = shape_from(&[self.length])?;
        self.destination(&inputs[0])?.check_within(shape[0])?;
        emit(&shape, inputs[0].dtype())
    }
}
