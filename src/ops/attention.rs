//! Attention that never holds its scores, and rotary positions. All in float32.

use super::declare::op;
use super::matmul::batch_dims;
use super::{Emit, Rule, require_same_dtype, require_shape};
use crate::dtype::DType;
use crate::error::{Result, ensure};
use crate::layout::{Shape, broadcasts_to};
use crate::tensor::Operand;

op! {
    /// `softmax(scale * query keyᵀ + mask + padding) value`. Key and value may have fewer heads, in dim -3, than the
    /// query. With `causal`, query `i` sees the keys up to `i + causal`. With `seeds`, which holds one random int32 for
    /// each query, weights are dropped with probability `dropout`. The second result has two numbers for each query:
    /// what was taken off its scores, and what their exponentials were multiplied by.
    Internal Attention "attention" (query, key, value, mask?, padding?, seeds?) -> 2
    { scale: f64, causal: Option<isize>, dropout: f64 }
    /// The gradients of `attention`'s query, key and value, from its results.
    Internal AttentionGrad "attentionGrad" (grad, query, key, value, output, statistics, mask?, padding?, seeds?) -> 3
    { scale: f64, causal: Option<isize>, dropout: f64 }
    /// Turns pairs along the last dim by angles: neighbours if `interleaved`, else one from each half.
    Internal Rotary "rotary" (input, cos, sin) -> 1 { interleaved: bool }
}

/// Which weights attention drops. Both directions work that out from the seeds, so nothing as large as the scores is kept.
///
/// The weight of key `j` for a query stays if the top 24 bits of `x` are at least `threshold`, where in 32 bits
/// `x = seed ^ (j * SPREAD)`, and then `x = (x ^ (x >> shift)) * factor` for each of the `ROUNDS`.
#[derive(Clone, Copy)]
pub struct Dropout {
    pub threshold: u32,
    /// What a weight that stays is multiplied by.
    pub factor: f64,
}

impl Dropout {
    pub const SPREAD: u32 = 0x9e37_79b9;
    /// The shifts and factors of Wellons's `lowbias32` hash.
    pub const ROUNDS: [(u32, u32); 2] = [(16, 0x7feb_352d), (15, 0x846c_a68b)];

    pub fn new(probability: f64) -> Self {
        let factor = if probability < 1.0 { 1.0 / (1.0 - probability) } else { 0.0 };
        Self { threshold: (probability * f64::from(1 << 24)) as u32, factor }
    }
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
fn attended([query, key, value]: [&Operand; 3], [mask, padding, seeds]: [&Operand; 3]) -> Result<[Shape; 2]> {
    let (q, k, v, rank) = (query.shape(), key.shape(), value.shape(), query.rank());
    let fits = || {
        let shared = batch_dims(q).iter().zip(k).enumerate();
        let mut shared = shared.map(|(dim, (a, b))| if dim + 3 == rank { a.is_multiple_of(*b) } else { a == b });
        k[rank - 1] == q[rank - 1] && k[..rank - 1] == v[..rank - 1] && shared.all(|fits| fits)
    };
    let filled = [query, key, value].iter().all(|operand| operand.rank() == rank && operand.numel() > 0);
    ensure!(rank >= 2 && filled && fits(), Shape, "query {q:?}, key {k:?} and value {v:?} do not fit together");
    let scores = with_last(q, k[rank - 2]);
    for mask in [mask, padding].into_iter().filter_map(Operand::if_present).map(Operand::shape) {
        ensure!(broadcasts_to(mask, &scores), Shape, "cannot broadcast the mask {mask:?} to the scores {scores:?}");
    }
    if let Some(seeds) = seeds.if_present() {
        let fits = seeds.dtype() == DType::I32 && broadcasts_to(seeds.shape(), &with_last(q, 1));
        ensure!(fits, Shape, "expected one int32 seed for each query");
    }
    Ok([with_last(q, v[rank - 1]), with_last(q, 2)])
}

impl Rule for Attention {
    fn plan(&self, inputs: &[Operand], emit: Emit) -> Result<()> {
        require_single(&inputs[..5])?;
        let shapes = attended([&inputs[0], &inputs[1], &inputs[2]], [&inputs[3], &inputs[4], &inputs[5]])?;
        shapes.iter().try_for_each(|shape| emit(shape, DType::F32))
    }
}

impl Rule for AttentionGrad {
    fn plan(&self, inputs: &[Operand], emit: Emit) -> Result<()> {
        require_single(&inputs[..8])?;
        let [output, statistics] =
            attended([&inputs[1], &inputs[2], &inputs[3]], [&inputs[6], &inputs[7], &inputs[8]])?;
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
