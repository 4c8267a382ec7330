//! Batched and broadcast matrix products, on top of GEMM.

use super::copy::{assign, copy_as, fill};
use super::gemm::{self, Matrix};
use super::parallel::{Block, Job, Scratch};
use super::simd::Vector;
use super::{Kernel, dense, quantized, with_vector};
use crate::dtype::{DType, Element};
use crate::error::Result;
use crate::layout::walk::Axes;
use crate::layout::{Layout, Shape, broadcast_into};
use crate::ops::matmul::{Matmul, batch_dims, is_mixed};
use crate::ops::pointwise::Integer;
use crate::tensor::{Operand, Tensor};

/// Computes one pair's product, given their offsets.
type Task<'a, T> = &'a (dyn Fn([isize; 2], &mut [T], &mut Scratch) + Sync);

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
        job.reserving(scratch)?.rows(c, size, &|first, products, scratch| {
            for (at, product) in (first..).zip(products.chunks_exact_mut(size)) {
                visit(self.axes.at(self.start, at), product, &mut scratch.again());
            }
        });
        Ok(())
    }
}

fn multiply_floats<V: Vector>(a: &Operand, b: &Operand, c: &Operand, accumulate: bool) -> Result<()> {
    let (batch, data, space) = (Batch::new(a, b)?, [dense::storage(a), dense::storage(b)], gemm::space::<V>());
    let [[rows, depth], [_, columns]] = batch.shapes;
    let nanos = gemm::nanos::<V>(rows, depth, columns);
    batch.share(&mut dense::update(c)?, nanos, space * size_of::<V::Lane>(), &|at, product, scratch| {
        let matrix = |side: usize| Matrix::new(data[side], at[side] as usize, batch.shapes[side], batch.strides[side]);
        let (a, b) = (matrix(0), matrix(1));
        gemm::multiply::<V>(scratch.take(space), Block::new(product, columns, [rows, columns]), accumulate, a, b);
    })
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
