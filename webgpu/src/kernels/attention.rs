//! Attention that never holds its scores, and rotary positions.
//!
//! The result and the three gradients are each a weighted sum of one tensor's lines, so one kernel gives them all. In the
//! direct form, some lanes share four lines of the result: in turn each weighs four lines of the other side, and sums four
//! columns. `tiled_attention.rs` has the forms for hardware.

use super::Lower;
use super::tiled_attention::{ATTENTIONS, Attending};
use crate::kernel::{Kernel, axes, wgsl};
use crate::value::Type;
use crate::variants::{UNSUITED, rounded};
use crate::{Adapter, DispatchList, View};
use margay::dtype::DType;
use margay::error::Result;
use margay::layout::{Layout, numel, wrap_dim};
use margay::ops::attention::{Attention, AttentionGrad, Dropout, Rotary};

/// Where a few queries meet many keys, workgroups share the keys: so many for each at least, in so many parts at most.
const SHORTEST_PART: usize = 128;
const MAX_PARTS: usize = 64;

/// What one dispatch computes: the result, or the gradient of an input.
#[derive(Clone, Copy, PartialEq)]
pub enum Pass {
    Result,
    Query,
    Key,
    Value,
}

pub struct Problem {
    views: [View; 6],
    scale: f64,
    dropout: Option<Dropout>,
    /// Query `i` sees the keys up to `i + ahead`.
    ahead: isize,
}

impl Problem {
    /// The name and the number of each view. Each is `[..., heads of the key, heads that share one, lines, depth]`.
    pub const OPERANDS: [(&str, usize); 6] =
        [("query", 0), ("key", 1), ("value", 2), ("mask", 3), ("grad", 4), ("padding", 5)];

    fn new(inputs: [&View; 6], scale: f64, causal: Option<isize>, dropout: Option<Dropout>) -> Result<Self> {
        let mut views = inputs.map(View::clone);
        let (queries, keys, rank) = (views[0].lines() as isize, views[1].lines() as isize, views[0].rank());
        let mut scores: Vec<_> = views[0].shape().iter().map(|&size| size as isize).collect();
        scores[rank - 1] = keys;
        for at in [3, 5] {
            let mask = if inputs[at].is_present() { inputs[at].layout.clone() } else { Layout::default() };
            views[at].layout = mask.expand(&scores)?;
        }
        let shared = if rank > 2 { views[1].size(rank - 3) } else { 1 };
        for Layout { shape, strides, .. } in views.iter_mut().map(|view| &mut view.layout) {
            let heads = rank.saturating_sub(3);
            if rank == 2 {
                shape.insert(0, 1);
                strides.insert(0, 0);
            }
            shape[heads] /= shared;
            strides.insert(heads, strides[heads].wrapping_mul(shape[heads] as isize));
            shape.insert(heads, shared);
        }
        Ok(Self { views, scale, dropout, ahead: causal.map_or(keys, |ahead| ahead.clamp(-queries, keys)) })
    }

    /// How many heads of the query add to one head of a pass's result.
    fn members(&self, pass: Pass) -> usize {
        let query = &self.views[0];
        if matches!(pass, Pass::Key | Pass::Value) { query.size(query.rank() - 3) } else { 1 }
    }

    /// The matrices in a pass's result.
    pub fn heads(&self, pass: Pass) -> usize {
        let query = &self.views[0];
        numel(&query.shape()[..query.rank() - 2]) / self.members(pass)
    }

    /// The lines of one of those, and of the other side.
    pub fn lines(&self, pass: Pass) -> [usize; 2] {
        if matches!(pass, Pass::Key | Pass::Value) { [1, 0] } else { [0, 1] }.map(|at| self.views[at].lines())
    }

    /// Chooses the variant for the result or for the gradients, and gives the operands the layout that it needs.
    fn choose(&mut self, list: &mut DispatchList, has_grads: bool) -> Attending {
        let ([query, _, value, mask, _, padding], adapter) = (&self.views, list.adapter);
        let (heads, lines) = (self.heads(Pass::Result), self.lines(Pass::Result));
        let [count, queries, keys, depth] = [heads, lines[0], lines[1], query.depth()].map(rounded);
        let name = if has_grads { "attention gradients" } else { "attention" };
        let sums = value.depth() + if has_grads { query.depth() } else { 0 };
        let buffers = 7 + usize::from(mask.is_present()) + usize::from(padding.is_present());
        let work = query.numel() as f64 * lines[1] as f64 / 32.0;
        let class = format_args!("{name} {count}x{queries}x{keys}x{depth}");
        let variant = list.choose(ATTENTIONS, class, work, &|variant| match variant.is_tiled() {
            true if has_grads && buffers > adapter.buffers => None,
            true if adapter.software => Some(UNSUITED),
            _ => Some(variant.cost(&adapter, heads, lines, sums)),
        });
        // A tile's vectors run along the depth.
        for at in [0, 1, 2, 4].into_iter().take(if has_grads { 4 } else { 3 }) {
            if variant.is_tiled() && self.views[at].is_interleaved() {
                self.views[at] = list.copy(&self.views[at], self.views[at].dtype);
            }
        }
        if !has_grads {
            self.views[4] = self.views[0].clone();
        }
        variant
    }

    /// Starts the kernel of a pass, which has `tiles` workgroups down each matrix of its result and `slices` across.
    pub fn kernel<'a>(&self, list: &'a mut DispatchList, pass: Pass, tiles: usize, slices: usize) -> Kernel<'a> {
        let [query, key, value, mask, grad, padding] = &self.views;
        let mut shape = query.layout.shape.clone();
        shape[query.rank() - 2..].fill(1);
        let mut kernel = list.kernel();
        kernel.walk("place", &axes(&shape, &[query, key, value, mask, grad, padding]).merged(), self.views.len());
        for (name, at) in Self::OPERANDS {
            kernel.blocks(name, &self.views[at]);
        }
        kernel.uint("queries", query.lines()).uint("keys", key.lines()).uint("ahead", self.ahead as usize);
        kernel.uint("depth", query.depth()).uint("value_depth", value.depth()).float("scale", self.scale);
        kernel.uint("members", self.members(pass)).uint("tiles", tiles).uint("slices", slices);
        let Dropout { threshold, factor } = self.dropout.unwrap_or(Dropout::new(0.0));
        kernel.flag("DROPS", self.dropout.is_some()).uint("threshold", threshold as usize).float("factor", factor);
        kernel.flag("BY_KEY", matches!(pass, Pass::Key | Pass::Value));
        kernel
    }

    /// How many parts the direct form splits the keys into, so that its workgroups fill the adapter.
    fn parts(&self, adapter: &Adapter) -> usize {
        let [queries, keys] = self.lines(Pass::Result);
        let spare = adapter.threads() / 64 / (self.heads(Pass::Result) * queries.div_ceil(4));
        let parts = spare.min(keys / SHORTEST_PART).clamp(1, MAX_PARTS);
        keys.div_ceil(part_length(keys, parts))
    }

    /// Runs a pass in the direct form. `declare` adds the statistics. Each of `parts` of the keys gives a whole result.
    fn run(&self, list: &mut DispatchList, pass: Pass, result: &View, parts: usize, declare: &dyn Fn(&mut Kernel)) {
        let (name, summed) = [("result", 2), ("query", 1), ("key", 0), ("value", 4)][pass as usize];
        let ([own, others], width, heads) = (self.lines(pass), result.depth(), self.heads(pass));
        let columns = width.div_ceil(4).next_power_of_two().min(64);
        // With few lines to give out, more lanes share the other side.
        let (spare, chunk) = (list.adapter.threads() / (heads * own.div_ceil(4)), part_length(others, parts));
        let lanes = spare.min(chunk / 4).next_power_of_two().clamp(columns, 128);
        let size = if list.adapter.software { lanes.max(4) } else { lanes.max(if parts > 1 { 32 } else { 64 }) };
        let (tiles, slices) = (own.div_ceil(4 * size / lanes), width.div_ceil(4 * columns));

        let mut kernel = self.kernel(list, pass, tiles, slices);
        declare(&mut kernel);
        wgsl!(
            kernel.variant(name),
            "fn summed(at: Starts, i: u32, k: u32) -> mat4x4f {{ return {}_block(at[{summed}], i, k); }}",
            Self::OPERANDS[summed].0
        );
        kernel
            .uint("columns", width)
            .flag("RAGGED", !(self.views[0].depth() | self.views[2].depth()).is_multiple_of(4));
        kernel.constant("COLUMNS", columns).constant("LANES", lanes).constant("GROUP", size);
        if pass == Pass::Result {
            kernel.across("top", "vec4f", "max", lanes).across("sum", "vec4f", "add_fours", lanes);
        }
        kernel.uint("heads", heads).uint("chunk", chunk).flag("SPLITS", parts > 1);
        kernel.fours(result, width).groups(parts * heads * tiles * slices, size, "attend");
    }
}

fn part_length(lines: usize, parts: usize) -> usize {
    lines.div_ceil(parts).next_multiple_of(4)
}

/// Dropout's seeds, broadcast to one for each query.
fn seed_of_each_query(seeds: &View, query: &View) -> Result<View> {
    let mut shape: Vec<_> = query.shape().iter().map(|&size| size as isize).collect();
    shape[query.rank() - 1] = 1;
    let mut each = seeds.clone();
    each.layout = if seeds.is_present() { seeds.layout.expand(&shape)? } else { Layout::default() };
    Ok(each)
}

impl Kernel<'_> {
    /// Declares `seed_place` and `seed`, which `seed_of` reads a query's seed with.
    fn seeds(&mut self, seeds: &View) -> &mut Self {
        self.walk("seed_place", &axes(seeds.shape(), &[seeds]).merged(), 1).read("seed", seeds, Type::I32)
    }
}

impl Lower for Attention {
    fn lower(&self, list: &mut DispatchList, inputs: &[View], results: &[View]) -> Result<()> {
        let [query, key, value, mask, padding, seeds] = [0, 1, 2, 3, 4, 5].map(|at| &inputs[at]);
        let dropout = seeds.is_present().then(|| Dropout::new(self.dropout));
        let mut problem = Problem::new([query, key, value, mask, query, padding], self.scale, self.causal, dropout)?;
        // Decoding has one query row per head. Stack the heads that share a key head, so their keys are read once.
        if query.lines() == 1 && problem.ahead >= key.lines() as isize - 1 {
            for at in [0, 3, 4, 5] {
                problem.views[at] = problem.views[at].transposed(-2, -3)?;
            }
        }
        let seeds = seed_of_each_query(seeds, query)?;
        let variant = problem.choose(list, false);
        let parts = if variant.is_tiled() { 1 } else { problem.parts(&list.adapter) };
        let [sums, statistics] = [&results[0], &results[1]].map(|result| match parts {
            1 => result.clone(),
            _ => list.scratch(&[parts, result.numel()], DType::F32),
        });
        let declare = |kernel: &mut Kernel| _ = kernel.write("statistic", &statistics, Type::F32).seeds(&seeds);
        if variant.is_tiled() {
            variant.run(list, &problem, Pass::Result, &results[..1], &declare);
        } else {
            let width = results[0].depth();
            problem.run(
                list,
                Pass::Result,
                &sums.with(Layout::contiguous(&[sums.numel() / width, width])),
                parts,
                &declare,
            );
        }
        if parts > 1 {
            let mut kernel = list.kernel();
            kernel.read("part_sums", &sums, Type::F32).read("part_statistics", &statistics, Type::F32);
            kernel.write("y", &results[0], Type::F32).write("statistic", &results[1], Type::F32);
            kernel.uint("parts", parts).uint("columns", results[0].depth()).each(results[0].numel(), "join_key_parts");
        }
        Ok(())
    }
}

impl Lower for AttentionGrad {
    fn lower(&self, list: &mut DispatchList, inputs: &[View], results: &[View]) -> Result<()> {
        let [grad, query, key, value, output, statistics, mask, padding, seeds] = std::array::from_fn(|at| &inputs[at]);
        let dropout = seeds.is_present().then(|| Dropout::new(self.dropout));
        let terms = list.scratch(&[statistics.numel() * 2], DType::F32);
        let mut kernel = list.kernel();
        let count = kernel.lines(&[grad, output, statistics], grad.rank() - 1);
        kernel.read("x0", grad, Type::F32).read("x1", output, Type::F32).read("x2", statistics, Type::F32);
        kernel.seeds(&seed_of_each_query(seeds, query)?).quads("terms", &terms, true).each(count, "list_terms");
        let mut problem = Problem::new([query, key, value, mask, grad, padding], self.scale, self.causal, dropout)?;
        let (variant, declare) =
            (problem.choose(list, true), |kernel: &mut Kernel| _ = kernel.quads("terms", &terms, false));
        if variant.is_tiled() {
            variant.run(list, &problem, Pass::Query, &results[..1], &declare);
            variant.run(list, &problem, Pass::Key, &results[1..], &declare);
            return Ok(());
        }
        for (pass, result) in [Pass::Query, Pass::Key, Pass::Value].into_iter().zip(results) {
            problem.run(list, pass, result, 1, &declare);
        }
        Ok(())
    }
}

impl DispatchList {
    /// Turns the pairs of `inputs[0]`. `declare` adds `put_y`, which stores into a view like `target`.
    fn rotate(&mut self, op: &Rotary, inputs: &[View], target: &View, declare: &dyn Fn(&mut Kernel)) {
        let (last, half) = (target.rank() - 1, target.depth() / 2);
        let mut kernel = self.kernel();
        let [input, result] = [("x", &inputs[0]), ("y", target)].map(|(name, view)| {
            let (mut firsts, step) = (view.clone(), view.stride(last));
            let (apart, next) = if op.interleaved { (1, 2) } else { (half as isize, 1) };
            (firsts.layout.shape[last], firsts.layout.strides[last]) = (half, step.wrapping_mul(next));
            kernel.field(format_args!("{name}_apart"), "u32", step.wrapping_mul(apart) as u32);
            firsts
        });
        kernel.walk("place", &axes(result.shape(), &[&input, &result, &inputs[1], &inputs[2]]).merged(), 4);
        kernel.read("x", &input, Type::F32).read("cosine", &inputs[1], Type::F32).read("sine", &inputs[2], Type::F32);
        declare(&mut kernel);
        kernel.each(result.numel(), "turn_pair");
    }

    /// Stores a rotation in the slice of `target` that a single index names along `dim`.
    pub(crate) fn rotate_into_slice(
        &mut self,
        op: &Rotary,
        inputs: &[View],
        [target, index]: [&View; 2],
        dim: isize,
    ) -> Result<()> {
        let dim = wrap_dim(dim, target.rank())?;
        let slice = target.with(Layout { shape: inputs[0].shape().into(), ..target.layout.clone() });
        self.rotate(op, inputs, &slice, &|kernel| {
            kernel.indexing(index, target, dim).write("slice", &slice, Type::F32);
            wgsl!(kernel, "fn put_y(i: u32, v: f32) {{ put_in_slice(i, v); }}");
        });
        Ok(())
    }
}

impl Lower for Rotary {
    fn lower(&self, list: &mut DispatchList, inputs: &[View], results: &[View]) -> Result<()> {
        list.rotate(self, inputs, &results[0], &|kernel| _ = kernel.write("y", &results[0], Type::F32));
        Ok(())
    }
}
