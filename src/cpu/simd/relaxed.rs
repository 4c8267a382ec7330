//! The relaxed SIMD instructions that the kernels use.
//!
//! Each is a function whose calls `xtask` replaces. The compiler is not told of relaxed SIMD, since it would then relax
//! minima and maxima too, and lose NaNs. The package has one module, in which these are plain SIMD at listed places;
//! the loader patches the instructions in where the engine has them.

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
    /// The products of signed bytes with bytes from 0 to 127, summed in pairs to 16 bits. The instruction that sums them in
    /// fours gains a twentieth where V8 has VNNI for it, and loses a third elsewhere.
    dot_i8_i7(a, b) = pair_dots(a, b);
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
