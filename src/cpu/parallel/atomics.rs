//! Wasm's atomic instructions, which stable Rust cannot emit.
//!
//! Each is an exported function whose body `xtask` replaces with the instruction. The bodies here serve a module that
//! has one thread, and are opaque, so that the compiler moves no access across a call.

use std::cell::UnsafeCell;
use std::hint::black_box;

macro_rules! instructions {
    ($($name:ident($at:ident: $pointer:ty $(, $argument:ident: $type:ty)*) $(-> $result:ty)? $body:block)*) => {$(
        #[unsafe(export_name = concat!("atomic:", stringify!($name)))]
        #[inline(never)]
        unsafe extern "C" fn $name($at: $pointer $(, $argument: $type)*) $(-> $result)? {
            // SAFETY: the pointer is to a `Word` or a `Pair`.
            let $at = unsafe { &mut *black_box($at) };
            $body
        }
    )*};
}

instructions! {
    load32(at: *mut u32) -> u32 { *at }
    store32(at: *mut u32, value: u32) { *at = value }
    add32(at: *mut u32, value: u32) -> u32 { std::mem::replace(at, at.wrapping_add(value)) }
    load64(at: *mut u64) -> u64 { *at }
    store64(at: *mut u64, value: u64) { *at = value }
    exchange64(at: *mut u64, old: u64, new: u64) -> u64 { if *at == old { std::mem::replace(at, new) } else { *at } }
    wait32(at: *mut u32, value: u32, nanos: i64) -> u32 { black_box((*at, value, nanos)).0 }
    notify(at: *mut u32, count: u32) -> u32 { black_box((*at, count)).0 }
}

/// 32 bits that threads share.
#[repr(transparent)]
pub struct Word(UnsafeCell<u32>);

/// 64 bits that threads share, alone in their cache line.
#[repr(align(64))]
pub struct Pair(UnsafeCell<u64>);

// SAFETY: every access is atomic.
unsafe impl Sync for Word {}
// SAFETY: as above.
unsafe impl Sync for Pair {}

impl Word {
    pub const fn new() -> Self {
        Self(UnsafeCell::new(0))
    }

    pub fn get(&self) -> u32 {
        // SAFETY: the pointer comes from a live cell.
        unsafe { load32(self.0.get()) }
    }

    pub fn set(&self, value: u32) {
        // SAFETY: the pointer comes from a live cell.
        unsafe { store32(self.0.get(), value) }
    }

    /// Gives the new value.
    pub fn add(&self, change: i32) -> i32 {
        // SAFETY: the pointer comes from a live cell.
        unsafe { add32(self.0.get(), change as u32) as i32 }.wrapping_add(change)
    }

    /// Sleeps until woken, unless the word has left `value`. Only workers may.
    pub fn sleep_at(&self, value: u32) {
        // SAFETY: the pointer comes from a live cell.
        unsafe { wait32(self.0.get(), value, -1) };
    }

    pub fn wake_all(&self) {
        // SAFETY: the pointer comes from a live cell.
        unsafe { notify(self.0.get(), u32::MAX) };
    }
}

impl Pair {
    pub const fn new() -> Self {
        Self(UnsafeCell::new(0))
    }

    pub fn get(&self) -> u64 {
        // SAFETY: the pointer comes from a live cell.
        unsafe { load64(self.0.get()) }
    }

    pub fn set(&self, value: u64) {
        // SAFETY: the pointer comes from a live cell.
        unsafe { store64(self.0.get(), value) }
    }

    /// Whether the value was `old`, and so is now `new`.
    pub fn replace(&self, old: u64, new: u64) -> bool {
        // SAFETY: the pointer comes from a live cell.
        old == unsafe { exchange64(self.0.get(), old, new) }
    }
}
