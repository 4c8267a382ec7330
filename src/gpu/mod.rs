//! The WebGPU back end. An op is lowered to a [`Program`] of WGSL dispatches, which is plain data; `queue` runs
//! programs through web-sys. `docs/webgpu.md` describes the scheme.

mod formula;
mod kernel;
mod kernels;
mod library;
mod program;
mod rows;
mod value;
mod view;

#[cfg(target_arch = "wasm32")]
pub mod queue;

pub use kernels::pointwise::{Link, Transform};
pub use program::{Adapter, Binding, Dispatch, Patch, Program};
pub use view::{Place, View};
