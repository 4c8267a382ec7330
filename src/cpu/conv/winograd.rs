//! Winograd's F(2×2, 3×3) in float32: a 2 by 2 tile of outputs from 16 multiplications for each pair of channels, not 36.
//!
//! The transforms only add, subtract and halve, so little accuracy is lost. They would turn an infinity into NaN, so a
//! result that is not finite is left to the general way. A vector holds four tiles that lie side by side: a quad.

use std::array::from_fn;
use std::sync::atomic::{AtomicBool, Ordering};

use crate::cpu::dense;
use crate::cpu::gemm::{self, Matrix};
use crate::cpu::parallel::{Block, Disjoint, Job};
use crate::cpu::simd::arch::i32x4_shuffle;
use crate::cpu::simd::{F32x4, Vector};
use crate::error::Result;
use crate::ops::conv::Geometry;
use crate::ops::pointwise::Real;
use crate::ops::window::Slide;
use crate::tensor::{Buffer, Operand};

/// The elements of a transformed tile.
const POINTS: usize = 16;
/// The quads of a task, whose transforms stay in L2.
const QUADS: usize = 6;
const TILES: usize = 4 * QUADS;
/// With fewer channels on a side, or fewer outputs in a channel of the whole batch, the transforms cost too much.
const FEWEST_CHANNELS: usize = 8;
const FEWEST_OUTPUTS: usize = 128;
/// The most pairs of channels, for the transformed weights' sake.
const MOST_PAIRS: usize = 1 << 20;

/// The channels, height and width of an image.
type Sizes = [usize; 3];

/// The distance between the matrices of two points. The extra cache line keeps the sixteen apart in the cache.
fn spaced(elements: usize) -> usize {
    elements + 16
}

/// The elements up to the end of the last point's vector, where points are `step` apart.
#[inline(always)]
fn reach(step: usize) -> usize {
    step.saturating_mul(POINTS - 1).saturating_add(4)
}

// The three transforms along one side of a tile. Each is applied to the rows, and then to the columns.

#[inline(always)]
fn along_weights([a, b, c]: [F32x4; 3]) -> [F32x4; 4] {
    [a, (a + c + b) * 0.5, (a + c - b) * 0.5, c]
}

#[inline(always)]
fn along_inputs([a, b, c, d]: [F32x4; 4]) -> [F32x4; 4] {
    [a - c, b + c, c - b, b - d]
}

#[inline(always)]
fn along_outputs([a, b, c, d]: [F32x4; 4]) -> [F32x4; 2] {
    [a + b + c, b - c - d]
}

/// Writes a vector for each point, `step` apart, given each column of the points.
#[inline(always)]
fn scatter(target: &mut [f32], step: usize, column: impl Fn(usize) -> [F32x4; 4]) {
    let start = target[..reach(step)].as_mut_ptr();
    for at in 0..4 {
        for (row, point) in column(at).into_iter().enumerate() {
            // SAFETY: the target was just cut to reach past the last point.
            unsafe { start.add((4 * row + at) * step).cast::<F32x4>().write_unaligned(point) }
        }
    }
}

/// The weights of four input channels, each as nine taps; `flipped` turns them half round.
#[inline(never)]
fn transform_weights(target: &mut [f32], step: usize, taps: [&[f32; 9]; 4], flipped: bool) {
    let tap = |at: usize| F32x4::from_fn(|lane| taps[lane][if flipped { 8 - at } else { at }]);
    let rows: [_; 3] = from_fn(|row| along_weights([tap(3 * row), tap(3 * row + 1), tap(3 * row + 2)]));
    scatter(target, step, |at| along_weights([rows[0][at], rows[1][at], rows[2][at]]));
}

/// Ten elements from `start` on, where some lie outside the input.
#[cold]
#[inline(never)]
fn ten_at_an_end(input: &[f32], start: usize) -> [f32; 10] {
    from_fn(|at| input.get(start.wrapping_add(at)).copied().unwrap_or(0.0))
}

/// A quad's image in the batch, and its first output there.
type Quad = [usize; 3];

/// Transforms some quads of each channel.
#[inline(never)]
fn transform_inputs(target: &mut [f32], input: &[f32], sizes: Sizes, padding: [usize; 2], quads: &[Quad]) {
    let [channels, height, width] = sizes;
    // For each column of a quad's tiles, the lanes that lie inside the image.
    let mut masks = [[F32x4::from(0.0); 4]; QUADS];
    for (masks, &[_, _, left]) in masks.iter_mut().zip(quads) {
        for at in 0..16 {
            let mut lanes = masks[at % 4].to_array();
            let is_inside = (left + at % 4 + at / 4 * 2).wrapping_sub(padding[1]) < width;
            lanes[at / 4] = f32::from_bits(if is_inside { !0 } else { 0 });
            masks[at % 4] = F32x4::from_array(lanes);
        }
    }
    for channel in 0..channels {
        for (at, (&[image, top, left], masks)) in quads.iter().zip(&masks).enumerate() {
            let mut rows = [[F32x4::from(0.0); 4]; 4];
            for (y, row) in (top..).map(|y| y.wrapping_sub(padding[0])).zip(&mut rows) {
                if y >= height {
                    continue;
                }
                let start = (((image * channels + channel) * height + y) * width + left).wrapping_sub(padding[1]);
                let spare;
                let ten = match input.get(start..).and_then(<[f32]>::first_chunk) {
                    Some(ten) => ten,
                    None => {
                        spare = ten_at_an_end(input, start);
                        &spare
                    }
                };
                let column = |at: usize| {
                    let (low, high) = (F32x4::load(&ten[at & 2..]).0, F32x4::load(&ten[(at & 2) + 4..]).0);
                    let both = [i32x4_shuffle::<0, 2, 4, 6>(low, high), i32x4_shuffle::<1, 3, 5, 7>(low, high)];
                    F32x4(both[at & 1]).and(masks[at])
                };
                *row = along_inputs([column(0), column(1), column(2), column(3)]);
            }
            let column = |at: usize| along_inputs([rows[0][at], rows[1][at], rows[2][at], rows[3][at]]);
            scatter(&mut target[channel * TILES + 4 * at..], spaced(channels * TILES), column);
        }
    }
}

/// Writes some quads of each channel, and tells whether all of them are finite.
///
/// # Safety
/// No other thread writes the quads.
#[inline(never)]
unsafe fn transform_outputs(
    output: &Disjoint<f32>,
    products: &[f32],
    bias: &[f32],
    sizes: Sizes,
    quads: &[Quad],
) -> bool {
    let [channels, height, width] = sizes;
    let (step, mut check) = (spaced(channels * TILES), F32x4::from(0.0));
    for channel in 0..channels {
        let bias = F32x4::splat(bias.get(channel).copied().unwrap_or(0.0));
        for (at, &[image, top, left]) in quads.iter().enumerate() {
            let from = products[channel * TILES + 4 * at..][..reach(step)].as_ptr();
            // SAFETY: the products were just cut to reach past the last point.
            let point = |at: usize| unsafe { from.add(at * step).cast::<F32x4>().read_unaligned() };
            let row = |at: usize| along_outputs([point(at), point(at + 1), point(at + 2), point(at + 3)]);
            let [a, b, c, d] = [row(0), row(4), row(8), row(12)];
            let (even, odd) = (along_outputs([a[0], b[0], c[0], d[0]]), along_outputs([a[1], b[1], c[1], d[1]]));
            check = (even[0] + odd[0] + (even[1] + odd[1])).mul_add(0.0, check);
            for y in [0, 1] {
                if top + y == height {
                    break;
                }
                let low = F32x4(i32x4_shuffle::<0, 4, 1, 5>(even[y].0, odd[y].0)) + bias;
                let high = F32x4(i32x4_shuffle::<2, 6, 3, 7>(even[y].0, odd[y].0)) + bias;
                let (start, length) =
                    (((image * channels + channel) * height + top + y) * width + left, 8.min(width - left));
                // SAFETY: the caller vouches for the quad.
                let target = unsafe { output.slice(start..start + length) };
                if length == 8 {
                    low.store(target);
                    high.store(&mut target[4..]);
                } else {
                    low.store_partial(target);
                    high.store_partial(&mut target[length.min(4)..]);
                }
            }
        }
    }
    !check.nan_mask().any()
}

/// A convolution with a stride of 1, and whether it is a gradient, whose weights are transposed and flipped.
struct Problem {
    batch: usize,
    input: Sizes,
    output: Sizes,
    padding: [usize; 2],
    backward: bool,
}

impl Problem {
    fn new(geometry: &Geometry, backward: bool) -> Option<Self> {
        let (&Geometry { batch, groups, inputs, outputs, .. }, [depth, height, width]) =
            (geometry, geometry.window.slides);
        let sides = [[inputs, height.input, width.input], [outputs, height.output, width.output]];
        let [input, output] = if backward { [sides[1], sides[0]] } else { sides };
        let padding = |slide: Slide| if backward { 2 - slide.padding } else { slide.padding };
        let computed = output[1].next_multiple_of(2) as u64 * output[2].next_multiple_of(8) as u64;
        let fits = (groups, depth.input, depth.padding) == (1, 1, 0)
            && [height, width]
                .iter()
                .all(|slide| (slide.kernel, slide.stride, slide.dilation) == (3, 1, 1) && slide.padding <= 2)
            && inputs.min(outputs) >= FEWEST_CHANNELS
            && inputs * outputs <= MOST_PAIRS
            && batch * output[1] * output[2] >= FEWEST_OUTPUTS
            && 2 * computed <= 3 * (output[1] * output[2]) as u64;
        fits.then(|| Self { batch, input, output, padding: [padding(height), padding(width)], backward })
    }

    /// For each point, a matrix of output by input channels, whose rows are `pitch` apart.
    fn weights(&self, weight: &[f32], pitch: usize) -> Result<Buffer> {
        let (inputs, outputs, taps) = (self.input[0], self.output[0], weight.as_chunks::<9>().0);
        let mut buffer = Buffer::of::<f32>(outputs * spaced(POINTS * pitch))?;
        let job = Job::new(8.0 * taps.len() as f64);
        job.rows(buffer.as_mut_slice(), spaced(POINTS * pitch), &|first, rows, _| {
            for (output, row) in (first..).zip(rows.chunks_exact_mut(spaced(POINTS * pitch))) {
                for input in (0..inputs).step_by(4) {
                    let pair =
                        |input: usize| if self.backward { input * outputs + output } else { output * inputs + input };
                    let taps = from_fn(|lane| &taps[pair((input + lane).min(inputs - 1))]);
                    transform_weights(&mut row[input..], pitch, taps, self.backward);
                }
            }
        });
        Ok(buffer)
    }

    /// Tells whether the result is finite, and so right.
    #[inline(never)]
    fn run(&self, input: &Operand, weight: &Operand, bias: &Operand, result: &Operand) -> Result<bool> {
        let (inputs, outputs, pitch) = (self.input[0], self.output[0], self.input[0].next_multiple_of(4));
        let mut weights = self.weights(&dense::read(weight)?, pitch)?;
        let (input, bias, mut output) = (dense::read(input)?, dense::read(bias)?, dense::write(result)?);
        let (input, bias, weights, output) = (&*input, &*bias, &*weights.as_mut_slice(), Disjoint::new(&mut output));
        let (down, across) = (self.output[1].div_ceil(2), self.output[2].div_ceil(8));
        let place = |quad: usize| [quad / (down * across), quad / across % down * 2, quad % across * 8];
        let (quads, space) = (self.batch * down * across, gemm::space::<F32x4>());
        let steps = [spaced(inputs * TILES), spaced(outputs * TILES)];
        let nanos = POINTS as f64 * gemm::nanos::<F32x4>(outputs, inputs, 4 * quads);
        // Tasks only ever set it, so it needs no real atomics.
        let overflows = AtomicBool::new(false);
        Job::with_scratch(nanos, 4 * (space + POINTS * (steps[0] + steps[1])))?.run(
            quads.div_ceil(QUADS),
            &|task, scratch| {
                let (space, [tiles, products]) = (scratch.take(space), steps.map(|step| scratch.take(POINTS * step)));
                let own: [Quad; QUADS] = from_fn(|at| place(task * QUADS + at));
                let own = &own[..QUADS.min(quads - task * QUADS)];
                transform_inputs(tiles, input, self.input, self.padding, own);
                for point in 0..POINTS {
                    let target = Block::new(&mut products[point * steps[1]..], TILES, [outputs, 4 * own.len()]);
                    let weights = Matrix::row_major(&weights[point * pitch..], outputs, inputs, spaced(POINTS * pitch));
                    let tiles = Matrix::row_major(&tiles[point * steps[0]..], inputs, 4 * own.len(), TILES);
                    gemm::multiply::<F32x4>(space, target, false, weights, tiles);
                }
                // SAFETY: each task has its own quads.
                if !unsafe { transform_outputs(&output, products, bias, self.output, own) } {
                    overflows.store(true, Ordering::Relaxed);
                }
            },
        );
        Ok(!overflows.into_inner())
    }
}

/// Runs the convolution if this way suits it, and tells whether it did.
pub fn forward(geometry: &Geometry, inputs: &[Operand], result: &Operand) -> Result<bool> {
    Problem::new(geometry, false).map_or(Ok(false), |problem| problem.run(&inputs[0], &inputs[1], &inputs[2], result))
}

/// As [`forward`], for the input's gradient.
pub fn input_grad(geometry: &Geometry, inputs: &[Operand], result: &Operand) -> Result<bool> {
    Problem::new(geometry, true)
        .map_or(Ok(false), |problem| problem.run(&inputs[0], &inputs[1], &Operand::ABSENT, result))
}
