//! The memory that a task may write: its scratch space, and its part of a result.

use std::marker::PhantomData;
use std::ops::Range;

use super::Job;
use crate::dtype::Element;

/// One thread's scratch space, with arbitrary contents.
pub struct Scratch<'a> {
    next: *mut u8,
    left: usize,
    space: PhantomData<&'a mut [u8]>,
}

impl<'a> Scratch<'a> {
    /// # Safety
    /// The bytes are aligned to 16, and nothing else touches them.
    pub(super) unsafe fn new(start: *mut u8, bytes: usize) -> Self {
        Self { next: start, left: bytes, space: PhantomData }
    }

    /// What is left of the space, for a while; afterwards it is all free again.
    pub fn again(&mut self) -> Scratch<'_> {
        Scratch { ..*self }
    }

    /// The next `count` elements. Each call uses up a multiple of 16 bytes.
    pub fn take<T: Element>(&mut self, count: usize) -> &'a mut [T] {
        if count == 0 {
            return &mut [];
        }
        assert!(count <= self.left / size_of::<T>());
        let (start, bytes) = (self.next, (count * size_of::<T>()).next_multiple_of(16));
        (self.next, self.left) = (start.wrapping_add(bytes), self.left.saturating_sub(bytes));
        // SAFETY: the elements lie in the space, are handed out once, and may hold any bits.
        unsafe { std::slice::from_raw_parts_mut(start.cast(), count) }
    }
}

/// A slice that tasks write at once, each in its own places.
pub struct Disjoint<'a, T> {
    start: *mut T,
    length: usize,
    data: PhantomData<&'a mut [T]>,
}

// SAFETY: the elements are reached only through `slice`, whose callers keep apart.
unsafe impl<T: Send> Sync for Disjoint<'_, T> {}

impl<'a, T> Disjoint<'a, T> {
    pub fn new(data: &'a mut [T]) -> Self {
        Self { start: data.as_mut_ptr(), length: data.len(), data: PhantomData }
    }

    /// # Safety
    /// No two slices that are in use at once overlap.
    pub unsafe fn slice(&self, range: Range<usize>) -> &'a mut [T] {
        assert!(range.start <= range.end && range.end <= self.length);
        // SAFETY: the range was just checked.
        unsafe { std::slice::from_raw_parts_mut(self.start.add(range.start), range.len()) }
    }

    /// Some rows of `width` elements.
    ///
    /// # Safety
    /// As for [`Disjoint::slice`].
    pub unsafe fn rows(&self, rows: Range<usize>, width: usize) -> &'a mut [T] {
        // SAFETY: the same contract.
        unsafe { self.slice(rows.start * width..rows.end * width) }
    }
}

type GroupTask<'a, T, const N: usize> = &'a (dyn Fn(usize, Range<usize>, [&mut [T]; N], &mut Scratch) + Sync);

impl Job {
    /// Cuts several slices alike. Each is `groups` of `rows` equal rows, and `task` gets a group's number and at most
    /// `step` of its rows.
    pub fn groups<T: Send, const N: usize>(
        &self,
        data: [&mut [T]; N],
        [groups, rows]: [usize; 2],
        step: usize,
        task: GroupTask<T, N>,
    ) {
        let (total, each) = (groups.saturating_mul(rows), rows.div_ceil(step));
        let data = data.map(|data| (data.len().checked_div(total).unwrap_or(0), Disjoint::new(data)));
        self.run(groups.saturating_mul(each), &|at, scratch| {
            let (group, first) = (at / each, at % each * step);
            let (start, length) = (group * rows + first, step.min(rows - first));
            // SAFETY: each task has its own rows.
            let own = data.each_ref().map(|(width, data)| unsafe { data.rows(start..start + length, *width) });
            task(group, first..first + length, own, scratch);
        });
    }
}

/// A rectangle of a row-major matrix, to be written.
pub struct Block<'a, T> {
    /// Its rows in the whole matrix.
    pub rows: Range<usize>,
    /// Its columns in the whole matrix.
    pub columns: Range<usize>,
    /// The first element, and the rows and columns that may be reached from it.
    start: *mut T,
    shape: [usize; 2],
    stride: usize,
    data: PhantomData<&'a mut [T]>,
}

// SAFETY: a shared block gives up its elements only through `part`, whose callers keep apart.
unsafe impl<T: Send> Sync for Block<'_, T> {}

impl<'a, T> Block<'a, T> {
    /// A whole matrix, whose rows are `stride` apart.
    #[inline]
    pub fn new(data: &'a mut [T], stride: usize, shape: [usize; 2]) -> Self {
        let [rows, columns] = shape;
        let end = rows.saturating_sub(1) as u64 * stride as u64 + columns as u64;
        assert!(shape.contains(&0) || ((rows == 1 || columns <= stride) && end <= data.len() as u64));
        Self { rows: 0..rows, columns: 0..columns, start: data.as_mut_ptr(), shape, stride, data: PhantomData }
    }

    /// The block's elements in a row of the whole matrix.
    #[inline]
    pub fn row(&mut self, row: usize) -> &mut [T] {
        let row = row.wrapping_sub(self.rows.start);
        assert!(row < self.shape[0]);
        // SAFETY: the row lies in the block.
        unsafe { std::slice::from_raw_parts_mut(self.start.add(row * self.stride), self.shape[1]) }
    }

    /// The first element, the distance between rows, and the shape.
    #[inline]
    pub fn raw_parts(&mut self) -> (*mut T, usize, [usize; 2]) {
        (self.start, self.stride, self.shape)
    }

    /// A dense column as a row.
    pub fn into_row(self) -> Self {
        assert!(self.shape[1] == 1 && self.stride == 1);
        Self { rows: 0..1, columns: 0..self.shape[0], shape: [1, self.shape[0]], ..self }
    }

    /// At most `size` of the block, from one of its elements on, counted from its corner.
    #[inline]
    pub fn inner(&mut self, corner: [usize; 2], size: [usize; 2]) -> Block<'_, T> {
        // SAFETY: the borrow keeps every other part away.
        unsafe { self.part(corner, size) }
    }

    /// As [`Block::inner`].
    ///
    /// # Safety
    /// No two parts that are in use at once overlap.
    #[inline]
    pub unsafe fn part(&self, [row, column]: [usize; 2], size: [usize; 2]) -> Block<'_, T> {
        assert!(row < self.shape[0] && column < self.shape[1]);
        let shape = [size[0].min(self.shape[0] - row), size[1].min(self.shape[1] - column)];
        let (top, left) = (self.rows.start + row, self.columns.start + column);
        Block {
            rows: top..top + shape[0],
            columns: left..left + shape[1],
            start: self.start.wrapping_add(row * self.stride + column),
            shape,
            ..*self
        }
    }
}
