//! What a product of a few rows does for its neighbours in a graph: a normalisation of its left factor, and a chain of
//! pointwise ops on its result. `join.rs` finds those.

use super::pointwise::{Link, declare_chain, store};
use crate::kernel::{Kernel, axes, wgsl};
use crate::value::Type;
use crate::{Location, View};
use margay::ops::normalize::LayerNorm;

/// The longest sum in a product that has a [`Fusion`]. It is not split into parts, as a chain needs the whole of it.
pub const LONGEST_FUSED: usize = 1 << 14;

/// A chain, as [`crate::DispatchList::chain`] takes it, that has as many elements as a product.
pub struct Epilogue {
    pub inputs: Vec<View>,
    /// Whether each input is the product, which is not in memory.
    pub is_product: Vec<bool>,
    pub links: Vec<Link>,
    pub outputs: Vec<(usize, View)>,
}

pub struct Fusion<'a> {
    /// A normalisation and its inputs, of which the first is row-major.
    pub norm: Option<(&'a LayerNorm, &'a [View])>,
    pub epilogue: Option<Epilogue>,
}

impl Epilogue {
    /// Declares `put_y(i, sum)`, which runs the chain on element `i` of the product.
    fn declare(&self, kernel: &mut Kernel) {
        let values = declare_chain(kernel, &self.inputs, &self.links, &self.outputs);
        let mut views: Vec<&View> = self.outputs.iter().map(|(_, view)| view).collect();
        let mut arguments = String::new();
        for (view, &is_product) in self.inputs.iter().zip(&self.is_product) {
            if is_product {
                arguments += "sum, ";
            } else if !matches!(view.location, Location::Immediate(_)) {
                arguments += &format!("x{0}(at[{0}]), ", views.len());
                kernel.read(&format!("x{}", views.len()), view, Type::of(view.dtype));
                views.push(view);
            }
        }
        kernel.walk("chain_place", &axes(views[0].shape(), &views).merged(), views.len());
        let mut stores = String::new();
        for (at, (n, view)) in self.outputs.iter().enumerate() {
            stores += &store(kernel, at, view, values[*n].held, 1);
        }
        wgsl!(
            kernel,
            "fn put_y(i: u32, sum: f32) {{\n  let at = chain_place(i); let y0 = chain({arguments});\n{stores}}}"
        );
    }
}

impl Fusion<'_> {
    /// Declares what the normalisation needs, and `put_four`, as [`Kernel::fours`] would for the result.
    pub(super) fn declare(&self, kernel: &mut Kernel, result: &View) {
        if let Some((op, inputs)) = self.norm {
            kernel.flag("CENTER", op.center).float("eps", op.eps);
            kernel.vector_in_fours("weights", &inputs[1], 1).vector_in_fours("biases", &inputs[2], 0);
        }
        match &self.epilogue {
            Some(epilogue) => epilogue.declare(kernel),
            None => _ = kernel.write("y", result, Type::F32),
        }
        wgsl!(
            kernel,
            "fn put_four(at: u32, v: vec4f, room: u32) {{ for (var c = 0u; c < min(room, 4); c++) {{ put_y(at + c, v[c]); }} }}"
        );
    }
}
