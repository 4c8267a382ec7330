//! The index of the largest or smallest element along a dim.

use super::lines::{self, Line, LineKernel};
use super::parallel::Job;
use super::simd::{F32x4, F64x2, Float, Vector};
use super::{Kernel, dense};
use crate::dtype::DType;
use crate::error::Result;
use crate::layout::wrap_dim;
use crate::ops::reduce::{Argmax, Argmin};
use crate::tensor::Operand;

/// Finds each row's top, and then the first place that has it or a NaN.
struct Search<'a, V> {
    /// −1 to find the smallest element.
    sign: V,
    indices: &'a mut [i64],
}

impl<V: Vector> LineKernel<V> for Search<'_, V> {
    const WRITES: bool = false;

    #[inline(always)]
    fn line<const WOVEN: bool>(&mut self, line: Line<V, WOVEN>, [row, _]: [&[V::Lane]; 2], _: &mut [V::Lane]) {
        let sign = self.sign;
        let top = line.top(row, |[x]| x * sign, V::maximum) * sign;
        let (wins, vectors) = (|x: V| x.eq(top).or(x.nan_mask()), row.chunks_exact(V::LANES).map(V::load));
        if WOVEN {
            let note = |found, (at, x)| wins(x).select(V::splat(Float::from_index(at as u32)), found);
            let found = vectors.enumerate().rev().fold(V::from(0.0), note).to_array();
            for (index, found) in self.indices[line.row..].iter_mut().zip(found.as_ref()) {
                *index = found.to_index().into();
            }
        } else {
            let skipped = V::LANES * vectors.take_while(|&x| !wins(x).any()).count();
            let rest = row[skipped..].iter().take_while(|&&x| !wins(V::splat(x)).any()).count();
            self.indices[line.row] = (skipped + rest) as i64;
        }
    }
}

fn search_floats<V: Vector>(input: &Operand, dim: usize, largest: bool, indices: &mut [i64]) -> Result<()> {
    let (rows, length) = (dense::read_rows::<V::Lane>(input, dim)?, input.size(dim));
    let (rows, sign) = (&*rows, V::from(if largest { 1.0 } else { -1.0 }));
    Job::with_scratch(0.3 * rows.len() as f64, lines::room::<V>(length))?.rows(
        indices,
        1,
        &|first, indices, scratch| {
            let rows = &rows[first * length..][..indices.len() * length];
            lines::run(Search { sign, indices }, length, [rows, &[]], &mut [], scratch);
        },
    );
    Ok(())
}

/// For 64-bit integers. Flipping all bits reverses their order, and flipping the top one makes unsigned ones signed.
fn search_longs(input: &Operand, dim: usize, largest: bool, indices: &mut [i64]) -> Result<()> {
    let flip = if largest { 0 } else { -1 } ^ if input.dtype() == DType::U64 { i64::MIN } else { 0 };
    let (rows, length) = (dense::read_rows::<i64>(&input.reinterpreted(DType::I64), dim)?, input.size(dim));
    for (row, index) in rows.chunks_exact(length).zip(indices) {
        let better = |best: (i64, i64), (&x, at)| if x ^ flip > best.0 { (x ^ flip, at) } else { best };
        *index = row.iter().zip(0..).fold((i64::MIN, 0), better).1;
    }
    Ok(())
}

/// Narrower integers are searched as floats that hold them exactly.
fn search(input: &Operand, dim: isize, largest: bool, result: &Operand) -> Result<()> {
    let kernel = match input.dtype() {
        DType::I64 | DType::U64 => search_longs,
        DType::F64 | DType::I32 | DType::U32 => search_floats::<F64x2>,
        _ => search_floats::<F32x4>,
    };
    kernel(input, wrap_dim(dim, input.rank())?, largest, &mut dense::write(result)?)
}

impl Kernel for Argmax {
    fn run(&self, inputs: &[Operand], results: &[Operand]) -> Result<()> {
        search(&inputs[0], self.dim, true, &results[0])
    }
}

impl Kernel for Argmin {
    fn run(&self, inputs: &[Operand], results: &[Operand]) -> Result<()> {
        search(&inputs[0], self.dim, false, &results[0])
    }
}
