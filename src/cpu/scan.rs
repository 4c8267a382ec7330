//! Running results along a dim.

use super::index::Arithmetic;
use super::parallel::Job;
use super::simd::Float;
use super::{Kernel, dense};
use crate::dtype::{DType, Element};
use crate::error::Result;
use crate::layout::{numel, wrap_dim};
use crate::ops::scan::{Cumprod, Cumsum, Extreme, Logcumsumexp, Recurrence, RunningIndex};
use crate::tensor::Operand;

/// Carries one total for each position in the dims after `dim`, so that memory is read and written in order.
#[inline(always)]
fn scan<T: Element, Total: Element>(
    (input, result, dim): (&Operand, &Operand, isize),
    start: Total,
    step: impl Fn(&mut Total, T) -> T + Sync,
) -> Result<()> {
    let dim = wrap_dim(dim, input.rank())?;
    let width = numel(input.shape().get(dim + 1..).unwrap_or_default());
    if input.numel() == 0 {
        return Ok(());
    }
    let (from, block) = (dense::read::<T>(input)?, input.size(dim) * width);
    let (from, job) = (&*from, Job::with_scratch(input.numel() as f64, width.saturating_mul(size_of::<Total>()))?);
    job.rows(&mut dense::write::<T>(result)?, block, &|first, to, scratch| {
        let totals = scratch.take(width);
        let blocks = from[first * block..].chunks_exact(block).zip(to.chunks_exact_mut(block));
        if width == 1 {
            return blocks.for_each(|(from, to)| {
                let mut total = start;
                to.iter_mut().zip(from).for_each(|(to, &from)| *to = step(&mut total, from));
            });
        }
        for (from, to) in blocks {
            totals.fill(start);
            for (from, to) in from.chunks_exact(width).zip(to.chunks_exact_mut(width)) {
                to.iter_mut().zip(from).zip(&mut *totals).for_each(|((to, &from), total)| *to = step(total, from));
            }
        }
    });
    Ok(())
}

/// A step that combines in `Total`, and gives the total so far.
#[inline(always)]
fn running<T: Into<Total>, Total: Copy>(
    combine: impl Fn(Total, Total) -> Total + Sync,
    narrow: impl Fn(Total) -> T + Sync,
) -> impl Fn(&mut Total, T) -> T + Sync {
    move |total, next| {
        *total = combine(*total, next.into());
        narrow(*total)
    }
}

macro_rules! kernels {
    ($($op:ident $combine:ident $start:literal),*) => {$(
        impl Kernel for $op {
            fn run(&self, inputs: &[Operand], results: &[Operand]) -> Result<()> {
                let (job, start) = ((&inputs[0], &results[0], self.dim), f64::from($start));
                match results[0].dtype().compute() {
                    DType::F32 => scan(job, start, running(f64::$combine, f32::from_f64)),
                    DType::F64 => scan(job, start, running(f64::$combine, |total| total)),
                    _ => scan(job, $start, running(i64::$combine, |total| total)),
                }
            }
        }
    )*};
}
kernels!(Cumsum plus 0, Cumprod times 1);

fn log_add_exp(a: f64, b: f64) -> f64 {
    let gap = if a == b { 0.0 } else { (a - b).abs() };
    a.max(b) + libm::log1p(libm::exp(-gap))
}

impl Kernel for Logcumsumexp {
    fn run(&self, inputs: &[Operand], results: &[Operand]) -> Result<()> {
        scan((&inputs[0], &results[0], self.dim), f64::NEG_INFINITY, running(log_add_exp, |total| total))
    }
}

fn running_index<T: Element>(input: &Operand, dim: usize, extreme: Extreme, indices: &mut [i64]) -> Result<()> {
    let (rows, length) = (dense::read_rows::<T>(input, dim)?, input.size(dim).max(1));
    for (row, indices) in rows.chunks_exact(length).zip(indices.chunks_exact_mut(length)) {
        let (mut best, mut found) = (row[0], 0);
        for ((&value, index), at) in row.iter().zip(indices).zip(0..) {
            let wins = if extreme == Extreme::Max { value >= best } else { value <= best };
            if wins || value.partial_cmp(&value).is_none() {
                (best, found) = (value, at);
            }
            *index = found;
        }
    }
    Ok(())
}

impl Kernel for RunningIndex {
    fn run(&self, inputs: &[Operand], results: &[Operand]) -> Result<()> {
        let dim = wrap_dim(self.dim, inputs[0].rank())?;
        let mut indices = dense::write_rows(&results[0], dim)?;
        let kernel = match inputs[0].dtype() {
            DType::I64 => running_index::<i64>,
            DType::U64 => running_index::<u64>,
            _ => running_index::<f64>,
        };
        kernel(&inputs[0], dim, self.extreme, &mut indices)
    }
}

impl Kernel for Recurrence {
    fn run(&self, inputs: &[Operand], results: &[Operand]) -> Result<()> {
        let dim = wrap_dim(self.dim, inputs[1].rank())?;
        let (factors, terms) = (dense::read_rows::<f64>(&inputs[0], dim)?, dense::read_rows::<f64>(&inputs[1], dim)?);
        let (length, mut values) = (inputs[1].size(dim).max(1), dense::write_rows::<f64>(&results[0], dim)?);
        values.copy_from_slice(&terms);
        for (row, factors) in values.chunks_exact_mut(length).zip(factors.chunks_exact(length)) {
            (1..length).for_each(|at| row[at] += factors[at] * row[at - 1]);
        }
        Ok(())
    }
}
