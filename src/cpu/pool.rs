//! Pooling. Each lane of a vector holds another channel, so any window vectorises and no comparison branches.

use super::parallel::{Job, no_rows};
use super::simd::{F32x4, F64x2, Float, Vector};
use super::{Kernel, dense, with_vector};
use crate::dtype::DType;
use crate::error::{Result, ensure};
use crate::ops::pool::{AvgPool, AvgPoolGrad, MaxPool};
use crate::ops::window::Window;
use crate::tensor::Operand;

/// The most taps listed at a time, unless one window has more.
const TAPS_A_BATCH: usize = 8192;

/// Consecutive windows, as the places in a channel that each covers.
#[derive(Default)]
struct Windows {
    /// The output position of the first.
    first: usize,
    taps: Vec<u32>,
    /// For each window, the end of its taps, and its size with the padding counted.
    ends: Vec<(usize, usize)>,
}

impl Windows {
    /// Each window's output position, taps and padded size.
    #[inline(always)]
    fn iter(&self) -> impl Iterator<Item = (usize, &[u32], usize)> {
        let mut start = 0;
        let each = move |(at, &(end, padded))| (at, &self.taps[std::mem::replace(&mut start, end)..end], padded);
        (self.first..).zip(&self.ends).map(each)
    }
}

/// Lists every window once, in batches, each with a job for applying it to all the channels.
fn for_each_batch(window: &Window, channels: usize, visit: &mut dyn FnMut(&Windows, Job)) -> Result<()> {
    if channels == 0 {
        return Ok(());
    }
    let [depth, height, width] = window.slides;
    let mut batch = Windows::default();
    for position in 0..window.output_size() {
        let (line, x) = (position / width.output, position % width.output);
        let (z, y) = (line / height.output, line % height.output);
        let taps = depth.taps_inside(z).len() * height.taps_inside(y).len() * width.taps_inside(x).len();
        ensure!(
            batch.taps.try_reserve(taps).is_ok(),
            OutOfMemory,
            "cannot list a window of {taps} elements: memory is full"
        );
        for dz in depth.taps_inside(z) {
            for dy in height.taps_inside(y) {
                let row = (depth.source(z, dz) * height.input as isize + height.source(y, dy)) * width.input as isize;
                batch.taps.extend(width.taps_inside(x).map(|dx| (row + width.source(x, dx)) as u32));
            }
        }
        let padded = [(depth, z), (height, y), (width, x)]
            .map(|(slide, at)| slide.kernel.min(slide.input + 2 * slide.padding - at * slide.stride));
        batch.ends.push((batch.taps.len(), padded.iter().fold(1, |size, &side| side.saturating_mul(size))));
        if batch.taps.len().max(batch.ends.len()) >= TAPS_A_BATCH || position + 1 == window.output_size() {
            let nanos = channels as f64 * (0.7 * batch.taps.len() as f64 + batch.ends.len() as f64);
            visit(&batch, Job::new(nanos));
            batch.taps.clear();
            batch.ends.clear();
            batch.first = position + 1;
        }
    }
    Ok(())
}

/// The channel in each lane of a group. The last group repeats its last channel.
fn lane_channels(first: usize, channels: usize) -> [usize; 4] {
    std::array::from_fn(|lane| (first + lane).min(channels - 1))
}

#[inline(never)]
fn max_batch<V: Vector>(
    windows: &Windows,
    window: &Window,
    input: &[V::Lane],
    values: &mut [V::Lane],
    indices: &mut [i64],
) {
    let (size, outputs) = (window.input_size(), window.output_size());
    for first in (0..input.len() / size).step_by(V::LANES) {
        let channels = lane_channels(first, input.len() / size);
        let planes = channels.map(|channel| &input[channel * size..][..size]);
        for (position, taps, _) in windows.iter() {
            let index_of = |tap: u32| V::splat(Float::from_index(tap));
            let (mut best, mut index) = (V::from(f64::NEG_INFINITY), index_of(taps.first().copied().unwrap_or(0)));
            for &tap in taps {
                let value = V::from_fn(|lane| planes[lane][tap as usize]);
                let wins = value.gt(best).or(value.nan_mask());
                (best, index) = (wins.select(value, best), wins.select(index_of(tap), index));
            }
            let (best, index) = (best.to_array(), index.to_array());
            for (lane, channel) in channels[..V::LANES].iter().enumerate() {
                values[channel * outputs + position] = best.as_ref()[lane];
                indices[channel * outputs + position] = index.as_ref()[lane].to_index().into();
            }
        }
    }
}

fn max_pool<V: Vector>(window: &Window, input: &Operand, results: &[Operand]) -> Result<()> {
    let (input, mut values, mut indices) =
        (dense::read(input)?, dense::write(&results[0])?, dense::write(&results[1])?);
    let (input, size, outputs) = (&*input, window.input_size(), window.output_size());
    let count = values.len() / outputs;
    for_each_batch(window, count, &mut |windows, job| {
        let written = ((&mut *values, outputs), (&mut *indices, outputs), no_rows());
        job.zip([count, 4], written, |channels, (values, indices, _), _| {
            max_batch::<V>(windows, window, &input[channels.start * size..channels.end * size], values, indices);
        });
    })
}

impl AvgPool {
    fn divisor_of(&self, taps: &[u32], padded: usize) -> f64 {
        self.divisor.map_or(if self.count_include_pad { padded } else { taps.len() } as f64, |divisor| divisor as f64)
    }
}

fn avg_pool<V: Vector>(op: &AvgPool, window: &Window, input: &Operand, result: &Operand) -> Result<()> {
    let (input, mut output) = (dense::read::<V::Lane>(input)?, dense::write(result)?);
    let (size, outputs) = (window.input_size(), window.output_size());
    let (input, count) = (&*input, output.len() / outputs);
    let average = |windows: &Windows, input: &[V::Lane], output: &mut [V::Lane]| {
        for first in (0..input.len() / size).step_by(V::LANES) {
            let channels = lane_channels(first, input.len() / size);
            let planes = channels.map(|channel| &input[channel * size..][..size]);
            for (position, taps, padded) in windows.iter() {
                let add = |sum: V, &tap: &u32| sum + V::from_fn(|lane| planes[lane][tap as usize]);
                // Summing a large window in parts keeps the error small.
                let sum = taps.chunks(256).fold(V::from(0.0), |sum, part| sum + part.iter().fold(V::from(0.0), add));
                for (channel, &mean) in channels.iter().zip((sum / op.divisor_of(taps, padded)).to_array().as_ref()) {
                    output[channel * outputs + position] = mean;
                }
            }
        }
    };
    for_each_batch(window, count, &mut |windows, job| {
        job.zip([count, 4], ((&mut *output, outputs), no_rows(), no_rows()), |channels, (output, ..), _| {
            average(windows, &input[channels.start * size..channels.end * size], output);
        });
    })
}

fn avg_pool_grad<V: Vector>(op: &AvgPool, window: &Window, grad: &Operand, result: &Operand) -> Result<()> {
    let (grad, mut output) = (dense::read::<V::Lane>(grad)?, dense::write::<V::Lane>(result)?);
    output.fill(Default::default());
    let (grad, size, outputs) = (&*grad, window.input_size(), window.output_size());
    for_each_batch(window, grad.len() / outputs, &mut |windows, job| {
        job.rows(&mut output, size, &|first, output, _| {
            for (plane, grad) in output.chunks_exact_mut(size).zip(grad[first * outputs..].chunks_exact(outputs)) {
                for (position, taps, padded) in windows.iter() {
                    let share = Float::from_f64(grad[position].into() / op.divisor_of(taps, padded));
                    taps.iter().for_each(|&tap| plane[tap as usize] += share);
                }
            }
        });
    })
}

/// Integers pool in float64, which holds them exactly up to 2⁵³.
fn pools_in_float32(input: &Operand) -> bool {
    input.dtype().compute() == DType::F32
}

impl Kernel for MaxPool {
    fn run(&self, inputs: &[Operand], results: &[Operand]) -> Result<()> {
        let kernel = if pools_in_float32(&inputs[0]) { max_pool::<F32x4> } else { max_pool::<F64x2> };
        kernel(&self.window(inputs[0].shape())?, &inputs[0], results)
    }
}

impl Kernel for AvgPool {
    fn run(&self, inputs: &[Operand], results: &[Operand]) -> Result<()> {
        let kernel = if pools_in_float32(&inputs[0]) { avg_pool::<F32x4> } else { avg_pool::<F64x2> };
        kernel(self, &self.window(inputs[0].shape())?, &inputs[0], &results[0])
    }
}

impl Kernel for AvgPoolGrad {
    fn run(&self, inputs: &[Operand], results: &[Operand]) -> Result<()> {
        let (op, result) = (self.forward(), &results[0]);
        with_vector!(result.dtype(), avg_pool_grad(&op, &op.window(result.shape())?, &inputs[0], result))
    }
}
