//! Operands as contiguous slices of a compute type. One that is not so already goes through a temporary.

use std::marker::PhantomData;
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

/// The part that does not depend on the element type.
struct Staged<'a> {
    start: *mut u8,
    length: usize,
    operand: Operand<'a>,
    access: Access,
    /// The temporary, and the layout in which it mirrors the operand.
    mirror: Option<(Tensor, Layout)>,
}

impl<'a> Staged<'a> {
    fn new(operand: &Operand<'a>, last_dim: Option<usize>, dtype: DType, access: Access) -> Result<Self> {
        let mut staged =
            Self { start: operand.start(), length: operand.numel(), operand: *operand, access, mirror: None };
        let in_order = last_dim.is_none_or(|dim| dim + 1 >= operand.rank());
        if staged.length == 0 || (in_order && operand.dtype() == dtype && operand.is_contiguous()) {
            return Ok(staged);
        }
        let layout = last_dim.map_or_else(|| operand.layout(), |dim| operand.layout().with_dim_last(dim));
        let view = operand.with_layout(&layout)?;
        let copy = if access == Access::Write { Tensor::empty(view.shape(), dtype)? } else { copy_as(&view, dtype)? };
        staged.start = copy.operand().start();
        staged.mirror = Some((copy, layout));
        Ok(staged)
    }

    fn start<T>(&self) -> *mut T {
        if self.length == 0 { std::ptr::dangling_mut() } else { self.start.cast() }
    }
}

impl Drop for Staged<'_> {
    fn drop(&mut self) {
        if let Some((copy, layout)) = self.mirror.as_ref().filter(|_| self.access != Access::Read) {
            assign(&self.operand.with_layout(layout).expect("checked when staged"), &copy.operand());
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
