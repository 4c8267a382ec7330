//! Fused optimiser steps.

use super::parallel::Job;
use super::simd::Vector;
use super::{Kernel, dense, with_vector};
use crate::error::Result;
use crate::ops::optimize::AdamStep;
use crate::tensor::Operand;

#[inline(never)]
fn adam_loop<V: Vector>(op: &AdamStep, lr: f64, step: f64, state: [&mut [V::Lane]; 3], grad: &[V::Lane]) {
    let rate = V::from(lr / (1.0 - libm::pow(op.beta1, step)));
    let correction = V::from(1.0 / (1.0 - libm::pow(op.beta2, step)).sqrt());
    let shrink = V::from(if op.decoupled { 1.0 - lr * op.weight_decay } else { 1.0 });
    let (penalises, penalty) = (!op.decoupled && op.weight_decay != 0.0, V::from(op.weight_decay));
    let [fresh1, beta2, fresh2, eps] = [1.0 - op.beta1, op.beta2, 1.0 - op.beta2, op.eps].map(V::from);
    // Under zero gradients the moments decay into subnormals and stick there, where each multiplication takes a
    // hundred cycles on some processors. So they become zero at the edge of the normal range.
    let tiny = V::from(if V::LANES == 4 { 16.0 * f64::from(f32::MIN_POSITIVE) } else { 16.0 * f64::MIN_POSITIVE });
    let update = |[parameter, mean, square]: [V; 3], grad: V| {
        let grad = if penalises { grad + parameter * penalty } else { grad };
        let (mean, square) = (mean + (grad - mean) * fresh1, square * beta2 + grad * grad * fresh2);
        let parameter = parameter * shrink - mean * rate / (square.sqrt() * correction + eps);
        [parameter, mean.abs().lt(tiny).select(0.0, mean), square.lt(tiny).select(0.0, square)]
    };
    let [mut parameters, mut means, mut squares] = state.map(|values| values.chunks_exact_mut(V::LANES));
    let mut grads = grad.chunks_exact(V::LANES);
    for (((parameter, mean), square), grad) in (&mut parameters).zip(&mut means).zip(&mut squares).zip(&mut grads) {
        let [p, m, s] = update([V::load(parameter), V::load(mean), V::load(square)], V::load(grad));
        p.store(parameter);
        m.store(mean);
        s.store(square);
    }
    let tails = [parameters.into_remainder(), means.into_remainder(), squares.into_remainder()];
    let load = |values: &[V::Lane]| V::load_partial(values, Default::default());
    let updated = update([load(tails[0]), load(tails[1]), load(tails[2])], load(grads.remainder()));
    updated.into_iter().zip(tails).for_each(|(values, tail)| values.store_partial(tail));
}

fn adam<V: Vector>(op: &AdamStep, inputs: &[Operand]) -> Result<()> {
    let (grad, lr, step) = (dense::read(&inputs[3])?, dense::read_scalar(&inputs[4])?, dense::read_scalar(&inputs[5])?);
    let (mut parameter, mut mean, mut square) =
        (dense::update(&inputs[0])?, dense::update(&inputs[1])?, dense::update(&inputs[2])?);
    if Job::is_short(0.8 * grad.len() as f64) {
        adam_loop::<V>(op, lr, step, [&mut parameter, &mut mean, &mut square], &grad);
        return Ok(());
    }
    let (state, grad) = (((&mut *parameter, 1), (&mut *mean, 1), (&mut *square, 1)), &*grad);
    Job::new(0.8 * grad.len() as f64).zip([grad.len(), 64], state, |range, (parameter, mean, square), _| {
        adam_loop::<V>(op, lr, step, [parameter, mean, square], &grad[range]);
    });
    Ok(())
}

impl Kernel for AdamStep {
    fn run(&self, inputs: &[Operand], _: &[Operand]) -> Result<()> {
        with_vector!(inputs[0].dtype(), adam(self, inputs))
    }
}
