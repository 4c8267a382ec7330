//! Float32 products whose right side is at most 4 by 4, such as a colour matrix or a rotation.
//!
//! That side stays in registers, and each row of the result is one vector. Nothing is packed, and almost nothing is set up,
//! which is most of the time of a small product.

use std::array::from_fn;

use super::Matrix;
use crate::cpu::dense;
use crate::cpu::parallel::Job;
use crate::cpu::simd::{F32x4, Float, Vector};
use crate::dtype::DType;
use crate::error::Result;
use crate::tensor::Operand;

const SIDE: usize = 4;

/// The rows of the right side, and then the bias, each padded to a vector.
type Terms = [[f32; SIDE]; SIDE + 1];

#[inline(never)]
fn multiply_rows<const DEPTH: usize>(c: &mut [f32], columns: usize, a: Matrix<f32>, terms: &Terms) {
    assert!(a.columns() == DEPTH && a.rows() * columns == c.len());
    let (b, bias): ([_; DEPTH], _) = (from_fn(|k| F32x4::load(&terms[k])), F32x4::load(&terms[SIDE]));
    let (mut row, [down, across]) = (a.start(), [a.row_stride(), a.t().row_stride()]);
    let mut next_row = || {
        // SAFETY: there is a row of `DEPTH` elements for each of the result's.
        let element = |k: usize| F32x4::splat(unsafe { *row.offset(k as isize * across) });
        let sums = (0..DEPTH).fold(F32x4::from(0.0), |sum, k| element(k).mul_add(b[k], sum)) + bias;
        row = row.wrapping_offset(down);
        sums
    };
    let mut at = 0;
    while at + 3 * columns + SIDE <= c.len() {
        for _ in 0..4 {
            // SAFETY: the vector lies in `c`. It runs on into the next rows, which are written later.
            unsafe { c.as_mut_ptr().add(at).cast::<F32x4>().write_unaligned(next_row()) };
            at += columns;
        }
    }
    c[at..].chunks_exact_mut(columns).for_each(|target| next_row().store_partial(target));
}

/// One element at a time, for a product of so few terms that setting up a tile would take longer.
#[inline(always)]
pub fn multiply_plainly<T: Float>(c: &mut [T], accumulate: bool, a: Matrix<T>, b: Matrix<T>) {
    assert!(a.columns() == b.rows() && c.len() == a.rows() * b.columns());
    let (mut row, mut column) = (0, 0);
    for target in c {
        let (mut left, mut right) =
            (a.start().wrapping_offset(row * a.row_stride()), b.start().wrapping_offset(column * b.t().row_stride()));
        let mut sum = if accumulate { *target } else { T::default() };
        for _ in 0..a.columns() {
            // SAFETY: the two walk along a row of `a` and a column of `b`.
            sum += unsafe { *left * *right };
            (left, right) = (left.wrapping_offset(a.t().row_stride()), right.wrapping_offset(b.row_stride()));
        }
        *target = sum;
        (row, column) = if column + 1 == b.columns() as isize { (row + 1, 0) } else { (row, column + 1) };
    }
}

/// Computes `matmul` if it is of this kind, and tells whether it was.
pub fn multiply([a, b, bias]: [&Operand; 3], c: &Operand) -> Result<bool> {
    let (&[depth @ 1..=SIDE, columns @ 1..=SIDE], &[down, across]) = (b.shape(), b.strides()) else { return Ok(false) };
    let bias = bias.if_present();
    let is_plain = |x: &Operand| x.dtype() == DType::F32;
    if !is_plain(a) || !is_plain(b) || c.numel() == 0 || bias.is_some_and(|x| !is_plain(x) || x.shape() != [columns]) {
        return Ok(false);
    }
    let strides = match *a.strides() {
        [down, across] => [down, across],
        _ if a.is_contiguous() => [depth as isize, 1],
        _ => return Ok(false),
    };
    let mut terms: Terms = [[-0.0; SIDE]; SIDE + 1];
    let mut gather = |row: usize, from: &Operand, start: isize, step: isize| {
        let (data, first) = (dense::storage::<f32>(from), from.offset() as isize + start);
        (0..columns).for_each(|at| terms[row][at] = data[(first + at as isize * step) as usize]);
    };
    (0..depth).for_each(|k| gather(k, b, k as isize * down, across));
    bias.into_iter().for_each(|bias| gather(SIDE, bias, 0, bias.strides()[0]));
    let (mut c, rows) = (dense::write::<f32>(c)?, c.numel() / columns);
    let a = Matrix::new(dense::storage::<f32>(a), a.offset(), [rows, depth], strides);
    let kernel = [multiply_rows::<1>, multiply_rows::<2>, multiply_rows::<3>, multiply_rows::<4>][depth - 1];
    if Job::is_short(rows as f64) {
        kernel(&mut c, columns, a, &terms);
    } else {
        Job::new(rows as f64).rows(&mut c, columns, &|first, c, _| {
            kernel(c, columns, a.block(first, 0, c.len() / columns, depth), &terms);
        });
    }
    Ok(true)
}
