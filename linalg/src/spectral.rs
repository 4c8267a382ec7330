//! Singular values and eigenvalues, by faer.

use faer::dyn_stack::{MemBuffer, MemStack};
use faer::linalg::evd::{self, ComputeEigenvectors, EvdError};
use faer::linalg::svd::{self, ComputeSvdVectors};
use faer::{ColMut, Mat, MatMut, MatRef, Par, c64};

use crate::matrix::*;
use crate::{Failure, Outcome, Slots};

/// Scales a matrix by a power of two, so that no square of an element overflows. Returns what undoes that.
fn balance<T: Scalar>(a: &mut [T]) -> Result<f64, Failure> {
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

fn eigenvectors(wanted: bool) -> ComputeEigenvectors {
    if wanted { ComputeEigenvectors::Yes } else { ComputeEigenvectors::No }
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
    let needs = evd::self_adjoint_evd_scratch::<T>(size, eigenvectors(vectors), Par::Seq, Default::default());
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

type Solved = Result<(), EvdError>;

/// A type whose general matrices have eigenvalues, and eigenvectors of any length.
pub trait General: Scalar {
    fn solve(a: MatRef<Self>, values: &mut [c64], vectors: Option<MatMut<c64>>, stack: &mut MemStack) -> Solved;
}

impl General for c64 {
    fn solve(a: MatRef<Self>, values: &mut [c64], vectors: Option<MatMut<c64>>, stack: &mut MemStack) -> Solved {
        let values = ColMut::from_slice_mut(values).as_diagonal_mut();
        evd::evd_cplx(a, values, None, vectors, Par::Seq, stack, Default::default())
    }
}

impl General for f64 {
    fn solve(a: MatRef<Self>, values: &mut [c64], vectors: Option<MatMut<c64>>, stack: &mut MemStack) -> Solved {
        let size = values.len();
        let (mut re, mut im) = (vec![0.0; size], vec![0.0; size]);
        let mut packed = vectors.is_some().then(|| Mat::zeros(size, size));
        let [re_out, im_out] = [&mut re, &mut im].map(|part| ColMut::from_slice_mut(part).as_diagonal_mut());
        evd::evd_real(a, re_out, im_out, None, packed.as_mut().map(Mat::as_mut), Par::Seq, stack, Default::default())?;
        // A conjugate pair shares two columns: the real and the imaginary part of the first one's vector.
        let (mut columns, mut first) = (vectors.zip(packed), 0);
        while first < size {
            let last = first + usize::from(im[first] != 0.0);
            values[last] = c64::new(re[first], -im[first].abs());
            values[first] = c64::new(re[first], im[first].abs());
            if let Some((vectors, packed)) = &mut columns {
                let sign = if last == first { 0.0 } else { im[first].signum() };
                for row in 0..size {
                    let element = c64::new(packed[(row, first)], sign * packed[(row, last)]);
                    (vectors[(row, last)], vectors[(row, first)]) = (element.conj(), element);
                }
            }
            first = last + 1;
        }
        Ok(())
    }
}

/// The matrix; its complex eigenvalues; if wanted, eigenvectors of length 1 whose largest elements are real.
pub fn eig<T: General>([a, values, vectors_out, _]: &mut Slots, at: usize, size: usize, vectors: bool) -> Outcome {
    if size == 0 {
        return Ok(());
    }
    let (a, values) = (a.entry::<T>(at, size * size), values.entry::<c64>(at, size));
    let scale = balance(a)?;
    let needs = evd::evd_scratch::<T>(size, eigenvectors(false), eigenvectors(vectors), Par::Seq, Default::default());
    let mut v = vectors.then(|| Mat::<c64>::identity(size, size));
    if largest(a) == 0.0 {
        values.fill(c64::ZERO);
    } else {
        T::solve(view(a, size, size), values, v.as_mut().map(Mat::as_mut), MemStack::new(&mut MemBuffer::new(needs)))
            .map_err(|_| Failure::NoConvergence)?;
    }
    values.iter_mut().for_each(|value| *value *= scale);
    if let Some(mut v) = v {
        for column in 0..size {
            let column = v.col_as_slice_mut(column);
            let top = column.iter().fold(c64::ZERO, |a, &b| if length(&[b]) > length(&[a]) { b } else { a });
            divide(column, top.scale(length(column) / length(&[top])));
        }
        view_mut(vectors_out.entry::<c64>(at, size * size), size, size).copy_from(&v);
    }
    if largest(values).is_nan() { Err(Failure::NoConvergence) } else { Ok(()) }
}
