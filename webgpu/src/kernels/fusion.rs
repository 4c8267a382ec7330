//! What a product does for its neighbours in a graph: a normalisation of its left factor, and a chain of pointwise ops
//! on its result. `join.rs` finds those.

use super::pointwise::{Link, declare_chain, store};
use crate::kernel::{Kernel, axes, wgsl};
use crate::value::{self, Type};
use crate::{Location, View};
use margay::ops::normalize::LayerNorm;

/// The longest sum in a product that is not split into parts, so that it is one dispatch.
pub const LONGEST_FUSED: usize = 1 << 14;

/// A chain, as [`crate::DispatchList::chain`] takes it, that has as many elements as a product.
#[derive(Clone, Debug)]
pub struct Epilogue {
    pub inputs: Vec<View>,
    pub links: Vec<Link>,
    pub outputs: Vec<(usize, View)>,
}

/// What a graph offers the next product in a list. A product whose sum is in parts leaves it where it is.
#[derive(Clone, Debug)]
pub struct Fusion {
    /// Whether the product has few rows, and has to be one dispatch in the direct form.
    pub is_thin: bool,
    /// A normalisation of a thin product's left factor, with its weight and its bias.
    pub norm: Option<(LayerNorm, [View; 2])>,
    pub epilogue: Option<Epilogue>,
}

impl Epilogue {
    /// Declares `put_four`, which runs the chain on some elements of the product, in place of storing them.
    fn declare(&self, kernel: &mut Kernel, product: &View, row_length: usize) {
        let values = declare_chain(kernel, &self.inputs, &self.links, &self.outputs);
        let mut views: Vec<&View> = self.outputs.iter().map(|(_, view)| view).collect();
        let is_in_fours = |view: &View| {
            view.is_contiguous() && view.numel() == product.numel() && view.layout.offset.is_multiple_of(4)
        };
        let takes_four =
            row_length.is_multiple_of(4) && views.iter().all(|view| is_in_fours(view) && view.dtype.bits() >= 8);
        let (mut body, mut arguments) = (String::new(), vec![String::new(); if takes_four { 4 } else { 1 }]);
        for view in self.inputs.iter().filter(|view| !matches!(view.location, Location::Immediate(_))) {
            let (n, is_vector) = (views.len(), takes_four && is_in_fours(view) && view.has_vectors());
            let element = if view.location == product.location {
                value::round("sums[LANE]", Type::F32, product.dtype)
            } else if is_vector {
                kernel.read_fours(&format!("x{n}"), view, true);
                body += &format!("  let four{n} = x{n}_four(i, 1);\n");
                format!("four{n}[LANE]")
            } else {
                kernel.read(&format!("x{n}"), view, Type::of(view.dtype));
                format!("x{n}(chain_place(i + LANE)[{n}])")
            };
            views.extend((view.location != product.location).then_some(view));
            for (lane, arguments) in arguments.iter_mut().enumerate() {
                *arguments += &format!("{}, ", element.replace("LANE", &lane.to_string()));
            }
        }
        kernel.walk("chain_place", &axes(views[0].shape(), &views).merged(), views.len());
        for (lane, arguments) in arguments.iter().enumerate() {
            body += &format!("  let y{lane} = chain({arguments});\n");
        }
        for (at, (n, view)) in self.outputs.iter().enumerate() {
            body += &store(kernel, at, view, values[*n].held, arguments.len());
        }
        let calls = match takes_four {
            true => "finish(at, v);",
            false => "for (var c = 0u; c < min(room, 4); c++) { finish(at + c, vec4f(v[c])); }",
        };
        wgsl!(kernel, "fn finish(i: u32, sums: vec4f) {{\n  let at = chain_place(i);\n{body}}}");
        wgsl!(kernel, "fn put_four(at: u32, v: vec4f, room: u32) {{ {calls} }}");
    }
}

impl Kernel<'_> {
    /// Declares `put_four` as [`Kernel::fours`] does, and what else a fusion needs.
    pub(super) fn fused_fours(&mut self, fusion: Option<&Fusion>, result: &View, row_length: usize) -> &mut Self {
        if let Some((op, [weight, bias])) = fusion.and_then(|fusion| fusion.norm.as_ref()) {
            self.flag("CENTER", op.center).float("eps", op.eps);
            self.vector_in_fours("weights", weight, 1).vector_in_fours("biases", bias, 0);
        }
        let Some(epilogue) = fusion.and_then(|fusion| fusion.epilogue.as_ref()) else {
            return self.fours(result, row_length);
        };
        epilogue.declare(self, result, row_length);
        self
    }
}
