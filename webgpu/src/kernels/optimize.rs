//! Fused optimiser steps.

use super::Lower;
use crate::kernel::{access, axes, wgsl};
use crate::value::Type;
use crate::{DispatchList, Location, View};
use margay::dtype::DType;
use margay::error::Result;
use margay::ops::optimize::AdamStep;

const NAMES: [&str; 4] = ["parameter", "mean", "square", "grad"];

impl Lower for AdamStep {
    fn lower(&self, list: &mut DispatchList, inputs: &[View], _: &[View]) -> Result<()> {
        let (views, count): (Vec<&View>, _) = (inputs[..4].iter().collect(), inputs[0].numel());
        let fills_storage = |view: &&View| {
            view.dtype == DType::F32
                && view.is_contiguous()
                && view.capacity == count
                && !matches!(view.location, Location::Immediate(_))
        };
        let mut kernel = list.kernel();
        kernel.read("learning_rate", &inputs[4], Type::F32).read("step_number", &inputs[5], Type::F32);
        kernel.float("log1", libm::log(self.beta1).max(-1e4)).float("log2", libm::log(self.beta2).max(-1e4));
        kernel.float("fresh1", 1.0 - self.beta1).float("fresh2", 1.0 - self.beta2).float("beta2", self.beta2);
        kernel.float("eps", self.eps).float("decay", self.weight_decay).flag("DECOUPLED", self.decoupled);
        kernel.flag("PENALISES", !self.decoupled && self.weight_decay != 0.0);
        let is_dense = views.iter().all(fills_storage);
        if !is_dense {
            kernel.walk("place", &axes(inputs[0].shape(), &views).sorted().merged(), 4);
        }
        // Each invocation has a vector of elements. Where those cannot be neighbours, it uses one lane of it.
        for (at, (name, view)) in NAMES.into_iter().zip(views).enumerate() {
            let (load, store) = if is_dense {
                let n = kernel.bind(view.location, if at < 3 { access::QUAD | access::PUT_QUAD } else { access::QUAD });
                (format!("bitcast<vec4f>(quad{n}(i))"), format!("put_quad{n}(i, bitcast<vec4u>(v))"))
            } else {
                kernel.read(&format!("x{at}"), view, Type::F32);
                if at < 3 {
                    kernel.write(&format!("x{at}"), view, Type::F32);
                }
                (format!("vec4f(x{at}(place(i)[{at}]))"), format!("put_x{at}(place(i)[{at}], v.x)"))
            };
            wgsl!(kernel, "fn load_{name}(i: u32) -> vec4f {{ return {load}; }}");
            if at < 3 {
                wgsl!(kernel, "fn store_{name}(i: u32, v: vec4f) {{ {store}; }}");
            }
        }
        let vectors = if is_dense { count.div_ceil(4) } else { count };
        // The bias corrections cost more than one update, so a software adapter shares them among many.
        let each = if kernel.list.adapter.software { 64 } else { 1 };
        kernel.uint("vectors", vectors).each(vectors.div_ceil(each), "adam_step");
        Ok(())
    }
}
