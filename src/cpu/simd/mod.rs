//! The SIMD layer: 128-bit vectors of float32 and float64, on wasm's instructions or on a portable stand-in.

#[cfg(not(target_arch = "wasm32"))]
#[path = "portable.rs"]
pub(super) mod arch;
mod doubles;
pub mod math;
pub mod relaxed;
pub mod slices;

#[cfg(target_arch = "wasm32")]
pub(super) use std::arch::wasm32 as arch;
use std::ops::{Add, AddAssign, Div, Mul, Neg, Sub};

use arch::*;

use crate::dtype::Element;
use crate::ops::pointwise::Real;

/// The type of one lane.
pub trait Float: Element + Into<f64> + Add<Output = Self> + AddAssign + Mul<Output = Self> {
    fn from_f64(value: f64) -> Self;
    /// A lane that carries an index through `select`. It is not a number to compute with.
    fn from_index(index: u32) -> Self;
    fn to_index(self) -> u32;
}

/// Floats in a SIMD register.
pub trait Vector: Real + Send + Sync + 'static {
    type Lane: Float;
    type Array: AsRef<[Self::Lane]> + AsMut<[Self::Lane]> + Default;
    const LANES: usize;

    fn splat(value: Self::Lane) -> Self;
    fn from_array(lanes: Self::Array) -> Self;
    fn to_array(self) -> Self::Array;
    /// `self * factor + term`, rounded once or twice as the engine has it.
    fn mul_add(self, factor: impl Into<Self>, term: impl Into<Self>) -> Self;
    /// What `combine` makes of each vector's lanes.
    fn folds(vectors: [Self; 4], combine: impl Fn(Self, Self) -> Self) -> [Self::Lane; 4];
    /// Transposes the square that the first `LANES` vectors make.
    fn transpose(vectors: [Self; 4]) -> [Self; 4];
    /// Whether any lane of a mask is set.
    fn any(self) -> bool;

    /// The sum of each vector's lanes, in the lane type.
    #[inline(always)]
    fn sums(vectors: [Self; 4]) -> [Self::Lane; 4] {
        Self::folds(vectors, |a, b| a + b)
    }

    #[inline(always)]
    fn from_fn(mut lane: impl FnMut(usize) -> Self::Lane) -> Self {
        let mut lanes = Self::Array::default();
        lanes.as_mut().iter_mut().enumerate().for_each(|(at, slot)| *slot = lane(at));
        Self::from_array(lanes)
    }

    /// The first lanes of a slice that has enough.
    #[inline(always)]
    fn load(values: &[Self::Lane]) -> Self {
        // SAFETY: the slice was just cut to one vector's length.
        unsafe { values[..Self::LANES].as_ptr().cast::<Self>().read_unaligned() }
    }

    #[inline(always)]
    fn store(self, values: &mut [Self::Lane]) {
        // SAFETY: the slice was just cut to one vector's length.
        unsafe { values[..Self::LANES].as_mut_ptr().cast::<Self>().write_unaligned(self) }
    }

    /// As many lanes as a slice has, and `padding` in the rest.
    #[inline(never)]
    fn load_partial(values: &[Self::Lane], padding: Self::Lane) -> Self {
        Self::from_fn(|lane| values.get(lane).copied().unwrap_or(padding))
    }

    /// Stores as many lanes as a slice has.
    #[inline(never)]
    fn store_partial(self, values: &mut [Self::Lane]) {
        for (lane, &value) in self.to_array().as_ref().iter().enumerate() {
            if let Some(slot) = values.get_mut(lane) {
                *slot = value;
            }
        }
    }

    /// The sum of the lanes.
    #[inline(always)]
    fn sum(self) -> f64 {
        self.to_array().as_ref().iter().map(|&lane| lane.into()).sum()
    }

    /// Applies a float64 function to each lane.
    #[inline(always)]
    fn per_lane(self, function: fn(f64) -> f64) -> Self {
        let lanes = self.to_array();
        Self::from_fn(|lane| Float::from_f64(function(lanes.as_ref()[lane].into())))
    }
}

macro_rules! operator {
    ($vector:ident: $($trait:ident $method:ident $instruction:ident),*) => {$(
        impl<T: Into<Self>> $trait<T> for $vector {
            type Output = Self;
            #[inline(always)]
            fn $method(self, other: T) -> Self {
                Self($instruction(self.0, other.into().0))
            }
        }
    )*};
}

macro_rules! methods {
    (unary $($method:ident $instruction:ident),*) => {$(
        #[inline(always)]
        fn $method(self) -> Self {
            Self($instruction(self.0))
        }
    )*};
    (binary $($method:ident $instruction:ident),*) => {$(
        #[inline(always)]
        fn $method(self, other: impl Into<Self>) -> Self {
            Self($instruction(self.0, other.into().0))
        }
    )*};
}

macro_rules! vector {
    (
        $vector:ident, $lane:ty, $lanes:literal, $splat:ident, $neg:ident, $mul_add:ident, $folds:ident,
        $transpose:expr,
        operators { $($operators:tt)* } unary { $($unary:tt)* } binary { $($binary:tt)* }
        functions { $($function:ident $body:expr),* }
    ) => {
        #[derive(Clone, Copy)]
        #[repr(transparent)]
        pub struct $vector(pub(super) v128);

        operator!($vector: $($operators)*);

        impl Neg for $vector {
            type Output = Self;
            methods!(unary neg $neg);
        }

        impl From<f64> for $vector {
            #[inline(always)]
            fn from(value: f64) -> Self {
                Self($splat(value as $lane))
            }
        }

        impl Real for $vector {
            methods!(unary $($unary)*);
            methods!(binary $($binary)*);

            #[inline(always)]
            fn and(self, mask: Self) -> Self {
                Self(v128_and(self.0, mask.0))
            }

            #[inline(always)]
            fn or(self, mask: Self) -> Self {
                Self(v128_or(self.0, mask.0))
            }

            #[inline(always)]
            fn select(self, if_set: impl Into<Self>, if_clear: impl Into<Self>) -> Self {
                Self(v128_bitselect(if_set.into().0, if_clear.into().0, self.0))
            }

            #[inline(always)]
            fn copysign(self, sign: Self) -> Self {
                Self::from(-0.0).select(sign, self)
            }

            $(
                #[inline(always)]
                fn $function(self) -> Self {
                    $body(self)
                }
            )*
        }

        impl Vector for $vector {
            type Lane = $lane;
            type Array = [$lane; $lanes];
            const LANES: usize = $lanes;

            #[inline(always)]
            fn splat(value: $lane) -> Self {
                Self($splat(value))
            }

            #[inline(always)]
            fn from_array(lanes: Self::Array) -> Self {
                // SAFETY: plain numbers, 16 bytes in all.
                unsafe { std::mem::transmute(lanes) }
            }

            #[inline(always)]
            fn to_array(self) -> Self::Array {
                // SAFETY: as above.
                unsafe { std::mem::transmute(self) }
            }

            #[inline(always)]
            fn mul_add(self, factor: impl Into<Self>, term: impl Into<Self>) -> Self {
                Self(relaxed::$mul_add(self.0, factor.into().0, term.into().0))
            }

            #[inline(always)]
            fn folds(vectors: [Self; 4], combine: impl Fn(Self, Self) -> Self) -> [$lane; 4] {
                $folds(vectors, combine)
            }

            #[inline(always)]
            fn transpose([a, b, c, d]: [Self; 4]) -> [Self; 4] {
                let [a, b, c, d] = $transpose([a.0, b.0, c.0, d.0]);
                [Self(a), Self(b), Self(c), Self(d)]
            }

            #[inline(always)]
            fn any(self) -> bool {
                v128_any_true(self.0)
            }
        }

        impl Float for $lane {
            #[inline(always)]
            fn from_f64(value: f64) -> Self {
                value as $lane
            }

            #[inline(always)]
            fn from_index(index: u32) -> Self {
                Self::from_bits(index.into())
            }

            #[inline(always)]
            fn to_index(self) -> u32 {
                self.to_bits() as u32
            }
        }
    };
}

vector! {
    F32x4, f32, 4, f32x4_splat, f32x4_neg, mul_add_f32, folds_f32, transpose,
    operators { Add add f32x4_add, Sub sub f32x4_sub, Mul mul f32x4_mul, Div div f32x4_div }
    unary { abs f32x4_abs, sqrt f32x4_sqrt, floor f32x4_floor, ceil f32x4_ceil, trunc f32x4_trunc, round f32x4_nearest }
    binary { lt f32x4_lt, le f32x4_le, eq f32x4_eq, ne f32x4_ne, at_least f32x4_pmax, at_most f32x4_pmin }
    functions { exp math::exp, ln math::ln, tanh math::tanh, erf math::erf, sin math::sin, cos math::cos }
}

/// Not inlined: many formulas share each function.
#[inline(never)]
fn through_libm(x: F64x2, function: fn(f64) -> f64) -> F64x2 {
    x.per_lane(function)
}

vector! {
    F64x2, f64, 2, f64x2_splat, f64x2_neg, mul_add_f64, folds_f64, transpose_pairs,
    operators { Add add f64x2_add, Sub sub f64x2_sub, Mul mul f64x2_mul, Div div f64x2_div }
    unary { abs f64x2_abs, sqrt f64x2_sqrt, floor f64x2_floor, ceil f64x2_ceil, trunc f64x2_trunc, round f64x2_nearest }
    binary { lt f64x2_lt, le f64x2_le, eq f64x2_eq, ne f64x2_ne, at_least f64x2_pmax, at_most f64x2_pmin }
    functions {
        exp doubles::exp, exp_inline doubles::exp_inline, ln doubles::ln, tanh doubles::tanh,
        erf |x| through_libm(x, libm::erf), sin |x| through_libm(x, libm::sin), cos |x| through_libm(x, libm::cos)
    }
}

#[inline(always)]
fn folds_f32([a, b, c, d]: [F32x4; 4], combine: impl Fn(F32x4, F32x4) -> F32x4) -> [f32; 4] {
    let pairs = |x: F32x4, y: F32x4| {
        combine(F32x4(i32x4_shuffle::<0, 4, 1, 5>(x.0, y.0)), F32x4(i32x4_shuffle::<2, 6, 3, 7>(x.0, y.0)))
    };
    let (ab, cd) = (pairs(a, b).0, pairs(c, d).0);
    combine(F32x4(i32x4_shuffle::<0, 1, 4, 5>(ab, cd)), F32x4(i32x4_shuffle::<2, 3, 6, 7>(ab, cd))).to_array()
}

#[inline(always)]
fn folds_f64([a, b, c, d]: [F64x2; 4], combine: impl Fn(F64x2, F64x2) -> F64x2) -> [f64; 4] {
    let [a, b, c, d] = F64x2::transpose([a, b, c, d]);
    let ([a, b], [c, d]) = (combine(a, b).to_array(), combine(c, d).to_array());
    [a, b, c, d]
}

/// Transposes two squares of 64-bit lanes.
#[inline(always)]
fn transpose_pairs([a, b, c, d]: [v128; 4]) -> [v128; 4] {
    let (front, back) = (i32x4_shuffle::<0, 1, 4, 5>, i32x4_shuffle::<2, 3, 6, 7>);
    [front(a, b), back(a, b), front(c, d), back(c, d)]
}

/// Transposes four rows of four 32-bit lanes.
#[inline(always)]
pub(super) fn transpose([a, b, c, d]: [v128; 4]) -> [v128; 4] {
    let (low, high) = (i32x4_shuffle::<0, 4, 1, 5>, i32x4_shuffle::<2, 6, 3, 7>);
    let (front, back) = (i32x4_shuffle::<0, 1, 4, 5>, i32x4_shuffle::<2, 3, 6, 7>);
    let (ab_low, cd_low, ab_high, cd_high) = (low(a, b), low(c, d), high(a, b), high(c, d));
    [front(ab_low, cd_low), back(ab_low, cd_low), front(ab_high, cd_high), back(ab_high, cd_high)]
}
