//! The eigenvalues and eigenvectors of general matrices, through the Schur form.
//!
//! faer's routine does not say when it fails to converge, and its eigenvectors overflow for a defective matrix.

use faer::c64;

use crate::householder::annihilate;
use crate::matrix::*;
use crate::spectral::balance;
use crate::{Failure, Outcome, Slots};

/// The most sweeps that may pass without an eigenvalue splitting off.
const MAX_SWEEPS: usize = 300;
/// What counts as nothing beside a matrix whose largest element is about 1.
const NEGLIGIBLE: f64 = 1e-150;

/// `Zᴴ A Z` for a unitary `Z` that grows by reflections, and `Zᴴ`, which is empty unless eigenvectors are wanted.
struct Similar<T> {
    size: usize,
    h: Vec<T>,
    zh: Vec<T>,
    sums: Vec<T>,
}

/// Multiplies as many rows as `v` has elements by `I - tau v vᴴ`, in as many columns as there are `sums`.
#[inline(never)]
fn reflect_rows<T: Scalar>(a: &mut [T], stride: usize, tau: T, v: &[T], sums: &mut [T]) {
    if let &[_, v1, v2] = v {
        let (first, rest) = a.split_at_mut(stride);
        let (second, third) = rest.split_at_mut(stride);
        for ((x, y), z) in first[..sums.len()].iter_mut().zip(second).zip(third) {
            let sum = tau * (*x + v1.conjugate() * *y + v2.conjugate() * *z);
            (*x, *y, *z) = (*x - sum, *y - v1 * sum, *z - v2 * sum);
        }
        return;
    }
    sums.fill(T::ZERO);
    a.chunks(stride).zip(v).for_each(|(row, v)| subtract_scaled(sums, -v.conjugate(), row));
    a.chunks_mut(stride).zip(v).for_each(|(row, &v)| subtract_scaled(row, tau * v, sums));
}

#[inline(always)]
fn reflect_columns<T: Scalar>(rows: &mut [T], stride: usize, first: usize, tau: T, v: &[T]) {
    for row in rows.chunks_exact_mut(stride).map(|row| &mut row[first..][..v.len()]) {
        let sum = tau * row.iter().zip(v).fold(T::ZERO, |sum, (&x, &v)| sum + x * v);
        row.iter_mut().zip(v).for_each(|(x, v)| *x -= sum * v.conjugate());
    }
}

impl<T: Scalar> Similar<T> {
    fn at(&self, row: usize, column: usize) -> T {
        self.h[row * self.size + column]
    }

    /// Applies the reflection that turns `x` toward axis `first`, inside the diagonal block from `low` up to `end`.
    /// Returns what `x[0]` would become.
    #[inline(never)]
    fn reflect(&mut self, first: usize, x: &mut [T], low: usize, end: usize) -> T {
        let (size, tau) = (self.size, annihilate(x));
        let left = std::mem::replace(&mut x[0], T::ONE);
        // Eigenvalues alone need nothing outside the block.
        let (top, right) = if self.zh.is_empty() { (low, end) } else { (0, size) };
        reflect_rows(&mut self.h[first * size + first..], size, tau.conjugate(), x, &mut self.sums[first..right]);
        let rows = &mut self.h[top * size..end.min(first + x.len() + 1) * size];
        match *x {
            [one, v1, v2] => reflect_columns(rows, size, first, tau, &[one, v1, v2]),
            _ => reflect_columns(rows, size, first, tau, x),
        }
        if !self.zh.is_empty() {
            reflect_rows(&mut self.zh[first * size..], size, tau.conjugate(), x, &mut self.sums);
        }
        left
    }

    /// Clears a column below its subdiagonal, as far as `x` reaches.
    fn clear_below(&mut self, column: usize, x: &mut [T], low: usize, end: usize) {
        for (x, row) in x.iter_mut().zip(column + 1..) {
            *x = std::mem::replace(&mut self.h[row * self.size + column], T::ZERO);
        }
        self.h[(column + 1) * self.size + column] = self.reflect(column + 1, x, low, end);
    }

    fn corner(&self, first: usize) -> [T; 4] {
        [(0, 0), (0, 1), (1, 0), (1, 1)].map(|(row, column)| self.at(first + row, first + column))
    }

    /// Francis's implicit QR step on a Hessenberg block, shifted by both eigenvalues of a 2×2 matrix.
    fn sweep(&mut self, low: usize, end: usize, [a, b, c, d]: [T; 4]) {
        let [h00, h01, h10, h11] = self.corner(low);
        let mut terms = [h00 - a, h00 - d, h11 - d, b, c, h01, h10, self.at(low + 2, low + 1)];
        let size = T::of(largest(&terms));
        divide(&mut terms, size);
        let [from_a, from_d, next, b, c, h01, h10, h21] = terms;
        self.reflect(low, &mut [from_a * from_d - b * c + h01 * h10, h10 * (from_a + next), h10 * h21], low, end);
        for column in low..end - 2 {
            self.clear_below(column, &mut [T::ZERO; 3][..(end - column - 1).min(3)], low, end);
        }
    }

    /// Leaves an upper triangle, but for 2×2 blocks on the diagonal.
    fn reduce(&mut self) -> Outcome {
        let (size, mut end, mut sweeps) = (self.size, self.size, 0);
        let mut x = vec![T::ZERO; size];
        (2..size).for_each(|row| self.clear_below(row - 2, &mut x[row - 1..], 0, size));
        while end > 0 {
            // Rounding beside the whole matrix is the looser test, which only a slow block gets.
            let floor = if sweeps > 20 { f64::EPSILON } else { NEGLIGIBLE };
            let splits = |&row: &usize| {
                let [a, _, c, d] = self.corner(row - 1).map(T::magnitude);
                c <= floor.max(f64::EPSILON * (a + d))
            };
            let low = (1..end).rev().find(splits).unwrap_or(0);
            if low > 0 {
                self.h[low * size + low - 1] = T::ZERO;
            }
            if end - low <= 2 {
                (end, sweeps) = (low, 0);
                continue;
            }
            sweeps += 1;
            if sweeps > MAX_SWEEPS {
                return Err(Failure::NoConvergence);
            }
            let mut shifts = self.corner(end - 2);
            if sweeps % 10 == 0 {
                // An arbitrary shift breaks a cycle.
                let reach = shifts[2].magnitude() + self.at(end - 2, end - 3).magnitude();
                let middle = shifts[3] + T::of(0.7 * reach);
                shifts = [middle, T::of(-0.4 * reach), T::of(reach), middle];
            }
            self.sweep(low, end, shifts);
        }
        Ok(())
    }
}

impl Similar<c64> {
    /// Makes a 2×2 block triangular. A real one gets real eigenvalues or an exactly conjugate pair.
    fn split(&mut self, first: usize, is_real: bool) {
        let [a, b, c, d] = self.corner(first);
        let (half, size) = ((a - d) / 2.0, largest(&[a - d, b, c]));
        let root = ((half / size).powu(2) + (b / size) * (c / size)).sqrt() * size;
        let is_pair = is_real && root.im != 0.0;
        let flips = if is_pair { root.im < 0.0 } else { (half * root.conj()).re < 0.0 };
        let step = if flips { half - root } else { half + root };
        let other = if step == c64::ZERO { d } else { d - b * c.over(step) };
        self.reflect(first, &mut [step, c], first, first + 2);
        let at = first * self.size + first;
        self.h[at] = d + step;
        self.h[at + self.size] = c64::ZERO;
        self.h[at + self.size + 1] = if is_pair { (d + step).conj() } else { other };
    }

    /// The triangle's eigenvector for a diagonal element, by back substitution, into zeros.
    fn substitute(&self, last: usize, x: &mut [c64]) {
        let value = self.at(last, last);
        let least = NEGLIGIBLE.max(f64::EPSILON * value.magnitude());
        x[last] = c64::ONE;
        for row in (0..last).rev() {
            let terms = self.h[row * self.size..][row + 1..=last].iter().zip(&x[row + 1..]);
            let gap = value - self.at(row, row);
            x[row] =
                terms.map(|(h, x)| h * x).sum::<c64>().over(if gap.magnitude() < least { least.into() } else { gap });
            if x[row].magnitude() > 1e100 {
                let size = x[row].magnitude().into();
                divide(x, size);
            }
        }
    }
}

/// The matrix; its complex eigenvalues; if wanted, eigenvectors of length 1 whose largest elements are real.
pub fn eig<T: Scalar>([a, values, vectors_out, _]: &mut Slots, at: usize, size: usize, vectors: bool) -> Outcome {
    let (a, values) = (a.entry::<T>(at, size * size), values.entry::<c64>(at, size));
    let scale = balance(a)?;
    let mut zh = vec![T::ZERO; if vectors { size * size } else { 0 }];
    zh.iter_mut().step_by(size + 1).for_each(|one| *one = T::ONE);
    let mut form = Similar { size, h: a.to_vec(), zh, sums: vec![T::ZERO; size] };
    form.reduce()?;
    let [h, zh, sums] = [form.h, form.zh, form.sums].map(|part| part.into_iter().map(T::widen).collect());
    let mut form = Similar::<c64> { size, h, zh, sums };
    for row in 1..size {
        if form.at(row, row - 1) != c64::ZERO {
            form.split(row - 1, T::IS_REAL);
        }
    }
    values.iter_mut().enumerate().for_each(|(row, value)| *value = form.at(row, row) * scale);
    if !vectors {
        return Ok(());
    }
    let mut rows = vec![c64::ZERO; size * size];
    rows.chunks_exact_mut(size).enumerate().for_each(|(last, x)| form.substitute(last, x));
    let mut v = view(&form.zh, size, size).adjoint() * view(&rows, size, size).transpose();
    for (column, value) in values.iter().enumerate() {
        if T::IS_REAL && value.im < 0.0 {
            (0..size).for_each(|row| v[(row, column)] = v[(row, column - 1)].conj());
            continue;
        }
        let x = v.col_as_slice_mut(column);
        let top = x.iter().fold(c64::ZERO, |top, &x| if x.norm_sqr() > top.norm_sqr() { x } else { top });
        divide(x, top);
        if T::IS_REAL && value.im == 0.0 {
            x.iter_mut().for_each(|x| x.im = 0.0);
        }
        divide(x, length(x).into());
    }
    view_mut(vectors_out.entry::<c64>(at, size * size), size, size).copy_from(&v);
    Ok(())
}
