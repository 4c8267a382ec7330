//! The element types, and faer's views of row-major slices.

use std::ops::{Add, Mul, Neg, Sub};

use bytemuck::Pod;
use faer::linalg::matmul::matmul;
use faer::traits::{ComplexField, Conjugate};
use faer::{Accum, MatMut, MatRef, Par, c32, c64};

/// A real or complex float. Magnitudes and scales are float64 for all of them.
pub trait Scalar:
    ComplexField + Pod + Add<Output = Self> + Sub<Output = Self> + Mul<Output = Self> + Neg<Output = Self>
{
    const ZERO: Self;
    const ONE: Self;
    /// Below this magnitude, a reciprocal may overflow.
    const TINY: f64;

    fn widen(self) -> c64;
    /// A real type takes the real part.
    fn narrow(value: c64) -> Self;
    fn conjugate(self) -> Self;
    /// `|re| + |im|`.
    fn magnitude(self) -> f64;

    fn of(value: f64) -> Self {
        Self::narrow(c64::new(value, 0.0))
    }

    fn over(self, divisor: Self) -> Self {
        let (dividend, divisor) = (self.widen(), divisor.widen());
        if Self::IS_REAL {
            return Self::of(dividend.re / divisor.re);
        }
        let size = divisor.re.abs().max(divisor.im.abs());
        Self::narrow(dividend.unscale(size) / divisor.unscale(size))
    }
}

macro_rules! scalars {
    ($($real:ty, $complex:ty;)*) => {$(
        impl Scalar for $real {
            const ZERO: Self = 0.0;
            const ONE: Self = 1.0;
            const TINY: f64 = <$real>::MIN_POSITIVE as f64;

            fn widen(self) -> c64 {
                c64::new(self.into(), 0.0)
            }

            fn narrow(value: c64) -> Self {
                value.re as Self
            }

            fn conjugate(self) -> Self {
                self
            }

            fn magnitude(self) -> f64 {
                self.abs().into()
            }
        }

        impl Scalar for $complex {
            const ZERO: Self = Self::new(0.0, 0.0);
            const ONE: Self = Self::new(1.0, 0.0);
            const TINY: f64 = <$real>::TINY;

            fn widen(self) -> c64 {
                c64::new(self.re.into(), self.im.into())
            }

            fn narrow(value: c64) -> Self {
                Self::new(value.re as $real, value.im as $real)
            }

            fn conjugate(self) -> Self {
                self.conj()
            }

            fn magnitude(self) -> f64 {
                self.re.magnitude() + self.im.magnitude()
            }
        }
    )*};
}

scalars! {
    f32, c32;
    f64, c64;
}

pub fn view<T>(data: &[T], rows: usize, columns: usize) -> MatRef<'_, T> {
    MatRef::from_row_major_slice(data, rows, columns)
}

pub fn view_mut<T>(data: &mut [T], rows: usize, columns: usize) -> MatMut<'_, T> {
    MatMut::from_row_major_slice_mut(data, rows, columns)
}

/// `target -= a b`.
pub fn subtract_product<T: Scalar>(
    target: MatMut<T>,
    a: MatRef<impl Conjugate<Canonical = T>>,
    b: MatRef<impl Conjugate<Canonical = T>>,
) {
    matmul(target, Accum::Add, a, b, -T::ONE, Par::Seq);
}

/// `target -= scale * source`.
#[inline(always)]
pub fn subtract_scaled<T: Scalar>(target: &mut [T], scale: T, source: &[T]) {
    target.iter_mut().zip(source).for_each(|(to, &from)| *to -= scale * from);
}

/// Divides the elements by one that is not zero.
pub fn divide<T: Scalar>(elements: &mut [T], divisor: T) {
    if divisor.magnitude() < T::TINY {
        return elements.iter_mut().for_each(|element| *element = element.over(divisor));
    }
    let inverse = T::ONE.over(divisor);
    elements.iter_mut().for_each(|element| *element *= inverse);
}

/// The largest magnitude; NaN if there is one.
pub fn largest<T: Scalar>(elements: &[T]) -> f64 {
    elements.iter().map(|element| element.magnitude()).fold(0.0, |a, b| if b > a || b.is_nan() { b } else { a })
}

/// The Euclidean length, without overflow or underflow on the way.
pub fn length<T: Scalar>(elements: &[T]) -> f64 {
    let size = largest(elements);
    if size == 0.0 {
        return 0.0;
    }
    size * elements.iter().map(|element| element.widen().unscale(size).norm_sqr()).sum::<f64>().sqrt()
}

/// Copies `width` columns, from `(first, first)` down, into `panel` one after another. Returns their height.
pub fn load_panel<T: Scalar>(a: &[T], columns: usize, first: usize, width: usize, panel: &mut Vec<T>) -> usize {
    let height = a.len() / columns - first;
    panel.resize(width * height, T::ZERO);
    for (row, source) in a[first * columns..].chunks_exact(columns).enumerate() {
        source[first..][..width].iter().enumerate().for_each(|(column, &value)| panel[column * height + row] = value);
    }
    height
}

/// The inverse of [`load_panel`].
pub fn store_panel<T: Scalar>(a: &mut [T], columns: usize, first: usize, width: usize, panel: &[T]) {
    let height = panel.len() / width;
    for (row, target) in a[first * columns..].chunks_exact_mut(columns).enumerate() {
        target[first..][..width].iter_mut().enumerate().for_each(|(column, to)| *to = panel[column * height + row]);
    }
}
