//! The float32 tile for an engine that joins pairs of vectors into 256-bit ones, as V8 can.
//!
//! Six rows by four vectors then take twelve of its sixteen registers. Anywhere else they spill, so the host turns this
//! tile on only after it has timed it. Each sum has the same terms in the same order as in the other tiles.
//!
//! The switch also chooses the wide kernels of attention and of quantised products. Each has a `heat`, during which the
//! host has V8 widen it, and a case in `pkg-template/runtime/wide/trial.ts`.

use std::array::from_fn;
use std::hint::black_box;
use std::mem::MaybeUninit;
use std::sync::atomic::{AtomicBool, Ordering};

use super::spread;
use super::tiles::Column;
use crate::cpu::simd::{F32x4, Vector};

const ROWS: usize = 6;
pub const VECTORS: usize = 4;

/// The rounds of a kernel's inner loop after which V8 is sure to have optimised it.
pub const HOT: usize = 64 * 1024;

static IS_ON: AtomicBool = AtomicBool::new(false);

/// No product may be running.
#[cfg(target_arch = "wasm32")]
pub fn set(is_on: bool) {
    IS_ON.store(is_on, Ordering::Relaxed);
}

#[inline]
pub fn serves<V: Vector>() -> bool {
    V::LANES == 4 && IS_ON.load(Ordering::Relaxed)
}

/// V8 starts from plain stores to neighbouring addresses and widens what leads to them, so the sums go to a buffer.
///
/// # Safety
/// The rows and the column's B have its depth, which is not zero, and `target` has room for the tile.
#[inline(never)]
unsafe fn tile<V: Vector>(column: &Column<V::Lane>, rows: &[*const V::Lane; ROWS], mut target: *mut V) {
    let (mut sums, rows, mut b) = ([[V::from(0.0); VECTORS]; ROWS], *rows, column.b);
    let (depth, b_stride, stepper, mut k) = (column.depth, column.b_stride as usize, column.stepper, 0);
    // SAFETY: the loop ends with the depth.
    unsafe {
        loop {
            let across: [V; VECTORS] = from_fn(|vector| b.cast::<V>().add(vector).read_unaligned());
            for (sums, row) in sums.iter_mut().zip(rows) {
                let a = V::splat(row.add(k).read());
                *sums = from_fn(|vector| a.mul_add(across[vector], sums[vector]));
            }
            (b, k) = (stepper.step(b, b_stride), k + 1);
            if k == depth {
                break;
            }
        }
        for sums in sums {
            (0..VECTORS).for_each(|vector| target.add(vector).write(sums[vector]));
            target = stepper.step(target, VECTORS).cast_mut();
        }
    }
}

/// # Safety
/// The column lies in its three matrices, is [`VECTORS`] wide, and has some depth.
#[inline(never)]
pub(super) unsafe fn tiles<V: Vector>(column: &Column<V::Lane>) {
    let mut buffer = MaybeUninit::<[V; ROWS * VECTORS]>::uninit();
    for at in 0..column.rows.div_ceil(ROWS) {
        let (places, sums) = (spread::<ROWS>(column.rows, at), buffer.as_mut_ptr().cast::<V>());
        // SAFETY: `spread` gives rows of the column, and the tile fills the buffer.
        unsafe {
            tile(column, &from_fn(|row| column.a.offset(places[row] as isize * column.a_stride)), sums);
            // The first row stands in for those past the end.
            for row in (0..ROWS).take_while(|&row| row == 0 || places[row] != at) {
                let target = column.c.add(places[row] * column.c_stride).cast::<V>();
                let mut values: [V; VECTORS] = from_fn(|vector| sums.add(row * VECTORS + vector).read());
                if column.accumulate {
                    values = from_fn(|vector| values[vector] + target.add(vector).read_unaligned());
                }
                (0..VECTORS).for_each(|vector| target.add(vector).write_unaligned(values[vector]));
            }
        }
    }
}

/// Runs the tile on zeros, and no other vector code, until it is hot.
pub fn heat() {
    const DEPTH: usize = 256;
    let (zeros, mut sums) = ([0.0; DEPTH], [F32x4::from(0.0); ROWS * VECTORS]);
    let (a, c, stepper) = (zeros.as_ptr(), std::ptr::null_mut(), Default::default());
    let column = Column {
        a,
        a_stride: 0,
        b: a,
        b_stride: 0,
        c,
        c_stride: 0,
        rows: ROWS,
        depth: DEPTH,
        accumulate: false,
        stepper,
    };
    // SAFETY: every row is the zeros, and so is each row of B.
    (0..HOT / DEPTH).for_each(|_| unsafe { tile(&column, &[a; ROWS], black_box(sums.as_mut_ptr())) });
}
