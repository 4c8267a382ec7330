//! The standard allocator, which knows nothing of threads in this build, behind a lock while a job runs.

use std::alloc::{GlobalAlloc, Layout, System};
use std::arch::wasm32::{u64x2, v128};
use std::sync::atomic::Ordering::Relaxed;

use super::atomics::Pair;
use super::team;
use crate::tensor::{Buffer, REFUSED};

struct Locked;

#[global_allocator]
static HEAP: Locked = Locked;
static LOCK: Pair = Pair::new();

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

// SAFETY: each call goes to the standard allocator, one at a time.
unsafe impl GlobalAlloc for Locked {
    #[inline(never)]
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller's contract is the standard allocator's.
        persistently(layout.size(), || unsafe { System.alloc(layout) })
    }

    #[inline(never)]
    unsafe fn dealloc(&self, start: *mut u8, layout: Layout) {
        // SAFETY: the caller's contract is the standard allocator's.
        locked(|| unsafe { System.dealloc(start, layout) })
    }

    #[inline(never)]
    unsafe fn realloc(&self, start: *mut u8, layout: Layout, bytes: usize) -> *mut u8 {
        // SAFETY: the caller's contract is the standard allocator's.
        persistently(bytes, || unsafe { System.realloc(start, layout, bytes) })
    }
}
