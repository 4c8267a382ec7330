//! Layer and RMS normalisation, with their gradients, a line at a time.

use super::lines::{self, Line, LineKernel, rows_a_line};
use super::parallel::{Job, no_rows};
use super::simd::{Float, Vector, slices};
use super::{Kernel, dense, with_vector};
use crate::error::Result;
use crate::ops::normalize::{LayerNorm, LayerNormGrad};
use crate::tensor::{Buffer, Operand};

/// The backward pass is cut into at most this many parts, of at least that many elements.
const MOST_PARTS: usize = 16;
const LEAST_PART: usize = 8192;

/// About how long it takes to normalise an element.
const NANOS: f64 = 0.5;

/// Each row's mean, and the factor that gives it a variance of 1. The variance is taken around the mean, in a second
/// pass, so a large mean costs no accuracy; and the mean around an element, so that a constant row's is exact.
#[inline(always)]
fn moments<V: Vector, const W: bool>(line: Line<V, W>, row: &[V::Lane], eps: V, center: bool) -> (V, V) {
    let mut mean = V::from(0.0);
    if center {
        let first = line.first(row);
        mean = first + line.mean([row], |[x]| x - first);
    }
    (mean, (line.mean([row], |[x]| (x - mean) * (x - mean)) + eps).sqrt().recip())
}

/// A parameter as a line holds it, or `neutral` in each place if it is absent.
#[inline(never)]
fn spread<V: Vector>(parameter: &Operand, length: usize, neutral: f64) -> Result<Buffer> {
    let (values, rows) = (dense::read::<V::Lane>(parameter)?, rows_a_line::<V>(length));
    let mut line = Buffer::of::<V::Lane>(length * rows)?;
    let places = line.as_mut_slice::<V::Lane>();
    if values.is_empty() {
        places.fill(Float::from_f64(neutral));
    } else if rows == 1 {
        places.copy_from_slice(&values);
    } else {
        places.chunks_exact_mut(V::LANES).zip(&*values).for_each(|(lanes, &value)| V::splat(value).store(lanes));
    }
    Ok(line)
}

#[derive(Clone, Copy)]
struct Forward<'a, V: Vector> {
    eps: V,
    center: bool,
    /// The weight and the bias, unless both are absent.
    affine: Option<[&'a [V::Lane]; 2]>,
}

impl<V: Vector> LineKernel<V> for Forward<'_, V> {
    #[inline(always)]
    fn line<const W: bool>(&mut self, line: Line<V, W>, [row, _]: [&[V::Lane]; 2], target: &mut [V::Lane]) {
        let (mean, scale) = moments(line, row, self.eps, self.center);
        match self.affine {
            Some([weight, bias]) => {
                line.update(target, [row, weight, bias], |_, [x, w, b]| ((x - mean) * scale).mul_add(w, b))
            }
            None => line.update(target, [row], |_, [x]| (x - mean) * scale),
        }
    }
}

fn forward<V: Vector>(op: &LayerNorm, inputs: &[Operand], result: &Operand) -> Result<()> {
    let (length, rows) = (result.size(result.rank() - 1).max(1), dense::read(&inputs[0])?);
    let (rows, mut output, mut parameters) = (&*rows, dense::write(result)?, None);
    if inputs[1..].iter().any(|parameter| parameter.numel() > 0) {
        parameters = Some([spread::<V>(&inputs[1], length, 1.0)?, spread::<V>(&inputs[2], length, -0.0)?]);
    }
    let affine = parameters.as_mut().map(|[weight, bias]| [&*weight.as_mut_slice(), &*bias.as_mut_slice()]);
    let kernel = Forward { eps: V::from(op.eps), center: op.center, affine };
    let job = Job::with_scratch(NANOS * rows.len() as f64, lines::room::<V>(length))?;
    job.rows(&mut output, length, &|first, output, scratch| {
        lines::run(kernel, length, [&rows[first * length..][..output.len()], &[]], output, scratch);
    });
    Ok(())
}

struct Backward<'a, V: Vector> {
    eps: V,
    center: bool,
    weight: &'a [V::Lane],
    weight_grad: &'a mut [V::Lane],
    bias_grad: &'a mut [V::Lane],
}

impl<V: Vector> LineKernel<V> for Backward<'_, V> {
    const READS_SECOND: bool = true;

    #[inline(always)]
    fn line<const W: bool>(&mut self, line: Line<V, W>, [row, grad]: [&[V::Lane]; 2], target: &mut [V::Lane]) {
        let (mean, scale) = moments(line, row, self.eps, self.center);
        let normal = |x: V| (x - mean) * scale;
        line.update(self.weight_grad, [grad, row], |sum, [g, x]| g.mul_add(normal(x), sum));
        line.update(self.bias_grad, [grad], |sum, [g]| sum + g);
        line.update(target, [grad, self.weight], |_, [g, w]| g * w);
        let shift = if self.center { line.sum(target) * line.share } else { V::from(0.0) };
        let along = line.mean([target, row], |[g, x]| g * normal(x));
        line.update(target, [row], |g, [x]| (g - shift - normal(x) * along) * scale);
    }
}

fn backward<V: Vector>(op: &LayerNormGrad, inputs: &[Operand], results: &[Operand]) -> Result<()> {
    let (grads, rows, length) = (dense::read(&inputs[0])?, dense::read(&inputs[1])?, results[1].numel().max(1));
    let (mut weight, mut input_grad) = (spread::<V>(&inputs[2], length, 1.0)?, dense::write(&results[0])?);
    let (grads, rows, weight) = (&*grads, &*rows, &*weight.as_mut_slice());
    // Each part sums the parameters' gradients over its own rows. The parts follow from the shape alone.
    let (count, span) = (rows.len() / length, weight.len());
    let parts = (rows.len() / LEAST_PART).min(count / 8).clamp(1, MOST_PARTS);
    let (each, mut partials) = (count.div_ceil(parts) * length, Buffer::of::<V::Lane>(span.saturating_mul(2 * parts))?);
    let partials = partials.as_mut_slice::<V::Lane>();
    partials.fill(Default::default());
    let written = ((&mut *partials, 2 * span), (&mut *input_grad, each), no_rows());
    let job = Job::with_scratch(2.0 * NANOS * rows.len() as f64, lines::room::<V>(length))?;
    job.zip([parts, 1], written, |parts, (sums, targets, _), scratch| {
        for ((part, sums), targets) in parts.zip(sums.chunks_exact_mut(2 * span)).zip(targets.chunks_mut(each.max(1))) {
            let ((weight_grad, bias_grad), own) = (sums.split_at_mut(span), part * each..part * each + targets.len());
            let kernel = Backward { eps: V::from(op.eps), center: op.center, weight, weight_grad, bias_grad };
            lines::run(kernel, length, [&rows[own.clone()], &grads[own]], targets, scratch);
        }
    });
    let (totals, others) = partials.split_at_mut(2 * span);
    others.chunks_exact(2 * span).for_each(|sums| slices::add_to::<V>(totals, sums));
    for (result, totals) in results[1..].iter().zip(totals.chunks_exact(span)) {
        for (at, grad) in dense::write::<V::Lane>(result)?.iter_mut().enumerate() {
            *grad = if span == length { totals[at] } else { Float::from_f64(V::load(&totals[at * V::LANES..]).sum()) };
        }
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
