//! Recorded graphs: one IR, the passes that turn it into a [`Program`], and a way to run that on the CPU.
//!
//! A graph is a list of nodes that read and write views of numbered buffers, in the order in which they were recorded.
//! Views cost nothing, and a write in place is an ordinary node. The passes know a device only as a [`Target`].

mod band;
#[cfg(feature = "cpu")]
#[allow(unsafe_code)]
pub mod cpu;
mod decode;
mod fuse;
mod memory;
#[allow(unsafe_code)]
mod program;
mod simplify;

use std::rc::Rc;

pub use fuse::{Chain, Link};
pub use memory::{Block, Place};
pub use program::{Entry, Program};

use crate::dtype::DType;
use crate::layout::{self, Layout};
use crate::ops::{Compute, Pointwise};
use crate::tensor::{Operand, Role};

/// Who owns a buffer, and what a pass may assume of it. `pkg-template/graph/encode.ts` mirrors the order.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// The program's own; a pass may remove it.
    Temporary,
    /// The caller's, who sees what it holds at the end.
    Output,
    /// The caller's, who may see or change it between any two runs, and in a callback.
    Shared,
    /// The caller's, and the same in every run.
    Constant,
}

#[derive(Clone, Copy, Debug)]
pub struct Buffer {
    pub kind: Kind,
    /// In elements.
    pub length: usize,
    pub bytes: usize,
}

/// An operand of a node. A plain number has a buffer too, as has an absent input.
#[derive(Debug)]
pub struct View {
    pub buffer: usize,
    pub role: Role,
    pub dtype: DType,
    pub layout: Layout,
}

#[derive(Clone, Debug)]
#[allow(clippy::large_enum_variant, reason = "a graph has few nodes, and a box would cost each replay a load")]
pub enum Action {
    /// A cast or an assignment.
    Copy,
    Pointwise(Pointwise),
    Compute(Compute),
    Fused(Rc<Chain>),
    /// Several nodes that a device's own pass has joined, by their number in that pass's list.
    Joined(usize),
    /// Something that the caller runs.
    Callback,
}

#[derive(Debug)]
pub struct Node {
    pub action: Action,
    /// The inputs, then the results.
    pub views: Vec<View>,
    pub inputs: usize,
    /// Equal for nodes that have one op and the same attributes.
    pub signature: usize,
    /// The recorded nodes whose work it does.
    pub sources: Vec<usize>,
}

#[derive(Debug, Default)]
pub struct Graph {
    pub buffers: Vec<Buffer>,
    pub nodes: Vec<Node>,
}

/// What the passes need to know of a device.
#[derive(Clone, Copy)]
pub struct Target {
    /// Whether a fused kernel that computes in a dtype can hold an op, or with `None` a copy.
    pub fuses: fn(Option<Pointwise>, DType) -> bool,
    /// The most operands that a fused kernel may read and write, and the most tensors among them.
    pub max_operands: usize,
    pub max_tensors: usize,
    /// How many elements are worth passing from one kernel to the next through the cache; 0 for none.
    pub band: usize,
    /// Whether temporaries may lie side by side in one block, and a result take the place of an input.
    pub shares_blocks: bool,
}

// Written out, so that the passes share one copy of each.
impl Clone for View {
    #[inline(never)]
    fn clone(&self) -> Self {
        Self { layout: self.layout.clone(), ..*self }
    }
}

impl Clone for Node {
    #[inline(never)]
    fn clone(&self) -> Self {
        Self { action: self.action.clone(), views: self.views.clone(), sources: self.sources.clone(), ..*self }
    }
}

impl View {
    #[inline(never)]
    pub fn numel(&self) -> usize {
        layout::numel(&self.layout.shape)
    }

    /// Whether the two name the same elements in the same order, whatever dims of size 1 they have.
    #[inline(never)]
    pub fn is_same(&self, other: &Self) -> bool {
        fn dims(Layout { shape, strides, .. }: &Layout) -> impl Iterator<Item = (&usize, &isize)> {
            shape.iter().zip(strides).filter(|dim| *dim.0 != 1)
        }
        (self.buffer, self.dtype, self.layout.offset) == (other.buffer, other.dtype, other.layout.offset)
            && dims(&self.layout).eq(dims(&other.layout))
    }

    /// An operand for shape and dtype rules.
    pub(crate) fn described(&self) -> Operand<'_> {
        Operand::described(0, self.dtype, &self.layout, self.role)
    }
}

impl Node {
    #[inline(never)]
    pub fn reads(&self) -> &[View] {
        &self.views[..self.inputs]
    }

    #[inline(never)]
    pub fn results(&self) -> &[View] {
        &self.views[self.inputs..]
    }

    /// The results, or for an op that has none, the inputs that it writes.
    #[inline(never)]
    pub fn writes(&self) -> &[View] {
        match &self.action {
            Action::Compute(op) if op.spec().written > 0 => &self.views[..op.spec().written],
            _ => self.results(),
        }
    }

    /// Whether each element of a result depends on the elements of the inputs at its own index alone.
    fn is_elementwise(&self) -> bool {
        matches!(self.action, Action::Copy | Action::Pointwise(_) | Action::Fused(_))
    }

    /// The views of an elementwise node over another shape of as many elements, if strides can express that. A 0-d
    /// input stays 0-d, which promotion depends on; every other view has the whole shape.
    #[cold]
    fn reshaped(&self, shape: &[usize]) -> Option<Vec<View>> {
        let signed = |shape: &[usize]| shape.iter().map(|&size| size as isize).collect::<Vec<_>>();
        let (from, to) = (signed(&self.results()[0].layout.shape), signed(shape));
        let mut views = self.views.clone();
        for (at, view) in views.iter_mut().enumerate() {
            if view.layout.rank() > 0 || at >= self.inputs {
                view.layout = view.layout.expand(&from).ok()?.try_reshape(&to).ok()??;
            }
        }
        Some(views)
    }
}

impl Graph {
    /// Whether a view is all of its buffer, in order.
    #[inline(never)]
    pub fn is_whole(&self, view: &View) -> bool {
        let Layout { shape, strides, offset } = &view.layout;
        *offset == 0 && view.numel() == self.buffers[view.buffer].length && layout::is_contiguous(shape, strides)
    }

    #[inline(never)]
    pub fn is_temporary(&self, view: &View) -> bool {
        self.buffers[view.buffer].kind == Kind::Temporary
    }

    /// How many times each buffer is among the views that `pick` gives.
    #[inline(never)]
    pub fn count(&self, pick: fn(&Node) -> &[View]) -> Vec<usize> {
        let mut counts = vec![0; self.buffers.len()];
        for node in &self.nodes {
            pick(node).iter().for_each(|view| counts[view.buffer] += 1);
        }
        counts
    }

    #[inline(never)]
    fn add_temporary(&mut self, length: usize, bytes: usize) -> usize {
        self.buffers.push(Buffer { kind: Kind::Temporary, length, bytes });
        self.buffers.len() - 1
    }
}
