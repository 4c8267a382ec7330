//! The matrix exponential: a Taylor polynomial of the matrix over a power of two, then as many squarings.

use faer::Mat;

use crate::matrix::*;
use crate::{Outcome, Slots};

/// The polynomial is evaluated in this many groups of four terms.
const GROUPS: usize = 5;

/// The matrix, which becomes its exponential; NaN unless it is finite.
pub fn exponential<T: Scalar>([a, ..]: &mut Slots, at: usize, size: usize) -> Outcome {
    let a = a.entry::<T>(at, size * size);
    let norm = size as f64 * largest(a);
    if !norm.is_finite() {
        a.fill(T::ONE * T::of(f64::NAN));
        return Ok(());
    }
    let row_sum = |row: usize| a[row * size..][..size].iter().map(|element| element.magnitude()).sum::<f64>();
    // With a norm of at most 1, the terms past the 19th are below ε.
    let squarings = libm::frexp((0..size).map(row_sum).fold(0.0, f64::max)).1.max(0);
    let scale = T::of(libm::ldexp(1.0, -squarings));
    let x = Mat::from_fn(size, size, |row, column| a[row * size + column] * scale);
    let square = &x * &x;
    let (cube, fourth) = (&square * &x, &square * &square);
    let weight = |power: usize| T::of((1..=power).fold(1.0, |weight, k| weight / k as f64));
    let mut sum = Mat::<T>::zeros(size, size);
    for group in (0..GROUPS).rev() {
        let [w0, w1, w2, w3] = [0, 1, 2, 3].map(|power| weight(4 * group + power));
        let higher = if group + 1 == GROUPS { sum } else { &sum * &fourth };
        sum = Mat::from_fn(size, size, |row, column| {
            let at = (row, column);
            higher[at] + w3 * cube[at] + w2 * square[at] + w1 * x[at] + if row == column { w0 } else { T::ZERO }
        });
    }
    (0..squarings).for_each(|_| sum = &sum * &sum);
    view_mut(a, size, size).copy_from(&sum);
    Ok(())
}
