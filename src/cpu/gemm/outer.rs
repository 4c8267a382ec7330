//! The general way: sums of outer products, blocked for the caches.
//!
//! A block of B is packed into panels a tile wide, and stays in L2 while strips of A, read where they lie, pass over
//! it from L1.

use std::array::from_fn;

use super::Matrix;
use crate::cpu::parallel::Block;
use crate::cpu::simd::slices::copy_vector;
use crate::cpu::simd::{Vector, relaxed};

/// The rows of a block of B.
const BLOCK_DEPTH: usize = 256;
/// The vectors across a block of B, which is then 192 KB.
const BLOCK_VECTORS: usize = 48;
/// The bytes of a block of B, gaps included, that are read in place as fast as packed ones.
const COMPACT_BYTES: usize = 64 * 1024;
/// The most vectors across a tile.
const TILE_VECTORS: usize = 3;
/// A multiple of every tile's height.
pub const STRIP_ROWS: usize = 12;
/// Spare rows after each packed panel, without which the panels would fall in the same sets of the cache.
const GAP: usize = 4;
const STRIP_SIZE: usize = STRIP_ROWS * BLOCK_DEPTH;

pub const fn space<V: Vector>() -> usize {
    STRIP_SIZE + (BLOCK_DEPTH + GAP) * BLOCK_VECTORS * V::LANES
}

/// The columns of a panel. Nine sums, three vectors of B and three of A fill the registers that V8 hands out on x86.
/// Without fused multiply-add a product needs one too, so tiles are four by two.
#[inline]
pub fn panel<V: Vector>() -> usize {
    V::LANES * if relaxed::is_on() || cfg!(not(target_arch = "wasm32")) { TILE_VECTORS } else { 2 }
}

/// Whether a block of B's rows lies close enough together to be read in place.
#[inline]
pub fn is_compact<V: Vector>(b: &Matrix<V::Lane>) -> bool {
    b.row_stride().unsigned_abs().saturating_mul(b.rows().min(BLOCK_DEPTH)) <= COMPACT_BYTES / size_of::<V::Lane>()
}

/// The pointers and strides of a column of tiles.
struct Tiles<T> {
    a: *const T,
    a_stride: isize,
    b: *const T,
    b_stride: isize,
    c: *mut T,
    c_stride: usize,
    depth: usize,
    accumulate: bool,
    /// The rows that are left.
    rows: usize,
}

/// Computes one tile, and moves on to the next.
#[inline(never)]
unsafe fn tile<V: Vector, const ROWS: usize, const VECTORS: usize>(tiles: &mut Tiles<V::Lane>) {
    let mut sums = [[V::from(0.0); VECTORS]; ROWS];
    // SAFETY: the caller vouches that the tile lies in all three matrices.
    unsafe {
        let rows: [_; ROWS] = from_fn(|row| tiles.a.offset(row as isize * tiles.a_stride));
        let (mut b, b_stride) = (tiles.b, tiles.b_stride);
        for k in 0..tiles.depth {
            let across: [V; VECTORS] = from_fn(|vector| b.cast::<V>().add(vector).read_unaligned());
            for (sums, row) in sums.iter_mut().zip(rows) {
                let a = V::splat(row.add(k).read());
                *sums = from_fn(|vector| a.mul_add(across[vector], sums[vector]));
            }
            b = b.wrapping_offset(b_stride);
        }
        let targets: [_; ROWS] = from_fn(|row| tiles.c.add(row * tiles.c_stride).cast::<V>());
        if tiles.accumulate {
            sums = from_fn(|row| from_fn(|vector| sums[row][vector] + targets[row].add(vector).read_unaligned()));
        }
        for (target, sums) in targets.into_iter().zip(sums) {
            (0..VECTORS).for_each(|vector| target.add(vector).write_unaligned(sums[vector]));
        }
    }
    tiles.a = tiles.a.wrapping_offset(ROWS as isize * tiles.a_stride);
    tiles.c = tiles.c.wrapping_add(ROWS * tiles.c_stride);
    tiles.rows -= ROWS;
}

#[inline(never)]
unsafe fn whole_tiles<V: Vector>(tiles: &mut Tiles<V::Lane>, vectors: usize) {
    while tiles.rows > 0 {
        // SAFETY: each tile is no higher than the rows that are left.
        unsafe {
            match (vectors, tiles.rows) {
                (3, 1) => tile::<V, 1, 3>(tiles),
                (3, 2 | 4) => tile::<V, 2, 3>(tiles),
                (3, _) => tile::<V, 3, 3>(tiles),
                (2, 4..) => tile::<V, 4, 2>(tiles),
                (2, _) => tile::<V, 1, 2>(tiles),
                (_, 4..) => tile::<V, 4, 1>(tiles),
                (_, _) => tile::<V, 1, 1>(tiles),
            }
        }
    }
}

/// For a panel that ends inside a vector. B is padded, and the tiles go through a buffer.
#[inline(never)]
unsafe fn ragged_tiles<V: Vector>(tiles: &mut Tiles<V::Lane>, columns: usize) {
    let mut spare = std::mem::MaybeUninit::<[[V; TILE_VECTORS]; STRIP_ROWS]>::uninit();
    let (c, c_stride) = (spare.as_mut_ptr().cast(), TILE_VECTORS * V::LANES);
    // SAFETY: a strip's tiles fit the buffer, and only what they wrote is read.
    unsafe {
        whole_tiles::<V>(&mut Tiles { c, c_stride, accumulate: false, ..*tiles }, columns.div_ceil(V::LANES));
        for row in 0..tiles.rows {
            for column in 0..columns {
                let (sum, target) = (c.add(row * c_stride + column).read(), tiles.c.add(row * tiles.c_stride + column));
                target.write_volatile(if tiles.accumulate { sum + target.read() } else { sum });
            }
        }
    }
}

/// Copies a block of B into panels that follow one another, each with rows of `panel` elements.
#[inline(never)]
fn pack<V: Vector>(block: Matrix<V::Lane>, panel: usize, space: &mut [V::Lane]) {
    let (depth, columns) = (block.rows(), block.columns());
    let space = &mut space[..(depth + GAP) * columns.next_multiple_of(panel)];
    let whole = if block.has_dense_rows() { columns / panel } else { 0 };
    // Row by row, which is the order of the source in memory.
    for k in 0..if whole > 0 { depth } else { 0 } {
        let mut from = block.start().wrapping_offset(k as isize * block.row_stride()).cast::<u8>();
        let mut to = space.as_mut_ptr().wrapping_add(k * panel).cast::<u8>();
        let bytes = panel * size_of::<V::Lane>();
        for _ in 0..whole {
            // SAFETY: a whole panel's row, of two or three vectors, lies in the block and in the space.
            unsafe {
                copy_vector(to, from);
                copy_vector(to.add(16), from.add(16));
                copy_vector(to.add(bytes - 16), from.add(bytes - 16));
                (from, to) = (from.add(bytes), to.wrapping_add((depth + GAP) * bytes));
            }
        }
    }
    for (at, space) in space.chunks_exact_mut(panel * (depth + GAP)).enumerate().skip(whole) {
        let source = block.block(0, at * panel, depth, panel);
        if !source.columns().is_multiple_of(V::LANES) {
            // Stale lanes could be subnormal, which is slow to multiply.
            space.fill(Default::default());
        }
        source.pack(space, panel);
    }
}

pub fn multiply<V: Vector>(
    scratch: &mut [V::Lane],
    mut c: Block<V::Lane>,
    accumulate: bool,
    a: Matrix<V::Lane>,
    b: Matrix<V::Lane>,
) {
    let (c, c_stride, shape) = c.raw_parts();
    assert!(shape == [a.rows(), b.columns()] && a.columns() == b.rows());
    let ((strip_space, packed), panel) = (scratch.split_at_mut(STRIP_SIZE), panel::<V>());
    let (depth, width) = (b.rows().div_ceil(b.rows().div_ceil(BLOCK_DEPTH)), BLOCK_VECTORS * V::LANES);
    let in_place = b.has_dense_rows() && is_compact::<V>(&b);

    for column in (0..b.columns()).step_by(width) {
        for k in (0..b.rows()).step_by(depth) {
            let block = b.block(k, column, depth, width);
            let columns = block.columns();
            // The columns before this one are read in place.
            let first_packed = match in_place {
                false => 0,
                true if columns.is_multiple_of(V::LANES) => columns,
                true => columns / panel * panel,
            };
            if first_packed < columns {
                pack::<V>(block.block(0, first_packed, depth, width), panel, packed);
            }
            for row in (0..a.rows()).step_by(STRIP_ROWS) {
                let strip = a.block(row, k, STRIP_ROWS, depth);
                let strip = if strip.has_dense_rows() { strip } else { strip.pack(strip_space, depth) };
                let mut first = 0;
                while first < columns {
                    let (b, b_stride) = match first.checked_sub(first_packed) {
                        None => (block.start().wrapping_add(first), block.row_stride()),
                        Some(before) => (packed.as_ptr().wrapping_add(before * (block.rows() + GAP)), panel as isize),
                    };
                    let tiles = &mut Tiles {
                        a: strip.start(),
                        a_stride: strip.row_stride(),
                        b,
                        b_stride,
                        c: c.wrapping_add(row * c_stride + column + first),
                        c_stride,
                        depth: block.rows(),
                        accumulate: accumulate || k > 0,
                        rows: strip.rows(),
                    };
                    let across = panel.min(columns - first);
                    // SAFETY: the strip and the panel lie in their matrices, whose product has the shape of `c`.
                    unsafe {
                        if across.is_multiple_of(V::LANES) {
                            whole_tiles::<V>(tiles, across / V::LANES);
                        } else {
                            ragged_tiles::<V>(tiles, across);
                        }
                    }
                    first += across;
                }
            }
        }
    }
}
