//! Layer and RMS normalisation, with their gradients, a row at a time.

use super::parallel::{Disjoint, Job};
use super::simd::{Vector, slices};
use super::{Kernel, dense, with_vector};
use crate::error::Result;
use crate::ops::normalize::{LayerNorm, LayerNormGrad};
use crate::tensor::{Buffer, Operand};

/// The backward pass is cut into at most this many parts, of at least that many elements.
const MOST_PARTS: usize = 16;
const LEAST_PART: usize = 8192;

/// About how long it takes to normalise rows of `length`, with `elements` in all.
fn nanos(elements: usize, length: usize) -> f64 {
    elements as f64 * (0.4 + 30.0 / length as f64)
}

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
    let (rows, weight, bias) = (&*rows, &*weight, &*bias);
    Job::new(nanos(rows.len(), length)).rows(&mut output, length, &|first, output, _| {
        for (target, row) in output.chunks_exact_mut(length).zip(rows[first * length..].chunks_exact(length)) {
            normalize::<V>(target, row, op.eps, op.center);
            match (weight.is_empty(), bias.is_empty()) {
                (false, false) => slices::update(target, [weight, bias], |x: V, [w, b]| x.mul_add(w, b)),
                (false, true) => slices::update(target, [weight], |x: V, [w]| x * w),
                (true, false) => slices::add_to::<V>(target, bias),
                (true, true) => {}
            }
        }
    });
    Ok(())
}

fn backward<V: Vector>(op: &LayerNormGrad, inputs: &[Operand], results: &[Operand]) -> Result<()> {
    let (grads, rows, weight) = (dense::read(&inputs[0])?, dense::read(&inputs[1])?, dense::read(&inputs[2])?);
    let (mut input_grad, mut weight_grad) = (dense::write(&results[0])?, dense::write::<V::Lane>(&results[1])?);
    let mut bias_grad = dense::write::<V::Lane>(&results[2])?;
    let (length, grads, rows, weight) = (bias_grad.len().max(1), &*grads, &*rows, &*weight);
    // Each part sums the parameters' gradients over its own rows. The parts follow from the shape alone.
    let count = rows.len() / length;
    let parts = (rows.len() / LEAST_PART).min(count / 8).clamp(1, MOST_PARTS);
    let mut partials = Buffer::of::<V::Lane>(length.saturating_mul(2 * parts))?;
    let (sums, targets) = (Disjoint::new(partials.as_mut_slice()), Disjoint::new(&mut input_grad));
    let job = Job::with_scratch(2.0 * nanos(rows.len(), length), length * size_of::<V::Lane>())?;
    job.run(parts, &|part, scratch| {
        let each = count.div_ceil(parts);
        let (own, scratch) = (count.min(part * each)..count.min(part * each + each), scratch.take(length));
        // SAFETY: each part has its own sums and rows.
        let (sums, targets) = unsafe { (sums.rows(part..part + 1, 2 * length), targets.rows(own.clone(), length)) };
        sums.fill(Default::default());
        let (weight_grad, bias_grad) = sums.split_at_mut(length);
        for (at, target) in own.zip(targets.chunks_exact_mut(length)) {
            let grad = &grads[at * length..][..length];
            let scale = V::from(normalize::<V>(target, &rows[at * length..][..length], op.eps, op.center));
            slices::update(weight_grad, [grad, target], |sum: V, [g, x]| g.mul_add(x, sum));
            slices::add_to::<V>(bias_grad, grad);
            let grad = if weight.is_empty() {
                grad
            } else {
                slices::update(scratch, [grad, weight], |_, [g, w]: [V; 2]| g * w);
                &*scratch
            };
            let mean = V::from(if op.center { slices::total::<V>(grad) / length as f64 } else { 0.0 });
            let along = V::from(slices::dot::<V>(grad, target) / length as f64);
            slices::update(target, [grad], |x: V, [g]| (g - mean - x * along) * scale);
        }
    });
    weight_grad.fill(Default::default());
    bias_grad.fill(Default::default());
    for sums in partials.as_mut_slice().chunks_exact(2 * length) {
        slices::add_to::<V>(&mut weight_grad, sums);
        slices::add_to::<V>(&mut bias_grad, &sums[length..]);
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
