//! Products of float32 activations and a narrow weight, which is never expanded as a whole.

use super::panels::{HEIGHT, Kernels};
use super::{bytes_of, rows, storage};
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

/// The most rows of activations that each read a half-precision weight for themselves.
const FEW_ROWS: usize = 6;
/// The same for a quantised weight whose levels are too wide for `panels`.
const FEW_ROWS_OF_BLOCKS: usize = 32;

/// Dense runs of `length` items, `stride` apart.
#[derive(Clone, Copy)]
pub struct Lines<'a, T = u8> {
    data: &'a [T],
    start: usize,
    pub stride: isize,
    pub length: usize,
}

impl<'a, T> Lines<'a, T> {
    #[inline(always)]
    pub fn line(&self, at: usize) -> &'a [T] {
        &self.data[self.start.wrapping_add_signed(at as isize * self.stride)..][..self.length]
    }

    /// Where the first of some lines starts, after a check that they all lie in the data.
    #[inline(never)]
    pub fn start(&self, first: usize, count: usize) -> *const T {
        self.line(first + count - 1);
        self.line(first).as_ptr()
    }
}

/// The dot product of each of `rows` lines of activations with each of `columns` lines of a weight.
pub struct Product<'a> {
    pub c: &'a mut [f32],
    pub accumulate: bool,
    pub activations: Lines<'a, f32>,
    pub weight: Lines<'a>,
    pub dtype: DType,
    pub rows: usize,
    pub columns: usize,
}

impl Weight<'_> {
    /// Each column's bytes, if they are dense and split no block.
    fn lines(&self) -> Option<Lines<'_>> {
        let (dtype, [depth, columns]) = (self.operand.dtype(), self.shape);
        let stride = if columns == 1 { 0 } else { self.strides[1] };
        let counts = [self.offset as usize, stride.unsigned_abs(), depth];
        (self.strides[0] == 1 && counts.iter().all(|count| count.is_multiple_of(dtype.block_size()))).then(|| {
            let [start, step, length] = counts.map(|count| bytes_of(dtype, count));
            Lines { data: storage(self.operand), start, stride: step as isize * stride.signum(), length }
        })
    }
}

/// For a weight with any strides: expands it a panel at a time, each in its own memory order.
fn multiply_expanded(c: &mut [f32], a: Matrix<f32>, weight: &Weight, accumulate: bool) -> Result<()> {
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

fn multiply_matrix(c: &mut [f32], activations: Lines<f32>, weight: &Weight, accumulate: bool) -> Result<()> {
    let (dtype, [depth, columns]) = (weight.operand.dtype(), weight.shape);
    let rows = c.len() / columns;
    let (kernels, few) = (Kernels::of(dtype), if dtype.is_quantized() { FEW_ROWS_OF_BLOCKS } else { FEW_ROWS });
    let Some(weight) = weight.lines().filter(|_| kernels.is_some() || rows <= few) else {
        let a = Matrix::new(activations.data, activations.start, [rows, depth], [activations.stride, 1]);
        return multiply_expanded(c, a, weight, accumulate);
    };
    let product = Product { c, accumulate, activations, weight, dtype, rows, columns };
    if !dtype.is_quantized() {
        rows::multiply_halves(product);
        return Ok(());
    }
    match kernels.filter(|_| rows >= HEIGHT) {
        Some(kernels) => kernels.multiply(product),
        None => rows::multiply_blocks(product),
    }
}

fn multiply_by_weight(a: &Operand, b: &Operand, c: &Operand, accumulate: bool) -> Result<()> {
    let staged = (a.dtype() != DType::F32 || !a.is_contiguous()).then(|| copy_as(a, DType::F32)).transpose()?;
    let a = staged.as_ref().map_or(*a, Tensor::operand);
    let (batch, mut outcome) = (Batch::new(&a, b)?, Ok(()));
    batch.for_each(&mut dense::update(c)?, &mut |at, product| {
        let (stride, length) = (batch.strides[0][0], batch.shapes[0][1]);
        let rows = Lines { data: dense::storage(&a), start: at[0] as usize, stride, length };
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
