//! Vector loops over slices of any length. The last, partial vector goes through the same formula as the rest.

use std::array::from_fn;

use super::arch::{u8x16_avgr, v128};
use super::{Float, Vector};
use crate::dtype::Element;

/// Elements summed in the lane type before the total moves to float64, which bounds the rounding error.
const SUM_BLOCK: usize = 1024;

/// Aligned bytes as the elements that they hold.
#[inline(always)]
pub fn elements<T: Element>(bytes: &[u8]) -> &[T] {
    assert!(bytes.as_ptr().cast::<T>().is_aligned());
    // SAFETY: the elements lie in the bytes, are aligned, and may hold any bits.
    unsafe { std::slice::from_raw_parts(bytes.as_ptr().cast(), bytes.len() / size_of::<T>()) }
}

#[inline(always)]
pub fn elements_mut<T: Element>(bytes: &mut [u8]) -> &mut [T] {
    assert!(bytes.as_ptr().cast::<T>().is_aligned());
    // SAFETY: as in `elements`.
    unsafe { std::slice::from_raw_parts_mut(bytes.as_mut_ptr().cast(), bytes.len() / size_of::<T>()) }
}

/// One vector from each slice, at an offset that leaves a whole vector in all of them.
#[inline(always)]
unsafe fn load_all<V: Vector, const N: usize>(inputs: &[&[V::Lane]; N], at: usize) -> [V; N] {
    // SAFETY: the caller vouches for the offset.
    from_fn(|input| unsafe { inputs[input].as_ptr().add(at).cast::<V>().read_unaligned() })
}

/// As [`update`], for the whole vectors alone.
#[inline(always)]
pub fn update_whole<V: Vector, const N: usize>(
    target: &mut [V::Lane],
    inputs: [&[V::Lane]; N],
    function: impl Fn(V, [V; N]) -> V,
) {
    let inputs: [_; N] = from_fn(|input| &inputs[input][..target.len()]);
    let mut at = 0;
    for chunk in target.chunks_exact_mut(V::LANES) {
        // SAFETY: every input is as long as the target.
        function(V::load(chunk), unsafe { load_all(&inputs, at) }).store(chunk);
        at += V::LANES;
    }
}

/// Sets each vector of `target` to a function of its old value and of the `inputs` at the same place.
#[inline(always)]
pub fn update<V: Vector, const N: usize>(
    target: &mut [V::Lane],
    inputs: [&[V::Lane]; N],
    function: impl Fn(V, [V; N]) -> V,
) {
    update_whole(target, inputs, &function);
    let (length, zero) = (target.len(), Default::default());
    let at = length / V::LANES * V::LANES;
    if at < length {
        let inputs = from_fn(|input| V::load_partial(&inputs[input][at..length], zero));
        function(V::load_partial(&target[at..], zero), inputs).store_partial(&mut target[at..]);
    }
}

/// As [`fold`], for the whole vectors alone and in one chain, which suits a few of them.
#[inline(always)]
pub fn fold_whole<V: Vector, const N: usize>(
    inputs: [&[V::Lane]; N],
    mut total: V,
    term: impl Fn([V; N]) -> V,
    combine: impl Fn(V, V) -> V,
) -> V {
    let length = inputs[0].len();
    let inputs: [_; N] = from_fn(|input| &inputs[input][..length]);
    for vector in 0..length / V::LANES {
        // SAFETY: every input has this vector.
        total = combine(total, term(unsafe { load_all(&inputs, vector * V::LANES) }));
    }
    total
}

/// Combines each of `count` runs of `length`, which start `step` apart, four runs at a time. `totals` has room for at least
/// four, and `values` reaches at least a vector past the last run's start.
#[inline(always)]
pub fn fold_each<V: Vector>(
    values: &[V::Lane],
    [count, step, length]: [usize; 3],
    totals: &mut [V::Lane],
    identity: V,
    combine: impl Fn(V, V) -> V,
) {
    assert!(count > 0 && length > 0);
    assert!((count - 1) as u64 * step as u64 + length.max(V::LANES) as u64 <= values.len() as u64);
    // A run's last vector ends where the run does, if that is long enough. Its lanes that others cover are masked.
    let (whole, last) = ((length - 1) / V::LANES, length.saturating_sub(V::LANES));
    let lanes = V::from_fn(|lane| Float::from_f64(lane as f64));
    let (first_lane, end_lane) = ((whole * V::LANES - last) as f64, length as f64);
    let (mask, filler) = (lanes.ge(first_lane).and(lanes.lt(end_lane)), lanes.lt(first_lane).or(lanes.ge(end_lane)));
    // The last four overlap those before. Of fewer than four, the last is repeated.
    let (starts, last_four) = (from_fn::<_, 4, _>(|run| run.min(count - 1) * step), count.saturating_sub(4));
    let totals = &mut totals[..last_four + 4];
    for quad in 0..count.div_ceil(4) {
        let first = last_four.min(4 * quad);
        // SAFETY: the assertion covers each vector of each run.
        let load = |run: usize, at: usize| unsafe { load_all::<V, 1>(&[values], first * step + at + starts[run])[0] };
        let mut chains = from_fn(|run| load(run, last).and(mask).or(identity.and(filler)));
        for vector in 0..whole {
            chains = from_fn(|run| combine(chains[run], load(run, vector * V::LANES)));
        }
        totals[first..first + 4].copy_from_slice(&V::folds(chains, &combine));
    }
}

/// Transposes `groups` of `LANES` rows of `length`, so that a vector holds one place of all of them; or with `BACK` does
/// the reverse. After the groups, the plain side has a vector to spare and the woven one `LANES`, which may be overwritten.
#[inline(never)]
pub fn weave<V: Vector, const BACK: bool>(target: &mut [V::Lane], source: &[V::Lane], groups: usize, length: usize) {
    let (woven, plain) = if BACK { (source.len(), target.len()) } else { (target.len(), source.len()) };
    let room = plain.saturating_sub(V::LANES).min(woven.saturating_sub(V::LANES * V::LANES));
    assert!(groups as u64 * length as u64 <= (room / V::LANES) as u64);
    let (span, squares) = (length * V::LANES, length.div_ceil(V::LANES));
    let (to, from) = (target.as_mut_ptr(), source.as_ptr());
    // What a store runs on into is written later: a first square, of the next group or the next row.
    for square in (0..squares).rev() {
        for group in 0..groups {
            let plain = |lane: usize| group * span + lane % V::LANES * length + square * V::LANES;
            let woven = |lane: usize| group * span + (square * V::LANES + lane % V::LANES) * V::LANES;
            // SAFETY: the assertion leaves room on both sides for what runs past the last group.
            unsafe {
                let load = |lane| from.add(if BACK { woven(lane) } else { plain(lane) }).cast::<V>().read_unaligned();
                for (lane, vector) in V::transpose(from_fn(load)).into_iter().enumerate().take(V::LANES) {
                    to.add(if BACK { plain(lane) } else { woven(lane) }).cast::<V>().write_unaligned(vector);
                }
            }
        }
    }
}

/// Combines `term` of each vector of the `inputs`, in four independent chains. `identity` must leave `combine` unmoved.
#[inline(always)]
pub fn fold<V: Vector, const N: usize>(
    inputs: [&[V::Lane]; N],
    identity: V,
    term: impl Fn([V; N]) -> V,
    combine: impl Fn(V, V) -> V,
) -> V {
    let length = inputs[0].len();
    let inputs: [_; N] = from_fn(|input| &inputs[input][..length]);
    let (mut chains, mut at) = ([identity; 4], 0);
    while length - at >= 4 * V::LANES {
        // SAFETY: four vectors are left in every input.
        chains = from_fn(|chain| combine(chains[chain], term(unsafe { load_all(&inputs, at + chain * V::LANES) })));
        at += 4 * V::LANES;
    }
    let mut total = combine(combine(chains[0], chains[1]), combine(chains[2], chains[3]));
    while at < length {
        let present = V::from_fn(|lane| Float::from_f64(lane as f64)).lt((length - at) as f64);
        let load = |rest: &[V::Lane]| {
            if rest.len() >= V::LANES { V::load(rest) } else { V::load_partial(rest, Default::default()) }
        };
        let value = term(from_fn(|input| load(&inputs[input][at..])));
        total = combine(total, present.select(value, identity));
        at += V::LANES;
    }
    total
}

/// The sum of `term` over the `inputs`, accurate at any length.
#[inline(always)]
pub fn sum<V: Vector, const N: usize>(inputs: [&[V::Lane]; N], term: impl Fn([V; N]) -> V) -> f64 {
    let length = inputs[0].len();
    let mut total = 0.0;
    for start in (0..length).step_by(SUM_BLOCK) {
        let block: [_; N] = from_fn(|input| &inputs[input][start..length.min(start + SUM_BLOCK)]);
        total += fold(block, V::from(0.0), &term, |a, b| a + b).sum();
    }
    total
}

/// The sums of four runs of one length, read side by side. Memory serves several distant streams faster than one.
#[inline(never)]
pub fn four_totals<V: Vector>(runs: [&[V::Lane]; 4]) -> [f64; 4] {
    let length = runs[0].len();
    let (runs, whole): ([_; 4], _) = (from_fn(|run| &runs[run][..length]), length - length % (4 * V::LANES));
    let mut totals = [0.0; 4];
    for start in (0..whole).step_by(SUM_BLOCK) {
        let mut sums = [V::from(0.0); 4];
        for at in (start..whole.min(start + SUM_BLOCK)).step_by(4 * V::LANES) {
            // SAFETY: four vectors are left in every run.
            let [a, b, c, d]: [[V; 4]; 4] = from_fn(|vector| unsafe { load_all(&runs, at + vector * V::LANES) });
            sums = from_fn(|run| sums[run] + ((a[run] + b[run]) + (c[run] + d[run])));
        }
        totals.iter_mut().zip(V::sums(sums)).for_each(|(total, sum)| *total += sum.into());
    }
    for at in whole..length {
        totals.iter_mut().zip(runs).for_each(|(total, run)| *total += run[at].into());
    }
    totals
}

/// The plain sum, shared by the kernels that need one.
#[inline(never)]
pub fn total<V: Vector>(values: &[V::Lane]) -> f64 {
    sum([values], |[x]: [V; 1]| x)
}

/// The sum of the products.
#[inline(never)]
pub fn dot<V: Vector>(a: &[V::Lane], b: &[V::Lane]) -> f64 {
    sum([a, b], |[a, b]: [V; 2]| a * b)
}

/// `target += source`.
#[inline(never)]
pub fn add_to<V: Vector>(target: &mut [V::Lane], source: &[V::Lane]) {
    update(target, [source], |old: V, [x]| old + x);
}

/// As [`copy_elements`], for the lanes of a vector.
#[inline(always)]
pub fn copy<V: Vector>(target: &mut [V::Lane], source: &[V::Lane]) {
    copy_elements(target, source);
}

/// Fills `target` from the start of `source`.
#[inline(always)]
pub fn copy_elements<T: Element>(target: &mut [T], source: &[T]) {
    // SAFETY: the source was just cut to the target's length, and a mutable borrow overlaps nothing.
    unsafe { copy_bytes(target.as_mut_ptr().cast(), source[..target.len()].as_ptr().cast(), size_of_val(target)) }
}

/// Copies a short run without `memory.copy`, which is a call out of wasm. The last piece overlaps the one before.
///
/// # Safety
/// Both pointers are valid for `bytes`, and the two runs do not overlap.
#[inline(always)]
pub unsafe fn copy_bytes(to: *mut u8, from: *const u8, bytes: usize) {
    // SAFETY: each piece lies in the run.
    unsafe {
        macro_rules! ends {
            ($type:ty) => {
                for at in [0, bytes - size_of::<$type>()] {
                    to.add(at).cast::<$type>().write_unaligned(from.add(at).cast::<$type>().read_unaligned());
                }
            };
        }
        if bytes >= 1024 {
            std::ptr::copy_nonoverlapping(from, to, bytes);
        } else if bytes >= 16 {
            (0..(bytes - 1) / 16).for_each(|vector| copy_vector(to.add(16 * vector), from.add(16 * vector)));
            copy_vector(to.add(bytes - 16), from.add(bytes - 16));
        } else if bytes >= 8 {
            ends!(u64);
        } else if bytes >= 4 {
            ends!(u32);
        } else if bytes >= 2 {
            ends!(u16);
        } else if bytes == 1 {
            *to = *from;
        }
    }
}

/// Copies 16 bytes. They are averaged with themselves, or the compiler would turn a loop of these back into `memory.copy`.
///
/// # Safety
/// Both pointers are valid for 16 bytes.
#[inline(always)]
pub unsafe fn copy_vector(target: *mut u8, source: *const u8) {
    // SAFETY: the same contract.
    unsafe {
        let bytes = source.cast::<v128>().read_unaligned();
        target.cast::<v128>().write_unaligned(u8x16_avgr(bytes, bytes));
    }
}

/// Moves pointers in a way that the compiler cannot follow. In a loop whose pointers it does follow, it spends an
/// instruction on each constant offset, and it unrolls until V8 runs out of registers.
#[derive(Clone, Copy)]
pub struct Stepper(usize);

impl Default for Stepper {
    #[inline(always)]
    fn default() -> Self {
        Self(std::hint::black_box(0))
    }
}

impl Stepper {
    /// `at`, moved on by `count` items.
    #[inline(always)]
    pub fn step<T>(self, at: *const T, count: usize) -> *const T {
        (at.wrapping_add(count) as usize ^ self.0) as *const T
    }
}
