//! Gathers and scatters. Indices are checked before anything is written.

use super::dense::{self, Input};
use super::{Kernel, with_element};
use crate::dtype::{DType, Element};
use crate::error::{Result, error};
use crate::layout::walk::{Axes, Axis};
use crate::layout::{Layout, numel, wrap_dim};
use crate::ops::index::{Combine, Gather, IndexAdd, IndexCopy, IndexSelect, Scatter, WrapIndex};
use crate::tensor::Operand;

/// Indices into `dim` of `indexed`, all in range.
fn read_indices<'a>(index: &Operand<'a>, indexed: &Operand, dim: usize) -> Result<Input<'a, i64>> {
    let (indices, size) = (dense::read::<i64>(index)?, indexed.size(dim) as u64);
    match indices.iter().find(|&&index| index as u64 >= size) {
        Some(index) => Err(error!(Index, "index {index} is out of range for dim {dim} of {:?}", indexed.shape())),
        None => Ok(indices),
    }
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

/// The rows of an index tensor, each with where it starts in the dense tensor that it indexes.
struct IndexRows<'a> {
    indices: Input<'a, i64>,
    outer: Axes<1>,
    row: Axis<1>,
    /// The indexed dim's stride.
    step: usize,
}

impl<'a> IndexRows<'a> {
    fn new(index: &Operand<'a>, indexed: &Operand, dim: isize) -> Result<Self> {
        let dim = wrap_dim(dim, indexed.rank())?;
        let mut strides = Layout::contiguous(indexed.shape()).with_dim_last(indexed.rank().max(1) - 1).strides;
        let step = std::mem::take(&mut strides[dim]) as usize;
        let mut outer = Axes::broadcast(index.shape(), [(index.shape(), &strides[..])].into_iter()).merged();
        Ok(Self { indices: read_indices(index, indexed, dim)?, row: outer.pop(), outer, step })
    }

    /// Calls `visit` with each index's position, and that of the element it names.
    #[inline(always)]
    fn for_each(&self, mut visit: impl FnMut(usize, usize)) {
        let (mut first, stride) = (0, self.row.strides[0] as usize);
        self.outer.for_each([0], &mut |[start]| {
            for (at, &index) in self.indices[first..][..self.row.size].iter().enumerate() {
                visit(first + at, start as usize + at * stride + index as usize * self.step);
            }
            first += self.row.size;
        });
    }
}

fn gather<T: Element>((input, result): (Operand, Operand), rows: &IndexRows) -> Result<()> {
    let (input, mut result) = (dense::read::<T>(&input)?, dense::write::<T>(&result)?);
    let (input, result) = (&*input, &mut *result);
    rows.for_each(|at, from| result[at] = input[from]);
    Ok(())
}

#[inline(always)]
fn scatter_with<T: Element>(
    target: &Operand,
    source: &Operand,
    rows: &IndexRows,
    combine: impl Fn(T, T) -> T,
) -> Result<()> {
    let (source, mut target) = (dense::read::<T>(source)?, dense::update::<T>(target)?);
    let (source, target) = (&*source, &mut *target);
    rows.for_each(|at, to| target[to] = combine(target[to], source[at]));
    Ok(())
}

fn scatter_replacing<T: Element>((target, source): (Operand, Operand), rows: &IndexRows) -> Result<()> {
    scatter_with::<T>(&target, &source, rows, |_, new| new)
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
    rows: &IndexRows,
    combine: Combine,
) -> Result<()> {
    if combine == Combine::Sum {
        return scatter_with(target, source, rows, T::plus);
    }
    scatter_with(target, source, rows, |old: T, new| match combine {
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
        with_bits!(gather(inputs[0], results[0], &IndexRows::new(&inputs[1], &inputs[0], self.dim)?))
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
        match self.combine {
            Combine::Replace => with_bits!(scatter_replacing(target, source, &rows)),
            combine => with_element!(target.dtype(), scatter_combining(target, &source, &rows, combine)),
        }
    }
}

impl Kernel for IndexSelect {
    fn run(&self, inputs: &[Operand], results: &[Operand]) -> Result<()> {
        let dim = wrap_dim(self.dim, inputs[0].rank())?;
        let indices = read_indices(&inputs[1], &inputs[0], dim)?;
        if results[0].numel() == 0 { Ok(()) } else { with_bits!(index_select(inputs[0], results[0], &indices, dim)) }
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
                return Err(error!(Index, "index {index} is out of range for dim {dim} of {:?}", self.shape));
            }
            *wrapped = if index < 0 { index + size } else { index };
        }
        Ok(())
    }
}
