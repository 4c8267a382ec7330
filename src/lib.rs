//! The tensor core of margay.
//!
//! Imports point one way: [`dtype`], [`layout`] ← [`tensor`] ← [`ops`] ← [`cpu`], [`gpu`] ← [`graph`] ← `bindings`.

pub mod error;

pub mod cpu;
pub mod dtype;
pub mod formats;
pub mod gpu;
pub mod graph;
pub mod layout;
pub mod ops;
pub mod tensor;

#[cfg(target_arch = "wasm32")]
pub mod bindings;
