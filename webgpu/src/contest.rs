//! The dispatches with which the tuner holds a contest. They bind only buffers that the tuner makes for them.

use crate::kernel::{access, wgsl};
use crate::value::Type;
use crate::variants::Contest;
use crate::{Adapter, DispatchList, Location, View};
use margay::error::Result;
use margay::layout::reach;

/// How many elements of each output are compared between variants.
pub const SAMPLES: usize = 1024;

/// How many elements a view's buffer needs.
fn extent(view: &View) -> usize {
    (reach(view.shape(), &view.layout.strides, view.layout.offset).1.max(0) as usize + 1).min(view.capacity)
}

impl Contest {
    /// Numbers the buffers from 1 on, and returns the bytes of each. Buffer 0 is for the samples.
    pub fn number_buffers(&mut self) -> Vec<u64> {
        let (mut known, mut sizes) = (Vec::new(), vec![4 * (SAMPLES * self.outputs().len()) as u64]);
        for view in self.inputs.iter_mut().chain(&mut self.results) {
            if matches!(view.location, Location::Immediate(_)) {
                continue;
            }
            let at = known.iter().position(|&other| other == view.location).unwrap_or(known.len());
            if at == known.len() {
                known.push(view.location);
                sizes.push(16);
            }
            view.location = Location::Buffer(at + 1);
            let bytes = view.dtype.bytes_for(extent(view).next_multiple_of(view.dtype.block_size()));
            sizes[at + 1] = sizes[at + 1].max(bytes.next_multiple_of(16));
        }
        sizes
    }

    fn outputs(&self) -> &[View] {
        if self.results.is_empty() { &self.inputs[..1] } else { &self.results }
    }

    /// Gives every operand, the results too, the same contents before each variant's turn: floats get small values whose
    /// products add up exactly, and all else gets zeros, which are valid indices.
    pub fn fill(&self, adapter: Adapter) -> DispatchList {
        let mut list = DispatchList::new(adapter);
        for view in self.inputs.iter().chain(&self.results) {
            if matches!(view.location, Location::Buffer(_)) && !view.dtype.is_quantized() {
                let whole = View::whole(view.location, &[extent(view)], view.dtype);
                let mut kernel = list.kernel();
                kernel.float("unit", if view.dtype.is_float() { 0.25 } else { 0.0 }).write("y", &whole, Type::F32);
                wgsl!(kernel, "fn fill(i: u32) {{ put_y(i, (f32((i * i * 2654435761 + i) % 5) - 2) * p.unit); }}");
                kernel.each(whole.numel(), "fill");
            }
        }
        list
    }

    /// The call, with one of the entrants.
    pub fn turn(&self, adapter: Adapter, variant: &str) -> Result<DispatchList> {
        let mut list = DispatchList::new(adapter);
        list.on_trial = Some((self.class.name.clone(), variant.into()));
        list.push(&self.op, &self.inputs, &self.results)?;
        Ok(list)
    }

    /// Copies elements from all over each output to buffer 0, as floats.
    pub fn sample(&self, adapter: Adapter) -> DispatchList {
        let mut list = DispatchList::new(adapter);
        for (at, view) in self.outputs().iter().enumerate() {
            let view = if view.dtype.is_quantized() { view.raw() } else { view.clone() };
            let whole = View::whole(view.location, &[extent(&view)], view.dtype);
            let mut kernel = list.kernel();
            let n = kernel.bind(Location::Buffer(0), access::PUT_WORD);
            kernel.uint("first", at * SAMPLES).uint("length", whole.numel()).read("x", &whole, Type::F32);
            wgsl!(
                kernel,
                "fn sample(i: u32) {{ put_word{n}(p.first + i, bitcast<u32>(x(p.length - 1 - i * 2654435761 % p.length))); }}"
            );
            kernel.each(SAMPLES, "sample");
        }
        list
    }
}
