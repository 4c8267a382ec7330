//! Sums of outer products, blocked for the caches.
//!
//! In general, a block of B is packed into panels a tile wide, and stays in L2 while strips of A, read where they lie,
//! pass over it from L1. A linear layer on a short input is computed transposed instead: the input is what gets
//! packed, and the weight streams past it once, from where it lies.

use super::Matrix;
use super::tiles::{GAP, Panels, STRIP_ROWS, put};
use crate::cpu::parallel::Block;
use crate::cpu::simd::Vector;

/// The rows of a block of B.
const BLOCK_DEPTH: usize = 256;
/// The vectors in a block of B, gaps included, which is about 200 KB.
const BLOCK_VECTORS: usize = (BLOCK_DEPTH + GAP) * 52;
/// The bytes of a block of B, gaps included, that stay in L1.
const SMALL_BYTES: usize = 16 * 1024;
/// Up to this many, a few rows of A read it in place faster than they could pack it.
const COMPACT_BYTES: usize = 64 * 1024;
/// The most rows of A in a transposed product, the lines of the weight that it takes at a time, and their longest run.
pub const MOST_TURNED: usize = 128;
const LINES: usize = 48;
const LONGEST: usize = 2048;
/// Room for a strip of A, or for the sums of some lines and their transpose.
const SPARE: usize = 2 * LINES * MOST_TURNED;

pub const fn space<V: Vector>() -> usize {
    SPARE + BLOCK_VECTORS * V::LANES
}

/// The bytes over which a block of B's rows is spread.
#[inline]
fn extent<V: Vector>(b: &Matrix<V::Lane>) -> usize {
    b.row_stride().unsigned_abs().saturating_mul(b.rows().min(BLOCK_DEPTH) * size_of::<V::Lane>())
}

/// Whether a block of B's rows lies close enough together to be read in place.
#[inline]
pub fn is_compact<V: Vector>(b: &Matrix<V::Lane>) -> bool {
    extent::<V>(b) <= COMPACT_BYTES
}

/// Whether B is one block that stays in L1 and can be read in place.
#[inline(never)]
pub fn is_small<V: Vector>(b: &Matrix<V::Lane>) -> bool {
    b.has_dense_rows()
        && b.columns().is_multiple_of(V::LANES)
        && b.rows() <= BLOCK_DEPTH
        && extent::<V>(b) <= SMALL_BYTES
}

/// The size of the equal parts, of at most `most`, that `total` is cut into.
#[inline(never)]
fn evenly(total: usize, most: usize) -> usize {
    total.div_ceil(total.div_ceil(most))
}

pub fn multiply<V: Vector>(
    scratch: &mut [V::Lane],
    mut c: Block<V::Lane>,
    accumulate: bool,
    a: Matrix<V::Lane>,
    b: Matrix<V::Lane>,
) {
    let ((strip_space, packed), unit) = (scratch.split_at_mut(SPARE), STRIP_ROWS * V::LANES);
    let depth = evenly(b.rows(), BLOCK_DEPTH);
    // Whole rows of B are read faster than parts of them.
    let most = packed.len() / (depth + GAP);
    let fits = b.columns().saturating_add(3 * V::LANES) <= most;
    let width = if fits { b.columns() } else { unit * evenly(b.columns().div_ceil(unit), most / unit) };
    let in_place = match a.rows().div_ceil(STRIP_ROWS) {
        ..=2 => b.has_dense_rows() && is_compact::<V>(&b),
        3..=4 => is_small::<V>(&b),
        _ => false,
    };
    let mut column = 0;
    while column < b.columns() {
        // What is left after the last whole vector has to be packed.
        let left = b.columns() - column;
        let in_place = in_place && left >= V::LANES;
        let width = if in_place { left / V::LANES * V::LANES } else { width };
        for k in (0..b.rows()).step_by(depth) {
            let block = b.block(k, column, depth, width);
            let panels = if in_place { Panels::<V>::in_place(block) } else { Panels::packed(block, packed) };
            for row in (0..a.rows()).step_by(STRIP_ROWS) {
                let strip = a.block(row, k, STRIP_ROWS, depth);
                let strip = if strip.has_dense_rows() { strip } else { strip.pack(strip_space, depth) };
                panels.multiply(&mut c.inner([row, column], [STRIP_ROWS, width]), accumulate || k > 0, &strip);
            }
        }
        column += width;
    }
}

/// For at most [`MOST_TURNED`] rows of A, and dense columns of B.
pub fn multiply_turned<V: Vector>(
    scratch: &mut [V::Lane],
    mut c: Block<V::Lane>,
    accumulate: bool,
    a: Matrix<V::Lane>,
    b: Matrix<V::Lane>,
) {
    let (spare, packed) = scratch.split_at_mut(SPARE);
    let ((sums, turned), rows) = (spare.split_at_mut(SPARE / 2), a.rows().next_multiple_of(V::LANES));
    let depth = evenly(b.rows(), LONGEST.min(packed.len() / (rows + 2 * V::LANES) - GAP));
    for k in (0..b.rows()).step_by(depth) {
        let panels = Panels::<V>::packed(a.t().block(k, 0, depth, rows), packed).padded();
        for column in (0..b.columns()).step_by(LINES) {
            let lines = b.t().block(column, k, LINES, depth);
            panels.multiply(&mut Block::new(sums, rows, [lines.rows(), rows]), false, &lines);
            let turned = Matrix::row_major(sums, lines.rows(), rows, rows).t().pack(turned, LINES);
            for (at, row) in c.rows.clone().enumerate() {
                put::<V>(&mut c.row(row)[column..][..lines.rows()], turned.row(at), accumulate || k > 0);
            }
        }
    }
}
