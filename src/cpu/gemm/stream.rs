//! A few rows times a row-major matrix, which is read once, in the order in which it lies.

use std::array::from_fn;

use super::Matrix;
use crate::cpu::parallel::Block;
use crate::cpu::simd::{Vector, slices};

/// With more rows of A than this, packing B pays.
pub const MOST_ROWS: usize = 8;
/// The rows of B that are read together: as many as the prefetcher follows.
const STREAMS: usize = 8;
/// The elements of B that stay in L1 from one row of A to the next, and those of a single result row that do.
const CACHED: usize = 4096;

/// Adds `ROWS` scaled rows of `b`, from `k` on, to `target`.
#[inline(never)]
fn add_rows<V: Vector, const ROWS: usize>(target: &mut [V::Lane], a: &Matrix<V::Lane>, b: &Matrix<V::Lane>, k: usize) {
    let scales: [V; ROWS] = from_fn(|at| V::splat(a.get(0, k + at)));
    slices::update(target, from_fn::<_, ROWS, _>(|at| b.row(k + at)), |old: V, rows| {
        old + (1..ROWS).fold(rows[0] * scales[0], |sum, at| rows[at].mul_add(scales[at], sum))
    });
}

pub fn multiply<V: Vector>(mut c: Block<V::Lane>, accumulate: bool, a: Matrix<V::Lane>, b: Matrix<V::Lane>) {
    let (depth, width) = (b.rows(), if a.rows() == 1 { CACHED } else { CACHED / 4 });
    for column in (0..b.columns()).step_by(width) {
        let (b, mut c) = (b.block(0, column, depth, width), c.inner([0, column], [a.rows(), width]));
        let mut k = 0;
        while k < depth {
            let whole = depth - k >= STREAMS;
            for (at, row) in c.rows.clone().enumerate() {
                let (target, a) = (c.row(row), a.block(at, 0, 1, depth));
                if k == 0 && !accumulate {
                    target.fill(Default::default());
                }
                if whole { add_rows::<V, STREAMS>(target, &a, &b, k) } else { add_rows::<V, 1>(target, &a, &b, k) }
            }
            k += if whole { STREAMS } else { 1 };
        }
    }
}
