//! Attention that never holds its scores, and rotary positions.
//!
//! The result and the three gradients are each a weighted sum of one tensor's lines, so one kernel gives them all. Some
//! lanes share four lines of the result: in turn each weighs four lines of the other side, and sums four columns.

use super::Lower;
use crate::kernel::{Kernel, axes, wgsl};
use crate::value::Type;
use crate::{DispatchList, View};
use margay::dtype::DType;
use margay::error::Result;
use margay::layout::{Layout, numel};
use margay::ops::attention::{Attention, AttentionGrad, Dropout, Rotary};

/// The tensors that are walked together. Each is `[..., heads of the key, heads that share one, lines, depth]`.
const NAMES: [&str; 6] = ["query", "key", "value", "mask", "grad", "padding"];

struct Problem {
    views: [View; 6],
    scale: f64,
    dropout: Option<Dropout>,
    /// Query `i` sees the keys up to `i + ahead`.
    ahead: isize,
}

impl Problem {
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

    /// Runs the kernel for the result, or the gradient of the view of a name. `declare` adds the statistics.
    fn run(&self, list: &mut DispatchList, name: &'static str, result: &View, declare: &dyn Fn(&mut Kernel)) {
        let [query, key, value, mask, grad, padding] = &self.views;
        let (rank, by_key) = (query.rank(), matches!(name, "key" | "value"));
        let (summed, members) = match name {
            "result" => (2, 1),
            "query" => (1, 1),
            _ => (if name == "key" { 0 } else { 4 }, query.size(rank - 3)),
        };
        let (own, others) = if by_key { (key.lines(), query.lines()) } else { (query.lines(), key.lines()) };
        let (width, heads) = (result.depth(), numel(&query.shape()[..rank - 2]) / members);
        let columns = width.div_ceil(4).next_power_of_two().min(64);
        // With few lines to give out, more lanes share the other side.
        let spare = list.adapter.threads() / (heads * own.div_ceil(4));
        let lanes = spare.min(others.div_ceil(4)).next_power_of_two().clamp(columns, 128);
        let size = if list.adapter.software { lanes.max(4) } else { lanes.max(64) };
        let (tiles, slices) = (own.div_ceil(4 * size / lanes), width.div_ceil(4 * columns));
        let mut shape = query.layout.shape.clone();
        shape[rank - 2..].fill(1);

        let mut kernel = list.kernel();
        kernel.walk("place", &axes(&shape, &[query, key, value, mask, grad, padding]).merged(), NAMES.len());
        for (name, view) in NAMES.iter().zip(&self.views) {
            kernel.blocks(name, view);
        }
        declare(&mut kernel);
        wgsl!(
            kernel.variant(name),
            "fn summed(at: Starts, i: u32, k: u32) -> mat4x4f {{ return {}_block(at[{summed}], i, k); }}",
            NAMES[summed]
        );
        kernel.uint("queries", query.lines()).uint("keys", key.lines()).uint("ahead", self.ahead as usize);
        kernel.uint("depth", query.depth()).uint("value_depth", value.depth()).uint("columns", width);
        kernel.uint("members", members).uint("tiles", tiles).uint("slices", slices).float("scale", self.scale);
        let Dropout { threshold, factor } = self.dropout.unwrap_or(Dropout::new(0.0));
        kernel.flag("DROPS", self.dropout.is_some()).uint("threshold", threshold as usize).float("factor", factor);
        kernel.flag("RAGGED", (query.depth() | value.depth()) % 4 != 0).flag("BY_KEY", by_key);
        kernel.constant("COLUMNS", columns).constant("LANES", lanes).constant("GROUP", size);
        if name == "result" {
            kernel.across("top", "vec4f", "max", lanes).across("sum", "vec4f", "add_fours", lanes);
        }
        kernel.fours(result, width).groups(heads * tiles * slices, size, "attend");
    }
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
        problem.run(list, "result", &results[0], &|kernel| {
            kernel.write("statistic", &results[1], Type::F32).seeds(&seeds);
        });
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
        let problem = Problem::new([query, key, value, mask, grad, padding], self.scale, self.causal, dropout)?;
        for (name, result) in NAMES.into_iter().zip(results) {
            problem.run(list, name, result, &|kernel| _ = kernel.quads("terms", &terms, false));
        }
        Ok(())
    }
}

impl Lower for Rotary {
    fn lower(&self, list: &mut DispatchList, inputs: &[View], results: &[View]) -> Result<()> {
        let (last, half) = (results[0].rank() - 1, results[0].depth() / 2);
        let mut kernel = list.kernel();
        let [input, result] = [("x", &inputs[0]), ("y", &results[0])].map(|(name, view)| {
            let (mut firsts, step) = (view.clone(), view.stride(last));
            let (apart, next) = if self.interleaved { (1, 2) } else { (half as isize, 1) };
            (firsts.layout.shape[last], firsts.layout.strides[last]) = (half, step.wrapping_mul(next));
            kernel.field(format_args!("{name}_apart"), "u32", step.wrapping_mul(apart) as u32);
            firsts
        });
        kernel.walk("place", &axes(result.shape(), &[&input, &result, &inputs[1], &inputs[2]]).merged(), 4);
        kernel.read("x", &input, Type::F32).read("cosine", &inputs[1], Type::F32).read("sine", &inputs[2], Type::F32);
        kernel.write("y", &result, Type::F32).each(result.numel(), "turn_pair");
        Ok(())
    }
}
