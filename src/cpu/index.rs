//! Gathers and scatters. Indices are checked before any input is written.

use std::fmt::Debug;
use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering};

use super::dense::{self, Input};
use super::parallel::{Job, no_rows};
use super::simd::slices::copy_elements;
use super::{Kernel, with_element};
use crate::dtype::{DType, Element};
use crate::error::{Error, Result, error};
use crate::layout::walk::{Axes, Axis};
use crate::layout::{Layout, numel, wrap_dim};
use crate::ops::index::{Combine, Gather, IndexAdd, IndexCopy, IndexSelect, Scatter, WrapIndex};
use crate::ops::quantized::PickBlocks;
use crate::tensor::Operand;

#[cold]
fn out_of_range(index: i64, dim: usize, shape: &dyn Debug) -> Error {
    error!(Index, "index {index} is out of range for dim {dim} of {shape:?}")
}

/// Indices into `dim` of `indexed`, all in range.
#[inline(never)]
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

/// Rows of an index tensor that are shorter than this are walked several at a time.
const LONG_ROW: usize = 32;

/// The rows of an index tensor, and where they point in the dense tensor that it indexes.
struct IndexRows {
    outer: Axes<1>,
    /// The short rows that make a plane. A long one is a plane by itself.
    plane: Axis<1>,
    row: Axis<1>,
    /// The indexed dim, with its size and stride.
    dim: usize,
    size: usize,
    step: usize,
    /// Into how many equal runs both tensors fall, such that each run of indices points into its own run of the other.
    runs: usize,
}

/// Walks a plane of the index tensor, and gives the place in the indexed one that an index of 0 would name.
struct Cursor {
    place: usize,
    left_in_row: usize,
    row: Axis<1>,
    /// From the end of a row to the start of the next.
    gap: isize,
}

impl Cursor {
    #[inline(always)]
    fn next(&mut self) -> usize {
        let place = self.place;
        (self.place, self.left_in_row) = (place + self.row.strides[0] as usize, self.left_in_row - 1);
        if self.left_in_row == 0 {
            (self.place, self.left_in_row) = (self.place.wrapping_add_signed(self.gap), self.row.size);
        }
        place
    }
}

impl IndexRows {
    fn new(index: &Operand, indexed: &Operand, dim: isize) -> Result<Self> {
        let dim = wrap_dim(dim, indexed.rank())?;
        let mut strides = Layout::contiguous(indexed.shape()).with_dim_last(indexed.rank().max(1) - 1).strides;
        let step = std::mem::take(&mut strides[dim]) as usize;
        let mut outer = Axes::broadcast(index.shape(), [(index.shape(), &strides[..])].into_iter()).merged();
        let row = outer.pop();
        let plane = if row.size < LONG_ROW { outer.pop() } else { Axis::SINGLE };
        let runs = (0..dim).take_while(|&at| index.size(at) == indexed.size(at)).map(|at| index.size(at)).product();
        Ok(Self { outer, plane, row, dim, size: indexed.size(dim), step, runs })
    }

    /// Cuts some positions in the index tensor at its planes' ends, and visits each piece.
    fn for_each(&self, positions: Range<usize>, visit: &mut dyn FnMut(Range<usize>, Cursor)) {
        let (plane, row, mut first) = (self.plane, self.row, positions.start);
        let (size, gap) = (plane.size * row.size, plane.strides[0] - row.size as isize * row.strides[0]);
        while first < positions.end {
            let (skipped, column) = (first % size, first % row.size);
            let start = (skipped / row.size) as isize * plane.strides[0] + column as isize * row.strides[0];
            let (place, end) =
                (self.outer.at([start], first / size)[0] as usize, positions.end.min(first - skipped + size));
            visit(first..end, Cursor { place, left_in_row: row.size - column, row, gap });
            first = end;
        }
    }
}

/// Stops at an index that is out of range, and tells whether there was none.
#[inline(never)]
fn gather_plane<T: Copy, I: Copy + Into<i64>>(
    to: &mut [T],
    indices: &[I],
    from: &[T],
    rows: &IndexRows,
    mut cursor: Cursor,
) -> bool {
    let (step, size, mut done) = (rows.step, rows.size, 0);
    if (rows.plane.size, rows.row.strides[0], step) == (1, 0, 1) {
        let from = &from[cursor.place..][..size];
        for (to, indices) in to.as_chunks_mut::<4>().0.iter_mut().zip(indices.as_chunks::<4>().0) {
            for (to, &index) in to.iter_mut().zip(indices) {
                let Some(&value) = usize::try_from(index.into()).ok().and_then(|index| from.get(index)) else {
                    return false;
                };
                *to = value;
            }
        }
        done = to.len() / 4 * 4;
    }
    for (to, &index) in to[done..].iter_mut().zip(&indices[done..]) {
        if index.into() as u64 >= size as u64 {
            return false;
        }
        *to = from[cursor.next() + index.into() as usize * step];
    }
    true
}

/// The result is new, so the indices can be checked as they are used.
fn gather<T: Element>((input, result): (Operand, Operand), index: &Operand, rows: &IndexRows) -> Result<()> {
    let (from, mut to, is_bad) = (dense::read::<T>(&input)?, dense::write::<T>(&result)?, AtomicBool::new(false));
    let is_narrow = index.dtype().compute() == DType::I32;
    let narrow = dense::read::<i32>(if is_narrow { index } else { &Operand::ABSENT })?;
    let wide = dense::read::<i64>(if is_narrow { &Operand::ABSENT } else { index })?;
    let (from, narrow, wide) = (&*from, &*narrow, &*wide);
    if from.is_empty() {
        return read_indices(index, &input, rows.dim).map(drop);
    }
    Job::new(0.8 * to.len() as f64).rows(&mut to, 1, &|first, to, _| {
        rows.for_each(first..first + to.len(), &mut |span, cursor| {
            let to = &mut to[span.start - first..span.end - first];
            let is_good = match is_narrow {
                true => gather_plane(to, &narrow[span], from, rows, cursor),
                false => gather_plane(to, &wide[span], from, rows, cursor),
            };
            if !is_good {
                is_bad.store(true, Ordering::Relaxed);
            }
        });
    });
    if is_bad.into_inner() { read_indices(index, &input, rows.dim).map(drop) } else { Ok(()) }
}

/// The rows of a scatter's index, and the indices themselves.
type Places<'a> = (&'a IndexRows, &'a [i64]);

#[inline(always)]
fn scatter_with<T: Element>(
    target: &Operand,
    source: &Operand,
    (rows, indices): Places,
    combine: impl Fn(T, T) -> T + Sync,
) -> Result<()> {
    let (source, mut target) = (dense::read::<T>(source)?, dense::update::<T>(target)?);
    let (source, each, length) = (&*source, indices.len() / rows.runs, target.len() / rows.runs);
    Job::new(1.5 * indices.len() as f64).rows(&mut target, length, &|first, target, _| {
        rows.for_each(first * each..(first + target.len() / length) * each, &mut |span, mut cursor| {
            let (target, step) = (&mut *target, rows.step);
            cursor.place -= first * length;
            for (&new, &index) in source[span.clone()].iter().zip(&indices[span]) {
                let old = &mut target[cursor.next() + index as usize * step];
                *old = combine(*old, new);
            }
        });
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
    if combine == Combine::Prod {
        return scatter_with(target, source, places, T::times);
    }
    // Which of the two wins is close to random, so a branch would often be mispredicted. A NaN always wins.
    let is_max = combine == Combine::Amax;
    scatter_with(target, source, places, |old: T, new| {
        let wins = ((new > old) & is_max) | ((new < old) & !is_max) | new.partial_cmp(&new).is_none();
        [old, new][usize::from(wins)]
    })
}

/// A dense tensor's slices along a dim: the elements in one slice of one block, and in one block.
fn slicing(shape: &[usize], dim: usize) -> (usize, usize) {
    (numel(shape.get(dim + 1..).unwrap_or_default()), numel(shape.get(dim..).unwrap_or_default()))
}

fn index_select<T: Element>((input, result): (Operand, Operand), indices: &[i64], dim: usize) -> Result<()> {
    let (slice, block) = slicing(input.shape(), dim);
    let (input, mut result) = (dense::read::<T>(&input)?, dense::write::<T>(&result)?);
    let (input, nanos) = (&*input, result.len() as f64 * (0.03 * size_of::<T>() as f64 + 1.0 / slice as f64));
    Job::new(nanos).rows(&mut result, slice, &|first, mut rest, _| {
        let mut indices_left = &indices[first % indices.len()..];
        for from in input[first / indices.len() * block..].chunks_exact(block) {
            let count = rest.len().min(indices_left.len() * slice);
            let Some(to) = rest.split_off_mut(..count).filter(|_| count > 0) else { break };
            if slice == 1 {
                to.iter_mut().zip(indices_left).for_each(|(to, &index)| *to = from[index as usize]);
            } else {
                for (to, &index) in to.chunks_exact_mut(slice).zip(indices_left) {
                    copy_elements(to, &from[index as usize * slice..]);
                }
            }
            indices_left = indices;
        }
    });
    Ok(())
}

/// Slices shorter than this cost less to combine than to skip.
const LONG_SLICE: usize = 16;

/// Combines each slice of `source` into the slice of `target` at its index. Each thread has some of the target's slices,
/// and skips the indices of the others.
#[inline(always)]
fn combine_slices<T: Element>(
    (target, source): (&Operand, &Operand),
    indices: &[i64],
    dim: usize,
    combine: impl Fn(T, T) -> T + Sync,
) -> Result<()> {
    let (slice, block) = slicing(target.shape(), dim);
    let (source, mut target) = (dense::read::<T>(source)?, dense::update::<T>(target)?);
    let (source, job) = (&*source, Job::new(0.15 * source.len() as f64));
    let unit = if slice < LONG_SLICE { block } else { slice };
    let length = (target.len() / unit).div_ceil(job.threads()) * unit;
    job.zip(
        [target.len().div_ceil(length), 1],
        ((&mut target, length), no_rows(), no_rows()),
        |parts, (mut rest, ..), _| {
            let (start, mut skipped) = (parts.start * length / block, parts.start * length % block);
            for from in source.chunks_exact(indices.len() * slice).skip(start) {
                let Some(to) = rest.split_off_mut(..rest.len().min(block - skipped)).filter(|to| !to.is_empty()) else {
                    break;
                };
                for (from, &index) in from.chunks_exact(slice).zip(indices) {
                    if let Some(to) = to.get_mut((index as usize * slice).wrapping_sub(skipped)..) {
                        to.iter_mut().zip(from).for_each(|(to, &from)| *to = combine(*to, from));
                    }
                }
                skipped = 0;
            }
        },
    );
    Ok(())
}

fn index_add<T: Arithmetic>(target: &Operand, source: &Operand, indices: &[i64], dim: usize) -> Result<()> {
    combine_slices((target, source), indices, dim, T::plus)
}

/// The one index of each row, if a gather's or a scatter's index was expanded along whole rows, as in graph networks.
fn index_of_rows(index: &Operand, indexed: &Operand, dim: isize) -> Option<Layout> {
    let repeats =
        |dim: usize| index.size(dim) == indexed.size(dim) && (index.strides()[dim] == 0 || index.size(dim) == 1);
    let is_by_rows =
        wrap_dim(dim, indexed.rank()).is_ok_and(|dim| dim == 0) && index.rank() > 1 && (1..index.rank()).all(repeats);
    is_by_rows.then(|| Layout {
        shape: index.shape()[..1].into(),
        strides: index.strides()[..1].into(),
        offset: index.offset(),
    })
}

/// A scatter of whole rows, if there is a kernel for it.
fn scatter_rows(inputs: [Operand; 3], combine: Combine) -> Option<Result<()>> {
    let extremum = |is_max: bool| {
        let (operands, indices) = ((&inputs[0], &inputs[2]), read_indices(&inputs[1], &inputs[0], 0)?);
        let keep = |wins: bool, old: f32, new: f32| if wins | new.is_nan() { new } else { old };
        match is_max {
            true => combine_slices(operands, &indices, 0, |old, new| keep(new > old, old, new)),
            false => combine_slices(operands, &indices, 0, |old, new| keep(new < old, old, new)),
        }
    };
    match combine {
        Combine::Replace => Some(IndexCopy { dim: 0 }.run(&inputs, &[])),
        Combine::Sum => Some(IndexAdd { dim: 0 }.run(&inputs, &[])),
        Combine::Amax | Combine::Amin if inputs[0].dtype().compute() == DType::F32 => {
            Some(extremum(combine == Combine::Amax))
        }
        _ => None,
    }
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
        if let Some(rows) = index_of_rows(&inputs[1], &inputs[0], self.dim) {
            return IndexSelect { dim: 0 }.run(&[inputs[0], inputs[1].with_layout(&rows)?], results);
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
        if let Some(each) = index_of_rows(index, target, self.dim)
            && let Some(outcome) = scatter_rows([*target, index.with_layout(&each)?, source], self.combine)
        {
            return outcome;
        }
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

impl Kernel for PickBlocks {
    fn run(&self, inputs: &[Operand], results: &[Operand]) -> Result<()> {
        IndexSelect { dim: self.dim }.run(inputs, results)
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
