//! The one cache of compiled shaders, for margay's kernels and for users' own.

use std::rc::Rc;

use js_sys::JsNullable;
use margay::error::Result;
use web_sys::*;

use super::device::{Device, caught};
use super::{Queue, hash};
use crate::Dispatch;

const CAPACITY: usize = 2048;

/// A compiled shader. It binds some storage buffers, and after them the queue's uniforms.
pub struct Pipeline {
    hash: usize,
    key: String,
    pub raw: GpuComputePipeline,
    /// See [`signature`].
    pub signature: u32,
    pub layout: GpuBindGroupLayout,
}

/// A bit for each storage buffer, set if the shader writes it, below a leading 1 that tells their number.
pub fn signature(written: impl DoubleEndedIterator<Item = bool>) -> u32 {
    written.rev().fold(1, |bits, is_written| (bits << 1) | u32::from(is_written))
}

fn signature_of(dispatch: &Dispatch) -> u32 {
    signature(dispatch.bindings.iter().map(|binding| binding.written))
}

fn describe(device: &Device, layout: &GpuBindGroupLayout, source: &str) -> GpuComputePipelineDescriptor {
    let module = device.raw.create_shader_module(&GpuShaderModuleDescriptor::new(source));
    let layouts = [JsNullable::wrap(layout.clone())];
    let layout = device.raw.create_pipeline_layout(&GpuPipelineLayoutDescriptor::new(&layouts));
    GpuComputePipelineDescriptor::new(&layout, &GpuProgrammableStage::new(&module))
}

#[derive(Default)]
pub struct Pipelines(Vec<Rc<Pipeline>>);

impl Pipelines {
    /// The pipeline that was made under a key, which is any text that determines its source.
    pub fn find(&self, key: &str, signature: u32) -> Option<Rc<Pipeline>> {
        let hash = hash(key.bytes().map(u32::from));
        self.0.iter().find(|known| (known.hash, known.signature) == (hash, signature) && known.key == key).cloned()
    }

    /// Compiles a shader.
    pub fn create(&mut self, device: &Device, key: &str, signature: u32, source: &str) -> Result<Rc<Pipeline>> {
        let layout = self.bind_group_layout(device, signature)?;
        let raw = device.watched(GpuErrorFilter::Validation, || {
            let descriptor = describe(device, &layout, source);
            // A driver's compiler may give up on a valid shader.
            device.watched(GpuErrorFilter::Internal, || device.raw.create_compute_pipeline(&descriptor))
        });
        Ok(self.insert(key, signature, raw, layout))
    }

    /// When the cache is full, an arbitrary entry makes room.
    fn insert(
        &mut self,
        key: &str,
        signature: u32,
        raw: GpuComputePipeline,
        layout: GpuBindGroupLayout,
    ) -> Rc<Pipeline> {
        let hash = hash(key.bytes().map(u32::from));
        let pipeline = Rc::new(Pipeline { hash, key: key.into(), raw, signature, layout });
        if self.0.len() == CAPACITY {
            self.0.swap_remove(hash % CAPACITY);
        }
        self.0.push(pipeline.clone());
        pipeline
    }

    /// Pipelines with one signature share a layout, so that they can share bind groups too.
    fn bind_group_layout(&self, device: &Device, signature: u32) -> Result<GpuBindGroupLayout> {
        if let Some(other) = self.0.iter().find(|other| other.signature == signature) {
            return Ok(other.layout.clone());
        }
        let count = signature.ilog2();
        let entry = |at: u32| {
            let (entry, buffer) =
                (GpuBindGroupLayoutEntry::new(at, gpu_shader_stage::COMPUTE), GpuBufferBindingLayout::new());
            buffer.set_has_dynamic_offset(at == count);
            if at < count {
                let is_written = (signature >> at) & 1 == 1;
                buffer.set_type(if is_written {
                    GpuBufferBindingType::Storage
                } else {
                    GpuBufferBindingType::ReadOnlyStorage
                });
            }
            entry.set_buffer(&buffer);
            entry
        };
        let entries: Vec<_> = (0..count + 1).map(entry).collect();
        caught(device.raw.create_bind_group_layout(&GpuBindGroupLayoutDescriptor::new(&entries)))
    }
}

/// For the tuner, which compiles asynchronously.
impl Queue {
    pub fn known_pipeline(&self, dispatch: &Dispatch) -> Option<GpuComputePipeline> {
        self.pipelines.find(&dispatch.text, signature_of(dispatch)).map(|pipeline| pipeline.raw.clone())
    }

    pub fn describe_pipeline(&self, dispatch: &Dispatch) -> Result<GpuComputePipelineDescriptor> {
        let layout = self.pipelines.bind_group_layout(&self.device, signature_of(dispatch))?;
        Ok(describe(&self.device, &layout, &dispatch.source()))
    }

    pub fn adopt_pipeline(&mut self, dispatch: &Dispatch, raw: GpuComputePipeline) -> Result<()> {
        let layout = self.pipelines.bind_group_layout(&self.device, signature_of(dispatch))?;
        self.pipelines.insert(&dispatch.text, signature_of(dispatch), raw, layout);
        Ok(())
    }
}
