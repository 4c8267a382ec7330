//! A tensor as a dispatch sees it: a layout over a buffer that is named only by its position in a call.

use margay::dtype::DType;
use margay::error::Result;
use margay::layout::{Layout, is_contiguous, numel, reach};
use margay::tensor::{Operand, Role};

/// Where a view's elements are.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Location {
    /// One of the caller's buffers. Views of one buffer have the same number.
    Buffer(usize),
    /// A buffer of the queue's, whose contents last for one op.
    Scratch(usize),
    /// One of the caller's single values, which travels with the uniforms.
    Immediate(usize),
    /// Where kernels report a bad index or a division by zero.
    Status,
}

#[derive(Debug)]
pub struct View {
    pub location: Location,
    pub dtype: DType,
    pub layout: Layout,
    /// The elements in the storage. The buffer goes on to a multiple of 16 bytes.
    pub capacity: usize,
    pub role: Role,
}

// Lowering is cached, so it is compiled for size.
impl Clone for View {
    #[inline(never)]
    fn clone(&self) -> Self {
        Self { layout: self.layout.clone(), ..*self }
    }
}

impl View {
    /// A row-major view of a whole storage.
    pub fn whole(location: Location, shape: &[usize], dtype: DType) -> Self {
        Self { location, dtype, layout: Layout::contiguous(shape), capacity: numel(shape), role: Role::Tensor }
    }

    /// An operand for shape and dtype rules. It has no elements to read.
    pub(crate) fn operand(&self) -> Operand<'_> {
        Operand::described(self.capacity, self.dtype, &self.layout, self.role)
    }

    pub fn with(&self, layout: Layout) -> Self {
        Self { layout, ..*self }
    }

    /// With two dims swapped.
    #[inline(never)]
    pub fn transposed(&self, first: isize, second: isize) -> Result<Self> {
        Ok(self.with(self.layout.clone().transpose(first, second)?))
    }

    /// With a dim of size 1 inserted.
    #[inline(never)]
    pub fn unsqueezed(&self, dim: isize) -> Result<Self> {
        Ok(self.with(self.layout.clone().unsqueeze(dim)?))
    }

    /// The same bits as an integer, for kernels that only move elements.
    pub fn raw(&self) -> Self {
        if self.dtype.is_quantized() {
            return self.block_bits();
        }
        let dtype = match self.dtype.bits() {
            _ if matches!(self.location, Location::Immediate(_)) => self.dtype,
            8 => DType::U8,
            16 => DType::U16,
            32 => DType::I32,
            _ => self.dtype,
        };
        Self { dtype, ..self.clone() }
    }

    pub fn is_present(&self) -> bool {
        self.role != Role::Absent
    }

    #[inline(never)]
    pub fn shape(&self) -> &[usize] {
        &self.layout.shape
    }

    #[inline(never)]
    pub fn rank(&self) -> usize {
        self.layout.rank()
    }

    #[inline(never)]
    pub fn numel(&self) -> usize {
        numel(self.shape())
    }

    /// The size of a valid dim; 1 for a 0-d tensor.
    #[inline(never)]
    pub fn size(&self, dim: usize) -> usize {
        self.shape().get(dim).copied().unwrap_or(1)
    }

    /// The stride of a valid dim; 0 for a 0-d tensor.
    #[inline(never)]
    pub fn stride(&self, dim: usize) -> isize {
        self.layout.strides.get(dim).copied().unwrap_or(0)
    }

    pub fn is_contiguous(&self) -> bool {
        is_contiguous(self.shape(), &self.layout.strides)
    }

    /// Whether the two may have elements in common.
    pub fn may_overlap(&self, other: &Self) -> bool {
        let [ours, theirs] = [self, other].map(|view| reach(view.shape(), &view.layout.strides, view.layout.offset));
        self.location == other.location && (self.dtype != other.dtype || (ours.0 <= theirs.1 && theirs.0 <= ours.1))
    }
}
