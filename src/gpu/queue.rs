//! Encodes programs into shared command buffers, with pipelines and bind groups cached.
//!
//! Tensors' buffers belong to JavaScript, and are only borrowed for a call. The cache of bind groups is all that holds
//! on to one, and it is bounded.

use std::rc::Rc;

use js_sys::{Array, Function, JsNullable, Uint8Array, Uint32Array};
use wasm_bindgen::prelude::*;
use web_sys::*;

use super::kernel::access;
use super::{Adapter, Dispatch, Place, Program};
use crate::dtype::DType;
use crate::error::{Result, ensure, error};

/// Uniforms start on multiples of this many words.
const ALIGNMENT: usize = 64;
/// The uniforms of one submission, in aligned blocks. The GPU starts on a long run of ops when they are used up.
const BLOCKS: usize = 256;
const MAX_PIPELINES: usize = 2048;
const BIND_GROUPS: usize = 4096;

pub fn hash(words: impl IntoIterator<Item = u32>) -> usize {
    let mixed = words.into_iter().fold(0u32, |hash, word| (hash.rotate_left(5) ^ word).wrapping_mul(0x9e37_79b1));
    (mixed ^ (mixed >> 16)) as usize
}

struct Pipeline {
    hash: usize,
    text: String,
    pipeline: GpuComputePipeline,
    /// A bit for each binding that is written, below a leading 1.
    signature: u32,
    layout: GpuBindGroupLayout,
}

/// A program with its pipelines.
pub struct Compiled {
    program: Program,
    pipelines: Vec<Rc<Pipeline>>,
}

/// What a program runs on.
pub struct Arguments<'a> {
    /// The `GPUBuffer` of each [`Place::Buffer`].
    pub buffers: &'a Array,
    /// For each of those, a number below 2³¹ that no other buffer ever has, and that is not 0.
    pub ids: &'a [u32],
    /// The bits of an immediate in float32, float64, int32, int64 or uint64.
    pub immediate: &'a dyn Fn(usize, DType) -> Result<u64>,
}

struct Scratch {
    id: u32,
    bytes: u64,
    buffer: GpuBuffer,
}

pub struct Queue {
    pub adapter: Adapter,
    /// The number of the submission that is being encoded, or that will be next. The first is 1.
    pub submission: u32,
    pub dispatches: f64,
    /// The ticket of the next dispatch that may fault. The first is 1.
    pub ticket: u32,
    /// Those of the program that ran last.
    pub ticket_holders: Vec<u32>,
    device: GpuDevice,
    queue: GpuQueue,
    max_bytes: u64,
    /// Is given the promise of each error scope.
    watch: Function,
    status: GpuBuffer,
    uniforms: GpuBuffer,
    words: Vec<u32>,
    offsets: Uint32Array,
    scratch: Vec<Option<Scratch>>,
    last_scratch_id: u32,
    pipelines: Vec<Rc<Pipeline>>,
    bind_groups: Vec<Option<(Vec<u32>, GpuBindGroup)>>,
    encoder: Option<GpuCommandEncoder>,
    pass: Option<GpuComputePassEncoder>,
    counter: Option<Rc<Compiled>>,
}

fn host<T>(outcome: std::result::Result<T, JsValue>) -> Result<T> {
    outcome.map_err(|thrown| {
        let message = String::from(js_sys::Error::unchecked_from_js(thrown).message());
        error!(Value, "WebGPU refused a call: {message}")
    })
}

impl Queue {
    pub fn new(
        device: GpuDevice,
        adapter: Adapter,
        max_bytes: u64,
        status: GpuBuffer,
        watch: Function,
    ) -> Result<Self> {
        let bytes = 4 * (BLOCKS * ALIGNMENT + Dispatch::MAX_WORDS) as u32;
        let usage = gpu_buffer_usage::UNIFORM | gpu_buffer_usage::COPY_DST;
        let offsets: Vec<u32> = (0..BLOCKS).map(|block| (4 * ALIGNMENT * block) as u32).collect();
        let mut queue = Self {
            adapter,
            submission: 1,
            dispatches: 0.0,
            ticket: 1,
            ticket_holders: Vec::new(),
            queue: device.queue(),
            uniforms: host(device.create_buffer(&GpuBufferDescriptor::new(bytes, usage)))?,
            device,
            max_bytes,
            watch,
            status,
            words: Vec::new(),
            offsets: Uint32Array::from(&offsets[..]),
            scratch: Vec::new(),
            last_scratch_id: 1 << 31,
            pipelines: Vec::new(),
            bind_groups: vec![None; BIND_GROUPS],
            encoder: None,
            pass: None,
            counter: None,
        };
        let mut counter = Program::new(adapter);
        let mut kernel = counter.kernel();
        kernel.bind(Place::Status, access::WORD | access::PUT_WORD);
        let submission = kernel.immediate(0, DType::I32);
        kernel.line(format_args!("fn submission() -> u32 {{ return {submission}; }}")).each(1, "count_submission");
        queue.counter = Some(Rc::new(queue.compile(counter)?));
        Ok(queue)
    }

    /// Runs `calls` in an error scope, so that what goes wrong is reported to us and not to the application.
    fn watched<T>(&self, filter: GpuErrorFilter, calls: impl FnOnce() -> T) -> T {
        self.device.push_error_scope(filter);
        let outcome = calls();
        _ = self.watch.call1(&JsValue::UNDEFINED, &self.device.pop_error_scope());
        outcome
    }

    fn bind_group_layout(&self, signature: u32) -> Result<GpuBindGroupLayout> {
        if let Some(other) = self.pipelines.iter().find(|other| other.signature == signature) {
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
        host(self.device.create_bind_group_layout(&GpuBindGroupLayoutDescriptor::new(&entries)))
    }

    fn pipeline(&mut self, dispatch: &Dispatch) -> Result<Rc<Pipeline>> {
        let hash = hash(dispatch.text.bytes().map(u32::from));
        if let Some(known) = self.pipelines.iter().find(|known| known.hash == hash && known.text == dispatch.text) {
            return Ok(known.clone());
        }
        let signature =
            dispatch.bindings.iter().rev().fold(1, |bits, binding| (bits << 1) | u32::from(binding.written));
        let layout = self.bind_group_layout(signature)?;
        let pipeline = self.watched(GpuErrorFilter::Validation, || {
            let module = self.device.create_shader_module(&GpuShaderModuleDescriptor::new(&dispatch.source()));
            let layouts = [JsNullable::wrap(layout.clone())];
            let layout = self.device.create_pipeline_layout(&GpuPipelineLayoutDescriptor::new(&layouts));
            let descriptor = GpuComputePipelineDescriptor::new(&layout, &GpuProgrammableStage::new(&module));
            // A driver's compiler may give up on a valid shader.
            self.watched(GpuErrorFilter::Internal, || self.device.create_compute_pipeline(&descriptor))
        });
        let pipeline = Rc::new(Pipeline { hash, text: dispatch.text.clone(), pipeline, signature, layout });
        if self.pipelines.len() == MAX_PIPELINES {
            self.pipelines.swap_remove(hash % MAX_PIPELINES);
        }
        self.pipelines.push(pipeline.clone());
        Ok(pipeline)
    }

    /// Finds or makes the pipelines of a program that is supported.
    pub fn compile(&mut self, program: Program) -> Result<Compiled> {
        for &bytes in &program.scratch {
            let limit = self.max_bytes;
            ensure!(bytes <= limit, OutOfMemory, "needs a buffer of {bytes} bytes, but this GPU's limit is {limit}");
        }
        let pipelines = program.dispatches.iter().map(|dispatch| self.pipeline(dispatch)).collect::<Result<_>>()?;
        Ok(Compiled { program, pipelines })
    }

    fn reserve_scratch(&mut self, at: usize, bytes: u64) -> Result<()> {
        self.scratch.resize_with(self.scratch.len().max(at + 1), || None);
        if self.scratch[at].as_ref().is_some_and(|scratch| scratch.bytes >= bytes) {
            return Ok(());
        }
        if let Some(old) = self.scratch[at].take() {
            self.submit();
            old.buffer.destroy();
        }
        let bytes = (bytes + bytes / 4).next_multiple_of(1 << 16).min(self.max_bytes);
        let descriptor = GpuBufferDescriptor::new(bytes as u32, gpu_buffer_usage::STORAGE);
        let buffer = host(self.watched(GpuErrorFilter::OutOfMemory, || self.device.create_buffer(&descriptor)))?;
        self.last_scratch_id += 1;
        self.scratch[at] = Some(Scratch { id: self.last_scratch_id, bytes, buffer });
        Ok(())
    }

    pub fn scratch_bytes(&self) -> u64 {
        self.scratch.iter().flatten().map(|scratch| scratch.bytes).sum()
    }

    /// Lets go of every buffer that is not its own, and with `scratch` of those too.
    pub fn release(&mut self, scratch: bool) {
        self.bind_groups.fill(None);
        if scratch {
            self.submit();
            self.scratch.drain(..).flatten().for_each(|scratch| scratch.buffer.destroy());
        }
    }

    /// The position in the cache of a dispatch's bind group.
    fn bind_group(&mut self, dispatch: &Dispatch, pipeline: &Pipeline, arguments: &Arguments) -> usize {
        let scratch = |at: usize| self.scratch[at].as_ref().expect("scratch is reserved before a program runs");
        let ids = dispatch.bindings.iter().map(|binding| match binding.place {
            Place::Buffer(at) => arguments.ids[at],
            Place::Scratch(at) => scratch(at).id,
            _ => 0,
        });
        let key = ids.chain([pipeline.signature]);
        let place = hash(key.clone()) % BIND_GROUPS;
        if self.bind_groups[place].as_ref().is_some_and(|(known, _)| key.clone().eq(known.iter().copied())) {
            return place;
        }
        let buffers = dispatch.bindings.iter().map(|binding| match binding.place {
            Place::Buffer(at) => GpuBufferBinding::new(arguments.buffers.get(at as u32).unchecked_ref()),
            Place::Scratch(at) => GpuBufferBinding::new(&scratch(at).buffer),
            _ => GpuBufferBinding::new(&self.status),
        });
        let uniforms = GpuBufferBinding::new(&self.uniforms);
        uniforms.set_size(4 * Dispatch::MAX_WORDS as u32);
        let entries: Vec<_> = (0..)
            .zip(buffers.chain([uniforms]))
            .map(|(at, buffer)| GpuBindGroupEntry::new_with_gpu_buffer_binding(at, &buffer))
            .collect();
        let descriptor = GpuBindGroupDescriptor::new(&entries, &pipeline.layout);
        self.bind_groups[place] = Some((key.collect(), self.device.create_bind_group(&descriptor)));
        place
    }

    /// Queues a program. It runs with the submission whose number is in `submission` afterwards, at the latest.
    pub fn run(&mut self, compiled: &Compiled, arguments: &Arguments) -> Result<()> {
        for (at, &bytes) in compiled.program.scratch.iter().enumerate() {
            self.reserve_scratch(at, bytes)?;
        }
        for (dispatch, pipeline) in compiled.program.dispatches.iter().zip(&compiled.pipelines) {
            if self.words.len() + dispatch.words.len() > BLOCKS * ALIGNMENT {
                self.submit();
            }
            self.open()?;
            let first = self.words.len();
            self.words.extend(&dispatch.words);
            self.words.resize(self.words.len().next_multiple_of(ALIGNMENT), 0);
            for patch in &dispatch.patches {
                let bits = (arguments.immediate)(patch.immediate, patch.dtype)?;
                self.words[first + patch.word] = bits as u32;
                if patch.dtype.bits() == 64 {
                    self.words[first + patch.word + 1] = (bits >> 32) as u32;
                }
            }
            if let Some(word) = dispatch.ticket {
                self.words[first + word] = self.ticket;
                self.ticket = self.ticket.wrapping_add(1);
            }
            let place = self.bind_group(dispatch, pipeline, arguments);
            let Some(encoder) = &self.encoder else { unreachable!() };
            let pass = self.pass.get_or_insert_with(|| encoder.begin_compute_pass());
            let group = self.bind_groups[place].as_ref().map(|(_, group)| group);
            pass.set_pipeline(&pipeline.pipeline);
            let block = (first / ALIGNMENT) as u32;
            host(pass.set_bind_group_with_u32_array_and_u32_and_dynamic_offsets_data_length(
                0,
                group,
                &self.offsets,
                block,
                1,
            ))?;
            pass.dispatch_workgroups_with_workgroup_count_y(dispatch.groups[0], dispatch.groups[1]);
            self.dispatches += 1.0;
        }
        self.ticket_holders.clone_from(&compiled.program.ticket_holders);
        Ok(())
    }

    /// Starts a submission, if none is open, with the dispatch that counts it.
    fn open(&mut self) -> Result<()> {
        let Some(counter) = self.encoder.is_none().then(|| self.counter.clone()).flatten() else { return Ok(()) };
        self.encoder = Some(self.device.create_command_encoder());
        let submission = self.submission;
        self.run(&counter, &Arguments { buffers: &Array::new(), ids: &[], immediate: &|_, _| Ok(submission.into()) })
    }

    /// The open submission's encoder, for commands that follow all that is queued.
    pub fn encoder(&mut self) -> Result<Option<GpuCommandEncoder>> {
        self.open()?;
        self.pass.take().iter().for_each(GpuComputePassEncoder::end);
        Ok(self.encoder.clone())
    }

    /// Hands what is queued to the GPU.
    pub fn submit(&mut self) {
        let Some(encoder) = self.encoder.take() else { return };
        self.pass.take().iter().for_each(GpuComputePassEncoder::end);
        // A copy, since some hosts refuse views of shared memory.
        let words = Uint8Array::new(&Uint32Array::from(&self.words[..]).buffer());
        self.watched(GpuErrorFilter::Validation, || {
            _ = self.queue.write_buffer_with_u32_and_u8_array(&self.uniforms, 0, &words);
            self.queue.submit(&[encoder.finish()]);
        });
        self.words.clear();
        self.submission += 1;
    }
}
