//! Running results. A long line is cut into about √n chunks: one pass totals each, and a second carries the totals on.

use super::Lower;
use crate::kernel::Kernel;
use crate::value::Type;
use crate::{DispatchList, View};
use margay::dtype::DType;
use margay::error::Result;
use margay::layout::wrap_dim;
use margay::ops::Pointwise;
use margay::ops::scan::{Cumprod, Cumsum, Extreme, Logcumsumexp, Recurrence, RunningIndex};

/// A line of at most this many elements is one chunk.
const SHORT: usize = 256;

/// `views` are the result, then the inputs. `declare` gives a pass its variant and its accessors of the inputs.
fn scan(list: &mut DispatchList, views: &[&View], dim: isize, of: Type, declare: &dyn Fn(&mut Kernel)) -> Result<()> {
    let dim = wrap_dim(dim, views[0].rank())?;
    let length = views[0].size(dim);
    if views[0].numel() == 0 {
        return Ok(());
    }
    let chunk = length.isqrt().max(SHORT);
    let (chunks, lines) = (length.div_ceil(chunk), views[0].numel() / length);
    let totals = list.scratch(&[if chunks > 1 { chunks * lines } else { 1 }, 4], DType::I32);
    for is_last in [false, true].into_iter().skip(usize::from(chunks == 1)) {
        let mut kernel = list.kernel();
        kernel.lines(views, dim);
        declare(&mut kernel);
        kernel.uint("lines", lines).uint("chunk", chunk).quads("totals", &totals, !is_last);
        if is_last {
            kernel.write("y", views[0], of);
        }
        kernel.each(chunks * lines, if is_last { "scan_chunk" } else { "scan_total" });
    }
    Ok(())
}

impl DispatchList {
    pub(super) fn running(&mut self, op: Pointwise, input: &View, dim: isize, result: &View) -> Result<()> {
        let of = Type::of(result.dtype);
        scan(self, &[result, input], dim, of, &|kernel| {
            kernel.typed(of).variant("running").formula("combine", op, of).read("x", input, of);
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
        scan(list, &[&results[0], &inputs[0]], self.dim, Type::I32, &|kernel| {
            kernel.typed(of).variant("extreme").flag("LOWEST", self.extreme == Extreme::Min).read("x", &inputs[0], of);
        })
    }
}

impl Lower for Recurrence {
    fn lower(&self, list: &mut DispatchList, inputs: &[View], results: &[View]) -> Result<()> {
        scan(list, &[&results[0], &inputs[0], &inputs[1]], self.dim, Type::F32, &|kernel| {
            kernel.variant("recurrence").read("factors", &inputs[0], Type::F32).read("terms", &inputs[1], Type::F32);
        })
    }
}
