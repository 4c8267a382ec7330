//! A checked view of a strided matrix.

use std::array::from_fn;

use crate::cpu::grid::{self, Grid};
use crate::dtype::Element;
use crate::layout::reach;

/// A matrix with any strides. Every element lies in `data`.
#[derive(Clone, Copy)]
pub struct Matrix<'a, T> {
    data: &'a [T],
    offset: usize,
    shape: [usize; 2],
    strides: [isize; 2],
}

/// Panics unless a matrix, moved by `shift`, lies in data of some length.
#[inline(never)]
fn check(length: usize, offset: usize, shape: &[usize; 2], strides: &[isize; 2], shift: i64) {
    let (first, last) = reach(shape, strides, offset);
    assert!(shape.contains(&0) || (first.saturating_add(shift) >= 0 && last.saturating_add(shift) < length as i64));
}

impl<'a, T: Element> Matrix<'a, T> {
    pub fn new(data: &'a [T], offset: usize, shape: [usize; 2], strides: [isize; 2]) -> Self {
        check(data.len(), offset, &shape, &strides, 0);
        // A dim of size 1 is contiguous, whatever its stride.
        Self { data, offset, shape, strides: from_fn(|dim| if shape[dim] == 1 { 1 } else { strides[dim] }) }
    }

    pub fn row_major(data: &'a [T], rows: usize, columns: usize, row_stride: usize) -> Self {
        Self::new(data, 0, [rows, columns], [row_stride as isize, 1])
    }

    /// This matrix and others like it, `count` in all, each `step` elements on from the last.
    #[inline]
    pub fn series(self, step: isize, count: usize) -> impl Iterator<Item = Self> {
        check(self.data.len(), self.offset, &self.shape, &self.strides, count.saturating_sub(1) as i64 * step as i64);
        (0..count).map(move |at| Self { offset: self.offset.wrapping_add_signed(at as isize * step), ..self })
    }

    pub fn rows(&self) -> usize {
        self.shape[0]
    }

    pub fn columns(&self) -> usize {
        self.shape[1]
    }

    pub fn row_stride(&self) -> isize {
        self.strides[0]
    }

    pub fn has_dense_rows(&self) -> bool {
        self.strides[1] == 1
    }

    pub fn t(self) -> Self {
        Self { shape: [self.shape[1], self.shape[0]], strides: [self.strides[1], self.strides[0]], ..self }
    }

    /// At most `rows` by `columns`, from an element of the matrix on.
    #[inline]
    pub fn block(self, row: usize, column: usize, rows: usize, columns: usize) -> Self {
        assert!(row < self.rows() && column < self.columns());
        let offset =
            self.offset.wrapping_add_signed(row as isize * self.strides[0] + column as isize * self.strides[1]);
        Self { offset, shape: [rows.min(self.rows() - row), columns.min(self.columns() - column)], ..self }
    }

    #[inline]
    pub fn get(&self, row: usize, column: usize) -> T {
        self.data[self.offset.wrapping_add_signed(row as isize * self.strides[0] + column as isize * self.strides[1])]
    }

    /// One of the rows, which are dense.
    #[inline]
    pub fn row(&self, row: usize) -> &'a [T] {
        &self.data[self.offset.wrapping_add_signed(row as isize * self.strides[0])..][..self.columns()]
    }

    pub fn start(&self) -> *const T {
        self.data.as_ptr().wrapping_add(self.offset)
    }

    /// Copies the matrix into `buffer` with its rows `row_stride` apart.
    pub fn pack(self, buffer: &mut [T], row_stride: usize) -> Matrix<'_, T> {
        let [rows, columns] = self.shape;
        assert!(columns <= row_stride && rows.saturating_mul(row_stride) <= buffer.len());
        let source = Grid {
            row_stride: self.strides[0],
            column_stride: self.strides[1],
            ..Grid::dense(self.start().cast(), T::DTYPE, 0)
        };
        // SAFETY: the matrix lies in its data, and the buffer was just checked.
        unsafe { grid::copy(Grid::dense(buffer.as_mut_ptr().cast(), T::DTYPE, row_stride), source, (rows, columns)) };
        Matrix { data: buffer, offset: 0, shape: self.shape, strides: [row_stride as isize, 1] }
    }
}
