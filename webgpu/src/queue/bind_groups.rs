//! The cache of bind groups. A bind group is the set of buffers that one dispatch uses, and is slow to create.
//!
//! Tensors' buffers belong to JavaScript. This cache is all that holds on to one after a call, and it is bounded.

use wasm_bindgen::JsCast;
use web_sys::{GpuBindGroup, GpuBindGroupDescriptor, GpuBindGroupEntry, GpuBufferBinding};

use super::pipelines::Pipeline;
use super::{Arguments, Queue, hash};
use crate::{Dispatch, Location};

pub const CAPACITY: usize = 4096;
/// A key may be in any of this many neighbouring entries, so that the dispatches of one loop do not evict each other.
const WAYS: usize = 8;

#[derive(Clone, Default)]
pub struct Entry {
    /// The ids of the buffers, then the pipeline's signature.
    key: Vec<u32>,
    pub group: Option<GpuBindGroup>,
    /// The last submission that used it.
    used: u32,
}

impl Queue {
    /// A new bind group of some storage buffers and the queue's uniforms.
    pub(super) fn create_bind_group(&self, pipeline: &Pipeline, buffers: Vec<GpuBufferBinding>) -> GpuBindGroup {
        let uniforms = GpuBufferBinding::new(&self.uniforms);
        uniforms.set_size(4 * Dispatch::MAX_WORDS as u32);
        let entries: Vec<_> = (0..)
            .zip(buffers.iter().chain([&uniforms]))
            .map(|(at, buffer)| GpuBindGroupEntry::new_with_gpu_buffer_binding(at, buffer))
            .collect();
        self.device.raw.create_bind_group(&GpuBindGroupDescriptor::new(&entries, &pipeline.layout))
    }

    /// Puts a dispatch's bind group in the cache, unless it is there, and gives its index.
    pub(super) fn bind_group(&mut self, dispatch: &Dispatch, pipeline: &Pipeline, arguments: &Arguments) -> usize {
        let scratch = |at: usize| self.scratch[at].as_ref().expect("scratch is reserved before a list runs");
        let ids = dispatch.bindings.iter().map(|binding| match binding.location {
            Location::Buffer(at) => arguments.ids[at],
            Location::Scratch(at) => scratch(at).id,
            _ => 0,
        });
        let key = ids.chain([pipeline.signature]);
        let first = hash(key.clone()) % (CAPACITY / WAYS) * WAYS;
        let ways = first..first + WAYS;
        if let Some(index) = ways.clone().find(|&at| key.clone().eq(self.bind_groups[at].key.iter().copied())) {
            self.bind_groups[index].used = self.submission;
            return index;
        }
        let index = ways.min_by_key(|&at| self.bind_groups[at].used).unwrap_or(first);
        let buffers = dispatch.bindings.iter().map(|binding| match binding.location {
            Location::Buffer(at) => GpuBufferBinding::new(arguments.buffers.get(at as u32).unchecked_ref()),
            Location::Scratch(at) => GpuBufferBinding::new(&scratch(at).buffer),
            _ => GpuBufferBinding::new(&self.status),
        });
        let group = Some(self.create_bind_group(pipeline, buffers.collect()));
        self.bind_groups[index] = Entry { key: key.collect(), group, used: self.submission };
        index
    }

    /// Empties the cache, so that the buffers of dead tensors can be collected.
    pub fn forget_bind_groups(&mut self) {
        self.bind_groups.fill(Entry::default());
    }
}
