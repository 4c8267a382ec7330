//! Products of a few rows with many, as dot products. The many are read once, where they lie: this is a linear layer
//! on a short input, or a matrix times a vector.

use std::array::from_fn;

use super::Matrix;
use crate::cpu::parallel::Block;
use crate::cpu::simd::{Float, Vector};

/// With no more rows than this, dot products always win.
pub const THIN: usize = 3;
/// With more, they never do.
pub const MOST_ROWS: usize = 64;
/// The longest run that is summed in registers. [`THIN`] such rows fit the scratch space.
const LONGEST: usize = 4096;
/// The elements of the few rows that stay in L2.
const CACHED: usize = 48 * 1024;
/// How many of the many rows a tile takes.
const GROUP: usize = 4;

/// The dot products of each of `ROWS` rows with each of a group, all of `depth` dense elements, a vector at least.
#[inline(never)]
unsafe fn tile<V: Vector, const ROWS: usize>(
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

/// `c` is `few` times the transpose of `many`, or with `flipped` the transpose of that. `many` has dense rows of at
/// least a vector, and so has `few`, unless it is [`THIN`].
pub fn multiply<V: Vector>(
    scratch: &mut [V::Lane],
    mut c: Block<V::Lane>,
    flipped: bool,
    accumulate: bool,
    few: Matrix<V::Lane>,
    many: Matrix<V::Lane>,
) {
    let (c, stride, [rows, columns]) = c.raw_parts();
    let (shape, strides) = if flipped { ([columns, rows], [1, stride]) } else { ([rows, columns], [stride, 1]) };
    let total = few.columns();
    assert!(
        shape == [few.rows(), many.rows()] && total == many.columns() && total >= V::LANES && many.has_dense_rows()
    );
    let runs = total.div_ceil((CACHED / few.rows()).clamp(64, LONGEST));
    let mut results = [[V::Lane::default(); GROUP]; 2];
    let mut k = 0;
    for run in 0..runs {
        let depth = (total - k) / (runs - run);
        let few = few.block(0, k, usize::MAX, depth);
        let few = if few.has_dense_rows() { few } else { few.pack(scratch, depth) };
        let row_of =
            |matrix: &Matrix<V::Lane>, row: usize| matrix.start().wrapping_offset(row as isize * matrix.row_stride());
        for first in (0..many.rows()).step_by(GROUP) {
            // The last group repeats its last row.
            let width = GROUP.min(many.rows() - first);
            let group = from_fn(|at| row_of(&many, first + at.min(width - 1)).wrapping_add(k));
            for row in (0..few.rows()).step_by(2) {
                let height = 2.min(few.rows() - row);
                // SAFETY: the rows lie in their matrices, and each result in `c`, by the check above.
                unsafe {
                    if height == 2 {
                        tile::<V, 2>([row_of(&few, row), row_of(&few, row + 1)], &group, depth, &mut results);
                    } else {
                        tile::<V, 1>([row_of(&few, row)], &group, depth, &mut results);
                    }
                    for (row, sums) in (row..).zip(&results[..height]) {
                        let target = c.add(row * strides[0] + first * strides[1]);
                        store::<V>(target, strides[1], &sums[..width], accumulate || run > 0);
                    }
                }
            }
        }
        k += depth;
    }
}

/// # Safety
/// There are as many elements as sums at `target`, `step` apart.
#[inline(always)]
unsafe fn store<V: Vector>(target: *mut V::Lane, step: usize, sums: &[V::Lane], accumulate: bool) {
    // SAFETY: the caller vouches for the elements.
    unsafe {
        if step == 1 && sums.len() == V::LANES {
            let (target, sums) = (target.cast::<V>(), V::load(sums));
            return target.write_unaligned(if accumulate { sums + target.read_unaligned() } else { sums });
        }
        for (at, &sum) in sums.iter().enumerate() {
            let target = target.add(at * step);
            target.write_volatile(if accumulate { sum + target.read() } else { sum });
        }
    }
}
