//! The index of the largest or smallest element along a dim.

use super::{Kernel, dense, with_element};
use crate::dtype::Element;
use crate::error::Result;
use crate::layout::wrap_dim;
use crate::ops::reduce::{Argmax, Argmin};
use crate::tensor::Operand;

/// The first element that no other beats, or the first NaN.
#[inline(never)]
fn position<T: Element>(row: &[T], keeps: impl Fn(T, T) -> bool) -> usize {
    let (mut best, mut found) = (row[0], 0);
    for (at, &value) in row.iter().enumerate() {
        if !keeps(best, value) {
            if value.partial_cmp(&value).is_none() {
                return at;
            }
            (best, found) = (value, at);
        }
    }
    found
}

fn search<T: Element>(input: &Operand, dim: isize, largest: bool, result: &Operand) -> Result<()> {
    let dim = wrap_dim(dim, input.rank())?;
    let rows = dense::read_rows::<T>(input, dim)?;
    for (row, index) in rows.chunks_exact(input.size(dim)).zip(dense::write::<i64>(result)?.iter_mut()) {
        *index = if largest { position(row, |best, x| best >= x) } else { position(row, |best, x| best <= x) } as i64;
    }
    Ok(())
}

impl Kernel for Argmax {
    fn run(&self, inputs: &[Operand], results: &[Operand]) -> Result<()> {
        with_element!(inputs[0].dtype(), search(&inputs[0], self.dim, true, &results[0]))
    }
}

impl Kernel for Argmin {
    fn run(&self, inputs: &[Operand], results: &[Operand]) -> Result<()> {
        with_element!(inputs[0].dtype(), search(&inputs[0], self.dim, false, &results[0]))
    }
}
