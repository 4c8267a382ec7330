//! A region of its own for Rust's small objects.
//!
//! A compiled graph is hundreds of them, and lives long. Strewn among the tensors, they would cut the free memory into
//! pieces too small for one, and the heap would grow for as long as new shapes come.

use std::alloc::{GlobalAlloc, Layout, System};
use std::ptr::null_mut;

/// Holds a full cache of graphs. When it has no room, objects go among the tensors after all.
const REGION_BYTES: usize = 12 << 20;
const LARGEST: usize = 8192;
/// Sizes are multiples of this. The elements of tensors ask for more alignment, and so stay out.
const STEP: usize = 8;

pub(super) struct Small {
    start: *mut u8,
    /// The bytes that have been handed out at least once.
    top: usize,
    /// For each size, a list of freed objects, linked through their first words.
    freed: [*mut u8; LARGEST / STEP + 1],
}

impl Small {
    pub(super) const EMPTY: Self = Self { start: null_mut(), top: 0, freed: [null_mut(); LARGEST / STEP + 1] };

    pub(super) fn holds(&self, object: *mut u8) -> bool {
        object.addr().wrapping_sub(self.start.addr()) < self.top
    }

    /// Null for a layout that is not small, or that finds no room.
    pub(super) fn take(&mut self, layout: Layout) -> *mut u8 {
        if layout.size() > LARGEST || layout.align() > STEP {
            return null_mut();
        }
        let class = layout.size().div_ceil(STEP);
        let mut object = self.freed[class];
        // SAFETY: `give` wrote a link into each listed object, and `top` stays within the region.
        unsafe {
            if self.start.is_null() {
                self.start = System.alloc(Layout::from_size_align_unchecked(REGION_BYTES, STEP));
            }
            if !object.is_null() {
                self.freed[class] = object.cast::<*mut u8>().read();
            } else if !self.start.is_null() && self.top + class * STEP <= REGION_BYTES {
                object = self.start.add(self.top);
                self.top += class * STEP;
            }
        }
        object
    }

    /// # Safety
    /// `object` came from `take` with this size, and is not used again.
    pub(super) unsafe fn give(&mut self, object: *mut u8, bytes: usize) {
        let list = &mut self.freed[bytes.div_ceil(STEP)];
        // SAFETY: an object is aligned for a pointer, and has room for one.
        unsafe { object.cast::<*mut u8>().write(*list) };
        *list = object;
    }
}
