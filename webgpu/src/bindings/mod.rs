//! All that is exported to `pkg-template/webgpu`.

mod call;
mod graph;
mod queue;
mod tuner;
