//! Singular values and the eigenvalues of Hermitian matrices, by faer.

use faer::dyn_stack::{MemBuffer, MemStack};
use faer::linalg::evd::{self, ComputeEigenvectors};
use faer::linalg::svd::{self, ComputeSvdVectors};
use faer::{ColMut, Mat, Par};

use crate::matrix::*;
use crate::{Failure, Outcome, Slots};

/// Scales a matrix by a power of two, so that no square of an element overflows. Returns what undoes that.
pub fn balance<T: Scalar>(a: &mut [T]) -> Result<f64, Failure> {
    let size = largest(a);
    if !size.is_finite() {
        return Err(Failure::NotFinite);
    }
    let scale = libm::ldexp(1.0, libm::frexp(size).1.clamp(-1020, 1020));
    divide(a, T::of(scale));
    Ok(scale)
}

fn write_values<T: Scalar>(target: &mut [f64], values: &[T], scale: f64) -> Outcome {
    target.iter_mut().zip(values).for_each(|(to, value)| *to = value.widen().re * scale);
    if target.iter().any(|value| value.is_nan()) { Err(Failure::NoConvergence) } else { Ok(()) }
}

/// The matrix; U with `left` columns; the singular values; Vᴴ with `right` rows.
pub fn svd<T: Scalar>(slots: &mut Slots, at: usize, rows: usize, columns: usize, left: usize, right: usize) -> Outcome {
    let [a, u_out, values_out, vh_out] = slots;
    let (a, size) = (a.entry::<T>(at, rows * columns), rows.min(columns));
    let scale = balance(a)?;
    let (mut u, mut v) = (Mat::<T>::identity(rows, left), Mat::<T>::identity(columns, right));
    let mut values = vec![T::ZERO; size];
    if size > 0 {
        let [for_u, for_v] = [left, right].map(|count| match count {
            0 => ComputeSvdVectors::No,
            _ if count == size => ComputeSvdVectors::Thin,
            _ => ComputeSvdVectors::Full,
        });
        // An oblong matrix would first go through faer's QR: see `householder`.
        let mut params = faer::Spec::<svd::SvdParams, T>::default();
        params.qr_ratio_threshold = f64::INFINITY;
        let mut scratch = MemBuffer::new(svd::svd_scratch::<T>(rows, columns, for_u, for_v, Par::Seq, params));
        svd::svd(
            view(a, rows, columns),
            ColMut::from_slice_mut(&mut values).as_diagonal_mut(),
            (left > 0).then(|| u.as_mut()),
            (right > 0).then(|| v.as_mut()),
            Par::Seq,
            MemStack::new(&mut scratch),
            params,
        )
        .map_err(|_| Failure::NoConvergence)?;
    }
    view_mut(u_out.entry::<T>(at, rows * left), rows, left).copy_from(&u);
    view_mut(vh_out.entry::<T>(at, right * columns), right, columns).copy_from(v.adjoint());
    write_values(values_out.entry(at, size), &values, scale)
}

/// The matrix, of which the lower triangle counts; the eigenvalues, rising; the eigenvectors, if wanted.
pub fn eigh<T: Scalar>([a, values_out, vectors_out, _]: &mut Slots, at: usize, size: usize, vectors: bool) -> Outcome {
    if size == 0 {
        return Ok(());
    }
    let a = a.entry::<T>(at, size * size);
    for (at, row) in a.chunks_exact_mut(size).enumerate() {
        row[at] = T::of(row[at].widen().re);
        row[at + 1..].fill(T::ZERO);
    }
    let scale = balance(a)?;
    let (mut values, mut v) = (vec![T::ZERO; size], vectors.then(|| Mat::<T>::zeros(size, size)));
    let wanted = if vectors { ComputeEigenvectors::Yes } else { ComputeEigenvectors::No };
    let needs = evd::self_adjoint_evd_scratch::<T>(size, wanted, Par::Seq, Default::default());
    evd::self_adjoint_evd(
        view(a, size, size),
        ColMut::from_slice_mut(&mut values).as_diagonal_mut(),
        v.as_mut().map(Mat::as_mut),
        Par::Seq,
        MemStack::new(&mut MemBuffer::new(needs)),
        Default::default(),
    )
    .map_err(|_| Failure::NoConvergence)?;
    if let Some(v) = v {
        view_mut(vectors_out.entry::<T>(at, size * size), size, size).copy_from(&v);
    }
    write_values(values_out.entry(at, size), &values, scale)
}
