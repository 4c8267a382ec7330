//! Start-up, raw memory and entropy.

use std::ptr::NonNull;
use std::sync::atomic::Ordering::Relaxed;

use wasm_bindgen::prelude::*;

use crate::tensor::{Buffer, REFUSED};

/// Sends panics, which are bugs, to the console.
#[wasm_bindgen(js_name = reportPanics)]
pub fn report_panics() {
    console_error_panic_hook::set_once();
}

/// The address of a new block, or 0 if there is no room.
#[wasm_bindgen(js_name = allocateBlock)]
pub fn allocate_block(bytes: usize) -> *mut u8 {
    Buffer::new(bytes as u64).map_or(std::ptr::null_mut(), |buffer| buffer.into_raw().as_ptr())
}

/// # Safety
/// The block came from `allocate_block(bytes)`, and is freed once.
#[wasm_bindgen(js_name = freeBlock)]
pub unsafe fn free_block(start: *mut u8, bytes: usize) {
    // SAFETY: the caller vouches for the block.
    drop(NonNull::new(start).map(|start| unsafe { Buffer::from_raw(start, bytes) }));
}

/// After a trap: the size of the allocation that caused it, or 0 if none did.
#[wasm_bindgen(js_name = takeRefusedBytes)]
pub fn take_refused_bytes() -> usize {
    REFUSED.swap(0, Relaxed)
}

/// A seed from the host's Web Crypto, or from `Math.random` where there is none.
#[wasm_bindgen(js_name = entropy)]
pub fn entropy() -> u64 {
    // Web Crypto refuses views of shared memory, so the array is JavaScript's own.
    let words = js_sys::BigUint64Array::new_with_length(1);
    let crypto = js_sys::Reflect::get(&js_sys::global(), &"crypto".into()).map(web_sys::Crypto::unchecked_from_js);
    match crypto.and_then(|crypto| crypto.get_random_values_with_array_buffer_view(&words)) {
        Ok(_) => words.get_index(0),
        Err(_) => (js_sys::Math::random() * u64::MAX as f64) as u64,
    }
}

/// Chooses the tile of float32 products, between two ops. See `src/cpu/gemm/wide.rs`.
#[wasm_bindgen(js_name = useWideTiles)]
pub fn use_wide_tiles(is_on: bool) {
    crate::cpu::gemm::wide::set(is_on);
}

#[wasm_bindgen(js_name = heatWideKernels)]
pub fn heat_wide_kernels() {
    crate::cpu::heat_wide_kernels();
}
