//! A borrowed tensor, as ops and kernels see it.

use crate::dtype::{Category, DType, Element, Priority};
use crate::error::Result;
use crate::layout::{self, Layout};

/// What the caller passed for an input.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    Tensor,
    /// A plain number, held as a 0-d tensor, which has only its category to bring to promotion.
    Number(Category),
    /// An optional input that was left out.
    Absent,
}

impl Role {
    /// In the order in which `pkg-template/runtime/frame.ts` numbers them.
    pub const ALL: [Self; 5] = [
        Self::Tensor,
        Self::Number(Category::Bool),
        Self::Number(Category::Integer),
        Self::Number(Category::Float),
        Self::Absent,
    ];
}

/// A view of memory that someone else owns. Its layout always lies inside its storage.
///
/// Operands alias freely, so they hand out raw pointers; `cpu::dense` turns them into slices.
#[derive(Clone, Copy)]
pub struct Operand<'a> {
    base: *mut u8,
    capacity: usize,
    dtype: DType,
    shape: &'a [usize],
    strides: &'a [isize],
    offset: usize,
    role: Role,
}

impl<'a> Operand<'a> {
    pub const ABSENT: Self = Self {
        base: std::ptr::null_mut(),
        capacity: 0,
        dtype: DType::Bool,
        shape: &[0],
        strides: &[1],
        offset: 0,
        role: Role::Absent,
    };

    /// # Safety
    /// For `'a`, `base` is aligned and valid for `capacity` elements, and the layout lies inside them. An operand that
    /// goes only to shape rules may have any `base`.
    #[inline]
    pub unsafe fn from_raw_parts(
        base: *mut u8,
        capacity: usize,
        dtype: DType,
        shape: &'a [usize],
        strides: &'a [isize],
        offset: usize,
    ) -> Self {
        Self { base, capacity, dtype, shape, strides, offset, role: Role::Tensor }
    }

    /// An operand for shape and dtype rules, which read no element. It has none, so it must never reach a kernel.
    pub fn described(capacity: usize, dtype: DType, layout: &'a Layout, role: Role) -> Self {
        let Layout { shape, strides, offset } = layout;
        Self { capacity, dtype, shape, strides, offset: *offset, ..Self::ABSENT }.with_role(role)
    }

    #[inline]
    pub(crate) fn with_role(self, role: Role) -> Self {
        if role == Role::Absent { Self::ABSENT } else { Self { role, ..self } }
    }

    /// A 0-d tensor over one value.
    pub fn scalar<T: Element>(value: &'a mut T) -> Self {
        // SAFETY: a 0-d layout has the one element that the borrow keeps alive.
        unsafe { Self::from_raw_parts(std::ptr::from_mut(value).cast(), 1, T::DTYPE, &[], &[], 0) }
    }

    /// Marks a 0-d operand as a plain number.
    #[inline]
    pub fn into_number(self, category: Category) -> Self {
        Self { role: Role::Number(category), ..self }
    }

    /// The same storage under another layout.
    pub fn with_layout<'b>(&self, layout: &'b Layout) -> Result<Operand<'b>>
    where
        'a: 'b,
    {
        layout.check_within(self.capacity)?;
        Ok(Operand { shape: &layout.shape, strides: &layout.strides, offset: layout.offset, ..*self })
    }

    /// The same bits as another dtype of the same size.
    pub fn reinterpreted(self, dtype: DType) -> Self {
        assert_eq!(dtype.bits(), self.dtype.bits());
        Self { dtype, ..self }
    }

    pub fn if_present(&self) -> Option<&Self> {
        (self.role != Role::Absent).then_some(self)
    }

    /// The start of the storage.
    pub fn base(&self) -> *mut u8 {
        self.base
    }

    /// The first element, for a dtype that is not packed.
    pub fn start(&self) -> *mut u8 {
        self.base.wrapping_add(self.offset * self.dtype.width())
    }

    pub fn dtype(&self) -> DType {
        self.dtype
    }

    pub fn shape(&self) -> &'a [usize] {
        self.shape
    }

    pub fn strides(&self) -> &'a [isize] {
        self.strides
    }

    pub fn offset(&self) -> usize {
        self.offset
    }

    pub fn capacity(&self) -> usize {
        self.capacity
    }

    pub fn role(&self) -> Role {
        self.role
    }

    pub fn rank(&self) -> usize {
        self.shape.len()
    }

    pub fn numel(&self) -> usize {
        layout::numel(self.shape)
    }

    /// The size of a valid dim; 1 for a 0-d tensor.
    pub fn size(&self, dim: usize) -> usize {
        self.shape.get(dim).copied().unwrap_or(1)
    }

    pub fn is_contiguous(&self) -> bool {
        layout::is_contiguous(self.shape, self.strides)
    }

    pub fn layout(&self) -> Layout {
        Layout { shape: self.shape.into(), strides: self.strides.into(), offset: self.offset }
    }

    /// What this operand brings to type promotion.
    pub fn promotion(&self) -> (DType, Priority) {
        match self.role {
            Role::Number(category) => (category.default_dtype(), Priority::Number),
            _ if self.shape.is_empty() => (self.dtype, Priority::ZeroDim),
            _ => (self.dtype, Priority::Dimensioned),
        }
    }

    /// Whether the two may have bytes in common.
    pub fn may_overlap(&self, other: &Operand) -> bool {
        if self.dtype.is_quantized() || other.dtype.is_quantized() {
            return self.base == other.base;
        }
        let bits = |operand: &Operand| {
            let (first, last) = layout::reach(operand.shape, operand.strides, operand.offset);
            let at = |index: i64| operand.base as usize as i128 * 8 + (index * operand.dtype.bits() as i64) as i128;
            at(first)..at(last + 1)
        };
        let (ours, theirs) = (bits(self), bits(other));
        self.numel() > 0 && other.numel() > 0 && ours.start < theirs.end && theirs.start < ours.end
    }

    /// Whether each index names the same memory in both.
    pub fn is_same_view(&self, other: &Operand) -> bool {
        (self.base, self.offset, self.dtype, self.shape, self.strides)
            == (other.base, other.offset, other.dtype, other.shape, other.strides)
    }
}
