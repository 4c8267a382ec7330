//! Runs a chain's kernel over operands of any layout and dtype, a tile at a time. The kernel sees only dense elements
//! and single ones; any other operand passes through scratch space.

use super::emit::{Emitted, Function, emit};
use crate::cpu::grid::{self, Grid};
use crate::cpu::parallel::Job;
use crate::dtype::DType;
use crate::dtype::convert::BLOCK;
use crate::error::Result;
use crate::graph::{Chain, Node};
use crate::tensor::Operand;

/// The most tensors and numbers in a chain.
pub const MAX_OPERANDS: usize = 32;
/// Shorter rows are taken many to a tile.
const LONG_ROW: usize = 256;
/// The longest tile. An engine optimises a function between calls, so no call may take long.
const LONGEST_TILE: usize = 8192;
/// The side of a tile that is read across its rows.
const TRANSPOSED_SIDE: usize = 32;

#[derive(Clone, Copy)]
struct Axis {
    size: usize,
    strides: [isize; MAX_OPERANDS],
}

pub struct Tiles {
    dtype: DType,
    inputs: usize,
    /// The columns, the rows, and then the outer dims.
    axes: Vec<Axis>,
    /// A tile's columns and rows.
    size: [usize; 2],
    /// For each operand: whether one element stands for a whole tile, and whether it passes through scratch space.
    is_single: Vec<bool>,
    is_staged: Vec<bool>,
    /// The float64s of scratch space that the staged operands take.
    room: usize,
    nanos: f64,
    pub module: Vec<u8>,
    pool: Vec<u64>,
    pub function: Option<Function>,
}

/// The dims of a node, innermost first in the memory order of its first result, and joined where they can be.
fn axes_of(node: &Node) -> Vec<Axis> {
    let mut sorted = Vec::<Axis>::new();
    for (dim, &size) in node.results()[0].layout.shape.iter().enumerate().filter(|dim| *dim.1 != 1) {
        let mut axis = Axis { size, strides: [0; MAX_OPERANDS] };
        for (stride, view) in axis.strides.iter_mut().zip(&node.views) {
            *stride = view.layout.strides.get(dim).copied().unwrap_or(0);
        }
        let step = |axis: &Axis| axis.strides[node.inputs].abs();
        sorted.insert(sorted.iter().filter(|other| step(other) < step(&axis)).count(), axis);
    }
    let mut axes = Vec::<Axis>::new();
    for axis in sorted {
        let follows = |inner: &Axis| {
            inner.strides.iter().zip(axis.strides).all(|(a, b)| a.wrapping_mul(inner.size as isize) == b)
        };
        match axes.last_mut() {
            Some(inner) if follows(inner) => inner.size *= axis.size,
            _ => axes.push(axis),
        }
    }
    while axes.len() < 2 {
        axes.push(Axis { size: 1, strides: [0; MAX_OPERANDS] });
    }
    axes
}

impl Tiles {
    #[cold]
    pub fn new(node: &Node, chain: &Chain) -> Self {
        let (mut axes, count) = (axes_of(node), node.views.len());
        let crosses = |axis: &Axis| (0..count).any(|at| axis.strides[at] == 1 && axes[0].strides[at].abs() > 1);
        let across = axes.iter().position(crosses);
        axes.swap(1, across.unwrap_or(1));
        let (columns, rows) = (&axes[0], &axes[1]);
        let mut width = columns.size.min(if across.is_some() { BLOCK / rows.size.min(TRANSPOSED_SIDE) } else { BLOCK });
        let height = if across.is_some() || width < LONG_ROW { rows.size.min(BLOCK / width) } else { 1 };
        let (mut is_single, mut is_staged, mut room) = (Vec::new(), Vec::new(), 0);
        for (at, view) in node.views.iter().enumerate() {
            let (step, row_step) = (columns.strides[at], rows.strides[at]);
            let single = at < node.inputs && step == 0 && (height == 1 || row_step == 0);
            let rows_follow = height == 1 || (row_step == width as isize && width == columns.size);
            let staged = view.dtype != chain.dtype || !(single || ((step == 1 || width == 1) && rows_follow));
            room += if !staged {
                0
            } else if single {
                2
            } else {
                (width * height).next_multiple_of(2)
            };
            is_single.push(single);
            is_staged.push(staged);
        }
        if height == 1 && (0..count).all(|at| is_single[at] || !is_staged[at]) {
            width = columns.size.min(LONGEST_TILE);
        }
        let Emitted { module, pool, steps } = emit(chain, &is_single[..node.inputs], width * height);
        let nanos = node.results()[0].numel() as f64 * (0.1 * count as f64 + 0.03 * steps as f64);
        let (dtype, inputs, size) = (chain.dtype, node.inputs, [width, height]);
        Self { dtype, inputs, axes, size, is_single, is_staged, room, nanos, module, pool, function: None }
    }

    fn tiles_along(&self, dim: usize) -> usize {
        self.axes[dim].size.div_ceil(self.size.get(dim).copied().unwrap_or(1))
    }

    /// # Safety
    /// The operands are the node's views, and the function is the module's.
    pub unsafe fn run(&self, operands: &[Operand]) -> Result<()> {
        let tiles = (0..self.axes.len()).map(|dim| self.tiles_along(dim)).product();
        if Job::is_short(self.nanos) && self.room <= BLOCK {
            // SAFETY: a block is as many float64s.
            unsafe { self.run_tiles(operands, 0..tiles, crate::dtype::convert::Block::uninit().as_mut_ptr()) };
            return Ok(());
        }
        let job = Job::with_scratch(self.nanos, 8 * self.room)?;
        let each = job.share(tiles, 1);
        // SAFETY: tiles of a result do not overlap, and an input that is written is that very result.
        unsafe {
            job.run_unchecked(tiles.div_ceil(each), &|task, scratch| {
                let range = task * each..tiles.min((task + 1) * each);
                self.run_tiles(operands, range, scratch.take::<f64>(self.room).as_mut_ptr().cast());
            });
        }
        Ok(())
    }

    /// # Safety
    /// As for [`Tiles::run`], and `scratch` has the room.
    #[inline(never)]
    unsafe fn run_tiles(&self, operands: &[Operand], tiles: std::ops::Range<usize>, scratch: *mut u8) {
        let function = self.function.expect("the kernel was installed");
        let (width, tile_bytes) = (self.dtype.width(), 8 * (self.size[0] * self.size[1]).next_multiple_of(2));
        let mut addresses = [scratch; MAX_OPERANDS];
        // What each operand's scratch space holds. A broadcast input asks for the same tile again and again.
        let (mut offsets, mut held) = ([0; MAX_OPERANDS], (0, 0));
        for tile in tiles {
            let mut places = [0; MAX_OPERANDS];
            let (mut rest, mut extent) = (tile, [0; 2]);
            for (dim, axis) in self.axes.iter().enumerate() {
                let (along, step) = (self.tiles_along(dim), self.size.get(dim).copied().unwrap_or(1));
                let first = rest % along * step;
                rest /= along;
                extent.get_mut(dim).into_iter().for_each(|extent| *extent = step.min(axis.size - first));
                places[..operands.len()]
                    .iter_mut()
                    .zip(&axis.strides)
                    .for_each(|(at, step)| *at += first as isize * step);
            }
            let size = (extent[1], extent[0]);
            let grid_of = |at: usize| Grid {
                base: operands[at].base(),
                dtype: operands[at].dtype(),
                offset: operands[at].offset() as isize + places[at],
                row_stride: self.axes[1].strides[at],
                column_stride: self.axes[0].strides[at],
            };
            let mut space = scratch;
            // SAFETY: each grid, at this size, lies in its operand, and fits a block and its part of the scratch space.
            // The kernel's reads past an end stay in wasm memory, as the allocator keeps its last bytes for itself.
            unsafe {
                for at in 0..operands.len() {
                    if !self.is_staged[at] {
                        addresses[at] = operands[at].start().wrapping_offset(places[at] * width as isize);
                        continue;
                    }
                    addresses[at] = space;
                    if at < self.inputs && (held != size || offsets[at] != places[at]) {
                        grid::gather(grid_of(at), if self.is_single[at] { (1, 1) } else { size }, self.dtype, space);
                        offsets[at] = places[at];
                    }
                    space = space.add(if self.is_single[at] { 16 } else { tile_bytes });
                }
                held = size;
                function(addresses.as_ptr(), size.0 * size.1 * width, self.pool.as_ptr());
                for at in (self.inputs..operands.len()).filter(|&at| self.is_staged[at]) {
                    grid::store(grid_of(at), size, self.dtype, addresses[at]);
                }
            }
        }
    }
}
