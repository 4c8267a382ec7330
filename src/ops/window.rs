//! The geometry of a window that slides over one to three spatial dims, shared by convolution and pooling.

use crate::error::{Result, ensure};
use crate::layout::{MAX_ELEMENTS, Shape};

/// The window along one dim.
#[derive(Clone, Copy, Debug)]
pub struct Slide {
    pub input: usize,
    pub output: usize,
    pub kernel: usize,
    pub stride: usize,
    pub padding: usize,
    pub dilation: usize,
}

impl Slide {
    const UNIT: Self = Self { input: 1, output: 1, kernel: 1, stride: 1, padding: 0, dilation: 1 };

    /// The input position that a tap of the window at an output position reads. Padding lies outside `0..input`.
    pub fn source(&self, output: usize, tap: usize) -> isize {
        (output * self.stride + tap * self.dilation) as isize - self.padding as isize
    }

    /// Of the `count` positions `first`, `first + step` and so on, the range that lies inside the input.
    fn inside(&self, first: isize, step: usize, count: usize) -> std::ops::Range<usize> {
        let steps_to = |position: isize| ((position - first).max(0) as usize).div_ceil(step).min(count);
        steps_to(0)..steps_to(self.input as isize)
    }

    /// The taps of one window that are not in the padding.
    pub fn taps_inside(&self, output: usize) -> std::ops::Range<usize> {
        self.inside(self.source(output, 0), self.dilation, self.kernel)
    }

    /// The windows in which one tap is not in the padding.
    pub fn outputs_inside(&self, tap: usize) -> std::ops::Range<usize> {
        self.inside(self.source(0, tap), self.stride, self.output)
    }
}

/// Depth, height and width. With fewer spatial dims, the leading ones have size 1.
#[derive(Clone, Copy, Debug)]
pub struct Window {
    pub slides: [Slide; 3],
    rank: usize,
}

/// A window's settings, each with one entry a spatial dim.
pub struct Settings<'a> {
    pub kernel: &'a [isize],
    pub stride: &'a [isize],
    pub padding: &'a [isize],
    pub dilation: &'a [isize],
    /// Whether a last, partial window counts.
    pub ceil_mode: bool,
}

impl Window {
    /// The window over a `[batch, channels, ...spatial]` input.
    pub fn new(input: &[usize], settings: Settings) -> Result<Self> {
        let Settings { kernel, stride, padding, dilation, ceil_mode } = settings;
        let rank = kernel.len();
        ensure!((1..=3).contains(&rank), Shape, "a kernel has 1 to 3 spatial dims, not {rank}");
        ensure!(input.len() == rank + 2, Shape, "a {rank}-D kernel needs {} dims of input, not {input:?}", rank + 2);
        for (name, values, least) in
            [("kernel", kernel, 1), ("stride", stride, 1), ("padding", padding, 0), ("dilation", dilation, 1)]
        {
            ensure!(values.len() == rank, Value, "{name} {values:?} must have {rank} entries");
            ensure!(values.iter().all(|&value| value >= least), Value, "{name} {values:?} must be at least {least}");
        }
        let mut slides = [Slide::UNIT; 3];
        for (dim, slide) in slides[3 - rank..].iter_mut().enumerate() {
            let (size, step, pad) = (input[dim + 2] as i64, stride[dim] as i64, padding[dim] as i64);
            ensure!(
                size + 2 * pad + step <= MAX_ELEMENTS as i64,
                Value,
                "stride {stride:?} or padding {padding:?} is too large"
            );
            let room = size + 2 * pad - (kernel[dim] as i64 - 1) * dilation[dim] as i64 - 1;
            let mut output = (room + if ceil_mode { step - 1 } else { 0 }).div_euclid(step) + 1;
            if ceil_mode && (output - 1) * step >= size + pad {
                output -= 1;
            }
            ensure!(
                output > 0,
                Shape,
                "kernel {kernel:?} with dilation {dilation:?} is larger than the input {input:?} with padding {padding:?}"
            );
            *slide = Slide {
                input: size as usize,
                output: output as usize,
                kernel: kernel[dim] as usize,
                stride: step as usize,
                padding: pad as usize,
                dilation: dilation[dim] as usize,
            };
        }
        Ok(Self { slides, rank })
    }

    pub fn output_shape(&self, batch: usize, channels: usize) -> Shape {
        [batch, channels].into_iter().chain(self.slides[3 - self.rank..].iter().map(|slide| slide.output)).collect()
    }

    /// The elements in one channel of the input.
    pub fn input_size(&self) -> usize {
        self.slides.iter().map(|slide| slide.input).product()
    }

    /// The elements in one channel of the output.
    pub fn output_size(&self) -> usize {
        self.slides.iter().map(|slide| slide.output).product()
    }

    pub fn kernel_size(&self) -> usize {
        self.slides.iter().map(|slide| slide.kernel).product()
    }
}
