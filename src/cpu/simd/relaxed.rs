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
    /// The products of signed bytes with bytes from 0 to 127, summed in pairs to 16 bits.
    dot_i8_i7(a, b) = dots(a, b, |products: [i32; 2]| products.iter().sum::<i32>() as i16);
    /// The same products, summed in fours to 32 bits and added to `c`.
    dot_i8_i7_add(a, b, c) = i32x4_add(dots(a, b, |products: [i32; 4]| products.iter().sum::<i32>()), c);
}

/// Lanes of `N` bytes, each made from the products of its bytes.
fn dots<const N: usize, Lane>(a: v128, b: v128, lane: impl Fn([i32; N]) -> Lane) -> v128 {
    // SAFETY: plain numbers, 16 bytes in all, of which each lane takes `N`.
    unsafe {
        let (mut result, [a, b]) = (a, std::mem::transmute::<[v128; 2], [[i8; 16]; 2]>([a, b]));
        for at in 0..16 / N {
            let products = std::array::from_fn(|byte| i32::from(a[at * N + byte]) * i32::from(b[at * N + byte]));
            std::ptr::from_mut(&mut result).cast::<Lane>().add(at).write(lane(products));
        }
        result
    }
}
