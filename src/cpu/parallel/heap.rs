//! The standard allocator, which knows nothing of threads in this build, behind a lock while a job runs.

use std::alloc::{GlobalAlloc, Layout, System};

use super::atomics::Pair;
use super::team;

struct Locked;

#[global_allocator]
static HEAP: Locked = Locked;
static LOCK: Pair = Pair::new();

/// Frees the lock that a dead thread may hold.
pub(super) fn unlock() {
    LOCK.set(0);
}

#[inline(always)]
fn locked<T>(body: impl FnOnce() -> T) -> T {
    let shared = team::is_running();
    while shared && !LOCK.replace(0, 1) {}
    let result = body();
    if shared {
        unlock();
    }
    result
}

// SAFETY: each call goes to the standard allocator, one at a time.
unsafe impl GlobalAlloc for Locked {
    #[inline(never)]
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller's contract is the standard allocator's.
        locked(|| unsafe { System.alloc(layout) })
    }

    #[inline(never)]
    unsafe fn dealloc(&self, start: *mut u8, layout: Layout) {
        // SAFETY: the caller's contract is the standard allocator's.
        locked(|| unsafe { System.dealloc(start, layout) })
    }

    #[inline(never)]
    unsafe fn realloc(&self, start: *mut u8, layout: Layout, bytes: usize) -> *mut u8 {
        // SAFETY: the caller's contract is the standard allocator's.
        locked(|| unsafe { System.realloc(start, layout, bytes) })
    }
}
