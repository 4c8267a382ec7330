//! The CPU back end: SIMD kernels for the op table.
//!
//! Raw pointers stay in the modules that allow `unsafe`, behind safe functions. Every other kernel works on slices.

#[allow(unsafe_code)]
pub mod parallel;
#[allow(unsafe_code)]
pub mod simd;

mod argmax;
mod attention;
mod cell;
mod conv;
#[allow(unsafe_code)]
mod copy;
mod create;
#[allow(unsafe_code)]
mod dense;
pub(crate) mod gemm;
#[allow(unsafe_code)]
pub(crate) mod grid;
mod index;
mod layer_norm;
mod lines;
mod matmul;
mod optimize;
mod order;
#[allow(unsafe_code)]
mod pixels;
#[allow(unsafe_code)]
mod pointwise;
mod pool;
#[allow(unsafe_code)]
mod quantized;
mod random;
mod reduce;
mod scan;
mod softmax;
#[allow(unsafe_code)]
mod tiles;

pub use copy::{assign, copy_as};
pub use dense::to_vec;
pub use pointwise::{has_dense_path, run as run_pointwise, run_dense};

use crate::error::Result;
use crate::ops::{Compute, compute_ops};
use crate::tensor::{Operand, Tensor};

/// An op's CPU implementation. The inputs have passed the op's rule, and the results are as the rule emitted them. An
/// input that is written overlaps no other.
trait Kernel {
    fn run(&self, inputs: &[Operand], results: &[Operand]) -> Result<()>;
}

/// An engine compiles a whole function at its first call, so each kernel stays in one of its own.
#[inline(never)]
fn run_kernel(kernel: &impl Kernel, inputs: &[Operand], results: &[Operand]) -> Result<()> {
    kernel.run(inputs, results)
}

macro_rules! dispatch {
    ($($module:ident::{$($op:ident),*},)*) => {
        fn dispatch(op: &Compute, inputs: &[Operand], results: &[Operand]) -> Result<()> {
            match op { $($(Compute::$op(op) => run_kernel(op, inputs, results),)*)* }
        }
    };
}
compute_ops!(dispatch);

/// Runs an op whose plan has accepted `inputs`, into `results` of the shapes and dtypes that the plan gave.
pub fn run(op: &Compute, inputs: &[Operand], results: &[Operand]) -> Result<()> {
    let written = &inputs[..op.spec().written];
    let clashes = |at: usize| written.iter().take(at).any(|target| target.may_overlap(&inputs[at]));
    match (0..inputs.len()).find(|&at| clashes(at)) {
        None => dispatch(op, inputs, results),
        Some(at) => with_copy_of(inputs, at, &|inputs| run(op, inputs, results)),
    }
}

/// Calls `then` with one input replaced by a copy, which a write to the original cannot disturb.
#[cold]
fn with_copy_of(inputs: &[Operand], at: usize, then: &dyn Fn(&[Operand]) -> Result<()>) -> Result<()> {
    let copy = copy_as(&inputs[at], inputs[at].dtype())?;
    let mut inputs = inputs.to_vec();
    inputs[at] = copy.operand();
    then(&inputs)
}

/// Runs each kernel that is shaped for 256-bit vectors until the engine optimises it. See [`gemm::wide`].
pub fn heat_wide_kernels() {
    gemm::wide::heat();
    attention::heat();
    quantized::heat();
}

/// Plans an op, allocates its results and runs it.
pub fn evaluate(op: &crate::ops::Op, inputs: &[Operand]) -> Result<Vec<Tensor>> {
    use crate::ops::Op;
    let mut results = Vec::new();
    let mut allocate = |shape: &[usize], dtype| Tensor::empty(shape, dtype).map(|tensor| results.push(tensor));
    match op {
        Op::Pointwise(op) => {
            op.plan(inputs, &mut allocate)?;
            run_pointwise(*op, inputs, &results[0].operand())?;
        }
        Op::Compute(op) => {
            op.plan(inputs, &mut allocate)?;
            run(op, inputs, &results.iter().map(Tensor::operand).collect::<Vec<_>>())?;
        }
        Op::View(_) => unreachable!("a view computes nothing"),
    }
    Ok(results)
}

/// Calls a function that is generic over a vector type, with the one in which a float dtype computes.
macro_rules! with_vector {
    ($dtype:expr, $function:ident($($argument:expr),* $(,)?)) => {
        if $dtype == $crate::dtype::DType::F64 {
            $function::<$crate::cpu::simd::F64x2>($($argument),*)
        } else {
            $function::<$crate::cpu::simd::F32x4>($($argument),*)
        }
    };
}

/// Calls a function that is generic over an element type, with the one in which any dtype computes.
macro_rules! with_element {
    ($dtype:expr, $function:ident($($argument:expr),* $(,)?)) => {
        match $dtype.compute() {
            $crate::dtype::DType::F32 => $function::<f32>($($argument),*),
            $crate::dtype::DType::F64 => $function::<f64>($($argument),*),
            $crate::dtype::DType::I32 => $function::<i32>($($argument),*),
            $crate::dtype::DType::I64 => $function::<i64>($($argument),*),
            _ => $function::<u64>($($argument),*),
        }
    };
}

use {with_element, with_vector};
