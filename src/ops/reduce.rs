//! Reductions. `dims` lists the dims to reduce, so an empty list reduces nothing.

use super::declare::op;
use super::{Emit, Ints, Rule};
use crate::dtype::DType;
use crate::error::{Result, ensure};
use crate::layout::{Shape, dim_mask};
use crate::tensor::Operand;

op! {
    /// The sum over `dims`. Integers and bools sum to int64 unless `dtype` says otherwise.
    Core Sum "sum" (input) -> 1 { dims: Ints, keepdim: bool, dtype: Option<DType> }
    /// The mean over `dims`.
    Core Mean "mean" (input) -> 1 { dims: Ints, keepdim: bool, dtype: Option<DType> }
    /// The product over `dims`.
    Core Prod "prod" (input) -> 1 { dims: Ints, keepdim: bool, dtype: Option<DType> }
    /// The largest element over `dims`; NaN if there is one.
    Core Amax "amax" (input) -> 1 { dims: Ints, keepdim: bool }
    /// The smallest element over `dims`; NaN if there is one.
    Core Amin "amin" (input) -> 1 { dims: Ints, keepdim: bool }
    /// The index of the first largest element along a dim, or of the first NaN.
    Core Argmax "argmax" (input) -> 1 { dim: isize, keepdim: bool }
    /// The index of the first smallest element along a dim, or of the first NaN.
    Core Argmin "argmin" (input) -> 1 { dim: isize, keepdim: bool }
}

fn reduced_shape(input: &Operand, dims: &[isize], keepdim: bool) -> Result<Shape> {
    let mask = dim_mask(dims, input.rank())?;
    let size_of =
        |(dim, &size): (usize, &usize)| if (mask >> dim) & 1 == 0 { Some(size) } else { keepdim.then_some(1) };
    Ok(input.shape().iter().enumerate().filter_map(size_of).collect())
}

/// As [`reduced_shape`], for reductions that have no value to give for no elements.
fn extremum_shape(input: &Operand, dims: &[isize], keepdim: bool) -> Result<Shape> {
    let mask = dim_mask(dims, input.rank())?;
    for (dim, &size) in input.shape().iter().enumerate() {
        ensure!(size > 0 || (mask >> dim) & 1 == 0, Shape, "dim {dim} of {:?} has no element to pick", input.shape());
    }
    reduced_shape(input, dims, keepdim)
}

/// The dtype of a sum or a product.
pub(super) fn total_dtype(input: &Operand, wanted: Option<DType>) -> DType {
    let dtype = input.dtype();
    wanted.unwrap_or(if dtype.is_float() || dtype == DType::U64 { dtype } else { DType::I64 })
}

impl Rule for Sum {
    fn plan(&self, inputs: &[Operand], emit: Emit) -> Result<()> {
        emit(&reduced_shape(&inputs[0], &self.dims, self.keepdim)?, total_dtype(&inputs[0], self.dtype))
    }
}

impl Rule for Prod {
    fn plan(&self, inputs: &[Operand], emit: Emit) -> Result<()> {
        emit(&reduced_shape(&inputs[0], &self.dims, self.keepdim)?, total_dtype(&inputs[0], self.dtype))
    }
}

impl Rule for Mean {
    fn plan(&self, inputs: &[Operand], emit: Emit) -> Result<()> {
        let dtype = self.dtype.unwrap_or(inputs[0].dtype());
        ensure!(dtype.is_float(), DType, "cannot average in {dtype}; cast the input, or pass a floating-point dtype");
        emit(&reduced_shape(&inputs[0], &self.dims, self.keepdim)?, dtype)
    }
}

impl Rule for Amax {
    fn plan(&self, inputs: &[Operand], emit: Emit) -> Result<()> {
        emit(&extremum_shape(&inputs[0], &self.dims, self.keepdim)?, inputs[0].dtype())
    }
}

impl Rule for Amin {
    fn plan(&self, inputs: &[Operand], emit: Emit) -> Result<()> {
        emit(&extremum_shape(&inputs[0], &self.dims, self.keepdim)?, inputs[0].dtype())
    }
}

impl Rule for Argmax {
    fn plan(&self, inputs: &[Operand], emit: Emit) -> Result<()> {
        emit(&extremum_shape(&inputs[0], &[self.dim], self.keepdim)?, DType::I64)
    }
}

impl Rule for Argmin {
    fn plan(&self, inputs: &[Operand], emit: Emit) -> Result<()> {
        emit(&extremum_shape(&inputs[0], &[self.dim], self.keepdim)?, DType::I64)
    }
}
