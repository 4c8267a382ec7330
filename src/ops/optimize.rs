//! Fused optimiser steps.

use super::create::require_scalars;
use super::declare::op;
use super::{Emit, Rule, require_float, require_shape};
use crate::error::Result;
use crate::tensor::Operand;

op! {
    /// One step of Adam, or of AdamW if `decoupled`. The rate and the step number are inputs, so that a recorded graph
    /// follows them.
    Internal AdamStep "adamStep" [parameter, mean, square] (grad, lr, step) -> 0 {
        beta1: f64, beta2: f64, eps: f64, weight_decay: f64, decoupled: bool,
    }
}

impl Rule for AdamStep {
    fn plan(&self, inputs: &[Operand], _: Emit) -> Result<()> {
        for input in &inputs[..4] {
            require_float(input)?;
            require_shape("a gradient or moment", input, inputs[0].shape())?;
        }
        require_scalars(&inputs[4..])
    }
}
