//! Batched and broadcast matrix products, on top of GEMM.

use super::copy::{assign, copy_as, fill};
use super::gemm::{self, Matrix};
use super::parallel::{Job, Scratch};
use super::simd::{F64x2, Vector};
use super::{Kernel, dense, quantized, with_vector};
use crate::dtype::{DType, Element};
use crate::error::Result;
use crate::layout::walk::{Axes, Axis};
use crate::layout::{Layout, Shape, broadcast_into};
use crate::ops::matmul::{Matmul, batch_dims, is_mixed, sums_bytes};
use crate::ops::pointwise::{Integer, Real};
use crate::tensor::{Operand, Tensor};

/// Computes the products of some pairs, given the offsets of the first and the steps from each to the next.
type Task<'a, T> = &'a (dyn Fn([isize; 2], [isize; 2], &mut [T], &mut Scratch) + Sync);

/// The matrices of a product: where each pair starts, and the sizes and strides that all share.
pub(super) struct Batch {
    axes: Axes<2>,
    start: [isize; 2],
    pub shapes: [[usize; 2]; 2],
    pub strides: [[isize; 2]; 2],
}

impl Batch {
    pub fn new(a: &Operand, b: &Operand) -> Result<Self> {
        let a = if a.rank() == 1 { a.layout().unsqueeze(0)? } else { a.layout() };
        let b = if b.rank() == 1 { b.layout().unsqueeze(1)? } else { b.layout() };
        let mut shape = Shape::from(batch_dims(&a.shape));
        broadcast_into(&mut shape, batch_dims(&b.shape))?;
        let operands = [&a, &b].map(|layout| (batch_dims(&layout.shape), batch_dims(&layout.strides)));
        let last_two = |layout: &Layout| [layout.rank() - 2, layout.rank() - 1];
        let mut batch = Self {
            axes: Axes::broadcast(&shape, operands.into_iter()).merged(),
            start: [a.offset as isize, b.offset as isize],
            shapes: [&a, &b].map(|layout| last_two(layout).map(|dim| layout.shape[dim])),
            strides: [&a, &b].map(|layout| last_two(layout).map(|dim| layout.strides[dim])),
        };
        // Matrices of A that follow on from each other and share one B are one tall matrix.
        let (rows, row_stride) = (batch.shapes[0][0], batch.strides[0][0]);
        if let Some(&axis) = batch.axes.0.last()
            && axis.strides[1] == 0
            && (rows == 1 || axis.strides[0] == row_stride.wrapping_mul(rows as isize))
        {
            batch.axes.pop();
            batch.shapes[0][0] *= axis.size;
            batch.strides[0][0] = if rows == 1 { axis.strides[0] } else { row_stride };
        }
        Ok(batch)
    }

    /// Visits each pair's offsets with the part of `c` that its product fills.
    pub fn for_each<T>(&self, c: &mut [T], visit: &mut dyn FnMut([isize; 2], &mut [T])) {
        let mut products = c.chunks_exact_mut(self.shapes[0][0] * self.shapes[1][1]);
        self.axes.for_each(self.start, &mut |at| visit(at, products.next().expect("one product a pair")));
    }

    /// As [`Batch::for_each`], with the pairs shared among threads where there are enough of them. Else each product is
    /// free to use the threads itself.
    fn share<T: Send>(&self, c: &mut [T], nanos_each: f64, scratch: usize, visit: Task<T>) -> Result<()> {
        let (count, size) = (self.axes.count(), self.shapes[0][0] * self.shapes[1][1]);
        let job = Job::new(if count > 1 { nanos_each * count as f64 } else { 0.0 });
        let is_even = count >= 4 * job.threads() || count.is_multiple_of(job.threads()) || nanos_each < 5e4;
        let job = if is_even { job } else { Job::new(0.0) };
        let last = self.axes.0.last().copied().unwrap_or(Axis::SINGLE);
        job.reserving(scratch)?.rows(c, size, &|mut first, mut products, scratch| {
            while !products.is_empty() {
                let length = products.len().min((last.size - first % last.size) * size);
                let (run, rest) = std::mem::take(&mut products).split_at_mut(length);
                visit(self.axes.at(self.start, first), last.strides, run, &mut scratch.again());
                (first, products) = (first + length / size, rest);
            }
        });
        Ok(())
    }
}

fn multiply_floats<V: Vector>(a: &Operand, b: &Operand, c: &Operand, accumulate: bool) -> Result<()> {
    let (batch, data, space) = (Batch::new(a, b)?, [dense::storage(a), dense::storage(b)], gemm::space::<V>());
    let [[rows, depth], [_, columns]] = batch.shapes;
    let nanos = gemm::nanos::<V>(rows, depth, columns);
    batch.share(&mut dense::update(c)?, nanos, space * size_of::<V::Lane>(), &|at, steps, products, scratch| {
        let matrix = |side: usize| Matrix::new(data[side], at[side] as usize, batch.shapes[side], batch.strides[side]);
        gemm::multiply_series::<V>(scratch.take(space), products, accumulate, [matrix(0), matrix(1)], steps);
    })
}

/// An integer operand as float64, and its largest magnitude.
#[inline(never)]
fn widened(operand: &Operand) -> Result<(Tensor, f64)> {
    let wide = copy_as(operand, DType::F64)?;
    let vectors = dense::storage::<f64>(&wide.operand()).as_chunks::<2>();
    let start = F64x2::splat(vectors.1.last().map_or(0.0, |last| last.abs()));
    let [low, high] = vectors.0.iter().fold(start, |peak, pair| peak.at_least(F64x2::load(pair).abs())).to_array();
    Ok((wide, if low > high { low } else { high }))
}

/// Multiplies integers in float64, which has faster kernels, if that holds every sum exactly. Tells whether it did.
#[inline(never)]
fn multiply_exactly(a: &Operand, b: &Operand, c: &Operand) -> Result<bool> {
    let depth = a.size(a.rank() - 1) as f64;
    // Converting has to cost little beside multiplying.
    if (c.numel() as f64) * (depth - 4.0) < 4.0 * (a.numel() as f64 + b.numel() as f64) {
        return Ok(false);
    }
    let (a, b) = (widened(a)?, widened(b)?);
    let reach = depth * a.1 * b.1;
    if reach >= (1u64 << 53) as f64 {
        return Ok(false);
    }
    let mut product = Tensor::empty(c.shape(), DType::F64)?;
    multiply_floats::<F64x2>(&a.0.operand(), &b.0.operand(), &product.operand(), false)?;
    // Only a cast from an integer is sure to wrap.
    if c.dtype().bits() < 32 || reach > i32::MAX.into() {
        product = copy_as(&product.operand(), DType::I64)?;
    }
    assign(c, &product.operand());
    Ok(true)
}

/// For contiguous operands, adding to `c`. Narrower integers wrap when the result is stored.
fn multiply_integers<I: Integer + Element + Send + Sync>(a: &Operand, b: &Operand, c: &Operand) -> Result<()> {
    let batch = Batch::new(a, b)?;
    let (a, b, [depth, columns]) = (dense::storage::<I>(a), dense::storage::<I>(b), batch.shapes[1]);
    batch.for_each(&mut dense::update::<I>(c)?, &mut |at, product| {
        Job::new(0.5 * product.len() as f64 * depth as f64).rows(product, columns, &|first, product, _| {
            let rows = a[at[0] as usize + first * depth..].chunks_exact(depth);
            for (sums, row) in product.chunks_exact_mut(columns).zip(rows) {
                for (&scale, terms) in row.iter().zip(b[at[1] as usize..].chunks_exact(columns)) {
                    sums.iter_mut().zip(terms).for_each(|(sum, term)| *sum = sum.plus(term.times(scale)));
                }
            }
        });
    });
    Ok(())
}

impl Kernel for Matmul {
    fn run(&self, inputs: &[Operand], results: &[Operand]) -> Result<()> {
        let (bias, result) = (inputs[2].if_present(), &results[0]);
        if gemm::narrow::multiply([&inputs[0], &inputs[1], &inputs[2]], result)? {
            return Ok(());
        }
        let floats = result.dtype().is_float();
        let has_terms = inputs[0].numel() > 0 && inputs[1].numel() > 0;
        match bias {
            Some(bias) => assign(result, bias),
            None if !floats || !has_terms => fill(result, 0.0),
            None => {}
        }
        if !has_terms {
            return Ok(());
        }
        if is_mixed(&inputs[0], &inputs[1]) {
            return quantized::multiply(&inputs[0], &inputs[1], result, bias.is_some());
        }
        if sums_bytes(inputs) && inputs[0].rank() == 2 && inputs[1].rank() == 2 {
            return quantized::multiply_bytes(&inputs[0], &inputs[1], result);
        }
        if !floats && bias.is_none() && multiply_exactly(&inputs[0], &inputs[1], result)? {
            return Ok(());
        }
        let compute = match result.dtype().compute() {
            DType::U64 => DType::I64,
            other => other,
        };
        let stage =
            |input: &Operand| (!floats || input.dtype() != compute).then(|| copy_as(input, compute)).transpose();
        let staged = [stage(&inputs[0])?, stage(&inputs[1])?];
        let [a, b] = [0, 1].map(|side| staged[side].as_ref().map_or(inputs[side], Tensor::operand));
        if floats {
            with_vector!(compute, multiply_floats(&a, &b, result, bias.is_some()))
        } else if compute == DType::I32 {
            multiply_integers::<i32>(&a, &b, result)
        } else {
            multiply_integers::<i64>(&a, &b, result)
        }
    }
}
