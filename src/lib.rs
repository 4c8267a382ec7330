//! The tensor core of margay.
//!
//! Imports point one way: [`dtype`], [`layout`] ← [`tensor`] ← [`ops`] ← [`cpu`], [`gpu`] ← [`graph`] ← `bindings`.
//!
//! `unsafe` is refused outside the modules that are declared with `allow(unsafe_code)`.

pub mod error;

pub mod cpu;
pub mod dtype;
pub mod formats;
pub mod gpu;
pub mod graph;
pub mod layout;
pub mod ops;
#[allow(unsafe_code)]
pub mod tensor;

#[cfg(target_arch = "wasm32")]
pub mod bindings;
