//! Gathers and scatters. Indices are checked before any input is written.

use std::fmt::Debug;
use std::ops::Range;

use super::dense::{self, Input};
use super::{Kernel, with_element};
use crate::dtype::{DType, Element};
use crate::error::{Error, Result, error};
use crate::layout::walk::{Axes, Axis};
use crate::layout::{Layout, numel, wrap_dim};
use crate::ops::index::{Combine, Gather, IndexAdd, IndexCopy, IndexSelect, Scatter, WrapIndex};
use crate::tensor::Operand;

#[cold]
fn out_of_range(index: i64, dim: usize, shape: &dyn Debug) -> Error {
    error!(Index, "index {index} is out of range for dim {dim} of {shape:?}")
}

/// Indices into `dim` of `indexed`, all in range.
fn read_indices<'a>(index: &Operand<'a>, indexed: &Operand, dim: usize) -> Result<Input<'a, i64>> {
    let (indices, last) = (dense::read::<i64>(index)?, indexed.size(dim) as i64 - 1);
    // Negative for an index out of range. Combining these has no branch, so it makes a vector loop.
    let sign = |index: i64| index | last.wrapping_sub(index);
    if indices.iter().fold(0, |signs, &index| signs | sign(index)) >= 0 {
        return Ok(indices);
    }
    let first = indices.iter().copied().find(|&index| sign(index) < 0).unwrap_or_default();
    Err(out_of_range(first, dim, &indexed.shape()))
}

/// Calls a function that only moves elements, with an unsigned type of their width. It gets the operands as that type.
macro_rules! with_bits {
    ($function:ident($first:expr, $second:expr $(, $argument:expr)*)) => {{
        let cast = |dtype| ($first.reinterpreted(dtype), $second.reinterpreted(dtype));
        match $first.dtype().bits() {
            8 => $function::<u8>(cast(DType::U8) $(, $argument)*),
            16 => $function::<u16>(cast(DType::U16) $(, $argument)*),
            32 => $function::<u32>(cast(DType::U32) $(, $argument)*),
            64 => $function::<u64>(cast(DType::U64) $(, $argument)*),
            // Packed elements are unpacked as unsigned integers.
            1 => $function::<u8>(cast(DType::U1) $(, $argument)*),
            2 => $function::<u8>(cast(DType::U2) $(, $argument)*),
            _ => $function::<u8>(cast(DType::U4) $(, $argument)*),
        }
    }};
}

/// The rows of an index tensor, and where they point in the dense tensor that it indexes.
struct IndexRows {
    outer: Axes<1>,
    row: Axis<1>,
    /// The indexed dim, with its size and stride.
    dim: usize,
    size: usize,
    step: usize,
}

impl IndexRows {
    fn new(index: &Operand, indexed: &Operand, dim: isize) -> Result<Self> {
        let dim = wrap_dim(dim, indexed.rank())?;
        let mut strides = Layout::contiguous(indexed.shape()).with_dim_last(indexed.rank().max(1) - 1).strides;
        let step = std::mem::take(&mut strides[dim]) as usize;
        let mut outer = Axes::broadcast(index.shape(), [(index.shape(), &strides[..])].into_iter()).merged();
        Ok(Self { row: outer.pop(), outer, dim, size: indexed.size(dim), step })
    }

    /// Calls `visit` with each row's positions in the index tensor, and where it starts in the indexed one.
    fn for_each(&self, visit: &mut dyn FnMut(Range<usize>, usize)) {
        let mut first = 0;
        self.outer.for_each([0], &mut |[start]| {
            visit(first..first + self.row.size, start as usize);
            first += self.row.size;
        });
    }
}

/// Stops at the first index that is out of range, and gives it.
#[inline(never)]
fn gather_row<T: Copy, I: Copy + Into<i64>>(to: &mut [T], indices: &[I], from: &[T], rows: &IndexRows) -> Option<i64> {
    let (stride, step, size) = (rows.row.strides[0] as usize, rows.step, rows.size as u64);
    let pairs = to.iter_mut().zip(indices.iter().map(|&index| index.into()));
    if (stride, step) == (0, 1) {
        let from = &from[..rows.size];
        for (to, index) in pairs {
            let Some(&value) = usize::try_from(index).ok().and_then(|index| from.get(index)) else {
                return Some(index);
            };
            *to = value;
        }
        return None;
    }
    for (at, (to, index)) in pairs.enumerate() {
        if index as u64 >= size {
            return Some(index);
        }
        *to = from[at * stride + index as usize * step];
    }
    None
}

/// The result is new, so the indices can be checked as they are used.
fn gather<T: Element>((input, result): (Operand, Operand), index: &Operand, rows: &IndexRows) -> Result<()> {
    let (from, mut to, mut bad) = (dense::read::<T>(&input)?, dense::write::<T>(&result)?, None);
    let is_narrow = index.dtype().compute() == DType::I32;
    let narrow = dense::read::<i32>(if is_narrow { index } else { &Operand::ABSENT })?;
    let wide = dense::read::<i64>(if is_narrow { &Operand::ABSENT } else { index })?;
    rows.for_each(&mut |span, start| {
        let (to, from) = (&mut to[span.clone()], from.get(start..).unwrap_or_default());
        bad = bad.or_else(|| {
            if is_narrow { gather_row(to, &narrow[span], from, rows) } else { gather_row(to, &wide[span], from, rows) }
        });
    });
    bad.map_or(Ok(()), |index| Err(out_of_range(index, rows.dim, &input.shape())))
}

/// The rows of a scatter's index, and the indices themselves.
type Places<'a> = (&'a IndexRows, &'a [i64]);

#[inline(always)]
fn scatter_with<T: Element>(
    target: &Operand,
    source: &Operand,
    (rows, indices): Places,
    combine: impl Fn(T, T) -> T,
) -> Result<()> {
    let (source, mut target) = (dense::read::<T>(source)?, dense::update::<T>(target)?);
    rows.for_each(&mut |span, start| {
        let (target, stride, step) = (&mut target[start..], rows.row.strides[0] as usize, rows.step);
        for (at, (&new, &index)) in source[span.clone()].iter().zip(&indices[span]).enumerate() {
            let old = &mut target[at * stride + index as usize * step];
            *old = combine(*old, new);
        }
    });
    Ok(())
}

fn scatter_replacing<T: Element>((target, source): (Operand, Operand), places: Places) -> Result<()> {
    scatter_with::<T>(&target, &source, places, |_, new| new)
}

/// Addition and multiplication in every compute type. Integers wrap.
pub trait Arithmetic: Element {
    fn plus(self, other: Self) -> Self;
    fn times(self, other: Self) -> Self;
}

macro_rules! arithmetic {
    ($($type:ty: $plus:path, $times:path;)*) => {$(
        impl Arithmetic for $type {
            fn plus(self, other: Self) -> Self {
                $plus(self, other)
            }

            fn times(self, other: Self) -> Self {
                $times(self, other)
            }
        }
    )*};
}

arithmetic! {
    f32: std::ops::Add::add, std::ops::Mul::mul;
    f64: std::ops::Add::add, std::ops::Mul::mul;
    i32: i32::wrapping_add, i32::wrapping_mul;
    i64: i64::wrapping_add, i64::wrapping_mul;
    u64: u64::wrapping_add, u64::wrapping_mul;
}

fn scatter_combining<T: Arithmetic>(
    target: &Operand,
    source: &Operand,
    places: Places,
    combine: Combine,
) -> Result<()> {
    if combine == Combine::Sum {
        return scatter_with(target, source, places, T::plus);
    }
    scatter_with(target, source, places, |old: T, new| match combine {
        Combine::Prod => old.times(new),
        Combine::Amax if new > old => new,
        Combine::Amin if new < old => new,
        _ if new.partial_cmp(&new).is_none() => new,
        _ => old,
    })
}

/// A dense tensor's slices along a dim: the elements in one slice of one block, and in one block.
fn slicing(shape: &[usize], dim: usize) -> (usize, usize) {
    (numel(shape.get(dim + 1..).unwrap_or_default()), numel(shape.get(dim..).unwrap_or_default()))
}

fn index_select<T: Element>((input, result): (Operand, Operand), indices: &[i64], dim: usize) -> Result<()> {
    let (slice, block) = slicing(input.shape(), dim);
    let (input, mut result) = (dense::read::<T>(&input)?, dense::write::<T>(&result)?);
    for (to, from) in result.chunks_exact_mut(indices.len() * slice).zip(input.chunks_exact(block)) {
        if slice == 1 {
            to.iter_mut().zip(indices).for_each(|(to, &index)| *to = from[index as usize]);
        } else {
            for (to, &index) in to.chunks_exact_mut(slice).zip(indices) {
                to.copy_from_slice(&from[index as usize * slice..][..slice]);
            }
        }
    }
    Ok(())
}

fn index_add<T: Arithmetic>(target: &Operand, source: &Operand, indices: &[i64], dim: usize) -> Result<()> {
    let (slice, block) = slicing(target.shape(), dim);
    let (source, mut target) = (dense::read::<T>(source)?, dense::update::<T>(target)?);
    for (to, from) in target.chunks_exact_mut(block).zip(source.chunks_exact(indices.len() * slice)) {
        for (from, &index) in from.chunks_exact(slice).zip(indices) {
            to[index as usize * slice..].iter_mut().zip(from).for_each(|(to, &from)| *to = to.plus(from));
        }
    }
    Ok(())
}

fn index_copy<T: Element>((target, source): (Operand, Operand), indices: &[i64], dim: usize) -> Result<()> {
    let (slice, block) = slicing(target.shape(), dim);
    let (source, mut target) = (dense::read::<T>(&source)?, dense::update::<T>(&target)?);
    for (to, from) in target.chunks_exact_mut(block).zip(source.chunks_exact(indices.len() * slice)) {
        if slice == 1 {
            from.iter().zip(indices).for_each(|(&from, &index)| to[index as usize] = from);
        } else {
            for (from, &index) in from.chunks_exact(slice).zip(indices) {
                to[index as usize * slice..][..slice].copy_from_slice(from);
            }
        }
    }
    Ok(())
}

impl Kernel for Gather {
    fn run(&self, inputs: &[Operand], results: &[Operand]) -> Result<()> {
        if inputs[1].numel() == 0 {
            return Ok(());
        }
        with_bits!(gather(inputs[0], results[0], &inputs[1], &IndexRows::new(&inputs[1], &inputs[0], self.dim)?))
    }
}

impl Kernel for Scatter {
    fn run(&self, inputs: &[Operand], _: &[Operand]) -> Result<()> {
        let (target, index) = (&inputs[0], &inputs[1]);
        if index.numel() == 0 {
            return Ok(());
        }
        // The source may be larger than the index.
        let mut used = inputs[2].layout();
        used.shape.iter_mut().enumerate().for_each(|(dim, size)| *size = index.size(dim));
        let (source, rows) = (inputs[2].with_layout(&used)?, IndexRows::new(index, target, self.dim)?);
        let places = (&rows, &*read_indices(index, target, rows.dim)?);
        match self.combine {
            Combine::Replace => with_bits!(scatter_replacing(target, source, places)),
            combine => with_element!(target.dtype(), scatter_combining(target, &source, places, combine)),
        }
    }
}

impl Kernel for IndexSelect {
    fn run(&self, inputs: &[Operand], results: &[Operand]) -> Result<()> {
        let dim = wrap_dim(self.dim, inputs[0].rank())?;
        let indices = read_indices(&inputs[1], &inputs[0], dim)?;
        if results[0].numel() == 0 {
            Ok(())
        } else if inputs[0].dtype().is_quantized() {
            super::quantized::index_select(&inputs[0], &results[0], &indices, dim)
        } else {
            with_bits!(index_select(inputs[0], results[0], &indices, dim))
        }
    }
}

impl Kernel for IndexAdd {
    fn run(&self, inputs: &[Operand], _: &[Operand]) -> Result<()> {
        let (target, source, dim) = (&inputs[0], &inputs[2], wrap_dim(self.dim, inputs[0].rank())?);
        let indices = read_indices(&inputs[1], target, dim)?;
        if source.numel() == 0 {
            Ok(())
        } else {
            with_element!(target.dtype(), index_add(target, source, &indices, dim))
        }
    }
}

impl Kernel for IndexCopy {
    fn run(&self, inputs: &[Operand], _: &[Operand]) -> Result<()> {
        let dim = wrap_dim(self.dim, inputs[0].rank())?;
        let indices = read_indices(&inputs[1], &inputs[0], dim)?;
        if inputs[2].numel() == 0 { Ok(()) } else { with_bits!(index_copy(inputs[0], inputs[2], &indices, dim)) }
    }
}

impl Kernel for WrapIndex {
    fn run(&self, inputs: &[Operand], results: &[Operand]) -> Result<()> {
        let dim = wrap_dim(self.dim, self.shape.len())?;
        let size = self.shape.get(dim).map_or(1, |&size| size as i64);
        let lowest = if inputs[0].dtype() == DType::U64 { 0 } else { -size };
        for (wrapped, &index) in dense::write::<i64>(&results[0])?.iter_mut().zip(dense::read(&inputs[0])?.iter()) {
            if !(lowest..size).contains(&index) {
                return Err(out_of_range(index, dim, &self.shape));
            }
            *wrapped = if index < 0 { index + size } else { index };
        }
        Ok(())
    }
}
