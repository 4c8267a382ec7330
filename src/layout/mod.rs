//! Shapes, strides and offsets. Nothing here holds data.

mod views;
pub mod walk;

use smallvec::SmallVec;

use crate::error::{Result, ensure, error};

/// The most dims that a tensor may have.
pub const MAX_RANK: usize = 64;
/// The most elements that a tensor may have, so that every offset fits wasm's signed 32 bits.
pub const MAX_ELEMENTS: usize = i32::MAX as usize;

pub type Shape = SmallVec<[usize; 6]>;
/// In elements. A stride is zero along a broadcast dim and negative along a reversed one.
pub type Strides = SmallVec<[isize; 6]>;

/// Where a tensor's elements lie in its storage.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Layout {
    pub shape: Shape,
    pub strides: Strides,
    pub offset: usize,
}

impl Layout {
    /// Row-major, from offset 0.
    pub fn contiguous(shape: &[usize]) -> Self {
        let mut strides = Strides::from_elem(0, shape.len());
        let mut step = 1isize;
        for (stride, &size) in strides.iter_mut().zip(shape).rev() {
            *stride = step;
            step = step.saturating_mul(size.max(1) as isize);
        }
        Self { shape: shape.into(), strides, offset: 0 }
    }

    pub fn rank(&self) -> usize {
        self.shape.len()
    }

    /// Refuses a layout that reaches outside a storage of `capacity` elements.
    pub fn check_within(&self, capacity: usize) -> Result<()> {
        if checked_numel(&self.shape)? == 0 {
            return Ok(());
        }
        let (first, last) = reach(&self.shape, &self.strides, self.offset);
        ensure!(
            first >= 0 && last < capacity as i64,
            Index,
            "size {:?}, stride {:?} and offset {} reach elements {first} to {last} of a storage that has {capacity}",
            self.shape,
            self.strides,
            self.offset
        );
        Ok(())
    }
}

/// The number of elements of a shape that has passed [`checked_numel`].
///
/// Like the other loops over dims here, it is not inlined: the compiler would vectorise every copy.
#[inline(never)]
pub fn numel(shape: &[usize]) -> usize {
    shape.iter().fold(1, |count: usize, &size| count.wrapping_mul(size))
}

/// The number of elements, or an error past the limits on rank and size.
pub fn checked_numel(shape: &[usize]) -> Result<usize> {
    ensure!(shape.len() <= MAX_RANK, Shape, "{} dims are more than the limit of {MAX_RANK}", shape.len());
    // Empty dims count as 1, so that no partial product of an empty tensor's sizes overflows either.
    let span = shape.iter().fold(1u64, |count, &size| count.saturating_mul(size.max(1) as u64));
    ensure!(span <= MAX_ELEMENTS as u64, OutOfMemory, "shape {shape:?} is past the limit of {MAX_ELEMENTS} elements");
    Ok(numel(shape))
}

/// A shape from sizes that came from a user.
pub fn shape_from(sizes: &[isize]) -> Result<Shape> {
    ensure!(sizes.iter().all(|&size| size >= 0), Shape, "shape {sizes:?} has a negative size");
    Ok(sizes.iter().map(|&size| size as usize).collect())
}

/// The lowest and highest storage index of a layout that has elements.
#[inline(never)]
pub fn reach(shape: &[usize], strides: &[isize], offset: usize) -> (i64, i64) {
    shape.iter().zip(strides).fold((offset as i64, offset as i64), |(first, last), (&size, &stride)| {
        let span = (size as i64 - 1) * stride as i64;
        (first + span.min(0), last + span.max(0))
    })
}

/// Whether the elements lie in row-major order without gaps.
#[inline(never)]
pub fn is_contiguous(shape: &[usize], strides: &[isize]) -> bool {
    let mut expected = 1;
    for (&size, &stride) in shape.iter().zip(strides).rev() {
        if size != 1 && stride != expected {
            return shape.contains(&0);
        }
        expected *= size as isize;
    }
    true
}

/// Whether two indices may name one element. False is certain; true is exact for layouts that views can make.
pub fn may_overlap_itself(shape: &[usize], strides: &[isize]) -> bool {
    let dims = || shape.iter().zip(strides).map(|(&size, stride)| (size, stride.unsigned_abs())).enumerate();
    let is_covered = |(at, (size, stride)): (usize, (usize, usize))| {
        let finer = dims().filter(|&(other, (_, step))| (step, other) < (stride, at));
        size > 1 && stride <= finer.map(|(_, (size, step))| (size - 1) * step).sum()
    };
    !shape.contains(&0) && dims().any(is_covered)
}

/// A dim that may count from the end, as an index. A 0-d tensor accepts 0 and −1, as in PyTorch.
#[inline(never)]
pub fn wrap_dim(dim: isize, rank: usize) -> Result<usize> {
    let count = rank.max(1) as isize;
    ensure!((-count..count).contains(&dim), Index, "dim {dim} is out of range [{}, {}]", -count, count - 1);
    Ok(dim.rem_euclid(count) as usize)
}

/// A set of dims as a bit mask. A repeated dim is an error.
pub fn dim_mask(dims: &[isize], rank: usize) -> Result<u64> {
    dims.iter().try_fold(0, |mask, &dim| {
        let bit = 1 << wrap_dim(dim, rank)?;
        ensure!(mask & bit == 0, Value, "dim {dim} appears twice in {dims:?}");
        Ok(mask | bit)
    })
}

/// Widens `shape` so that `other` broadcasts to it as well.
pub fn broadcast_into(shape: &mut Shape, other: &[usize]) -> Result<()> {
    let clashes = |(&a, &b): (&usize, &usize)| a != b && a != 1 && b != 1;
    if let Some((a, b)) = shape.iter().rev().zip(other.iter().rev()).find(|&pair| clashes(pair)) {
        return Err(error!(Shape, "cannot broadcast {shape:?} with {other:?}: sizes {a} and {b} differ"));
    }
    if other.len() > shape.len() {
        shape.insert_from_slice(0, &other[..other.len() - shape.len()]);
    }
    for (size, &wanted) in shape.iter_mut().rev().zip(other.iter().rev()) {
        if *size == 1 {
            *size = wanted;
        }
    }
    Ok(())
}

/// Whether `shape` broadcasts to `target` without changing it.
#[inline(never)]
pub fn broadcasts_to(shape: &[usize], target: &[usize]) -> bool {
    shape.len() <= target.len() && shape.iter().rev().zip(target.iter().rev()).all(|(&a, &b)| a == b || a == 1)
}
