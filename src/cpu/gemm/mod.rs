//! Matrix multiplication for any strides, in one of three ways.
//!
//! The way, and so the order of every sum, follows from the whole product's shapes and strides. Threads then take
//! blocks of the result, which changes no element.

mod dots;
mod matrix;
mod outer;
mod stream;

pub use matrix::Matrix;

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
}

impl Way {
    #[inline]
    fn choose<V: Vector>(a: &Matrix<V::Lane>, b: &Matrix<V::Lane>) -> Self {
        let (rows, vectors, columns) = (a.rows(), a.columns() / V::LANES, b.columns());
        // A dot product ends with a sum across lanes, and an outer product starts by transposing such a B.
        let dots_win = rows <= dots::THIN || (rows <= vectors.min(dots::MOST_ROWS) && a.has_dense_rows());
        let streams = rows <= if outer::is_compact::<V>(b) { 1 } else { stream::MOST_ROWS };
        if vectors >= 4 && columns <= dots::THIN && a.has_dense_rows() && rows > columns {
            Self::FlippedDots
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
        }
    }

    /// The size of a task's block.
    fn cut<V: Vector>(self, job: &Job, [rows, columns]: [usize; 2]) -> [usize; 2] {
        let threads = job.threads();
        match self {
            Self::Dots => [rows, job.share(columns, 16)],
            Self::FlippedDots => [job.share(rows, 16), columns],
            Self::Stream => [rows, columns.div_ceil(threads).next_multiple_of(16)],
            // Each block packs its own columns of B and reads its own rows of A, so neither side is cut thin.
            Self::Outer => {
                let (tasks, panel) = ((rows * columns).div_ceil(job.share(rows * columns, 1)), outer::panel::<V>());
                let rounded = |count: usize| if count > threads { count / threads * threads } else { count.max(1) };
                let across = rounded((columns / (4 * panel)).min(tasks));
                let least = threads.div_ceil(across);
                let down = (rows / 96).min(tasks / across).max(least);
                let down = if across % threads == 0 { down } else { rounded(down) };
                [
                    rows.div_ceil(down).next_multiple_of(outer::STRIP_ROWS),
                    columns.div_ceil(across).next_multiple_of(panel),
                ]
            }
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
