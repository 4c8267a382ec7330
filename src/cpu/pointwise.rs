//! Pointwise ops. Each formula becomes one dense loop for each compute type; strides, broadcasting and other dtypes
//! are dealt with around it, a block at a time.

use std::array::from_fn;

use super::copy::copy_as;
use super::parallel::Job;
use super::simd::arch::v128;
use super::simd::slices::copy_bytes;
use super::simd::{F32x4, F64x2, Vector};
use super::tiles::{LONGEST_CALL, SLOTS, Tiling, pieces};
use super::{dense, grid, with_copy_of};
use crate::dtype::convert::{BLOCK, Block};
use crate::dtype::{Category, DType};
use crate::error::{Result, ensure};
use crate::ops::Pointwise;
use crate::ops::pointwise::{Form, Formula, Integer, MAX_ARITY, Real, Typing, Visitor, formulas};
use crate::tensor::{Operand, Role};

pub type Pointers = [*const u8; MAX_ARITY];

/// Fewer elements than this are never worth sharing among threads.
const FEW: usize = 4096;

/// A dense loop takes its elements in groups of this many, which is whole vectors in every type.
const GROUP: usize = 4;

#[inline(never)]
unsafe fn vector_loop<F: Formula, V: Vector>(result: *mut u8, inputs: &Pointers, groups: usize) {
    let inputs = *inputs;
    for at in 0..groups * (GROUP / V::LANES) {
        // SAFETY: the caller vouches for `groups` groups behind the result and the first `ARITY` inputs.
        unsafe {
            let load = |input: usize| inputs[input.min(F::ARITY - 1)].cast::<V>().add(at).read_unaligned();
            result.cast::<V>().add(at).write_unaligned(F::real([load(0), load(1), load(2), load(3)]));
        }
    }
}

#[inline(always)]
unsafe fn element_loop<F: Formula, T: Copy>(
    result: *mut u8,
    inputs: &Pointers,
    groups: usize,
    formula: impl Fn([T; MAX_ARITY]) -> T,
) {
    let inputs = *inputs;
    for at in 0..groups * GROUP {
        // SAFETY: as in `vector_loop`.
        unsafe {
            let load = |input: usize| inputs[input.min(F::ARITY - 1)].cast::<T>().add(at).read();
            result.cast::<T>().add(at).write(formula([load(0), load(1), load(2), load(3)]));
        }
    }
}

/// For a formula's `spare` form. A lane in which that gives NaN goes to the `scalar` one.
#[inline(never)]
unsafe fn spare_loop<F: Formula>(result: *mut u8, inputs: &Pointers, groups: usize) {
    let starts = *inputs;
    for at in 0..groups * (GROUP / 2) {
        // SAFETY: as in `vector_loop`.
        unsafe {
            let load = |input: usize| starts[input.min(F::ARITY - 1)].cast::<F64x2>().add(at).read_unaligned();
            let mut values = F::spare([load(0), load(1), load(2), load(3)]);
            if values.nan_mask().any() {
                values = settle_nans(values, &inputs[..F::ARITY], at, F::scalar);
            }
            result.cast::<F64x2>().add(at).write_unaligned(values);
        }
    }
}

/// Computes anew the lanes that are NaN in the result for the pair `at`.
#[cold]
#[inline(never)]
unsafe fn settle_nans(values: F64x2, inputs: &[*const u8], at: usize, scalar: fn([f64; MAX_ARITY]) -> f64) -> F64x2 {
    // SAFETY: each input has this pair.
    let load =
        |input: usize, lane| unsafe { inputs[input.min(inputs.len() - 1)].cast::<f64>().add(2 * at + lane).read() };
    let settled = F64x2::from_fn(|lane| scalar(from_fn(|input| load(input, lane))));
    values.nan_mask().select(settled, values)
}

unsafe fn scalar_loop<F: Formula>(result: *mut u8, inputs: &Pointers, groups: usize) {
    // SAFETY: the same contract.
    unsafe { element_loop::<F, f64>(result, inputs, groups, F::scalar) }
}

unsafe fn integer_loop<F: Formula, I: Integer>(result: *mut u8, inputs: &Pointers, groups: usize) {
    // SAFETY: the same contract.
    unsafe { element_loop::<F, I>(result, inputs, groups, F::int) }
}

/// An op's loop over dense elements of one compute type.
#[derive(Clone, Copy)]
pub struct Loop {
    body: unsafe fn(*mut u8, &Pointers, usize),
    pub dtype: DType,
    arity: usize,
}

const fn has(forms: &[Form], form: Form) -> bool {
    matches!(forms, [first, rest @ ..] if *first as u8 == form as u8 || has(rest, form))
}

/// Picks the loop for a compute type, or a float64 one where a formula has no form for float32 lanes.
struct Pick(DType);

impl Visitor for Pick {
    type Output = Loop;

    #[inline(always)]
    fn visit<F: Formula>(self) -> Loop {
        let with = |body, dtype| Loop { body, dtype, arity: F::ARITY };
        let (real, scalar) = const { (has(F::FORMS, Form::Real), has(F::FORMS, Form::Scalar)) };
        let (spare, int) = const { (has(F::FORMS, Form::Spare), has(F::FORMS, Form::Int)) };
        match self.0 {
            DType::F32 if real => with(vector_loop::<F, F32x4>, DType::F32),
            DType::F64 if real => with(vector_loop::<F, F64x2>, DType::F64),
            DType::F32 if spare => with(spare_loop::<F>, DType::F64),
            DType::F32 | DType::F64 if scalar => with(scalar_loop::<F>, DType::F64),
            DType::I32 if int => with(integer_loop::<F, i32>, DType::I32),
            DType::I64 if int => with(integer_loop::<F, i64>, DType::I64),
            DType::U64 if int => with(integer_loop::<F, u64>, DType::U64),
            _ => no_formula(),
        }
    }
}

#[cold]
fn no_formula() -> ! {
    unreachable!("an op's typing admits a dtype for which it has no formula")
}

impl Loop {
    pub fn new(op: Pointwise, compute: DType) -> Self {
        op.visit(Pick(compute))
    }

    /// For the commonest ops on bytes and masks, which need not be widened: a loop on the operands' bits as uint8.
    fn on_bytes(op: Pointwise, inputs: &[Operand], result: &Operand) -> Option<Self> {
        use formulas::*;
        let dtype = result.dtype();
        let is_mask = dtype == DType::Bool;
        if !matches!(dtype, DType::Bool | DType::U8 | DType::I8) || inputs.iter().any(|input| input.dtype() != dtype) {
            return None;
        }
        let body = match op {
            Pointwise::LogicalNot => integer_loop::<LogicalNot, u8>,
            Pointwise::LogicalAnd | Pointwise::BitwiseAnd | Pointwise::Mul if is_mask => integer_loop::<LogicalAnd, u8>,
            Pointwise::LogicalOr | Pointwise::BitwiseOr | Pointwise::Add if is_mask => integer_loop::<LogicalOr, u8>,
            Pointwise::Add => integer_loop::<Add, u8>,
            Pointwise::Sub => integer_loop::<Sub, u8>,
            _ => return None,
        };
        Some(Self { body, dtype: DType::U8, arity: inputs.len() })
    }

    /// # Safety
    /// The result and each input have `count` elements. An input is the result itself, or apart from it.
    #[inline]
    pub unsafe fn run(&self, result: *mut u8, inputs: &Pointers, count: usize) {
        // SAFETY: whole groups first, then what is left.
        unsafe {
            (self.body)(result, inputs, count / GROUP);
            if !count.is_multiple_of(GROUP) {
                self.run_tail(result, inputs, count);
            }
        }
    }

    /// Pads the last elements to a group, so that they meet the same formula as the rest.
    unsafe fn run_tail(&self, result: *mut u8, inputs: &Pointers, count: usize) {
        #[inline(never)]
        unsafe fn copy(to: *mut u8, from: *const u8, bytes: usize) {
            // SAFETY: the same contract as `copy_bytes`.
            unsafe { copy_bytes(to, from, bytes) }
        }
        let (done, left) = (count / GROUP * GROUP * self.dtype.width(), count % GROUP * self.dtype.width());
        let mut padded = [[0u64; GROUP]; MAX_ARITY];
        let groups = padded.each_mut().map(|group| group.as_mut_ptr());
        // SAFETY: `left` bytes remain of each operand, and each padded input is one group.
        unsafe {
            for (group, input) in groups.iter().zip(&inputs[..self.arity]) {
                copy(group.cast(), input.add(done), left);
            }
            (self.body)(groups[0].cast(), &groups.map(|group| group.cast_const().cast()), 1);
            copy(result.add(done), groups[0].cast(), left);
        }
    }
}

/// The compute type for inputs that meet in `common`: a wider one if a whole number does not fit the usual one.
fn compute_type(common: DType, inputs: &[Operand]) -> Result<DType> {
    if common.compute() == DType::I32 {
        for number in inputs.iter().filter(|input| input.role() == Role::Number(Category::Integer)) {
            if dense::read_scalar::<f64>(number)?.abs() > i32::MAX.into() {
                return Ok(DType::I64);
            }
        }
    }
    Ok(common.compute())
}

/// Runs an op whose plan has accepted `inputs`. The result may be any view of the planned shape, an input included.
pub fn run(op: Pointwise, inputs: &[Operand], result: &Operand) -> Result<()> {
    if result.numel() == 0 {
        return Ok(());
    }
    let clashes =
        |input: &Operand| input.base() == result.base() && !input.is_same_view(result) && input.may_overlap(result);
    if let Some(at) = inputs.iter().position(clashes) {
        return with_copy_of(inputs, at, &|inputs| run(op, inputs, result));
    }
    let common = op.dtypes(inputs)?.0;
    if op.refuses_zero(common) {
        ensure!(!dense::read::<i64>(&inputs[1])?.contains(&0), Value, "integer division by zero");
    }
    if let Some(dtype) = op.rounds_to(common).filter(|&dtype| dtype != Loop::new(op, common.compute()).dtype)
        && let Some(at) = inputs.iter().position(|input| ![common, dtype].contains(&input.dtype()))
    {
        let (rounded, mut inputs) = (copy_as(&inputs[at], dtype)?, inputs.to_vec());
        inputs[at] = rounded.operand();
        return run(op, &inputs, result);
    }
    match Loop::on_bytes(op, inputs, result) {
        Some(body) => {
            let bytes = [inputs[0], inputs[inputs.len() - 1]].map(|input| input.reinterpreted(DType::U8));
            run_loop(op, body, &bytes[..inputs.len()], &result.reinterpreted(DType::U8));
        }
        None => run_loop(op, Loop::new(op, compute_type(common, inputs)?), inputs, result),
    }
    Ok(())
}

/// An input is apart from the result, or is the same view of it.
#[inline(never)]
fn run_loop(op: Pointwise, body: Loop, inputs: &[Operand], result: &Operand) {
    assert!(inputs.len() == body.arity);
    let count = result.numel();
    let is_dense =
        |operand: &Operand| operand.dtype() == body.dtype && operand.numel() == count && operand.is_contiguous();
    if count < FEW && is_dense(result) && inputs.iter().all(is_dense) {
        let starts = from_fn(|at| inputs.get(at).unwrap_or(result).start().cast_const());
        // SAFETY: every operand is `count` dense elements, of which the loop has as many as it reads.
        unsafe { body.run(result.start(), &starts, count) };
    } else {
        let tiling = Tiling::new(result, inputs);
        let nanos_each = nanos_each(op, body.dtype) + if tiling.transposed { 0.5 } else { 0.0 };
        // SAFETY: an input is apart from the result, or is the same view of it.
        unsafe { tiling.share(result, nanos_each, &|part| run_tiled(body, part)) };
    }
}

/// Roughly what one element costs.
fn nanos_each(op: Pointwise, compute: DType) -> f64 {
    match (op.typing(), compute) {
        (Typing::Float, DType::F32) => 0.6,
        (Typing::Float | Typing::Division, _) => 3.0,
        _ => 0.04 * compute.width() as f64,
    }
}

/// Whether an op has at most two inputs, and gives float32 for float32 through a loop of its own.
pub fn has_dense_path(op: Pointwise) -> bool {
    matches!(op.typing(), Typing::Same | Typing::Numeric | Typing::Division | Typing::Float)
        && matches!(Loop::new(op, DType::F32), Loop { dtype: DType::F32, arity: 1..=2, .. })
}

/// Runs such an op on dense float32 or float64 elements. A null input stands for `number`.
///
/// # Safety
/// As for [`Loop::run`].
pub unsafe fn run_dense(
    op: Pointwise,
    dtype: DType,
    count: usize,
    result: *mut u8,
    inputs: [*const u8; 2],
    number: f64,
) {
    let (body, width, [a, b]) = (Loop::new(op, dtype), dtype.width(), inputs);
    let has_number = a.is_null() || b.is_null();
    if count < FEW && !has_number {
        // SAFETY: the same contract.
        return unsafe { body.run(result, &[a, b, b, b], count) };
    }
    let mut block = Block::uninit();
    let repeated = block.as_mut_ptr();
    if has_number {
        let vector = if dtype == DType::F32 { F32x4::from(number).0 } else { F64x2::from(number).0 };
        // SAFETY: a block is whole vectors, and holds the longest run.
        (0..(count.min(BLOCK) * width).div_ceil(16))
            .for_each(|at| unsafe { repeated.cast::<v128>().add(at).write(vector) });
    }
    // SAFETY: the caller passes some of the elements, and no more than a block if an input is a number.
    let run = move |first: usize, count: usize| unsafe {
        let at = |input: *const u8| if input.is_null() { repeated } else { input.add(first * width) };
        body.run(result.add(first * width), &[at(a), at(b), at(b), at(b)], count);
    };
    if count <= BLOCK {
        return run(0, count);
    }
    let piece = if has_number { BLOCK } else { LONGEST_CALL };
    // SAFETY: each task has its own elements.
    unsafe {
        Job::new(count as f64 * nanos_each(op, dtype)).ranges_unchecked(count, 64, &move |range, _| {
            pieces(range, piece).for_each(|(first, count)| run(first, count));
        })
    }
}

/// The tiling has as many inputs as the loop.
#[inline(never)]
fn run_tiled(body: Loop, tiling: &Tiling) {
    let inputs = body.arity;
    if tiling.straighten(&|part| run_tiled(body, part)) {
        return;
    }
    if tiling.has_dense_rows(1 + inputs, Some(body.dtype)) {
        return tiling.for_each_plane(&mut |grids, (rows, columns)| {
            let mut starts = from_fn::<_, SLOTS, _>(|slot| grids[slot].start());
            let steps = grids.map(|grid| grid.row_stride * body.dtype.width() as isize);
            for _ in 0..rows {
                // SAFETY: a tiling's grids lie in their operands.
                unsafe { body.run(starts[0], &from_fn(|at| starts[at + 1].cast_const()), columns) };
                starts = from_fn(|slot| starts[slot].wrapping_offset(steps[slot]));
            }
        });
    }
    let mut blocks = [const { Block::uninit() }; MAX_ARITY];
    let mut staging = Block::uninit();
    let mut starts: Pointers = [std::ptr::null(); MAX_ARITY];
    // The tile that each block holds. A broadcast input asks for the same one again and again.
    let mut held = [(0, (0, 0)); MAX_ARITY];
    tiling.for_each_block(&mut |grids, size| {
        // SAFETY: a tiling's grids lie in their operands, and these fit a block.
        unsafe {
            for at in 0..inputs {
                let tile = (grids[at + 1].offset, size);
                if std::mem::replace(&mut held[at], tile) != tile {
                    starts[at] = grid::load(grids[at + 1], size, body.dtype, &mut blocks[at]);
                }
            }
            let direct = grids[0].as_dense(size).filter(|_| grids[0].dtype == body.dtype);
            body.run(direct.unwrap_or(staging.as_mut_ptr()), &starts, size.0 * size.1);
            if direct.is_none() {
                grid::store(grids[0], size, body.dtype, staging.as_mut_ptr());
            }
        }
    });
}
