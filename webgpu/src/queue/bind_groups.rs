//! The cache of bind groups. A bind group is the set of buffers that one dispatch uses, and is slow to create.
//!
//! Tensors' buffers belong to JavaScript. This cache is all that holds on to one after a call, and it is bounded.

use wasm_bindgen::JsCast;
use web_sys::{GpuBindGroup, GpuBindGroupDescriptor, GpuBindGroupEntry, GpuBufferBinding};

use super::pipelines::Pipeline;
use super::{Arguments, Queue, hash};
use crate::{Dispatch, Location};

pub const CAPACITY: usize = 4096;

/// A bind group, with its key: the ids of its buffers, then its pipeline's signature.
pub type Entry = Option<(Vec<u32>, GpuBindGroup)>;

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

    /// Puts a dispatch's bind group in the cache, unless it is there, and gives its index. Each key has one index.
    pub(super) fn bind_group(&mut self, dispatch: &Dispatch, pipeline: &Pipeline, arguments: &Arguments) -> usize {
        let scratch = |at: usize| self.scratch[at].as_ref().expect("scratch is reserved before a list runs");
        let ids = dispatch.bindings.iter().map(|binding| match binding.location {
            Location::Buffer(at) => arguments.ids[at],
            Location::Scratch(at) => scratch(at).id,
            _ => 0,
        });
        let key = ids.chain([pipeline.signature]);
        let index = hash(key.clone()) % CAPACITY;
        if self.bind_groups[index].as_ref().is_some_and(|(known, _)| key.clone().eq(known.iter().copied())) {
            return index;
        }
        let buffers = dispatch.bindings.iter().map(|binding| match binding.location {
            Location::Buffer(at) => GpuBufferBinding::new(arguments.buffers.get(at as u32).unchecked_ref()),
            Location::Scratch(at) => GpuBufferBinding::new(&scratch(at).buffer),
            _ => GpuBufferBinding::new(&self.status),
        });
        self.bind_groups[index] = Some((key.collect(), self.create_bind_group(pipeline, buffers.collect())));
        index
    }

    /// Empties the cache, so that the buffers of dead tensors can be collected.
    pub fn forget_bind_groups(&mut self) {
        self.bind_groups.fill(None);
    }
}
