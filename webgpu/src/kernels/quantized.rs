//! Quantised tensors: kernels expand their elements as they read them, and copies move their blocks as bits.

use super::Lower;
use crate::kernel::{Kernel, wgsl};
use crate::{DispatchList, View};
use margay::dtype::DType;
use margay::error::Result;
use margay::ops::index::IndexSelect;
use margay::ops::quantized::PickBlocks;

impl Kernel<'_> {
    /// Lets the library read the blocks in binding `n`. A kernel reads those of one buffer only.
    pub(crate) fn expands(&mut self, n: usize, dtype: DType) {
        match self.expanded.replace((n, dtype)) {
            Some(earlier) => self.list.supported &= earlier == (n, dtype),
            None => _ = wgsl!(self.variant(dtype.name()), "fn stored(i: u32) -> u32 {{ return word{n}(i); }}"),
        }
    }
}

impl View {
    /// The bits of a view whose rows are whole blocks, each of which has an even number of bytes.
    pub(crate) fn block_bits(&self) -> Self {
        let (size, mut layout) = (self.dtype.block_size(), self.layout.clone());
        let halves = self.dtype.bytes_for(size) as usize / 2;
        layout.strides.iter_mut().for_each(|stride| *stride = *stride / size as isize * halves as isize);
        layout.offset = layout.offset / size * halves;
        if let (Some(length), Some(stride)) = (layout.shape.last_mut(), layout.strides.last_mut()) {
            (*length, *stride) = (*length / size * halves, 1);
        }
        Self { dtype: DType::U16, layout, capacity: self.capacity / size * halves, ..*self }
    }
}

impl Lower for PickBlocks {
    fn lower(&self, list: &mut DispatchList, inputs: &[View], results: &[View]) -> Result<()> {
        IndexSelect { dim: self.dim }.lower(
            list,
            &[inputs[0].block_bits(), inputs[1].clone()],
            &[results[0].block_bits()],
        )
    }
}
