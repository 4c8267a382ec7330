//! Products of a few rows of activations with a weight that is read once, straight from memory.

use std::array::from_fn;
use std::mem::MaybeUninit;
use std::ops::Range;
use std::slice::from_raw_parts;

use super::activations::{Rounded, round};
use super::formats::{Format, Group, for_format, widened_halves};
use super::lanes::*;
use super::product::Product;
use crate::cpu::gemm::Matrix;
use crate::cpu::parallel::Job;
use crate::cpu::simd::relaxed::{dot_i8_i7, mul_add_f32};
use crate::cpu::simd::{F32x4, Vector};
use crate::dtype::blocks::GROUP;
use crate::dtype::{DType, widen_half};
use crate::error::Result;
use crate::tensor::Buffer;

/// The bytes of the weight that stay in L1 while each row of activations passes over them.
const CACHED_BYTES: usize = 12 * 1024;

/// The bytes of the weight that a task reads, if that leaves no thread idle. Shorter runs end before the prefetcher has
/// got up to speed.
const TASK_BYTES: usize = 512 * 1024;

/// A group of activations in the form that one format's dot product takes.
#[derive(Clone, Copy)]
struct Step {
    levels: [v128; 2],
    /// The group's multiple in each 16-bit lane.
    multiple: v128,
    /// What the integer sums start from, to make up for the weight's zero or for `extra`'s signs.
    start: v128,
    /// The signs for signed weights; each half's start for split scales; or, for offsets, the sum of the group or of
    /// each half as floats.
    extra: [v128; 2],
}

// SAFETY: vectors alone.
unsafe impl Record for Step {}

fn step<F: Format>(group: Rounded) -> Step {
    let (pairs, multiple) = ([group.pairs(0), group.pairs(1)], i16x8_splat(group.multiple));
    let starts = from_fn(|half| i16x8_mul(pairs[half], i16x8_splat(-i16::from(F::ZERO))));
    let mut step = Step { levels: group.levels, multiple, start: i16x8_add(starts[0], starts[1]), extra: starts };
    if F::HAS_OFFSET {
        let sum = |pairs| f32x4_convert_i32x4(i32x4_dot_i16x8(pairs, multiple));
        step.extra = if F::SPLITS_SCALE { pairs.map(sum) } else { [sum(i16x8_add(pairs[0], pairs[1])); 2] };
    }
    if F::IS_SIGNED {
        // One side of the dot product has 7 bits, so the activations hand their signs to the weight. Flipping a
        // weight's bits gives one less than its negation, which the start makes up for.
        step.extra = from_fn(|half| i8x16_lt(group.levels[half], i32x4_splat(0)));
        step.levels = from_fn(|half| i8x16_abs(group.levels[half]));
        let lost = |half: usize| dot_i8_i7(step.extra[half], step.levels[half]);
        step.start = i32x4_dot_i16x8(i16x8_add(lost(0), lost(1)), i16x8_splat(-group.multiple));
    }
    step
}

/// Adds the products of one group to `sum`.
#[inline(always)]
fn add_group<F: Format>(sum: v128, group: Group, step: &Step) -> v128 {
    let widened = |pairs| i32x4_dot_i16x8(pairs, step.multiple);
    let add = |sum, whole, half: usize| mul_add_f32(f32x4_convert_i32x4(whole), f32x4_splat(group.scales[half]), sum);
    if F::IS_SIGNED {
        let dot = |half: usize| widened(dot_i8_i7(v128_xor(group.levels[half], step.extra[half]), step.levels[half]));
        return add(sum, i32x4_add(i32x4_add(dot(0), step.start), dot(1)), 0);
    }
    let dot = |half: usize| dot_i8_i7(step.levels[half], group.levels[half]);
    let add_offset = |sum, half: usize| mul_add_f32(step.extra[half], f32x4_splat(group.offsets[half]), sum);
    if F::SPLITS_SCALE && F::HAS_OFFSET {
        let add_half = |sum, half: usize| add_offset(add(sum, widened(dot(half)), half), half);
        return add_half(add_half(sum, 0), 1);
    }
    if F::SPLITS_SCALE {
        let whole = |half: usize| widened(i16x8_add(dot(half), step.extra[half]));
        return add(add(sum, whole(0), 0), whole(1), 1);
    }
    let pairs = i16x8_add(dot(0), dot(1));
    if F::HAS_OFFSET {
        return add_offset(add(sum, widened(pairs), 0), 0);
    }
    add(sum, widened(i16x8_add(pairs, step.start)), 0)
}

/// Which of a block's lines a call multiplies.
#[derive(Clone)]
struct Lines {
    /// The weight's line that gives the block's first column.
    first: usize,
    /// How far through the block the call starts and ends, in lines. A start is a multiple of 12.
    part: Range<usize>,
}

/// Adds `dots` of some lines to a block's row of `sums`, `N` lines at a time. They lie far apart, so that each is part of
/// a long run for the prefetcher. `dots` gets where the first starts, and how far each is from it.
#[inline(always)]
fn add_dots<const N: usize>(
    sums: &mut [f32],
    weight: &Matrix<u8>,
    Lines { first, part }: Lines,
    dots: impl Fn(*const u8, [isize; N]) -> [f32; N],
) {
    assert!(first.saturating_add(sums.len()) <= weight.rows() && weight.has_dense_rows());
    let (start, share) = (weight.row(first).as_ptr(), sums.len().div_ceil(N));
    // The last streams may overlap the ones before them.
    let firsts: [_; N] = from_fn(|stream| (stream * share).min(sums.len() - share));
    let distances = from_fn(|stream| if stream == 0 { 0 } else { firsts[stream] as isize * weight.row_stride() });
    for at in part.start / N..part.end.div_ceil(N).min(share) {
        for (stream, dot) in
            dots(start.wrapping_offset(at as isize * weight.row_stride()), distances).into_iter().enumerate()
        {
            if firsts[stream] + at >= stream * share {
                sums[firsts[stream] + at] += dot;
            }
        }
    }
}

#[inline(always)]
fn add_streams<F: Format, const N: usize>(
    sums: &mut [f32],
    weight: &Matrix<u8>,
    lines: Lines,
    steps: &[Step],
    unit: f32,
) {
    let (halves, stepper) = (widened_halves(), Stepper::default());
    assert!(!steps.is_empty() && steps.len() * F::BYTES == weight.columns() * F::GROUPS);
    assert!(steps.len().is_multiple_of(F::GROUPS));
    add_dots::<N>(sums, weight, lines, |mut blocks, distances| {
        let (mut sums, mut steps) = ([f32x4_splat(0.0); N], steps.as_ptr_range());
        loop {
            // SAFETY: each line has a block for each `F::GROUPS` steps, by the check above.
            let lines: [_; N] =
                from_fn(|at| unsafe { from_raw_parts(blocks.wrapping_offset(distances[at]), F::BYTES) });
            let mut factors = [MaybeUninit::uninit(); N];
            for (factors, block) in factors.iter_mut().zip(lines) {
                factors.write(F::factors(block, |bits| halves[usize::from(bits)]));
            }
            for at in 0..F::GROUPS {
                // SAFETY: the loop ends with the steps.
                let step = &unsafe { steps.start.read() };
                for stream in 0..N {
                    // SAFETY: the factors were just written.
                    let factors = unsafe { factors[stream].assume_init_ref() };
                    sums[stream] = add_group::<F>(sums[stream], F::group(lines[stream], factors, at), step);
                }
                steps.start = stepper.step(steps.start, 1);
            }
            if steps.start == steps.end {
                return from_fn(|stream| total(sums[stream]) * unit);
            }
            blocks = stepper.step(blocks, F::BYTES);
        }
    });
}

#[inline(never)]
fn add_block_dots<F: Format>(sums: &mut [f32], weight: &Matrix<u8>, lines: Lines, steps: &[Step], unit: f32) {
    if F::IS_SIMPLE {
        add_streams::<F, 3>(sums, weight, lines, steps, unit);
    } else {
        add_streams::<F, 2>(sums, weight, lines, steps, unit);
    }
}

/// Eight float16 or bfloat16 numbers as float32.
#[inline(always)]
fn widen_halves<const BRAIN: bool>(bits: v128) -> [v128; 2] {
    if BRAIN {
        return interleave(i32x4_splat(0), bits);
    }
    // The exponent keeps its bias, which a multiplication then corrects; that of an infinity or a NaN is filled up.
    let special = i16x8_eq(v128_and(bits, i16x8_splat(0x7c00)), i16x8_splat(0x7c00));
    let high = v128_bitselect(special, i16x8_shr(bits, 3), i16x8_splat(0x7000));
    interleave(i16x8_shl(bits, 13), high).map(|small| f32x4_mul(small, f32x4_splat(f32::from_bits((127 + 112) << 23))))
}

#[inline(never)]
fn add_half_dots<const BRAIN: bool>(sums: &mut [f32], weight: &Matrix<u8>, lines: Lines, row: &[f32]) {
    let (eights, rest) = row.as_chunks::<8>();
    assert_eq!(2 * row.len(), weight.columns());
    add_dots::<4>(sums, weight, lines.clone(), |start, distances| {
        let line = |stream: usize| start.wrapping_offset(distances[stream]);
        let mut sums = [f32x4_splat(0.0); 4];
        for (at, eight) in eights.iter().enumerate() {
            let x = [F32x4::load(eight).0, F32x4::load(&eight[4..]).0];
            for (stream, sum) in sums.iter_mut().enumerate() {
                // SAFETY: a line has two bytes for each element of the row, by the check above.
                let [low, high] =
                    widen_halves::<BRAIN>(unsafe { line(stream).cast::<v128>().add(at).read_unaligned() });
                *sum = mul_add_f32(high, x[1], mul_add_f32(low, x[0], *sum));
            }
        }
        from_fn(|stream| total(sums[stream]))
    });
    for (at, x) in (8 * eights.len()..).zip(rest) {
        for (line, sum) in (lines.first + lines.part.start..).zip(&mut sums[lines.part.clone()]) {
            let bits = u16::from_le_bytes(weight.row(line).as_chunks().0[at]);
            *sum += x * if BRAIN { f32::from_bits(u32::from(bits) << 16) } else { widen_half(bits) };
        }
    }
}

/// The dot products of four rows of whole eights with two lines of half-precision numbers, which are widened once.
#[inline(never)]
fn half_tile<const BRAIN: bool>(rows: [&[f32]; 4], lines: [&[u8]; 2]) -> [[f32; 2]; 4] {
    let eights = lines[0].len() / 16;
    assert!(lines[1].len() >= 16 * eights && rows.iter().all(|row| row.len() >= 8 * eights));
    let (mut sums, stepper) = ([[f32x4_splat(0.0); 2]; 4], Stepper::default());
    let mut weights = lines.map(|line| line.as_ptr().cast::<v128>());
    let mut rows = rows.map(|row| row.as_ptr().cast::<v128>());
    for _ in 0..eights {
        // SAFETY: the lines and the rows are long enough, by the check above.
        let wide: [_; 2] = from_fn(|line| widen_halves::<BRAIN>(unsafe { weights[line].read_unaligned() }));
        for (sums, row) in sums.iter_mut().zip(&mut rows) {
            for half in [0, 1] {
                // SAFETY: as above.
                let x = unsafe { row.add(half).read_unaligned() };
                *sums = from_fn(|line| mul_add_f32(wide[line][half], x, sums[line]));
            }
            *row = stepper.step(*row, 2);
        }
        weights = from_fn(|line| stepper.step(weights[line], 1));
    }
    from_fn(|row| from_fn(|line| total(sums[row][line])))
}

/// For several rows of whole eights, as in a batch of decoding steps. The lines of a tile lie far apart, as in
/// [`add_dots`], and the last row and line stand in for those past the end.
fn multiply_half_tiles(Product { c, activations, weight, accumulate, dtype }: Product) {
    let (rows, columns) = (activations.rows(), weight.rows());
    let tile = if dtype == DType::BF16 { half_tile::<true> } else { half_tile::<false> };
    let job = Job::new(0.02 * rows.next_multiple_of(4) as f64 * columns as f64 * weight.columns() as f64);
    job.blocks(c, columns, [rows, columns], [rows, job.share(columns, 48)], &|mut block, _| {
        let (first, count) = (block.columns.start, block.columns.len());
        for at in 0..count.div_ceil(2) {
            let places = [at, at + count.div_ceil(2)];
            let lines = from_fn(|line| weight.row(first + places[line].min(count - 1)));
            for top in (0..rows).step_by(4) {
                let dots = tile(from_fn(|row| activations.row((top + row).min(rows - 1))), lines);
                for (row, dots) in (top..rows).zip(dots) {
                    let sums = block.row(row);
                    for (&place, dot) in places.iter().zip(dots) {
                        if let Some(sum) = sums.get_mut(place) {
                            *sum = if accumulate { *sum + dot } else { dot };
                        }
                    }
                }
            }
        }
    });
}

/// Adds the products of one row of activations with some of the weight's lines.
type AddRow<'a> = &'a (dyn Fn(usize, &mut [f32], Lines) + Sync);

fn for_each_run(product: Product, add: AddRow) {
    let Product { c, activations, weight, accumulate, .. } = product;
    let (rows, columns) = (activations.rows(), weight.rows());
    let job = Job::streaming(0.07 * rows as f64 * columns as f64 * weight.columns() as f64);
    let least = (TASK_BYTES / weight.columns()).min(columns.div_ceil(job.threads()));
    let width = job.share(columns, 48).max(least.next_multiple_of(12));
    let run = if rows == 1 { width } else { (CACHED_BYTES / weight.columns()).max(1).next_multiple_of(12) };
    job.blocks(c, columns, [rows, columns], [128, width], &|mut block, _| {
        let (first, count) = (block.columns.start, block.columns.len());
        for start in (0..count).step_by(run) {
            for row in block.rows.clone() {
                let sums = block.row(row);
                if !accumulate && start == 0 {
                    sums.fill(0.0);
                }
                add(row, sums, Lines { first, part: start..count.min(start + run) });
            }
        }
    });
}

pub fn multiply_halves(product: Product) {
    let Product { activations, weight, dtype, .. } = product;
    if activations.rows() > 1 && activations.columns().is_multiple_of(8) {
        return multiply_half_tiles(product);
    }
    let add = if dtype == DType::BF16 { add_half_dots::<true> } else { add_half_dots::<false> };
    for_each_run(product, &|row, sums, lines| add(sums, &weight, lines, activations.row(row)));
}

pub fn multiply_blocks(product: Product) -> Result<()> {
    let Product { activations, weight, dtype, .. } = product;
    let rows = activations.rows();
    let (groups, prepare) = (activations.columns() / GROUP, for_format!(dtype, step));
    let mut steps = Buffer::new((rows * groups) as u64 * size_of::<Step>() as u64)?;
    let (steps, mut units) = (Step::all_in(steps.as_mut_slice()), Buffer::of::<f32>(rows)?);
    let units = units.as_mut_slice::<f32>();
    for (row, steps) in steps.chunks_exact_mut(groups).enumerate() {
        units[row] = round(activations.row(row), |at, group| steps[at] = prepare(group));
    }
    let add = for_format!(dtype, add_block_dots);
    widened_halves();
    for_each_run(product, &|row, sums, lines| add(sums, &weight, lines, &steps[row * groups..][..groups], units[row]));
    Ok(())
}
