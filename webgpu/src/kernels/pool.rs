//! Pooling, with one invocation for each element of the result.

use super::Lower;
use crate::kernel::{Kernel, wgsl};
use crate::value::Type;
use crate::{DispatchList, View};
use margay::error::Result;
use margay::ops::pool::{AvgPool, AvgPoolGrad, MaxPool};
use margay::ops::window::Window;

impl Kernel<'_> {
    /// Declares `window_input()` and the like, each the depth, height and width as a `vec3i`.
    pub fn window(&mut self, window: &Window) -> &mut Self {
        for (at, name) in ["input", "output", "kernel", "stride", "padding", "dilation"].into_iter().enumerate() {
            for (dim, slide) in window.slides.iter().enumerate() {
                let value = [slide.input, slide.output, slide.kernel, slide.stride, slide.padding, slide.dilation][at];
                self.field(format_args!("{name}{dim}"), "i32", value as u32);
            }
            wgsl!(self, "fn window_{name}() -> vec3i {{ return vec3i(p.{name}0, p.{name}1, p.{name}2); }}");
        }
        self
    }
}

impl Lower for MaxPool {
    fn lower(&self, list: &mut DispatchList, inputs: &[View], results: &[View]) -> Result<()> {
        let (input, of) = (list.dense(&inputs[0]), Type::of(inputs[0].dtype));
        let mut kernel = list.kernel();
        kernel.typed(of).window(&self.window(input.shape())?).read("x", &input, of);
        kernel.write("y", &results[0], of).write("place", &results[1], Type::I32).each(results[0].numel(), "max_pool");
        Ok(())
    }
}

fn average(list: &mut DispatchList, op: &AvgPool, window: &Window, input: &View, result: &View, entry: &str) {
    let (input, of) = (list.dense(input), if input.dtype.is_float() { Type::F32 } else { Type::I64 });
    let mut kernel = list.kernel();
    kernel.typed(of).window(window).flag("COUNTS_PADDING", op.count_include_pad);
    kernel.uint("divisor", op.divisor.unwrap_or(0) as usize);
    kernel.read("x", &input, of).write("y", result, of).each(result.numel(), entry);
}

impl Lower for AvgPool {
    fn lower(&self, list: &mut DispatchList, inputs: &[View], results: &[View]) -> Result<()> {
        average(list, self, &self.window(inputs[0].shape())?, &inputs[0], &results[0], "avg_pool");
        Ok(())
    }
}

impl Lower for AvgPoolGrad {
    fn lower(&self, list: &mut DispatchList, inputs: &[View], results: &[View]) -> Result<()> {
        let op = self.forward();
        average(list, &op, &op.window(results[0].shape())?, &inputs[0], &results[0], "avg_pool_grad");
        Ok(())
    }
}
