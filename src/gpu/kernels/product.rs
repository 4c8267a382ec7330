//! Matrix products.

use super::Lower;
use crate::error::Result;
use crate::gpu::kernel::axes;
use crate::gpu::value::Type;
use crate::gpu::{Program, View};
use crate::ops::matmul::Matmul;

impl Lower for Matmul {
    fn lower(&self, program: &mut Program, inputs: &[View], results: &[View]) -> Result<()> {
        let (mut a, mut b, result) = (inputs[0].layout.clone(), inputs[1].layout.clone(), &results[0]);
        let mut bias = inputs[2].layout.clone();
        if inputs[2].is_present() {
            bias = bias.expand(&result.shape().iter().map(|&size| size as isize).collect::<Vec<_>>())?;
        } else {
            bias = result.layout.clone();
        }
        if b.rank() == 1 {
            (b, bias) = (b.unsqueeze(1)?, bias.unsqueeze(-1)?);
        }
        if a.rank() == 1 {
            (a, bias) = (a.unsqueeze(0)?, bias.unsqueeze(-2)?);
        }
        let (last_a, last_b) = (a.rank() - 1, b.rank() - 2);
        let (depth, step_a, step_b) = (a.shape[last_a], a.strides[last_a], b.strides[last_b]);
        (a.shape[last_a], b.shape[last_b]) = (1, 1);
        let views = [inputs[0].with(a), inputs[1].with(b), inputs[2].with(bias)];
        let (of, mut kernel) = (Type::of(result.dtype), program.kernel());
        kernel.typed(of).walk("place", &axes(views[2].shape(), &views.each_ref()).merged(), 3);
        kernel.uint("depth", depth).uint("step_a", step_a as usize).uint("step_b", step_b as usize);
        kernel.read("left", &views[0], of).read("right", &views[1], of).read("bias", &views[2], of);
        kernel.write("y", result, of).each(result.numel(), "product_element");
        Ok(())
    }
}
