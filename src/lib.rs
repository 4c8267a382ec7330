//! The tensor core of margay.
//!
//! Imports point one way: [`dtype`], [`layout`] ← [`tensor`] ← [`ops`] ← [`cpu`] ← [`graph`] ← `bindings`.
//! The `webgpu` and `formats` crates build on this one without its `cpu` feature.
//!
//! `unsafe` is refused outside the modules that are declared with `allow(unsafe_code)`.

pub mod error;

#[cfg(feature = "cpu")]
pub mod cpu;
pub mod dtype;
#[cfg(feature = "cpu")]
pub mod fingerprint;
pub mod graph;
pub mod layout;
pub mod ops;
#[cfg(target_arch = "wasm32")]
pub mod pieces;
#[allow(unsafe_code)]
pub mod tensor;

#[cfg(all(target_arch = "wasm32", feature = "cpu"))]
pub mod bindings;
