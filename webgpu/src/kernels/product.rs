//! Matrix products. An invocation sums a rectangle of the result in registers, from blocks of 4 × 4 that it reads
//! itself or that its workgroup has staged. A long sum with few results is split among lanes, and into parts.

use super::Lower;
use crate::kernel::{Kernel, Walk, access, axes, wgsl};
use crate::value::Type;
use crate::{Adapter, DispatchList, View};
use margay::dtype::DType;
use margay::dtype::blocks::GROUP;
use margay::error::Result;
use margay::layout::{Layout, Shape, broadcast_into};
use margay::ops::Pointwise;
use margay::ops::matmul::{Matmul, batch_dims};

/// The most steps that an invocation sums in a row, for accuracy.
const LONGEST_SUM: usize = 2048;
/// The most elements in all the parts of a result.
const MAX_PARTIAL: usize = 1 << 22;

/// Declares `right_block` for a right factor that is not a matrix in memory.
pub type Gather<'a> = Option<&'a dyn Fn(&mut Kernel)>;

/// How a product is shared among invocations.
struct Tiling {
    /// The rows and columns that an invocation sums. The columns are whole blocks.
    thread_tile: [usize; 2],
    /// The invocations down and across a workgroup that stages its blocks, or `[1, 1]`.
    workgroup_shape: [usize; 2],
    /// How far along the depth one turn of the loop goes.
    step: usize,
    lanes: usize,
    /// A long sum is split into parts of this length, which a second pass adds up.
    split_length: usize,
    /// The rectangles, of an invocation or a workgroup, down and across the result.
    tiles: [usize; 2],
}

impl Tiling {
    fn new(adapter: &Adapter, count: usize, left: &View, right: &View) -> Self {
        let (rows, columns, depth) = (left.lines(), right.lines(), left.depth());
        let (thread_tile, workgroup_shape, step) = if rows <= 8 {
            let takes_groups = right.dtype.is_quantized() && right.runs_along(right.rank() - 1, GROUP);
            let step = if takes_groups && depth.is_multiple_of(GROUP) { GROUP } else { 4 };
            ([if rows == 1 { 1 } else { rows.next_multiple_of(4) }, 4], [1, 1], step)
        } else if adapter.software {
            // On a software adapter a load costs as much as twenty multiplications, and a barrier far more.
            ([if rows.next_multiple_of(16) - rows < 8 { 16 } else { 8 }, if columns > 4 { 8 } else { 4 }], [1, 1], 4)
        } else if columns <= 12 {
            ([4, columns.next_multiple_of(4)], [1, 1], 4)
        } else if rows.min(columns) > 32 && count * rows * columns / 32 >= adapter.threads() / 2 {
            ([8, 4], [8, 16], 16)
        } else {
            ([4, 4], [8, 8], 32)
        };
        let tiles =
            [rows.div_ceil(thread_tile[0] * workgroup_shape[0]), columns.div_ceil(thread_tile[1] * workgroup_shape[1])];
        let (threads_per_tile, steps) = (
            adapter.threads() / (workgroup_shape[0] * workgroup_shape[1]) / (count * tiles[0] * tiles[1]),
            depth / step,
        );
        // Lanes read neighbouring elements of the larger factor.
        let larger = if rows > columns { left } else { right };
        let has_lanes = !adapter.software && workgroup_shape == [1, 1] && larger.stride(larger.rank() - 1) == 1;
        let lanes = if has_lanes { threads_per_tile.clamp(8, 64).min(steps / 2).next_power_of_two() } else { 1 };
        let least_each = if workgroup_shape == [1, 1] { 32 } else { 8 };
        let parts = (threads_per_tile / lanes).min(steps / lanes / least_each).max(steps / lanes / LONGEST_SUM);
        let parts = parts.min(MAX_PARTIAL / (count * rows * columns)).max(1);
        Self {
            thread_tile,
            workgroup_shape,
            step,
            lanes,
            split_length: depth.div_ceil(parts).max(1).next_multiple_of(step),
            tiles,
        }
    }

    /// Declares `accumulate(task, k)`, written out so that the sums stay in registers; `turn(task, k)`; and `sums()`.
    fn declare_sums(&self, kernel: &mut Kernel) {
        let ([rows, columns], from) =
            (self.thread_tile, if self.workgroup_shape == [1, 1] { "direct" } else { "staged" });
        let (mut sums, mut body) = (String::new(), String::new());
        let takes_groups = self.workgroup_shape == [1, 1] && self.step == GROUP;
        for x in 0..if takes_groups { 0 } else { columns / 4 } {
            body += &format!("  let r{x} = {from}_right(task, {x}, k);\n");
        }
        for y in 0..rows {
            if y % 4 == 0 {
                body += &format!("  let l{0} = {from}_left(task, {0}, k);\n", y / 4);
            }
            for x in 0..columns / 4 {
                wgsl!(kernel, "var<private> s{y}_{x}: vec4f;");
                body += &format!("  s{y}_{x} += r{x} * l{}[{}];\n", y / 4, y % 4);
                sums += &format!("s{y}_{x}, ");
            }
        }
        let (given, turn) = if takes_groups { (", r0: mat4x4f", "accumulate_groups") } else { ("", "accumulate") };
        wgsl!(kernel, "fn accumulate(task: Task, k: u32{given}) {{\n{body}}}");
        wgsl!(kernel, "fn sums() -> array<vec4f, HEIGHT * WIDTH / 4> {{ return array({sums}); }}");
        wgsl!(kernel, "fn turn(task: Task, k: u32) {{ {turn}(task, k); }}");
    }
}

/// Operand `at` of a walk, with two more dims.
fn stacked(view: &View, walk: &Walk, at: usize, inner: [(usize, isize); 2]) -> View {
    let mut layout = Layout { offset: view.layout.offset, ..Layout::default() };
    for (size, stride) in walk.0.iter().map(|axis| (axis.size, axis.strides[at])).chain(inner) {
        layout.shape.push(size);
        layout.strides.push(stride);
    }
    view.with(layout)
}

impl DispatchList {
    /// Writes the row-major `[..., M, N]` sums over `left`, which is `[..., M, K]`, times `right`, which is `[..., N, K]`,
    /// plus a bias. The batch dims and the bias broadcast.
    pub(super) fn product(&mut self, [left, right, bias]: [&View; 3], gather: Gather, result: &View) -> Result<()> {
        if result.numel() == 0 {
            return Ok(());
        }
        let (columns, depth, last) = (right.lines(), left.depth(), right.rank() - 1);
        let mut shape = Shape::from(batch_dims(left.shape()));
        broadcast_into(&mut shape, batch_dims(right.shape()))?;
        shape.extend([left.lines(), 1]);
        let mut first = right.clone();
        first.layout.shape[last - 1] = 1;
        // Batch dims that share the right factor join the rows.
        let mut walk = axes(&shape, &[left, &first, bias]).merged();
        let is_shared = walk.0.last().is_some_and(|axis| axis.strides[1] == 0);
        let lines = if is_shared { walk.pop() } else { Walk::default().pop() };
        let (rows, count) = (lines.size, walk.count());
        let left = stacked(left, &walk, 0, [(rows, lines.strides[0]), (depth, left.stride(left.rank() - 1))]);
        let right = stacked(right, &walk, 1, [(columns, right.stride(last - 1)), (depth, right.stride(last))]);

        let tiling = Tiling::new(&self.adapter, count, &left, &right);
        let parts = depth.div_ceil(tiling.split_length).max(1);
        let partial = if parts > 1 { self.scratch(&[parts, result.numel()], DType::F32) } else { result.clone() };
        let holds_halves = self.adapter.f16 && left.dtype == DType::F16 && right.dtype == DType::F16;
        let mut kernel = self.kernel();
        kernel.walk("place", &walk, 3).blocks("left", &left).read("bias", bias, Type::F32);
        match gather {
            Some(declare) => declare(&mut kernel),
            None => _ = kernel.blocks("right", &right),
        }
        let bias_dim = bias.rank().saturating_sub(1);
        let bias_step = if bias.size(bias_dim) > 1 { bias.stride(bias_dim) } else { 0 };
        kernel.uint("bias_line", lines.strides[2] as usize).uint("bias_step", bias_step as usize);
        kernel.uint("rows", rows).uint("columns", columns).uint("depth", depth).uint("chunk", tiling.split_length);
        kernel.uint("down", tiling.tiles[0]).uint("across", tiling.tiles[1]).uint("matrices", count);
        kernel
            .constant("HEIGHT", tiling.thread_tile[0])
            .constant("WIDTH", tiling.thread_tile[1])
            .constant("STEP", tiling.step);
        kernel
            .constant("DOWN", tiling.workgroup_shape[0])
            .constant("ACROSS", tiling.workgroup_shape[1])
            .flag("RAGGED", depth % 4 != 0);
        kernel.fours(&partial, columns);
        tiling.declare_sums(&mut kernel);
        let tasks = parts * count * tiling.tiles[0] * tiling.tiles[1];
        if tiling.workgroup_shape == [1, 1] {
            kernel.across("sum", "vec4f", "add_fours", tiling.lanes).rows(tasks, tiling.lanes, "product_direct");
        } else {
            kernel.enables = if holds_halves { "enable f16;\n" } else { "" };
            wgsl!(kernel, "alias Held = vec4<f{}>;", if holds_halves { 16 } else { 32 });
            kernel.flag("LEFT_INTERLEAVED", left.is_interleaved());
            kernel.flag("RIGHT_INTERLEAVED", right.is_interleaved() || gather.is_some());
            kernel.across("sum", "vec4f", "", 1).groups(
                tasks,
                tiling.workgroup_shape[0] * tiling.workgroup_shape[1],
                "product_staged",
            );
        }
        if parts > 1 {
            self.reduce(Pointwise::Add, &partial, 1, result, None);
        }
        Ok(())
    }

    /// A product of integers, with one invocation for each element of the result.
    fn integer_product(&mut self, [left, right, bias]: [&View; 3], result: &View) -> Result<()> {
        let (mut a, mut b) = (left.unsqueezed(-2)?, right.unsqueezed(-3)?);
        let [step_a, step_b] = [&mut a, &mut b].map(|View { layout, .. }| {
            layout.shape.pop();
            layout.strides.pop().unwrap_or(0) as usize
        });
        let (mut shape, of) = (a.layout.shape.clone(), Type::of(result.dtype));
        broadcast_into(&mut shape, b.shape())?;
        let mut kernel = self.kernel();
        kernel.typed(of).walk("place", &axes(&shape, &[&a, &b, bias]).merged(), 3);
        kernel.uint("depth", left.depth()).uint("step_a", step_a).uint("step_b", step_b);
        kernel.read("left", left, of).read("right", right, of).read("bias", bias, of);
        kernel.write("y", result, of).each(result.numel(), "product_element");
        Ok(())
    }
}

impl Kernel<'_> {
    /// Declares `put_four(at, v, room)`, which stores the first `room` of four floats in a row of a whole storage.
    pub(super) fn fours(&mut self, result: &View, row_length: usize) -> &mut Self {
        if result.dtype != DType::F32 || !row_length.is_multiple_of(4) || result.layout.offset != 0 {
            return self.write("y", result, Type::F32);
        }
        let n = self.bind(result.location, access::PUT_QUAD);
        wgsl!(self, "fn put_four(at: u32, v: vec4f, room: u32) {{ put_quad{n}(at / 4, bitcast<vec4u>(v)); }}")
    }
}

impl Lower for Matmul {
    fn lower(&self, list: &mut DispatchList, inputs: &[View], results: &[View]) -> Result<()> {
        let ([mut left, mut right, mut bias], result) = ([0, 1, 2].map(|at| inputs[at].clone()), &results[0]);
        let sizes: Vec<_> = result.shape().iter().map(|&size| size as isize).collect();
        bias.layout = if bias.is_present() { bias.layout.expand(&sizes)? } else { result.layout.clone() };
        if right.rank() == 1 {
            right = right.unsqueezed(1)?;
            bias = bias.unsqueezed(-1)?;
        }
        if left.rank() == 1 {
            left = left.unsqueezed(0)?;
            bias = bias.unsqueezed(-2)?;
        }
        right = right.transposed(-1, -2)?;
        if !result.dtype.is_float() {
            return list.integer_product([&left, &right, &bias], result);
        }
        // A column is a row, in memory.
        if right.lines() == 1 && left.lines() > 1 {
            std::mem::swap(&mut left, &mut right);
            bias = bias.transposed(-1, -2)?;
        }
        // A kernel reads the blocks of one tensor.
        if left.dtype.is_quantized() && right.dtype.is_quantized() {
            let smaller = if left.numel() <= right.numel() { &mut left } else { &mut right };
            *smaller = list.copy(smaller, DType::F32);
        }
        list.product([&left, &right, &bias], None, result)
    }
}
