//! Moving a rectangle of strided elements to and from a dense block, with any change of dtype on the way.

use std::array::from_fn;

use super::simd::arch::v128;
use super::simd::slices::copy_vector;
use super::simd::transpose;
use crate::dtype::DType;
use crate::dtype::convert::{Block, convert};

/// Rows and columns.
pub type Size = (usize, usize);

/// Where a rectangle's elements lie. Its size goes beside it.
#[derive(Clone, Copy)]
pub struct Grid {
    pub base: *mut u8,
    pub dtype: DType,
    pub offset: isize,
    pub row_stride: isize,
    pub column_stride: isize,
}

impl Grid {
    /// Row-major elements from `start`, a byte each if the dtype is packed.
    #[inline]
    pub fn dense(start: *const u8, dtype: DType, columns: usize) -> Self {
        let dtype = if dtype.is_packed() { DType::U8 } else { dtype };
        Self { base: start.cast_mut(), dtype, offset: 0, row_stride: columns as isize, column_stride: 1 }
    }

    /// The rectangle from one of its elements on.
    #[inline]
    pub fn from(self, row: usize, column: usize) -> Self {
        Self { offset: self.offset + row as isize * self.row_stride + column as isize * self.column_stride, ..self }
    }

    #[inline]
    pub fn start(&self) -> *mut u8 {
        self.base.wrapping_offset(self.offset * self.dtype.width() as isize)
    }

    /// The first element, if all follow it in row-major order.
    #[inline]
    pub fn as_dense(&self, (rows, columns): Size) -> Option<*mut u8> {
        let dense = (self.column_stride == 1 || columns == 1) && (rows == 1 || self.row_stride == columns as isize);
        (dense && !self.dtype.is_packed()).then(|| self.start())
    }

    fn transposed(self) -> Self {
        Self { row_stride: self.column_stride, column_stride: self.row_stride, ..self }
    }

    #[inline(always)]
    fn at<T>(&self, row: usize, column: usize) -> *mut T {
        let index = self.offset + row as isize * self.row_stride + column as isize * self.column_stride;
        self.base.cast::<T>().wrapping_offset(index)
    }

    /// The byte that holds an element of at most 8 bits, the element's shift in it, and its mask.
    fn locate(&self, row: usize, column: usize) -> (*mut u8, usize, u8) {
        let index = (self.offset + row as isize * self.row_stride + column as isize * self.column_stride) as usize;
        let (bits, per_byte) = (self.dtype.bits(), 8 / self.dtype.bits());
        (self.base.wrapping_add(index / per_byte), index % per_byte * bits, u8::MAX >> (8 - bits))
    }
}

#[inline(never)]
unsafe fn copy_elements<T: Copy>(target: Grid, source: Grid, (rows, columns): Size) {
    for row in 0..rows {
        let (mut to, mut from) = (target.at::<T>(row, 0), source.at::<T>(row, 0));
        // SAFETY: every element that is touched lies in its rectangle.
        unsafe {
            if source.column_stride == 0 && target.column_stride == 1 {
                let value = from.read();
                (0..columns).for_each(|column| to.add(column).write(value));
                continue;
            }
            for _ in 0..columns {
                to.write(from.read());
                (to, from) = (to.wrapping_offset(target.column_stride), from.wrapping_offset(source.column_stride));
            }
        }
    }
}

/// For rows of 16 bytes or more that are contiguous on both sides.
#[inline(never)]
unsafe fn copy_rows(target: Grid, source: Grid, (rows, columns): Size) {
    let width = source.dtype.width();
    let (bytes, mut to, mut from) = (columns * width, target.start(), source.start());
    for _ in 0..rows {
        // SAFETY: each vector lies in the row; the last one ends where the row does.
        unsafe {
            if bytes >= 1024 {
                std::ptr::copy_nonoverlapping(from, to, bytes);
            } else {
                (0..bytes / 16).for_each(|vector| copy_vector(to.add(16 * vector), from.add(16 * vector)));
                copy_vector(to.add(bytes - 16), from.add(bytes - 16));
            }
        }
        to = to.wrapping_offset(target.row_stride * width as isize);
        from = from.wrapping_offset(source.row_stride * width as isize);
    }
}

/// For 32-bit elements, at least 4 by 4, from contiguous columns to contiguous rows. Edge tiles overlap the last.
#[inline(never)]
unsafe fn copy_transposing(target: Grid, source: Grid, (rows, columns): Size) {
    let (to_step, from_step) = (target.row_stride, source.column_stride);
    for column in (0..columns).step_by(4).map(|column| column.min(columns - 4)) {
        let (to, from) = (target.at::<u32>(0, column), source.at::<u32>(0, column));
        // SAFETY: the 4 by 4 tile lies in both rectangles.
        let tile = |row: isize| unsafe {
            let load = |at: usize| from.offset(row + at as isize * from_step).cast::<v128>().read_unaligned();
            for (at, vector) in (row..).zip(transpose(from_fn(load))) {
                to.offset(at * to_step).cast::<v128>().write_unaligned(vector);
            }
        };
        (0..rows as isize / 4).for_each(|quad| tile(4 * quad));
        if !rows.is_multiple_of(4) {
            tile(rows as isize - 4);
        }
    }
}

/// For large rectangles whose memory orders cross. A tile passes through a buffer, so that both sides are touched in
/// runs of several cache lines, however their strides fall in the caches.
///
/// # Safety
/// As for [`copy`]; the dtype is not packed.
#[inline(never)]
pub unsafe fn copy_across(target: Grid, source: Grid, (rows, columns): Size) {
    const ROWS: usize = 128;
    const ROW_BYTES: usize = 512;
    // One more cache line to a row spreads the buffer's columns over the cache.
    const PITCH: usize = ROW_BYTES + 64;
    let mut buffer = std::mem::MaybeUninit::<[v128; ROWS * PITCH / 16]>::uninit();
    let width = source.dtype.width();
    let staged = Grid::dense(buffer.as_mut_ptr().cast(), source.dtype, PITCH / width);
    for row in (0..rows).step_by(ROWS) {
        for column in (0..columns).step_by(ROW_BYTES / width) {
            let size = (ROWS.min(rows - row), (ROW_BYTES / width).min(columns - column));
            // SAFETY: the tile lies in both rectangles, and fits the buffer.
            unsafe {
                if width == 4 {
                    copy(staged, source.from(row, column), size);
                } else {
                    copy(staged.transposed(), source.from(row, column).transposed(), (size.1, size.0));
                }
                copy(target.from(row, column), staged, size);
            }
        }
    }
}

#[inline(never)]
unsafe fn copy_packed(target: Grid, source: Grid, (rows, columns): Size) {
    for row in 0..rows {
        for column in 0..columns {
            let ((to, to_shift, to_mask), (from, shift, mask)) =
                (target.locate(row, column), source.locate(row, column));
            // SAFETY: both bytes hold an element of their rectangle.
            unsafe { *to = (*to & !(to_mask << to_shift)) | (((*from >> shift) & mask & to_mask) << to_shift) }
        }
    }
}

/// Copies bits between rectangles whose dtypes have one width.
///
/// # Safety
/// Both rectangles lie in their storage, and they do not overlap.
pub unsafe fn copy(target: Grid, source: Grid, size: Size) {
    let (rows, columns) = size;
    let width = source.dtype.width();
    // SAFETY: each branch checks what its routine needs.
    unsafe {
        if target.dtype.is_packed() || source.dtype.is_packed() {
            copy_packed(target, source, size);
        } else if target.column_stride == 1 && source.column_stride == 1 && columns * width >= 16 {
            copy_rows(target, source, size);
        } else if width == 4 && target.column_stride == 1 && source.row_stride == 1 && rows >= 4 && columns >= 4 {
            copy_transposing(target, source, size);
        } else if columns < 4 && rows > columns && rows <= 1024 {
            copy(target.transposed(), source.transposed(), (columns, rows));
        } else {
            match width {
                1 => copy_elements::<u8>(target, source, size),
                2 => copy_elements::<u16>(target, source, size),
                4 => copy_elements::<u32>(target, source, size),
                _ => copy_elements::<u64>(target, source, size),
            }
        }
    }
}

/// A rectangle as dense elements of `dtype`: where they lie if they are that already, else in `block`.
///
/// # Safety
/// The rectangle lies in its storage, and has no more elements than a block.
#[inline]
pub unsafe fn load(source: Grid, size: Size, dtype: DType, block: &mut Block) -> *const u8 {
    match source.as_dense(size) {
        Some(start) if source.dtype == dtype => start,
        _ => {
            // SAFETY: the block has room for the rectangle.
            unsafe { gather(source, size, dtype, block.as_mut_ptr()) };
            block.as_mut_ptr()
        }
    }
}

/// Writes a rectangle as dense elements of `dtype`.
///
/// # Safety
/// As for [`load`], and `target` has room for the elements.
pub unsafe fn gather(source: Grid, size: Size, dtype: DType, target: *mut u8) {
    // SAFETY: the caller vouches for both sides, and the block has room.
    unsafe {
        if source.dtype == dtype {
            return copy(Grid::dense(target, dtype, size.1), source, size);
        }
        let mut raw = Block::uninit();
        let start = source.as_dense(size).unwrap_or_else(|| {
            copy(Grid::dense(raw.as_mut_ptr(), source.dtype, size.1), source, size);
            raw.as_mut_ptr()
        });
        convert(start, source.dtype, target, dtype, size.0 * size.1);
    }
}

/// Writes dense elements of `dtype` into a rectangle.
///
/// # Safety
/// As for [`load`], and `values` holds the elements, apart from the rectangle.
pub unsafe fn store(target: Grid, size: Size, dtype: DType, mut values: *const u8) {
    let mut raw = Block::uninit();
    // SAFETY: the caller vouches for both sides, and the block has room.
    unsafe {
        if target.dtype != dtype {
            let direct = target.as_dense(size);
            convert(values, dtype, direct.unwrap_or(raw.as_mut_ptr()), target.dtype, size.0 * size.1);
            if direct.is_some() {
                return;
            }
            values = raw.as_mut_ptr();
        }
        copy(target, Grid::dense(values, target.dtype, size.1), size);
    }
}
