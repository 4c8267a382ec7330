//! The gates of one step of an LSTM or a GRU, in float32. The number of gates, 4 or 3, tells which it is.

use super::declare::op;
use super::{Emit, Rule, require_same_dtype, require_shape};
use crate::dtype::DType;
use crate::error::{Result, ensure};
use crate::tensor::Operand;

op! {
    /// The next hidden state, and an LSTM's next cell, from the input's and the hidden state's shares of the gates.
    /// `state` is an LSTM's cell, or a GRU's hidden state. A GRU's second result is empty.
    Internal Gates "gates" (input, hidden, state) -> 2 {}
    /// The gradients of the inputs of `gates`, from those of its results. An LSTM's two shares have the same gradient,
    /// so its second result is empty.
    Internal GatesGrad "gatesGrad" (input, hidden, state, first, second) -> 3 {}
}

/// Checks the inputs, and tells whether they are an LSTM's.
pub fn is_lstm(inputs: &[Operand]) -> Result<bool> {
    let (shares, state) = (inputs[0].shape(), inputs[2].shape());
    require_same_dtype(inputs)?;
    require_shape("the hidden state's share", &inputs[1], shares)?;
    inputs[3..].iter().try_for_each(|grad| require_shape("a gradient", grad, state))?;
    let has = |gates| matches!((shares, state), ([a @ .., wide], [b @ .., width]) if a == b && *wide == gates * width);
    let fits = inputs[0].dtype() == DType::F32 && inputs[2].numel() > 0 && (has(3) || has(4));
    ensure!(fits, Shape, "{shares:?} are not the float32 gates of a state of shape {state:?}");
    Ok(has(4))
}

/// A result's shape if the cell has that result, and else an empty one.
fn emit_if(emit: Emit, has: bool, shape: &[usize]) -> Result<()> {
    emit(if has { shape } else { &[0] }, DType::F32)
}

impl Rule for Gates {
    fn plan(&self, inputs: &[Operand], emit: Emit) -> Result<()> {
        let is_lstm = is_lstm(inputs)?;
        emit(inputs[2].shape(), DType::F32)?;
        emit_if(emit, is_lstm, inputs[2].shape())
    }
}

impl Rule for GatesGrad {
    fn plan(&self, inputs: &[Operand], emit: Emit) -> Result<()> {
        let is_lstm = is_lstm(inputs)?;
        emit(inputs[0].shape(), DType::F32)?;
        emit_if(emit, !is_lstm, inputs[0].shape())?;
        emit(inputs[2].shape(), DType::F32)
    }
}
