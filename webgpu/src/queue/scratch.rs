//! Scratch buffers hold what one dispatch of an op passes to the next. All ops share them, and they only grow.

use margay::error::Result;
use web_sys::{GpuBuffer, GpuBufferDescriptor, GpuErrorFilter, gpu_buffer_usage};

use super::Queue;
use super::device::caught;

pub struct Scratch {
    /// Tells the buffer from all others in the cache of bind groups. It is above 2³¹, and so above every tensor's id.
    pub id: u32,
    pub bytes: u64,
    pub buffer: GpuBuffer,
}

impl Queue {
    /// Makes scratch buffer number `at` hold at least `bytes`.
    pub(super) fn reserve_scratch(&mut self, at: usize, bytes: u64) -> Result<()> {
        self.scratch.resize_with(self.scratch.len().max(at + 1), || None);
        if self.scratch[at].as_ref().is_some_and(|scratch| scratch.bytes >= bytes) {
            return Ok(());
        }
        if let Some(old) = self.scratch[at].take() {
            // Commands that are not yet submitted may use the old buffer.
            self.submit();
            old.buffer.destroy();
        }
        let device = &self.device;
        let bytes = (bytes + bytes / 4).next_multiple_of(1 << 16).min(device.max_bytes);
        let descriptor = GpuBufferDescriptor::new(bytes as u32, gpu_buffer_usage::STORAGE);
        let buffer = caught(device.watched(GpuErrorFilter::OutOfMemory, || device.raw.create_buffer(&descriptor)))?;
        self.last_scratch_id += 1;
        self.scratch[at] = Some(Scratch { id: self.last_scratch_id, bytes, buffer });
        Ok(())
    }

    pub fn scratch_bytes(&self) -> u64 {
        self.scratch.iter().flatten().map(|scratch| scratch.bytes).sum()
    }

    pub fn destroy_scratch(&mut self) {
        self.submit();
        self.scratch.drain(..).flatten().for_each(|scratch| scratch.buffer.destroy());
    }
}
