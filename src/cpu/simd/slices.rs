//! Vector loops over slices of any length. The last, partial vector goes through the same formula as the rest.

use std::array::from_fn;

use super::{Float, Vector};

/// Elements summed in the lane type before the total moves to float64, which bounds the rounding error.
const SUM_BLOCK: usize = 1024;

/// One vector from each slice, at an offset that leaves a whole vector in all of them.
#[inline(always)]
unsafe fn load_all<V: Vector, const N: usize>(inputs: &[&[V::Lane]; N], at: usize) -> [V; N] {
    // SAFETY: the caller vouches for the offset.
    from_fn(|input| unsafe { inputs[input].as_ptr().add(at).cast::<V>().read_unaligned() })
}

/// Sets each vector of `target` to a function of its old value and of the `inputs` at the same place.
#[inline(always)]
pub fn update<V: Vector, const N: usize>(
    target: &mut [V::Lane],
    inputs: [&[V::Lane]; N],
    function: impl Fn(V, [V; N]) -> V,
) {
    let inputs: [_; N] = from_fn(|input| &inputs[input][..target.len()]);
    let mut chunks = target.chunks_exact_mut(V::LANES);
    let mut at = 0;
    for chunk in &mut chunks {
        // SAFETY: every input is as long as the target.
        function(V::load(chunk), unsafe { load_all(&inputs, at) }).store(chunk);
        at += V::LANES;
    }
    let (tail, zero) = (chunks.into_remainder(), Default::default());
    if !tail.is_empty() {
        function(V::load_partial(tail, zero), from_fn(|input| V::load_partial(&inputs[input][at..], zero)))
            .store_partial(tail);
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
        let value = term(from_fn(|input| V::load_partial(&inputs[input][at..], Default::default())));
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

/// Copies a short run without `memory.copy`, which is a call out of wasm.
#[inline(always)]
pub fn copy<V: Vector>(target: &mut [V::Lane], source: &[V::Lane]) {
    let length = target.len();
    let source = &source[..length];
    if length < V::LANES {
        return V::load_partial(source, Default::default()).store_partial(target);
    }
    for (to, from) in target.chunks_exact_mut(V::LANES).zip(source.chunks_exact(V::LANES)) {
        // SAFETY: a chunk is one vector long.
        unsafe { copy_vector(to.as_mut_ptr().cast(), from.as_ptr().cast()) }
    }
    V::load(&source[length - V::LANES..]).store(&mut target[length - V::LANES..]);
}

/// Copies 16 bytes. The access is volatile, or the compiler would turn a loop of these back into `memory.copy`.
///
/// # Safety
/// Both pointers are valid for 16 bytes.
#[inline(always)]
pub unsafe fn copy_vector(target: *mut u8, source: *const u8) {
    #[derive(Clone, Copy)]
    #[repr(C, packed)]
    struct Unaligned(super::arch::v128);
    // SAFETY: the type needs no alignment.
    unsafe { target.cast::<Unaligned>().write_volatile(source.cast::<Unaligned>().read()) }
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
