//! Kernels that work along one dim: a line of elements to an invocation, or a row shared among lanes.

use super::kernel::{Kernel, axes, wgsl};
use super::{Adapter, View};
use margay::layout::{Shape, numel};

pub const MAX_LANES: usize = 256;

/// How many invocations share each of `count` rows, which is a power of two. With `adjacent`, a row's elements are
/// neighbours in memory, which lanes then read together.
pub fn lanes_for(adapter: &Adapter, count: usize, length: usize, adjacent: bool) -> usize {
    let wanted = (adapter.threads() / count.max(1)).max(if adjacent && !adapter.software { 32 } else { 1 });
    let least_each = if adapter.software { 256 } else { 4 };
    // No lane sums very many elements, which would cost accuracy.
    wanted.min(length / least_each).max(length / 2048).clamp(1, MAX_LANES).next_power_of_two()
}

/// Lanes combine their values in two rounds, first within spans of this many neighbours and then across the spans.
pub fn span_of(lanes: usize) -> usize {
    1 << lanes.ilog2().div_ceil(2)
}

impl Kernel<'_> {
    /// Declares `line(i)`, where each view's line `i` along `dim` starts, with `p.length` and each view's `p.step{n}`.
    /// The first view gives the shape. Returns the number of lines.
    pub fn lines(&mut self, views: &[&View], dim: usize) -> usize {
        let mut shape = Shape::from(views[0].shape());
        shape.get_mut(dim).into_iter().for_each(|size| *size = 1);
        self.walk("line", &axes(&shape, views).merged(), views.len()).uint("length", views[0].size(dim));
        for (at, view) in views.iter().enumerate() {
            self.field(format_args!("step{at}"), "u32", view.stride(dim) as u32);
        }
        numel(&shape)
    }

    /// Declares `across_{name}(v)`, which combines the `v` of all the lanes of a row. They all have to call it.
    pub fn across(&mut self, name: &str, of: &str, combine: &str, lanes: usize) -> &mut Self {
        if lanes == 1 {
            return wgsl!(self, "fn across_{name}(v: {of}) -> {of} {{ return v; }}");
        }
        let span = span_of(lanes);
        wgsl!(self, "var<workgroup> {name}_parts: array<{of}, GROUP>;");
        wgsl!(self, "var<workgroup> {name}_spans: array<{of}, GROUP / {span}>;");
        wgsl!(self, "fn across_{name}(own: {of}) -> {of} {{\n  var v = own; var first = 1u;");
        if self.list.adapter.subgroups {
            self.enables = "enable subgroups;\ndiagnostic(off, subgroup_uniformity);\n";
            wgsl!(self, "  for (; first < LANES; first *= 2) {{ if first >= subgroup_width {{ break; }}");
            wgsl!(self, "    v = {combine}(v, subgroupShuffleXor(v, first)); }}");
        }
        wgsl!(
            self,
            "  {name}_parts[row_local] = v; let lane = row_local % LANES; let spans = (row_local - lane) / {span};
  workgroupBarrier();
  if lane < LANES / {span} {{
    let start = (spans + lane) * {span}; v = {name}_parts[start];
    for (var n = first; n < {span}; n += first) {{ v = {combine}(v, {name}_parts[start + n]); }}
    {name}_spans[spans + lane] = v;
  }}
  workgroupBarrier();
  let by = max(first / {span}, 1); v = {name}_spans[spans];
  for (var n = by; n < LANES / {span}; n += by) {{ v = {combine}(v, {name}_spans[spans + n]); }}
  return v;\n}}"
        )
    }

    /// Runs `{entry}(row, lane)` in each of the `LANES` lanes of `count` rows. Lanes past the last row repeat
    /// it, so that they reach every barrier, and store nothing.
    pub fn rows(&mut self, count: usize, lanes: usize, entry: &str) {
        self.constant("LANES", lanes);
        if lanes == 1 {
            wgsl!(self, "fn whole_row(row: u32) {{ {entry}(row, 0); }}");
            return self.each(count, "whole_row");
        }
        let size = lanes.max(64);
        self.constant("GROUP", size).uint("last_row", count.wrapping_sub(1));
        self.has_padding = true;
        wgsl!(
            self,
            "fn start(group: u32, local: u32) {{
  let row = group * (GROUP / LANES) + local / LANES; row_local = local; is_padding = row > p.last_row;
  {entry}(min(row, p.last_row), local % LANES);\n}}"
        );
        self.groups(count.div_ceil(size / lanes), size, "start");
    }
}
