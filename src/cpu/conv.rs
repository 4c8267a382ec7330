//! Convolution and its gradients as matrix products with unfolded patches, a cache-sized span of positions at a time.

use super::copy::fill;
use super::gemm::{Gemm, Matrix, Target};
use super::simd::{Vector, slices};
use super::{Kernel, dense, with_vector};
use crate::error::Result;
use crate::layout::Layout;
use crate::ops::conv::{Conv, ConvInputGrad, ConvWeightGrad, Geometry};
use crate::ops::window::Window;
use crate::tensor::{Buffer, Operand};

/// The elements of a patch matrix that stays in L2 beside the weights.
const PATCH_ELEMENTS: usize = 48 * 1024;
/// Spans are a multiple of this many positions, which is whole tiles.
const SPAN_UNIT: usize = 24;

/// A run of one tap's positions that lies inside the image.
#[derive(Clone, Copy)]
struct Run {
    /// Its start among a channel's rows of the patch matrix.
    patch: usize,
    /// Its start in a channel of the image.
    image: usize,
    length: usize,
}

/// A span of output positions. Its patch matrix has a row for each channel and tap, and a column for each position.
struct Span {
    first: usize,
    length: usize,
    runs: Vec<Run>,
    /// How far apart a run's elements are in the image.
    step: usize,
    channel_in_image: usize,
    channel_in_patches: usize,
}

impl Span {
    fn new(window: &Window, first: usize, length: usize) -> Self {
        let [depth, height, width] = window.slides;
        let mut runs = Vec::new();
        let inside: Vec<_> = (0..width.kernel).map(|tap| width.outputs_inside(tap)).collect();
        for line in first / width.output..=(first + length - 1) / width.output {
            let (z, y, line_start) = (line / height.output, line % height.output, line * width.output);
            let (from, to) = (first.saturating_sub(line_start), first + length - line_start);
            for (dz, dy) in depth.taps_inside(z).flat_map(|dz| height.taps_inside(y).map(move |dy| (dz, dy))) {
                let row = (depth.source(z, dz) as usize * height.input + height.source(y, dy) as usize) * width.input;
                for (dx, inside) in inside.iter().enumerate() {
                    let (x, end) = (inside.start.max(from), inside.end.min(to));
                    if x < end {
                        let tap = (dz * height.kernel + dy) * width.kernel + dx;
                        let image = row + width.source(x, dx) as usize;
                        runs.push(Run { patch: tap * length + line_start + x - first, image, length: end - x });
                    }
                }
            }
        }
        let (channel_in_image, channel_in_patches) = (window.input_size(), window.kernel_size() * length);
        Self { first, length, runs, step: width.stride, channel_in_image, channel_in_patches }
    }

    /// Writes the patches of an image's channels. What falls in the padding is left as it is.
    #[inline(never)]
    fn unfold<V: Vector>(&self, patches: &mut [V::Lane], image: &[V::Lane]) {
        for (patches, image) in
            patches.chunks_exact_mut(self.channel_in_patches).zip(image.chunks_exact(self.channel_in_image))
        {
            for run in &self.runs {
                let (to, from) = (&mut patches[run.patch..][..run.length], &image[run.image..]);
                if self.step == 1 {
                    slices::copy::<V>(to, from);
                } else {
                    to.iter_mut().enumerate().for_each(|(at, to)| *to = from[at * self.step]);
                }
            }
        }
    }

    /// Adds patches to the places that they would be unfolded from.
    #[inline(never)]
    fn fold<V: Vector>(&self, image: &mut [V::Lane], patches: &[V::Lane]) {
        for (image, patches) in
            image.chunks_exact_mut(self.channel_in_image).zip(patches.chunks_exact(self.channel_in_patches))
        {
            for run in &self.runs {
                let (to, from) = (&mut image[run.image..], &patches[run.patch..][..run.length]);
                if self.step == 1 {
                    slices::add_to::<V>(&mut to[..run.length], from);
                } else {
                    from.iter().enumerate().for_each(|(at, &from)| to[at * self.step] += from);
                }
            }
        }
    }
}

/// One span of one group of one image.
struct Part<'a, V: Vector> {
    span: &'a Span,
    patches: &'a mut [V::Lane],
    gemm: &'a mut Gemm<V>,
    /// The group's channels in the input.
    image: std::ops::Range<usize>,
    /// The group's weights.
    weights: std::ops::Range<usize>,
    /// Where the span starts in the group's first channel of the output.
    output: usize,
}

/// The rows of a patch matrix.
fn patch_rows(geometry: &Geometry) -> usize {
    geometry.inputs * geometry.window.kernel_size()
}

/// Visits every part of a convolution whose tensors all have elements. A span's patches start as zeros, and as its
/// padding is in the same places in every image, unfolding never has to write that.
fn for_each_part<V: Vector>(geometry: &Geometry, visit: &mut dyn FnMut(Part<V>)) -> Result<()> {
    let Geometry { window, batch, groups, inputs, outputs } = geometry;
    let (rows, positions) = (patch_rows(geometry), window.output_size());
    let spans = positions.div_ceil((PATCH_ELEMENTS / rows).max(2 * SPAN_UNIT));
    let longest = positions.div_ceil(spans).next_multiple_of(SPAN_UNIT).min(positions);
    let (mut space, mut gemm) = (Buffer::of::<V::Lane>(rows.saturating_mul(longest))?, Gemm::new()?);
    let (image_size, weights_size) = (inputs * window.input_size(), outputs * rows);
    for first in (0..positions).step_by(longest) {
        let span = Span::new(window, first, longest.min(positions - first));
        let patches = &mut space.as_mut_slice()[..rows * span.length];
        patches.fill(Default::default());
        for at in 0..batch * groups {
            let (image, weights) = (at * image_size, at % groups * weights_size);
            let (image, weights) = (image..image + image_size, weights..weights + weights_size);
            visit(Part {
                span: &span,
                patches,
                gemm: &mut gemm,
                image,
                weights,
                output: at * outputs * positions + span.first,
            });
        }
    }
    Ok(())
}

fn forward<V: Vector>(geometry: &Geometry, inputs: &[Operand], result: &Operand) -> Result<()> {
    let (input, weight, bias) =
        (dense::read(&inputs[0])?, dense::read(&inputs[1])?, dense::read::<V::Lane>(&inputs[2])?);
    let mut output = dense::write(result)?;
    let (rows, stride) = (patch_rows(geometry), geometry.window.output_size());
    for (channel, &bias) in output.chunks_exact_mut(stride).zip(bias.iter().cycle()) {
        channel.fill(bias);
    }
    if input.is_empty() || weight.is_empty() {
        if bias.is_empty() {
            output.fill(Default::default());
        }
        return Ok(());
    }
    for_each_part::<V>(geometry, &mut |part| {
        part.span.unfold::<V>(part.patches, &input[part.image]);
        part.gemm.multiply(
            Target { data: &mut output[part.output..], stride, accumulate: !bias.is_empty() },
            Matrix::row_major(&weight[part.weights], geometry.outputs, rows, rows),
            Matrix::row_major(part.patches, rows, part.span.length, part.span.length),
        );
    })
}

fn input_grad<V: Vector>(geometry: &Geometry, inputs: &[Operand], result: &Operand) -> Result<()> {
    let (rows, stride, outputs) = (patch_rows(geometry), geometry.window.output_size(), geometry.outputs);
    // Each group's weights are transposed once, and not again for every part.
    let weight = super::copy_as(&inputs[1], inputs[1].dtype())?;
    let grouped = weight.view(Layout::contiguous(&[geometry.groups, outputs, rows]))?;
    let (grad, weight) = (dense::read(&inputs[0])?, dense::read_rows(&grouped.operand(), 1)?);
    let mut image = dense::update(result)?;
    for_each_part::<V>(geometry, &mut |part| {
        part.gemm.multiply(
            Target { data: part.patches, stride: part.span.length, accumulate: false },
            Matrix::row_major(&weight[part.weights], rows, outputs, outputs),
            Matrix::row_major(&grad[part.output..], outputs, part.span.length, stride),
        );
        part.span.fold::<V>(&mut image[part.image], part.patches);
    })
}

fn weight_grad<V: Vector>(geometry: &Geometry, inputs: &[Operand], result: &Operand) -> Result<()> {
    let (grad, input, mut weight) = (dense::read(&inputs[0])?, dense::read(&inputs[1])?, dense::update(result)?);
    let (rows, stride) = (patch_rows(geometry), geometry.window.output_size());
    for_each_part::<V>(geometry, &mut |part| {
        part.span.unfold::<V>(part.patches, &input[part.image]);
        part.gemm.multiply(
            Target { data: &mut weight[part.weights], stride: rows, accumulate: true },
            Matrix::row_major(&grad[part.output..], geometry.outputs, part.span.length, stride),
            Matrix::row_major(part.patches, rows, part.span.length, part.span.length).t(),
        );
    })
}

/// Zeroes a gradient, and tells whether anything is to be added to it.
fn clear(inputs: &[Operand], result: &Operand) -> bool {
    fill(result, 0.0);
    inputs.iter().chain([result]).all(|operand| operand.numel() > 0)
}

impl Kernel for Conv {
    fn run(&self, inputs: &[Operand], results: &[Operand]) -> Result<()> {
        let geometry = self.geometry(inputs[0].shape(), inputs[1].shape())?;
        with_vector!(results[0].dtype(), forward(&geometry, inputs, &results[0]))
    }
}

impl Kernel for ConvInputGrad {
    fn run(&self, inputs: &[Operand], results: &[Operand]) -> Result<()> {
        let (geometry, result) = (self.geometry(results[0].shape(), inputs[1].shape())?, &results[0]);
        if clear(inputs, result) { with_vector!(result.dtype(), input_grad(&geometry, inputs, result)) } else { Ok(()) }
    }
}

impl Kernel for ConvWeightGrad {
    fn run(&self, inputs: &[Operand], results: &[Operand]) -> Result<()> {
        let (geometry, result) = (self.geometry(inputs[1].shape(), results[0].shape())?, &results[0]);
        if clear(inputs, result) {
            with_vector!(result.dtype(), weight_grad(&geometry, inputs, result))
        } else {
            Ok(())
        }
    }
}
