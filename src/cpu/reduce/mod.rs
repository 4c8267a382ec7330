//! Sums, products and extrema over any dims of any layout.
//!
//! Floats are combined in their own type only a few at a time, and those partial results in float64, so the error of a
//! sum does not grow with its length.

mod folds;
#[allow(unsafe_code)]
mod pass;

use folds::Folds;
use pass::Pass;

use super::copy::fill;
use super::{Kernel, dense};
use crate::dtype::DType;
use crate::error::Result;
use crate::layout::dim_mask;
use crate::ops::pointwise::formulas;
use crate::ops::reduce::{Amax, Amin, Mean, Prod, Sum};
use crate::tensor::Operand;

fn reduce(folds: &Folds, averages: bool, input: &Operand, dims: &[isize], result: &Operand) -> Result<()> {
    if input.numel() == 0 {
        fill(result, if averages { f64::NAN } else { folds.identity });
        return Ok(());
    }
    Pass::reduce(folds, averages, input, dim_mask(dims, input.rank())?, result)
}

/// Up to this many elements, setting up a pass takes longer than adding them one by one.
const FEW: usize = 64;

/// Sums a few contiguous float32 elements over their leading dims, as for a loss or a bias's gradient, if that is the call.
fn add_few(averages: bool, input: &Operand, dims: &[isize], result: &Operand) -> Result<bool> {
    let is_few = (1..=FEW).contains(&input.numel()) && [input.dtype(), result.dtype()] == [DType::F32; 2];
    let leads = dims.iter().zip(0..).all(|(&dim, at)| dim == at);
    if !(is_few && leads && !dims.is_empty() && input.is_contiguous()) {
        return Ok(false);
    }
    let (values, mut sums) =
        (&dense::storage::<f32>(input)[input.offset()..][..input.numel()], dense::write::<f32>(result)?);
    let (width, count) = (sums.len(), if averages { values.len() / sums.len() } else { 1 });
    for (column, sum) in sums.iter_mut().enumerate() {
        let total = values[column..].iter().step_by(width).fold(0.0, |total, &value| total + f64::from(value));
        *sum = (total / count as f64) as f32;
    }
    Ok(true)
}

macro_rules! kernels {
    ($($op:ident $reducer:ident $adds:literal $averages:literal),*) => {$(
        impl Kernel for $op {
            fn run(&self, inputs: &[Operand], results: &[Operand]) -> Result<()> {
                if $adds && add_few($averages, &inputs[0], &self.dims, &results[0])? {
                    return Ok(());
                }
                let folds = Folds::new::<formulas::$reducer>(inputs[0].dtype(), results[0].dtype());
                reduce(&folds, $averages, &inputs[0], &self.dims, &results[0])
            }
        }
    )*};
}
// Each op with its formula, whether it adds, and whether it averages.
kernels!(Sum Add true false, Mean Add true true, Prod Mul false false, Amax Maximum false false, Amin Minimum false false);
