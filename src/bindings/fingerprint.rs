//! The hash by which `pkg-template/distributed` compares tensors across ranks.

use js_sys::Uint8Array;
use wasm_bindgen::prelude::*;

use crate::fingerprint::extend;
use crate::pieces::{PIECE, in_pieces};

/// Extends a hash by some bytes.
#[wasm_bindgen]
pub fn fingerprint(mut hash: u32, bytes: &Uint8Array) -> u32 {
    in_pieces(bytes, &mut |copy, _| hash = extend(hash, copy));
    hash
}

/// The same for bytes in wasm memory, without the copy, which takes longer than the hash.
///
/// # Safety
/// The bytes are a live storage's.
#[wasm_bindgen(js_name = fingerprintAt)]
pub unsafe fn fingerprint_at(hash: u32, start: *const u8, length: usize) -> u32 {
    // SAFETY: the caller vouches for the bytes, and no kernel runs during the call.
    let bytes = if length == 0 { &[] } else { unsafe { std::slice::from_raw_parts(start, length) } };
    bytes.chunks(PIECE as usize).fold(hash, extend)
}
