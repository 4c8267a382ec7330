//! Products of int8 matrices in int32, as dot products of widened bytes.

use std::array::from_fn;

use super::lanes::*;
use crate::cpu::parallel::Job;
use crate::cpu::simd::{F32x4, Vector};
use crate::cpu::{copy_as, dense};
use crate::dtype::DType;
use crate::error::Result;
use crate::tensor::{Operand, Tensor};

/// The bytes of the columns that stay in the cache while the rows pass over them.
const PANEL: usize = 1 << 17;

/// The dot products of `ROWS` rows with four columns, each of which is a run of `depth` bytes.
#[inline(never)]
fn dots<const ROWS: usize>(rows: [&[u8]; ROWS], columns: [&[u8]; 4], depth: usize) -> [[i32; 4]; ROWS] {
    let (rows, columns) = (rows.map(|row| &row[..depth]), columns.map(|column| &column[..depth]));
    let mut sums = [[i32x4_splat(0); 4]; ROWS];
    for at in (0..depth / 8).map(|run| 8 * run) {
        let eight = |bytes: &[u8]| {
            // SAFETY: each slice was cut to `depth` bytes, and eight of those start at `at`.
            i16x8_extend_low_i8x16(u64x2_splat(unsafe { bytes.as_ptr().add(at).cast::<u64>().read_unaligned() }))
        };
        let across: [_; ROWS] = from_fn(|row| eight(rows[row]));
        for column in 0..4 {
            let down = eight(columns[column]);
            for row in 0..ROWS {
                sums[row][column] = i32x4_add(sums[row][column], i32x4_dot_i16x8(across[row], down));
            }
        }
    }
    let mut totals = sums.map(|sums| sums.map(|sum| F32x4(fold_lanes(sum, i32x4_add)).to_array()[0].to_bits() as i32));
    for at in depth / 8 * 8..depth {
        for (totals, row) in totals.iter_mut().zip(rows) {
            for (total, column) in totals.iter_mut().zip(columns) {
                *total = total.wrapping_add(i32::from(row[at] as i8) * i32::from(column[at] as i8));
            }
        }
    }
    totals
}

/// Adds `a bᵀ` to `c`, whose rows are `width` apart. `a` and `b` are rows of `depth` bytes.
fn add_products(c: &mut [i32], width: usize, a: &[u8], b: &[u8], depth: usize) {
    let columns = b.len() / depth;
    let panel = (PANEL / depth).max(1).next_multiple_of(4);
    for left in (0..columns).step_by(panel) {
        for (pair, c) in a.chunks(2 * depth).zip(c.chunks_mut(2 * width)) {
            for first in (left..columns.min(left + panel)).step_by(4) {
                let four = from_fn(|column| &b[(first + column).min(columns - 1) * depth..]);
                let sums = if pair.len() > depth {
                    dots([pair, &pair[depth..]], four, depth)
                } else {
                    [dots([pair], four, depth)[0]; 2]
                };
                for (c, sums) in c.chunks_mut(width).zip(sums) {
                    c[first..columns].iter_mut().zip(sums).for_each(|(c, sum)| *c = c.wrapping_add(sum));
                }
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
    let (width, mut c) = (b.len() / depth, dense::update::<i32>(c)?);
    let job = Job::new(0.04 * c.len() as f64 * depth as f64);
    // With one row or one column, the result is the other side's lines against that vector, which threads can share.
    match (a.len() == depth, width == 1) {
        (false, false) => job.rows(&mut c, width, &|first, c, _| {
            add_products(c, width, &a[first * depth..][..c.len() / width * depth], b, depth)
        }),
        (is_row, _) => {
            let (vector, lines) = if is_row { (a, b) } else { (b, a) };
            job.rows(&mut c, 1, &|first, c, _| {
                add_products(c, c.len(), vector, &lines[first * depth..][..c.len() * depth], depth)
            });
        }
    }
    Ok(())
}
