//! Sorting and searching. A sort orders runs of each line, then merges runs in pairs, each entry by a binary search.

use super::Lower;
use crate::kernel::wgsl;
use crate::value::Type;
use crate::variants::{Family, UNSUITED, Variant, rounded};
use crate::{Adapter, DispatchList, View};
use margay::dtype::DType;
use margay::error::Result;
use margay::layout::{Layout, wrap_dim};
use margay::ops::Pointwise;
use margay::ops::order::{Argsort, Nonzero, SearchSorted};

/// The length of the runs that are ranked by counting.
const COUNTED: usize = 32;

/// How many entries a workgroup sorts in its own memory, with a bitonic network; or [`COUNTED`].
#[derive(Clone, Copy)]
pub struct Block(usize);

impl Variant for Block {
    fn runs_on(&self, adapter: &Adapter) -> bool {
        8 * self.0 <= adapter.workgroup_bytes
    }
}

pub const SORTS: &Family<Block> = &[
    ("sort/counted", Block(COUNTED)),
    ("sort/512", Block(512)),
    ("sort/1024", Block(1024)),
    ("sort/2048", Block(2048)),
    ("sort/4096", Block(4096)),
];

impl Block {
    /// The steps that an entry takes. A merge in global memory counts as a dozen of the network's.
    fn cost(self, adapter: &Adapter, count: usize, length: usize) -> f64 {
        let (all, own) = (rounded(length).ilog2(), rounded(length.min(self.0)).ilog2());
        let idle = (adapter.threads() / 256 / count.div_ceil(self.0)).max(1) as f64;
        f64::from(own * (own + 1) / 2) * idle + f64::from(12 * (all - own)) * (1e6 / count as f64).max(1.0)
    }
}

impl Lower for Argsort {
    fn lower(&self, list: &mut DispatchList, inputs: &[View], results: &[View]) -> Result<()> {
        let (input, result, dim) = (&inputs[0], &results[0], wrap_dim(self.dim, inputs[0].rank())?);
        let (of, count, length) = (Type::of(input.dtype), input.numel(), input.size(dim));
        if result.numel() == 0 {
            return Ok(());
        }
        let (adapter, is_wide) = (list.adapter, matches!(of, Type::I64 | Type::U64));
        let class = format_args!("sort {}x{} {}", rounded(count / length), rounded(length), input.dtype);
        let Block(block) = list.choose(SORTS, class, 8.0 * count as f64, &|&block| match block.0 {
            COUNTED => Some(if adapter.software { 0.0 } else { UNSUITED }),
            size if is_wide && 16 * size > adapter.workgroup_bytes => None,
            _ => Some(block.cost(&adapter, count, length) + 1.0),
        });
        // Lines that fit a block need no scratch space.
        let is_last = block > COUNTED && length <= block;
        let [mut entries, mut spare] =
            [!is_last, length > block].map(|is_used| list.scratch(&[if is_used { count } else { 1 }, 4], DType::I32));
        let mut kernel = list.kernel();
        let lines = kernel.lines(&[input, result], dim);
        kernel.typed(of).flag("DESCENDING", self.descending).constant("RUN", block).read("x", input, of);
        if is_last {
            kernel.uint("kept", result.size(dim)).write("y", result, Type::I32);
        } else {
            kernel.quads("merged", &entries, true);
        }
        if block == COUNTED {
            kernel.each(count, "sort_runs");
        } else {
            if !is_wide {
                wgsl!(kernel, "alias Entry = vec2u;\nfn to_entry(whole: vec4u) -> Entry {{ return whole.yz; }}");
                wgsl!(kernel, "fn from_entry(entry: Entry) -> vec4u {{ return vec4u(0, entry, 0); }}");
            }
            let run = length.next_power_of_two().min(block);
            kernel.variant(if is_last { "result" } else { "run" }).uint("lines", lines);
            kernel.uint("run", run).uint("runs", length.div_ceil(run)).constant("GROUP", 256);
            kernel.groups((lines * length.div_ceil(run)).div_ceil(block / run), 256, "sort_block");
        }
        if is_last {
            return Ok(());
        }
        let mut run = block;
        while run < length {
            let mut kernel = list.kernel();
            kernel
                .uint("length", length)
                .uint("run", run)
                .quads("entries", &entries, false)
                .quads("merged", &spare, true);
            kernel.each(count, "merge_runs");
            (entries, spare, run) = (spare, entries, run * 2);
        }
        let mut kernel = list.kernel();
        kernel.lines(&[result], dim);
        kernel.uint("sorted", length).quads("entries", &entries, false).write("y", result, Type::I32);
        kernel.each(result.numel(), "take_sorted");
        Ok(())
    }
}

impl Lower for SearchSorted {
    fn lower(&self, list: &mut DispatchList, inputs: &[View], results: &[View]) -> Result<()> {
        let (sorted, values, of) = (list.dense(&inputs[0]), list.dense(&inputs[1]), Type::of(inputs[0].dtype));
        let each = if sorted.rank() == 1 { values.numel() } else { values.size(values.rank() - 1) };
        let mut kernel = list.kernel();
        kernel.typed(of).flag("RIGHT", self.right).uint("length", sorted.size(sorted.rank() - 1)).uint("each", each);
        kernel.read("sorted", &sorted, of).read("x", &values, of).write("y", &results[0], Type::I32);
        kernel.each(values.numel(), "search_sorted");
        Ok(())
    }
}

impl Lower for Nonzero {
    fn lower(&self, list: &mut DispatchList, inputs: &[View], results: &[View]) -> Result<()> {
        let (mask, result) = (list.dense(&inputs[0]), &results[0]);
        if result.numel() == 0 {
            return Ok(());
        }
        let flat = mask.with(Layout { offset: mask.layout.offset, ..Layout::contiguous(&[mask.numel()]) });
        let ranks = list.scratch(flat.shape(), DType::I32);
        list.running(Pointwise::Add, &flat, 0, &ranks)?;
        list.clear(result);
        for (dim, &stride) in Layout::contiguous(mask.shape()).strides.iter().enumerate() {
            let mut kernel = list.kernel();
            kernel.read("x", &flat, Type::I32).read("ranks", &ranks, Type::I32).write("y", result, Type::I32);
            kernel.uint("rows", result.size(0)).uint("rank", mask.rank()).uint("dim", dim).uint("size", mask.size(dim));
            kernel.uint("stride", stride as usize).each(mask.numel(), "list_nonzero");
        }
        Ok(())
    }
}
