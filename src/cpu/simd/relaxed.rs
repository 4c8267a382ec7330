//! The relaxed SIMD instructions that the kernels use.
//!
//! Each is a function whose calls `xtask` replaces. The compiler is not told of relaxed SIMD, since it would then relax
//! minima and maxima too, and lose NaNs. The package has one module, in which these are plain SIMD at listed places;
//! the loader patches the instructions in where the engine has them.

use std::hint::black_box;
use std::sync::atomic::{AtomicBool, Ordering};

use super::arch::*;

static ON: AtomicBool = AtomicBool::new(false);

/// Whether these are single instructions, so that a multiply-add may round once.
#[inline(always)]
pub fn is_on() -> bool {
    ON.load(Ordering::Relaxed)
}

pub fn turn_on() {
    ON.store(true, Ordering::Relaxed);
}

macro_rules! relaxed {
    ($($(#[$doc:meta])* $name:ident($($input:ident),*) = $plain:expr;)*) => {$(
        $(#[$doc])*
        #[cfg_attr(target_arch = "wasm32", unsafe(export_name = concat!("relaxed:", stringify!($name))), inline(never))]
        #[allow(improper_ctypes_definitions)]
        pub extern "C" fn $name($($input: v128),*) -> v128 {
            $plain
        }
    )*};
}

relaxed! {
    /// `a * b + c`.
    mul_add_f32(a, b, c) = f32x4_add(f32x4_mul(a, b), c);
    /// `a * b + c`.
    mul_add_f64(a, b, c) = f64x2_add(f64x2_mul(a, b), c);
    /// The products of signed bytes with bytes from 0 to 127, summed in pairs to 16 bits.
    dot_i8_i7(a, b) = pair_dots(a, b);
    /// The same summed in fours to 32 bits, and added to `c`. Use it only where [`byte_dots`] allows.
    dot_add_i8_i7(a, b, c) = i32x4_add(fours(pair_dots(a, b)), c);
}

/// How [`dot_add_i8_i7`] takes bytes of `b` that have their top bit set.
#[derive(Clone, Copy, PartialEq)]
pub enum ByteDots {
    Signed,
    Unsigned,
}

/// Tries [`dot_add_i8_i7`] on known answers. It is exact on whole bytes where the processor has an instruction for it.
/// On other x86 processors it saturates, and is slower than summing in pairs.
#[inline(never)]
pub fn byte_dots() -> Option<ByteDots> {
    if !is_on() && cfg!(target_arch = "wasm32") {
        return None;
    }
    let [a, b] =
        [[0x7f7f_7f7f, 0x8181_8181, 0x0403_02ff, 0x7f81_0100], [0xffff_ffff, 0x8080_8080, 0x0b07_0503, 0xc8c8_7f09]]
            .map(|lanes: [u32; 4]| {
                black_box(i32x4(lanes[0] as i32, lanes[1] as i32, lanes[2] as i32, lanes[3] as i32))
            });
    let sums = dot_add_i8_i7(a, b, black_box(i32x4(1, 2, 3, 4)));
    let is = |expected| !v128_any_true(v128_xor(sums, expected));
    if is(i32x4(-507, 65_026, 75, 131)) {
        Some(ByteDots::Signed)
    } else {
        is(i32x4(129_541, -65_022, 75, 131)).then_some(ByteDots::Unsigned)
    }
}

fn fours(pairs: v128) -> v128 {
    i32x4_add(i32x4_shr(i32x4_shl(pairs, 16), 16), i32x4_shr(pairs, 16))
}

fn pair_dots(a: v128, b: v128) -> v128 {
    // SAFETY: plain numbers, 16 bytes in all.
    unsafe {
        let [a, b] = std::mem::transmute::<[v128; 2], [[i8; 16]; 2]>([a, b]);
        let product = |at: usize| i16::from(a[at]) * i16::from(b[at]);
        std::mem::transmute::<[i16; 8], v128>(std::array::from_fn(|at| {
            product(2 * at).wrapping_add(product(2 * at + 1))
        }))
    }
}
