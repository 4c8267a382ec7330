//! Convolution and its gradients: in general, matrix products with unfolded patches, a cache-sized span of positions at
//! a time. Depthwise and 3 by 3 convolutions have ways of their own.

#[allow(unsafe_code)]
mod depthwise;
mod span;
#[allow(unsafe_code)]
mod winograd;

use std::ops::Range;

use span::Span;

use super::copy::fill;
use super::gemm::{self, Matrix};
use super::parallel::{Block, Job, Scratch};
use super::simd::Vector;
use super::{Kernel, dense, with_vector};
use crate::dtype::DType;
use crate::error::Result;
use crate::layout::Layout;
use crate::ops::conv::{Conv, ConvInputGrad, ConvWeightGrad, Geometry};
use crate::tensor::{Buffer, Operand};

/// The elements of a patch matrix that stays in L2 beside the weights.
const PATCH_ELEMENTS: usize = 48 * 1024;
/// Spans are a multiple of this many positions, which is whole tiles.
const SPAN_UNIT: usize = 24;
/// The weights' gradient is summed in at most this many parts of the batch, with that many elements in all.
const MOST_PARTS: usize = 16;
const PARTS_ELEMENTS: usize = 512 * 1024;

/// The sizes of the products. A plane is one group of one image.
struct Plan<'a> {
    geometry: &'a Geometry,
    planes: usize,
    /// The rows of a patch matrix.
    rows: usize,
    positions: usize,
    /// The positions in a span.
    longest: usize,
    image_size: usize,
    weights_size: usize,
    /// Whether an image is its own patch matrix.
    is_pointwise: bool,
}

impl<'a> Plan<'a> {
    /// For a convolution whose tensors all have elements.
    fn new(geometry: &'a Geometry) -> Self {
        let Geometry { window, batch, groups, inputs, outputs } = geometry;
        let (rows, positions) = (inputs * window.kernel_size(), window.output_size());
        let spans = positions.div_ceil((PATCH_ELEMENTS / rows).max(2 * SPAN_UNIT));
        Self {
            geometry,
            planes: batch * groups,
            rows,
            positions,
            longest: positions.div_ceil(spans).next_multiple_of(SPAN_UNIT).min(positions),
            image_size: inputs * window.input_size(),
            weights_size: outputs * rows,
            is_pointwise: window.slides.iter().all(|slide| (slide.kernel, slide.stride, slide.padding) == (1, 1, 0)),
        }
    }

    /// A job for `pieces` independent pieces. Too few of them stay on this thread, and their products share the rest.
    fn job<V: Vector>(&self, pieces: usize) -> Result<Job> {
        let job = Job::new(self.planes as f64 * gemm::nanos::<V>(self.geometry.outputs, self.rows, self.positions));
        let is_even = pieces >= 3 * job.threads() || pieces.is_multiple_of(job.threads());
        let elements = self.rows.saturating_mul(self.longest).saturating_add(gemm::space::<V>());
        if is_even { job } else { Job::new(0.0) }.reserving(elements.saturating_mul(size_of::<V::Lane>()))
    }

    /// Visits the spans in some positions, each with its patch matrix and the scratch space for a product. The patches
    /// start as zeros, and as a span's padding is in the same places in every image, unfolding never has to write that.
    fn for_each_span<V: Vector>(&self, positions: Range<usize>, scratch: &mut Scratch, visit: SpanVisitor<V::Lane>) {
        let (space, patches) = (scratch.take(gemm::space::<V>()), scratch.take(self.rows * self.longest));
        for first in positions.step_by(self.longest) {
            let span = Span::new(&self.geometry.window, first, self.longest.min(self.positions - first));
            let patches = &mut patches[..self.rows * span.length];
            if !self.is_pointwise {
                patches.fill(Default::default());
            }
            visit(&span, patches, space);
        }
    }

    /// The patch matrix of one plane of the input.
    fn unfold<'b, V: Vector>(
        &self,
        span: &Span,
        patches: &'b mut [V::Lane],
        input: &'b [V::Lane],
        plane: usize,
    ) -> Matrix<'b, V::Lane> {
        let image = &input[plane * self.image_size..][..self.image_size];
        if self.is_pointwise {
            return Matrix::row_major(&image[span.first..], self.rows, span.length, self.positions);
        }
        span.unfold::<V>(patches, image);
        Matrix::row_major(patches, self.rows, span.length, span.length)
    }

    /// One span of one plane of the output's gradient.
    fn grad<'b, T: crate::dtype::Element>(&self, span: &Span, grad: &'b [T], plane: usize) -> Matrix<'b, T> {
        let outputs = self.geometry.outputs;
        Matrix::row_major(&grad[plane * outputs * self.positions + span.first..], outputs, span.length, self.positions)
    }
}

type SpanVisitor<'a, T> = &'a mut dyn FnMut(&Span, &mut [T], &mut [T]);

/// For an input and weights that have elements.
fn forward<V: Vector>(geometry: &Geometry, inputs: &[Operand], result: &Operand) -> Result<()> {
    let (input, weight, bias) = (dense::read(&inputs[0])?, dense::read(&inputs[1])?, dense::read(&inputs[2])?);
    let (input, weight, bias, mut output) = (&*input, &*weight, &*bias, dense::write::<V::Lane>(result)?);
    let (plan, &Geometry { groups, outputs, .. }) = (Plan::new(geometry), geometry);
    let spans = plan.positions.div_ceil(plan.longest);
    let job = plan.job::<V>(spans * plan.planes)?;
    let planes_each = job.share(spans * plan.planes, 1).min(plan.planes);
    let (shape, size) = ([plan.planes * outputs, plan.positions], [planes_each * outputs, plan.longest]);
    job.blocks(&mut output, plan.positions, shape, size, &|mut block, scratch| {
        plan.for_each_span::<V>(block.columns.clone(), scratch, &mut |span, patches, space| {
            for (at, plane) in (block.rows.start / outputs..block.rows.end / outputs).enumerate() {
                let (mut target, group) = (block.inner([at * outputs, 0], [outputs, span.length]), plane % groups);
                for (row, &bias) in target.rows.clone().zip(bias.iter().skip(group * outputs)) {
                    target.row(row).fill(bias);
                }
                let weights = Matrix::row_major(&weight[group * plan.weights_size..], outputs, plan.rows, plan.rows);
                gemm::multiply::<V>(
                    space,
                    target,
                    !bias.is_empty(),
                    weights,
                    plan.unfold::<V>(span, patches, input, plane),
                );
            }
        });
    });
    Ok(())
}

fn input_grad<V: Vector>(geometry: &Geometry, inputs: &[Operand], result: &Operand) -> Result<()> {
    let (plan, &Geometry { groups, outputs, .. }) = (Plan::new(geometry), geometry);
    // Each group's weights are transposed once, and not again for every product.
    let weight = super::copy_as(&inputs[1], inputs[1].dtype())?;
    let grouped = weight.view(Layout::contiguous(&[groups, outputs, plan.rows]))?;
    let (grad, weight) = (dense::read(&inputs[0])?, dense::read_rows(&grouped.operand(), 1)?);
    let (grad, weight) = (&*grad, &*weight);
    plan.job::<V>(plan.planes)?.rows(&mut dense::write(result)?, plan.image_size, &|first, images, scratch| {
        images.fill(Default::default());
        plan.for_each_span::<V>(0..plan.positions, scratch, &mut |span, patches, space| {
            for (plane, image) in (first..).zip(images.chunks_exact_mut(plan.image_size)) {
                let weights =
                    Matrix::row_major(&weight[plane % groups * plan.weights_size..], plan.rows, outputs, outputs);
                let target = Block::new(patches, span.length, [plan.rows, span.length]);
                gemm::multiply::<V>(space, target, false, weights, plan.grad(span, grad, plane));
                span.fold::<V>(image, patches);
            }
        });
    });
    Ok(())
}

fn weight_grad<V: Vector>(geometry: &Geometry, inputs: &[Operand], result: &Operand) -> Result<()> {
    let (grad, input, mut weight) = (dense::read(&inputs[0])?, dense::read(&inputs[1])?, dense::write(result)?);
    let (grad, input, size) = (&*grad, &*input, weight.len());
    let (plan, &Geometry { batch, groups, outputs, .. }) = (Plan::new(geometry), geometry);
    // Each part sums over its own images. The parts follow from the shape alone.
    let each = batch.div_ceil((PARTS_ELEMENTS / size).min(MOST_PARTS / groups).max(1));
    let parts = batch.div_ceil(each);
    let mut spare = Buffer::of::<V::Lane>(if parts > 1 { parts * size } else { 0 })?;
    let sums = if parts > 1 { spare.as_mut_slice() } else { &mut *weight };
    plan.job::<V>(parts * groups)?.rows(sums, plan.weights_size, &|first, pieces, scratch| {
        plan.for_each_span::<V>(0..plan.positions, scratch, &mut |span, patches, space| {
            for (piece, sums) in (first..).zip(pieces.chunks_exact_mut(plan.weights_size)) {
                let (part, group) = (piece / groups, piece % groups);
                for (at, image) in (part * each..batch.min(part * each + each)).enumerate() {
                    let (target, plane) = (Block::new(sums, plan.rows, [outputs, plan.rows]), image * groups + group);
                    let patches = plan.unfold::<V>(span, patches, input, plane);
                    gemm::multiply::<V>(space, target, span.first + at > 0, plan.grad(span, grad, plane), patches.t());
                }
            }
        });
    });
    for (part, sums) in spare.as_mut_slice().chunks_exact(size).enumerate() {
        gemm::put::<V>(&mut weight, sums, part > 0);
    }
    Ok(())
}

/// Tells whether there is anything to multiply, and else zeroes the result.
fn has_terms(factors: &[Operand], result: &Operand) -> bool {
    let has_terms = factors.iter().chain([result]).all(|operand| operand.numel() > 0);
    if !has_terms {
        fill(result, 0.0);
    }
    has_terms
}

impl Kernel for Conv {
    fn run(&self, inputs: &[Operand], results: &[Operand]) -> Result<()> {
        let (geometry, result) = (self.geometry(inputs[0].shape(), inputs[1].shape())?, &results[0]);
        if !has_terms(&inputs[..2], result) {
            let Some(bias) = inputs[2].if_present() else { return Ok(()) };
            super::assign(&result.with_layout(&result.layout().with_dim_last(1))?, bias);
            return Ok(());
        }
        if result.dtype() != DType::F64
            && (depthwise::forward(&geometry, inputs, result)? || winograd::forward(&geometry, inputs, result)?)
        {
            return Ok(());
        }
        with_vector!(result.dtype(), forward(&geometry, inputs, result))
    }
}

impl Kernel for ConvInputGrad {
    fn run(&self, inputs: &[Operand], results: &[Operand]) -> Result<()> {
        let (geometry, result) = (self.geometry(results[0].shape(), inputs[1].shape())?, &results[0]);
        if !has_terms(inputs, result)
            || (result.dtype() != DType::F64 && winograd::input_grad(&geometry, inputs, result)?)
        {
            return Ok(());
        }
        with_vector!(result.dtype(), input_grad(&geometry, inputs, result))
    }
}

impl Kernel for ConvWeightGrad {
    fn run(&self, inputs: &[Operand], results: &[Operand]) -> Result<()> {
        let (geometry, result) = (self.geometry(inputs[1].shape(), results[0].shape())?, &results[0]);
        if !has_terms(inputs, result) {
            return Ok(());
        }
        with_vector!(result.dtype(), weight_grad(&geometry, inputs, result))
    }
}
