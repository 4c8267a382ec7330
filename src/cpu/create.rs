//! Ranges of numbers.

use super::{Kernel, dense};
use crate::dtype::{Category, DType};
use crate::error::Result;
use crate::ops::create::Arange;
use crate::tensor::Operand;

impl Kernel for Arange {
    fn run(&self, inputs: &[Operand], results: &[Operand]) -> Result<()> {
        let whole = inputs.iter().all(|input| input.promotion().0.category() != Category::Float);
        if whole && !self.dtype.is_float() {
            let (start, step): (i64, i64) = (dense::read_scalar(&inputs[0])?, dense::read_scalar(&inputs[1])?);
            let mut values = dense::write::<i64>(&results[0])?;
            values.iter_mut().zip(0..).for_each(|(value, at)| *value = start.wrapping_add(step.wrapping_mul(at)));
            return Ok(());
        }
        let (start, step): (f64, f64) = (dense::read_scalar(&inputs[0])?, dense::read_scalar(&inputs[1])?);
        let value_at = |at: u32| start + step * f64::from(at);
        if self.dtype == DType::F32 {
            dense::write::<f32>(&results[0])?.iter_mut().zip(0..).for_each(|(value, at)| *value = value_at(at) as f32);
        } else {
            dense::write::<f64>(&results[0])?.iter_mut().zip(0..).for_each(|(value, at)| *value = value_at(at));
        }
        Ok(())
    }
}
