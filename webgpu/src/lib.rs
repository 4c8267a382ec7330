//! margay's wasm module for WebGPU, which `init()` loads. `docs/webgpu.md` describes the scheme.
//!
//! An op or a graph is *lowered* to a [`DispatchList`]: WGSL shaders with their bindings and uniforms, as plain data.
//! `queue` encodes such lists through web-sys. The module has a memory of its own and never sees a tensor's elements,
//! apart from the single values that are passed as an [`Immediate`].

#[cfg(target_arch = "wasm32")]
mod contest;
mod dispatch;
mod formula;
mod fours;
pub mod graph;
#[allow(unsafe_code)]
mod immediate;
mod join;
mod kernel;
mod kernels;
mod library;
mod merge;
pub mod numerical;
mod rows;
mod value;
pub mod variants;
mod view;

#[cfg(target_arch = "wasm32")]
mod bindings;
#[cfg(target_arch = "wasm32")]
mod queue;

pub use dispatch::{Adapter, Binding, Dispatch, DispatchList, Matrices, Patch};
pub use immediate::Immediate;
pub use kernels::pointwise::{Link, Transform};
pub use kernels::variants as runnable_variants;
pub use view::{Location, View};
