//! Sorting and searching. A sort ranks short runs by counting, then merges runs in pairs, each entry by a binary search.

use super::Lower;
use crate::value::Type;
use crate::{DispatchList, View};
use margay::dtype::DType;
use margay::error::Result;
use margay::layout::{Layout, wrap_dim};
use margay::ops::Pointwise;
use margay::ops::order::{Argsort, Nonzero, SearchSorted};

/// The length of the first runs.
const RUN: usize = 32;

impl Lower for Argsort {
    fn lower(&self, list: &mut DispatchList, inputs: &[View], results: &[View]) -> Result<()> {
        let (input, result, dim) = (&inputs[0], &results[0], wrap_dim(self.dim, inputs[0].rank())?);
        let (of, count, length) = (Type::of(input.dtype), input.numel(), input.size(dim));
        if result.numel() == 0 {
            return Ok(());
        }
        let [mut entries, mut spare] =
            [count, if length > RUN { count } else { 1 }].map(|count| list.scratch(&[count, 4], DType::I32));
        let mut kernel = list.kernel();
        kernel.lines(&[input], dim);
        kernel.typed(of).flag("DESCENDING", self.descending).constant("RUN", RUN).read("x", input, of);
        kernel.quads("merged", &entries, true).each(count, "sort_runs");
        let mut run = RUN;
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
