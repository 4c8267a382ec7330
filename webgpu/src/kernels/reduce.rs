//! Reductions. A long one with few outputs is split into parts, which a second pass reduces.

use super::Lower;
use crate::kernel::{Walk, axes, wgsl};
use crate::rows::{MAX_LANES, lanes_for};
use crate::value::Type;
use crate::variants::{Family, UNSUITED, Variant, rounded};
use crate::{DispatchList, Location, View};
use margay::dtype::DType;
use margay::error::Result;
use margay::layout::{Shape, dim_mask, numel, wrap_dim};
use margay::ops::Pointwise;
use margay::ops::reduce::{Amax, Amin, Argmax, Argmin, Mean, Prod, Sum};

#[derive(Clone, Copy)]
pub struct Reduction {
    /// Whether an invocation loads four floats at a time.
    takes_fours: bool,
    /// How many times [`crate::Adapter::threads`] it launches on hardware, where loads are hidden behind one another.
    crowd: usize,
}

impl Variant for Reduction {}

pub const REDUCTIONS: &Family<Reduction> = &[
    ("reduce/fours", Reduction { takes_fours: true, crowd: 8 }),
    ("reduce/fours-few", Reduction { takes_fours: true, crowd: 1 }),
    ("reduce/singles", Reduction { takes_fours: false, crowd: 8 }),
    ("reduce/singles-few", Reduction { takes_fours: false, crowd: 1 }),
];

/// The most elements that an invocation combines in a row, for accuracy.
const LONGEST_RUN: usize = 512;

/// The walk in steps of four, if each of those is an aligned vector of `input` wherever `other` has moved it. With
/// `may_overrun`, the last may run past the walk's end.
fn in_fours(input: &View, walk: &Walk, other: &Walk, may_overrun: bool) -> Option<Walk> {
    let mut walk = walk.clone();
    let mut last = walk.pop();
    let starts = walk.0.iter().chain(&other.0).fold(input.layout.offset, |bits, axis| bits | axis.strides[0] as usize);
    let is_whole = last.size.is_multiple_of(4) || (may_overrun && walk.0.is_empty());
    let has_vectors = input.has_vectors() && !matches!(input.location, Location::Immediate(_));
    (has_vectors && last.strides[0] == 1 && starts.is_multiple_of(4) && is_whole).then(|| {
        (last.size, last.strides[0]) = (last.size.div_ceil(4), 4);
        walk.0.push(last);
        walk
    })
}

impl DispatchList {
    /// Reduces the dims in `mask` with `op`, into a row-major result, and then divides by `divisor` if there is one.
    pub(crate) fn reduce(&mut self, op: Pointwise, input: &View, mask: u64, result: &View, divisor: Option<usize>) {
        let part = |reduced: u64| -> Shape {
            input
                .shape()
                .iter()
                .zip(0..)
                .map(|(&size, dim)| if (mask >> dim) & 1 == reduced { size } else { 1 })
                .collect()
        };
        let (kept, reduced) = (part(0), part(1));
        let (outputs, length, of) = (numel(&kept), numel(&reduced), Type::of(result.dtype));
        if outputs == 0 {
            return;
        }
        let (mut outer, mut inner) = (axes(&kept, &[input]).merged(), axes(&reduced, &[input]).sorted().merged());
        let (adapter, is_adjacent) = (self.adapter, inner.0.last().is_some_and(|axis| axis.strides[0].abs() == 1));
        // A vector has four terms of one output, or one term of four outputs.
        let fours =
            if is_adjacent { in_fours(input, &inner, &outer, true) } else { in_fours(input, &outer, &inner, false) };
        let (fours, way) = (fours.filter(|_| of == Type::F32), if is_adjacent { "along" } else { "across" });
        let class = format_args!("reduce {}x{} {} {way} memory", rounded(outputs), rounded(length), input.dtype);
        let variant = self.choose(REDUCTIONS, class, input.numel() as f64, &|variant| match *variant {
            Reduction { takes_fours: true, .. } if fours.is_none() => None,
            Reduction { crowd: 2.., .. } if adapter.software => Some(UNSUITED),
            Reduction { takes_fours, crowd } => Some(f64::from(4 - 2 * u8::from(takes_fours) - u8::from(crowd > 1))),
        });
        if let Some(fours) = fours.filter(|_| variant.takes_fours) {
            *(if is_adjacent { &mut inner } else { &mut outer }) = fours;
        }
        let (lines, steps, wanted) = (outer.count(), inner.count(), adapter.threads() * variant.crowd);
        let lanes = match (adapter.software, is_adjacent) {
            (true, _) => 1,
            (_, true) => (wanted / lines).max(32).min(steps / 4),
            // These lanes read far apart, so a workgroup has several outputs, which are neighbours.
            _ => (wanted / lines).min(steps / 8).min((MAX_LANES / lines).max(8)),
        };
        let lanes = lanes.clamp(1, MAX_LANES).next_power_of_two();
        let (each, least_each) = (steps / lanes, if adapter.software { 256 } else { 16 });
        let parts = (wanted / lanes / lines).min(each / least_each).max(each / LONGEST_RUN).max(1);
        let chunk = steps.div_ceil(parts).max(1);
        let parts = steps.div_ceil(chunk).max(1);
        let partial = if parts > 1 { self.scratch(&[parts, outputs], of.dtype()) } else { result.clone() };

        let mut kernel = self.kernel();
        kernel.typed(of).formula("combine", op, of).walk("kept", &outer, 1).walk("reduced", &inner, 1);
        kernel.uint("outputs", lines).uint("length", steps).uint("terms", length).uint("chunk", chunk);
        kernel.flag("PICKS", !matches!(op, Pointwise::Add | Pointwise::Mul));
        kernel.constant("IDENTITY", usize::from(op == Pointwise::Mul));
        kernel.flag("DIVIDES", parts == 1 && divisor.is_some()).uint("divisor", divisor.unwrap_or(1));
        let entry = if !variant.takes_fours {
            kernel.read("x", input, of).write("y", &partial, of).across("part", "T", "combine", lanes);
            "reduce_part"
        } else if is_adjacent {
            kernel.read_fours("x", input, true).write("y", &partial, of).across("part", "T", "combine", lanes);
            "reduce_along"
        } else {
            kernel.read_fours("x", input, true).fours(&partial, 4).across("part", "vec4f", "combine_fours", lanes);
            "reduce_across"
        };
        kernel.rows(lines * parts, lanes, entry);
        if parts > 1 {
            self.reduce(op, &partial, 1, result, divisor);
        }
    }
}

macro_rules! reductions {
    ($($op:ident $combine:ident $averages:literal),*) => {$(
        impl Lower for $op {
            fn lower(&self, list: &mut DispatchList, inputs: &[View], results: &[View]) -> Result<()> {
                let divisor = $averages.then(|| inputs[0].numel() / results[0].numel().max(1));
                list.reduce(Pointwise::$combine, &inputs[0], dim_mask(&self.dims, inputs[0].rank())?, &results[0], divisor);
                Ok(())
            }
        }
    )*};
}
reductions!(Sum Add false, Mean Add true, Prod Mul false, Amax Maximum false, Amin Minimum false);

fn find_extreme(list: &mut DispatchList, input: &View, dim: isize, lowest: bool, result: &View) -> Result<()> {
    let (dim, of) = (wrap_dim(dim, input.rank())?, Type::of(input.dtype));
    let (adapter, count, length) = (list.adapter, result.numel(), input.size(dim));
    let lanes = lanes_for(&adapter, count, length, input.stride(dim) == 1);
    // A second pass costs as much as a lane's walk over some dozens of elements.
    let is_long = !adapter.software && length / lanes >= 64;
    let parts = if is_long { (4 * adapter.threads() / lanes / count.max(1)).min(length / lanes / 8).max(1) } else { 1 };
    let found = (parts > 1).then(|| list.scratch(&[count * parts, 4], DType::I32));
    let mut kernel = list.kernel();
    kernel.lines(&[input], dim);
    kernel.typed(of).flag("LOWEST", lowest).read("x", input, of).uint("outputs", count).uint("parts", parts);
    match &found {
        Some(found) => kernel.quads("found", found, true),
        None => wgsl!(kernel.write("y", result, Type::I32), "fn put_found(i: u32, v: vec4u) {{ put_y(i, i32(v.z)); }}"),
    };
    kernel.across("extreme", "vec3u", "first_extreme", lanes).rows(count * parts, lanes, "find_extreme");
    if let Some(found) = &found {
        let (lanes, mut kernel) = (lanes_for(&adapter, count, parts, false), list.kernel());
        kernel.uint("outputs", count).uint("parts", parts).quads("found", found, false).write("y", result, Type::I32);
        kernel.across("extreme", "vec3u", "first_extreme", lanes).rows(count, lanes, "join_extremes");
    }
    Ok(())
}

impl Lower for Argmax {
    fn lower(&self, list: &mut DispatchList, inputs: &[View], results: &[View]) -> Result<()> {
        find_extreme(list, &inputs[0], self.dim, false, &results[0])
    }
}

impl Lower for Argmin {
    fn lower(&self, list: &mut DispatchList, inputs: &[View], results: &[View]) -> Result<()> {
        find_extreme(list, &inputs[0], self.dim, true, &results[0])
    }
}
