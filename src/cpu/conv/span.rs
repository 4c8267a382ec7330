//! Unfolding an image into patches, and folding them back.

use crate::cpu::simd::{Vector, slices};
use crate::ops::window::Window;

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
pub struct Span {
    pub first: usize,
    pub length: usize,
    runs: Vec<Run>,
    /// How far apart a run's elements are in the image.
    step: usize,
    channel_in_image: usize,
    channel_in_patches: usize,
}

impl Span {
    pub fn new(window: &Window, first: usize, length: usize) -> Self {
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
    pub fn unfold<V: Vector>(&self, patches: &mut [V::Lane], image: &[V::Lane]) {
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
    pub fn fold<V: Vector>(&self, image: &mut [V::Lane], patches: &[V::Lane]) {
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
