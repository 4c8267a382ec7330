//! A graph that has been through the passes, and the table that tells where its buffers are in one run.

use super::{Action, Block, Graph, Kind, Place, Target, View};
use crate::layout::Layout;
use crate::tensor::{Operand, Role};

/// Where a buffer or a block is in the CPU's memory. `pkg-template/graph/compiled.ts` mirrors this layout.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Entry {
    /// The value of a plain number.
    pub number: u64,
    pub address: *mut u8,
    /// How many elements the buffer's views have moved since they were recorded.
    pub shift: isize,
    pub length: usize,
}

pub struct Program {
    pub graph: Graph,
    /// How many leading nodes compute constants, and so run only once.
    pub prelude: usize,
    /// Where each buffer lies.
    pub places: Vec<Place>,
    pub blocks: Vec<Block>,
    /// An entry for each recorded buffer, then one for each block. No buffer that is written may overlap another.
    pub table: Vec<Entry>,
}

impl Program {
    /// Runs the passes.
    pub fn new(graph: Graph, target: &Target) -> Self {
        Self::with_pass(graph, target, |_| {})
    }

    /// Runs the passes, and a device's own one after the chains are fused and before memory is planned.
    #[cold]
    pub fn with_pass(mut graph: Graph, target: &Target, pass: impl FnOnce(&mut Graph)) -> Self {
        let recorded = graph.buffers.len();
        graph.split_overwritten();
        graph.share_repeated();
        graph.remove_dead();
        let mut nodes = graph.take_constant();
        graph.fuse(target);
        graph.cut_into_bands(target);
        pass(&mut graph);
        let prelude = nodes.len();
        nodes.append(&mut graph.nodes);
        graph.nodes = nodes;
        let (places, blocks) = graph.plan_memory(recorded, prelude, target);
        let entry = Entry { number: 0, address: std::ptr::null_mut(), shift: 0, length: 0 };
        Self { table: vec![entry; recorded + blocks.len()], graph, prelude, places, blocks }
    }

    /// The bytes of each block, with all bits flipped for one that is kept.
    pub fn block_sizes(&self) -> Vec<i32> {
        self.blocks.iter().map(|block| block.bytes as i32 ^ -i32::from(block.is_kept)).collect()
    }

    /// For each recorded node, the first step that does its work: −1 if none does, and −2 if it runs only once.
    pub fn steps(&self, recorded: usize) -> Vec<i32> {
        let mut steps = vec![-1; recorded];
        for (at, node) in self.graph.nodes.iter().enumerate().rev() {
            let step = at.checked_sub(self.prelude).map_or(-2, |step| step as i32);
            // The other sources of a node that is not fused are repeats of it, which were removed.
            let count =
                if matches!(node.action, Action::Fused(_) | Action::Joined(_)) { node.sources.len() } else { 1 };
            node.sources[..count].iter().for_each(|&source| steps[source] = step);
        }
        steps
    }

    /// A view as the table places it. With `rebases` it starts its storage, as a kernel expects of a result.
    ///
    /// # Safety
    /// If the operand goes to a kernel, the view's entry names memory that holds it.
    #[inline(never)]
    pub unsafe fn operand<'a>(&'a self, view: &'a View, rebases: bool) -> Operand<'a> {
        let (place, buffer) = (self.places[view.buffer], &self.graph.buffers[view.buffer]);
        let entry = &self.table[place.entry];
        let (mut base, mut capacity, mut shift) = (entry.address.wrapping_add(place.start), entry.length, entry.shift);
        if view.role != Role::Tensor {
            (base, capacity) = (std::ptr::from_ref(&entry.number).cast_mut().cast(), 1);
        } else if buffer.kind == Kind::Temporary {
            capacity = buffer.length;
        }
        let offset = view.layout.offset;
        if rebases && offset > 0 {
            (base, capacity, shift) =
                (base.wrapping_add(offset * view.dtype.width()), capacity - offset, -(offset as isize));
        }
        let (Layout { shape, strides, .. }, offset) = (&view.layout, offset.wrapping_add_signed(shift));
        // SAFETY: the view lies in its buffer, and the caller vouches for the entry.
        unsafe { Operand::from_raw_parts(base, capacity, view.dtype, shape, strides, offset) }.with_role(view.role)
    }
}
