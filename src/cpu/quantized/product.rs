//! Products of float32 activations and a narrow weight, which is never expanded as a whole.

use super::panels::{HEIGHT, Kernels};
use super::{Weight, rows};
use crate::cpu::gemm::{self, Matrix};
use crate::cpu::matmul::Batch;
use crate::cpu::parallel::Job;
use crate::cpu::simd::F32x4;
use crate::cpu::{copy_as, dense};
use crate::dtype::DType;
use crate::error::Result;
use crate::tensor::{Operand, Tensor};

/// The elements of a panel that is expanded for a float product, which then stays in L2.
const PANEL: usize = 64 * 1024;
/// The most elements of a panel that follow each other in the weight.
const PANEL_RUN: usize = 1024;
/// A panel's other side is a multiple of this, which whole register tiles fill.
const PANEL_UNIT: usize = 24;

/// The most rows of activations that read a weight where it lies, if it is half-precision or its levels are too wide
/// for `panels`.
const FEW_ROWS: usize = 32;

/// The dot product of each row of activations with each line of a weight, which is a row of bytes.
pub struct Product<'a> {
    pub c: &'a mut [f32],
    pub accumulate: bool,
    pub activations: Matrix<'a, f32>,
    pub weight: Matrix<'a, u8>,
    pub dtype: DType,
}

/// For a weight with any strides: expands it a panel at a time, each in its own memory order.
fn multiply_expanded(c: &mut [f32], a: Matrix<f32>, weight: &Weight, accumulate: bool) -> Result<()> {
    let [depth, columns] = weight.shape;
    let inner = usize::from(columns > 1 && (depth == 1 || weight.strides[1].abs() < weight.strides[0].abs()));
    let mut size = [weight.shape[inner].min(PANEL_RUN); 2];
    size[1 - inner] = weight.shape[1 - inner].min(PANEL / size[inner] / PANEL_UNIT * PANEL_UNIT);
    let mut strides = [size[inner] as isize; 2];
    strides[inner] = 1;
    let (count, tasks) = (size[0] * size[1], columns.div_ceil(size[1]));
    // A lone task leaves the threads to its products.
    let nanos = if tasks == 1 { 0.0 } else { gemm::nanos::<F32x4>(a.rows() + 4, depth, columns) };
    let job = Job::with_scratch(nanos, 4 * (count + gemm::space::<F32x4>()) + 32)?;
    job.blocks(c, columns, [a.rows(), columns], [a.rows(), size[1]], &|mut c, scratch| {
        let (panel, space) = (scratch.take::<f32>(count), scratch.take(gemm::space::<F32x4>()));
        for k in (0..depth).step_by(size[0]) {
            let shape = [size[0].min(depth - k), c.columns.len()];
            weight.expand([k, c.columns.start], shape, panel, strides);
            let (a, b) = (a.block(0, k, usize::MAX, shape[0]), Matrix::new(panel, 0, shape, strides));
            gemm::multiply::<F32x4>(space, c.inner([0, 0], [a.rows(), shape[1]]), accumulate || k > 0, a, b);
        }
    });
    Ok(())
}

fn multiply_matrix(c: &mut [f32], activations: Matrix<f32>, weight: &Weight, accumulate: bool) -> Result<()> {
    let (dtype, rows) = (weight.operand.dtype(), activations.rows());
    let kernels = (rows >= HEIGHT).then(|| Kernels::of(dtype)).flatten();
    let Some(weight) = weight.lines().filter(|_| kernels.is_some() || rows <= FEW_ROWS) else {
        return multiply_expanded(c, activations, weight, accumulate);
    };
    let product = Product { c, accumulate, activations, weight, dtype };
    if !dtype.is_quantized() {
        rows::multiply_halves(product);
        return Ok(());
    }
    match kernels {
        Some(kernels) => kernels.multiply(product),
        None => rows::multiply_blocks(product),
    }
}

fn multiply_by_weight(a: &Operand, b: &Operand, c: &Operand, accumulate: bool) -> Result<()> {
    let staged = (a.dtype() != DType::F32 || !a.is_contiguous()).then(|| copy_as(a, DType::F32)).transpose()?;
    let a = staged.as_ref().map_or(*a, Tensor::operand);
    let (batch, mut outcome) = (Batch::new(&a, b)?, Ok(()));
    batch.for_each(&mut dense::update(c)?, &mut |at, product| {
        let rows = Matrix::new(dense::storage(&a), at[0] as usize, batch.shapes[0], batch.strides[0]);
        let weight = Weight { operand: b, offset: at[1], shape: batch.shapes[1], strides: batch.strides[1] };
        if outcome.is_ok() {
            outcome = multiply_matrix(product, rows, &weight, accumulate);
        }
    });
    outcome
}

/// `c = a b`, or `c += a b`, for operands that have elements and a float32 `c`. Of two narrow ones, the smaller is
/// expanded.
pub fn multiply(a: &Operand, b: &Operand, c: &Operand, accumulate: bool) -> Result<()> {
    if b.dtype() != DType::F32 && (a.dtype() == DType::F32 || a.numel() <= b.numel()) {
        return multiply_by_weight(a, b, c, accumulate);
    }
    let flipped =
        |operand: &Operand, flips: bool| if flips { operand.layout().transpose(-1, -2) } else { Ok(operand.layout()) };
    let (left, right) = (flipped(b, b.rank() > 1)?, flipped(a, a.rank() > 1)?);
    let product = flipped(c, a.rank() > 1 && b.rank() > 1)?;
    multiply_by_weight(&b.with_layout(&left)?, &a.with_layout(&right)?, &c.with_layout(&product)?, accumulate)
}
