//! Matrix multiplication for any strides, in one of a few ways.
//!
//! The way, and so the order of every sum, follows from the whole product's shapes and strides. Threads then take
//! blocks of the result, which changes no element.

mod dots;
#[allow(unsafe_code)]
mod matrix;
#[allow(unsafe_code)]
pub mod narrow;
mod outer;
mod stream;
#[allow(unsafe_code)]
mod tiles;
#[allow(unsafe_code)]
pub mod wide;

pub use matrix::Matrix;
use tiles::Panels;
pub use tiles::put;

use super::parallel::{Block, Job};
use super::simd::Vector;

/// The elements of scratch space that a product needs.
pub const fn space<V: Vector>() -> usize {
    outer::space::<V>()
}

/// About how long a product takes on one thread: its arithmetic, and reading its operands.
pub fn nanos<V: Vector>(rows: usize, depth: usize, columns: usize) -> f64 {
    let (rows, depth, columns) = (rows as f64, depth as f64, columns as f64);
    (0.2 * rows * depth * columns + 0.3 * (depth * (rows + columns) + rows * columns)) / V::LANES as f64 + 60.0
}

/// The `N` of `count` rows that a kernel reads together on its pass number `at`, of `count.div_ceil(N)`. They lie far
/// apart, so that each is part of one long run through memory, which the prefetcher follows. Where the rows run out,
/// the first stands in.
#[inline(always)]
pub fn spread<const N: usize>(count: usize, at: usize) -> [usize; N] {
    let share = count.div_ceil(N);
    std::array::from_fn(|run| if at + run * share < count { at + run * share } else { at })
}

/// With fewer rows of A, tiles of a transposed product would be too narrow.
const FEWEST_TURNED: usize = 7;

#[derive(Clone, Copy, PartialEq)]
enum Way {
    /// Rows of A, which are few, with dense columns of B.
    Dots,
    /// Columns of B, which are few, with dense rows of A.
    FlippedDots,
    /// Dense rows of B, scaled and added to the few rows of the result.
    Stream,
    /// Outer products, a register tile at a time.
    Outer,
    /// The same for the transposed result, from some rows of A and dense columns of B.
    Turned,
}

impl Way {
    #[inline]
    fn choose<V: Vector>(a: &Matrix<V::Lane>, b: &Matrix<V::Lane>) -> Self {
        let (rows, vectors, columns) = (a.rows(), a.columns() / V::LANES, b.columns());
        // A dot product ends with a sum across lanes, and an outer product starts by transposing such a B.
        let dots_win = rows <= dots::THIN || (rows <= vectors.min(dots::MOST_ROWS) && a.has_dense_rows());
        let streams = rows <= if outer::is_compact::<V>(b) { 1 } else { stream::MOST_ROWS };
        // Transposing A and the result has to cost well under transposing B.
        let turns = (FEWEST_TURNED..=outer::MOST_TURNED).contains(&rows)
            && 2 * rows as u64 * (a.columns() as u64 + columns as u64) <= a.columns() as u64 * columns as u64;
        if vectors >= 4 && columns <= dots::THIN && a.has_dense_rows() && rows > columns {
            Self::FlippedDots
        } else if turns && b.t().has_dense_rows() {
            Self::Turned
        } else if vectors >= 4 && dots_win && b.t().has_dense_rows() {
            Self::Dots
        } else if streams && columns >= 16 * V::LANES && b.has_dense_rows() {
            Self::Stream
        } else {
            Self::Outer
        }
    }

    #[inline(never)]
    fn run<V: Vector>(
        self,
        scratch: &mut [V::Lane],
        c: Block<V::Lane>,
        accumulate: bool,
        a: Matrix<V::Lane>,
        b: Matrix<V::Lane>,
    ) {
        match self {
            Self::Dots => dots::multiply::<V>(scratch, c, false, accumulate, a, b.t()),
            Self::FlippedDots => dots::multiply::<V>(scratch, c, true, accumulate, b.t(), a),
            Self::Stream => stream::multiply::<V>(c, accumulate, a, b),
            Self::Outer => outer::multiply::<V>(scratch, c, accumulate, a, b),
            Self::Turned => outer::multiply_turned::<V>(scratch, c, accumulate, a, b),
        }
    }

    /// The size of a task's block.
    fn cut<V: Vector>(self, job: &Job, [rows, columns]: [usize; 2]) -> [usize; 2] {
        let threads = job.threads();
        match self {
            Self::Dots => [rows, job.share(columns, 16)],
            Self::FlippedDots => [job.share(rows, 16), columns],
            Self::Stream => [rows, columns.div_ceil(threads).next_multiple_of(16)],
            // Each block packs all of A, which takes as long as ten columns do.
            Self::Turned => {
                let each = (columns / job.share(columns, 1).max(384) / threads).max(1);
                [rows, columns.div_ceil(each * threads).next_multiple_of(12)]
            }
            // Each block packs its own columns of B and reads its own rows of A, so neither side is cut thin.
            Self::Outer => {
                let (tasks, panel) = ((rows * columns).div_ceil(job.share(rows * columns, 1)), tiles::panel::<V>());
                let rounded = |count: usize| if count > threads { count / threads * threads } else { count.max(1) };
                let across = rounded((columns / (4 * panel)).min(tasks));
                let least = threads.div_ceil(across);
                let down = (rows / 96).min(tasks / across).max(least);
                let down = if across % threads == 0 { down } else { rounded(down) };
                [
                    rows.div_ceil(down).next_multiple_of(tiles::STRIP_ROWS),
                    columns.div_ceil(across).next_multiple_of(panel),
                ]
            }
        }
    }
}

/// Whether a product is so small that choosing a way and cutting blocks would be much of its time.
#[inline]
fn is_tiny<V: Vector>(a: &Matrix<V::Lane>, b: &Matrix<V::Lane>) -> bool {
    (2..=256).contains(&a.rows()) && a.has_dense_rows() && outer::is_small::<V>(b) && b.columns() <= 512 / b.rows()
}

/// As [`multiply`], for as many pairs as `products` has room for. Each matrix is a step on from the last.
pub fn multiply_series<V: Vector>(
    scratch: &mut [V::Lane],
    products: &mut [V::Lane],
    accumulate: bool,
    [a, b]: [Matrix<V::Lane>; 2],
    steps: [isize; 2],
) {
    let (shape, is_tiny) = ([a.rows(), b.columns()], is_tiny::<V>(&a, &b));
    let products = products.chunks_exact_mut(shape[0] * shape[1]);
    let pairs = a.series(steps[0], products.len()).zip(b.series(steps[1], products.len()));
    let is_minute = a.columns() <= 4 && shape[0] * shape[1] <= 9;
    for ((a, b), product) in pairs.zip(products) {
        if is_minute {
            narrow::multiply_plainly(product, accumulate, a, b);
            continue;
        }
        let mut c = Block::new(product, shape[1], shape);
        if is_tiny {
            Panels::<V>::in_place(b).multiply(&mut c, accumulate, &a);
        } else {
            multiply::<V>(scratch, c, accumulate, a, b);
        }
    }
}

/// `c = a b` or `c += a b`, for matrices that have elements, on as many threads as are free.
#[inline(never)]
pub fn multiply<V: Vector>(
    scratch: &mut [V::Lane],
    mut c: Block<V::Lane>,
    accumulate: bool,
    a: Matrix<V::Lane>,
    b: Matrix<V::Lane>,
) {
    let (shape, depth) = ([a.rows(), b.columns()], a.columns());
    assert!(depth == b.rows() && shape == c.raw_parts().2);
    let way = Way::choose::<V>(&a, &b);
    if way == Way::Outer && shape[1] == 1 && shape[0] > 1 && c.raw_parts().1 == 1 {
        return multiply::<V>(scratch, c.into_row(), accumulate, b.t(), a.t());
    }
    let job = Job::new(nanos::<V>(shape[0], depth, shape[1]));
    // Without room for every thread's scratch space, one thread does it all.
    let Some(Ok(job)) = (job.threads() > 1).then(|| job.reserving(space::<V>() * size_of::<V::Lane>())) else {
        return way.run::<V>(scratch, c, accumulate, a, b);
    };
    let (top, left) = (c.rows.start, c.columns.start);
    job.cut(c, way.cut::<V>(&job, shape), &|c, scratch| {
        let a = a.block(c.rows.start - top, 0, c.rows.len(), depth);
        let b = b.block(0, c.columns.start - left, depth, c.columns.len());
        way.run::<V>(scratch.take(space::<V>()), c, accumulate, a, b);
    });
}
