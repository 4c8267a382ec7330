//! The GPU's queue, for `pkg-template/gpu`. It runs the call that `frame` has just planned.

use js_sys::{Array, Function};
use wasm_bindgen::prelude::*;
use web_sys::{GpuBuffer, GpuCommandEncoder, GpuDevice};

use super::frame::{self, Planned};
use crate::cpu;
use crate::dtype::{Category, DType};
use crate::error::Result;
use crate::gpu::queue::{Arguments, Compiled, Queue, hash};
use crate::gpu::{Adapter, Place, Program, View};
use crate::ops::Op;
use crate::tensor::{Operand, Role};

/// The calls whose programs are remembered.
const PROGRAMS: usize = 2048;

/// The bits of an operand's one element in a compute type.
pub(super) fn bits_of(operand: &Operand, dtype: DType) -> Result<u64> {
    let mut bits = 0u64;
    // SAFETY: a compute type has at most 64 bits, and wasm is little-endian.
    let target = unsafe { Operand::from_raw_parts((&raw mut bits).cast(), 1, dtype, &[], &[], 0) };
    let single = crate::layout::Layout { offset: operand.offset(), ..Default::default() };
    cpu::assign(&target, &operand.with_layout(&single)?);
    Ok(bits)
}

/// The dtype of an operand's view. A plain number gets the narrowest compute type of its category that holds it.
pub(super) fn dtype_of(operand: &Operand) -> Result<DType> {
    Ok(match operand.role() {
        Role::Number(Category::Float) => DType::F32,
        Role::Number(_) if f64::from_bits(bits_of(operand, DType::F64)?).abs() <= i32::MAX.into() => DType::I32,
        Role::Number(_) => DType::I64,
        _ => operand.dtype(),
    })
}

/// Where operand `at` is. Operands with one id share the first's buffer, and 0 is the id of an immediate.
fn place_of(ids: &[u32], at: usize) -> Place {
    match ids[at] {
        0 => Place::Immediate(at),
        id => Place::Buffer(ids.iter().position(|&other| other == id).unwrap_or(at)),
    }
}

#[wasm_bindgen]
pub struct GpuQueue {
    pub(super) queue: Queue,
    /// Direct-mapped by all that a program depends on. `None` is a call that WGSL cannot do.
    programs: Vec<(Vec<u32>, Option<Compiled>)>,
    key: Vec<u32>,
}

impl GpuQueue {
    fn lower(&mut self, op: usize, call: &Planned, ids: &[u32]) -> Result<Option<Compiled>> {
        let mut views = Vec::new();
        for (at, input) in call.inputs.iter().enumerate() {
            views.push(View { dtype: dtype_of(input)?, ..View::of(input, place_of(ids, at)) });
        }
        for result in call.results {
            views.push(View::whole(Place::Buffer(views.len()), result.shape(), result.dtype()));
        }
        let ((inputs, results), mut program) = (views.split_at(call.inputs.len()), Program::new(self.queue.adapter));
        program.push(&Op::parse(op, call.attributes)?, inputs, results)?;
        program.supported.then(|| self.queue.compile(program)).transpose()
    }

    fn run_planned(&mut self, op: usize, call: &Planned, ids: &[u32], buffers: &Array) -> Result<usize> {
        let key = &mut self.key;
        key.clear();
        key.extend([op as u32, call.results.len() as u32]);
        key.extend(
            call.attributes.iter().flat_map(|number| [number.to_bits() as u32, (number.to_bits() >> 32) as u32]),
        );
        for (at, input) in call.inputs.iter().enumerate() {
            let role = if let Role::Number(category) = input.role() { category as usize } else { 3 };
            let (place, offset) = match place_of(ids, at) {
                Place::Buffer(first) => (first, input.offset()),
                _ => (usize::MAX, 0),
            };
            let words = [role, dtype_of(input)? as usize, place, offset, input.capacity(), input.rank()];
            key.extend(words.iter().chain(input.shape()).map(|&word| word as u32));
            key.extend(input.strides().iter().map(|&stride| stride as u32));
        }
        let place = hash(key.iter().copied()) % PROGRAMS;
        if self.programs[place].0 != *key {
            self.programs[place] = (key.clone(), self.lower(op, call, ids)?);
        }
        let Some(compiled) = &self.programs[place].1 else { return Ok(0) };
        self.queue
            .run(compiled, &Arguments { buffers, ids, immediate: &|at, dtype| bits_of(&call.inputs[at], dtype) })?;
        Ok(self.queue.submission as usize)
    }
}

#[wasm_bindgen]
impl GpuQueue {
    /// `traits` has a bit for each of: a software adapter, subgroups, `shader-f16`, and flushed subnormal halves.
    #[wasm_bindgen(constructor)]
    pub fn new(
        #[wasm_bindgen(unchecked_param_type = "object")] device: GpuDevice,
        #[wasm_bindgen(unchecked_param_type = "object")] status: GpuBuffer,
        traits: u32,
        buffers: usize,
        max_bytes: u32,
        watch: Function,
    ) -> Result<GpuQueue> {
        let [software, subgroups, f16, flushes_halves] = [1, 2, 4, 8].map(|bit| traits & bit != 0);
        let adapter = Adapter { software, subgroups, f16, flushes_halves, buffers };
        let programs = std::iter::repeat_with(Default::default).take(PROGRAMS).collect();
        Ok(Self { queue: Queue::new(device, adapter, max_bytes.into(), status, watch)?, programs, key: Vec::new() })
    }

    /// Queues the call in the frame, with an id and a buffer for each input and then each result. Returns the number of
    /// its submission, 0 if WGSL cannot do it, or −1 for an error.
    ///
    /// # Safety
    /// `plan` accepts the call and gives the results, and the address of each input whose id is 0 is filled in.
    pub unsafe fn run(&mut self, op: usize, inputs: usize, attributes: usize, ids: &[u32], buffers: &Array) -> i32 {
        // SAFETY: the same contract. Only immediates are read.
        unsafe {
            frame::with_planned(inputs, attributes, ids.len() - inputs, |call| self.run_planned(op, call, ids, buffers))
        }
    }

    /// The open submission's encoder, for commands that follow all that is queued.
    #[wasm_bindgen(unchecked_return_type = "object")]
    pub fn encoder(&mut self) -> Result<Option<GpuCommandEncoder>> {
        self.queue.encoder()
    }

    pub fn submit(&mut self) {
        self.queue.submit();
    }

    pub fn submission(&self) -> u32 {
        self.queue.submission
    }

    /// The ticket of the next dispatch that may fault.
    pub fn ticket(&self) -> u32 {
        self.queue.ticket
    }

    /// The [`Program::ticket_holders`] of the graph's segment that has just been queued.
    #[wasm_bindgen(js_name = ticketHolders)]
    pub fn ticket_holders(&self) -> Vec<u32> {
        self.queue.ticket_holders.clone()
    }

    pub fn dispatches(&self) -> f64 {
        self.queue.dispatches
    }

    #[wasm_bindgen(js_name = scratchBytes)]
    pub fn scratch_bytes(&self) -> f64 {
        self.queue.scratch_bytes() as f64
    }

    pub fn release(&mut self, scratch: bool) {
        self.queue.release(scratch);
    }
}
