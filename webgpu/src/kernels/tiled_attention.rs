//! Attention in tiles. A workgroup *owns* some lines of the result, and meets the *others* a tile at a time: it multiplies
//! the two into scores, makes weights of those, and adds the weighted lines of a third tensor to its sums.
//!
//! The result and the query's gradient own queries. The gradients of the key and the value own keys, and share one pass.

use super::attention::{Pass, Problem};
use super::tiles::{Tile, unrolled};
use crate::kernel::{Kernel, wgsl};
use crate::variants::{Family, Variant};
use crate::{Adapter, DispatchList, View};

/// How far along the depth the scores go in one turn.
const STEP: usize = 16;
/// The most columns of the result that one workgroup sums. Further ones take workgroups that make the scores again.
const MAX_COLUMNS: usize = 128;
/// The most elements in a tile of the lines that are weighted.
const WEIGHTED: usize = 1024;

#[derive(Clone, Copy)]
pub struct Attending {
    /// The invocations down and across a workgroup. Each row of them has four own lines. `[0, 0]` means no tiles.
    grid: [usize; 2],
    /// How many blocks of four other lines an invocation scores at a time.
    blocks: usize,
    /// Its rate in TFLOP/s on an H100, which was measured without tiles and is estimated for the others.
    speed: f64,
}

pub const ATTENTIONS: &Family<Attending> = &[
    ("attention/direct", Attending { grid: [0, 0], blocks: 0, speed: 9.0 }),
    ("attention/64x64", Attending { grid: [16, 8], blocks: 2, speed: 24.0 }),
    ("attention/64x64-light", Attending { grid: [16, 16], blocks: 1, speed: 20.0 }),
    ("attention/32x64", Attending { grid: [8, 16], blocks: 1, speed: 17.0 }),
    ("attention/32x32", Attending { grid: [8, 8], blocks: 1, speed: 15.0 }),
];

impl Variant for Attending {
    fn runs_on(&self, adapter: &Adapter) -> bool {
        self.tiles().iter().map(Tile::bytes).sum::<usize>() + 4 * WEIGHTED <= adapter.workgroup_bytes
    }
}

impl Attending {
    pub fn is_tiled(&self) -> bool {
        self.blocks > 0
    }

    fn size(&self) -> usize {
        self.grid[0] * self.grid[1]
    }

    /// The own and the other lines of a tile of scores.
    fn lines(&self) -> [usize; 2] {
        [4 * self.grid[0], 4 * self.grid[1] * self.blocks]
    }

    fn tiles(&self) -> [Tile<'static>; 3] {
        let [own, others] = self.lines();
        [("owns", own, STEP), ("others", others, STEP), ("weights", own, others)]
            .map(|(name, lines, step)| Tile::new(name, lines, step, false))
    }

    /// The time for each element of the depth, in no particular unit. `sums` is how many floats each line adds up.
    pub fn cost(&self, adapter: &Adapter, heads: usize, [queries, keys]: [usize; 2], sums: usize) -> f64 {
        let ([own, others], size) = if self.is_tiled() { (self.lines(), self.size()) } else { ([4, 4], 128) };
        let workgroups = (heads * queries.div_ceil(own)).max(adapter.threads() / size);
        // Past about 64 sums, an invocation runs out of registers.
        let spills = if self.is_tiled() && 4 * sums > 64 * self.grid[1] { 1.5 } else { 1.0 };
        workgroups as f64 * own as f64 * keys.next_multiple_of(others) as f64 * spills / self.speed
    }

    /// Declares `{name}(at, i, j)`, which multiplies own lines from `i` on and other lines from `j` on into `{sums}0_{x}`.
    fn scoring(
        &self,
        kernel: &mut Kernel,
        name: &str,
        sums: &str,
        [(own, a), (other, b)]: [(&str, usize); 2],
        depth: &str,
    ) {
        let [owns, others, _] = &self.tiles();
        kernel.staging(&format!("{name}_own"), own, owns, self.size(), false);
        kernel.staging(&format!("{name}_other"), other, others, self.size(), false);
        kernel.sums(sums, [1, self.blocks]).multiplying(&format!("{name}_tiles"), sums, [owns, others], self.grid);
        let zeros = unrolled([1, self.blocks], &|_, x| format!("{sums}0_{x} = mat4x4f(); "));
        let fetch = |k: &str| format!("{name}_own_ahead(at[{a}], i, {k}); {name}_other_ahead(at[{b}], j, {k});");
        wgsl!(
            kernel,
            "fn {name}(at: Starts, i: u32, j: u32) {{
  {zeros}{}
  for (var k = 0u; k < {depth}; k += {STEP}) {{
    {name}_own_stage({depth} - k); {name}_other_stage({depth} - k);
    workgroupBarrier();
    if k + {STEP} < {depth} {{ {} }}
    {name}_tiles(0);
    workgroupBarrier();
  }}\n}}",
            fetch("0"),
            fetch(&format!("k + {STEP}"))
        );
    }

    /// Declares `{name}(at, span)`, which weighs a source's lines by the blocks `{by}0_{x}`, and adds them to `{name}0_{x}`.
    fn weighing(&self, kernel: &mut Kernel, name: &str, by: &str, (source, at): (&str, usize), weighted: &Tile) {
        let ([_, _, weights], across, step) = (&self.tiles(), self.grid[1], weighted.step);
        // The source's lines are the depth of this product.
        wgsl!(
            kernel,
            "alias {name}_raw = {source}_raw;
fn {name}_fetch(at: u32, i: u32, k: u32) -> {source}_raw {{ return {source}_fetch(at, k, i); }}
fn {name}_decode(raw: {source}_raw) -> vec4f {{ return {source}_decode(raw); }}"
        );
        kernel.staging(&format!("{name}_lines"), name, weighted, self.size(), false);
        kernel.sums(name, [1, weighted.lines / 4 / across]);
        kernel.multiplying(&format!("{name}_tiles"), name, [weights, weighted], self.grid);
        let stores = unrolled([1, self.blocks], &|_, x| format!("put_weights({x}, {by}0_{x}); "));
        wgsl!(
            kernel,
            "fn {name}(at: Starts, span: Meeting) {{
  {name}_lines_ahead(at[{at}], span.column, span.first); {stores}
  let count = min(span.end - span.first, OTHERS);
  for (var k = 0u; k < count; k += {step}) {{
    {name}_lines_stage(count - k);
    workgroupBarrier();
    if k + {step} < count {{ {name}_lines_ahead(at[{at}], span.column, span.first + k + {step}); }}
    {name}_tiles(k);
    workgroupBarrier();
  }}\n}}"
        );
    }

    /// Runs one pass, which gives `results`. With `Pass::Key` those are the gradients of both the key and the value.
    pub fn run(
        &self,
        list: &mut DispatchList,
        problem: &Problem,
        pass: Pass,
        results: &[View],
        declare: &dyn Fn(&mut Kernel),
    ) {
        let ([query, key, value, _, grad, _], by_key) = (Problem::OPERANDS, pass == Pass::Key);
        let (width, across) = (results.iter().map(View::depth).max().unwrap_or(1), self.grid[1]);
        let columns = width.min(MAX_COLUMNS).next_multiple_of(4 * across);
        let weighted = Tile::new("weighted", columns, if columns * STEP > WEIGHTED { STEP / 2 } else { STEP }, true);
        let (heads, [own, others]) = (problem.heads(pass), self.lines());
        let (tiles, slices) = (problem.lines(pass)[0].div_ceil(own), width.div_ceil(columns));

        let mut kernel = problem.kernel(list, pass, tiles, slices);
        declare(&mut kernel);
        kernel.constant("OWN", own).constant("OTHERS", others).constant("COLUMNS", columns);
        kernel.constant("LANES", across).constant("GROUP", self.size());
        for tile in self.tiles().iter().chain([&weighted]) {
            kernel.tile(tile);
        }
        self.scoring(&mut kernel, "score", "s", if by_key { [key, query] } else { [query, key] }, "p.depth");
        let each_block = |statement: &dyn Fn(usize) -> String| unrolled([1, self.blocks], &|_, x| statement(x));
        let each_sum = |statement: &dyn Fn(usize) -> String| unrolled([1, columns / 4 / across], &|_, x| statement(x));
        let (meet, finish) = if pass == Pass::Result {
            self.weighing(&mut kernel, "first_sums", "s", value, &weighted);
            wgsl!(kernel, "fn across_top(own: vec4f) -> vec4f {{ return through_weights(own, false); }}");
            wgsl!(kernel, "fn across_sum(own: vec4f) -> vec4f {{ return through_weights(own, true); }}");
            let meet = [
                each_block(&|x| format!("  s0_{x} = masked(at, s0_{x}, own, other_of(span, {x}));\n")),
                format!(
                    "  let kept = raise_tops({}tops{});\n",
                    each_block(&|x| format!("top_of(s0_{x}, ")),
                    ")".repeat(self.blocks)
                ),
                each_sum(&|x| format!("  first_sums0_{x} = scaled(first_sums0_{x}, kept);\n")),
                each_block(&|x| format!("  s0_{x} = weighed(s0_{x}, member, own, other_of(span, {x}));\n")),
            ];
            (meet.concat(), "factors_result(head, own, (row_local % LANES == 0) & (column == 0))")
        } else {
            self.scoring(
                &mut kernel,
                "score_grads",
                "d",
                if by_key { [value, grad] } else { [grad, value] },
                "p.value_depth",
            );
            self.weighing(&mut kernel, "first_sums", "d", if by_key { query } else { key }, &weighted);
            let mut meet = String::from("  score_grads(at, span.top, span.first);\n");
            meet += &each_block(&|x| {
                let both = format!("tile_weights(at, member, s0_{x}, d0_{x}, own, other_of(span, {x}))");
                format!("  {{ let both = {both}; s0_{x} = both[0]; d0_{x} = both[1]; }}\n")
            });
            if by_key {
                self.weighing(&mut kernel, "second_sums", "s", grad, &weighted);
                meet += "  second_sums(at, span);\n";
            }
            (meet, "vec4f(1)")
        };
        let mut stores = String::new();
        for (name, result) in ["first_sums", "second_sums"].into_iter().zip(results) {
            let (width, to) = (result.depth(), format!("{name}_out"));
            kernel.write_fours(&to, result, (width | result.layout.offset).is_multiple_of(4));
            wgsl!(
                kernel.field(format_args!("{to}_width"), "u32", width as u32),
                "fn put_{name}(head: u32, own: u32, j: u32, block: mat4x4f) {{
  var lines = block; let count = select(p.queries, p.keys, BY_KEY); let width = p.{to}_width;
  for (var c = 0u; (c < 4) & (own + c < count) & (j < width); c++) {{
    put_{to}_four((head * count + own + c) * width + j, 1, lines[c], width - j);
  }}\n}}"
            );
            stores += &each_sum(&|x| {
                format!(
                    "  put_{name}(head, own, column + 4 * (row_local % LANES + {}), scaled({name}0_{x}, by));\n",
                    x * across
                )
            });
        }
        wgsl!(
            kernel,
            "fn meet_tile(at: Starts, member: u32, own: u32, span: Meeting) {{
  score(at, span.top, span.first);\n{meet}  first_sums(at, span);\n}}
fn put_attended(head: u32, own: u32, column: u32) {{\n  let by = {finish};\n{stores}}}"
        );
        kernel.groups(heads * tiles * slices, self.size(), "attend_in_tiles");
    }
}
