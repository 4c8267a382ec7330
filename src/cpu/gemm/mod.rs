//! Matrix multiplication for any strides, blocked for the caches.
//!
//! A block of B is packed into panels a tile wide, and stays in L2 while strips of A, read where they lie, pass over
//! it from L1. Products with a thin side take dot products instead, and read their large operand once.

mod micro;

use std::marker::PhantomData;

pub use micro::Matrix;
use micro::{STRIP_ROWS, TILE_VECTORS, dots, multiply_strip};

use super::simd::Vector;
use crate::error::Result;
use crate::tensor::Buffer;

/// The rows of a block of B.
const BLOCK_DEPTH: usize = 256;
/// The panels across a block of B, which is then 192 KB.
const BLOCK_PANELS: usize = 16;
/// With no more rows of A than this, packing B costs more than it saves.
const FEW_ROWS: usize = 8;
/// The depth of a block of B that is read in place from memory: as many rows as the prefetcher follows.
const STREAMED_DEPTH: usize = 16;
/// The bytes of B, gaps included, that are read in place as fast as packed ones.
const COMPACT_BYTES: usize = 128 * 1024;
/// With no more rows or columns than this, dot products win.
const THIN: usize = 3;
/// The length of one dot product's run.
const DOT_DEPTH: usize = 4096;

/// Where a product goes: row-major, with rows `stride` apart.
pub struct Target<'a, T> {
    pub data: &'a mut [T],
    pub stride: usize,
    /// Whether to add to what is there.
    pub accumulate: bool,
}

/// Scratch space for any number of products.
pub struct Gemm<V> {
    scratch: Buffer,
    vector: PhantomData<V>,
}

impl<V: Vector> Gemm<V> {
    pub fn new() -> Result<Self> {
        Ok(Self { scratch: Buffer::of::<V::Lane>(space::<V>())?, vector: PhantomData })
    }

    /// The product of two matrices that have elements.
    pub fn multiply(&mut self, c: Target<V::Lane>, a: Matrix<V::Lane>, b: Matrix<V::Lane>) {
        multiply_alone::<V>(self.scratch.as_mut_slice(), c, a, b);
    }
}

/// The elements of scratch space that [`multiply_alone`] needs.
pub const fn space<V: Vector>() -> usize {
    Alone::<V>::STRIP_SIZE + BLOCK_DEPTH * BLOCK_PANELS * Alone::<V>::PANEL
}

/// As [`Gemm::multiply`], on this thread.
pub fn multiply_alone<V: Vector>(scratch: &mut [V::Lane], c: Target<V::Lane>, a: Matrix<V::Lane>, b: Matrix<V::Lane>) {
    Alone::<V> { scratch }.multiply(c, a, b);
}

struct Alone<'a, V: Vector> {
    scratch: &'a mut [V::Lane],
}

impl<V: Vector> Alone<'_, V> {
    const PANEL: usize = TILE_VECTORS * V::LANES;
    const STRIP_SIZE: usize = STRIP_ROWS * BLOCK_DEPTH;

    fn multiply(&mut self, c: Target<V::Lane>, a: Matrix<V::Lane>, b: Matrix<V::Lane>) {
        assert_eq!(a.columns(), b.rows());
        let deep = a.columns() >= 4 * V::LANES;
        if deep && b.columns() <= THIN && a.has_dense_rows() && a.rows() > b.columns() {
            self.multiply_by_dots([1, c.stride], c, b.t(), a);
        } else if deep && a.rows() <= THIN && b.t().has_dense_rows() {
            self.multiply_by_dots([c.stride, 1], c, a, b.t());
        } else if b.columns() == 1 && c.stride == 1 {
            self.multiply_by_tiles(c, b.t(), a.t());
        } else {
            self.multiply_by_tiles(c, a, b);
        }
    }

    /// Each of a few rows with each of many dense ones. `strides` step through C for those two.
    fn multiply_by_dots(
        &mut self,
        strides: [usize; 2],
        c: Target<V::Lane>,
        few: Matrix<V::Lane>,
        many: Matrix<V::Lane>,
    ) {
        for k in (0..few.columns()).step_by(DOT_DEPTH) {
            let few = few.block(0, k, THIN, DOT_DEPTH);
            let few = if few.has_dense_rows() { few } else { few.pack(self.scratch, few.columns()) };
            let mut first = 0;
            while first < many.rows() {
                let group = many.block(first, k, if many.rows() - first >= 4 { 4 } else { 1 }, DOT_DEPTH);
                for row in 0..few.rows() {
                    let one = few.block(row, 0, 1, DOT_DEPTH);
                    let sums =
                        if group.rows() == 4 { dots::<V, 4>(one, group) } else { [dots::<V, 1>(one, group)[0]; 4] };
                    for (at, &sum) in sums[..group.rows()].iter().enumerate() {
                        let target = &mut c.data[row * strides[0] + (first + at) * strides[1]];
                        *target = if c.accumulate || k > 0 { *target + sum } else { sum };
                    }
                }
                first += group.rows();
            }
        }
    }

    fn multiply_by_tiles(&mut self, c: Target<V::Lane>, a: Matrix<V::Lane>, b: Matrix<V::Lane>) {
        let (strip_space, block_space) = self.scratch.split_at_mut(Self::STRIP_SIZE);
        let span = (b.row_stride().unsigned_abs() * size_of::<V::Lane>()).saturating_mul(b.rows().min(BLOCK_DEPTH));
        let in_place = b.has_dense_rows() && (span <= COMPACT_BYTES || a.rows() <= FEW_ROWS);
        let deepest = if in_place && span > 2 * COMPACT_BYTES { STREAMED_DEPTH } else { BLOCK_DEPTH };
        let depth = b.rows().div_ceil(b.rows().div_ceil(deepest));
        let width = if in_place { b.columns() } else { BLOCK_PANELS * Self::PANEL };

        for column in (0..b.columns()).step_by(width) {
            for k in (0..b.rows()).step_by(depth) {
                let block = b.block(k, column, depth, width);
                let panels = Panels::<V>::new(block, in_place, block_space);
                for row in (0..a.rows()).step_by(STRIP_ROWS) {
                    let strip = a.block(row, k, STRIP_ROWS, depth);
                    let strip = if strip.has_dense_rows() { strip } else { strip.pack(strip_space, depth) };
                    for first in (0..block.columns()).step_by(Self::PANEL) {
                        let target = &mut c.data[row * c.stride + column + first..];
                        let columns = Self::PANEL.min(block.columns() - first);
                        multiply_strip::<V>(target, c.stride, strip, panels.get(first), columns, c.accumulate || k > 0);
                    }
                }
            }
        }
    }
}

/// A block of B as panels of whole vectors.
struct Panels<'a, V: Vector> {
    block: Matrix<'a, V::Lane>,
    /// Columns from this one on are in `packed`, and those before it are read in place.
    first_packed: usize,
    packed: &'a [V::Lane],
}

impl<'a, V: Vector> Panels<'a, V> {
    fn new(block: Matrix<'a, V::Lane>, in_place: bool, space: &'a mut [V::Lane]) -> Self {
        let (panel, columns) = (Alone::<V>::PANEL, block.columns());
        let first_packed = match in_place {
            false => 0,
            true if columns.is_multiple_of(V::LANES) => columns,
            true => columns / panel * panel,
        };
        for (first, space) in (first_packed..columns).step_by(panel).zip(space.chunks_mut(panel * block.rows())) {
            let source = block.block(0, first, block.rows(), panel);
            let width = source.columns().next_multiple_of(V::LANES);
            if width != source.columns() {
                // Stale lanes could be subnormal, which is slow to multiply.
                space.fill(Default::default());
            }
            source.pack(space, width);
        }
        Self { block, first_packed, packed: space }
    }

    /// The panel that starts at a column.
    #[inline]
    fn get(&self, first: usize) -> Matrix<'a, V::Lane> {
        let (depth, panel) = (self.block.rows(), self.block.block(0, first, usize::MAX, Alone::<V>::PANEL));
        let Some(before) = first.checked_sub(self.first_packed) else { return panel };
        let width = panel.columns().next_multiple_of(V::LANES);
        Matrix::row_major(&self.packed[before * depth..], depth, width, width)
    }
}
