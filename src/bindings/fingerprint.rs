//! The hash by which `pkg-template/distributed` compares tensors across ranks.

use js_sys::{Uint8Array, WebAssembly};
use wasm_bindgen::prelude::*;

use super::formats::{PIECE, in_pieces};
use crate::formats::fingerprint::extend;

/// Extends a hash by some bytes. Those in wasm memory are read where they lie, as a copy takes longer than the hash.
#[wasm_bindgen]
pub fn fingerprint(mut hash: u32, bytes: &Uint8Array) -> u32 {
    let memory = wasm_bindgen::memory().unchecked_into::<WebAssembly::Memory>().buffer();
    if bytes.byte_offset() == 0 || memory != **bytes.buffer() {
        in_pieces(bytes, &mut |copy, _| hash = extend(hash, copy));
        return hash;
    }
    // SAFETY: the array lies inside this module's memory, not at address 0, and no kernel runs during the call.
    let own = unsafe { std::slice::from_raw_parts(bytes.byte_offset() as *const u8, bytes.length() as usize) };
    own.chunks(PIECE as usize).fold(hash, extend)
}
