//! The queue of one device.

use js_sys::{Array, Function};
use margay::error::Result;
use wasm_bindgen::prelude::*;
use web_sys::{GpuBuffer, GpuBufferBinding, GpuCommandEncoder, GpuDevice};

use super::call::Calls;
use crate::queue::{Arguments, Device, Queue};
use crate::{Adapter, Matrices};

#[wasm_bindgen]
pub struct GpuQueue {
    pub(super) queue: Queue,
    calls: Calls,
}

#[wasm_bindgen]
impl GpuQueue {
    /// `traits` has a bit for each of: a software adapter, subgroups, `shader-f16`, flushed subnormal halves, and
    /// subgroup matrices of halves. `limits` has the storage buffers of a kernel, the bytes of a workgroup, and the size
    /// and the lanes of subgroup matrices, which are 0 if there are none.
    #[wasm_bindgen(constructor)]
    pub fn new(
        #[wasm_bindgen(unchecked_param_type = "object")] device: GpuDevice,
        #[wasm_bindgen(unchecked_param_type = "object")] status: GpuBuffer,
        traits: u32,
        limits: &[usize],
        max_bytes: u32,
        watch: Function,
    ) -> Result<GpuQueue> {
        console_error_panic_hook::set_once();
        let [software, subgroups, f16, flushes_halves, of_halves] = [1, 2, 4, 8, 16].map(|bit| traits & bit != 0);
        let [buffers, workgroup_bytes, size, lanes] = [0, 1, 2, 3].map(|at| limits[at]);
        let matrices = (size > 0).then_some(Matrices { size, of_halves, lanes });
        let adapter = Adapter { software, subgroups, f16, flushes_halves, buffers, workgroup_bytes, matrices };
        let device = Device { raw: device, max_bytes: max_bytes.into(), watch };
        Ok(Self { queue: Queue::new(device, adapter, status)?, calls: Calls::new() })
    }

    /// Queues a call that the op's rule has accepted. `words` has an id for each operand, which is 0 for an immediate;
    /// from `immediates` on the inputs' values; and from `call` on the call. One array costs less to pass than three.
    /// Returns the number of the call's submission, or 0 if WGSL cannot do it.
    pub fn run(&mut self, words: &[u32], immediates: usize, call: usize, buffers: &Array) -> Result<u32> {
        let arguments = Arguments { buffers, ids: &words[..immediates], immediates: &words[immediates..call] };
        Ok(if self.calls.run(&mut self.queue, &words[call..], &arguments)? { self.queue.submission } else { 0 })
    }

    /// Queues a user's shader on some `GPUBufferBinding`s, of which it writes the last.
    #[wasm_bindgen(js_name = runShader)]
    pub fn run_shader(&mut self, source: &str, buffers: Vec<JsValue>, x: u32, y: u32, z: u32) -> Result<()> {
        self.queue.run_shader(source, buffers.into_iter().map(GpuBufferBinding::unchecked_from_js).collect(), [x, y, z])
    }

    /// The open submission's encoder, for commands that follow all that is queued.
    #[wasm_bindgen(unchecked_return_type = "object")]
    pub fn encoder(&mut self) -> Result<Option<GpuCommandEncoder>> {
        self.queue.encoder()
    }

    /// Ends the compute pass that is in progress. Each later one gets its descriptor from `describe`, if that is given.
    #[wasm_bindgen(js_name = describePasses)]
    pub fn describe_passes(&mut self, describe: Option<Function>) {
        self.queue.end_pass();
        self.queue.describe_pass = describe;
    }

    pub fn submit(&mut self) {
        self.queue.submit();
    }

    /// The number of the submission that is being encoded, or that will be next.
    pub fn submission(&self) -> u32 {
        self.queue.submission
    }

    /// The ticket of the next dispatch that may fault.
    pub fn ticket(&self) -> u32 {
        self.queue.ticket
    }

    pub fn dispatches(&self) -> f64 {
        self.queue.dispatches
    }

    #[wasm_bindgen(js_name = scratchBytes)]
    pub fn scratch_bytes(&self) -> f64 {
        self.queue.scratch_bytes() as f64
    }

    /// Lets go of every tensor's buffer, and with `scratch` destroys the queue's scratch buffers too.
    pub fn release(&mut self, scratch: bool) {
        self.queue.forget_bind_groups();
        if scratch {
            self.queue.destroy_scratch();
        }
    }
}
