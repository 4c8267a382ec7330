//! The two sides of the thread pool in `pkg-template/threads`, and the switch for relaxed SIMD.

use wasm_bindgen::prelude::*;

use crate::cpu::parallel::team::{self, Host};
use crate::cpu::simd::relaxed;

#[wasm_bindgen]
extern "C" {
    /// A [`Host`] in JavaScript.
    #[wasm_bindgen(typescript_type = "{ noteWork(nanos: number): void; wait(nanos: number): number; fail(): void }")]
    pub type Pool;
    #[wasm_bindgen(method, js_name = noteWork)]
    fn tell_of_work(this: &Pool, nanos: f64);
    #[wasm_bindgen(method, js_name = wait)]
    fn wait_for_workers(this: &Pool, nanos: f64) -> f64;
    #[wasm_bindgen(method, js_name = fail)]
    fn fail_job(this: &Pool);
}

impl Host for Pool {
    fn note_work(&self, nanos: f64) {
        self.tell_of_work(nanos);
    }

    fn wait(&self, nanos: f64) -> f64 {
        self.wait_for_workers(nanos)
    }

    fn fail(&self) {
        self.fail_job();
    }
}

#[wasm_bindgen(js_name = setPool)]
pub fn set_pool(pool: Pool) {
    team::set_host(Box::leak(Box::new(pool)));
}

#[wasm_bindgen(js_name = boardAddress)]
pub fn board_address() -> *const u8 {
    std::ptr::from_ref(&team::BOARD).cast()
}

#[wasm_bindgen(js_name = cancelJob)]
pub fn cancel_job() {
    team::cancel();
}

#[wasm_bindgen(js_name = serveJobs)]
pub fn serve_jobs(thread: usize, kernels: u32) {
    team::serve(thread, kernels);
}

#[wasm_bindgen(js_name = abandonTask)]
pub fn abandon_task() {
    team::abandon();
}

/// Tells the kernels that the module was patched to relaxed SIMD.
#[wasm_bindgen(js_name = noteRelaxed)]
pub fn note_relaxed() {
    relaxed::turn_on();
}
