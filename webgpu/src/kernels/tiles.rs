//! A tile is the part of a matrix that a workgroup holds in its own memory for one step of a product: some lines, and a
//! stretch of their depth. Its invocations fetch the tile together, and each then reads the blocks that it multiplies.

use crate::kernel::{Kernel, wgsl};

/// The padding between the rows of a tile for subgroup matrices, in elements. It spreads them over the memory's banks.
const PADDING: usize = 8;

#[derive(Clone, Copy)]
pub struct Tile<'a> {
    pub name: &'a str,
    pub lines: usize,
    pub step: usize,
    /// Whether each vector that is fetched has one element of four lines, and not four of one line.
    pub interleaved: bool,
    /// Whether it holds `f16`, and not `f32`.
    pub of_halves: bool,
    /// Whether it is a plain matrix of scalars, which subgroup matrices are loaded from, and not one of vectors.
    pub is_plain: bool,
}

impl Tile<'_> {
    /// A tile of float32 vectors.
    pub fn new(name: &str, lines: usize, step: usize, interleaved: bool) -> Tile<'_> {
        Tile { name, lines, step, interleaved, of_halves: false, is_plain: false }
    }

    /// The elements between the starts of two rows of a plain tile.
    pub fn pitch(&self) -> usize {
        PADDING + if self.interleaved { self.lines } else { self.step }
    }

    fn elements(&self) -> usize {
        match (self.is_plain, self.interleaved) {
            (true, true) => self.step * self.pitch(),
            (true, false) => self.lines * self.pitch(),
            (false, true) => self.step * self.lines,
            (false, false) => self.step * (self.lines + 4),
        }
    }

    pub fn bytes(&self) -> usize {
        self.elements() * if self.of_halves { 2 } else { 4 }
    }

    fn scalar(&self) -> &'static str {
        if self.of_halves { "f16" } else { "f32" }
    }
}

/// Joins a piece of text for each of some rows and columns. Written out like this, sums are sure to stay in registers.
#[inline(never)]
pub fn unrolled([rows, columns]: [usize; 2], piece: &dyn Fn(usize, usize) -> String) -> String {
    (0..rows * columns).map(|at| piece(at / columns, at % columns)).collect()
}

impl Kernel<'_> {
    /// Declares `{name}_tile`, and `{name}_put(i, k, v)`, which stores a vector that starts at depth `k` of line `i`. A
    /// tile of vectors also gets `{name}_staged(i, k)`, a block as [`Kernel::blocks`] gives it.
    pub(super) fn tile(&mut self, tile: &Tile) -> &mut Self {
        let (Tile { name, lines, step, interleaved, .. }, scalar) = (*tile, tile.scalar());
        let head = format!("fn {name}_put(i: u32, k: u32, v: vec4<{scalar}>)");
        if tile.is_plain {
            let (row, column) = if interleaved { ("k", "i") } else { ("i", "k") };
            let stores = unrolled([1, 4], &|_, c| format!(" {name}_tile[at + {c}] = v[{c}];"));
            wgsl!(self, "var<workgroup> {name}_tile: array<{scalar}, {}>;", tile.elements());
            return wgsl!(self, "{head} {{ let at = {row} * {} + {column};{stores} }}", tile.pitch());
        }
        let slot = |i: &str, k: &str| format!("{name}_tile[tile_slot({i}, {k}, {lines}, {step}, {interleaved})]");
        let columns = unrolled([1, 4], &|_, c| {
            let (i, k) = if interleaved { (0, c) } else { (c, 0) };
            format!("vec4f({}), ", slot(&format!("i / 4, {i}"), &format!("k + {k}")))
        });
        wgsl!(
            self,
            "var<workgroup> {name}_tile: array<vec4<{scalar}>, {}>;
{head} {{ {} = v; }}
fn {name}_staged(i: u32, k: u32) -> mat4x4f {{ return {}(mat4x4f({columns})); }}",
            tile.elements() / 4,
            slot("i / 4, i % 4", "k"),
            if interleaved { "transpose" } else { "" }
        )
    }

    /// Declares two functions that all `size` invocations of a workgroup call. `{name}_ahead(at, i, k)` starts to load a
    /// tile of a matrix into registers, through `{source}_fetch`. `{name}_stage(room)` stores it in the tile `into`, with
    /// zeros from depth `room` on. With `has_halves`, what is fetched is the bits of four float16.
    pub(super) fn staging(
        &mut self,
        name: &str,
        source: &str,
        into: &Tile,
        size: usize,
        has_halves: bool,
    ) -> &mut Self {
        let (Tile { name: tile, lines, step, interleaved, .. }, scalar) = (*into, into.scalar());
        let count = lines * step / 4;
        let each = |statement: &dyn Fn(usize) -> String| {
            unrolled([count.div_ceil(size), 1], &|turn, _| {
                let guard =
                    if (turn + 1) * size > count { format!("if row_local < {} ", count % size) } else { "".into() };
                let corner = format!("tile_corner(row_local + {}, {lines}, {step}, {interleaved})", turn * size);
                format!("  {guard}{{ let own = {corner}; {} }}\n", statement(turn))
            })
        };
        let registers = unrolled([count.div_ceil(size), 1], &|n, _| format!("var<private> {name}{n}: {source}_raw;\n"));
        let loads = each(&|n| format!("{name}{n} = {source}_fetch(at, i + own.x, k + own.y);"));
        let stores = each(&|n| {
            let four = match has_halves && into.of_halves {
                true => format!("bitcast<vec4h>({name}{n})"),
                false => format!("vec4<{scalar}>({source}_decode({name}{n}))"),
            };
            format!(
                "{tile}_put(own.x, own.y, select(vec4<{scalar}>(), {four}, is_within(own.y, room, {interleaved})));"
            )
        });
        wgsl!(
            self,
            "{registers}fn {name}_ahead(at: u32, i: u32, k: u32) {{\n{loads}}}\nfn {name}_stage(room: u32) {{\n{stores}}}"
        )
    }

    /// Declares `{name}(first)`, which adds the product of two tiles to the blocks `{sums}{y}_{x}`. The left one may be
    /// deeper, and is read from depth `first` on. The workgroup's invocations
    /// form a grid. Their blocks are dealt out in turn, so that neighbouring invocations read neighbouring vectors.
    pub(super) fn multiplying(
        &mut self,
        name: &str,
        sums: &str,
        [left, right]: [&Tile; 2],
        grid: [usize; 2],
    ) -> &mut Self {
        let ([down, across], blocks) = (grid, [left.lines / 4 / grid[0], right.lines / 4 / grid[1]]);
        let lefts = unrolled([blocks[0], 1], &|y, _| {
            format!("  let l{y} = {}_staged(4 * (row_local / {across} + {}), first + k);\n", left.name, y * down)
        });
        let rights = unrolled([1, blocks[1]], &|_, x| {
            let adds =
                unrolled([blocks[0], 1], &|y, _| format!(" {sums}{y}_{x} = add_block({sums}{y}_{x}, l{y}, r{x});"));
            format!(
                "  let r{x} = transpose({}_staged(4 * (row_local % {across} + {}), k));{adds}\n",
                right.name,
                x * across
            )
        });
        let turns = unrolled([right.step / 4, 1], &|k, _| format!(" {name}_turn(first, {});", 4 * k));
        wgsl!(self, "fn {name}_turn(first: u32, k: u32) {{\n{lefts}{rights}}}\nfn {name}(first: u32) {{{turns} }}")
    }

    /// Declares the blocks `{name}{y}_{x}` of an invocation's sums.
    pub(super) fn sums(&mut self, name: &str, blocks: [usize; 2]) -> &mut Self {
        wgsl!(self, "{}", unrolled(blocks, &|y, x| format!("var<private> {name}{y}_{x}: mat4x4f;\n")))
    }
}
