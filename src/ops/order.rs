//! Sorting and searching. NaN comes after every number, and the two zeros are equal.

use super::declare::op;
use super::{Emit, Rule, require_same_dtype};
use crate::dtype::DType;
use crate::error::{Result, ensure};
use crate::layout::{Shape, shape_from, wrap_dim};
use crate::tensor::Operand;

op! {
    /// The first `count` of the indices that put a dim in order. Equal elements keep their order.
    Internal Argsort "argsort" (input) -> 1 { dim: isize, descending: bool, count: isize }
    /// Where each value would go in a sorted last dim: before the elements that equal it, or to their `right`.
    Internal SearchSorted "searchSorted" (sorted, values) -> 1 { right: bool }
    /// The indices of the first `count` elements that are set, one row each. Rows past the last such element are zeros.
    Internal Nonzero "nonzero" (mask) -> 1 { count: isize }
}

impl Rule for Argsort {
    fn plan(&self, inputs: &[Operand], emit: Emit) -> Result<()> {
        let (mut shape, dim) = (Shape::from(inputs[0].shape()), wrap_dim(self.dim, inputs[0].rank())?);
        let fits = (isize::from(shape.is_empty())..=inputs[0].size(dim) as isize).contains(&self.count);
        ensure!(fits, Index, "cannot pick {} elements along dim {dim} of {shape:?}", self.count);
        if let Some(size) = shape.get_mut(dim) {
            *size = self.count as usize;
        }
        emit(&shape, DType::I64)
    }
}

impl Rule for SearchSorted {
    fn plan(&self, inputs: &[Operand], emit: Emit) -> Result<()> {
        require_same_dtype(inputs)?;
        let (sorted, values) = (inputs[0].shape(), inputs[1].shape());
        let fits = sorted
            .split_last()
            .is_some_and(|(_, batch)| batch.is_empty() || values.split_last().is_some_and(|(_, other)| other == batch));
        ensure!(
            fits,
            Shape,
            "cannot search {sorted:?} for {values:?}: it must be 1-D, or differ in the last dim alone"
        );
        emit(values, DType::I64)
    }
}

impl Rule for Nonzero {
    fn plan(&self, inputs: &[Operand], emit: Emit) -> Result<()> {
        ensure!(inputs[0].dtype() == DType::Bool, DType, "a mask must be bool, not {}", inputs[0].dtype());
        emit(&shape_from(&[self.count, inputs[0].rank() as isize])?, DType::I64)
    }
}
