//! Operands as contiguous slices of a compute type. One that is not so already goes through a temporary.

use std::marker::PhantomData;
use std::mem::ManuallyDrop;
use std::ops::{Deref, DerefMut};

use super::copy::{assign, copy_as};
use crate::dtype::{DType, Element};
use crate::error::Result;
use crate::layout::Layout;
use crate::tensor::{Operand, Tensor};

#[derive(Clone, Copy, PartialEq)]
enum Access {
    Read,
    Write,
    Update,
}

/// The part that does not depend on the element type. It is small, as every kernel moves and drops several.
struct Staged<'a> {
    start: *mut u8,
    length: usize,
    /// Freed by `drop`, so that the code for it is not repeated at each early return.
    mirror: ManuallyDrop<Option<Box<Mirror<'a>>>>,
}

/// A temporary, and the layout in which it mirrors an operand.
struct Mirror<'a> {
    copy: Tensor,
    layout: Layout,
    operand: Operand<'a>,
    access: Access,
}

impl<'a> Staged<'a> {
    #[inline(never)]
    fn new(operand: &Operand<'a>, last_dim: Option<usize>, dtype: DType, access: Access) -> Result<Self> {
        let (length, in_order) = (operand.numel(), last_dim.is_none_or(|dim| dim + 1 >= operand.rank()));
        if length == 0 {
            return Ok(Self { start: std::ptr::dangling_mut::<u64>().cast(), length, mirror: ManuallyDrop::new(None) });
        }
        if in_order && operand.dtype() == dtype && operand.is_contiguous() {
            return Ok(Self { start: operand.start(), length, mirror: ManuallyDrop::new(None) });
        }
        let layout = last_dim.map_or_else(|| operand.layout(), |dim| operand.layout().with_dim_last(dim));
        let view = operand.with_layout(&layout)?;
        let copy = if access == Access::Write { Tensor::empty(view.shape(), dtype)? } else { copy_as(&view, dtype)? };
        let (start, mirror) = (copy.operand().start(), Mirror { copy, layout, operand: *operand, access });
        Ok(Self { start, length, mirror: ManuallyDrop::new(Some(Box::new(mirror))) })
    }

    fn start<T>(&self) -> *mut T {
        self.start.cast()
    }
}

impl Drop for Staged<'_> {
    #[inline(never)]
    fn drop(&mut self) {
        if let Some(mirror) = self.mirror.take().filter(|mirror| mirror.access != Access::Read) {
            assign(&mirror.operand.with_layout(&mirror.layout).expect("checked when staged"), &mirror.copy.operand());
        }
    }
}

/// An operand's elements in row-major order; none if it is absent.
pub struct Input<'a, T>(Staged<'a>, PhantomData<T>);

/// Elements that reach the operand when this is dropped. No other operand of the op may overlap it.
pub struct Output<'a, T>(Staged<'a>, PhantomData<T>);

pub fn read<'a, T: Element>(operand: &Operand<'a>) -> Result<Input<'a, T>> {
    Ok(Input(Staged::new(operand, None, T::DTYPE, Access::Read)?, PhantomData))
}

/// As [`read`], with `dim` moved to the end.
pub fn read_rows<'a, T: Element>(operand: &Operand<'a>, dim: usize) -> Result<Input<'a, T>> {
    Ok(Input(Staged::new(operand, Some(dim), T::DTYPE, Access::Read)?, PhantomData))
}

/// Arbitrary elements, to be overwritten.
pub fn write<'a, T: Element>(operand: &Operand<'a>) -> Result<Output<'a, T>> {
    Ok(Output(Staged::new(operand, None, T::DTYPE, Access::Write)?, PhantomData))
}

/// As [`write`], with `dim` moved to the end.
pub fn write_rows<'a, T: Element>(operand: &Operand<'a>, dim: usize) -> Result<Output<'a, T>> {
    Ok(Output(Staged::new(operand, Some(dim), T::DTYPE, Access::Write)?, PhantomData))
}

/// The operand's elements, to be changed.
pub fn update<'a, T: Element>(operand: &Operand<'a>) -> Result<Output<'a, T>> {
    Ok(Output(Staged::new(operand, None, T::DTYPE, Access::Update)?, PhantomData))
}

/// The value of an operand that has one element.
pub fn read_scalar<T: Element>(operand: &Operand) -> Result<T> {
    Ok(read(operand)?[0])
}

/// An operand's elements in row-major order, cast to `T`.
pub fn to_vec<T: Element>(operand: &Operand) -> Result<Vec<T>> {
    Ok(read(operand)?.to_vec())
}

/// The whole storage of an operand of `T`, for kernels that follow its strides themselves.
pub fn storage<'a, T: Element>(operand: &Operand<'a>) -> &'a [T] {
    assert_eq!(operand.dtype(), T::DTYPE);
    if operand.capacity() == 0 {
        return &[];
    }
    // SAFETY: an operand's storage is valid for its capacity.
    unsafe { std::slice::from_raw_parts(operand.base().cast(), operand.capacity()) }
}

impl<T: Element> Deref for Input<'_, T> {
    type Target = [T];
    fn deref(&self) -> &[T] {
        // SAFETY: `Staged` points at that many contiguous elements of `T`, and keeps them alive.
        unsafe { std::slice::from_raw_parts(self.0.start(), self.0.length) }
    }
}

impl<T: Element> Deref for Output<'_, T> {
    type Target = [T];
    fn deref(&self) -> &[T] {
        // SAFETY: as for `Input`.
        unsafe { std::slice::from_raw_parts(self.0.start(), self.0.length) }
    }
}

impl<T: Element> DerefMut for Output<'_, T> {
    fn deref_mut(&mut self) -> &mut [T] {
        // SAFETY: as for `Input`; `cpu::run` sees to it that what is written overlaps nothing else.
        unsafe { std::slice::from_raw_parts_mut(self.0.start(), self.0.length) }
    }
}
