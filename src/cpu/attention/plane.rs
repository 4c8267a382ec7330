//! One head's matrix where it lies, and the register kernels that read it through raw pointers.

use std::array::from_fn;

use crate::cpu::simd::slices::Stepper;
use crate::cpu::simd::{F32x4, Vector, transpose};

/// The queries that are worked on together, one in each lane.
pub const LANES: usize = 8;
/// A number for each of those queries.
pub type Lanes = [f32; LANES];

/// Applies a formula to both vectors of some [`Lanes`].
#[inline(always)]
pub fn each<const N: usize>(inputs: [&Lanes; N], formula: impl Fn([F32x4; N]) -> F32x4) -> Lanes {
    let mut lanes = [0.0; LANES];
    for at in [0, 4] {
        formula(from_fn(|input| F32x4::load(&inputs[input][at..]))).store(&mut lanes[at..]);
    }
    lanes
}

/// A matrix with any strides. An index that leaves `data` is a panic.
#[derive(Clone, Copy)]
pub struct Plane<'a> {
    pub data: &'a [f32],
    pub offset: isize,
    pub strides: [isize; 2],
}

impl<'a> Plane<'a> {
    pub fn of(rows: &'a [Lanes]) -> Self {
        Self { data: rows.as_flattened(), offset: 0, strides: [LANES as isize, 1] }
    }

    pub fn t(self) -> Self {
        Self { strides: [self.strides[1], self.strides[0]], ..self }
    }

    #[inline(always)]
    pub fn starting_at(self, row: usize) -> Self {
        Self { offset: self.offset + row as isize * self.strides[0], ..self }
    }

    #[inline(always)]
    pub fn at(&self, row: usize, column: usize) -> f32 {
        self.data[(self.starting_at(row).offset + column as isize * self.strides[1]) as usize]
    }

    /// For a plane whose rows are dense.
    #[inline(always)]
    pub fn row(&self, row: usize, length: usize) -> &'a [f32] {
        &self.data[self.starting_at(row).offset as usize..][..length]
    }

    /// The first element, after a check that the corners of a rectangle, and so all of it, lie in the data.
    #[inline(never)]
    fn start(&self, rows: usize, columns: usize) -> *const f32 {
        let (first, last) = crate::layout::reach(&[rows, columns], &self.strides, self.offset as usize);
        assert!(rows > 0 && columns > 0 && first >= 0 && last < self.data.len() as i64);
        self.data.as_ptr().wrapping_offset(self.offset)
    }
}

#[inline(always)]
unsafe fn load(start: *const f32, vector: usize) -> F32x4 {
    // SAFETY: the caller vouches for the vector.
    unsafe { start.cast::<F32x4>().add(vector).read_unaligned() }
}

/// `c = a b`, plus the old `c` times `kept` if that is given. `a` is read one number at a time, so it needs no packing.
pub fn multiply(c: &mut [Lanes], a: Plane, b: &[Lanes], kept: Option<&Lanes>) {
    let (tiles, rest) = c.as_chunks_mut::<4>();
    if !tiles.is_empty() {
        (if a.strides[0] == 1 { multiply_tiles::<4, true> } else { multiply_tiles::<4, false> })(tiles, a, b, kept);
    }
    if !rest.is_empty() {
        multiply_tiles::<1, false>(rest.as_chunks_mut().0, a.starting_at(4 * tiles.len()), b, kept);
    }
}

/// With `ADJACENT`, the rows of `a` are one element apart.
#[inline(never)]
fn multiply_tiles<const ROWS: usize, const ADJACENT: bool>(
    c: &mut [[Lanes; ROWS]],
    a: Plane,
    b: &[Lanes],
    kept: Option<&Lanes>,
) {
    let (start, [stride, step], stepper) = (a.start(ROWS * c.len(), b.len()), a.strides, Stepper::default());
    for (tile, c) in c.iter_mut().enumerate() {
        let (mut a, mut b) = (start.wrapping_offset((ROWS * tile) as isize * stride), b.as_ptr_range());
        let mut sums = [[F32x4::from(0.0); 2]; ROWS];
        loop {
            // SAFETY: `start` checked every element of `a` that the rows pass over, and that `b` is not empty.
            unsafe {
                let across = [load(b.start.cast(), 0), load(b.start.cast(), 1)];
                for (row, sums) in sums.iter_mut().enumerate() {
                    let a = F32x4::splat(*if ADJACENT { a.add(row) } else { a.offset(row as isize * stride) });
                    *sums = [a.mul_add(across[0], sums[0]), a.mul_add(across[1], sums[1])];
                }
            }
            (a, b.start) = (stepper.step(a, step as usize), stepper.step(b.start, 1));
            if b.start == b.end {
                break;
            }
        }
        if let Some(kept) = kept {
            for (sums, c) in sums.iter_mut().zip(c.iter()) {
                *sums = from_fn(|half| F32x4::load(&c[4 * half..]).mul_add(F32x4::load(&kept[4 * half..]), sums[half]));
            }
        }
        for (c, [low, high]) in c.iter_mut().zip(sums) {
            low.store(c);
            high.store(&mut c[4..]);
        }
    }
}

/// `scale` times the dot product of `x` with each dense row of `a`, for whole vectors of `x`. Rows from `count` on
/// repeat the one before.
#[inline(never)]
pub fn dots(c: &mut [[f32; 4]], a: Plane, count: usize, x: &[[f32; 4]], scale: f32) {
    assert!(a.strides[1] == 1);
    let start = a.start(count, 4 * x.len());
    for (tile, c) in c.iter_mut().enumerate() {
        let rows: [_; 4] =
            from_fn(|row| start.wrapping_offset((count - 1).min(4 * tile + row) as isize * a.strides[0]));
        let mut sums = [F32x4::from(0.0); 4];
        for (at, x) in x.iter().enumerate() {
            let x = F32x4::load(x);
            // SAFETY: `start` checked the rows.
            sums = from_fn(|row| unsafe { load(rows[row], at) }.mul_add(x, sums[row]));
        }
        let [p, q, r, s] = transpose(from_fn(|row| sums[row].0)).map(F32x4);
        (((p + q) + (r + s)) * F32x4::splat(scale)).store(c);
    }
}

/// `scale` times the sum of the dense rows of `a`, each times its weight.
#[inline(never)]
pub fn blend<const VECTORS: usize>(c: &mut [[f32; 4]; VECTORS], a: Plane, weights: &[f32], scale: f32) {
    assert!(a.strides[1] == 1);
    let (mut row, mut sums) = (a.start(weights.len(), 4 * VECTORS), [F32x4::from(0.0); VECTORS]);
    for &weight in weights {
        // SAFETY: `start` checked the rows.
        sums = from_fn(|vector| unsafe { load(row, vector) }.mul_add(F32x4::splat(weight), sums[vector]));
        row = row.wrapping_offset(a.strides[0]);
    }
    c.iter_mut().zip(sums).for_each(|(c, sum)| (sum * F32x4::splat(scale)).store(c));
}
