//! Attention that never holds its scores, and rotary positions. All in float32.

use super::declare::op;
use super::matmul::batch_dims;
use super::{Emit, Rule, require_same_dtype, require_shape};
use crate::dtype::DType;
use crate::error::{Result, ensure};
use crate::layout::{Shape, broadcasts_to};
use crate::tensor::Operand;

op! {
    /// `softmax(scale * query keyᵀ + mask) value`. Key and value may have fewer heads, in dim -3, than the query. With
    /// `causal`, query `i` sees the keys up to `i + causal`. The second result has two numbers for each query: what was
    /// taken off its scores, and what their exponentials were multiplied by.
    Internal Attention "attention" (query, key, value, mask?) -> 2 { scale: f64, causal: Option<isize> }
    /// The gradients of `attention`'s query, key and value, from its results.
    Internal AttentionGrad "attentionGrad" (grad, query, key, value, output, statistics, mask?) -> 3
    { scale: f64, causal: Option<isize> }
    /// Turns pairs along the last dim by angles: neighbours if `interleaved`, else one from each half.
    Internal Rotary "rotary" (input, cos, sin) -> 1 { interleaved: bool }
}

fn require_single(inputs: &[Operand]) -> Result<()> {
    ensure!(inputs[0].dtype() == DType::F32, DType, "expected float32, not {}", inputs[0].dtype());
    require_same_dtype(inputs)
}

/// A shape that has dims, with another last size.
fn with_last(shape: &[usize], size: usize) -> Shape {
    let mut changed = Shape::from(shape);
    changed[shape.len() - 1] = size;
    changed
}

/// The shapes of attention's two results.
fn attended([query, key, value]: [&Operand; 3], mask: &Operand) -> Result<[Shape; 2]> {
    let (q, k, v, rank) = (query.shape(), key.shape(), value.shape(), query.rank());
    let fits = || {
        let shared = batch_dims(q).iter().zip(k).enumerate();
        let mut shared = shared.map(|(dim, (a, b))| if dim + 3 == rank { a.is_multiple_of(*b) } else { a == b });
        k[rank - 1] == q[rank - 1] && k[..rank - 1] == v[..rank - 1] && shared.all(|fits| fits)
    };
    let filled = [query, key, value].iter().all(|operand| operand.rank() == rank && operand.numel() > 0);
    ensure!(rank >= 2 && filled && fits(), Shape, "query {q:?}, key {k:?} and value {v:?} do not fit together");
    let (scores, mask) = (with_last(q, k[rank - 2]), mask.if_present().map_or(&[][..], Operand::shape));
    ensure!(broadcasts_to(mask, &scores), Shape, "cannot broadcast the mask {mask:?} to the scores {scores:?}");
    Ok([with_last(q, v[rank - 1]), with_last(q, 2)])
}

impl Rule for Attention {
    fn plan(&self, inputs: &[Operand], emit: Emit) -> Result<()> {
        require_single(inputs)?;
        attended([&inputs[0], &inputs[1], &inputs[2]], &inputs[3])?.iter().try_for_each(|shape| emit(shape, DType::F32))
    }
}

impl Rule for AttentionGrad {
    fn plan(&self, inputs: &[Operand], emit: Emit) -> Result<()> {
        require_single(inputs)?;
        let [output, statistics] = attended([&inputs[1], &inputs[2], &inputs[3]], &inputs[6])?;
        require_shape("the gradient", &inputs[0], &output)?;
        require_shape("the output", &inputs[4], &output)?;
        require_shape("the statistics", &inputs[5], &statistics)?;
        inputs[1..4].iter().try_for_each(|input| emit(input.shape(), DType::F32))
    }
}

impl Rule for Rotary {
    fn plan(&self, inputs: &[Operand], emit: Emit) -> Result<()> {
        require_single(inputs)?;
        let shape = inputs[0].shape();
        let width = shape.last().copied().unwrap_or(1);
        for angles in inputs[1..].iter().map(Operand::shape) {
            let halves = angles.last().is_some_and(|&size| 2 * size == width);
            ensure!(
                halves && broadcasts_to(angles, &with_last(shape, width / 2)),
                Shape,
                "cannot turn {shape:?} by {angles:?}"
            );
        }
        emit(shape, DType::F32)
    }
}
