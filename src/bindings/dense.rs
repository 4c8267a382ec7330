//! The shortest path, for the commonest call: a pointwise op on contiguous floats of one shape and dtype, or on one
//! such tensor and a number. The result has the tensor's layout, so there is nothing to plan and no frame to fill.

use wasm_bindgen::prelude::*;

use crate::cpu;
use crate::dtype::DType;
use crate::ops::Pointwise;

/// Whether [`run_dense`] takes an op.
#[wasm_bindgen(js_name = hasDensePath)]
pub fn has_dense_path(op: usize) -> bool {
    Pointwise::ALL.get(op).is_some_and(|&op| cpu::has_dense_path(op))
}

/// Runs an op on `count` float32 elements, or float64 ones if `wide`. An input at address 0 stands for `number`.
///
/// # Safety
/// `has_dense_path(op)` holds. The result and the inputs have `count` elements, and an input is the result itself or
/// apart from it.
#[wasm_bindgen(js_name = runDense)]
pub unsafe fn run_dense(op: usize, wide: bool, count: usize, result: *mut u8, a: *const u8, b: *const u8, number: f64) {
    let dtype = if wide { DType::F64 } else { DType::F32 };
    // SAFETY: the same contract.
    unsafe { cpu::run_dense(Pointwise::ALL[op], dtype, count, result, [a, b], number) }
}
