//! A checked view of a strided matrix, and the register kernels that read it through raw pointers.

use std::array::from_fn;

use crate::cpu::grid::{self, Grid};
use crate::cpu::simd::{Float, Vector};
use crate::dtype::Element;
use crate::layout::reach;

/// A matrix with any strides. Every element lies in `data`.
#[derive(Clone, Copy)]
pub struct Matrix<'a, T> {
    data: &'a [T],
    offset: usize,
    shape: [usize; 2],
    strides: [isize; 2],
}

impl<'a, T: Element> Matrix<'a, T> {
    pub fn new(data: &'a [T], offset: usize, shape: [usize; 2], strides: [isize; 2]) -> Self {
        let (first, last) = reach(&shape, &strides, offset);
        assert!(shape.contains(&0) || (first >= 0 && last < data.len() as i64));
        // A dim of size 1 is contiguous, whatever its stride.
        Self { data, offset, shape, strides: from_fn(|dim| if shape[dim] == 1 { 1 } else { strides[dim] }) }
    }

    pub fn row_major(data: &'a [T], rows: usize, columns: usize, row_stride: usize) -> Self {
        Self::new(data, 0, [rows, columns], [row_stride as isize, 1])
    }

    pub fn rows(&self) -> usize {
        self.shape[0]
    }

    pub fn columns(&self) -> usize {
        self.shape[1]
    }

    pub fn row_stride(&self) -> isize {
        self.strides[0]
    }

    pub fn has_dense_rows(&self) -> bool {
        self.strides[1] == 1
    }

    pub fn t(self) -> Self {
        Self { shape: [self.shape[1], self.shape[0]], strides: [self.strides[1], self.strides[0]], ..self }
    }

    /// At most `rows` by `columns`, from an element of the matrix on.
    #[inline]
    pub fn block(self, row: usize, column: usize, rows: usize, columns: usize) -> Self {
        assert!(row < self.rows() && column < self.columns());
        let offset =
            self.offset.wrapping_add_signed(row as isize * self.strides[0] + column as isize * self.strides[1]);
        Self { offset, shape: [rows.min(self.rows() - row), columns.min(self.columns() - column)], ..self }
    }

    fn start(&self) -> *const T {
        self.data.as_ptr().wrapping_add(self.offset)
    }

    /// Copies the matrix into `buffer` with its rows `row_stride` apart.
    pub fn pack(self, buffer: &mut [T], row_stride: usize) -> Matrix<'_, T> {
        let [rows, columns] = self.shape;
        assert!(columns <= row_stride && rows * row_stride <= buffer.len());
        let source = Grid {
            row_stride: self.strides[0],
            column_stride: self.strides[1],
            ..Grid::dense(self.start().cast(), T::DTYPE, 0)
        };
        // SAFETY: the matrix lies in its data, and the buffer was just checked.
        unsafe { grid::copy(Grid::dense(buffer.as_mut_ptr().cast(), T::DTYPE, row_stride), source, (rows, columns)) };
        Matrix { data: buffer, offset: 0, shape: self.shape, strides: [row_stride as isize, 1] }
    }
}

/// The most vectors across a tile. Three rows of three are nine accumulators, which with three vectors of B, one of A
/// and a product fill the registers that V8 hands out on x86.
pub const TILE_VECTORS: usize = 3;
/// A multiple of every tile's height.
pub const STRIP_ROWS: usize = 12;

/// The pointers and strides of one tile's operands.
#[derive(Clone, Copy)]
struct Tile<T> {
    a: *const T,
    a_stride: isize,
    b: *const T,
    b_stride: isize,
    c: *mut T,
    c_stride: usize,
    depth: usize,
    accumulate: bool,
}

type TileKernel<T> = unsafe fn(&Tile<T>);

#[inline(never)]
unsafe fn tile<V: Vector, const ROWS: usize, const VECTORS: usize>(tile: &Tile<V::Lane>) {
    let mut sums = [[V::from(0.0); VECTORS]; ROWS];
    // SAFETY: `multiply_strip` checked that the tile lies in all three matrices.
    unsafe {
        let rows: [_; ROWS] = from_fn(|row| tile.a.offset(row as isize * tile.a_stride));
        let (mut b, b_stride) = (tile.b, tile.b_stride);
        for k in 0..tile.depth {
            let across: [V; VECTORS] = from_fn(|vector| b.cast::<V>().add(vector).read_unaligned());
            for (sums, row) in sums.iter_mut().zip(rows) {
                let a = V::splat(row.add(k).read());
                *sums = from_fn(|vector| a.mul_add(across[vector], sums[vector]));
            }
            b = b.wrapping_offset(b_stride);
        }
        for (row, sums) in sums.into_iter().enumerate() {
            for (vector, sum) in sums.into_iter().enumerate() {
                let c = tile.c.add(row * tile.c_stride).cast::<V>().add(vector);
                c.write_unaligned(if tile.accumulate { sum + c.read_unaligned() } else { sum });
            }
        }
    }
}

/// `c = a b`, or `c += a b`, for the first `columns` columns of a `b` that is one to three whole vectors wide. Both
/// have dense rows.
pub fn multiply_strip<V: Vector>(
    c: &mut [V::Lane],
    c_stride: usize,
    a: Matrix<V::Lane>,
    b: Matrix<V::Lane>,
    columns: usize,
    accumulate: bool,
) {
    let (rows, vectors) = (a.rows(), b.columns() / V::LANES);
    assert!(a.has_dense_rows() && b.has_dense_rows() && a.columns() == b.rows() && rows > 0 && rows <= STRIP_ROWS);
    assert!(vectors * V::LANES == b.columns() && vectors <= TILE_VECTORS && (1..=b.columns()).contains(&columns));
    assert!((rows - 1) * c_stride + columns <= c.len());
    let mut spare = [[V::from(0.0); TILE_VECTORS]; STRIP_ROWS];
    let whole = columns == b.columns();
    let mut job = Tile {
        a: a.start(),
        a_stride: a.strides[0],
        b: b.start(),
        b_stride: b.strides[0],
        c: if whole { c.as_mut_ptr() } else { spare.as_mut_ptr().cast() },
        c_stride: if whole { c_stride } else { TILE_VECTORS * V::LANES },
        depth: a.columns(),
        accumulate: accumulate && whole,
    };
    let mut left = rows;
    while left > 0 {
        let (height, kernel): (usize, TileKernel<V::Lane>) = match (vectors, left) {
            (3, 1) => (1, tile::<V, 1, 3>),
            (3, 2 | 4) => (2, tile::<V, 2, 3>),
            (3, _) => (3, tile::<V, 3, 3>),
            (2, 4..) => (4, tile::<V, 4, 2>),
            (2, _) => (1, tile::<V, 1, 2>),
            (_, 4..) => (4, tile::<V, 4, 1>),
            (_, _) => (1, tile::<V, 1, 1>),
        };
        // SAFETY: `height` rows are left in A and C, by the checks above.
        unsafe { kernel(&job) };
        job.a = job.a.wrapping_offset(height as isize * job.a_stride);
        job.c = job.c.wrapping_add(height * job.c_stride);
        left -= height;
    }
    if !whole {
        for (row, sums) in spare[..rows].iter().enumerate() {
            for (target, &sum) in c[row * c_stride..][..columns].chunks_mut(V::LANES).zip(sums) {
                (if accumulate { sum + V::load_partial(target, Default::default()) } else { sum })
                    .store_partial(target);
            }
        }
    }
}

/// The dot products of the one row of `a` with each of the `ROWS` rows of `b`. Both have dense rows.
#[inline(never)]
pub fn dots<V: Vector, const ROWS: usize>(a: Matrix<V::Lane>, b: Matrix<V::Lane>) -> [V::Lane; ROWS] {
    let depth = a.columns();
    assert!(a.has_dense_rows() && b.has_dense_rows() && a.rows() == 1 && b.shape == [ROWS, depth]);
    // SAFETY: each row is `depth` dense elements, by the check above.
    unsafe {
        let (a, rows): (_, [_; ROWS]) = (a.start(), from_fn(|row| b.start().offset(row as isize * b.strides[0])));
        let load = |row: *const V::Lane, vector: usize| row.cast::<V>().add(vector).read_unaligned();
        let mut sums = [[V::from(0.0); 2]; ROWS];
        let pairs = depth / (2 * V::LANES);
        for pair in 0..pairs {
            let x = [load(a, 2 * pair), load(a, 2 * pair + 1)];
            for (sums, row) in sums.iter_mut().zip(rows) {
                *sums = from_fn(|half| x[half].mul_add(load(row, 2 * pair + half), sums[half]));
            }
        }
        from_fn(|row| {
            let head = V::Lane::from_f64((sums[row][0] + sums[row][1]).sum());
            (2 * pairs * V::LANES..depth).fold(head, |sum, k| sum + a.add(k).read() * rows[row].add(k).read())
        })
    }
}
