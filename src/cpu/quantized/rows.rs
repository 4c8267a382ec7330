//! Products of a few rows of activations with a weight that is read once, straight from memory.

use std::array::from_fn;

use super::activations::{Rounded, round};
use super::formats::{Format, for_format, widened_halves};
use super::lanes::*;
use super::product::{Lines, Product};
use crate::cpu::parallel::Job;
use crate::cpu::simd::relaxed::{dot_i8_i7, mul_add_f32};
use crate::cpu::simd::{F32x4, Vector};
use crate::dtype::blocks::GROUP;
use crate::dtype::{DType, widen_half};
use crate::error::Result;
use crate::tensor::Buffer;

/// The lines of the weight that are read side by side. More would not fit the registers.
const STREAMS: usize = 2;
/// The bytes of the weight that stay in L1 while each row of activations passes over them.
const CACHED_BYTES: usize = 12 * 1024;

/// A group of activations in the form that one format's dot product takes.
struct Step {
    levels: [v128; 2],
    /// The group's multiple in each 16-bit lane.
    multiple: v128,
    /// What the integer sums start from, to make up for the weight's zero or for `extra`'s signs.
    start: v128,
    /// The signs for signed weights; each half's start for split scales; or, for offsets, the group's sum as floats.
    extra: [v128; 2],
}

// SAFETY: vectors alone.
unsafe impl Record for Step {}

fn step<F: Format>(group: Rounded) -> Step {
    let (pairs, multiple) = ([group.pairs(0), group.pairs(1)], i16x8_splat(group.multiple));
    let starts = from_fn(|half| i16x8_mul(pairs[half], i16x8_splat(-i16::from(F::ZERO))));
    let mut step = Step { levels: group.levels, multiple, start: i16x8_add(starts[0], starts[1]), extra: starts };
    if F::HAS_OFFSET {
        step.extra[0] = f32x4_convert_i32x4(i32x4_dot_i16x8(i16x8_add(pairs[0], pairs[1]), multiple));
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
fn add_group<F: Format>(sum: v128, block: &[u8], at: usize, step: &Step, halves: &[f32; 1 << 16]) -> v128 {
    let group = F::group(block, at, |bits| halves[usize::from(bits)]);
    let widened = |pairs| i32x4_dot_i16x8(pairs, step.multiple);
    let add = |sum, whole, half: usize| mul_add_f32(f32x4_convert_i32x4(whole), f32x4_splat(group.scales[half]), sum);
    if F::IS_SIGNED {
        let dot = |half: usize| widened(dot_i8_i7(v128_xor(group.levels[half], step.extra[half]), step.levels[half]));
        return add(sum, i32x4_add(i32x4_add(dot(0), step.start), dot(1)), 0);
    }
    let dot = |half: usize| dot_i8_i7(step.levels[half], group.levels[half]);
    if F::SPLITS_SCALE {
        let whole = |half: usize| widened(i16x8_add(dot(half), step.extra[half]));
        return add(add(sum, whole(0), 0), whole(1), 1);
    }
    let pairs = i16x8_add(dot(0), dot(1));
    if F::HAS_OFFSET {
        return mul_add_f32(step.extra[0], f32x4_splat(group.offset), add(sum, widened(pairs), 0));
    }
    add(sum, widened(i16x8_add(pairs, step.start)), 0)
}

/// Adds `dots` of the lines from `first` on to `sums`. Lines that are read together lie far apart, so that each is
/// part of a long run for the prefetcher.
#[inline(always)]
fn add_dots(sums: &mut [f32], weight: &Lines, first: usize, dots: impl Fn([&[u8]; STREAMS]) -> [f32; STREAMS]) {
    let share = sums.len().div_ceil(STREAMS);
    for at in 0..share {
        let dots = dots(from_fn(|stream| weight.line(first + (at + stream * share).min(sums.len() - 1))));
        for (stream, dot) in dots.into_iter().enumerate() {
            if let Some(sum) = sums.get_mut(at + stream * share) {
                *sum += dot;
            }
        }
    }
}

#[inline(never)]
fn add_block_dots<F: Format>(sums: &mut [f32], weight: &Lines, first: usize, steps: &[Step], unit: f32) {
    let halves = widened_halves();
    assert_eq!(steps.len() / F::GROUPS * F::BYTES, weight.length);
    add_dots(sums, weight, first, |lines| {
        let (mut sums, mut blocks) = ([f32x4_splat(0.0); STREAMS], lines.map(<[u8]>::as_ptr));
        for steps in steps.chunks_exact(F::GROUPS) {
            for (at, step) in steps.iter().enumerate() {
                // SAFETY: a line has a block for each chunk of steps, by the check above.
                let block = |stream: usize| unsafe { std::slice::from_raw_parts(blocks[stream], F::BYTES) };
                sums = from_fn(|stream| add_group::<F>(sums[stream], block(stream), at, step, halves));
            }
            blocks = from_fn(|stream| blocks[stream].wrapping_add(F::BYTES));
        }
        from_fn(|stream| total(sums[stream]) * unit)
    });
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
fn add_half_dots<const BRAIN: bool>(sums: &mut [f32], weight: &Lines, first: usize, row: &[f32]) {
    let (eights, rest) = row.as_chunks::<8>();
    assert_eq!(2 * row.len(), weight.length);
    add_dots(sums, weight, first, |lines| {
        let mut sums = [[f32x4_splat(0.0); 2]; STREAMS];
        for (at, eight) in eights.iter().enumerate() {
            sums = from_fn(|stream| {
                // SAFETY: a line has two bytes for each element of the row, by the check above.
                let values = widen_halves::<BRAIN>(load(unsafe { lines[stream].get_unchecked(16 * at..16 * at + 16) }));
                from_fn(|half| mul_add_f32(values[half], F32x4::load(&eight[4 * half..]).0, sums[stream][half]))
            });
        }
        from_fn(|stream| {
            let tail = lines[stream][16 * eights.len()..].as_chunks().0.iter().map(|&bytes| u16::from_le_bytes(bytes));
            let widen = |bits| if BRAIN { f32::from_bits(u32::from(bits) << 16) } else { widen_half(bits) };
            let head = total(f32x4_add(sums[stream][0], sums[stream][1]));
            tail.zip(rest).fold(head, |sum, (bits, x)| sum + widen(bits) * x)
        })
    });
}

/// Adds the products of one row of activations with the weight's lines from an index on.
type AddRow<'a> = &'a (dyn Fn(usize, &mut [f32], usize) + Sync);

fn for_each_run(product: Product, add: AddRow) {
    let Product { c, rows, columns, weight, accumulate, .. } = product;
    let job = Job::new(0.06 * rows as f64 * columns as f64 * weight.length as f64);
    let width = job.share(columns, 16);
    let run = if rows == 1 { width } else { (CACHED_BYTES / weight.length).max(1).next_multiple_of(STREAMS) };
    job.blocks(c, columns, [rows, columns], [128, width], &|mut block, _| {
        let (first, count) = (block.columns.start, block.columns.len());
        for start in (0..count).step_by(run) {
            for row in block.rows.clone() {
                let sums = &mut block.row(row)[start..count.min(start + run)];
                if !accumulate {
                    sums.fill(0.0);
                }
                add(row, sums, first + start);
            }
        }
    });
}

pub fn multiply_halves(product: Product) {
    let Product { activations, weight, dtype, .. } = product;
    let add = if dtype == DType::BF16 { add_half_dots::<true> } else { add_half_dots::<false> };
    for_each_run(product, &|row, sums, first| add(sums, &weight, first, activations.line(row)));
}

pub fn multiply_blocks(product: Product) -> Result<()> {
    let Product { activations, weight, dtype, rows, .. } = product;
    let (groups, prepare) = (activations.length / GROUP, for_format!(dtype, step));
    let mut steps = Buffer::new((rows * groups) as u64 * size_of::<Step>() as u64)?;
    let (steps, mut units) = (Step::all_in(steps.as_mut_slice()), Buffer::of::<f32>(rows)?);
    let units = units.as_mut_slice::<f32>();
    for (row, steps) in steps.chunks_exact_mut(groups).enumerate() {
        units[row] = round(activations.line(row), &mut |at, group| steps[at] = prepare(group));
    }
    let add = for_format!(dtype, add_block_dots);
    widened_halves();
    for_each_run(product, &|row, sums, first| add(sums, &weight, first, &steps[row * groups..][..groups], units[row]));
    Ok(())
}
