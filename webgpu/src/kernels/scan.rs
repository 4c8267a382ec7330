//! Running results. A long line is cut into chunks: one pass totals each, and a second carries the totals on.

use super::Lower;
use crate::kernel::{Kernel, wgsl};
use crate::rows::{MAX_LANES, span_of};
use crate::value::Type;
use crate::variants::{Family, UNSUITED, Variant, rounded};
use crate::{DispatchList, View};
use margay::dtype::DType;
use margay::error::Result;
use margay::layout::wrap_dim;
use margay::ops::Pointwise;
use margay::ops::scan::{Cumprod, Cumsum, Extreme, Logcumsumexp, Recurrence, RunningIndex};

/// A line of at most this many elements is one chunk.
const SHORT: usize = 256;
/// Short products of factors near 1 tend to round the same way, which shows in a line that is made of very many of them.
const LONGEST_SHARED_PRODUCT: usize = 8192;

/// How many neighbours each lane takes in a turn, where lanes share a chunk. With 0, one invocation has all of it.
#[derive(Clone, Copy)]
pub struct Run(usize);

impl Variant for Run {}

pub const SCANS: &Family<Run> =
    &[("scan/serial", Run(0)), ("scan/8", Run(8)), ("scan/4", Run(4)), ("scan/16", Run(16))];

/// `views` are the result, then the inputs. `declare` gives a pass its variant and its accessors of the inputs.
fn scan(
    list: &mut DispatchList,
    views: &[&View],
    dim: isize,
    of: Type,
    multiplies: bool,
    declare: &dyn Fn(&mut Kernel),
) -> Result<()> {
    let dim = wrap_dim(dim, views[0].rank())?;
    let length = views[0].size(dim);
    if views[0].numel() == 0 {
        return Ok(());
    }
    let (lines, input) = (views[0].numel() / length, views[1]);
    // Invocations that have a chunk each read neighbours only if many lines lie side by side.
    let is_shared = !list.adapter.software && length >= 32 && (input.stride(dim) == 1 || lines < 64);
    let is_shared = is_shared && !(multiplies && length > LONGEST_SHARED_PRODUCT);
    let class = format_args!("scan {}x{} {}", rounded(lines), rounded(length), input.dtype);
    let Run(each) = list.choose(SCANS, class, input.numel() as f64, &|&Run(each)| {
        Some(if (each > 0) == is_shared { 1.0 } else { UNSUITED })
    });
    let lanes = length.div_ceil(each.max(1)).next_power_of_two().clamp(4, MAX_LANES);
    let chunk = match each {
        0 => length.isqrt().max(SHORT),
        // Each lane of the second pass takes one chunk's total.
        _ => {
            length.div_ceil((2 * list.adapter.threads() / lanes / lines).clamp(1, lanes)).next_multiple_of(each * lanes)
        }
    };
    let chunks = length.div_ceil(chunk);
    let totals = list.scratch(&[if chunks > 1 { chunks * lines } else { 1 }, 4], DType::I32);
    for is_last in [false, true].into_iter().skip(usize::from(chunks == 1)) {
        let mut kernel = list.kernel();
        kernel.lines(views, dim);
        declare(&mut kernel);
        kernel.uint("lines", lines).uint("chunk", chunk).quads("totals", &totals, !is_last);
        if each == 0 {
            if is_last {
                kernel.write("y", views[0], of);
            }
            kernel.each(chunks * lines, if is_last { "scan_chunk" } else { "scan_total" });
            continue;
        }
        wgsl!(kernel, "alias Stored = {};", of.name());
        if is_last && of == Type::F32 {
            kernel.write_fours("y", views[0], views[0].runs_along(dim, 4) && length.is_multiple_of(4));
            let store = "put_y_four(at, p.step0, vec4f(v[0], v[1], v[2], v[3]), room);";
            wgsl!(kernel, "fn put_results(at: u32, v: array<Stored, 4>, room: u32) {{ {store} }}");
        } else if is_last {
            kernel.write("y", views[0], of);
        }
        kernel.constant("EACH", each).constant("SPAN", span_of(lanes)).flag("CONTINUES", chunks > 1);
        kernel.constant("VIEWS", views.len());
        kernel.rows(chunks * lines, lanes, if is_last { "scan_shared_chunk" } else { "scan_shared_total" });
    }
    Ok(())
}

impl DispatchList {
    pub(super) fn running(&mut self, op: Pointwise, input: &View, dim: isize, result: &View) -> Result<()> {
        let of = Type::of(result.dtype);
        scan(self, &[result, input], dim, of, op == Pointwise::Mul, &|kernel| {
            kernel.typed(of).variant("running").formula("combine", op, of).read("x", input, of);
            if matches!(of, Type::F32 | Type::I32) {
                wgsl!(kernel, "alias Passed = u32;\nfn to_pass(state: vec4u) -> u32 {{ return state.x; }}");
            }
        })
    }
}

macro_rules! running {
    ($($op:ident $combine:ident),*) => {$(
        impl Lower for $op {
            fn lower(&self, list: &mut DispatchList, inputs: &[View], results: &[View]) -> Result<()> {
                list.running(Pointwise::$combine, &inputs[0], self.dim, &results[0])
            }
        }
    )*};
}
running!(Cumsum Add, Cumprod Mul, Logcumsumexp Logaddexp);

impl Lower for RunningIndex {
    fn lower(&self, list: &mut DispatchList, inputs: &[View], results: &[View]) -> Result<()> {
        let of = Type::of(inputs[0].dtype);
        scan(list, &[&results[0], &inputs[0]], self.dim, Type::I32, false, &|kernel| {
            kernel.typed(of).variant("extreme").flag("LOWEST", self.extreme == Extreme::Min).read("x", &inputs[0], of);
        })
    }
}

impl Lower for Recurrence {
    fn lower(&self, list: &mut DispatchList, inputs: &[View], results: &[View]) -> Result<()> {
        scan(list, &[&results[0], &inputs[0], &inputs[1]], self.dim, Type::F32, true, &|kernel| {
            kernel.variant("recurrence").read("factors", &inputs[0], Type::F32).read("terms", &inputs[1], Type::F32);
        })
    }
}
