//! All that is exported to JavaScript.
//!
//! `tensor` is the class behind `margay/core`. The main entry owns its tensors itself, and calls through `frame`.

#[allow(unsafe_code)]
mod dense;
mod dtypes;
#[allow(unsafe_code)]
mod fingerprint;
#[allow(unsafe_code)]
mod frame;
#[allow(unsafe_code)]
mod graph;
#[allow(unsafe_code)]
mod host;
mod tensor;
mod threads;

pub use tensor::{Call, Tensor};
