//! Gathers and scatters. An op with a 1-D index is one whose index is broadcast along the other dims.

use super::Lower;
use crate::kernel::{Kernel, access, axes, wgsl};
use crate::value::Type;
use crate::variants::with_choices;
use crate::{DispatchList, Location, View};
use margay::dtype::DType;
use margay::error::Result;
use margay::layout::{Layout, Strides, may_overlap_itself, wrap_dim};
use margay::ops::Pointwise;
use margay::ops::copy::StridedSum;
use margay::ops::index::{Combine, Gather, IndexAdd, IndexCopy, IndexSelect, Scatter, WrapIndex};

/// Up to this length, a line is scattered by one invocation in order, which gives the same sums on every run.
const IN_ORDER: usize = 2048;

/// A view's first elements in a shape of its rank, or of rank 1 if it is 0-d.
fn corner(view: &View, shape: &[usize]) -> View {
    let strides = (0..shape.len()).map(|dim| view.stride(dim)).collect();
    view.with(Layout { shape: shape.into(), strides, offset: view.layout.offset })
}

/// A view in the shape of an index, which stays at the start along the indexed dim.
fn indexed(view: &View, shape: &[usize], dim: usize) -> View {
    let mut view = corner(view, shape);
    view.layout.strides.get_mut(dim).into_iter().for_each(|stride| *stride = 0);
    view
}

/// A 1-D index along `dim` of a shape.
fn spread(index: &View, shape: &[usize], dim: usize) -> View {
    let strides: Strides = (0..shape.len()).map(|at| if at == dim { index.stride(0) } else { 0 }).collect();
    index.with(Layout { shape: shape.into(), strides, offset: index.layout.offset })
}

impl Kernel<'_> {
    pub(super) fn indexing(&mut self, index: &View, view: &View, dim: usize) -> &mut Self {
        self.may_fault().read("indices", index, Type::I64).uint("size", view.size(dim));
        self.uint("stride", view.stride(dim) as usize)
    }
}

/// The two as integers, unless one is an immediate, whose bits are not at hand.
fn as_bits(a: &View, b: &View) -> (View, View) {
    let is_same = a.dtype == b.dtype && ![a, b].iter().any(|view| matches!(view.location, Location::Immediate(_)));
    if is_same { (a.raw(), b.raw()) } else { (a.clone(), b.clone()) }
}

fn gather(list: &mut DispatchList, input: &View, index: &View, dim: usize, result: &View) {
    let ((input, result), shape) = (as_bits(input, result), result.shape());
    let (of, walk) = (Type::of(result.dtype), axes(shape, &[index, &indexed(&input, shape, dim)]).merged());
    let mut kernel = list.kernel();
    kernel.indexing(index, &input, dim).typed(of).read("x", &input, of).write("y", &result, of);
    kernel.walk("place", &walk, 2).each(result.numel(), "gather_element");
}

fn scatter(list: &mut DispatchList, target: &View, index: &View, source: &View, dim: usize, combine: Combine) {
    let (shape, length, count) = (index.shape(), index.size(dim), index.numel());
    if count == 0 {
        return;
    }
    let replaces = combine == Combine::Replace;
    if !replaces && target.dtype != target.dtype.compute() {
        let wide = list.copy(target, target.dtype.compute());
        scatter(list, &wide, index, source, dim, combine);
        return list.assign(target, &wide);
    }
    let (target, source) = if replaces { as_bits(target, source) } else { (target.clone(), source.clone()) };
    let (of, places, source) = (Type::of(target.dtype), indexed(&target, shape, dim), corner(&source, shape));
    let has_atomics = replaces || target.dtype.bits() == 32 || combine == Combine::Sum;
    let order_shows = matches!(combine, Combine::Sum | Combine::Prod) && of == Type::F32;
    let needs_order = !has_atomics || (order_shows && with_choices(|choices| choices.is_deterministic));
    let in_order = length <= IN_ORDER || count / length >= list.adapter.threads() / 4 || needs_order;
    // Of equal indices the last wins, so in parallel a first pass finds that one.
    let winners = (replaces && !in_order).then(|| list.scratch(&[count / length, target.size(dim)], DType::I32));
    winners.iter().for_each(|winners| list.clear(winners));
    for is_last in [false, true].into_iter().skip(usize::from(winners.is_none())) {
        let mut kernel = list.kernel();
        let lines = kernel.lines(&[index, &places, &source], dim);
        kernel
            .indexing(index, &target, dim)
            .typed(of)
            .uint("lines", lines)
            .read("x", &source, of)
            .write("y", &target, of);
        match combine {
            Combine::Replace => wgsl!(kernel, "fn combine(old: T, v: T) -> T {{ return v; }}"),
            Combine::Sum => kernel.formula("combine", Pointwise::Add, of),
            Combine::Prod => kernel.formula("combine", Pointwise::Mul, of),
            Combine::Amax => kernel.formula("combine", Pointwise::Maximum, of),
            Combine::Amin => kernel.formula("combine", Pointwise::Minimum, of),
        };
        if in_order {
            kernel.read("y", &target, of).each(lines, "scatter_line");
            continue;
        }
        let n = kernel.bind(winners.as_ref().unwrap_or(&target).location, access::ATOMIC | access::WORD);
        wgsl!(
            kernel,
            "fn shared_word(i: u32) -> u32 {{ return word{n}(i); }}
fn shared_max(i: u32, v: u32) {{ atomicMax(&b{n}[i], v); }}
fn shared_add(i: u32, v: u32) -> u32 {{ return atomicAdd(&b{n}[i], v); }}
fn shared_swap(i: u32, old: u32, v: u32) -> bool {{ return atomicCompareExchangeWeak(&b{n}[i], old, v).exchanged; }}"
        );
        if !replaces && target.dtype.bits() == 32 {
            // Thousands of invocations that swap the same few words would run into a GPU's watchdog.
            let chunk = length.div_ceil(target.size(dim).clamp(64, kernel.list.adapter.threads() / 4));
            kernel.uint("chunk", chunk).each(lines * length.div_ceil(chunk), "scatter_part");
            continue;
        }
        kernel.variant(match (replaces, is_last) {
            (true, false) => "compete",
            (true, true) => "win",
            _ => "carry",
        });
        kernel.each(count, "scatter_element");
    }
}

impl Lower for Gather {
    fn lower(&self, list: &mut DispatchList, inputs: &[View], results: &[View]) -> Result<()> {
        gather(list, &inputs[0], &inputs[1], wrap_dim(self.dim, inputs[0].rank())?, &results[0]);
        Ok(())
    }
}

impl Lower for IndexSelect {
    fn lower(&self, list: &mut DispatchList, inputs: &[View], results: &[View]) -> Result<()> {
        let dim = wrap_dim(self.dim, inputs[0].rank())?;
        gather(list, &inputs[0], &spread(&inputs[1], results[0].shape(), dim), dim, &results[0]);
        Ok(())
    }
}

impl Lower for Scatter {
    fn lower(&self, list: &mut DispatchList, inputs: &[View], _: &[View]) -> Result<()> {
        scatter(list, &inputs[0], &inputs[1], &inputs[2], wrap_dim(self.dim, inputs[0].rank())?, self.combine);
        Ok(())
    }
}

fn scatter_slices(list: &mut DispatchList, inputs: &[View], dim: isize, combine: Combine) -> Result<()> {
    let dim = wrap_dim(dim, inputs[0].rank())?;
    scatter(list, &inputs[0], &spread(&inputs[1], inputs[2].shape(), dim), &inputs[2], dim, combine);
    Ok(())
}

impl Lower for IndexAdd {
    fn lower(&self, list: &mut DispatchList, inputs: &[View], _: &[View]) -> Result<()> {
        scatter_slices(list, inputs, self.dim, Combine::Sum)
    }
}

impl Lower for IndexCopy {
    fn lower(&self, list: &mut DispatchList, inputs: &[View], _: &[View]) -> Result<()> {
        scatter_slices(list, inputs, self.dim, Combine::Replace)
    }
}

impl Lower for WrapIndex {
    fn lower(&self, list: &mut DispatchList, inputs: &[View], results: &[View]) -> Result<()> {
        let (index, dim) = (&inputs[0], wrap_dim(self.dim, self.shape.len())?);
        let mut kernel = list.kernel();
        kernel.may_fault().read("indices", index, Type::I64).write("y", &results[0], Type::I32);
        kernel
            .uint("size", self.shape.get(dim).map_or(1, |&size| size as usize))
            .flag("SIGNED", index.dtype != DType::U64);
        kernel.walk("place", &axes(index.shape(), &[index]).merged(), 1).each(index.numel(), "wrap_index");
        Ok(())
    }
}

impl Lower for StridedSum {
    fn lower(&self, list: &mut DispatchList, inputs: &[View], results: &[View]) -> Result<()> {
        let destination = results[0].with(self.destination(&inputs[0].operand())?);
        list.clear(&results[0]);
        if !may_overlap_itself(destination.shape(), &destination.layout.strides) {
            list.assign(&destination, &inputs[0]);
            return Ok(());
        }
        let flat = Layout::contiguous(&[destination.numel()]);
        let (source, index) = (list.copy(&inputs[0], inputs[0].dtype), list.scratch(&flat.shape, DType::I32));
        let mut kernel = list.kernel();
        kernel.uint("first", destination.layout.offset).write("y", &index, Type::I32);
        kernel.walk("place", &axes(destination.shape(), &[&destination]).merged(), 1).each(index.numel(), "list_place");
        scatter(list, &results[0], &index, &source.with(flat), 0, Combine::Sum);
        Ok(())
    }
}
