//! Compiled graphs, for `pkg-template/graph/compiled.ts`.

use js_sys::Array;
use wasm_bindgen::prelude::*;

use super::gpu::{GpuQueue, bits_of, dtype_of};
use crate::gpu::queue::{Arguments, Compiled};
use crate::graph::cpu::{self, Function, Runner};
use crate::graph::gpu::{self, Lowered};
use crate::graph::{Action, Graph, Program};

#[wasm_bindgen]
pub struct GraphProgram {
    program: Program,
    runner: Runner,
}

#[wasm_bindgen]
impl GraphProgram {
    /// For the CPU. Without `compiles` it has no kernels of its own.
    #[wasm_bindgen(constructor)]
    pub fn new(graph: &[f64], compiles: bool) -> Result<Self, JsValue> {
        let program = Program::new(Graph::decode(graph)?, &cpu::target(compiles));
        Ok(Self { runner: Runner::new(&program), program })
    }

    /// For a [`GpuGraph`] to run.
    #[wasm_bindgen(js_name = forGpu)]
    pub fn for_gpu(graph: &[f64], queue: &GpuQueue) -> Result<Self, JsValue> {
        let program = Program::new(Graph::decode(graph)?, &gpu::target(queue.queue.adapter));
        Ok(Self { runner: Runner::default(), program })
    }

    /// The bytes of each block, with all bits flipped for one that is kept.
    pub fn blocks(&self) -> Vec<i32> {
        self.program.blocks.iter().map(|block| block.bytes as i32 ^ -i32::from(block.is_kept)).collect()
    }

    /// For each recorded node, the first step that does its work: −1 if none does, and −2 if it runs only once.
    pub fn steps(&self, recorded: usize) -> Vec<i32> {
        let mut steps = vec![-1; recorded];
        for (at, node) in self.program.graph.nodes.iter().enumerate().rev() {
            let step = at.checked_sub(self.program.prelude).map_or(-2, |step| step as i32);
            // The other sources of a node that is not fused are repeats of it, which were removed.
            let count = if matches!(node.action, Action::Fused(_)) { node.sources.len() } else { 1 };
            node.sources[..count].iter().for_each(|&source| steps[source] = step);
        }
        steps
    }

    #[wasm_bindgen(js_name = tableAddress)]
    pub fn table_address(&mut self) -> *mut u8 {
        self.program.table.as_mut_ptr().cast()
    }

    pub fn entries(&self) -> usize {
        self.program.table.len()
    }

    /// The module of the next kernel to install.
    #[wasm_bindgen(js_name = nextKernel)]
    pub fn next_kernel(&self) -> Option<Vec<u8>> {
        self.runner.missing_kernel()
    }

    /// # Safety
    /// The function table has that module's kernel at `index`, for as long as the program runs.
    #[wasm_bindgen(js_name = setKernel)]
    pub unsafe fn set_kernel(&mut self, index: usize) {
        // SAFETY: in wasm, a function pointer is an index into the table.
        unsafe { self.runner.install(std::mem::transmute::<usize, Function>(index)) }
    }

    /// Runs from a step, or with −1 from the first that is not constant. Gives the recorded node of the callback at
    /// which it stopped, or −1 at the end.
    ///
    /// # Safety
    /// As for [`Runner::run`].
    pub unsafe fn run(&mut self, first: i32) -> Result<i32, JsValue> {
        let first = usize::try_from(first).unwrap_or(self.program.prelude);
        // SAFETY: the same contract.
        Ok(unsafe { self.runner.run(&self.program, first)? }.map_or(-1, |node| node.sources[0] as i32))
    }

    /// The step at which the last run stopped.
    pub fn position(&self) -> usize {
        self.runner.position
    }

    /// A recorded node of that step.
    pub fn source(&self) -> usize {
        self.program.graph.nodes[self.runner.position].sources[0]
    }
}

#[wasm_bindgen]
pub struct GpuGraph {
    lowered: Lowered,
    segments: Vec<Compiled>,
}

#[wasm_bindgen]
impl GpuGraph {
    /// See [`gpu::lower`].
    #[wasm_bindgen(constructor)]
    pub fn new(program: &GraphProgram, queue: &mut GpuQueue, is_single: &[u8]) -> Result<Self, JsValue> {
        let mut lowered = gpu::lower(&program.program, queue.queue.adapter, is_single, dtype_of)?;
        let mut segments = Vec::new();
        for segment in std::mem::take(&mut lowered.segments) {
            if lowered.unsupported.is_empty() {
                segments.push(queue.queue.compile(segment)?);
            }
        }
        Ok(Self { lowered, segments })
    }

    pub fn unsupported(&self) -> Vec<i32> {
        self.lowered.unsupported.clone()
    }

    pub fn callbacks(&self) -> Vec<i32> {
        self.lowered.callbacks.clone()
    }

    /// Queues a segment, with an id and a buffer for each entry that is on the GPU, and gives its submission's number.
    ///
    /// # Safety
    /// The program is this graph's, and its table has the address of each other entry that the segment reads.
    pub unsafe fn run(
        &self,
        program: &GraphProgram,
        queue: &mut GpuQueue,
        segment: usize,
        ids: &[u32],
        buffers: &Array,
    ) -> Result<u32, JsValue> {
        let immediate = |at: usize, dtype| {
            // SAFETY: the caller vouches for the entry of each immediate.
            let operand = unsafe { program.program.operand(&self.lowered.immediates[at], false) };
            bits_of(&operand, dtype)
        };
        queue.queue.run(&self.segments[segment], &Arguments { buffers, ids, immediate: &immediate })?;
        Ok(queue.queue.submission)
    }
}
