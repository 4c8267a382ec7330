//! Ranges and random numbers.

use super::Lower;
use crate::kernel::wgsl;
use crate::value::Type;
use crate::{DispatchList, Location, View};
use margay::dtype::{Category, DType};
use margay::error::Result;
use margay::ops::create::{Arange, Distribution, Random};

impl Lower for Arange {
    fn lower(&self, list: &mut DispatchList, inputs: &[View], results: &[View]) -> Result<()> {
        let whole = inputs.iter().all(|input| input.operand().promotion().0.category() != Category::Float);
        let mut kernel = list.kernel();
        if whole && !self.dtype.is_float() {
            kernel.read("origin", &inputs[0], Type::I64).read("spacing", &inputs[1], Type::I64);
            kernel.write("y", &results[0], Type::I64).each(results[0].numel(), "arange_whole");
            return Ok(());
        }
        for (name, input) in ["origin", "spacing"].into_iter().zip(inputs) {
            if let Location::Immediate(at) = input.location {
                let bits = kernel.immediate(at, DType::F64);
                wgsl!(kernel, "fn {name}() -> vec2u {{ return {bits}; }}");
            } else {
                kernel.read(&format!("narrow_{name}"), input, Type::F32);
                wgsl!(kernel, "fn {name}() -> vec2u {{ return double_bits(narrow_{name}(0)); }}");
            }
        }
        let of = if self.dtype.is_float() { Type::F32 } else { Type::I64 };
        kernel.typed(of).write("y", &results[0], of).each(results[0].numel(), "arange_fixed");
        Ok(())
    }
}

impl Lower for Random {
    fn lower(&self, list: &mut DispatchList, inputs: &[View], results: &[View]) -> Result<()> {
        let (mut kernel, count) = (list.kernel(), results[0].numel());
        kernel.read("draw_seed", &inputs[0], Type::U64).read("draw_number", &inputs[1], Type::U64);
        if self.distribution == Distribution::Bits {
            kernel.write("y", &results[0], Type::U64).each(count, "random_bits");
        } else {
            let is_normal = self.distribution == Distribution::Normal;
            kernel.flag("NORMAL", is_normal).uint("digits", if is_normal { 24 } else { self.precision() as usize });
            kernel.uint("length", count).write("y", &results[0], Type::F32).each(count.div_ceil(2), "random_pair");
        }
        Ok(())
    }
}
