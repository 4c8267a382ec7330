//! The register kernels of the products, and the packing that feeds them, behind checks of their operands' shapes.

use std::array::from_fn;
use std::marker::PhantomData;
use std::mem::MaybeUninit;

use super::{Matrix, spread, wide};
use crate::cpu::parallel::Block;
use crate::cpu::simd::slices::{Stepper, copy_vector};
use crate::cpu::simd::{Float, Vector, relaxed};

/// The most vectors across a tile.
const TILE_VECTORS: usize = 4;
/// A multiple of every tile's height, and of its vectors across.
pub const STRIP_ROWS: usize = 12;
/// Spare rows after each packed panel, without which the panels would fall in the same sets of the cache.
pub const GAP: usize = 4;

/// The columns of a panel, as a rule. Nine sums, three vectors of B and three of A fill the registers that V8 hands out
/// on x86. Without fused multiply-add a product needs one too, so tiles are four by two.
#[inline]
pub fn panel<V: Vector>() -> usize {
    if wide::serves::<V>() {
        return V::LANES * wide::VECTORS;
    }
    V::LANES * if relaxed::is_on() || cfg!(not(target_arch = "wasm32")) { 3 } else { 2 }
}

/// A column of tiles: `rows` by `depth` of A, times whole vectors of B, into C.
pub(super) struct Column<T> {
    pub a: *const T,
    pub a_stride: isize,
    pub b: *const T,
    pub b_stride: isize,
    pub c: *mut T,
    pub c_stride: usize,
    pub rows: usize,
    pub depth: usize,
    pub accumulate: bool,
    pub stepper: Stepper,
}

/// One tile of a column. With `PACKED`, the rows of B follow one another.
///
/// # Safety
/// The column lies in its three matrices, is `VECTORS` wide and has some depth; `at` is below its count of tiles.
#[inline(never)]
unsafe fn tile<V: Vector, const ROWS: usize, const VECTORS: usize, const PACKED: bool>(
    column: &Column<V::Lane>,
    at: usize,
) {
    let mut sums = [[V::from(0.0); VECTORS]; ROWS];
    // SAFETY: `spread` gives rows of the column, and the loop ends with its depth.
    unsafe {
        let places = spread::<ROWS>(column.rows, at);
        let mut rows: [_; ROWS] = from_fn(|row| column.a.offset(places[row] as isize * column.a_stride));
        let (mut b, b_stride, mut left) = (column.b, column.b_stride, column.depth);
        let mut add = |rows: &[*const V::Lane; ROWS], k: usize, b: *const V| {
            let across: [V; VECTORS] = from_fn(|vector| b.add(vector).read_unaligned());
            for (sums, row) in sums.iter_mut().zip(rows) {
                let a = V::splat(row.add(k).read());
                *sums = from_fn(|vector| a.mul_add(across[vector], sums[vector]));
            }
        };
        if !PACKED {
            for k in 0..left {
                add(&rows, k, b.cast());
                b = b.wrapping_offset(b_stride);
            }
        } else {
            let stepper = column.stepper;
            // The compiler unrolls no loop that has exits. V8 11 does all of a block's loads first, and would spill
            // were there no exit after each step.
            macro_rules! steps {
                ($($step:literal)*) => {$(
                    add(&rows, $step, b.cast::<V>().add($step * VECTORS));
                    if left == $step + 1 {
                        break;
                    }
                )*};
            }
            loop {
                steps!(0 1 2 3);
                rows.iter_mut().for_each(|row| *row = stepper.step(*row, 4));
                (b, left) = (stepper.step(b, 4 * VECTORS * V::LANES), left - 4);
            }
        }
        // A row that comes twice gets the same sums twice, as all are read before any is written.
        let targets: [_; ROWS] = from_fn(|row| column.c.add(places[row] * column.c_stride).cast::<V>());
        if column.accumulate {
            sums = from_fn(|row| from_fn(|vector| sums[row][vector] + targets[row].add(vector).read_unaligned()));
        }
        for (target, sums) in targets.into_iter().zip(sums) {
            (0..VECTORS).for_each(|vector| target.add(vector).write_unaligned(sums[vector]));
        }
    }
}

/// # Safety
/// The column lies in its three matrices, is from 1 to [`TILE_VECTORS`] `vectors` wide, and has some depth.
#[inline(never)]
unsafe fn tiles<V: Vector>(column: &Column<V::Lane>, vectors: usize) {
    macro_rules! each {
        ($rows:literal, $vectors:literal, $packed:literal) => {
            // SAFETY: the same contract.
            (0..column.rows.div_ceil($rows)).for_each(|at| unsafe { tile::<V, $rows, $vectors, $packed>(column, at) })
        };
    }
    // Only float32 has loops that are written out, and panels of four vectors.
    let is_packed = const { V::LANES == 4 } && column.b_stride == (vectors * V::LANES) as isize;
    match vectors {
        1 => each!(4, 1, false),
        2 if is_packed => each!(4, 2, true),
        2 => each!(4, 2, false),
        3 if is_packed => each!(3, 3, true),
        3 => each!(3, 3, false),
        // SAFETY: the same contract.
        _ if wide::serves::<V>() => unsafe { wide::tiles::<V>(column) },
        _ if is_packed => each!(2, 4, true),
        _ => unreachable!(),
    }
}

/// For a panel that ends inside a vector, whose tiles go through a buffer.
///
/// # Safety
/// As for [`tiles`], with B padded to whole vectors and C only `columns` wide.
#[inline(never)]
unsafe fn ragged_tiles<V: Vector>(column: &Column<V::Lane>, columns: usize) {
    let mut spare = MaybeUninit::<[[V; TILE_VECTORS]; STRIP_ROWS]>::uninit();
    let (c, c_stride) = (spare.as_mut_ptr().cast::<V::Lane>(), TILE_VECTORS * V::LANES);
    for top in (0..column.rows).step_by(STRIP_ROWS) {
        let rows = STRIP_ROWS.min(column.rows - top);
        // SAFETY: a strip's tiles fit the buffer, and only what they wrote is read.
        unsafe {
            let a = column.a.offset(top as isize * column.a_stride);
            tiles::<V>(&Column { a, c, c_stride, rows, accumulate: false, ..*column }, columns.div_ceil(V::LANES));
            for row in 0..rows {
                let (from, to) = (c.add(row * c_stride), column.c.add((top + row) * column.c_stride));
                for at in 0..columns {
                    // Volatile, or the compiler would unroll it.
                    let (sum, target): (V::Lane, _) = (from.add(at).read(), to.add(at));
                    target.write_volatile(if column.accumulate { sum + target.read() } else { sum });
                }
            }
        }
    }
}

/// Stores a run of sums, or adds it.
#[inline(never)]
pub fn put<V: Vector>(target: &mut [V::Lane], sums: &[V::Lane], accumulate: bool) {
    let (whole, sums) = (target.len() / V::LANES * V::LANES, &sums[..target.len()]);
    for (target, sums) in target.chunks_exact_mut(V::LANES).zip(sums.chunks_exact(V::LANES)) {
        let old = if accumulate { V::load(target) } else { V::from(-0.0) };
        (old + V::load(sums)).store(target);
    }
    for (target, &sum) in target[whole..].iter_mut().zip(&sums[whole..]) {
        *target = if accumulate { *target + sum } else { sum };
    }
}

/// The right side of a product, in panels a tile wide whose rows are whole vectors.
pub struct Panels<'a, V: Vector> {
    start: *const V::Lane,
    shape: [usize; 2],
    /// The width of the last panel. The others have that of [`panel`].
    last: usize,
    /// The distances between the rows of those others and of the last, and between panels.
    row_strides: [isize; 2],
    panel_stride: usize,
    data: PhantomData<&'a [V::Lane]>,
}

impl<'a, V: Vector> Panels<'a, V> {
    /// For dense rows of whole vectors.
    #[inline]
    pub fn in_place(b: Matrix<'a, V::Lane>) -> Self {
        assert!(b.has_dense_rows() && b.columns().is_multiple_of(V::LANES));
        let (shape, width) = ([b.rows(), b.columns()], panel::<V>());
        let row_strides = [b.row_stride(); 2];
        Self { start: b.start(), shape, last: width, row_strides, panel_stride: width, data: PhantomData }
    }

    /// Copies `b` into `space`, which has room for [`GAP`] more rows and for whole vectors.
    #[inline(never)]
    pub fn packed(b: Matrix<V::Lane>, space: &'a mut [V::Lane]) -> Self {
        let (depth, columns, width) = (b.rows(), b.columns(), panel::<V>());
        let (padded, rows) = (columns.next_multiple_of(V::LANES), depth.saturating_add(GAP));
        // A panel of one vector makes poor tiles, so it joins the one before where the registers allow.
        let widest = if V::LANES == 4 && width == 3 * V::LANES { TILE_VECTORS * V::LANES } else { width };
        let leading = padded.saturating_sub(widest).div_ceil(width);
        let (last, panel_stride) = (padded - leading * width, rows.saturating_mul(width));
        let space = &mut space[..rows.saturating_mul(padded)];
        let is_whole = padded == columns && last >= 2 * V::LANES;
        let copied = if b.has_dense_rows() { leading + usize::from(is_whole) } else { 0 };
        // Row by row, which is the order of the source in memory.
        for k in 0..if copied > 0 { depth } else { 0 } {
            let from = b.start().wrapping_offset(k as isize * b.row_stride());
            // SAFETY: a whole panel's row, of two to four vectors, lies in the matrix and in the space.
            let mut copy = |panel: usize, across: usize| unsafe {
                let (from, to) = (from.add(panel * width), space.as_mut_ptr().add(panel * panel_stride + k * across));
                for at in [0, V::LANES, across - 2 * V::LANES, across - V::LANES] {
                    copy_vector(to.add(at).cast(), from.add(at).cast());
                }
            };
            (0..leading).for_each(|panel| copy(panel, width));
            if is_whole {
                copy(leading, last);
            }
        }
        for panel in copied..=leading {
            let across = if panel < leading { width } else { last };
            let (source, space) = (b.block(0, panel * width, depth, across), &mut space[panel * panel_stride..]);
            if source.columns() < across {
                // Stale lanes could be subnormal, which is slow to multiply.
                space.fill(Default::default());
            }
            source.pack(space, across);
        }
        let (start, shape, row_strides) = (space.as_ptr(), [depth, columns], [width as isize, last as isize]);
        Self { start, shape, last, row_strides, panel_stride, data: PhantomData }
    }

    /// Takes the zeros that fill up the last vector as columns.
    pub fn padded(self) -> Self {
        Self { shape: [self.shape[0], self.shape[1].next_multiple_of(V::LANES)], ..self }
    }

    /// `c = a b` or `c += a b`, where `a` has dense rows and `b` is these panels.
    #[inline(never)]
    pub fn multiply(&self, c: &mut Block<V::Lane>, accumulate: bool, a: &Matrix<V::Lane>) {
        let ((c, c_stride, [rows, columns]), depth) = (c.raw_parts(), a.columns());
        assert!(a.has_dense_rows() && rows == a.rows() && depth > 0 && self.shape[0] == depth);
        assert!(self.shape[1] == columns);
        let (a, a_stride, b, b_stride) = (a.start(), a.row_stride(), self.start, self.row_strides[0]);
        let (mut left, stepper) = (columns, Stepper::default());
        let mut column = Column { a, a_stride, b, b_stride, c, c_stride, rows, depth, accumulate, stepper };
        while left > 0 {
            let mut across = panel::<V>();
            if left <= self.last {
                (across, column.b_stride) = (left, self.row_strides[1]);
            }
            // SAFETY: the shapes were just checked, and the constructors see to it that panels have whole vectors.
            unsafe {
                if across.is_multiple_of(V::LANES) {
                    tiles::<V>(&column, across / V::LANES);
                } else {
                    ragged_tiles::<V>(&column, across);
                }
            }
            (column.b, column.c) = (column.b.wrapping_add(self.panel_stride), column.c.wrapping_add(across));
            left -= across;
        }
    }
}

/// How many of the many rows a tile of dot products takes.
const GROUP: usize = 4;

/// The dot products of each of `ROWS` rows with each of a group.
///
/// # Safety
/// All have `depth` dense elements, which is a vector at least.
#[inline(never)]
unsafe fn dot_tile<V: Vector, const ROWS: usize>(
    rows: [*const V::Lane; ROWS],
    group: &[*const V::Lane; GROUP],
    depth: usize,
    results: &mut [[V::Lane; GROUP]],
) {
    // SAFETY: every offset below leaves a whole vector in the row.
    let load = |row: *const V::Lane, at: usize| unsafe { row.add(at).cast::<V>().read_unaligned() };
    let (mut sums, group) = ([[V::from(0.0); GROUP]; ROWS], *group);
    let mut add = |ours: [V; ROWS], theirs: [V; GROUP]| {
        sums = from_fn(|row| from_fn(|at| ours[row].mul_add(theirs[at], sums[row][at])));
    };
    for at in (0..depth / V::LANES).map(|vector| vector * V::LANES) {
        add(from_fn(|row| load(rows[row], at)), from_fn(|row| load(group[row], at)));
    }
    if !depth.is_multiple_of(V::LANES) {
        // The last vector overlaps the one before, whose lanes are cleared on both sides.
        let fresh = V::from_fn(|lane| Float::from_f64(lane as f64)).ge((V::LANES - depth % V::LANES) as f64);
        let last = |row| load(row, depth - V::LANES).and(fresh);
        add(from_fn(|row| last(rows[row])), from_fn(|row| last(group[row])));
    }
    for (result, sums) in results[..ROWS].iter_mut().zip(sums) {
        *result = V::sums(sums);
    }
}

/// `c` is `few` times the transpose of `many`, or with `flipped` the transpose of that. Both have dense rows of at
/// least a vector.
#[inline(never)]
pub fn dots<V: Vector>(
    c: &mut Block<V::Lane>,
    flipped: bool,
    accumulate: bool,
    few: &Matrix<V::Lane>,
    many: &Matrix<V::Lane>,
) {
    let ((c, stride, [rows, columns]), depth) = (c.raw_parts(), few.columns());
    let (shape, strides) = if flipped { ([columns, rows], [1, stride]) } else { ([rows, columns], [stride, 1]) };
    assert!(shape == [few.rows(), many.rows()] && depth == many.columns() && depth >= V::LANES);
    assert!(few.has_dense_rows() && many.has_dense_rows());
    let row_of = |matrix: &Matrix<V::Lane>, row| matrix.start().wrapping_offset(row as isize * matrix.row_stride());
    let mut results = [[V::Lane::default(); GROUP]; 2];
    for at in 0..many.rows().div_ceil(GROUP) {
        let lines = spread::<GROUP>(many.rows(), at);
        let group = from_fn(|line| row_of(many, lines[line]));
        for row in (0..few.rows()).step_by(2) {
            let height = 2.min(few.rows() - row);
            // SAFETY: the rows lie in their matrices, and each result in `c`, by the checks above.
            unsafe {
                if height == 2 {
                    dot_tile::<V, 2>([row_of(few, row), row_of(few, row + 1)], &group, depth, &mut results);
                } else {
                    dot_tile::<V, 1>([row_of(few, row)], &group, depth, &mut results);
                }
                for (row, mut sums) in (row..row + height).zip(results) {
                    let target = |line: usize| c.add(row * strides[0] + lines[line] * strides[1]);
                    if accumulate {
                        sums = from_fn(|line| sums[line] + target(line).read());
                    }
                    (0..GROUP).for_each(|line| target(line).write(sums[line]));
                }
            }
        }
    }
}
