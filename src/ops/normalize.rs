//! Fused ops that normalise each row, with their fused gradients.

use super::declare::op;
use super::index::require_indices;
use super::{Emit, Rule, require_float, require_shape};
use crate::error::{Result, ensure};
use crate::layout::wrap_dim;
use crate::tensor::Operand;

op! {
    /// The softmax along a dim, or its logarithm.
    Core Softmax "softmax" (input) -> 1 { dim: isize, log: bool }
    /// The gradient of `softmax`, from its result.
    Internal SoftmaxGrad "softmaxGrad" (grad, output) -> 1 { dim: isize, log: bool }
    /// Layer normalisation over the last dim. Without `center` the mean is left in, which is RMS normalisation.
    Core LayerNorm "layerNorm" (input, weight?, bias?) -> 1 { eps: f64, center: bool }
    /// The gradients of `layerNorm`'s input, weight and bias.
    Internal LayerNormGrad "layerNormGrad" (grad, input, weight?) -> 3 { eps: f64, center: bool }
    /// The loss of each row of logits against its class, and the number of rows that are not ignored.
    Core CrossEntropy "crossEntropy" (logits, target) -> 2 { ignore_index: isize }
    /// The gradient of `crossEntropy`'s logits.
    Internal CrossEntropyGrad "crossEntropyGrad" (grad, logits, target) -> 1 { ignore_index: isize }
}

impl Rule for Softmax {
    fn plan(&self, inputs: &[Operand], emit: Emit) -> Result<()> {
        require_float(&inputs[0])?;
        wrap_dim(self.dim, inputs[0].rank())?;
        emit(inputs[0].shape(), inputs[0].dtype())
    }
}

impl Rule for SoftmaxGrad {
    fn plan(&self, inputs: &[Operand], emit: Emit) -> Result<()> {
        require_shape("the gradient", &inputs[0], inputs[1].shape())?;
        Softmax { dim: self.dim, log: self.log }.plan(&inputs[1..], emit)
    }
}

/// The last dim of a float tensor, which the parameters that are present must have as their shape.
fn row_shape<'a>(input: &Operand<'a>, parameters: &[Operand]) -> Result<&'a [usize]> {
    require_float(input)?;
    ensure!(input.rank() > 0, Shape, "cannot normalise a 0-d tensor");
    let row = &input.shape()[input.rank() - 1..];
    parameters.iter().try_for_each(|parameter| require_shape("the weight or bias", parameter, row))?;
    Ok(row)
}

impl Rule for LayerNorm {
    fn plan(&self, inputs: &[Operand], emit: Emit) -> Result<()> {
        row_shape(&inputs[0], &inputs[1..])?;
        emit(inputs[0].shape(), inputs[0].dtype())
    }
}

impl Rule for LayerNormGrad {
    fn plan(&self, inputs: &[Operand], emit: Emit) -> Result<()> {
        let (input, row) = (&inputs[1], row_shape(&inputs[1], &inputs[2..])?);
        require_shape("the gradient", &inputs[0], input.shape())?;
        emit(input.shape(), input.dtype())?;
        emit(row, input.dtype().compute())?;
        emit(row, input.dtype().compute())
    }
}

fn check_classes(logits: &Operand, target: &Operand) -> Result<()> {
    require_float(logits)?;
    require_indices(target)?;
    ensure!(logits.rank() == 2, Shape, "logits must be [batch, classes], not {:?}", logits.shape());
    require_shape("the target", target, &logits.shape()[..1])
}

impl Rule for CrossEntropy {
    fn plan(&self, inputs: &[Operand], emit: Emit) -> Result<()> {
        check_classes(&inputs[0], &inputs[1])?;
        emit(inputs[1].shape(), inputs[0].dtype().compute())?;
        emit(&[], inputs[0].dtype().compute())
    }
}

impl Rule for CrossEntropyGrad {
    fn plan(&self, inputs: &[Operand], emit: Emit) -> Result<()> {
        check_classes(&inputs[1], &inputs[2])?;
        require_shape("the gradient", &inputs[0], inputs[2].shape())?;
        emit(inputs[1].shape(), inputs[1].dtype())
    }
}
