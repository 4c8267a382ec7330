//! The variants of the float product, and the kernel of those in which a workgroup shares tiles of both factors.

use super::tiles::{Tile, unrolled};
use crate::kernel::{Kernel, wgsl};
use crate::variants::{Family, UNSUITED, Variant};
use crate::{Adapter, Matrices};

/// The most elements that one sum adds in a row, for accuracy.
const LONGEST_SUM: usize = 8192;
/// The most elements in all the parts of a result.
pub const MAX_PARTIAL: usize = 1 << 22;

#[derive(Clone, Copy, PartialEq)]
pub enum Form {
    /// Each invocation reads its own blocks. `product.rs` chooses how many.
    Direct,
    /// Each invocation sums so many rows and columns in registers.
    Registers([usize; 2]),
    /// The same from tiles of float16, which take half the workgroup memory but are converted each time they are read.
    Halves([usize; 2]),
    /// Four subgroups multiply on the matrix units.
    Matrices,
}

#[derive(Clone, Copy)]
pub struct Product {
    pub form: Form,
    /// The rows and columns of a workgroup's part of the result.
    pub size: [usize; 2],
    /// How far along the depth one turn of the loop goes.
    pub step: usize,
    /// Its rate on large matrices in TFLOP/s, which ranks it. On an H100 prototypes of the first tile in registers and
    /// the first of matrices reached theirs. The others are estimates from how many loads a multiplication needs.
    speed: f64,
}

const fn product(form: Form, rows: usize, columns: usize, step: usize, speed: f64) -> Product {
    Product { form, size: [rows, columns], step, speed }
}

pub const PRODUCTS: &Family<Product> = &[
    ("product/direct", product(Form::Direct, 4, 4, 4, 1.0)),
    ("product/128x128", product(Form::Registers([8, 8]), 128, 128, 16, 41.0)),
    ("product/128x128-shallow", product(Form::Registers([8, 8]), 128, 128, 8, 37.0)),
    ("product/64x128", product(Form::Registers([8, 8]), 64, 128, 16, 35.0)),
    ("product/128x64", product(Form::Registers([8, 8]), 128, 64, 16, 35.0)),
    ("product/64x64", product(Form::Registers([8, 4]), 64, 64, 16, 31.0)),
    ("product/64x64-light", product(Form::Registers([4, 4]), 64, 64, 16, 24.0)),
    ("product/32x128", product(Form::Registers([4, 8]), 32, 128, 16, 26.0)),
    ("product/128x32", product(Form::Registers([8, 4]), 128, 32, 16, 26.0)),
    ("product/32x32", product(Form::Registers([4, 4]), 32, 32, 32, 16.0)),
    ("product/64x64-halves", product(Form::Halves([8, 4]), 64, 64, 32, 25.0)),
    ("product/64x64-matrices", product(Form::Matrices, 64, 64, 32, 145.0)),
    ("product/64x128-matrices", product(Form::Matrices, 64, 128, 32, 110.0)),
    ("product/128x128-matrices", product(Form::Matrices, 128, 128, 32, 100.0)),
    ("product/32x32-matrices", product(Form::Matrices, 32, 32, 32, 60.0)),
];

/// A stack of products.
#[derive(Clone, Copy)]
pub struct Sizes {
    pub count: usize,
    pub rows: usize,
    pub columns: usize,
    pub depth: usize,
}

/// How one factor is fetched.
#[derive(Clone, Copy)]
pub struct Factor {
    pub interleaved: bool,
    /// Whether a fetch gives the bits of four float16.
    pub has_halves: bool,
}

impl Variant for Product {
    fn runs_on(&self, adapter: &Adapter) -> bool {
        let unloaded = match (self.form, adapter.matrices) {
            (Form::Halves(_), _) if !adapter.f16 => return false,
            // A subgroup has registers for about 16 matrices of sums.
            (Form::Matrices, Some(Matrices { size, .. })) if self.size[0] * self.size[1] <= 64 * size * size => {
                16 * size * size
            }
            (Form::Matrices, _) => return false,
            _ => 0,
        };
        // Tiles that run along the depth have the most padding.
        let [left, right] = self.tiles(adapter, [false; 2]);
        left.bytes() + right.bytes() + unloaded <= adapter.workgroup_bytes
    }
}

impl Product {
    fn tiles(&self, adapter: &Adapter, interleaved: [bool; 2]) -> [Tile<'static>; 2] {
        [("lefts", 0), ("rights", 1)].map(|(name, at)| Tile {
            of_halves: self.needs_halves(adapter),
            is_plain: self.form == Form::Matrices,
            ..Tile::new(name, self.size[at], self.step, interleaved[at])
        })
    }

    /// Whether both factors must be float16.
    pub fn needs_halves(&self, adapter: &Adapter) -> bool {
        match self.form {
            Form::Matrices => adapter.matrices.is_some_and(|matrices| matrices.of_halves),
            form => matches!(form, Form::Halves(_)),
        }
    }

    fn invocations(&self, adapter: &Adapter) -> usize {
        match self.form {
            Form::Registers([rows, columns]) | Form::Halves([rows, columns]) => {
                self.size[0] / rows * self.size[1] / columns
            }
            _ => 4 * adapter.matrices.map_or(1, |matrices| matrices.lanes),
        }
    }

    fn workgroups(&self, sizes: &Sizes) -> usize {
        sizes.count * sizes.rows.div_ceil(self.size[0]) * sizes.columns.div_ceil(self.size[1])
    }

    /// How many workgroups keep an adapter busy. Invocations with few sums need more company to hide their loads.
    fn wanted_workgroups(&self, adapter: &Adapter) -> usize {
        let invocations = self.invocations(adapter);
        let is_heavy = self.size[0] * self.size[1] >= 64 * invocations;
        adapter.threads() * if is_heavy { 1 } else { 2 } / invocations
    }

    /// Into how many parts the depth is split.
    pub fn parts(&self, adapter: &Adapter, sizes: &Sizes) -> usize {
        let Sizes { count, rows, columns, depth } = *sizes;
        let parts = (self.wanted_workgroups(adapter) / self.workgroups(sizes)).min(depth / (8 * self.step));
        parts.max(depth / LONGEST_SUM).min(MAX_PARTIAL / (count * rows * columns)).max(1)
    }

    /// About how many microseconds a tiled variant takes on an H100.
    pub fn cost(&self, adapter: &Adapter, sizes: &Sizes) -> f64 {
        let ([height, width], Sizes { count, rows, columns, depth }) = (self.size, *sizes);
        // An oblong tile is for a result of its own orientation, and a very oblong one for a narrow result.
        let is_misfit = (height < width && rows > columns)
            || (height > width && rows <= columns)
            || (height.max(width) > 2 * height.min(width) && rows.min(columns) > 96);
        if is_misfit {
            return UNSUITED;
        }
        let parts = self.parts(adapter, sizes);
        // Until the adapter is full, more workgroups take no more time.
        let workgroups = (self.workgroups(sizes) * parts).max(self.wanted_workgroups(adapter)) as f64;
        let operations = 2.0 * workgroups * (height * width) as f64 * depth.div_ceil(parts).max(self.step) as f64;
        let adding_parts = if parts > 1 { 3.0 + (parts * count * rows * columns) as f64 / 4e5 } else { 0.0 };
        // Matrix units for float32 are Apple's, which are little faster than its other arithmetic.
        let is_slowed = self.form == Form::Matrices && !self.needs_halves(adapter);
        operations / (self.speed * if is_slowed { 0.3e6 } else { 1e6 }) + adding_parts
    }

    /// Declares the kernel, and launches it on `tasks` workgroups.
    pub fn launch(&self, kernel: &mut Kernel, factors: [Factor; 2], tasks: usize) {
        let adapter = kernel.list.adapter;
        let (tiles, size) =
            (self.tiles(&adapter, factors.map(|factor| factor.interleaved)), self.invocations(&adapter));
        for (at, source) in ["left", "right"].into_iter().enumerate() {
            kernel.tile(&tiles[at]).staging(tiles[at].name, source, &tiles[at], size, factors[at].has_halves);
        }
        let [sums, multiply, stores] = match (self.form, adapter.matrices) {
            (Form::Registers(own) | Form::Halves(own), _) => self.sum_in_registers(kernel, &tiles, own),
            (_, matrices) => self.sum_in_matrices(kernel, &tiles, matrices.map_or(16, |matrices| matrices.size)),
        };
        wgsl!(
            kernel,
            "fn product_tiled(group: u32, local: u32) {{
  row_local = local; let task = product_task(group); fetch_tiles(task, task.first);\n{sums}
  for (var k = task.first; k < task.end; k += STEP) {{\n  stage_tiles(task, k);\n{multiply}  workgroupBarrier();\n  }}
{stores}}}"
        );
        kernel.constant("GROUP", size).groups(tasks, size, "product_tiled");
    }

    /// Returns the statements that declare the sums, that add the product of the tiles to them, and that store them.
    fn sum_in_registers(&self, kernel: &mut Kernel, [left, right]: &[Tile; 2], own: [usize; 2]) -> [String; 3] {
        let (blocks, [down, across]) = (own.map(|size| size / 4), [0, 1].map(|at| self.size[at] / own[at]));
        kernel.enables = if left.of_halves { "enable f16;\n" } else { "" };
        kernel.sums("s", blocks).multiplying("multiply_tiles", "s", [left, right], [down, across]);
        let stores = unrolled(blocks, &|y, x| {
            let (i, j) = (y * down, x * across);
            format!("  put_block(task, 4 * (local / {across} + {i}), 4 * (local % {across} + {j}), s{y}_{x});\n")
        });
        [String::new(), "  multiply_tiles(0);\n".into(), stores]
    }

    /// The same for subgroup matrices, which only a function's own variables can hold.
    fn sum_in_matrices(&self, kernel: &mut Kernel, tiles: &[Tile; 2], side: usize) -> [String; 3] {
        const ENABLES: &str = "enable f16;\nenable subgroups;\nenable chromium_experimental_subgroup_matrix;
diagnostic(off, chromium.subgroup_matrix_uniformity);\n";
        let scalar = if tiles[0].of_halves { "f16" } else { "f32" };
        kernel.enables = if tiles[0].of_halves { ENABLES } else { &ENABLES["enable f16;\n".len()..] };
        kernel.constant("SIDE", side);
        let blocks = self.size.map(|size| size / 2 / side);
        let load = |at: usize, block: usize, depth: usize| {
            let (tile, (name, half)) = (&tiles[at], [("left", "/"), ("right", "%")][at]);
            let line = format!("(own_subgroup {half} 2 * {} + {})", tile.lines / 2, block * side);
            let (of, pitch) = (format!("subgroup_matrix_{name}<{scalar}, {side}, {side}>"), tile.pitch());
            let first = if tile.interleaved {
                format!("{} + {line}", depth * pitch)
            } else {
                format!("{line} * {pitch} + {depth}")
            };
            // The left matrix has a line in each row, and the right one in each column.
            let order = if tile.interleaved == (at == 1) { "row" } else { "col" };
            format!(
                "  let {name}{block} = subgroupMatrixLoad<{of}, {order}_major>(&{}_tile, {first}, {pitch});\n",
                tile.name
            )
        };
        let sums =
            unrolled(blocks, &|y, x| format!("  var s{y}_{x} = subgroup_matrix_result<f32, {side}, {side}>();\n"));
        let adds = unrolled(blocks, &|y, x| {
            format!("  s{y}_{x} = subgroupMatrixMultiplyAccumulate(left{y}, right{x}, s{y}_{x});\n")
        });
        let multiply = unrolled([self.step / side, 1], &|turn, _| {
            let [lefts, rights] = [0, 1].map(|at| unrolled([blocks[at], 1], &|block, _| load(at, block, turn * side)));
            format!("  {{\n{lefts}{rights}{adds}  }}\n")
        });
        let stores = unrolled(blocks, &|y, x| {
            let store =
                format!("subgroupMatrixStore<row_major>(&unloaded, own_subgroup * SIDE * SIDE, s{y}_{x}, SIDE)");
            format!("  {store}; put_unloaded(task, {}, {});\n", y * side, x * side)
        });
        [sums, multiply, stores]
    }
}
