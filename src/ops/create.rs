//! Ops that make a tensor from numbers.

use super::attributes::choice;
use super::declare::op;
use super::{Emit, Ints, Rule};
use crate::dtype::{DType, Encoding};
use crate::error::{Result, ensure};
use crate::layout::shape_from;
use crate::tensor::Operand;

choice! {
    /// Uniform on [0, 1), standard normal, or 63 random bits.
    Distribution { Uniform "uniform", Normal "normal", Bits "bits" }
}

op! {
    /// `start + i * step` for each `i` below `length`.
    Internal Arange "arange" (start, step) -> 1 { length: isize, dtype: DType }
    /// Draw number `counter` of the stream `seed`. Both are inputs, so that a recorded graph draws afresh.
    Internal Random "random" (seed, counter) -> 1 { shape: Ints, distribution: Distribution, dtype: DType }
}

/// Refuses inputs that are not single values.
pub(super) fn require_scalars(inputs: &[Operand]) -> Result<()> {
    for shape in inputs.iter().map(Operand::shape) {
        ensure!(shape.is_empty(), Shape, "expected a number, not a tensor of shape {shape:?}");
    }
    Ok(())
}

impl Rule for Arange {
    fn plan(&self, inputs: &[Operand], emit: Emit) -> Result<()> {
        require_scalars(inputs)?;
        emit(&shape_from(&[self.length])?, self.dtype)
    }
}

impl Random {
    /// The bits of the dtype's significand. A uniform draw has no more, so that it cannot round up to 1.
    pub fn precision(&self) -> u32 {
        match (self.dtype, self.dtype.encoding()) {
            (_, Encoding::Mini(format)) => u32::from(format.mantissa_bits) + u32::from(format.bias > 1),
            (DType::BF16, _) => 8,
            (DType::F16, _) => 11,
            _ => 24,
        }
    }
}

impl Rule for Random {
    fn plan(&self, inputs: &[Operand], emit: Emit) -> Result<()> {
        require_scalars(inputs)?;
        let wants_float = self.distribution != Distribution::Bits;
        ensure!(self.dtype.is_float() == wants_float, DType, "cannot draw from this distribution in {}", self.dtype);
        emit(&shape_from(&self.shape)?, self.dtype)
    }
}
