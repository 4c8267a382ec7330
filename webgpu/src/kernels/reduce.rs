//! Reductions. A long one with few outputs is split into parts, which a second pass reduces.

use super::Lower;
use crate::kernel::axes;
use crate::rows::lanes_for;
use crate::value::Type;
use crate::{DispatchList, View};
use margay::error::Result;
use margay::layout::{Shape, dim_mask, numel, wrap_dim};
use margay::ops::Pointwise;
use margay::ops::reduce::{Amax, Amin, Argmax, Argmin, Mean, Prod, Sum};

impl DispatchList {
    /// Reduces the dims in `mask` with `op`, into a row-major result, and then divides by `divisor` if there is one.
    pub(crate) fn reduce(&mut self, op: Pointwise, input: &View, mask: u64, result: &View, divisor: Option<usize>) {
        let part = |reduced: u64| -> Shape {
            input
                .shape()
                .iter()
                .zip(0..)
                .map(|(&size, dim)| if (mask >> dim) & 1 == reduced { size } else { 1 })
                .collect()
        };
        let (kept, reduced) = (part(0), part(1));
        let (outputs, length, of) = (numel(&kept), numel(&reduced), Type::of(result.dtype));
        if outputs == 0 {
            return;
        }
        let (outer, inner) = (axes(&kept, &[input]).merged(), axes(&reduced, &[input]).sorted().merged());
        let adjacent = inner.0.last().is_some_and(|axis| axis.strides[0].abs() == 1);
        let adapter = self.adapter;
        let lanes = if adjacent && !adapter.software { lanes_for(&adapter, outputs, length, true) } else { 1 };
        let (each, least_each) = (length / lanes, if adapter.software { 256 } else { 16 });
        let parts = (adapter.threads() / lanes / outputs).min(each / least_each).max(each / 512).max(1);
        let chunk = length.div_ceil(parts).max(1);
        let parts = length.div_ceil(chunk).max(1);
        let partial = if parts > 1 { self.scratch(&[parts, outputs], of.dtype()) } else { result.clone() };

        let mut kernel = self.kernel();
        kernel.typed(of).formula("combine", op, of).read("x", input, of).write("y", &partial, of);
        kernel.walk("kept", &outer, 1).walk("reduced", &inner, 1);
        kernel.uint("outputs", outputs).uint("length", length).uint("chunk", chunk);
        kernel.flag("PICKS", !matches!(op, Pointwise::Add | Pointwise::Mul));
        kernel.constant("IDENTITY", usize::from(op == Pointwise::Mul));
        kernel.flag("DIVIDES", parts == 1 && divisor.is_some()).uint("divisor", divisor.unwrap_or(1));
        kernel.across("part", "T", "combine", lanes).rows(outputs * parts, lanes, "reduce_part");
        if parts > 1 {
            self.reduce(op, &partial, 1, result, divisor);
        }
    }
}

macro_rules! reductions {
    ($($op:ident $combine:ident $averages:literal),*) => {$(
        impl Lower for $op {
            fn lower(&self, list: &mut DispatchList, inputs: &[View], results: &[View]) -> Result<()> {
                let divisor = $averages.then(|| inputs[0].numel() / results[0].numel().max(1));
                list.reduce(Pointwise::$combine, &inputs[0], dim_mask(&self.dims, inputs[0].rank())?, &results[0], divisor);
                Ok(())
            }
        }
    )*};
}
reductions!(Sum Add false, Mean Add true, Prod Mul false, Amax Maximum false, Amin Minimum false);

fn find_extreme(list: &mut DispatchList, input: &View, dim: isize, lowest: bool, result: &View) -> Result<()> {
    let (dim, of) = (wrap_dim(dim, input.rank())?, Type::of(input.dtype));
    let lanes = lanes_for(&list.adapter, result.numel(), input.size(dim), input.stride(dim) == 1);
    let mut kernel = list.kernel();
    let count = kernel.lines(&[input], dim);
    kernel.typed(of).flag("LOWEST", lowest).read("x", input, of).write("y", result, Type::I32);
    kernel.across("extreme", "vec3u", "first_extreme", lanes).rows(count, lanes, "find_extreme");
    Ok(())
}

impl Lower for Argmax {
    fn lower(&self, list: &mut DispatchList, inputs: &[View], results: &[View]) -> Result<()> {
        find_extreme(list, &inputs[0], self.dim, false, &results[0])
    }
}

impl Lower for Argmin {
    fn lower(&self, list: &mut DispatchList, inputs: &[View], results: &[View]) -> Result<()> {
        find_extreme(list, &inputs[0], self.dim, true, &results[0])
    }
}
