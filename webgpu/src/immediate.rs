//! An immediate is a single value that reaches a kernel in its uniforms: a plain number, or a one-element CPU tensor.

use margay::dtype::convert::convert;
use margay::dtype::{Category, DType};
use margay::tensor::Role;

#[derive(Clone, Copy, Debug)]
pub struct Immediate {
    /// The element, in the low bits.
    pub bits: u64,
    pub dtype: DType,
}

impl Immediate {
    /// Number `at` of the immediates that `pkg-template/webgpu/immediates.ts` writes, as three words each.
    pub fn read(words: &[u32], at: usize) -> Self {
        let [low, high, dtype] = words.as_chunks().0[at];
        Self { bits: u64::from(low) | (u64::from(high) << 32), dtype: DType::ALL[dtype as usize] }
    }

    /// The value's bits after a cast to float32, float64, int32, int64 or uint64.
    pub fn cast(self, to: DType) -> u64 {
        if self.dtype == to {
            return self.bits;
        }
        let mut result = 0u64;
        // SAFETY: an element has at most 64 bits, and wasm is little-endian.
        unsafe { convert((&raw const self.bits).cast(), self.dtype, (&raw mut result).cast(), to, 1) };
        result
    }

    pub fn fits_int32(self) -> bool {
        f64::from_bits(self.cast(DType::F64)).abs() <= i32::MAX.into()
    }

    /// The dtype that a kernel is lowered for. A plain number gets the narrowest compute type that holds it.
    pub fn kernel_dtype(self, role: Role) -> DType {
        match role {
            Role::Number(Category::Float) => DType::F32,
            Role::Number(_) if self.fits_int32() => DType::I32,
            Role::Number(_) => DType::I64,
            Role::Tensor => self.dtype,
            Role::Absent => DType::Bool,
        }
    }
}
