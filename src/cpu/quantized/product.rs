//! Products of float32 activations and a narrow weight, which is never expanded as a whole.

use crate::cpu::copy::assign;
use crate::cpu::gemm::{Gemm, Matrix, Target};
use crate::cpu::matmul::Batch;
use crate::cpu::simd::F32x4;
use crate::cpu::{copy_as, dense};
use crate::dtype::DType;
use crate::error::Result;
use crate::layout::Layout;
use crate::tensor::{Operand, Tensor};

/// The elements of a panel that is expanded for a float product, which then stays in L2.
const PANEL: usize = 64 * 1024;
/// The most elements of a panel that follow each other in the weight.
const PANEL_RUN: usize = 1024;

/// One matrix of a weight, as `[depth, columns]`.
struct Weight<'a> {
    operand: &'a Operand<'a>,
    offset: isize,
    shape: [usize; 2],
    strides: [isize; 2],
}

/// For a weight with any strides: expands it a panel at a time, each in its own memory order.
fn multiply_by_panels(c: &mut [f32], a: Matrix<f32>, weight: &Weight, accumulate: bool) -> Result<()> {
    let [depth, columns] = weight.shape;
    let inner = usize::from(columns > 1 && (depth == 1 || weight.strides[1].abs() < weight.strides[0].abs()));
    let mut size = [weight.shape[inner].min(PANEL_RUN); 2];
    size[1 - inner] = weight.shape[1 - inner].min(PANEL / size[inner]);
    let mut strides = [size[inner] as isize; 2];
    strides[inner] = 1;
    let (space, mut gemm) = (Tensor::empty(&[size[0] * size[1]], DType::F32)?, Gemm::<F32x4>::new()?);
    let space = space.operand();
    for column in (0..columns).step_by(size[1]) {
        for k in (0..depth).step_by(size[0]) {
            let shape = [size[0].min(depth - k), size[1].min(columns - column)];
            let offset =
                (weight.offset + k as isize * weight.strides[0] + column as isize * weight.strides[1]) as usize;
            let from = Layout { shape: shape[..].into(), strides: weight.strides[..].into(), offset };
            let to = Layout { shape: shape[..].into(), strides: strides[..].into(), offset: 0 };
            assign(&space.with_layout(&to)?, &weight.operand.with_layout(&from)?);
            gemm.multiply(
                Target { data: &mut c[column..], stride: columns, accumulate: accumulate || k > 0 },
                a.block(0, k, usize::MAX, shape[0]),
                Matrix::new(dense::storage(&space), 0, shape, strides),
            );
        }
    }
    Ok(())
}

fn multiply_by_weight(a: &Operand, b: &Operand, c: &Operand, accumulate: bool) -> Result<()> {
    let staged = (a.dtype() != DType::F32 || !a.is_contiguous()).then(|| copy_as(a, DType::F32)).transpose()?;
    let a = staged.as_ref().map_or(*a, Tensor::operand);
    let (batch, mut outcome) = (Batch::new(&a, b)?, Ok(()));
    batch.for_each(&mut dense::update(c)?, &mut |at, product| {
        let rows = Matrix::new(dense::storage(&a), at[0] as usize, batch.shapes[0], batch.strides[0]);
        let weight = Weight { operand: b, offset: at[1], shape: batch.shapes[1], strides: batch.strides[1] };
        if outcome.is_ok() {
            outcome = multiply_by_panels(product, rows, &weight, accumulate);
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
