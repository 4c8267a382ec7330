//! A dispatch is one launch of a shader. Here dispatches are plain data, so they can be cached and run on other buffers.

use super::kernel::GROUPS_ACROSS;
use super::kernels::Fusion;
use super::merge::{self, Routine};
use super::variants::Class;
use super::{Location, View, kernels, library};
use margay::dtype::DType;
use margay::error::Result;
use margay::ops::Op;

/// What kernels may use, and are tuned for.
#[derive(Clone, Copy, Debug)]
pub struct Adapter {
    /// A CPU stands in for the GPU: it has few threads, and barriers are slow.
    pub software: bool,
    pub subgroups: bool,
    pub f16: bool,
    /// `unpack2x16float` gives zero for a subnormal half.
    pub flushes_halves: bool,
    /// The storage buffers that one kernel may bind.
    pub buffers: usize,
    /// The memory that one workgroup may have, which is at least 16,384.
    pub workgroup_bytes: usize,
    pub matrices: Option<Matrices>,
}

/// The square matrices that a subgroup multiplies in one step, on the GPU's matrix units. Their sums are in float32.
#[derive(Clone, Copy, Debug)]
pub struct Matrices {
    /// The length of a side: 8 or 16.
    pub size: usize,
    /// Whether the factors are float16, and not float32.
    pub of_halves: bool,
    /// The invocations in every subgroup.
    pub lanes: usize,
}

impl Adapter {
    /// About how many invocations keep it busy.
    pub fn threads(&self) -> usize {
        if self.software { 256 } else { 32768 }
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Binding {
    pub location: Location,
    pub written: bool,
    /// The type of the array's elements in WGSL.
    pub element: &'static str,
}

/// Uniform words that hold one of the caller's single values, cast to a dtype: two words if that has 64 bits.
#[derive(Clone, Copy, Debug)]
pub struct Patch {
    pub word: usize,
    pub immediate: usize,
    pub dtype: DType,
}

#[derive(Clone, Debug, Default)]
pub struct Dispatch {
    /// WGSL without the library functions that it calls. It holds no size, so one pipeline serves many shapes.
    pub text: String,
    /// What stands for `$` in the library: the suffix of the kernel's type.
    pub suffix: &'static str,
    /// What stands for `#` in the library: the name of the kernel's variant.
    pub variant: &'static str,
    /// The storage buffers. The uniforms are bound after them.
    pub bindings: Vec<Binding>,
    pub words: Vec<u32>,
    pub patches: Vec<Patch>,
    pub groups: [u32; 2],
    /// In a dispatch that may fault, the uniform words for its ticket: a number that is new each time it is queued.
    pub tickets: Vec<usize>,
    /// Its kernels, if it may be merged with another dispatch or has been. With several, `text` only tells shaders apart.
    pub(crate) routines: Vec<Routine>,
}

impl Dispatch {
    /// The most uniform words that a dispatch has.
    pub const MAX_WORDS: usize = 256;

    /// The whole shader.
    pub fn source(&self) -> String {
        if self.routines.len() > 1 { merge::source(self) } else { library::link(&self.text, self.suffix, self.variant) }
    }

    /// Sets the number of workgroups.
    pub(crate) fn spread(&mut self, count: usize) {
        self.groups = [count.min(GROUPS_ACROSS) as u32, count.div_ceil(GROUPS_ACROSS) as u32];
    }
}

/// The dispatches that compute one op, or one segment of a graph.
#[derive(Clone, Debug)]
pub struct DispatchList {
    pub adapter: Adapter,
    pub dispatches: Vec<Dispatch>,
    /// The bytes of each scratch buffer.
    pub scratch: Vec<u64>,
    /// Cleared by an op that WGSL cannot do. The list must not run then.
    pub supported: bool,
    scratch_taken: usize,
    /// Whether new dispatches keep their [`Routine`], so that they can be merged.
    pub(crate) keeps_routines: bool,
    pub(crate) fusion: Option<Fusion>,
    /// A class and the variant that it gets, in a list that the tuner times.
    pub(crate) on_trial: Option<(String, String)>,
    /// The classes of the call being lowered that have no winner.
    pub(crate) untuned: Vec<Class>,
}

impl DispatchList {
    pub fn new(adapter: Adapter) -> Self {
        let (dispatches, scratch, scratch_taken, keeps_routines, fusion, on_trial, untuned) = Default::default();
        Self { adapter, dispatches, scratch, supported: true, scratch_taken, keeps_routines, fusion, on_trial, untuned }
    }

    /// Appends an op whose plan has accepted `inputs` and gave `results`. A pointwise op without results writes its
    /// first input.
    pub fn push(&mut self, op: &Op, inputs: &[View], results: &[View]) -> Result<()> {
        self.scratch_taken = 0;
        let written = match op {
            Op::Compute(op) => op.spec().written,
            _ => usize::from(results.is_empty()),
        };
        let (given, mut inputs) = (inputs, inputs.to_vec());
        for at in 1..inputs.len() {
            let input = &inputs[at];
            let is_harmless = |target: &View| matches!(op, Op::Pointwise(_)) && target.layout == input.layout;
            if inputs[..written.min(at)].iter().any(|target| target.may_overlap(input) && !is_harmless(target)) {
                inputs[at] = self.copy(input, input.dtype);
            }
        }
        self.untuned.clear();
        kernels::lower(self, op, &inputs, results)?;
        self.enter_contests(op, given, results);
        Ok(())
    }

    /// A row-major tensor with arbitrary elements, for the op being lowered.
    pub(super) fn scratch(&mut self, shape: &[usize], dtype: DType) -> View {
        let each =
            dtype.blocks().map_or(dtype.bits() as u64, |blocks| (8 * blocks.bytes).div_ceil(blocks.elements).into());
        let (at, bytes) = (self.scratch_taken, shape.iter().fold(each, |bits, &size| bits * size as u64));
        self.scratch_taken += 1;
        self.scratch.resize(self.scratch.len().max(at + 1), 0);
        self.scratch[at] = self.scratch[at].max(bytes.div_ceil(128) * 16);
        View::whole(Location::Scratch(at), shape, dtype)
    }

    /// A row-major copy in a dtype.
    pub(super) fn copy(&mut self, source: &View, dtype: DType) -> View {
        let copy = self.scratch(source.shape(), dtype);
        self.assign(&copy, source);
        copy
    }

    /// The view itself if it is row-major, else a copy that is.
    pub(super) fn dense(&mut self, view: &View) -> View {
        if view.is_contiguous() { view.clone() } else { self.copy(view, view.dtype) }
    }
}
