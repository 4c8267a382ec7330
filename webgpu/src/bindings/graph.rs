//! Compiled graphs, for `pkg-template/webgpu/program.ts`.

use js_sys::Array;
use margay::error::Result;
use margay::graph::{Graph, Program};
use margay::tensor::Role;
use wasm_bindgen::prelude::*;

use super::queue::GpuQueue;
use crate::DispatchList;
use crate::graph::{self, Segment};
use crate::join::Member;
use crate::queue::{Arguments, Executable};

#[wasm_bindgen]
pub struct GpuGraph {
    program: Program,
    groups: Vec<Vec<Member>>,
    /// See [`graph::take_small_blocks`].
    small_blocks: Vec<u64>,
    /// Their dispatches have been moved into `executables`.
    segments: Vec<Segment>,
    executables: Vec<Executable>,
}

#[wasm_bindgen]
impl GpuGraph {
    /// Runs the passes on an encoded graph. It cannot run until `lower` has succeeded.
    #[wasm_bindgen(constructor)]
    pub fn new(graph: &[f64], queue: &GpuQueue) -> Result<GpuGraph> {
        let (mut program, groups) = graph::compile(Graph::decode(graph)?, queue.queue.adapter);
        let small_blocks = graph::take_small_blocks(&mut program);
        Ok(Self { program, groups, small_blocks, segments: Vec::new(), executables: Vec::new() })
    }

    /// See [`Program::block_sizes`].
    pub fn blocks(&self) -> Vec<i32> {
        self.program.block_sizes()
    }

    /// See [`Program::steps`].
    pub fn steps(&self, recorded: usize) -> Vec<i32> {
        self.program.steps(recorded)
    }

    /// The length of the program's table.
    pub fn entries(&self) -> usize {
        self.program.table.len()
    }

    /// Makes the dispatches, as [`graph::lower`] does. Returns the recorded nodes that WGSL cannot do: none on success.
    pub fn lower(&mut self, queue: &mut GpuQueue, is_on_host: &[u8], numbers: &[u64]) -> Result<Vec<i32>> {
        let queue = &mut queue.queue;
        let lowered = graph::lower(&self.program, &self.groups, queue.adapter, is_on_host, numbers)?;
        if lowered.unsupported.is_empty() {
            self.segments = lowered.segments;
            for Segment { list, .. } in &mut self.segments {
                graph::bind_small_blocks(list, self.program.table.len(), &self.small_blocks);
                self.executables.push(queue.compile(std::mem::replace(list, DispatchList::new(queue.adapter)))?);
            }
        }
        Ok(lowered.unsupported)
    }

    /// For each segment, the recorded node of the callback that follows it, or −1.
    pub fn callbacks(&self) -> Vec<i32> {
        self.segments.iter().map(|segment| segment.callback).collect()
    }

    /// Three numbers for each of a segment's immediates: its recorded buffer, its dtype, and its offset in a tensor's
    /// storage, or −1 if it is no tensor.
    pub fn immediates(&self, segment: usize) -> Vec<i32> {
        let mut numbers = Vec::new();
        for view in &self.segments[segment].immediates {
            let offset = if view.role == Role::Tensor { view.layout.offset as i32 } else { -1 };
            numbers.extend([view.buffer as i32, view.dtype as i32, offset]);
        }
        numbers
    }

    /// See [`Segment::ticket_holders`].
    #[wasm_bindgen(js_name = ticketHolders)]
    pub fn ticket_holders(&self, segment: usize) -> Vec<u32> {
        self.segments[segment].ticket_holders.clone()
    }

    /// Queues a segment, and gives its submission's number. Each entry that is on the GPU has an id in `words`, and a
    /// buffer. The immediates follow the ids.
    pub fn run(&self, queue: &mut GpuQueue, segment: usize, words: &[u32], buffers: &Array) -> Result<u32> {
        let (ids, immediates) = words.split_at(self.program.table.len());
        queue.queue.run(&self.executables[segment], &Arguments { buffers, ids, immediates })?;
        Ok(queue.queue.submission)
    }
}
