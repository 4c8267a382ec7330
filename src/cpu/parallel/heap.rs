//! The standard allocator and the region for small objects, which know nothing of threads, behind a lock while a job runs.

use std::alloc::{GlobalAlloc, Layout, System};
use std::arch::wasm32::{u64x2, v128};
use std::sync::atomic::Ordering::Relaxed;

use super::atomics::Pair;
use super::small::Small;
use super::team;
use crate::tensor::{Buffer, REFUSED};

struct Locked;

#[global_allocator]
static HEAP: Locked = Locked;
static LOCK: Pair = Pair::new();
static mut SMALL: Small = Small::EMPTY;

/// # Safety
/// Only inside `locked`, and no longer than one call.
#[inline(always)]
unsafe fn small<'a>() -> &'a mut Small {
    // SAFETY: the lock keeps other threads out.
    unsafe { (&raw mut SMALL).as_mut_unchecked() }
}

/// Frees the lock that a dead thread may hold.
pub(super) fn unlock() {
    LOCK.set(0);
}

/// Overflows the engine's stack now, if the allocator might do so half way through changing its lists, as at the end of
/// a user's runaway recursion.
///
/// A branch that is never taken keeps 48 vectors across a call, so the frame is larger than all of the allocator's
/// together, at no cost in time. An optimised function checks the stack before it builds its frame, so this one calls
/// itself once.
#[inline(never)]
fn require_stack(is_outer: bool) {
    static mut NEVER: (bool, [v128; 48]) = (false, [u64x2(0, 0); 48]);
    macro_rules! keeping {
        ($inner:expr; $start:literal;) => { $inner };
        ($inner:expr; $start:literal; $first:literal $($rest:literal)*) => {{
            let place = &raw mut NEVER.1[$start + $first];
            let kept = place.read_volatile();
            keeping!($inner; $start; $($rest)*);
            place.write_volatile(kept);
        }};
        ($inner:expr; $start:literal) => { keeping!($inner; $start; 0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15) };
    }
    if is_outer {
        require_stack(false);
    }
    // SAFETY: the flag is never set, so the static is only read.
    unsafe {
        if (&raw const NEVER.0).read_volatile() {
            keeping!(keeping!(keeping!(require_stack(true); 0); 16); 32);
        }
    }
}

#[inline(always)]
fn locked<T>(body: impl FnOnce() -> T) -> T {
    require_stack(true);
    let shared = team::is_running();
    while shared && !LOCK.replace(0, 1) {}
    let result = body();
    if shared {
        unlock();
    }
    result
}

/// Tries an allocation that failed again, with the memory that was held back for that.
#[cold]
fn retry(bytes: usize, allocate: &dyn Fn() -> *mut u8) -> *mut u8 {
    // SAFETY: the lock keeps other threads out.
    drop(locked(|| unsafe { Buffer::take_spare() }));
    let start = locked(allocate);
    if start.is_null() {
        REFUSED.store(bytes, Relaxed);
    }
    start
}

#[inline(always)]
fn persistently(bytes: usize, allocate: impl Fn() -> *mut u8) -> *mut u8 {
    let start = locked(&allocate);
    if start.is_null() { retry(bytes, &allocate) } else { start }
}

// SAFETY: calls come one at a time, and each object goes back to the allocator that it came from.
unsafe impl GlobalAlloc for Locked {
    #[inline(never)]
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller's contract is the standard allocator's.
        persistently(layout.size(), || unsafe {
            let start = small().take(layout);
            if start.is_null() { System.alloc(layout) } else { start }
        })
    }

    #[inline(never)]
    unsafe fn dealloc(&self, start: *mut u8, layout: Layout) {
        // SAFETY: the caller's contract is the standard allocator's.
        locked(|| unsafe {
            if small().holds(start) { small().give(start, layout.size()) } else { System.dealloc(start, layout) }
        })
    }

    #[inline(never)]
    unsafe fn realloc(&self, start: *mut u8, layout: Layout, bytes: usize) -> *mut u8 {
        // SAFETY: the caller's contract is the standard allocator's, and a new object does not overlap the old one.
        unsafe {
            if !locked(|| small().holds(start)) {
                return persistently(bytes, || System.realloc(start, layout, bytes));
            }
            let moved = self.alloc(Layout::from_size_align_unchecked(bytes, layout.align()));
            if !moved.is_null() {
                moved.copy_from_nonoverlapping(start, bytes.min(layout.size()));
                self.dealloc(start, layout);
            }
            moved
        }
    }
}
