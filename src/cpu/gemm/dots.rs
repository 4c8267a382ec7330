//! Products of a few rows with many, as dot products. The many are read once, where they lie: this is a linear layer
//! on a very short input, or a matrix times a vector.

use super::{Matrix, tiles};
use crate::cpu::parallel::Block;
use crate::cpu::simd::Vector;

/// With no more rows than this, dot products always win.
pub const THIN: usize = 3;
/// With more, they never do.
pub const MOST_ROWS: usize = 64;
/// The longest run that is summed in registers. [`THIN`] such rows fit the scratch space.
const LONGEST: usize = 4096;
/// The elements of the few rows that stay in L2.
const CACHED: usize = 48 * 1024;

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
    let total = few.columns();
    let runs = total.div_ceil((CACHED / few.rows()).clamp(64, LONGEST));
    let mut k = 0;
    for run in 0..runs {
        let depth = (total - k) / (runs - run);
        let few = few.block(0, k, usize::MAX, depth);
        let few = if few.has_dense_rows() { few } else { few.pack(scratch, depth) };
        tiles::dots::<V>(&mut c, flipped, accumulate || run > 0, &few, &many.block(0, k, usize::MAX, depth));
        k += depth;
    }
}
