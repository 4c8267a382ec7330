//! The layouts of views: other ways to look at the same storage.

use super::{Layout, Shape, Strides, checked_numel, dim_mask, numel, wrap_dim};
use crate::error::{Result, ensure, error};

/// `sizes` with its one −1, if any, worked out so that the shape has `count` elements.
fn infer_shape(sizes: &[isize], from: &[usize]) -> Result<Shape> {
    let count = numel(from);
    let unknown = sizes.iter().filter(|&&size| size == -1).count();
    ensure!(
        unknown <= 1 && sizes.iter().all(|&size| size >= -1),
        Shape,
        "shape {sizes:?} may have one -1 and no other negative size"
    );
    let known = sizes.iter().fold(1u64, |product, size| product.saturating_mul(size.unsigned_abs() as u64));
    let fits = if unknown == 1 { known > 0 && (count as u64).is_multiple_of(known) } else { known == count as u64 };
    ensure!(fits, Shape, "cannot arrange the {count} elements of {from:?} as {sizes:?}");
    let shape: Shape =
        sizes.iter().map(|&size| if size < 0 { (count as u64 / known) as usize } else { size as usize }).collect();
    checked_numel(&shape)?;
    Ok(shape)
}

impl Layout {
    /// The same elements in row-major order under another shape, or `None` if that takes a copy.
    pub fn try_reshape(&self, sizes: &[isize]) -> Result<Option<Self>> {
        let mut view = Self { offset: self.offset, ..Self::contiguous(&infer_shape(sizes, &self.shape)?) };
        if numel(&self.shape) <= 1 {
            return Ok(Some(view));
        }
        // Each new dim takes its elements from a run of old dims that steps evenly.
        let mut old = self.shape.iter().zip(&self.strides).rev().filter(|&(&size, _)| size != 1);
        let (mut left, mut step) = (1, 1);
        for (stride, &size) in view.strides.iter_mut().zip(&view.shape).rev() {
            while left % size != 0 {
                let Some((&old_size, &old_stride)) = old.next() else { return Ok(None) };
                if left == 1 {
                    step = old_stride;
                } else if old_stride != step.wrapping_mul(left as isize) {
                    return Ok(None);
                }
                left *= old_size;
            }
            *stride = step;
            (left, step) = (left / size, step.wrapping_mul(size as isize));
        }
        Ok(Some(view))
    }

    pub fn reshape(&self, sizes: &[isize]) -> Result<Self> {
        self.try_reshape(sizes)?.ok_or_else(|| {
            error!(
                Shape,
                "cannot view {:?} with strides {:?} as {sizes:?} without a copy; use reshape", self.shape, self.strides
            )
        })
    }

    pub fn permute(&self, dims: &[isize]) -> Result<Self> {
        let rank = self.rank();
        ensure!(dims.len() == rank, Shape, "{dims:?} is not an order for the {rank} dims of {:?}", self.shape);
        dim_mask(dims, rank)?;
        let mut view = self.clone();
        for (to, &dim) in dims.iter().enumerate() {
            let from = wrap_dim(dim, rank)?;
            (view.shape[to], view.strides[to]) = (self.shape[from], self.strides[from]);
        }
        Ok(view)
    }

    pub fn transpose(mut self, dim0: isize, dim1: isize) -> Result<Self> {
        let (a, b) = (wrap_dim(dim0, self.rank())?, wrap_dim(dim1, self.rank())?);
        if a != b {
            self.shape.swap(a, b);
            self.strides.swap(a, b);
        }
        Ok(self)
    }

    /// Moves a valid dim to the end. A 0-d layout becomes one element long.
    pub fn with_dim_last(mut self, dim: usize) -> Self {
        let (size, stride) = if self.rank() == 0 { (1, 1) } else { self.remove_dim(dim) };
        self.insert_dim(self.rank(), size, stride);
        self
    }

    /// Repeats dims of size 1, and adds leading ones. A size of −1 keeps a dim as it is.
    pub fn expand(&self, sizes: &[isize]) -> Result<Self> {
        let refuse = || error!(Shape, "cannot expand {:?} to {sizes:?}", self.shape);
        let added = sizes.len().checked_sub(self.rank()).ok_or_else(refuse)?;
        let mut view = Self { shape: Shape::new(), strides: Strides::new(), offset: self.offset };
        for (at, &size) in sizes.iter().enumerate() {
            let (size, stride) = match at.checked_sub(added).map(|dim| (self.shape[dim], self.strides[dim])) {
                Some((old, stride)) if size == -1 || size == old as isize => (old, stride),
                None | Some((1, _)) if size >= 0 => (size as usize, 0),
                _ => return Err(refuse()),
            };
            view.insert_dim(at, size, stride);
        }
        Ok(view)
    }

    /// Python's `start:end:step` along a dim: bounds count from the end if negative, and are clamped.
    pub fn slice(mut self, dim: isize, start: Option<isize>, end: Option<isize>, step: isize) -> Result<Self> {
        let dim = self.existing_dim(dim)?;
        ensure!(step != 0, Value, "a slice's step cannot be zero");
        let size = self.shape[dim] as isize;
        let (low, high) = if step > 0 { (0, size) } else { (-1, size - 1) };
        let place = |bound: isize| if bound < 0 { bound + size } else { bound }.clamp(low, high);
        let start = start.map_or(if step > 0 { low } else { high }, place);
        let end = end.map_or(if step > 0 { high } else { low }, place);
        let length = (((end - start) * step.signum()).max(0) as usize).div_ceil(step.unsigned_abs());
        if length > 0 {
            self.advance(dim, start);
        }
        self.shape[dim] = length;
        self.strides[dim] = self.strides[dim].wrapping_mul(if length > 1 { step } else { 1 });
        Ok(self)
    }

    /// The slice at one index of a dim, without that dim.
    pub fn select(mut self, dim: isize, index: isize) -> Result<Self> {
        let dim = self.existing_dim(dim)?;
        let size = self.shape[dim] as isize;
        ensure!(
            (-size..size).contains(&index),
            Index,
            "index {index} is out of range for dim {dim} of {:?}",
            self.shape
        );
        self.advance(dim, index.rem_euclid(size));
        self.remove_dim(dim);
        Ok(self)
    }

    /// Drops those of `dims` that have size 1.
    pub fn squeeze(mut self, dims: &[isize]) -> Result<Self> {
        let mask = dim_mask(dims, self.rank())?;
        for dim in (0..self.rank()).rev() {
            if (mask >> dim) & 1 == 1 && self.shape[dim] == 1 {
                self.remove_dim(dim);
            }
        }
        Ok(self)
    }

    pub fn unsqueeze(mut self, dim: isize) -> Result<Self> {
        let dim = wrap_dim(dim, self.rank() + 1)?;
        let stride = self.strides.get(dim).map_or(1, |stride| stride.wrapping_mul(self.shape[dim] as isize));
        self.insert_dim(dim, 1, stride);
        Ok(self)
    }

    /// Windows of `size` elements, `step` apart along a dim; the window becomes the last dim.
    pub fn unfold(mut self, dim: isize, size: isize, step: isize) -> Result<Self> {
        let dim = wrap_dim(dim, self.rank())?;
        let (length, stride) = self.shape.get(dim).map_or((1, 1), |&length| (length, self.strides[dim]));
        ensure!(step > 0, Value, "step must be positive, not {step}");
        ensure!(
            (0..=length as isize).contains(&size),
            Shape,
            "a window of {size} does not fit dim {dim} of {:?}",
            self.shape
        );
        if self.rank() > 0 {
            self.shape[dim] = (length - size as usize) / step as usize + 1;
            self.strides[dim] = stride.wrapping_mul(step);
        }
        self.insert_dim(self.rank(), size as usize, stride);
        Ok(self)
    }

    /// The diagonal of two dims, `offset` above the main one, as the last dim.
    pub fn diagonal(mut self, offset: isize, dim1: isize, dim2: isize) -> Result<Self> {
        let (rows, columns) = (self.existing_dim(dim1)?, self.existing_dim(dim2)?);
        ensure!(rows != columns, Value, "dims {dim1} and {dim2} of {:?} are the same dim", self.shape);
        let (shifted, other) = if offset >= 0 { (columns, rows) } else { (rows, columns) };
        let length = self.shape[shifted].saturating_sub(offset.unsigned_abs()).min(self.shape[other]);
        if length > 0 {
            self.advance(shifted, offset.abs());
        }
        let stride = self.remove_dim(rows.max(columns)).1.wrapping_add(self.remove_dim(rows.min(columns)).1);
        self.insert_dim(self.rank(), length, stride);
        Ok(self)
    }

    fn existing_dim(&self, dim: isize) -> Result<usize> {
        ensure!(self.rank() > 0, Index, "a 0-d tensor has no dim {dim}");
        wrap_dim(dim, self.rank())
    }

    fn advance(&mut self, dim: usize, steps: isize) {
        if numel(&self.shape) > 0 {
            self.offset = self.offset.wrapping_add_signed(self.strides[dim] * steps);
        }
    }

    fn remove_dim(&mut self, dim: usize) -> (usize, isize) {
        (self.shape.remove(dim), self.strides.remove(dim))
    }

    fn insert_dim(&mut self, dim: usize, size: usize, stride: isize) {
        self.shape.insert(dim, size);
        self.strides.insert(dim, stride);
    }
}
