//! All that is exported to JavaScript.
//!
//! `tensor` is the class behind `margay/core`. The main entry owns its tensors itself, and calls through `frame`.

#[allow(unsafe_code)]
mod dense;
#[allow(unsafe_code)]
mod fingerprint;
mod formats;
#[allow(unsafe_code)]
mod frame;
#[allow(unsafe_code)]
mod gpu;
#[allow(unsafe_code)]
mod graph;
#[allow(unsafe_code)]
mod host;
mod table;
mod tensor;
mod threads;

pub use tensor::{Call, Tensor};
use wasm_bindgen::prelude::*;

use crate::error::Error;

impl From<Error> for JsValue {
    /// An `Error` whose name is that of the class that the TypeScript side turns it into.
    fn from(error: Error) -> Self {
        let thrown = js_sys::Error::new(error.message());
        thrown.set_name(error.kind().class_name());
        thrown.into()
    }
}
