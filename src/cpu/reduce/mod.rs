//! Sums, products and extrema over any dims of any layout.
//!
//! Floats are combined in their own type only a few at a time, and those partial results in float64, so the error of a
//! sum does not grow with its length.

mod folds;
#[allow(unsafe_code)]
mod pass;

use folds::Folds;
use pass::Pass;

use super::Kernel;
use super::copy::fill;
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

macro_rules! kernels {
    ($($op:ident $reducer:ident $averages:literal),*) => {$(
        impl Kernel for $op {
            fn run(&self, inputs: &[Operand], results: &[Operand]) -> Result<()> {
                let folds = Folds::new::<formulas::$reducer>(inputs[0].dtype(), results[0].dtype());
                reduce(&folds, $averages, &inputs[0], &self.dims, &results[0])
            }
        }
    )*};
}
kernels!(Sum Add false, Mean Add true, Prod Mul false, Amax Maximum false, Amin Minimum false);
