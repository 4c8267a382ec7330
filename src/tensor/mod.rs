//! Tensors: a storage, a layout and a dtype.
//!
//! [`Tensor`] owns its storage. [`Operand`] borrows one, from a `Tensor` or from JavaScript, and is what ops see.

mod buffer;
mod operand;

use std::rc::Rc;

pub use buffer::{Buffer, REFUSED};
pub use operand::{Operand, Role};

use crate::dtype::{DType, Element};
use crate::error::{Result, ensure};
use crate::layout::{Layout, checked_numel};

/// Cloning a tensor shares its storage, and writes through one clone are seen by all.
#[derive(Clone)]
pub struct Tensor {
    storage: Rc<Buffer>,
    /// The storage's length in elements.
    capacity: usize,
    layout: Layout,
    dtype: DType,
}

impl Tensor {
    /// A contiguous tensor whose elements are arbitrary.
    pub fn empty(shape: &[usize], dtype: DType) -> Result<Self> {
        let capacity = checked_numel(shape)?;
        let storage = Rc::new(Buffer::new(dtype.bytes_for(capacity))?);
        Ok(Self { storage, capacity, layout: Layout::contiguous(shape), dtype })
    }

    pub fn from_slice<T: Element>(data: &[T], shape: &[usize]) -> Result<Self> {
        ensure!(checked_numel(shape)? == data.len(), Shape, "{} elements do not fill shape {shape:?}", data.len());
        let mut tensor = Self::empty(shape, T::DTYPE)?;
        tensor.storage_mut().copy_from_slice(data);
        Ok(tensor)
    }

    /// The same storage under another layout.
    pub fn view(&self, layout: Layout) -> Result<Self> {
        layout.check_within(self.capacity)?;
        Ok(Self { layout, storage: self.storage.clone(), ..*self })
    }

    pub fn layout(&self) -> &Layout {
        &self.layout
    }

    pub fn dtype(&self) -> DType {
        self.dtype
    }

    /// The whole storage of a tensor that shares it with no other.
    pub fn storage_mut<T: Element>(&mut self) -> &mut [T] {
        Rc::get_mut(&mut self.storage).expect("the storage is shared").as_mut_slice()
    }

    pub fn operand(&self) -> Operand<'_> {
        let Layout { shape, strides, offset } = &self.layout;
        // SAFETY: the layout was checked against the storage, which the borrow keeps alive.
        unsafe { Operand::from_raw_parts(self.storage.as_ptr(), self.capacity, self.dtype, shape, strides, *offset) }
    }
}
