//! The hot path: JavaScript writes a call's operands into a frame in wasm memory, and passes only numbers.
//!
//! `plan` checks the call and writes each result's layout into the frame. JavaScript then finds room for the results,
//! fills in every address, and calls `run`. Rust keeps nothing between calls, so a dropped tensor leaves no record.

use std::cell::UnsafeCell;
use std::mem::MaybeUninit;

use wasm_bindgen::prelude::*;

use crate::cpu;
use crate::dtype::{Category, DType};
use crate::error::{Error, Result};
use crate::layout::{MAX_RANK, checked_numel};
use crate::ops::Op;
use crate::tensor::Operand;

const INPUT_SLOTS: usize = 10;
const RESULT_SLOTS: usize = 4;
const MAX_ATTRIBUTES: usize = 256;
const FAILED: i32 = -1;

/// One operand. `pkg-template/runtime/frame.ts` mirrors this layout.
#[repr(C)]
struct Slot {
    /// The value of a plain number, which `base` then points at.
    number: u64,
    base: *mut u8,
    capacity: usize,
    offset: usize,
    /// 0 for a tensor; 1, 2 and 3 for a boolean, a whole number and any other number; 4 for an absent input.
    role: u32,
    dtype: DType,
    rank: usize,
    shape: [usize; MAX_RANK],
    strides: [isize; MAX_RANK],
}

#[repr(C)]
struct Frame {
    inputs: [Slot; INPUT_SLOTS],
    results: [Slot; RESULT_SLOTS],
    attributes: [f64; MAX_ATTRIBUTES],
}

/// A value that only the calling thread touches, and only between one entry into wasm and its return.
struct Global<T>(UnsafeCell<T>);

// SAFETY: workers run only kernels, which touch no `Global`.
unsafe impl<T> Sync for Global<T> {}

static FRAME: Global<MaybeUninit<Frame>> = Global(UnsafeCell::new(MaybeUninit::zeroed()));
static LAST_ERROR: Global<Option<Error>> = Global(UnsafeCell::new(None));

impl Slot {
    /// # Safety
    /// The slot describes a layout inside its storage, and `base` is valid if the operand goes to a kernel.
    #[inline(always)]
    unsafe fn operand(&self) -> Operand<'_> {
        let (shape, strides) = (&self.shape[..self.rank], &self.strides[..self.rank]);
        // SAFETY: the caller vouches for the slot.
        let operand =
            unsafe { Operand::from_raw_parts(self.base, self.capacity, self.dtype, shape, strides, self.offset) };
        match self.role {
            0 => operand,
            1 => operand.into_number(Category::Bool),
            2 => operand.into_number(Category::Integer),
            3 => operand.into_number(Category::Float),
            _ => Operand::ABSENT,
        }
    }

    /// Writes a result's dtype and shape. JavaScript works out the strides of one that is not a view.
    fn describe(&mut self, shape: &[usize], dtype: DType) -> Result<()> {
        checked_numel(shape)?;
        (self.dtype, self.rank) = (dtype, shape.len());
        copy_dims(&mut self.shape, shape);
        Ok(())
    }
}

/// Volatile, so that these few words do not become a `memory.copy`, which is a call out of wasm.
fn copy_dims<T: Copy>(target: &mut [T], source: &[T]) {
    // SAFETY: a reference is valid for writes.
    target.iter_mut().zip(source).for_each(|(to, &from)| unsafe { std::ptr::write_volatile(to, from) });
}

/// # Safety
/// As for [`Slot::operand`], for each slot.
#[inline(always)]
unsafe fn operands<'a, const N: usize>(
    slots: &'a [Slot],
    space: &'a mut [MaybeUninit<Operand<'a>>; N],
) -> &'a [Operand<'a>] {
    let space = &mut space[..slots.len()];
    // SAFETY: the caller vouches for the slots, and every element of the space is written.
    unsafe {
        space.iter_mut().zip(slots).for_each(|(operand, slot)| _ = operand.write(slot.operand()));
        space.assume_init_ref()
    }
}

/// A count as it is, or −1 for an error, which `take_error` then gives. That is far quicker than a `Result`.
pub(super) fn report(outcome: Result<usize>) -> i32 {
    outcome.map_or_else(
        |error| {
            // SAFETY: see `Global`.
            unsafe { *LAST_ERROR.0.get() = Some(error) };
            FAILED
        },
        |count| count as i32,
    )
}

#[wasm_bindgen(js_name = frameAddress)]
pub fn frame_address() -> *mut u8 {
    FRAME.0.get().cast()
}

/// The error of the last call that failed.
#[wasm_bindgen(js_name = takeError)]
pub fn take_error() -> JsValue {
    // SAFETY: see `Global`.
    unsafe { (*LAST_ERROR.0.get()).take() }.map_or(JsValue::UNDEFINED, JsValue::from)
}

fn plan_op(op: &Op, inputs: &[Operand], results: &mut [Slot], in_place: bool) -> Result<usize> {
    let mut count = 0;
    let mut emit = |shape: &[usize], dtype| {
        count += 1;
        results[count - 1].describe(shape, dtype)
    };
    match op {
        Op::Pointwise(op) if in_place => op.plan_in_place(inputs)?,
        Op::Pointwise(op) => op.plan(inputs, &mut emit)?,
        Op::Compute(op) => op.plan(inputs, &mut emit)?,
        Op::View(op) => {
            if let Some(layout) = op.apply(&inputs[0])? {
                emit(&layout.shape, inputs[0].dtype())?;
                results[0].offset = layout.offset;
                copy_dims(&mut results[0].strides, &layout.strides);
            }
        }
    }
    Ok(count)
}

/// Checks a call and describes its results. Returns their number, or −1 for an error. With `in_place`, a pointwise
/// op's result is its first input.
///
/// # Safety
/// The frame holds that many valid inputs and attributes.
#[wasm_bindgen]
pub unsafe fn plan(op: usize, inputs: usize, attributes: usize, in_place: bool) -> i32 {
    // SAFETY: see `Global`; the caller vouches for the contents.
    let frame = unsafe { (*FRAME.0.get()).assume_init_mut() };
    let mut space = [const { MaybeUninit::uninit() }; INPUT_SLOTS];
    // SAFETY: as above.
    let inputs = unsafe { operands(&frame.inputs[..inputs], &mut space) };
    report(
        Op::parse(op, &frame.attributes[..attributes])
            .and_then(|op| plan_op(&op, inputs, &mut frame.results, in_place)),
    )
}

/// Runs a call. Returns 0, or −1 for an error.
///
/// # Safety
/// `plan` accepts the call and gives these results, and every operand's address is filled in.
#[wasm_bindgen]
pub unsafe fn run(op: usize, inputs: usize, attributes: usize, results: usize) -> i32 {
    // SAFETY: the same contract.
    unsafe {
        with_planned(inputs, attributes, results, |&Planned { inputs, attributes, results }| {
            match &Op::parse(op, attributes)? {
                Op::Pointwise(op) => cpu::run_pointwise(*op, inputs, results.first().unwrap_or(&inputs[0]))?,
                Op::Compute(op) => cpu::run(op, inputs, results)?,
                Op::View(_) => {}
            }
            Ok(0)
        })
    }
}

/// A call that has been planned.
struct Planned<'a> {
    pub inputs: &'a [Operand<'a>],
    pub attributes: &'a [f64],
    /// Their shapes and dtypes are the plan's; the rest is valid once JavaScript has filled it in.
    pub results: &'a [Operand<'a>],
}

/// Gives `then` the call in the frame. Returns its answer, or −1 for an error.
///
/// # Safety
/// `plan` has accepted the call and gave this many results, and `then` touches only operands whose address is filled in.
#[inline(always)]
unsafe fn with_planned(
    inputs: usize,
    attributes: usize,
    results: usize,
    then: impl FnOnce(&Planned) -> Result<usize>,
) -> i32 {
    // SAFETY: see `Global`; the caller vouches for the contents.
    let frame = unsafe { (*FRAME.0.get()).assume_init_ref() };
    let (mut input_space, mut result_space) =
        ([const { MaybeUninit::uninit() }; INPUT_SLOTS], [const { MaybeUninit::uninit() }; RESULT_SLOTS]);
    // SAFETY: as above.
    let (inputs, results) = unsafe {
        (operands(&frame.inputs[..inputs], &mut input_space), operands(&frame.results[..results], &mut result_space))
    };
    report(then(&Planned { inputs, attributes: &frame.attributes[..attributes], results }))
}
