//! Each op's dispatches. A file here prepares the kernels of the file of its name under `wgsl/`.

mod attention;
mod conv;
mod create;
mod fusion;
mod index;
mod matrix;
mod normalize;
mod optimize;
mod order;
pub mod pointwise;
mod pool;
mod product;
mod quantized;
mod reduce;
mod scan;
mod tiled_attention;
mod tiled_product;
mod tiles;
mod transpose;

pub use fusion::{Epilogue, Fusion, LONGEST_FUSED};
pub use product::FEW_ROWS;

use super::variants::runnable;
use super::{Adapter, DispatchList, View};
use margay::error::Result;
use margay::ops::{Compute, Op};

/// An op's GPU implementation. The inputs have passed the op's rule, and the results are as the rule emitted them. An
/// input that is written overlaps no other.
trait Lower {
    fn lower(&self, list: &mut DispatchList, inputs: &[View], results: &[View]) -> Result<()>;
}

/// The names of all the variants that an adapter can run.
pub fn variants(adapter: &Adapter) -> Vec<&'static str> {
    [
        runnable(tiled_product::PRODUCTS, adapter),
        runnable(tiled_attention::ATTENTIONS, adapter),
        runnable(reduce::REDUCTIONS, adapter),
        runnable(normalize::ROWS, adapter),
        runnable(scan::SCANS, adapter),
        runnable(order::SORTS, adapter),
        runnable(transpose::TRANSPOSES, adapter),
    ]
    .concat()
}

pub fn lower(list: &mut DispatchList, op: &Op, inputs: &[View], results: &[View]) -> Result<()> {
    macro_rules! dispatch {
        ($($op:ident),*) => {
            match op {
                Op::Pointwise(op) => list.pointwise(*op, inputs, results.first().unwrap_or(&inputs[0])),
                $(Op::Compute(Compute::$op(op)) => op.lower(list, inputs, results),)*
                _ => {
                    list.supported = false;
                    Ok(())
                }
            }
        };
    }
    dispatch! {
        Cast, Assign, StridedSum,
        Arange, Random,
        Gather, Scatter, IndexSelect, PickBlocks, IndexAdd, IndexCopy, WrapIndex,
        Matmul, Conv, ConvInputGrad, ConvWeightGrad,
        Attention, AttentionGrad, Rotary,
        Softmax, SoftmaxGrad, LayerNorm, LayerNormGrad, CrossEntropy, CrossEntropyGrad,
        AdamStep,
        Argsort, SearchSorted, Nonzero,
        MaxPool, AvgPool, AvgPoolGrad,
        Sum, Mean, Prod, Amax, Amin, Argmax, Argmin,
        Cumsum, Cumprod, Logcumsumexp, RunningIndex, Recurrence
    }
}
