//! Products of int8 matrices in int32, as dot products of widened bytes, two rows by four columns at a time.
//!
//! Widening a byte costs as much as multiplying it. So a task widens its rows once, and the first rows that meet four
//! columns leave them widened for the others.

use std::array::from_fn;

use super::lanes::*;
use crate::cpu::parallel::{Block, Job, Scratch};
use crate::cpu::simd::{F32x4, Vector, transpose};
use crate::cpu::{copy_as, dense};
use crate::dtype::DType;
use crate::error::Result;
use crate::tensor::{Operand, Tensor};

/// The elements of a vector of 16-bit lanes.
const STEP: usize = 8;
/// The most rows of a task, and how many of their elements it widens at once, which stay in L2.
const MOST_ROWS: usize = 128;
const CACHED: usize = 128 * 1024;
/// The longest run of four widened columns that stays in L1.
const LONGEST: usize = 4096;

// SAFETY: a vector may hold any bits.
unsafe impl Record for v128 {}

#[inline(always)]
fn widened(bytes: [u8; STEP]) -> v128 {
    i16x8_extend_low_i8x16(u64x2_splat(u64::from_le_bytes(bytes)))
}

/// Copies a line that ends inside a step, and fills that step up with zeros.
#[inline(never)]
fn whole_steps<'a>(line: &'a [u8], spare: &'a mut [u8]) -> &'a [[u8; STEP]] {
    if line.len().is_multiple_of(STEP) {
        return line.as_chunks().0;
    }
    spare[..line.len()].copy_from_slice(line);
    spare[line.len()..].fill(0);
    spare.as_chunks().0
}

#[inline(always)]
fn add_step<const ROWS: usize>(sums: &mut [[v128; 4]; ROWS], rows: [v128; 2], columns: [v128; 4]) {
    *sums = from_fn(|row| from_fn(|at| i32x4_add(sums[row][at], i32x4_dot_i16x8(rows[row], columns[at]))));
}

/// Gives each row a lane for each column.
#[inline(always)]
fn finish<const ROWS: usize>(totals: &mut [v128; 2], sums: [[v128; 4]; ROWS]) {
    for (total, sums) in totals.iter_mut().zip(sums) {
        let [a, b, c, d] = transpose(sums);
        *total = i32x4_add(i32x4_add(a, b), i32x4_add(c, d));
    }
}

/// The dot products of the first `ROWS` of a pair with four lines of bytes. A whole pair leaves them in `columns`.
#[inline(never)]
fn first_dots<const ROWS: usize>(
    totals: &mut [v128; 2],
    pair: &[[v128; 2]],
    columns: &mut [[v128; 4]],
    lines: &[&[[u8; STEP]]; 4],
) {
    let (mut sums, columns) = ([[i32x4_splat(0); 4]; ROWS], &mut columns[..pair.len()]);
    let lines: [_; 4] = from_fn(|at| &lines[at][..pair.len()]);
    for step in 0..pair.len() {
        let four = from_fn(|at| widened(lines[at][step]));
        add_step(&mut sums, pair[step], four);
        if ROWS == 2 {
            columns[step] = four;
        }
    }
    finish(totals, sums);
}

/// The dot products of a pair with four columns that are widened already.
#[inline(never)]
fn dots(totals: &mut [v128; 2], pair: &[[v128; 2]], columns: &[[v128; 4]]) {
    assert!(!pair.is_empty() && pair.len() == columns.len());
    let (mut sums, stepper) = ([[i32x4_splat(0); 4]; 2], Stepper::default());
    let (mut left, mut pair, mut columns) = (pair.len(), pair.as_ptr(), columns.as_ptr());
    // As in the float tiles, the exit after each step keeps V8 from doing all the loads first.
    macro_rules! steps {
        ($($step:literal)*) => {$(
            // SAFETY: both slices have `left` more steps.
            unsafe { add_step(&mut sums, *pair.add($step), *columns.add($step)) };
            if left == $step + 1 {
                break;
            }
        )*};
    }
    loop {
        steps!(0 1 2 3);
        (pair, columns, left) = (stepper.step(pair, 4), stepper.step(columns, 4), left - 4);
    }
    finish(totals, sums);
}

/// Adds the first lanes to as many elements.
#[inline(always)]
fn add_lanes(target: &mut [i32], lanes: v128) {
    let add = |target: &mut [i32]| {
        let lanes = F32x4(lanes).to_array();
        target.iter_mut().zip(lanes).for_each(|(sum, lane)| *sum = sum.wrapping_add(lane.to_bits() as i32));
    };
    // A fixed length makes it one vector addition.
    if let Some(four) = target.first_chunk_mut::<4>() { add(four) } else { add(target) }
}

/// Adds the products of runs of `length` bytes to a block. The runs of `a` and of `b` are `depth` apart.
#[inline(never)]
fn add_products(block: &mut Block<i32>, [a, b]: [&[u8]; 2], depth: usize, length: usize, mut scratch: Scratch) {
    let (rows, columns, steps) = (block.rows.clone(), block.columns.clone(), length.div_ceil(STEP));
    let mut vectors = |lines: usize| v128::all_in(scratch.take(lines * steps * size_of::<v128>()));
    let (four, pairs) = (vectors(4).as_chunks_mut().0, vectors(rows.len().next_multiple_of(2)).as_chunks_mut::<2>().0);
    let mut spares: [&mut [u8]; 4] = from_fn(|_| scratch.take(steps * STEP));
    for (at, row) in rows.clone().enumerate() {
        let line = whole_steps(&a[row * depth..][..length], spares[0]);
        pairs[at / 2 * steps..].iter_mut().zip(line).for_each(|(pair, &bytes)| pair[at % 2] = widened(bytes));
    }
    for first in columns.clone().step_by(4) {
        let mut lines: [&[_]; 4] = [&[]; 4];
        for ((line, spare), column) in lines.iter_mut().zip(&mut spares).zip(first..) {
            *line = whole_steps(&b[column.min(columns.end - 1) * depth..][..length], spare);
        }
        for (top, pair) in rows.clone().step_by(2).zip(pairs.chunks_exact(steps)) {
            let (mut totals, has_both) = ([i32x4_splat(0); 2], top + 1 < rows.end);
            if !has_both {
                first_dots::<1>(&mut totals, pair, four, &lines);
            } else if top == rows.start {
                first_dots::<2>(&mut totals, pair, four, &lines);
            } else {
                dots(&mut totals, pair, four);
            }
            for (row, total) in (top..rows.end).zip(totals) {
                add_lanes(&mut block.row(row)[first - columns.start..], total);
            }
        }
    }
}

/// Adds the product of two int8 matrices that have elements to `c`.
pub fn multiply_bytes(a: &Operand, b: &Operand, c: &Operand) -> Result<()> {
    let (depth, turned) = (a.size(1), b.layout().with_dim_last(0));
    let sides = [*a, b.with_layout(&turned)?];
    let stage = |side: &Operand| (!side.is_contiguous()).then(|| copy_as(side, DType::I8)).transpose();
    let copies = [stage(&sides[0])?, stage(&sides[1])?];
    let [a, b] = from_fn(|at| {
        let side = copies[at].as_ref().map_or(sides[at], Tensor::operand).reinterpreted(DType::U8);
        &dense::storage::<u8>(&side)[side.offset()..][..side.numel()]
    });
    // A result of one column lies as one row does, and the long side is better left as bytes.
    let [a, b] = if b.len() == depth { [b, a] } else { [a, b] };
    let (height, width, mut c) = (a.len() / depth, b.len() / depth, dense::update::<i32>(c)?);
    let rows = height.div_ceil(height.div_ceil(MOST_ROWS)).next_multiple_of(2);
    let run = depth.div_ceil(depth.div_ceil(LONGEST.min(CACHED / rows))).next_multiple_of(2 * STEP);
    // The rows and four columns in 16 bits, and four spare lines of bytes.
    let job = Job::with_scratch(0.018 * (height + 1) as f64 * b.len() as f64, (2 * (rows + 4) + 4) * run)?;
    // Each block widens its rows, so none is cut thin.
    let columns = job.share(width, 1).max(192).min(width.div_ceil(job.threads())).next_multiple_of(16);
    job.blocks(&mut c, width, [height, width], [rows, columns], &|mut block, scratch| {
        for k in (0..depth).step_by(run) {
            add_products(&mut block, [&a[k..], &b[k..]], depth, run.min(depth - k), scratch.again());
        }
    });
    Ok(())
}
