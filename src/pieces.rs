//! Reads a JavaScript array of any length through a buffer on the stack.

use js_sys::Uint8Array;

/// What is moved through the stack at a time. A multiple of every number's width.
pub const PIECE: u32 = 1 << 16;

/// Shows `visit` a copy of each piece of some bytes, and the piece itself. It needs no heap, which may be full.
#[inline(never)]
pub fn in_pieces(bytes: &Uint8Array, visit: &mut dyn FnMut(&mut [u8], &Uint8Array)) {
    let mut copy = [0; PIECE as usize];
    for at in 0..bytes.length().div_ceil(PIECE) {
        let piece = bytes.subarray(at * PIECE, (at + 1) * PIECE);
        let copy = &mut copy[..piece.length() as usize];
        piece.copy_to(copy);
        visit(copy, &piece);
    }
}
