//! Softmax and cross-entropy, with their gradients, a line at a time.

use std::ops::Range;

use super::lines::{self, Line, LineKernel, rows_a_line};
use super::parallel::{Job, Scratch};
use super::simd::{Float, Vector};
use super::{Kernel, dense, with_vector};
use crate::error::{Result, error};
use crate::layout::wrap_dim;
use crate::ops::normalize::{CrossEntropy, CrossEntropyGrad, Softmax, SoftmaxGrad};
use crate::tensor::Operand;

/// Writes `exp(row - top)`, and returns `top`, the row's largest element, with the sum. A NaN reaches the sum.
#[inline(never)]
fn shifted_exp<V: Vector, const W: bool>(line: Line<V, W>, target: &mut [V::Lane], row: &[V::Lane]) -> (V, V) {
    let top = line.top(row, |[x]| x, |a, b| a.at_least(b));
    line.update(target, [row], |_, [x]| (x - top).exp_inline());
    (top, line.sum(target))
}

#[inline(never)]
fn logarithm<V: Vector>(x: V) -> V {
    x.ln()
}

/// About how long rows take, with `elements` in all.
fn nanos<V: Vector>(elements: usize) -> f64 {
    elements as f64 * if V::LANES == 4 { 1.2 } else { 3.5 }
}

/// Softmax or its logarithm. If there are `factors`, a softmax is scaled by its row's.
struct Forward<'a, T> {
    log: bool,
    factors: &'a [T],
}

impl<V: Vector> LineKernel<V> for Forward<'_, V::Lane> {
    #[inline(always)]
    fn line<const W: bool>(&mut self, line: Line<V, W>, [row, _]: [&[V::Lane]; 2], target: &mut [V::Lane]) {
        let (top, sum) = shifted_exp(line, target, row);
        if self.log {
            let log = logarithm(sum);
            line.update(target, [row], |_, [x]| x - top - log);
        } else {
            let scale = if self.factors.is_empty() { V::from(1.0) } else { line.get(self.factors) } / sum;
            line.update(target, [], |power, []| power * scale);
        }
    }
}

#[inline(never)]
fn forward<V: Vector>(
    kernel: Forward<V::Lane>,
    length: usize,
    rows: &[V::Lane],
    output: &mut [V::Lane],
    scratch: &mut Scratch,
) {
    lines::run::<V>(kernel, length, [&rows[..output.len()], &[]], output, scratch);
}

fn softmax<V: Vector>(op: &Softmax, input: &Operand, result: &Operand) -> Result<()> {
    let dim = wrap_dim(op.dim, input.rank())?;
    let (length, rows, mut output) =
        (input.size(dim).max(1), dense::read_rows(input, dim)?, dense::write_rows(result, dim)?);
    let rows = &*rows;
    Job::with_scratch(nanos::<V>(rows.len()), lines::room::<V>(length))?.rows(
        &mut output,
        length,
        &|first, output, scratch| {
            forward::<V>(Forward { log: op.log, factors: &[] }, length, &rows[first * length..], output, scratch);
        },
    );
    Ok(())
}

impl<V: Vector> LineKernel<V> for &SoftmaxGrad {
    const READS_SECOND: bool = true;

    #[inline(always)]
    fn line<const W: bool>(&mut self, line: Line<V, W>, [output, grad]: [&[V::Lane]; 2], target: &mut [V::Lane]) {
        if self.log {
            let sum = line.sum(grad);
            line.update(target, [grad, output], |_, [g, y]| g - y.exp() * sum);
        } else {
            let mean = line.dot(grad, output);
            line.update(target, [grad, output], |_, [g, y]| y * (g - mean));
        }
    }
}

fn softmax_grad<V: Vector>(op: &SoftmaxGrad, inputs: &[Operand], result: &Operand) -> Result<()> {
    let dim = wrap_dim(op.dim, result.rank())?;
    let (grads, outputs) = (dense::read_rows(&inputs[0], dim)?, dense::read_rows(&inputs[1], dim)?);
    let (length, mut targets) = (result.size(dim).max(1), dense::write_rows(result, dim)?);
    let (grads, outputs) = (&*grads, &*outputs);
    let job = Job::with_scratch(0.5 * nanos::<V>(grads.len()), lines::room::<V>(length))?;
    job.rows(&mut targets, length, &|first, targets, scratch| {
        let own = first * length..first * length + targets.len();
        lines::run::<V>(op, length, [&outputs[own.clone()], &grads[own]], targets, scratch);
    });
    Ok(())
}

/// Checks that each target is a class or is ignored, and counts those that are classes.
fn count_classes(targets: &[i64], classes: usize, ignore_index: isize) -> Result<usize> {
    // No branch, so that it makes a vector loop. The second value is negative after a target that is out of range.
    let (ignored, last) = (ignore_index as i64, classes as i64 - 1);
    let sign = |target: i64| if target == ignored { 0 } else { target | last.wrapping_sub(target) };
    let note = |(count, signs), &target: &i64| (count + i64::from(target != ignored), signs | sign(target));
    let (count, signs) = targets.iter().fold((0, 0), note);
    if signs >= 0 {
        return Ok(count as usize);
    }
    let target = targets.iter().copied().find(|&target| sign(target) < 0).unwrap_or_default();
    Err(error!(Index, "target {target} is out of range for {classes} classes"))
}

/// Turns each row's logit for its class into its loss.
struct Losses<'a, T> {
    losses: &'a mut [T],
    powers: &'a mut [T],
}

impl<V: Vector> LineKernel<V> for Losses<'_, V::Lane> {
    const WRITES: bool = false;

    #[inline(always)]
    fn line<const W: bool>(&mut self, line: Line<V, W>, [row, _]: [&[V::Lane]; 2], _: &mut [V::Lane]) {
        let (top, sum) = shifted_exp(line, self.powers, row);
        let loss = top - line.get(self.losses) + logarithm(sum);
        line.set(self.losses, loss);
    }
}

/// Visits ranges of rows that cover those that are not ignored. Ignored rows are worth skipping only if they are long.
#[inline(never)]
fn for_each_counted(targets: &[i64], woven: bool, ignore_index: isize, visit: &mut dyn FnMut(Range<usize>)) {
    if woven {
        return visit(0..targets.len());
    }
    let mut first = 0;
    for run in targets.split(|&target| target == ignore_index as i64) {
        visit(first..first + run.len());
        first += run.len() + 1;
    }
}

fn cross_entropy<V: Vector>(op: &CrossEntropy, inputs: &[Operand], results: &[Operand]) -> Result<()> {
    let (classes, logits, targets) = (inputs[0].size(1), dense::read::<V::Lane>(&inputs[0])?, dense::read(&inputs[1])?);
    let (logits, targets) = (&*logits, &*targets);
    let (counted, span) = (count_classes(targets, classes, op.ignore_index)?, classes * rows_a_line::<V>(classes));
    let ignores_some = counted < targets.len();
    let room = span.saturating_mul(size_of::<V::Lane>()).saturating_add(lines::room::<V>(classes));
    let job = Job::with_scratch(nanos::<V>(logits.len()), room)?;
    job.rows(&mut dense::write::<V::Lane>(&results[0])?, 1, &|first, losses, scratch| {
        let (powers, targets, length) = (scratch.take(span), &targets[first..][..losses.len()], classes.max(1));
        for_each_counted(targets, rows_a_line::<V>(classes) > 1, op.ignore_index, &mut |rows| {
            let logits = &logits[(first + rows.start) * classes..(first + rows.end) * classes];
            let losses = &mut losses[rows.clone()];
            for ((loss, row), &target) in losses.iter_mut().zip(logits.chunks_exact(length)).zip(&targets[rows]) {
                *loss = row.get(target as usize).copied().unwrap_or_default();
            }
            lines::run::<V>(Losses { losses, powers }, length, [logits, &[]], &mut [], scratch);
        });
        if ignores_some {
            let ignored = losses.iter_mut().zip(targets).filter(|pair| *pair.1 == op.ignore_index as i64);
            ignored.for_each(|(loss, _)| *loss = Default::default());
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
    let job = Job::with_scratch(nanos::<V>(logits.len()), lines::room::<V>(classes))?;
    job.rows(&mut dense::write(result)?, classes, &|first, output, scratch| {
        let (targets, grads) = (&targets[first..][..output.len() / classes], &grads[first..]);
        for_each_counted(targets, rows_a_line::<V>(classes) > 1, op.ignore_index, &mut |rows| {
            let kernel = Forward { log: false, factors: &grads[rows.clone()] };
            let output = &mut output[rows.start * classes..rows.end * classes];
            forward::<V>(kernel, classes, &logits[(first + rows.start) * classes..], output, scratch);
        });
        for ((row, &target), &grad) in output.chunks_exact_mut(classes).zip(targets).zip(grads) {
            if target == op.ignore_index as i64 {
                row.fill(Default::default());
            } else {
                row[target as usize] += Float::from_f64(-grad.into());
            }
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
