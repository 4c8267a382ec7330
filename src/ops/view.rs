//! Views. Their rules are in [`crate::layout`].

use super::declare::op;
use super::{Ints, ViewRule};
use crate::error::{Result, ensure};
use crate::layout::{Layout, shape_from};

op! {
    /// The same elements under another shape, of which one size may be -1. An error where that takes a copy.
    Core StrictReshape "view" (input) -> 1 { shape: Ints }
    /// As `view`, but copies where it has to.
    Core Reshape "reshape" (input) -> 1 { shape: Ints }
    /// The dims in another order.
    Core Permute "permute" (input) -> 1 { dims: Ints }
    /// Two dims swapped.
    Core Transpose "transpose" (input) -> 1 { dim0: isize, dim1: isize }
    /// Dims of size 1 repeated. A size of -1 keeps a dim.
    Core Expand "expand" (input) -> 1 { shape: Ints }
    /// Python's `start:end:step` along a dim.
    Core Slice "slice" (input) -> 1 { dim: isize, start: Option<isize>, end: Option<isize>, step: isize }
    /// The slice at one index of a dim.
    Core Select "select" (input) -> 1 { dim: isize, index: isize }
    /// Without those of `dims` that have size 1.
    Core Squeeze "squeeze" (input) -> 1 { dims: Ints }
    /// With a new dim of size 1.
    Core Unsqueeze "unsqueeze" (input) -> 1 { dim: isize }
    /// Sliding windows along a dim.
    Core Unfold "unfold" (input) -> 1 { dim: isize, size: isize, step: isize }
    /// The diagonal of two dims.
    Core Diagonal "diagonal" (input) -> 1 { offset: isize, dim1: isize, dim2: isize }
    /// Any layout that lies inside the storage.
    Core AsStrided "asStrided" (input) -> 1 { size: Ints, stride: Ints, offset: Option<isize> }
}

macro_rules! rules {
    ($($op:ident => $method:ident($($field:ident),*);)*) => {$(
        impl ViewRule for $op {
            fn apply(&self, input: Layout) -> Result<Option<Layout>> {
                input.$method($(self.$field.argument()),*).map(Into::into)
            }
        }
    )*};
}

/// An attribute as the layout's methods take it.
trait Argument<'a, T> {
    fn argument(&'a self) -> T;
}

impl<'a> Argument<'a, &'a [isize]> for Ints {
    fn argument(&'a self) -> &'a [isize] {
        self
    }
}

impl<T: Copy> Argument<'_, T> for T {
    fn argument(&self) -> T {
        *self
    }
}

rules! {
    StrictReshape => reshape(shape);
    Reshape => try_reshape(shape);
    Permute => permute(dims);
    Transpose => transpose(dim0, dim1);
    Expand => expand(shape);
    Slice => slice(dim, start, end, step);
    Select => select(dim, index);
    Squeeze => squeeze(dims);
    Unsqueeze => unsqueeze(dim);
    Unfold => unfold(dim, size, step);
    Diagonal => diagonal(offset, dim1, dim2);
}

/// A layout from numbers that came from a user.
pub(super) fn layout_from(size: &[isize], stride: &[isize], offset: isize) -> Result<Layout> {
    ensure!(size.len() == stride.len(), Shape, "size {size:?} and stride {stride:?} differ in length");
    ensure!(offset >= 0, Value, "offset {offset} is negative");
    Ok(Layout { shape: shape_from(size)?, strides: stride.into(), offset: offset as usize })
}

impl ViewRule for AsStrided {
    fn apply(&self, input: Layout) -> Result<Option<Layout>> {
        layout_from(&self.size, &self.stride, self.offset.unwrap_or(input.offset as isize)).map(Some)
    }
}
