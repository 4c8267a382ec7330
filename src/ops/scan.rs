//! Running results along a dim. Floats are carried in float64.

use super::attributes::choice;
use super::declare::op;
use super::reduce::total_dtype;
use super::{Emit, Rule, require_float, require_shape};
use crate::dtype::DType;
use crate::error::Result;
use crate::layout::wrap_dim;
use crate::tensor::Operand;

choice! {
    /// Which end of the order is looked for.
    Extreme { Max "max", Min "min" }
}

op! {
    /// The running sum. Integers and bools sum to int64 unless `dtype` says otherwise.
    Internal Cumsum "cumsum" (input) -> 1 { dim: isize, dtype: Option<DType> }
    /// The running product.
    Internal Cumprod "cumprod" (input) -> 1 { dim: isize, dtype: Option<DType> }
    /// The logarithm of the running sum of exponentials.
    Internal Logcumsumexp "logcumsumexp" (input) -> 1 { dim: isize }
    /// The index of the last extreme element so far, or of the last NaN.
    Internal RunningIndex "runningIndex" (input) -> 1 { dim: isize, extreme: Extreme }
    /// `y[i] = factor[i] * y[i - 1] + term[i]`, from `y[0] = term[0]`. The gradients of running results have this form.
    Internal Recurrence "recurrence" (factor, term) -> 1 { dim: isize }
}

fn emit_like(input: &Operand, dim: isize, dtype: DType, emit: Emit) -> Result<()> {
    wrap_dim(dim, input.rank())?;
    emit(input.shape(), dtype)
}

impl Rule for Cumsum {
    fn plan(&self, inputs: &[Operand], emit: Emit) -> Result<()> {
        emit_like(&inputs[0], self.dim, total_dtype(&inputs[0], self.dtype), emit)
    }
}

impl Rule for Cumprod {
    fn plan(&self, inputs: &[Operand], emit: Emit) -> Result<()> {
        emit_like(&inputs[0], self.dim, total_dtype(&inputs[0], self.dtype), emit)
    }
}

impl Rule for Logcumsumexp {
    fn plan(&self, inputs: &[Operand], emit: Emit) -> Result<()> {
        require_float(&inputs[0])?;
        emit_like(&inputs[0], self.dim, inputs[0].dtype(), emit)
    }
}

impl Rule for RunningIndex {
    fn plan(&self, inputs: &[Operand], emit: Emit) -> Result<()> {
        emit_like(&inputs[0], self.dim, DType::I64, emit)
    }
}

impl Rule for Recurrence {
    fn plan(&self, inputs: &[Operand], emit: Emit) -> Result<()> {
        require_float(&inputs[1])?;
        require_shape("the factor", &inputs[0], inputs[1].shape())?;
        emit_like(&inputs[1], self.dim, inputs[1].dtype(), emit)
    }
}
