//! Softmax and cross-entropy, with their gradients, a row at a time.

use super::parallel::Job;
use super::simd::{Float, Vector, slices};
use super::{Kernel, dense, with_vector};
use crate::error::{Result, ensure};
use crate::layout::wrap_dim;
use crate::ops::normalize::{CrossEntropy, CrossEntropyGrad, Softmax, SoftmaxGrad};
use crate::tensor::Operand;

const SHORT_ROW: usize = 15;

/// Writes `exp(row - top)`, and returns `top`, the row's largest element, with the sum. A NaN reaches the sum.
#[inline(never)]
pub fn shifted_exp<V: Vector>(target: &mut [V::Lane], row: &[V::Lane]) -> (f64, f64) {
    let tops = slices::fold([row], V::from(f64::NEG_INFINITY), |[x]| x, |a, b| a.at_least(b)).to_array();
    let top =
        tops.as_ref().iter().fold(f64::NEG_INFINITY, |top, &lane| if lane.into() > top { lane.into() } else { top });
    let shift = V::from(top);
    slices::update(target, [row], |_, [x]: [V; 1]| (x - shift).exp());
    (top, slices::total::<V>(target))
}

#[inline(never)]
pub fn scale<V: Vector>(row: &mut [V::Lane], factor: f64) {
    let factor = V::from(factor);
    slices::update(row, [], |x: V, []| x * factor);
}

/// About how long rows of `length` take, with `elements` in all.
fn nanos<V: Vector>(elements: usize, length: usize) -> f64 {
    elements as f64 * (if V::LANES == 4 { 1.0 } else { 6.0 } + 30.0 / length.max(1) as f64)
}

/// Softmax with a row in each lane, for rows too short to fill vectors.
#[inline(never)]
fn short_rows<V: Vector>(output: &mut [V::Lane], rows: &[V::Lane], length: usize, log: bool) {
    let mut columns = [V::from(0.0); SHORT_ROW];
    let columns = &mut columns[..length];
    for (output, rows) in output.chunks_mut(V::LANES * length).zip(rows.chunks(V::LANES * length)) {
        // The last group repeats its last row.
        let start = |lane: usize| (lane * length).min(rows.len() - length);
        let (mut top, mut sum) = (V::from(f64::NEG_INFINITY), V::from(0.0));
        for (at, column) in columns.iter_mut().enumerate() {
            *column = V::from_fn(|lane| rows[start(lane) + at]);
            top = top.at_least(*column);
        }
        for column in columns.iter_mut() {
            let (shifted, power) = (*column - top, (*column - top).exp());
            (*column, sum) = (if log { shifted } else { power }, sum + power);
        }
        let total = if log { sum.ln() } else { sum };
        for (at, &column) in columns.iter().enumerate() {
            let values = if log { column - total } else { column / total }.to_array();
            (0..V::LANES).for_each(|lane| output[start(lane) + at] = values.as_ref()[lane]);
        }
    }
}

fn softmax<V: Vector>(op: &Softmax, input: &Operand, result: &Operand) -> Result<()> {
    let dim = wrap_dim(op.dim, input.rank())?;
    let (length, rows, mut output) =
        (input.size(dim).max(1), dense::read_rows(input, dim)?, dense::write_rows(result, dim)?);
    let rows = &*rows;
    Job::new(nanos::<V>(rows.len(), length)).rows(&mut output, length, &|first, output, _| {
        if length <= SHORT_ROW && V::LANES == 4 {
            return short_rows::<V>(output, &rows[first * length..][..output.len()], length, op.log);
        }
        for (target, row) in output.chunks_exact_mut(length).zip(rows[first * length..].chunks_exact(length)) {
            let (top, sum) = shifted_exp::<V>(target, row);
            if op.log {
                let (top, log) = (V::from(top), V::from(libm::log(sum)));
                slices::update(target, [row], |_, [x]: [V; 1]| x - top - log);
            } else {
                scale::<V>(target, 1.0 / sum);
            }
        }
    });
    Ok(())
}

fn softmax_grad<V: Vector>(op: &SoftmaxGrad, inputs: &[Operand], result: &Operand) -> Result<()> {
    let dim = wrap_dim(op.dim, result.rank())?;
    let (grads, outputs) = (dense::read_rows(&inputs[0], dim)?, dense::read_rows(&inputs[1], dim)?);
    let (length, mut targets) = (result.size(dim).max(1), dense::write_rows(result, dim)?);
    let (grads, outputs) = (&*grads, &*outputs);
    Job::new(0.5 * nanos::<V>(grads.len(), length)).rows(&mut targets, length, &|first, targets, _| {
        for (at, target) in (first..).zip(targets.chunks_exact_mut(length)) {
            let (grad, output) = (&grads[at * length..][..length], &outputs[at * length..][..length]);
            if op.log {
                let sum = V::from(slices::total::<V>(grad));
                slices::update(target, [grad, output], |_, [g, y]: [V; 2]| g - y.exp() * sum);
            } else {
                let mean = V::from(slices::dot::<V>(grad, output));
                slices::update(target, [grad, output], |_, [g, y]: [V; 2]| y * (g - mean));
            }
        }
    });
    Ok(())
}

/// Checks that each target is a class or is ignored, and counts those that are classes.
fn count_classes(targets: &[i64], classes: usize, ignore_index: isize) -> Result<usize> {
    targets.iter().filter(|&&target| target != ignore_index as i64).try_fold(0, |count, target| {
        ensure!((0..classes as i64).contains(target), Index, "target {target} is out of range for {classes} classes");
        Ok(count + 1)
    })
}

fn cross_entropy<V: Vector>(op: &CrossEntropy, inputs: &[Operand], results: &[Operand]) -> Result<()> {
    let (classes, logits, targets) = (inputs[0].size(1), dense::read::<V::Lane>(&inputs[0])?, dense::read(&inputs[1])?);
    let (logits, targets) = (&*logits, &*targets);
    let counted = count_classes(targets, classes, op.ignore_index)?;
    let job = Job::with_scratch(nanos::<V>(logits.len(), classes), classes.saturating_mul(size_of::<V::Lane>()))?;
    job.rows(&mut dense::write::<V::Lane>(&results[0])?, 1, &|first, losses, scratch| {
        let scratch = scratch.take(classes);
        for (at, loss) in (first..).zip(losses) {
            *loss = Default::default();
            if targets[at] != op.ignore_index as i64 {
                let row = &logits[at * classes..][..classes];
                let (top, sum) = shifted_exp::<V>(scratch, row);
                *loss = Float::from_f64(top - row[targets[at] as usize].into() + libm::log(sum));
            }
        }
    });
    dense::write::<V::Lane>(&results[1])?[0] = Float::from_f64(counted as f64);
    Ok(())
}

fn cross_entropy_grad<V: Vector>(op: &CrossEntropyGrad, inputs: &[Operand], result: &Operand) -> Result<()> {
    let (grads, logits) = (dense::read::<V::Lane>(&inputs[0])?, dense::read::<V::Lane>(&inputs[1])?);
    let (classes, targets) = (result.size(1), dense::read(&inputs[2])?);
    let (grads, logits, targets) = (&*grads, &*logits, &*targets);
    count_classes(targets, classes, op.ignore_index)?;
    Job::new(nanos::<V>(logits.len(), classes)).rows(&mut dense::write(result)?, classes, &|first, output, _| {
        for (at, row) in (first..).zip(output.chunks_exact_mut(classes)) {
            if targets[at] == op.ignore_index as i64 {
                row.fill(Default::default());
                continue;
            }
            let (class, grad): (_, f64) = (targets[at] as usize, grads[at].into());
            let (_, sum) = shifted_exp::<V>(row, &logits[at * classes..][..classes]);
            let own = (row[class].into() / sum - 1.0) * grad;
            scale::<V>(row, grad / sum);
            row[class] = Float::from_f64(own);
        }
    });
    Ok(())
}

impl Kernel for Softmax {
    fn run(&self, inputs: &[Operand], results: &[Operand]) -> Result<()> {
        with_vector!(results[0].dtype(), softmax(self, &inputs[0], &results[0]))
    }
}

impl Kernel for SoftmaxGrad {
    fn run(&self, inputs: &[Operand], results: &[Operand]) -> Result<()> {
        with_vector!(results[0].dtype(), softmax_grad(self, inputs, &results[0]))
    }
}

impl Kernel for CrossEntropy {
    fn run(&self, inputs: &[Operand], results: &[Operand]) -> Result<()> {
        with_vector!(results[0].dtype(), cross_entropy(self, inputs, results))
    }
}

impl Kernel for CrossEntropyGrad {
    fn run(&self, inputs: &[Operand], results: &[Operand]) -> Result<()> {
        with_vector!(results[0].dtype(), cross_entropy_grad(self, inputs, &results[0]))
    }
}
