//! Calls on a `GPUDevice` whose errors reach margay, and not the application that may share the device.

use js_sys::Function;
use margay::error::{Error, ErrorKind, Result};
use wasm_bindgen::prelude::*;
use web_sys::{GpuDevice, GpuErrorFilter};

pub struct Device {
    pub raw: GpuDevice,
    /// The size of the largest buffer that a kernel can bind.
    pub max_bytes: u64,
    /// JavaScript's function that is given the promise of each error scope.
    pub watch: Function,
}

impl Device {
    /// Runs `calls` in an error scope.
    pub fn watched<T>(&self, filter: GpuErrorFilter, calls: impl FnOnce() -> T) -> T {
        self.raw.push_error_scope(filter);
        let outcome = calls();
        _ = self.watch.call1(&JsValue::UNDEFINED, &self.raw.pop_error_scope());
        outcome
    }
}

/// Turns an exception from WebGPU into one of our errors.
pub fn caught<T>(outcome: std::result::Result<T, JsValue>) -> Result<T> {
    outcome.map_err(|thrown| {
        let message = String::from(js_sys::Error::unchecked_from_js(thrown).message());
        Error::new(ErrorKind::Value, format_args!("WebGPU refused a call: {message}"))
    })
}
