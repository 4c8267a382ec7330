//! The one queue that all shaders go through. It gathers dispatches in a command buffer, and hands that to the GPU
//! when asked to or when it is full. Each such batch is a *submission*, and has a number.

mod bind_groups;
mod device;
mod pipelines;
mod scratch;

use std::rc::Rc;

pub use device::Device;
use device::caught;
use js_sys::{Array, Function, Uint8Array, Uint32Array};
use margay::dtype::DType;
use margay::error::{Error, ErrorKind, Result};
use pipelines::{Pipeline, Pipelines, signature};
use scratch::Scratch;
use wasm_bindgen::{JsCast, JsValue};
use web_sys::*;

use crate::kernel::access;
use crate::{Adapter, Dispatch, DispatchList, Immediate, Location};

/// Each dispatch's uniforms start on a multiple of this many words.
const ALIGNMENT: usize = 64;
/// A submission has at most this many dispatches, so that the GPU starts on a long run of ops early.
const MAX_DISPATCHES: usize = 256;
/// It has room for this many aligned blocks of uniforms.
const BLOCKS: usize = MAX_DISPATCHES * Dispatch::MAX_WORDS / ALIGNMENT;

pub fn hash(words: impl IntoIterator<Item = u32>) -> usize {
    let mixed = words.into_iter().fold(0u32, |hash, word| (hash.rotate_left(5) ^ word).wrapping_mul(0x9e37_79b1));
    (mixed ^ (mixed >> 16)) as usize
}

/// A list of dispatches with the pipeline of each.
pub struct Executable {
    list: DispatchList,
    pipelines: Vec<Rc<Pipeline>>,
}

/// What an [`Executable`] runs on.
pub struct Arguments<'a> {
    /// The `GPUBuffer` of each [`Location::Buffer`].
    pub buffers: &'a Array,
    /// For each of those, a number from 1 up to 2³¹ that no other buffer ever has.
    pub ids: &'a [u32],
    /// The value of each [`Location::Immediate`], for [`Immediate::read`].
    pub immediates: &'a [u32],
}

pub struct Queue {
    pub adapter: Adapter,
    /// The number of the submission that is being encoded, or that will be next. The first is 1.
    pub submission: u32,
    /// How many dispatches have been queued.
    pub dispatches: f64,
    /// The ticket of the next dispatch that may fault. The first is 1.
    pub ticket: u32,
    /// While ops are being timed, the function that gives each compute pass its descriptor.
    pub describe_pass: Option<Function>,
    device: Device,
    queue: GpuQueue,
    /// The buffer in which submissions count themselves and kernels log faults: see `wgsl/storage.wgsl`.
    status: GpuBuffer,
    uniforms: GpuBuffer,
    /// The uniforms of the open submission, which are uploaded as it is submitted.
    words: Vec<u32>,
    /// How many dispatches have put their uniforms there.
    encoded: usize,
    /// The byte offset of each block of uniforms, in the form that `setBindGroup` takes without a copy.
    offsets: Uint32Array,
    scratch: Vec<Option<Scratch>>,
    last_scratch_id: u32,
    pipelines: Pipelines,
    bind_groups: Vec<bind_groups::Entry>,
    encoder: Option<GpuCommandEncoder>,
    pass: Option<GpuComputePassEncoder>,
    /// The dispatch that starts each submission. WebGPU drops a failed submission in silence, and this shows which ran.
    counter: Option<Rc<Executable>>,
}

impl Queue {
    pub fn new(device: Device, adapter: Adapter, status: GpuBuffer) -> Result<Self> {
        let bytes = 4 * (BLOCKS * ALIGNMENT + Dispatch::MAX_WORDS) as u32;
        let usage = gpu_buffer_usage::UNIFORM | gpu_buffer_usage::COPY_DST;
        let offsets: Vec<u32> = (0..BLOCKS).map(|block| (4 * ALIGNMENT * block) as u32).collect();
        let mut queue = Self {
            adapter,
            submission: 1,
            dispatches: 0.0,
            ticket: 1,
            describe_pass: None,
            queue: device.raw.queue(),
            uniforms: caught(device.raw.create_buffer(&GpuBufferDescriptor::new(bytes, usage)))?,
            device,
            status,
            words: Vec::new(),
            encoded: 0,
            offsets: Uint32Array::from(&offsets[..]),
            scratch: Vec::new(),
            last_scratch_id: 1 << 31,
            pipelines: Pipelines::default(),
            bind_groups: vec![Default::default(); bind_groups::CAPACITY],
            encoder: None,
            pass: None,
            counter: None,
        };
        let mut counter = DispatchList::new(adapter);
        let mut kernel = counter.kernel();
        kernel.bind(Location::Status, access::WORD | access::PUT_WORD);
        let submission = kernel.immediate(0, DType::I32);
        kernel.line(format_args!("fn submission() -> u32 {{ return {submission}; }}")).each(1, "count_submission");
        queue.counter = Some(Rc::new(queue.compile(counter)?));
        Ok(queue)
    }

    /// Finds or makes the pipelines of a list that is supported.
    pub fn compile(&mut self, list: DispatchList) -> Result<Executable> {
        let limit = self.device.max_bytes;
        if let Some(bytes) = list.scratch.iter().find(|&&bytes| bytes > limit) {
            let message = format_args!("needs a buffer of {bytes} bytes, but this GPU's limit is {limit}");
            return Err(Error::new(ErrorKind::OutOfMemory, message));
        }
        let mut pipelines = Vec::new();
        for dispatch in &list.dispatches {
            let signature = signature(dispatch.bindings.iter().map(|binding| binding.written));
            pipelines.push(match self.pipelines.find(&dispatch.text, signature) {
                Some(known) => known,
                None => self.pipelines.create(&self.device, &dispatch.text, signature, &dispatch.source())?,
            });
        }
        Ok(Executable { list, pipelines })
    }

    /// Queues a list. At the latest, it runs with the submission whose number is in `submission` afterwards.
    pub fn run(&mut self, executable: &Executable, arguments: &Arguments) -> Result<()> {
        for (at, &bytes) in executable.list.scratch.iter().enumerate() {
            self.reserve_scratch(at, bytes)?;
        }
        for (dispatch, pipeline) in executable.list.dispatches.iter().zip(&executable.pipelines) {
            if self.encoded == MAX_DISPATCHES {
                self.submit();
            }
            self.open()?;
            let block = self.push_uniforms(dispatch, arguments.immediates);
            let index = self.bind_group(dispatch, pipeline, arguments);
            self.begin_dispatch();
            let group = self.bind_groups[index].group.as_ref();
            self.encode(pipeline, group, block, [dispatch.groups[0], dispatch.groups[1], 1])?;
        }
        Ok(())
    }

    /// Queues a user's shader, which reads the first buffers and writes the last.
    pub fn run_shader(&mut self, source: &str, buffers: Vec<GpuBufferBinding>, groups: [u32; 3]) -> Result<()> {
        let signature = signature((0..buffers.len()).map(|at| at + 1 == buffers.len()));
        let pipeline = match self.pipelines.find(source, signature) {
            Some(known) => known,
            None => {
                // A shader that does not compile fails its whole submission, which should hold no earlier work.
                self.submit();
                self.pipelines.create(&self.device, source, signature, source)?
            }
        };
        self.open()?;
        let group = self.device.watched(GpuErrorFilter::Validation, || self.create_bind_group(&pipeline, buffers));
        self.begin_dispatch();
        self.encode(&pipeline, Some(&group), 0, groups)
    }

    /// Adds a dispatch's uniforms to the open submission, with its immediates and its ticket. Returns their block.
    fn push_uniforms(&mut self, dispatch: &Dispatch, immediates: &[u32]) -> u32 {
        let first = self.words.len();
        self.encoded += 1;
        self.words.extend(&dispatch.words);
        self.words.resize(self.words.len().next_multiple_of(ALIGNMENT), 0);
        for patch in &dispatch.patches {
            let bits = Immediate::read(immediates, patch.immediate).cast(patch.dtype);
            self.words[first + patch.word] = bits as u32;
            if patch.dtype.bits() == 64 {
                self.words[first + patch.word + 1] = (bits >> 32) as u32;
            }
        }
        dispatch.tickets.iter().for_each(|word| self.words[first + word] = self.ticket);
        self.ticket = self.ticket.wrapping_add(u32::from(!dispatch.tickets.is_empty()));
        (first / ALIGNMENT) as u32
    }

    /// Counts a dispatch, and starts a compute pass in the open submission unless one is in progress.
    fn begin_dispatch(&mut self) {
        self.dispatches += 1.0;
        let (None, Some(encoder)) = (&self.pass, &self.encoder) else { return };
        self.pass = Some(match self.describe_pass.as_ref().map(|describe| describe.call0(&JsValue::UNDEFINED)) {
            Some(Ok(descriptor)) => encoder.begin_compute_pass_with_descriptor(descriptor.unchecked_ref()),
            _ => encoder.begin_compute_pass(),
        });
    }

    /// Ends the compute pass that is in progress, if there is one.
    pub fn end_pass(&mut self) {
        self.pass.take().iter().for_each(GpuComputePassEncoder::end);
    }

    fn encode(&self, pipeline: &Pipeline, group: Option<&GpuBindGroup>, block: u32, [x, y, z]: [u32; 3]) -> Result<()> {
        let pass = self.pass.as_ref().expect("a pass is begun before a dispatch is encoded");
        pass.set_pipeline(&pipeline.raw);
        let offsets = &self.offsets;
        caught(
            pass.set_bind_group_with_u32_array_and_u32_and_dynamic_offsets_data_length(0, group, offsets, block, 1),
        )?;
        pass.dispatch_workgroups_with_workgroup_count_y_and_workgroup_count_z(x, y, z);
        Ok(())
    }

    /// Starts a submission, if none is open, with the dispatch that counts it.
    fn open(&mut self) -> Result<()> {
        let Some(counter) = self.encoder.is_none().then(|| self.counter.clone()).flatten() else { return Ok(()) };
        self.encoder = Some(self.device.raw.create_command_encoder());
        let immediates = &[self.submission, 0, DType::I32 as u32];
        self.run(&counter, &Arguments { buffers: &Array::new(), ids: &[], immediates })
    }

    /// The open submission's encoder, for copies and other commands that follow all that is queued.
    pub fn encoder(&mut self) -> Result<Option<GpuCommandEncoder>> {
        self.open()?;
        self.end_pass();
        Ok(self.encoder.clone())
    }

    /// Hands what is queued to the GPU.
    pub fn submit(&mut self) {
        let Some(encoder) = self.encoder.take() else { return };
        self.end_pass();
        let words = Uint8Array::new(&Uint32Array::from(&self.words[..]).buffer());
        self.device.watched(GpuErrorFilter::Validation, || {
            _ = self.queue.write_buffer_with_u32_and_u8_array(&self.uniforms, 0, &words);
            self.queue.submit(&[encoder.finish()]);
        });
        self.words.clear();
        self.encoded = 0;
        self.submission += 1;
    }
}
