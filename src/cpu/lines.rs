//! Kernels that work on each row of a matrix, written once for rows of any length.
//!
//! A kernel sees a line at a time. A long row is a line, with vectors along it. Short rows would leave vectors half
//! empty, and spend their time on sums across lanes; so they are woven into lines that have a row in each lane.

use std::array::from_fn;

use super::parallel::Scratch;
use super::simd::{Float, Vector, slices};

/// The longest row that is woven.
const SHORT: usize = 64;
/// The elements that are woven at a time, and those that `slices::weave` needs to spare after them.
const BATCH: usize = 1024;
const SPARE: usize = 16;

/// How many rows of `length` make a line.
pub fn rows_a_line<V: Vector>(length: usize) -> usize {
    if length <= SHORT { V::LANES } else { 1 }
}

/// The bytes of scratch space that [`run`] needs.
pub fn room<V: Vector>(length: usize) -> usize {
    if length <= SHORT { 4 * (BATCH + SPARE) * size_of::<V::Lane>() } else { 0 }
}

/// A line's place, and its arithmetic. What it gives or takes for each row is a vector with that row's value in the
/// row's lanes.
#[derive(Clone, Copy)]
pub struct Line<V, const WOVEN: bool> {
    /// The first row.
    pub row: usize,
    length: usize,
    /// One over the length.
    pub share: V,
}

impl<V: Vector, const WOVEN: bool> Line<V, WOVEN> {
    /// As [`slices::update`].
    #[inline(always)]
    pub fn update<const N: usize>(self, target: &mut [V::Lane], inputs: [&[V::Lane]; N], new: impl Fn(V, [V; N]) -> V) {
        if WOVEN { slices::update_whole(target, inputs, new) } else { slices::update(target, inputs, new) }
    }

    #[inline(always)]
    pub fn sum(self, values: &[V::Lane]) -> V {
        if WOVEN { self.sum_woven([values], |[x]| x) } else { V::from(slices::total::<V>(values)) }
    }

    #[inline(always)]
    pub fn dot(self, a: &[V::Lane], b: &[V::Lane]) -> V {
        if WOVEN { self.sum_woven([a, b], |[a, b]| a * b) } else { V::from(slices::dot::<V>(a, b)) }
    }

    #[inline(always)]
    pub fn mean<const N: usize>(self, inputs: [&[V::Lane]; N], term: impl Fn([V; N]) -> V) -> V {
        match WOVEN {
            true => self.sum_woven(inputs, term) * self.share,
            false => V::from(slices::sum(inputs, term) / self.length as f64),
        }
    }

    #[inline(always)]
    fn sum_woven<const N: usize>(self, inputs: [&[V::Lane]; N], term: impl Fn([V; N]) -> V) -> V {
        slices::fold_whole(inputs, V::from(0.0), term, |a, b| a + b)
    }

    /// The largest of `term`, as `larger` picks it.
    #[inline(always)]
    pub fn top(self, values: &[V::Lane], term: impl Fn([V; 1]) -> V, larger: impl Fn(V, V) -> V) -> V {
        let least = V::from(f64::NEG_INFINITY);
        if WOVEN {
            return slices::fold_whole([values], least, term, larger);
        }
        V::splat(V::folds([slices::fold([values], least, term, &larger); 4], larger)[0])
    }

    /// Each row's first element.
    #[inline(always)]
    pub fn first(self, values: &[V::Lane]) -> V {
        if WOVEN { V::load(values) } else { V::splat(values[0]) }
    }

    /// This line's part of values that are one to a row.
    #[inline(always)]
    pub fn get(self, values: &[V::Lane]) -> V {
        match &values[self.row..] {
            own if !WOVEN => V::splat(own[0]),
            own if own.len() >= V::LANES => V::load(own),
            own => V::load_partial(own, Default::default()),
        }
    }

    #[inline(always)]
    pub fn set(self, values: &mut [V::Lane], new: V) {
        match &mut values[self.row..] {
            own if !WOVEN => own[0] = new.to_array().as_ref()[0],
            own if own.len() >= V::LANES => new.store(own),
            own => new.store_partial(own),
        }
    }
}

pub trait LineKernel<V: Vector> {
    const READS_SECOND: bool = false;
    const WRITES: bool = true;

    /// Each slice is the line's part of one that was given to [`run`].
    fn line<const WOVEN: bool>(&mut self, line: Line<V, WOVEN>, inputs: [&[V::Lane]; 2], target: &mut [V::Lane]);
}

/// Runs a kernel over rows of `length`. The second input and the target are as long as the first input if the kernel
/// uses them, and else empty.
///
/// Rows that only fill the last woven line are 0 in the second input, and have distinct, finite elements in the first.
#[inline(always)]
pub fn run<V: Vector>(
    mut kernel: impl LineKernel<V>,
    length: usize,
    inputs: [&[V::Lane]; 2],
    target: &mut [V::Lane],
    scratch: &mut Scratch,
) {
    if length > SHORT {
        return each_line::<V, _, false>(&mut kernel, [0, length], inputs, target);
    }
    in_batches::<V>(length, inputs, target, scratch.again(), &mut |row, inputs, target| {
        each_line::<V, _, true>(&mut kernel, [row, length], inputs, target)
    });
}

#[inline(never)]
fn each_line<V: Vector, K: LineKernel<V>, const WOVEN: bool>(
    kernel: &mut K,
    [mut row, length]: [usize; 2],
    [mut first, mut second]: [&[V::Lane]; 2],
    mut target: &mut [V::Lane],
) {
    // Hidden, or V8 would move the division into the loop.
    let (rows, share) = (if WOVEN { V::LANES } else { 1 }, std::hint::black_box(V::from(1.0 / length as f64)));
    while let Some(line) = first.split_off(..rows * length) {
        let inputs = [line, if K::READS_SECOND { second.split_off(..line.len()).expect("as long") } else { &[] }];
        let target = if K::WRITES { target.split_off_mut(..line.len()).expect("as long") } else { &mut [] };
        kernel.line(Line::<V, WOVEN> { row, length, share }, inputs, target);
        row += rows;
    }
}

/// Takes the first row of some lines, and those lines of the inputs and of the target.
type Visit<'a, T> = &'a mut dyn FnMut(usize, [&[T]; 2], &mut [T]);

#[inline(never)]
fn in_batches<V: Vector>(
    length: usize,
    inputs: [&[V::Lane]; 2],
    target: &mut [V::Lane],
    mut scratch: Scratch,
    visit: Visit<V::Lane>,
) {
    let (total, span) = (inputs[0].len(), length * V::LANES);
    let [first, second, result, padded] = scratch.take(4 * (BATCH + SPARE)).as_chunks_mut::<{ BATCH + SPARE }>().0
    else {
        unreachable!()
    };
    for start in (0..total).step_by(BATCH / span * span) {
        let present = (BATCH / span * span).min(total - start);
        let (lines, is_last) = (present.div_ceil(span), total - start < present + V::LANES);
        for (at, (woven, input)) in [&mut *first, &mut *second].into_iter().zip(inputs).enumerate() {
            if input.is_empty() {
                continue;
            }
            if is_last {
                padded[..present].copy_from_slice(&input[start..][..present]);
                let filler = |place: usize| Float::from_f64(if at == 0 { place as f64 } else { 0.0 });
                (present..lines * span).for_each(|place| padded[place] = filler(place));
            }
            slices::weave::<V, false>(woven, if is_last { padded } else { &input[start..] }, lines, length);
        }
        let size = |own: usize| if own == 0 { 0 } else { lines * span };
        let woven = from_fn(|at| &[&*first, &*second][at][..size(inputs[at].len())]);
        visit(start / length, woven, &mut result[..size(target.len())]);
        if !target.is_empty() {
            slices::weave::<V, true>(if is_last { padded } else { &mut target[start..] }, result, lines, length);
            if is_last {
                target[start..][..present].copy_from_slice(&padded[..present]);
            }
        }
    }
}
