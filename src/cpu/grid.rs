//! Moving a rectangle of strided elements to and from a dense block, with any change of dtype on the way.

use std::array::from_fn;

use super::simd::arch::{i32x4, i32x4_shuffle, v128};
use super::simd::slices::{copy_bytes, copy_vector};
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

    pub fn transposed(self) -> Self {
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

// The routines below share the contract of `copy`, and each states what else it needs.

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

/// For rows that are contiguous on both sides.
#[inline(never)]
unsafe fn copy_rows(target: Grid, source: Grid, (rows, columns): Size) {
    let width = source.dtype.width();
    let (mut to, mut from) = (target.start(), source.start());
    // Short rows into a dense target go as whole vectors, which run on into rows that are copied later.
    let (bytes, step) = (columns * width, source.row_stride * width as isize);
    let is_short = bytes < 16 && target.row_stride == columns as isize && step >= bytes as isize;
    let whole = if is_short { rows.saturating_sub(16usize.div_ceil(bytes)) } else { 0 };
    for _ in 0..whole {
        // SAFETY: the rows that are left reach more than a vector further on both sides.
        unsafe { copy_vector(to, from) };
        (to, from) = (to.wrapping_add(bytes), from.wrapping_offset(step));
    }
    for _ in whole..rows {
        // SAFETY: the row lies in both rectangles.
        unsafe { copy_bytes(to, from, bytes) };
        to = to.wrapping_offset(target.row_stride * width as isize);
        from = from.wrapping_offset(source.row_stride * width as isize);
    }
}

/// For 32-bit elements, into contiguous rows of at least 4. A row's last vector overlaps the one before.
#[inline(never)]
unsafe fn copy_strided(target: Grid, source: Grid, (rows, columns): Size) {
    #[inline(always)]
    unsafe fn fill(to: *mut i32, columns: usize, vector: impl Fn(usize) -> v128) {
        // SAFETY: four elements are left at each of these columns.
        let store = |column: usize| unsafe { to.add(column).cast::<v128>().write_unaligned(vector(column)) };
        (0..columns / 4).for_each(|quad| store(4 * quad));
        store(columns - 4);
    }
    for row in 0..rows {
        let (to, from, step) = (target.at(row, 0), source.at::<i32>(row, 0), source.column_stride);
        // SAFETY: what is read lies between the first and the last of four elements of the row.
        unsafe {
            let load = |at: isize| from.offset(at).cast::<v128>().read_unaligned();
            match step {
                -1 => fill(to, columns, |at| i32x4_shuffle::<3, 2, 1, 0>(load(-3 - at as isize), i32x4(0, 0, 0, 0))),
                2 => fill(to, columns, |at| {
                    i32x4_shuffle::<0, 2, 5, 7>(load(2 * at as isize), load(2 * at as isize + 3))
                }),
                _ => fill(to, columns, |at| {
                    let from = from.offset(at as isize * step);
                    i32x4(*from, *from.offset(step), *from.offset(2 * step), *from.offset(3 * step))
                }),
            }
        }
    }
}

/// For 32-bit elements, from columns of 2 or 3 that follow each other, to contiguous rows. Each load runs on into the
/// next column, so the last columns are left out. Gives how many it copied.
#[inline(never)]
unsafe fn separate(target: Grid, source: Grid, (rows, columns): Size) -> usize {
    let (count, to, from) = ((columns - 1) / 4 * 4, target.at::<u32>(0, 0), source.at::<u32>(0, 0));
    let (second, last) = (target.row_stride, (rows as isize - 1) * target.row_stride);
    for column in (0..count).step_by(4) {
        // SAFETY: these four columns lie in both rectangles, and another follows them.
        unsafe {
            let [a, b, c, _] = transpose(from_fn(|at| from.add((column + at) * rows).cast::<v128>().read_unaligned()));
            for (offset, vector) in [(last, c), (second, b), (0, a)] {
                to.add(column).offset(offset).cast::<v128>().write_unaligned(vector);
            }
        }
    }
    count
}

/// The reverse of [`separate`]. Each store runs on into the next row, which is written later. Gives the rows it copied.
#[inline(never)]
unsafe fn interleave(target: Grid, source: Grid, (rows, columns): Size) -> usize {
    let (count, to, from) = ((rows - 1) / 4 * 4, target.at::<u32>(0, 0), source.at::<u32>(0, 0));
    let (second, last) = (source.column_stride, (columns as isize - 1) * source.column_stride);
    for row in (0..count).step_by(4) {
        // SAFETY: these four rows lie in both rectangles, and another follows them.
        unsafe {
            let load = |offset: isize| from.add(row).offset(offset).cast::<v128>().read_unaligned();
            for (at, vector) in (row..).zip(transpose([load(0), load(second), load(last), load(last)])) {
                to.add(at * columns).cast::<v128>().write_unaligned(vector);
            }
        }
    }
    count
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
    let into_words = width == 4 && target.column_stride == 1;
    let repeats = source.column_stride == 0 && columns >= 32;
    let crosses = into_words && source.row_stride == 1 && !repeats;
    // SAFETY: each branch checks what its routine needs.
    unsafe {
        if target.dtype.is_packed() || source.dtype.is_packed() {
            copy_packed(target, source, size);
        } else if target.column_stride == 1 && source.column_stride == 1 && columns > 1 {
            copy_rows(target, source, size);
        } else if crosses && rows >= 4 && columns >= 4 {
            copy_transposing(target, source, size);
        } else if crosses && columns > 4 && rows > 1 && source.column_stride == rows as isize {
            let done = separate(target, source, size);
            copy_elements::<u32>(target.from(0, done), source.from(0, done), (rows, columns - done));
        } else if crosses && rows > 4 && columns > 1 && target.row_stride == columns as isize {
            let done = interleave(target, source, size);
            copy_elements::<u32>(target.from(done, 0), source.from(done, 0), (rows - done, columns));
        } else if into_words && columns >= 4 && source.column_stride != 0 {
            copy_strided(target, source, size);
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
/// The rectangle lies in its storage, and has no more elements than a block unless it is used where it lies.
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
