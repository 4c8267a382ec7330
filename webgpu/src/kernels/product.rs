//! Matrix products. An invocation sums a rectangle of the result in registers, from blocks of 4 × 4. Here it reads them
//! itself, and in `tiled_product.rs` its workgroup shares them. A long sum with few results is split into parts.

use super::Lower;
use super::tiled_product::{Factor, Form, MAX_PARTIAL, PRODUCTS, Sizes};
use crate::kernel::{Kernel, Walk, axes, wgsl};
use crate::value::Type;
use crate::variants::{UNSUITED, rounded};
use crate::{Adapter, DispatchList, View};
use margay::dtype::DType;
use margay::dtype::blocks::GROUP;
use margay::error::Result;
use margay::layout::{Layout, Shape, broadcast_into};
use margay::ops::Pointwise;
use margay::ops::matmul::{Matmul, batch_dims};

/// The most steps that an invocation sums in a row, for accuracy.
const LONGEST_SUM: usize = 2048;

/// Up to this many rows, a tile would be mostly empty.
pub const FEW_ROWS: usize = 8;

/// A right factor that is not a matrix in memory, but the windows of a convolution.
pub struct Gather<'a> {
    /// Declares what [`Kernel::blocks`] would: the fetch of a tile if it is given `true`, and else the block.
    pub declare: &'a dyn Fn(&mut Kernel, bool),
    /// Whether a fetch gives one element of four lines.
    pub interleaved: bool,
    /// If the columns are the positions of several images, how many each has. The result is then `[images, ..., M, span]`.
    pub span: Option<usize>,
}

/// How a product is shared among invocations that read their own blocks.
struct Direct {
    /// The rows and columns that an invocation sums. The columns are whole blocks.
    thread_tile: [usize; 2],
    /// How far along the depth one turn of the loop goes.
    step: usize,
    lanes: usize,
    /// A long sum is split into so many parts, which a second pass adds up.
    parts: usize,
}

impl Direct {
    /// Whether this form is the best: where barriers are slow, or a tile would be mostly empty.
    fn suits(adapter: &Adapter, sizes: &Sizes) -> bool {
        adapter.software || sizes.rows <= FEW_ROWS || sizes.columns <= 12
    }

    fn new(adapter: &Adapter, sizes: &Sizes, left: &View, right: &View) -> Self {
        let Sizes { count, rows, columns, depth } = *sizes;
        let (thread_tile, step) = if rows <= FEW_ROWS {
            let takes_groups = right.dtype.is_quantized() && right.runs_along(right.rank() - 1, GROUP);
            let step = if takes_groups && depth.is_multiple_of(GROUP) { GROUP } else { 4 };
            ([if rows == 1 { 1 } else { rows.next_multiple_of(4) }, 4], step)
        } else if adapter.software || columns > 12 {
            // On a software adapter a load costs as much as twenty multiplications.
            ([if rows.next_multiple_of(16) - rows < 8 { 16 } else { 8 }, if columns > 4 { 8 } else { 4 }], 4)
        } else {
            ([4, columns.next_multiple_of(4)], 4)
        };
        let tiles = count * rows.div_ceil(thread_tile[0]) * columns.div_ceil(thread_tile[1]);
        let (threads_per_tile, steps) = (adapter.threads() / tiles, depth / step);
        // Lanes read neighbouring elements of the larger factor.
        let larger = if rows > columns { left } else { right };
        let has_lanes = !adapter.software && larger.stride(larger.rank() - 1) == 1;
        let lanes = if has_lanes { threads_per_tile.clamp(8, 64).min(steps / 2).next_power_of_two() } else { 1 };
        let parts = (threads_per_tile / lanes).min(steps / lanes / 32).max(steps / lanes / LONGEST_SUM);
        Self { thread_tile, step, lanes, parts: parts.min(MAX_PARTIAL / (count * rows * columns)).max(1) }
    }

    /// Declares `accumulate(task, k)`, written out so that the sums stay in registers; `turn(task, k)`; and `sums()`.
    /// The function `left` reads the left factor.
    fn declare_sums(&self, kernel: &mut Kernel, left: &str) {
        let [rows, columns] = self.thread_tile;
        let (mut sums, mut body) = (String::new(), String::new());
        let takes_groups = self.step == GROUP;
        for x in 0..if takes_groups { 0 } else { columns / 4 } {
            body += &format!("  let r{x} = direct_right(task, {x}, k);\n");
        }
        for y in 0..rows {
            if y % 4 == 0 {
                body += &format!("  let l{0} = {left}(task, {0}, k);\n", y / 4);
            }
            for x in 0..columns / 4 {
                wgsl!(kernel, "var<private> s{y}_{x}: vec4f;");
                body += &format!("  s{y}_{x} += r{x} * l{}[{}];\n", y / 4, y % 4);
                sums += &format!("s{y}_{x}, ");
            }
        }
        let (given, turn) = if takes_groups { (", r0: mat4x4f", "accumulate_groups") } else { ("", "accumulate") };
        wgsl!(kernel, "fn accumulate(task: Task, k: u32{given}) {{\n{body}}}");
        wgsl!(kernel, "fn sums() -> array<vec4f, ROWS * COLUMNS / 4> {{ return array({sums}); }}");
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
    pub(super) fn product(
        &mut self,
        [left, right, bias]: [&View; 3],
        gather: Option<&Gather>,
        result: &View,
    ) -> Result<()> {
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

        let (adapter, sizes) = (self.adapter, Sizes { count, rows, columns, depth });
        let mut factors = [&left, &right].map(|view| Factor {
            interleaved: view.is_interleaved(),
            has_halves: view.dtype == DType::F16 && view.is_aligned_matrix(),
        });
        if let Some(gather) = gather {
            factors[1] = Factor { interleaved: gather.interleaved, has_halves: false };
        }
        let class = format_args!(
            "{} {}x{}x{}x{} {} {} {} {}",
            if gather.is_some() { "convolution" } else { "product" },
            rounded(count),
            rounded(rows),
            rounded(depth),
            rounded(columns),
            left.dtype,
            if factors[0].interleaved { "by columns" } else { "by rows" },
            right.dtype,
            if factors[1].interleaved { "by rows" } else { "by columns" },
        );
        let (is_direct, are_halves) = (Direct::suits(&adapter, &sizes), [left.dtype, right.dtype] == [DType::F16; 2]);
        let work = result.numel() as f64 * depth as f64 / 64.0;
        let is_thin = self.fusion.as_ref().is_some_and(|fusion| fusion.is_thin);
        let variant = self.choose(PRODUCTS, class, work, &|variant| match variant.form {
            Form::Direct => Some(if is_direct { 0.0 } else { UNSUITED }),
            _ if is_thin || (variant.needs_halves(&adapter) && !are_halves) => None,
            _ => Some(if is_direct { UNSUITED } else { variant.cost(&adapter, &sizes) }),
        });
        let direct = (variant.form == Form::Direct).then(|| Direct::new(&adapter, &sizes, &left, &right));
        let ([height, width], step, parts) = match &direct {
            Some(direct) => (direct.thread_tile, direct.step, if is_thin { 1 } else { direct.parts }),
            None => (variant.size, variant.step, variant.parts(&adapter, &sizes)),
        };
        let split_length = depth.div_ceil(parts).max(1).next_multiple_of(step);
        let parts = depth.div_ceil(split_length).max(1);
        let partial = if parts > 1 { self.scratch(&[parts, result.numel()], DType::F32) } else { result.clone() };
        let fusion = self.fusion.take_if(|_| parts == 1);

        let mut kernel = self.kernel();
        kernel.walk("place", &walk, 3).blocks("left", &left).read("bias", bias, Type::F32);
        match gather {
            Some(gather) => (gather.declare)(&mut kernel, direct.is_none()),
            None => _ = kernel.blocks("right", &right),
        }
        let bias_dim = bias.rank().saturating_sub(1);
        let bias_step = if bias.size(bias_dim) > 1 { bias.stride(bias_dim) } else { 0 };
        kernel.uint("bias_line", lines.strides[2] as usize).uint("bias_step", bias_step as usize);
        kernel.uint("rows", rows).uint("columns", columns).uint("depth", depth).uint("chunk", split_length);
        let (down, across) = (rows.div_ceil(height), columns.div_ceil(width));
        kernel.uint("down", down).uint("across", across).uint("matrices", count);
        kernel.constant("ROWS", height).constant("COLUMNS", width).constant("STEP", step);
        let span = gather.and_then(|gather| gather.span);
        kernel.uint("span", span.unwrap_or(columns)).flag("SPANS", span.is_some());
        kernel.flag("RAGGED_SPANS", span.is_some_and(|span| span % 4 != 0));
        kernel.fused_fours(fusion.as_ref(), &partial, span.unwrap_or(columns));
        let tasks = parts * count * down * across;
        if let Some(direct) = direct {
            let normalises = fusion.is_some_and(|fusion| fusion.norm.is_some());
            let (left, entry) =
                if normalises { ("normalised_left", "product_normalised") } else { ("direct_left", "product_direct") };
            direct.declare_sums(kernel.flag("RAGGED", depth % 4 != 0), left);
            kernel.ownership = is_thin.then_some([rows, columns, height, direct.lanes]);
            kernel.across("sum", "vec4f", "add_fours", direct.lanes).rows(tasks, direct.lanes, entry);
        } else {
            variant.launch(&mut kernel, factors, tasks);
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
