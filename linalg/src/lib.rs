//! The kernels behind `margay/linalg`, as a wasm module with a memory of its own and no imports.
//!
//! JavaScript reserves a slot for each operand, copies the inputs in, calls a kernel and copies the results out:
//! see `pkg-template/linalg/module.ts`. It has checked every shape. Operands are row-major, and a complex element is
//! two floats. A kernel's doc comment lists its slots.
#![cfg(target_arch = "wasm32")]

mod exponential;
mod factor;
mod fourier;
mod householder;
mod matrix;
mod schur;
mod special;
mod spectral;

use std::cell::RefCell;

use bytemuck::Pod;
use faer::{c32, c64};

const SLOTS: usize = 4;

/// An operand's bytes. The words keep them aligned, and stay allocated for the next call.
#[derive(Default)]
struct Slot {
    words: Vec<u64>,
    bytes: usize,
}

impl Slot {
    fn elements<T: Pod>(&mut self) -> &mut [T] {
        bytemuck::cast_slice_mut(&mut bytemuck::cast_slice_mut::<u64, u8>(&mut self.words)[..self.bytes])
    }

    /// Entry number `at` of a batch whose entries have `size` elements.
    fn entry<T: Pod>(&mut self, at: usize, size: usize) -> &mut [T] {
        &mut self.elements()[at * size..][..size]
    }
}

type Slots = [Slot; SLOTS];

thread_local!(static OPERANDS: RefCell<Slots> = RefCell::default());

/// Why a kernel gave up on an entry of the batch. `module.ts` has the same numbers.
#[derive(Clone, Copy)]
enum Failure {
    NotFinite = 1,
    NoConvergence = 2,
    DegreeTooHigh = 3,
}

type Outcome = Result<(), Failure>;

/// Makes a slot hold `bytes`, and gives their address; null if there is no room.
// SAFETY: no other symbol in the module has this name. The same goes for each export below.
#[unsafe(no_mangle)]
pub extern "C" fn reserve(slot: usize, bytes: usize) -> *mut u64 {
    OPERANDS.with_borrow_mut(|slots| {
        let (slot, words) = (&mut slots[slot], bytes.div_ceil(8));
        if slot.words.len() < words {
            slot.words = Vec::new();
            if slot.words.try_reserve_exact(words).is_err() {
                return std::ptr::null_mut();
            }
            slot.words.resize(words, 0);
        }
        slot.bytes = bytes;
        slot.words.as_mut_ptr()
    })
}

/// Runs a kernel on each entry. Returns 0, or four times the number of the entry that failed, plus the failure.
fn for_each_entry(count: usize, kernel: &mut dyn FnMut(&mut Slots, usize) -> Outcome) -> f64 {
    OPERANDS.with_borrow_mut(|slots| {
        let failed = (0..count).find_map(|at| Some((at, kernel(slots, at).err()?)));
        failed.map_or(0.0, |(at, failure)| 4.0 * at as f64 + f64::from(failure as u8))
    })
}

/// Exports each kernel as `name(element, count, arguments...)`, where `element` picks one of the listed types.
macro_rules! export {
    (@call $module:ident $name:ident $type:ty, $slots:ident $at:ident ($($argument:ident: $kind:ty),*)) => {
        $module::$name::<$type>($slots, $at, $($argument),*)
    };
    (@signature $name:ident $element:ident ($($argument:ident: $kind:ty),*) $kernel:expr) => {
        #[unsafe(no_mangle)]
        pub extern "C" fn $name($element: u32, count: usize, $($argument: $kind),*) -> f64 {
            for_each_entry(count, &mut $kernel)
        }
    };
    ($($module:ident::$name:ident $arguments:tt for $($id:literal $type:ty),+;)*) => {$(
        export!(@signature $name element $arguments |slots, at| match element {
            $($id => export!(@call $module $name $type, slots at $arguments),)+
            _ => unreachable!(),
        });
    )*};
}

// The iterative routines are large, so they exist in double precision alone.
export! {
    factor::lu(rows: usize, columns: usize) for 0 f32, 1 f64, 2 c32, 3 c64;
    factor::lu_solve(size: usize, columns: usize, adjoint: bool) for 0 f32, 1 f64, 2 c32, 3 c64;
    factor::permutation(pivots: usize, rows: usize) for 0 i32;
    factor::triangular_solve(size: usize, columns: usize, upper: bool, unit: bool) for 0 f32, 1 f64, 2 c32, 3 c64;
    factor::cholesky(size: usize) for 0 f32, 1 f64, 2 c32, 3 c64;
    householder::reflect(rows: usize, columns: usize) for 0 f32, 1 f64, 2 c32, 3 c64;
    householder::accumulate(rows: usize, columns: usize, reflectors: usize, wanted: usize)
        for 0 f32, 1 f64, 2 c32, 3 c64;
    exponential::exponential(size: usize) for 1 f64, 3 c64;
    spectral::svd(rows: usize, columns: usize, left: usize, right: usize) for 1 f64, 3 c64;
    spectral::eigh(size: usize, vectors: bool) for 1 f64, 3 c64;
    schur::eig(size: usize, vectors: bool) for 1 f64, 3 c64;
    fourier::fft(length: usize, inverse: bool, scale: f64) for 0 f32, 1 f64;
    fourier::rfft(length: usize, terms: usize, scale: f64) for 0 f32, 1 f64;
    fourier::irfft(length: usize, scale: f64) for 0 f32, 1 f64;
    special::special(function: u32) for 0 f32, 1 f64;
}
