//! Softmax, layer normalisation and cross-entropy, with their gradients. Some lanes share each row.

use super::Lower;
use crate::kernel::{Kernel, wgsl};
use crate::rows::lanes_for;
use crate::value::Type;
use crate::{DispatchList, View};
use margay::dtype::DType;
use margay::error::Result;
use margay::layout::wrap_dim;
use margay::ops::Pointwise;
use margay::ops::normalize::{CrossEntropy, CrossEntropyGrad, LayerNorm, LayerNormGrad, Softmax, SoftmaxGrad};

impl Kernel<'_> {
    /// Runs `entry` on the rows along `dim`. It reads `x0`, `x1` and so on, and writes the views after `inputs` of them.
    fn on_rows(&mut self, views: &[&View], inputs: usize, dim: usize, entry: &str) {
        let count = self.lines(views, dim);
        let lanes = lanes_for(&self.list.adapter, count, views[0].size(dim), views[0].stride(dim) == 1);
        for (at, view) in views.iter().enumerate() {
            let name = format!("x{at}");
            if at < inputs {
                self.read(&name, view, Type::F32)
            } else {
                self.write(&name, view, Type::F32)
            };
        }
        self.across("top", "f32", "at_least_f", lanes)
            .across("sums", "vec2f", "add_pairs", lanes)
            .rows(count, lanes, entry);
    }

    /// Declares `{name}(i)`, element `i` of a vector, which is `otherwise` if that is absent.
    fn vector(&mut self, name: &str, view: &View, of: Type, otherwise: &str) -> &mut Self {
        if !view.is_present() {
            return wgsl!(self, "fn {name}(i: u32) -> f32 {{ return {otherwise}; }}");
        }
        self.read(&format!("{name}_data"), view, of).field(format_args!("{name}_step"), "u32", view.stride(0) as u32);
        wgsl!(self, "fn {name}(i: u32) -> {} {{ return {name}_data(i * p.{name}_step); }}", of.name())
    }

    fn classes(&mut self, target: &View, ignore_index: isize) -> &mut Self {
        self.may_fault().vector("classes", target, Type::I64, "").uint("ignored", ignore_index as usize)
    }
}

impl Lower for Softmax {
    fn lower(&self, list: &mut DispatchList, inputs: &[View], results: &[View]) -> Result<()> {
        let dim = wrap_dim(self.dim, inputs[0].rank())?;
        list.kernel().flag("LOG", self.log).on_rows(&[&inputs[0], &results[0]], 1, dim, "softmax_row");
        Ok(())
    }
}

impl Lower for SoftmaxGrad {
    fn lower(&self, list: &mut DispatchList, inputs: &[View], results: &[View]) -> Result<()> {
        let (views, dim) = ([&inputs[1], &inputs[0], &results[0]], wrap_dim(self.dim, inputs[0].rank())?);
        list.kernel().flag("LOG", self.log).on_rows(&views, 2, dim, "softmax_grad_row");
        Ok(())
    }
}

impl Lower for LayerNorm {
    fn lower(&self, list: &mut DispatchList, inputs: &[View], results: &[View]) -> Result<()> {
        let mut kernel = list.kernel();
        kernel.flag("CENTER", self.center).float("eps", self.eps);
        kernel.vector("weight", &inputs[1], Type::F32, "1").vector("bias", &inputs[2], Type::F32, "0");
        kernel.on_rows(&[&inputs[0], &results[0]], 1, inputs[0].rank() - 1, "layer_norm_row");
        Ok(())
    }
}

impl Lower for LayerNormGrad {
    fn lower(&self, list: &mut DispatchList, inputs: &[View], results: &[View]) -> Result<()> {
        let (dim, products) = (inputs[1].rank() - 1, list.scratch(inputs[1].shape(), DType::F32));
        let mut kernel = list.kernel();
        kernel.flag("CENTER", self.center).float("eps", self.eps).vector("weight", &inputs[2], Type::F32, "1");
        kernel.on_rows(&[&inputs[1], &inputs[0], &results[0], &products], 2, dim, "layer_norm_grad_row");
        for (terms, total) in [(&products, &results[1]), (&inputs[0], &results[2])] {
            list.reduce(Pointwise::Add, terms, (1 << dim) - 1, total, None);
        }
        Ok(())
    }
}

impl Lower for CrossEntropy {
    fn lower(&self, list: &mut DispatchList, inputs: &[View], results: &[View]) -> Result<()> {
        let counted = list.scratch(inputs[1].shape(), DType::F32);
        let mut kernel = list.kernel();
        kernel.classes(&inputs[1], self.ignore_index).write("loss", &results[0], Type::F32).write(
            "counted",
            &counted,
            Type::F32,
        );
        kernel.on_rows(&[&inputs[0]], 1, 1, "cross_entropy_row");
        list.reduce(Pointwise::Add, &counted, 1, &results[1], None);
        Ok(())
    }
}

impl Lower for CrossEntropyGrad {
    fn lower(&self, list: &mut DispatchList, inputs: &[View], results: &[View]) -> Result<()> {
        let mut kernel = list.kernel();
        kernel.classes(&inputs[2], self.ignore_index).vector("grads", &inputs[0], Type::F32, "");
        kernel.on_rows(&[&inputs[1], &results[0]], 1, 1, "cross_entropy_grad_row");
        Ok(())
    }
}
