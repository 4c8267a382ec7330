//! The four types that kernels compute in, and the WGSL expressions that convert between them and stored bits.

use margay::dtype::{DType, Encoding, Specials};

/// A compute type. WGSL has no 64-bit integer, so those are pairs of words, the low one first.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Type {
    F32,
    I32,
    I64,
    U64,
}

impl Type {
    /// The type in which a dtype computes. A dtype that [`is_supported`] refuses gets an arbitrary one.
    pub fn of(dtype: DType) -> Self {
        match dtype.compute() {
            DType::I32 => Self::I32,
            DType::I64 => Self::I64,
            DType::U64 => Self::U64,
            _ => Self::F32,
        }
    }

    pub fn dtype(self) -> DType {
        [DType::F32, DType::I32, DType::I64, DType::U64][self as usize]
    }

    pub fn name(self) -> &'static str {
        ["f32", "i32", "vec2u", "vec2u"][self as usize]
    }

    /// What the library's functions on this type end in.
    pub fn suffix(self) -> &'static str {
        ["f", "i", "l", "u"][self as usize]
    }
}

pub fn is_supported(dtype: DType) -> bool {
    Type::of(dtype).dtype() == dtype.compute()
}

pub fn convert(value: &str, from: Type, to: Type) -> String {
    if from == to { value.into() } else { format!("{}_to_{}({value})", from.suffix(), to.suffix()) }
}

/// The arguments that describe a small float to the library: exponent bits, mantissa bits, bias and specials.
fn mini_format(dtype: DType) -> Option<String> {
    let Encoding::Mini(format) = dtype.encoding() else { return None };
    let arguments =
        [format.exponent_bits as i32, format.mantissa_bits as i32, format.bias as i32, format.specials as i32];
    (format.specials != Specials::PowersOfTwo).then(|| format!("{arguments:?}").replace(['[', ']'], ""))
}

/// An element in its compute type, from its bits: a `u32`, or a `vec2u` for 64 of them.
pub fn decode(bits: &str, dtype: DType) -> String {
    match (dtype, dtype.encoding()) {
        (DType::I64 | DType::U64, _) => bits.into(),
        (DType::U32, _) => format!("vec2u({bits}, 0)"),
        (DType::F32, _) => format!("bitcast<f32>({bits})"),
        (DType::I32, _) | (_, Encoding::Unsigned) => format!("i32({bits})"),
        (_, Encoding::Bool) => format!("i32({bits} != 0)"),
        (_, Encoding::Signed) => format!("extractBits(i32({bits}), 0, {})", dtype.bits()),
        _ => match mini_format(dtype) {
            Some(format) => format!("decode_mini({bits}, {format})"),
            None => format!("decode_{dtype}({bits})"),
        },
    }
}

/// The bits of a value that is cast to a dtype.
pub fn encode(value: &str, from: Type, dtype: DType) -> String {
    let own = convert(value, from, Type::of(dtype));
    match (dtype, dtype.encoding()) {
        (DType::I64 | DType::U64, _) => own,
        (DType::U32, _) => format!("{own}.x"),
        (DType::F32 | DType::I32, _) => format!("bitcast<u32>({own})"),
        (_, Encoding::Bool) => format!("u32(nonzero_{}({value}))", from.suffix()),
        (_, encoding @ (Encoding::Signed | Encoding::Unsigned)) => {
            let mask = (1 << dtype.bits()) - 1;
            let least = if encoding == Encoding::Signed { !(mask >> 1) } else { 0 };
            if from == Type::F32 && dtype.is_packed() {
                format!("encode_packed({own}, {least}, {mask})")
            } else {
                format!("u32({own} & {mask})")
            }
        }
        _ => match mini_format(dtype) {
            Some(format) => format!("encode_mini({own}, {format})"),
            None => format!("encode_{dtype}({own})"),
        },
    }
}

/// A value that is cast to a dtype, in that dtype's compute type.
pub fn round(value: &str, from: Type, dtype: DType) -> String {
    if dtype == dtype.compute() {
        convert(value, from, Type::of(dtype))
    } else {
        decode(&encode(value, from, dtype), dtype)
    }
}
