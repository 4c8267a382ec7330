//! Convolution and its gradients, as products whose right factor is gathered from the windows as it is read.

use super::Lower;
use super::product::Gather;
use crate::kernel::{Kernel, axes, wgsl};
use crate::value::Type;
use crate::{DispatchList, View};
use margay::error::Result;
use margay::layout::Layout;
use margay::ops::conv::{Conv, ConvInputGrad, ConvWeightGrad, Geometry};
use margay::tensor::Role;

/// A result with fewer positions than this would leave tiles part empty, so its images share them.
const FEW_POSITIONS: usize = 32;
/// The longest sum of the direct kernel, which takes groups with too few channels for a block.
const DIRECT_DEPTH: usize = 128;

/// The tensor over which the window slides, `[images, groups * channels, ...spatial]`.
struct Source<'a> {
    view: &'a View,
    geometry: &'a Geometry,
    /// Whether it is the convolution's output, in which a position of the input finds the windows that cover it.
    backward: bool,
}

impl Source<'_> {
    fn channels(&self) -> usize {
        self.view.size(1) / self.geometry.groups
    }

    /// Where each group of each of some images starts, as a stack of matrices.
    #[inline(never)]
    fn starts(&self, images: usize, lines: usize, depth: usize) -> View {
        let strides = [self.view.stride(0), self.view.stride(1).wrapping_mul(self.channels() as isize), 0, 0];
        let shape = [images, self.geometry.groups, lines, depth];
        self.view.with(Layout { shape: shape[..].into(), strides: strides[..].into(), offset: self.view.layout.offset })
    }

    /// With `lines_are_taps` the right factor's depth is the positions, and without it the reverse.
    fn declare(&self, kernel: &mut Kernel, lines_are_taps: bool) {
        let (view, window) = (self.view, &self.geometry.window);
        kernel.window(window).read("x", view, Type::F32).flag("BACKWARD", self.backward);
        kernel.flag("SKIPS", self.backward && window.slides.iter().any(|slide| slide.stride > 1));
        kernel.flag("VOLUME", view.rank() == 5).flag("LINES_ARE_TAPS", lines_are_taps);
        kernel.uint("image_step", view.stride(0) as usize).uint("channel_step", view.stride(1) as usize);
        for dim in 0..3 {
            let stride = if dim + view.rank() < 5 { 0 } else { view.stride(dim + view.rank() - 3) };
            kernel.field(format_args!("x_step{dim}"), "u32", stride as u32);
        }
    }

    /// The product of a matrix for each group with the windows. `starts` is from [`Self::starts`].
    fn multiply(
        &self,
        list: &mut DispatchList,
        [left, starts, bias]: [&View; 3],
        lines_are_taps: bool,
        span: Option<usize>,
        result: &View,
    ) -> Result<()> {
        let declare = |kernel: &mut Kernel, is_tiled: bool| {
            self.declare(kernel, lines_are_taps);
            if !is_tiled {
                wgsl!(kernel, "fn right_block(at: u32, i: u32, k: u32) -> mat4x4f {{ return patch_block(at, i, k); }}");
                return;
            }
            let [deep, high, wide] = [0, 1, 2].map(|dim| self.geometry.window.slides[dim].kernel);
            wgsl!(
                kernel,
                "const TAPS = vec3u({deep}, {high}, {wide});\nalias right_raw = Samples;
fn right_fetch(at: u32, i: u32, k: u32) -> Samples {{ return patch_fetch(at, i, k); }}
fn right_decode(raw: Samples) -> vec4f {{ return unpadded(raw); }}"
            );
        };
        list.product(
            [left, starts, bias],
            Some(&Gather { declare: &declare, interleaved: !lines_are_taps, span }),
            result,
        )
    }
}

#[inline(never)]
fn absent(like: &View) -> View {
    View { role: Role::Absent, ..like.with(Layout::default()) }
}

impl DispatchList {
    /// A view in another shape, or a copy if the strides do not allow that.
    fn reshaped(&mut self, view: &View, shape: &[usize]) -> Result<View> {
        let sizes: Vec<_> = shape.iter().map(|&size| size as isize).collect();
        Ok(match view.layout.try_reshape(&sizes)? {
            Some(layout) => view.with(layout),
            None => self.copy(view, view.dtype).with(Layout::contiguous(shape)),
        })
    }

    /// Weighs each window of a source by `weight`, whose elements are in the order `[groups, results, channels, taps]`.
    fn convolve(&mut self, source: &Source, weight: &View, bias: &View, result: &View) -> Result<()> {
        if result.numel() == 0 {
            return Ok(());
        }
        let Geometry { window, batch, groups, .. } = *source.geometry;
        let (rows, depth) = (result.size(1) / groups, source.channels() * window.kernel_size());
        let positions = result.numel() / batch / result.size(1);
        let weight = self.reshaped(weight, &[groups, rows, depth])?;
        let bias = if bias.is_present() { self.reshaped(bias, &[groups, rows, 1])? } else { absent(result) };
        let is_pointwise = window.slides.iter().all(|slide| (slide.kernel, slide.stride, slide.padding) == (1, 1, 0));
        // Tiles are wide, so on hardware the images share them, unless each is a plain matrix that fills its own.
        let shares_tiles = positions < FEW_POSITIONS || !(self.adapter.software || is_pointwise && positions >= 64);
        if rows < 4 && depth <= DIRECT_DEPTH {
            let walk = axes(&[batch, groups, rows, 1], &[&weight, &source.starts(batch, 1, 1), &bias]).merged();
            let fusion = self.fusion.take();
            let mut kernel = self.kernel();
            source.declare(&mut kernel, false);
            kernel.walk("place", &walk, 3).read("weight", &weight, Type::F32).read("bias", &bias, Type::F32);
            kernel.uint("weight_step", weight.stride(2) as usize).uint("channels", source.channels());
            kernel.uint("columns", positions).fused_fours(fusion.as_ref(), result, positions);
            kernel.each(walk.count() * positions.div_ceil(4), "convolve_direct");
        } else if shares_tiles && batch > 1 {
            let starts = source.starts(1, batch * positions, depth);
            source.multiply(self, [&weight, &starts, &bias], false, Some(positions), result)?;
        } else if is_pointwise {
            let planes = self.reshaped(source.view, &[batch, groups, depth, positions])?.transposed(2, 3)?;
            self.product([&weight, &planes, &bias], None, result)?;
        } else {
            source.multiply(self, [&weight, &source.starts(batch, positions, depth), &bias], false, None, result)?;
        }
        Ok(())
    }
}

impl Lower for Conv {
    fn lower(&self, list: &mut DispatchList, inputs: &[View], results: &[View]) -> Result<()> {
        let geometry = &self.geometry(inputs[0].shape(), inputs[1].shape())?;
        list.convolve(&Source { view: &inputs[0], geometry, backward: false }, &inputs[1], &inputs[2], &results[0])
    }
}

impl Lower for ConvInputGrad {
    fn lower(&self, list: &mut DispatchList, inputs: &[View], results: &[View]) -> Result<()> {
        let geometry = &self.geometry(results[0].shape(), inputs[1].shape())?;
        let shape = [geometry.groups, geometry.outputs, geometry.inputs, geometry.window.kernel_size()];
        let weight = list.reshaped(&inputs[1], &shape)?.transposed(1, 2)?;
        let source = Source { view: &inputs[0], geometry, backward: true };
        list.convolve(&source, &weight, &absent(&weight), &results[0])
    }
}

impl Lower for ConvWeightGrad {
    fn lower(&self, list: &mut DispatchList, inputs: &[View], results: &[View]) -> Result<()> {
        let geometry = &self.geometry(inputs[1].shape(), results[0].shape())?;
        let (source, window) = (Source { view: &inputs[1], geometry, backward: false }, &geometry.window);
        let depth = geometry.batch * window.output_size();
        let by_channel = inputs[0].transposed(0, 1)?;
        let grad = list.reshaped(&by_channel, &[geometry.groups, geometry.outputs, depth])?;
        let patches = source.starts(1, geometry.inputs * window.kernel_size(), depth);
        source.multiply(list, [&grad, &patches, &absent(&grad)], true, None, &results[0])
    }
}
