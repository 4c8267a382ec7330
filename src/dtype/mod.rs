//! Element types, their promotion, and conversion between them.

pub mod blocks;
#[allow(unsafe_code)]
pub mod convert;
mod halves;
mod minifloat;
mod promote;
#[cfg(target_arch = "wasm32")]
mod vectors;

use std::fmt;

use blocks::{Blocks, blocks};
pub use halves::widen_half;
pub use minifloat::{Minifloat, Specials};
pub use promote::{Priority, promote, result_type};

/// How a dtype's bits are read.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Encoding {
    Bool,
    Signed,
    Unsigned,
    /// float16, bfloat16, float32 and float64.
    Float,
    Mini(Minifloat),
    /// Quantised: read through `cpu::assign`, and written only as whole blocks.
    Blocks(Blocks),
}

/// PyTorch's promotion categories, lowest first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Category {
    Bool,
    Integer,
    Float,
}

const fn mini(exponent_bits: u8, mantissa_bits: u8, bias: i8, specials: Specials) -> Encoding {
    Encoding::Mini(Minifloat { exponent_bits, mantissa_bits, bias, specials })
}

macro_rules! dtypes {
    ($($variant:ident $name:literal, $bits:literal, $encoding:expr;)*) => {
        /// An element type. The discriminant is its id in calls from JavaScript, and is never stored.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        #[repr(u32)]
        pub enum DType { $($variant),* }

        impl DType {
            pub const ALL: &[DType] = &[$(DType::$variant),*];

            pub fn name(self) -> &'static str {
                match self { $(Self::$variant => $name),* }
            }

            /// The bits that one element takes in storage. Below 8, elements are packed from the low bits up. A
            /// quantised dtype has a nominal 8, and its size comes from [`DType::bytes_for`].
            #[inline]
            pub fn bits(self) -> usize {
                const BITS: &[u8] = &[$($bits),*];
                BITS[self as usize] as usize
            }

            #[inline]
            pub fn encoding(self) -> Encoding {
                const ENCODINGS: &[Encoding] = &[$($encoding),*];
                ENCODINGS[self as usize]
            }
        }
    };
}

dtypes! {
    Bool "bool", 8, Encoding::Bool;
    I1 "int1", 1, Encoding::Signed;
    I2 "int2", 2, Encoding::Signed;
    I4 "int4", 4, Encoding::Signed;
    I8 "int8", 8, Encoding::Signed;
    I16 "int16", 16, Encoding::Signed;
    I32 "int32", 32, Encoding::Signed;
    I64 "int64", 64, Encoding::Signed;
    U1 "uint1", 1, Encoding::Unsigned;
    U2 "uint2", 2, Encoding::Unsigned;
    U4 "uint4", 4, Encoding::Unsigned;
    U8 "uint8", 8, Encoding::Unsigned;
    U16 "uint16", 16, Encoding::Unsigned;
    U32 "uint32", 32, Encoding::Unsigned;
    U64 "uint64", 64, Encoding::Unsigned;
    F16 "float16", 16, Encoding::Float;
    BF16 "bfloat16", 16, Encoding::Float;
    F32 "float32", 32, Encoding::Float;
    F64 "float64", 64, Encoding::Float;
    F8E3M4 "float8_e3m4", 8, mini(3, 4, 3, Specials::Ieee);
    F8E4M3 "float8_e4m3", 8, mini(4, 3, 7, Specials::Ieee);
    F8E4M3Fn "float8_e4m3fn", 8, mini(4, 3, 7, Specials::NanAtTop);
    F8E4M3Fnuz "float8_e4m3fnuz", 8, mini(4, 3, 8, Specials::NanAtNegativeZero);
    F8E4M3B11Fnuz "float8_e4m3b11fnuz", 8, mini(4, 3, 11, Specials::NanAtNegativeZero);
    F8E5M2 "float8_e5m2", 8, mini(5, 2, 15, Specials::Ieee);
    F8E5M2Fnuz "float8_e5m2fnuz", 8, mini(5, 2, 16, Specials::NanAtNegativeZero);
    F8E8M0Fnu "float8_e8m0fnu", 8, mini(8, 0, 127, Specials::PowersOfTwo);
    F6E2M3Fn "float6_e2m3fn", 8, mini(2, 3, 1, Specials::None);
    F6E3M2Fn "float6_e3m2fn", 8, mini(3, 2, 3, Specials::None);
    F4E2M1Fn "float4_e2m1fn", 4, mini(2, 1, 1, Specials::None);
    Q4_0 "q4_0", 8, blocks(32, 18);
    Q4_1 "q4_1", 8, blocks(32, 20);
    Q5_0 "q5_0", 8, blocks(32, 22);
    Q5_1 "q5_1", 8, blocks(32, 24);
    Q8_0 "q8_0", 8, blocks(32, 34);
    Q4K "q4_k", 8, blocks(256, 144);
    Q5K "q5_k", 8, blocks(256, 176);
    Q6K "q6_k", 8, blocks(256, 210);
    Q2K "q2_k", 8, blocks(256, 84);
    Q3K "q3_k", 8, blocks(256, 110);
    Iq4Nl "iq4_nl", 8, blocks(32, 18);
    Iq4Xs "iq4_xs", 8, blocks(256, 136);
    Mxfp4 "mxfp4", 8, blocks(32, 17);
}

impl DType {
    pub fn from_name(name: &str) -> Option<DType> {
        Self::ALL.iter().copied().find(|dtype| dtype.name() == name)
    }

    #[inline]
    pub fn category(self) -> Category {
        match self.encoding() {
            Encoding::Bool => Category::Bool,
            Encoding::Signed | Encoding::Unsigned => Category::Integer,
            Encoding::Float | Encoding::Mini(_) | Encoding::Blocks(_) => Category::Float,
        }
    }

    #[inline]
    pub fn is_float(self) -> bool {
        self.category() == Category::Float
    }

    /// Whether several elements share a byte.
    #[inline]
    pub fn is_packed(self) -> bool {
        self.bits() < 8
    }

    /// The bytes of one element once it is unpacked.
    #[inline]
    pub fn width(self) -> usize {
        self.bits().div_ceil(8)
    }

    /// The bytes that `count` elements take in storage.
    pub fn bytes_for(self, count: usize) -> u64 {
        match self.blocks() {
            Some(Blocks { elements, bytes }) => count.div_ceil(elements.into()) as u64 * u64::from(bytes),
            None => (count as u64 * self.bits() as u64).div_ceil(8),
        }
    }

    /// The type that kernels compute in: float32, float64, int32, int64 or uint64.
    #[inline]
    pub fn compute(self) -> DType {
        match self {
            Self::F32 | Self::F64 | Self::I64 | Self::U64 => self,
            Self::U32 => Self::I64,
            _ if self.is_float() => Self::F32,
            _ => Self::I32,
        }
    }
}

impl fmt::Display for DType {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(self.name())
    }
}

/// A Rust type that is the element of a dtype.
///
/// # Safety
/// The type has `DTYPE`'s size, no padding, and every bit pattern is a valid value.
#[allow(unsafe_code)]
pub unsafe trait Element: Copy + Default + PartialOrd + Send + Sync + 'static {
    const DTYPE: DType;
}

macro_rules! elements {
    ($($type:ty => $dtype:ident),*) => {$(
        #[allow(unsafe_code)]
        // SAFETY: a primitive number of the dtype's size.
        unsafe impl Element for $type {
            const DTYPE: DType = DType::$dtype;
        }
    )*};
}

elements!(u8 => U8, u16 => U16, u32 => U32, u64 => U64, i32 => I32, i64 => I64, f32 => F32, f64 => F64);
