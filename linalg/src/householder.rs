//! QR by Householder reflections, stored as LAPACK stores them, so that signs agree with PyTorch's.
//!
//! faer's QR drops a column that is within `16 · rows · ε` of the span of those before it, which costs an
//! ill-conditioned float32 matrix half of its digits.

use faer::linalg::matmul::matmul;
use faer::reborrow::*;
use faer::{Accum, Mat, MatMut, MatRef, Par};

use crate::matrix::*;
use crate::{Outcome, Slots};

/// The reflections that are applied together, by matrix products.
const BLOCK: usize = 32;

/// `x = (I - tau v vᴴ) x`, where `v` is a one and then `tail`.
#[inline(never)]
fn apply<T: Scalar>(x: &mut [T], tau: T, tail: &[T]) {
    let (head, rest) = x.split_first_mut().expect("a reflection has a row");
    let (mut sums, (groups, last)) = ([T::ZERO; 4], tail.as_chunks::<4>());
    for (v, x) in groups.iter().zip(rest.as_chunks::<4>().0) {
        sums = std::array::from_fn(|lane| sums[lane] + v[lane].conjugate() * x[lane]);
    }
    let start = *head + (sums[0] + sums[1]) + (sums[2] + sums[3]);
    let scale = tau * last.iter().zip(&rest[4 * groups.len()..]).fold(start, |sum, (&v, &x)| sum + v.conjugate() * x);
    *head -= scale;
    subtract_scaled(rest, scale, tail);
}

/// Turns `x` into the real number that its reflection leaves, and the reflection's tail. Returns `tau`.
pub fn annihilate<T: Scalar>(x: &mut [T]) -> T {
    let (head, below) = (x[0], length(&x[1..]));
    if below == 0.0 && head.widen().im == 0.0 {
        return T::ZERO;
    }
    let size = libm::hypot(length(&[head]), below);
    if size < T::TINY / f64::EPSILON {
        // Subnormal numbers have too few digits to make an orthogonal reflection of.
        let scale = T::of(T::TINY);
        divide(x, scale);
        let tau = annihilate(x);
        x[0] *= scale;
        return tau;
    }
    let left = T::of(-size.copysign(head.widen().re));
    divide(&mut x[1..], head - left);
    x[0] = left;
    (left - head).over(left)
}

/// Multiplies `target` by the product of a panel's reflections, or by its adjoint. The panel is used up.
fn apply_block<T: Scalar>(target: MatMut<T>, panel: &mut [T], taus: &[T], adjoint: bool) {
    let (height, width) = (target.nrows(), taus.len());
    for (at, column) in panel.chunks_exact_mut(height).enumerate() {
        column[..at].fill(T::ZERO);
        column[at] = T::ONE;
    }
    // The product is `I - V F Vᴴ`, with an upper triangle F.
    let v = MatRef::from_column_major_slice(panel, height, width);
    let (gram, mut factor) = (v.adjoint() * v, Mat::<T>::zeros(width, width));
    for (column, &tau) in taus.iter().enumerate() {
        for row in 0..column {
            let sum = (row..column).fold(T::ZERO, |sum, k| sum + factor[(row, k)] * gram[(k, column)]);
            factor[(row, column)] = -tau * sum;
        }
        factor[(column, column)] = tau;
    }
    let mut along = Mat::<T>::zeros(target.ncols(), width);
    matmul(along.as_mut().transpose_mut(), Accum::Replace, v.adjoint(), target.rb(), T::ONE, Par::Seq);
    let scaled = if adjoint { along.as_ref() * factor.conjugate() } else { along.as_ref() * factor.transpose() };
    subtract_product(target, v, scaled.transpose());
}

/// The matrix, which becomes R above the reflections' tails; each reflection's `tau`.
pub fn reflect<T: Scalar>([a, taus, ..]: &mut Slots, at: usize, rows: usize, columns: usize) -> Outcome {
    let (a, mut panel) = (a.entry::<T>(at, rows * columns), Vec::new());
    for (taus, first) in taus.entry::<T>(at, rows.min(columns)).chunks_mut(BLOCK).zip((0..).step_by(BLOCK)) {
        let width = taus.len();
        let height = load_panel(a, columns, first, width, &mut panel);
        for (row, tau) in taus.iter_mut().enumerate() {
            let (column, later) = panel[row * height..].split_at_mut(height);
            *tau = annihilate(&mut column[row..]);
            later.chunks_exact_mut(height).for_each(|x| apply(&mut x[row..], tau.conjugate(), &column[row + 1..]));
        }
        store_panel(a, columns, first, width, &panel);
        if first + width < columns {
            apply_block(view_mut(a, rows, columns).get_mut(first.., first + width..), &mut panel, taus, true);
        }
    }
    Ok(())
}

/// The two results of [`reflect`]; the first `wanted` columns of the product of the reflections.
pub fn accumulate<T: Scalar>(
    [a, taus, q, _]: &mut Slots,
    at: usize,
    rows: usize,
    columns: usize,
    reflectors: usize,
    wanted: usize,
) -> Outcome {
    let (a, q) = (a.entry::<T>(at, rows * columns), q.entry::<T>(at, rows * wanted));
    let (mut panel, mut block) = (Vec::new(), Vec::new());
    q.fill(T::ZERO);
    (0..wanted).for_each(|row| q[row * wanted + row] = T::ONE);
    for (index, taus) in taus.entry::<T>(at, reflectors).chunks(BLOCK).enumerate().rev() {
        let (first, width) = (index * BLOCK, taus.len());
        let height = load_panel(a, columns, first, width, &mut panel);
        load_panel(q, wanted, first, width, &mut block);
        for (row, &tau) in taus.iter().enumerate().rev() {
            let tail = &panel[row * height..][row + 1..height];
            block[row * height..].chunks_exact_mut(height).for_each(|x| apply(&mut x[row..], tau, tail));
        }
        store_panel(q, wanted, first, width, &block);
        if first + width < wanted {
            apply_block(view_mut(q, rows, wanted).get_mut(first.., first + width..), &mut panel, taus, false);
        }
    }
    Ok(())
}
