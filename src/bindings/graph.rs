//! Compiled graphs, for `pkg-template/graph/compiled.ts`.

use wasm_bindgen::prelude::*;

use crate::graph::cpu::{self, Function, Runner};
use crate::graph::{Graph, Program};

#[wasm_bindgen]
pub struct GraphProgram {
    program: Program,
    runner: Runner,
}

#[wasm_bindgen]
impl GraphProgram {
    /// Without `compiles` it has no kernels of its own.
    #[wasm_bindgen(constructor)]
    pub fn new(graph: &[f64], compiles: bool) -> Result<Self, JsValue> {
        let program = Program::new(Graph::decode(graph)?, &cpu::target(compiles));
        Ok(Self { runner: Runner::new(&program), program })
    }

    /// See [`Program::block_sizes`].
    pub fn blocks(&self) -> Vec<i32> {
        self.program.block_sizes()
    }

    /// See [`Program::steps`].
    pub fn steps(&self, recorded: usize) -> Vec<i32> {
        self.program.steps(recorded)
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

    /// Runs from a step, or with −1 from the first that is not constant. Gives 0 at the end, −1 for an error, and
    /// else one more than the recorded node of the callback at which it stopped.
    ///
    /// # Safety
    /// As for [`Runner::run`].
    pub unsafe fn run(&mut self, first: i32) -> i32 {
        let first = usize::try_from(first).unwrap_or(self.program.prelude);
        // SAFETY: the same contract.
        let stop = unsafe { self.runner.run(&self.program, first) };
        super::frame::report(stop.map(|callback| callback.map_or(0, |node| node.sources[0] + 1)))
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
