//! The allocator: aligned bytes, with failure as an error.

use std::alloc::{self, Layout};
use std::ptr::{self, NonNull};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicPtr, AtomicUsize};

use crate::dtype::Element;
use crate::error::{Result, error};

/// One SIMD vector, which also suits every dtype.
const ALIGNMENT: usize = 16;

/// A `Vec` or an error's text traps if it finds no room. So a buffer is granted only while this much more is held back,
/// which the allocator takes when memory is full.
const SPARE_BYTES: usize = 1 << 20;
static SPARE: AtomicPtr<u8> = AtomicPtr::new(ptr::null_mut());
/// The size that the allocator last refused, unless that was an error already. It tells such a trap from a bug.
pub static REFUSED: AtomicUsize = AtomicUsize::new(0);

/// An owned block of memory with arbitrary contents.
pub struct Buffer {
    start: NonNull<u8>,
    bytes: usize,
}

fn layout_of(bytes: usize) -> Option<Layout> {
    Layout::from_size_align(bytes.max(1), ALIGNMENT).ok()
}

impl Buffer {
    pub fn new(bytes: u64) -> Result<Self> {
        let size = usize::try_from(bytes).ok().filter(|&size| layout_of(size).is_some());
        let size =
            size.ok_or_else(|| error!(OutOfMemory, "cannot allocate {bytes} bytes: the limit is 2 GiB a tensor"))?;
        // First, or the buffer might take a part of the only gap that is large enough.
        Self::hold_spare();
        Self::allocate(size).filter(|_| Self::hold_spare()).ok_or_else(|| {
            REFUSED.store(0, Relaxed);
            error!(OutOfMemory, "cannot allocate {bytes} bytes: memory is full")
        })
    }

    fn allocate(bytes: usize) -> Option<Self> {
        let layout = layout_of(bytes)?;
        // SAFETY: the size is not zero. Wasm memory always holds defined bytes, so there it needs no clearing.
        let start =
            unsafe { if cfg!(target_arch = "wasm32") { alloc::alloc(layout) } else { alloc::alloc_zeroed(layout) } };
        Some(Self { start: NonNull::new(start)?, bytes })
    }

    fn hold_spare() -> bool {
        !SPARE.load(Relaxed).is_null()
            || Self::allocate(SPARE_BYTES).map(|spare| SPARE.store(spare.into_raw().as_ptr(), Relaxed)).is_some()
    }

    /// The memory that was held back, if it still is.
    ///
    /// # Safety
    /// No other thread calls this meanwhile.
    pub unsafe fn take_spare() -> Option<Self> {
        NonNull::new(SPARE.swap(ptr::null_mut(), Relaxed)).map(|start| Self { start, bytes: SPARE_BYTES })
    }

    /// Room for `count` elements.
    pub fn of<T: Element>(count: usize) -> Result<Self> {
        Self::new(T::DTYPE.bytes_for(count))
    }

    pub fn as_ptr(&self) -> *mut u8 {
        self.start.as_ptr()
    }

    pub fn as_mut_slice<T: Element>(&mut self) -> &mut [T] {
        // SAFETY: the block is aligned for every element, and any bytes are a valid element.
        unsafe { std::slice::from_raw_parts_mut(self.as_ptr().cast(), self.bytes / size_of::<T>()) }
    }

    /// Gives up ownership, for [`Buffer::from_raw`] to take back.
    pub fn into_raw(self) -> NonNull<u8> {
        std::mem::ManuallyDrop::new(self).start
    }

    /// # Safety
    /// `start` came from [`Buffer::into_raw`] on a buffer of `bytes`, and has not been taken back yet.
    pub unsafe fn from_raw(start: NonNull<u8>, bytes: usize) -> Self {
        Self { start, bytes }
    }
}

impl Drop for Buffer {
    fn drop(&mut self) {
        if let Some(layout) = layout_of(self.bytes) {
            // SAFETY: `new` allocated the block with this layout.
            unsafe { alloc::dealloc(self.as_ptr(), layout) }
        }
    }
}
