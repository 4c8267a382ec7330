//! The promotion of dtypes, for the composite ops in TypeScript.

use wasm_bindgen::prelude::*;

use crate::dtype::DType;

/// The id of the dtype that two others promote to.
#[wasm_bindgen(js_name = promoteTypes)]
pub fn promote_types(a: usize, b: usize) -> usize {
    crate::dtype::promote(DType::ALL[a], DType::ALL[b]) as usize
}
