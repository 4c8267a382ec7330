//! Layer and RMS normalisation, with their gradients, a row at a time.

use super::simd::{Vector, slices};
use super::{Kernel, dense, with_vector};
use crate::error::Result;
use crate::ops::normalize::{LayerNorm, LayerNormGrad};
use crate::tensor::{Buffer, Operand};

/// Writes the normalised row, and returns the factor that it was scaled by. The variance is taken around the mean, in a
/// second pass, so a large mean costs no accuracy.
#[inline(never)]
fn normalize<V: Vector>(target: &mut [V::Lane], row: &[V::Lane], eps: f64, center: bool) -> f64 {
    let length = row.len() as f64;
    let mean = V::from(if center { slices::total::<V>(row) / length } else { 0.0 });
    let variance = slices::sum([row], |[x]: [V; 1]| (x - mean) * (x - mean)) / length;
    let factor = 1.0 / (variance + eps).sqrt();
    let scale = V::from(factor);
    slices::update(target, [row], |_, [x]: [V; 1]| (x - mean) * scale);
    factor
}

fn forward<V: Vector>(op: &LayerNorm, inputs: &[Operand], result: &Operand) -> Result<()> {
    let (rows, weight, bias) = (dense::read(&inputs[0])?, dense::read(&inputs[1])?, dense::read(&inputs[2])?);
    let (length, mut output) = (result.size(result.rank() - 1).max(1), dense::write(result)?);
    for (target, row) in output.chunks_exact_mut(length).zip(rows.chunks_exact(length)) {
        normalize::<V>(target, row, op.eps, op.center);
        match (weight.is_empty(), bias.is_empty()) {
            (false, false) => slices::update(target, [&weight, &bias], |x: V, [w, b]| x * w + b),
            (false, true) => slices::update(target, [&weight], |x: V, [w]| x * w),
            (true, false) => slices::add_to::<V>(target, &bias),
            (true, true) => {}
        }
    }
    Ok(())
}

fn backward<V: Vector>(op: &LayerNormGrad, inputs: &[Operand], results: &[Operand]) -> Result<()> {
    let (grads, rows, weight) = (dense::read(&inputs[0])?, dense::read(&inputs[1])?, dense::read(&inputs[2])?);
    let (mut input_grad, mut weight_grad) = (dense::write(&results[0])?, dense::write::<V::Lane>(&results[1])?);
    let mut bias_grad = dense::write::<V::Lane>(&results[2])?;
    weight_grad.fill(Default::default());
    bias_grad.fill(Default::default());
    let length = bias_grad.len().max(1);
    let mut scratch = Buffer::of::<V::Lane>(length)?;
    let scratch = scratch.as_mut_slice();
    for ((target, grad), row) in
        input_grad.chunks_exact_mut(length).zip(grads.chunks_exact(length)).zip(rows.chunks_exact(length))
    {
        let scale = V::from(normalize::<V>(target, row, op.eps, op.center));
        slices::update(&mut weight_grad, [grad, target], |sum: V, [g, x]| sum + g * x);
        slices::add_to::<V>(&mut bias_grad, grad);
        let grad = if weight.is_empty() {
            grad
        } else {
            slices::update(scratch, [grad, &weight], |_, [g, w]: [V; 2]| g * w);
            &*scratch
        };
        let mean = V::from(if op.center { slices::total::<V>(grad) / length as f64 } else { 0.0 });
        let along = V::from(slices::dot::<V>(grad, target) / length as f64);
        slices::update(target, [grad], |x: V, [g]| (g - mean - x * along) * scale);
    }
    Ok(())
}

impl Kernel for LayerNorm {
    fn run(&self, inputs: &[Operand], results: &[Operand]) -> Result<()> {
        with_vector!(results[0].dtype(), forward(self, inputs, &results[0]))
    }
}

impl Kernel for LayerNormGrad {
    fn run(&self, inputs: &[Operand], results: &[Operand]) -> Result<()> {
        with_vector!(results[0].dtype(), backward(self, inputs, results))
    }
}
