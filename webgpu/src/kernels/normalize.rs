//! Softmax, layer normalisation and cross-entropy, with their gradients. Some lanes share each row.

use super::Lower;
use crate::kernel::{Kernel, wgsl};
use crate::rows::{MAX_LANES, lanes_for};
use crate::value::Type;
use crate::variants::{Family, UNSUITED, Variant, rounded};
use crate::{DispatchList, View};
use margay::dtype::DType;
use margay::error::Result;
use margay::layout::wrap_dim;
use margay::ops::Pointwise;
use margay::ops::normalize::{CrossEntropy, CrossEntropyGrad, LayerNorm, LayerNormGrad, Softmax, SoftmaxGrad};

/// How many elements of a row each lane holds in registers. With 0 it holds none, and reads the row for each pass.
#[derive(Clone, Copy)]
pub struct Held(usize);

impl Variant for Held {}

pub const ROWS: &Family<Held> =
    &[("rows/streamed", Held(0)), ("rows/16", Held(16)), ("rows/32", Held(32)), ("rows/8", Held(8))];

/// A row is split into parts of at least this length.
const SHORTEST_PART: usize = 4096;

/// A kernel on the rows along a dim. It reads `x0`, `x1` and so on, and writes the views after `inputs` of them.
#[derive(Clone, Copy)]
struct Rows<'a> {
    /// The kernel's function is `{name}_row`.
    name: &'a str,
    views: &'a [&'a View],
    inputs: usize,
    dim: usize,
    /// Whether there is a function `{name}_part`, a first pass that lets several workgroups share a long row.
    may_split: bool,
}

impl Rows<'_> {
    /// `declare` adds what else the functions need.
    fn run(&self, list: &mut DispatchList, declare: &dyn Fn(&mut Kernel)) {
        let (Self { name, views, dim, .. }, adapter) = (*self, list.adapter);
        let (length, is_adjacent) = (views[0].size(dim), views[0].stride(dim) == 1);
        let count = views[0].numel() / length.max(1);
        let class = format_args!("{name} {}x{} {}", rounded(count), rounded(length), views[0].dtype);
        let Held(each) = list.choose(ROWS, class, views[0].numel() as f64, &|&Held(each)| match each {
            0 => Some(2.0),
            _ if length > each * MAX_LANES => None,
            _ => Some(if is_adjacent && !adapter.software { 1.0 } else { UNSUITED }),
        });
        let (lanes, turns) = match each {
            0 => (lanes_for(&adapter, count, length, is_adjacent), 0),
            _ => {
                let lanes = length.div_ceil(each).next_power_of_two();
                (lanes, length.div_ceil(4 * lanes))
            }
        };
        // Each lane of the second pass takes one part's findings.
        let spare = if self.may_split && each == 0 { 2 * adapter.threads() / lanes / count.max(1) } else { 1 };
        let parts = if adapter.software { 1 } else { spare.min(length / SHORTEST_PART).clamp(1, lanes) };
        let chunk = length.div_ceil(parts).max(1).next_multiple_of(4);
        let parts = length.div_ceil(chunk).max(1);
        let found = (parts > 1).then(|| list.scratch(&[count * parts, 4], DType::I32));
        for is_last in [false, true].into_iter().skip(usize::from(parts == 1)) {
            let mut kernel = list.kernel();
            let count = kernel.lines(views, dim);
            declare(kernel.variant(if is_last && parts > 1 { "split" } else { "whole" }));
            kernel.constant("VIEWS", views.len()).constant("TURNS", turns).flag("SPLITS", parts > 1);
            kernel.uint("parts", parts).uint("chunk", chunk);
            for (at, view) in views.iter().enumerate() {
                let (name, is_aligned) = (format!("x{at}"), view.runs_along(dim, 4));
                if at < self.inputs {
                    kernel.read_fours(&name, view, is_aligned);
                } else if is_last {
                    wgsl!(
                        kernel.write_fours(&name, view, is_aligned && length.is_multiple_of(4)),
                        "fn store_{name}(at: u32, j: u32, v: vec4f) {{
  if j < row_end {{ put_{name}_four(at + j * p.step{at}, p.step{at}, v, row_end - j); }}\n}}"
                    );
                }
            }
            if let Some(found) = &found {
                kernel.quads("found", found, !is_last);
            }
            kernel.across("top", "f32", "max", lanes).across("sums", "vec2f", "add_pairs", lanes);
            kernel.rows(count * parts, lanes, &format!("{name}_{}", if is_last { "row" } else { "part" }));
        }
    }
}

impl Kernel<'_> {
    /// Declares `{name}(i)`, element `i` of a vector.
    fn vector(&mut self, name: &str, view: &View, of: Type) -> &mut Self {
        self.read(&format!("{name}_data"), view, of).field(format_args!("{name}_step"), "u32", view.stride(0) as u32);
        wgsl!(self, "fn {name}(i: u32) -> {} {{ return {name}_data(i * p.{name}_step); }}", of.name())
    }

    /// Declares `{name}(j)`, four elements of a vector of floats, which are `otherwise` if that is absent.
    pub(super) fn vector_in_fours(&mut self, name: &str, view: &View, otherwise: usize) -> &mut Self {
        if !view.is_present() {
            return wgsl!(self, "fn {name}(j: u32) -> vec4f {{ return vec4f({otherwise}); }}");
        }
        self.read_fours(&format!("{name}_data"), view, view.runs_along(0, 4));
        self.field(format_args!("{name}_step"), "u32", view.stride(0) as u32);
        wgsl!(self, "fn {name}(j: u32) -> vec4f {{ return {name}_data_four(j * p.{name}_step, p.{name}_step); }}")
    }

    fn classes(&mut self, target: &View, ignore_index: isize) -> &mut Self {
        self.may_fault().vector("classes", target, Type::I64).uint("ignored", ignore_index as usize)
    }
}

impl Lower for Softmax {
    fn lower(&self, list: &mut DispatchList, inputs: &[View], results: &[View]) -> Result<()> {
        let (views, dim) = (&[&inputs[0], &results[0]], wrap_dim(self.dim, inputs[0].rank())?);
        let rows = Rows { name: "softmax", views, inputs: 1, dim, may_split: true };
        rows.run(list, &|kernel| _ = kernel.flag("LOG", self.log));
        Ok(())
    }
}

impl Lower for SoftmaxGrad {
    fn lower(&self, list: &mut DispatchList, inputs: &[View], results: &[View]) -> Result<()> {
        let (views, dim) = (&[&inputs[1], &inputs[0], &results[0]], wrap_dim(self.dim, inputs[0].rank())?);
        let rows = Rows { name: "softmax_grad", views, inputs: 2, dim, may_split: false };
        rows.run(list, &|kernel| _ = kernel.flag("LOG", self.log));
        Ok(())
    }
}

impl Lower for LayerNorm {
    fn lower(&self, list: &mut DispatchList, inputs: &[View], results: &[View]) -> Result<()> {
        let (views, dim) = (&[&inputs[0], &results[0]], inputs[0].rank() - 1);
        Rows { name: "layer_norm", views, inputs: 1, dim, may_split: true }.run(list, &|kernel| {
            kernel.flag("CENTER", self.center).float("eps", self.eps);
            kernel.vector_in_fours("weights", &inputs[1], 1).vector_in_fours("biases", &inputs[2], 0);
        });
        Ok(())
    }
}

impl Lower for LayerNormGrad {
    fn lower(&self, list: &mut DispatchList, inputs: &[View], results: &[View]) -> Result<()> {
        let (dim, products) = (inputs[1].rank() - 1, list.scratch(inputs[1].shape(), DType::F32));
        let views = &[&inputs[1], &inputs[0], &results[0], &products];
        Rows { name: "layer_norm_grad", views, inputs: 2, dim, may_split: false }.run(list, &|kernel| {
            kernel.flag("CENTER", self.center).float("eps", self.eps).vector_in_fours("weights", &inputs[2], 1);
        });
        for (terms, total) in [(&products, &results[1]), (&inputs[0], &results[2])] {
            list.reduce(Pointwise::Add, terms, (1 << dim) - 1, total, None);
        }
        Ok(())
    }
}

impl Lower for CrossEntropy {
    fn lower(&self, list: &mut DispatchList, inputs: &[View], results: &[View]) -> Result<()> {
        let counted = list.scratch(inputs[1].shape(), DType::F32);
        Rows { name: "cross_entropy", views: &[&inputs[0]], inputs: 1, dim: 1, may_split: false }.run(
            list,
            &|kernel| {
                kernel.classes(&inputs[1], self.ignore_index);
                kernel.write("loss", &results[0], Type::F32).write("counted", &counted, Type::F32);
            },
        );
        list.reduce(Pointwise::Add, &counted, 1, &results[1], None);
        Ok(())
    }
}

impl Lower for CrossEntropyGrad {
    fn lower(&self, list: &mut DispatchList, inputs: &[View], results: &[View]) -> Result<()> {
        let views = &[&inputs[1], &results[0]];
        Rows { name: "cross_entropy_grad", views, inputs: 1, dim: 1, may_split: false }.run(list, &|kernel| {
            kernel.classes(&inputs[2], self.ignore_index).vector("grads", &inputs[0], Type::F32);
        });
        Ok(())
    }
}
