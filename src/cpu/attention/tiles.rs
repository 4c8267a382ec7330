//! The register kernels, which read a head's matrix where it lies, through raw pointers.

use std::array::from_fn;

use crate::cpu::gemm::{Matrix, spread, wide};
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

pub type Plane<'a> = Matrix<'a, f32>;

pub fn plane_of(rows: &[Lanes]) -> Plane<'_> {
    Matrix::row_major(rows.as_flattened(), rows.len(), LANES, LANES)
}

/// The rows from `first` on.
#[inline(always)]
pub fn rows_from(plane: Plane, first: usize) -> Plane {
    plane.block(first, 0, usize::MAX, usize::MAX)
}

/// The first element, after a check that the plane has at least this size, which is not empty.
#[inline(always)]
fn start_of(plane: &Plane, rows: usize, columns: usize) -> *const f32 {
    assert!((1..=plane.rows()).contains(&rows) && (1..=plane.columns()).contains(&columns));
    plane.start()
}

/// # Safety
/// There is a vector at that place.
#[inline(always)]
unsafe fn load(start: *const f32, vector: usize) -> F32x4 {
    // SAFETY: the caller vouches for the vector.
    unsafe { start.cast::<F32x4>().add(vector).read_unaligned() }
}

/// `c = a b`, plus the old `c` times `kept` if that is given. `a` is read one number at a time, so it needs no packing.
pub fn multiply(c: &mut [Lanes], a: Plane, b: &[Lanes], kept: Option<&Lanes>) {
    // Four wide vectors of sums would wait for each other.
    let (tall, c) = c.split_at_mut(if wide::serves::<F32x4>() { c.len() / 8 * 8 } else { 0 });
    if !tall.is_empty() {
        let tiles = tall.as_chunks_mut().0;
        (if a.row_stride() == 1 { multiply_tiles::<8, true> } else { multiply_tiles::<8, false> })(tiles, a, b, kept);
    }
    if c.is_empty() {
        return;
    }
    let (a, (tiles, rest)) = (rows_from(a, tall.len()), c.as_chunks_mut::<4>());
    if !tiles.is_empty() {
        (if a.row_stride() == 1 { multiply_tiles::<4, true> } else { multiply_tiles::<4, false> })(tiles, a, b, kept);
    }
    if !rest.is_empty() {
        multiply_tiles::<1, false>(rest.as_chunks_mut().0, rows_from(a, 4 * tiles.len()), b, kept);
    }
}

/// As [`wide::heat`].
pub fn heat() {
    const DEPTH: usize = 128;
    let (b, mut c) = ([[0.0; LANES]; DEPTH], [[[0.0; LANES]; 8]]);
    let a = Plane::new(b.as_flattened(), 0, [8, DEPTH], [1, 8]);
    for kernel in [multiply_tiles::<8, true>, multiply_tiles::<8, false>] {
        (0..wide::HOT / DEPTH).for_each(|_| kernel(std::hint::black_box(&mut c), a, &b, None));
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
    assert!(!ADJACENT || a.row_stride() == 1);
    let (start, [stride, step], stepper) =
        (start_of(&a, ROWS * c.len(), b.len()), [a.row_stride(), a.t().row_stride()], Stepper::default());
    for (tile, c) in c.iter_mut().enumerate() {
        let (mut a, mut b) = (start.wrapping_offset((ROWS * tile) as isize * stride), b.as_ptr_range());
        let mut sums = [[F32x4::from(0.0); 2]; ROWS];
        loop {
            // SAFETY: `start_of` checked every element of `a` that the rows pass over, and that `b` is not empty.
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

/// `scale` times the dot product of `x`, which is whole vectors, with each dense row of `a`.
#[inline(never)]
pub fn dots(c: &mut [f32], a: Plane, x: &[[f32; 4]], scale: f32) {
    assert!(a.has_dense_rows());
    let start = start_of(&a, c.len(), 4 * x.len());
    for pass in 0..c.len().div_ceil(4) {
        let places = spread::<4>(c.len(), pass);
        let rows: [_; 4] = from_fn(|run| start.wrapping_offset(places[run] as isize * a.row_stride()));
        let mut sums = [F32x4::from(0.0); 4];
        for (at, x) in x.iter().enumerate() {
            let x = F32x4::load(x);
            // SAFETY: `start_of` checked the rows.
            sums = from_fn(|run| unsafe { load(rows[run], at) }.mul_add(x, sums[run]));
        }
        let [p, q, r, s] = transpose(from_fn(|run| sums[run].0)).map(F32x4);
        let dots = (((p + q) + (r + s)) * F32x4::splat(scale)).to_array();
        places.into_iter().zip(dots).for_each(|(place, dot)| c[place] = dot);
    }
}

/// `scale` times the sum of the dense rows of `a`, each times its weight.
#[inline(never)]
pub fn blend<const VECTORS: usize>(c: &mut [[f32; 4]; VECTORS], a: Plane, weights: &[f32], scale: f32) {
    assert!(a.has_dense_rows());
    let (mut row, mut sums) = (start_of(&a, weights.len(), 4 * VECTORS), [F32x4::from(0.0); VECTORS]);
    for &weight in weights {
        // SAFETY: `start_of` checked the rows.
        sums = from_fn(|vector| unsafe { load(row, vector) }.mul_add(F32x4::splat(weight), sums[vector]));
        row = row.wrapping_offset(a.row_stride());
    }
    c.iter_mut().zip(sums).for_each(|(c, sum)| (sum * F32x4::splat(scale)).store(c));
}
