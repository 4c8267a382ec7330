//! Convolution in which each output channel reads one input channel, computed directly in float32.
//!
//! A channel is first copied with its padding, and with each row's columns sorted by their remainder under the stride.
//! Then every tap of every output is a plain vector load.

use std::array::from_fn;

use crate::cpu::dense;
use crate::cpu::parallel::Job;
use crate::cpu::simd::{F32x4, Vector, slices};
use crate::error::Result;
use crate::ops::conv::Geometry;
use crate::ops::window::Slide;
use crate::tensor::Operand;

/// With more outputs for each input channel, a matrix product is faster.
const MOST_OUTPUTS: usize = 2;

/// Copies a channel into its padded form, whose rows are `pitch` columns for each remainder. The padding is left as it is.
#[inline(never)]
fn pad(padded: &mut [f32], channel: &[f32], top: usize, width: &Slide, pitch: usize) {
    let rows = padded.chunks_exact_mut(width.stride * pitch).skip(top);
    for (to, from) in rows.zip(channel.chunks_exact(width.input)) {
        if width.stride == 1 {
            slices::copy::<F32x4>(&mut to[width.padding..][..width.input], from);
            continue;
        }
        for first in 0..width.stride.min(width.input) {
            let column = first + width.padding;
            let to = &mut to[column % width.stride * pitch + column / width.stride..];
            to.iter_mut().zip(from[first..].iter().step_by(width.stride)).for_each(|(to, &from)| *to = from);
        }
    }
}

/// One channel of the output. `vectors` lists where each of its vectors starts, in `padded` and in `output`.
#[inline(never)]
fn convolve(output: &mut [f32], padded: &[f32], vectors: &[[usize; 2]], taps: &[usize], weights: &[f32], bias: f32) {
    let reach = taps.iter().max().map_or(0, |farthest| farthest.saturating_add(4));
    for group in vectors.as_chunks::<4>().0 {
        let sources: [_; 4] = from_fn(|at| padded[group[at][0]..][..reach].as_ptr());
        let mut sums = [F32x4::splat(bias); 4];
        for (&tap, &weight) in taps.iter().zip(weights) {
            // SAFETY: each source was just cut to reach a vector past the farthest tap.
            let load = |at: usize| unsafe { sources[at].add(tap).cast::<F32x4>().read_unaligned() };
            sums = from_fn(|at| load(at).mul_add(F32x4::splat(weight), sums[at]));
        }
        // A row's last vector runs on into the next row, which is written later.
        for (sum, &[_, to]) in sums.into_iter().zip(group) {
            if to + 4 <= output.len() { sum.store(&mut output[to..]) } else { sum.store_partial(&mut output[to..]) }
        }
    }
}

/// Runs the convolution if it is of this kind, and tells whether it was.
pub fn forward(geometry: &Geometry, inputs: &[Operand], result: &Operand) -> Result<bool> {
    let (&Geometry { window, groups, outputs, .. }, [depth, height, width]) = (geometry, geometry.window.slides);
    let (size, positions) = (window.input_size(), window.output_size());
    let pitch = (width.input + 2 * width.padding).div_ceil(width.stride);
    let room = (height.input + 2 * height.padding) as u64 * width.stride as u64 * pitch as u64 + 4;
    let is_flat = (depth.input, depth.padding) == (1, 0);
    if geometry.inputs != 1 || outputs > MOST_OUTPUTS || !is_flat || room > 4 * size as u64 + 1024 {
        return Ok(false);
    }
    let (room, row_pitch) = (room as usize, width.stride * pitch);
    let taps: Vec<_> = (0..window.kernel_size())
        .map(|tap| (tap / width.kernel * height.dilation, tap % width.kernel * width.dilation))
        .map(|(y, x)| y * row_pitch + x % width.stride * pitch + x / width.stride)
        .collect();
    let across = width.output.div_ceil(4);
    let count = height.output * across;
    let vectors: Vec<_> = (0..count.next_multiple_of(4))
        .map(|at| (at.min(count - 1) / across, at.min(count - 1) % across * 4))
        .map(|(y, x)| [y * height.stride * row_pitch + x, y * width.output + x])
        .collect();

    let (input, weight, bias) = (dense::read(&inputs[0])?, dense::read(&inputs[1])?, dense::read(&inputs[2])?);
    let (input, weight, bias, mut output) = (&*input, &*weight, &*bias, dense::write(result)?);
    let nanos = output.len() as f64 * (0.3 + 0.06 * taps.len() as f64);
    Job::with_scratch(nanos, room.saturating_mul(4))?.rows(
        &mut output,
        outputs * positions,
        &|first, planes, scratch| {
            let padded = scratch.take(room);
            padded.fill(0.0);
            for (plane, channels) in (first..).zip(planes.chunks_exact_mut(outputs * positions)) {
                pad(padded, &input[plane * size..][..size], height.padding, &width, pitch);
                for (at, channel) in (plane % groups * outputs..).zip(channels.chunks_exact_mut(positions)) {
                    let bias = bias.get(at).copied().unwrap_or(0.0);
                    convolve(channel, padded, &vectors, &taps, &weight[at * taps.len()..], bias);
                }
            }
        },
    );
    Ok(true)
}
