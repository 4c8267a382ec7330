//! Seeded property tests: each kernel against a plain loop, over odd sizes, strides and offsets.

mod layers;
mod pointwise;
mod products;
mod quantized;
mod reductions;
mod support;
