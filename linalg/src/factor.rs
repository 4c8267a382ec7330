//! LU and Cholesky factors, and solves with triangles.
//!
//! Each halves its problem until it is narrow, so that nearly all the work is matrix products. faer's own LU turns a
//! singular matrix into NaN, where PyTorch gives its factors.

use faer::linalg::matmul::triangular::{BlockStructure, matmul};
use faer::linalg::triangular_solve::*;
use faer::reborrow::*;
use faer::{Accum, Conj, MatMut, MatRef, Par};

use crate::matrix::*;
use crate::{Outcome, Slots};

/// The most columns that are eliminated one by one.
const NARROW: usize = 16;

/// Where to halve `width` columns, so that the first part is whole panels.
fn half(width: usize) -> usize {
    (width / 2).next_multiple_of(NARROW)
}

fn swap_rows<T>(a: &mut [T], columns: usize, first: usize, second: usize) {
    if first != second {
        let (above, below) = a.split_at_mut(first.max(second) * columns);
        above[first.min(second) * columns..][..columns].swap_with_slice(&mut below[..columns]);
    }
}

#[inline(never)]
fn solve<T: Scalar>(triangle: MatRef<T>, conj: Conj, right: MatMut<T>, upper: bool, unit: bool) {
    match (upper, unit) {
        (false, false) => solve_lower_triangular_in_place_with_conj(triangle, conj, right, Par::Seq),
        (false, true) => solve_unit_lower_triangular_in_place_with_conj(triangle, conj, right, Par::Seq),
        (true, false) => solve_upper_triangular_in_place_with_conj(triangle, conj, right, Par::Seq),
        (true, true) => solve_unit_upper_triangular_in_place_with_conj(triangle, conj, right, Par::Seq),
    }
}

/// `a = L⁻¹ a` for the unit lower triangle at `(first, first)`, on `width` rows and the columns from `start` to `end`.
fn substitute<T: Scalar>(a: &mut [T], columns: usize, first: usize, width: usize, start: usize, end: usize) {
    if width <= NARROW {
        for row in first + 1..first + width {
            let (above, target) = a.split_at_mut(row * columns);
            for source in first..row {
                let scale = target[source];
                subtract_scaled(&mut target[start..end], scale, &above[source * columns..][start..end]);
            }
        }
        return;
    }
    let left = half(width);
    substitute(a, columns, first, left, start, end);
    update(a, columns, first, left, first + width, start, end);
    substitute(a, columns, first + left, width - left, start, end);
}

/// Takes the effect of `width` pivots out of the rows below them up to `bottom`, in the columns from `start` to `end`.
fn update<T: Scalar>(a: &mut [T], columns: usize, first: usize, width: usize, bottom: usize, start: usize, end: usize) {
    let whole = view_mut(a, a.len() / columns, columns).get_mut(first..bottom, ..end);
    let (_, above, beside, target) = whole.split_at_mut(width, start);
    subtract_product(target, beside.rb().subcols(first, width), above.rb());
}

/// Gaussian elimination on a panel, whose columns lie one after another. `pivots` count from its first row.
#[inline(never)]
fn eliminate<T: Scalar>(panel: &mut [T], height: usize, pivots: &mut [i32]) {
    for (at, pivot) in pivots.iter_mut().enumerate() {
        let (mut best, mut size) = (at, panel[at * height + at].magnitude());
        for (row, candidate) in panel[at * height..][..height].iter().enumerate().skip(at + 1) {
            if candidate.magnitude() > size {
                (best, size) = (row, candidate.magnitude());
            }
        }
        *pivot = best as i32;
        if size == 0.0 {
            continue;
        }
        panel.chunks_exact_mut(height).for_each(|column| column.swap(at, best));
        let (column, later) = panel[at * height..].split_at_mut(height);
        let divisor = column[at];
        divide(&mut column[at + 1..], divisor);
        for target in later.chunks_exact_mut(height) {
            let scale = target[at];
            subtract_scaled(&mut target[at + 1..], scale, &column[at + 1..]);
        }
    }
}

/// Factors as many columns as there are `pivots`, from `(first, first)` down. It swaps whole rows.
fn factor_columns<T: Scalar>(a: &mut [T], columns: usize, first: usize, pivots: &mut [i32], panel: &mut Vec<T>) {
    let width = pivots.len();
    if width <= NARROW {
        let height = load_panel(a, columns, first, width, panel);
        eliminate(panel, height, pivots);
        for (at, pivot) in pivots.iter_mut().enumerate() {
            swap_rows(a, columns, first + at, first + *pivot as usize);
            *pivot += first as i32 + 1;
        }
        return store_panel(a, columns, first, width, panel);
    }
    let left = half(width);
    factor_columns(a, columns, first, &mut pivots[..left], panel);
    substitute(a, columns, first, left, first + left, first + width);
    update(a, columns, first, left, a.len() / columns, first + left, first + width);
    factor_columns(a, columns, first + left, &mut pivots[left..], panel);
}

/// The matrix, which becomes both factors; the pivots, from 1; the first zero on U's diagonal, from 1, or 0.
pub fn lu<T: Scalar>([a, pivots, info, _]: &mut Slots, at: usize, rows: usize, columns: usize) -> Outcome {
    let (a, size) = (a.entry::<T>(at, rows * columns), rows.min(columns));
    if size > 0 {
        factor_columns(a, columns, 0, pivots.entry(at, size), &mut Vec::new());
        if columns > size {
            substitute(a, columns, 0, size, size, columns);
        }
    }
    info.elements()[at] = (0..size).find(|&row| a[row * columns + row] == T::ZERO).map_or(0, |row| row as i32 + 1);
    Ok(())
}

/// The right sides, which become the solutions; the factors and the pivots that [`lu`] gave.
pub fn lu_solve<T: Scalar>(slots: &mut Slots, at: usize, size: usize, columns: usize, adjoint: bool) -> Outcome {
    let [b, factors, pivots, _] = slots;
    let (b, factors) = (b.entry::<T>(at, size * columns), view(factors.entry(at, size * size), size, size));
    let swaps = pivots.entry::<i32>(at, size).iter().map(|&pivot| pivot as usize - 1).enumerate();
    if adjoint {
        solve(factors.transpose(), Conj::Yes, view_mut(b, size, columns), false, false);
        solve(factors.transpose(), Conj::Yes, view_mut(b, size, columns), true, true);
        swaps.rev().for_each(|(row, pivot)| swap_rows(b, columns, row, pivot));
    } else {
        swaps.for_each(|(row, pivot)| swap_rows(b, columns, row, pivot));
        solve(factors, Conj::No, view_mut(b, size, columns), false, true);
        solve(factors, Conj::No, view_mut(b, size, columns), true, false);
    }
    Ok(())
}

/// The pivots; the row of the matrix that each row of the factors came from; the first pivot out of range, or 0.
pub fn permutation<T: bytemuck::Pod + Into<i64>>(slots: &mut Slots, at: usize, count: usize, rows: usize) -> Outcome {
    let [pivots, order, info, _] = slots;
    let (order, info) = (order.entry::<i32>(at, rows), &mut info.elements::<i32>()[at]);
    order.iter_mut().zip(0..).for_each(|(to, row)| *to = row);
    *info = 0;
    for (row, pivot) in pivots.entry::<T>(at, count).iter().map(|&pivot| pivot.into()).enumerate() {
        if !(1..=rows as i64).contains(&pivot) {
            *info = row as i32 + 1;
            break;
        }
        order.swap(row, pivot as usize - 1);
    }
    Ok(())
}

/// The right sides, which become the solutions; the triangle.
pub fn triangular_solve<T: Scalar>(
    [b, a, ..]: &mut Slots,
    at: usize,
    size: usize,
    columns: usize,
    upper: bool,
    unit: bool,
) -> Outcome {
    let right = view_mut(b.entry::<T>(at, size * columns), size, columns);
    solve(view(a.entry(at, size * size), size, size), Conj::No, right, upper, unit);
    Ok(())
}

/// Takes square roots and eliminates along a panel. Fails with the column whose pivot is not positive.
#[inline(never)]
fn eliminate_symmetric<T: Scalar>(panel: &mut [T], height: usize) -> Result<(), usize> {
    for at in 0..panel.len() / height {
        let (column, later) = panel[at * height..].split_at_mut(height);
        let pivot = column[at].widen().re;
        if pivot <= 0.0 || pivot.is_nan() {
            return Err(at);
        }
        column[at] = T::of(pivot.sqrt());
        divide(&mut column[at + 1..], T::of(pivot.sqrt()));
        for (target, row) in later.chunks_exact_mut(height).zip(at + 1..) {
            subtract_scaled(&mut target[row..], column[row].conjugate(), &column[row..]);
        }
    }
    Ok(())
}

/// Factors `width` columns from `(first, first)` down.
fn root_columns<T: Scalar>(
    a: &mut [T],
    size: usize,
    first: usize,
    width: usize,
    panel: &mut Vec<T>,
) -> Result<(), usize> {
    if width <= NARROW {
        let height = load_panel(a, size, first, width, panel);
        let outcome = eliminate_symmetric(panel, height);
        store_panel(a, size, first, width, panel);
        return outcome.map_err(|column| first + column);
    }
    let left = half(width);
    root_columns(a, size, first, left, panel)?;
    let (done, target) = view_mut(a, size, size).get_mut(first + left.., first..first + width).split_at_col_mut(left);
    let ((top, bottom), (triangle, below)) =
        (done.rb().split_at_row(width - left), target.split_at_row_mut(width - left));
    if width <= 8 * NARROW {
        subtract_product(triangle, top, top.adjoint());
    } else {
        let (lower, full) = (BlockStructure::TriangularLower, BlockStructure::Rectangular);
        matmul(triangle, lower, Accum::Add, top, full, top.adjoint(), full, -T::ONE, Par::Seq);
    }
    subtract_product(below, bottom, top.adjoint());
    root_columns(a, size, first + left, width - left, panel)
}

/// The matrix, whose lower triangle becomes the factor; the order of the first minor that is not positive, or 0.
pub fn cholesky<T: Scalar>([a, info, ..]: &mut Slots, at: usize, size: usize) -> Outcome {
    let a = a.entry::<T>(at, size * size);
    let outcome = if size == 0 { Ok(()) } else { root_columns(a, size, 0, size, &mut Vec::new()) };
    (0..size).for_each(|row| a[row * size..][row + 1..size].fill(T::ZERO));
    info.elements()[at] = outcome.map_or_else(|column| column as i32 + 1, |()| 0);
    Ok(())
}
