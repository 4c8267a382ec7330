//! Fusion of elementwise nodes into chains, whose intermediate values stay in registers.
//!
//! Nodes are taken from the last to the first. Each may sink into the first group that depends on it, if wherever the
//! two touch one buffer they do so element for element.

use std::mem::take;
use std::rc::Rc;

use super::{Action, Graph, Node, Target, View};
use crate::dtype::DType;
use crate::layout::may_overlap_itself;
use crate::ops::Pointwise;
use crate::ops::pointwise::{MAX_ARITY, Typing};
use crate::tensor::{Operand, Role};

/// The most nodes in a chain. Longer ones take long to compile, and run out of registers.
const MAX_NODES: usize = 48;

/// One op of a chain. The chain's inputs are its first values, and each link gives the next.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Link {
    pub op: Pointwise,
    /// Those past the op's arity are arbitrary.
    pub arguments: [usize; MAX_ARITY],
}

/// Pointwise ops that all compute in one float type. Inputs are cast to it, and results from it.
#[derive(Clone, Debug, PartialEq)]
pub struct Chain {
    pub dtype: DType,
    pub links: Vec<Link>,
    /// The value that each result takes.
    pub results: Vec<usize>,
}

/// Nodes that run as one, last first.
struct Group {
    nodes: Vec<Node>,
    /// The type that a chain computes in; `None` for a node that stays alone.
    dtype: Option<DType>,
}

/// The type in which a node would compute as part of a chain.
fn compute_type(node: &Node, target: &Target) -> Option<DType> {
    use DType::*;
    let (op, result) = match node.action {
        Action::Copy => (None, &node.views[1]),
        Action::Pointwise(op) => (Some(op), &node.views[node.inputs]),
        _ => return None,
    };
    let is_plain = |view: &View| matches!(view.dtype, F32 | F64 | F16 | BF16 | Bool | U8 | I8 | I16 | I32 | I64);
    let is_apart = |view: &View| view.buffer != result.buffer || view.is_same(result);
    if !node.views.iter().all(|view| is_plain(view) && is_apart(view))
        || may_overlap_itself(&result.layout.shape, &result.layout.strides)
    {
        return None;
    }
    let dtype = match op {
        None if matches!(result.dtype, F32 | F64) => result.dtype,
        None => node.views[0].dtype,
        Some(op) => {
            let inputs: Vec<Operand> = node.reads().iter().map(View::described).collect();
            match (op.dtypes(&inputs).ok()?.0, op.typing()) {
                (Bool, Typing::Predicate) => F32,
                // Narrow floats are rounded before they are compared.
                (common, Typing::Predicate) => common,
                (common, _) => common.compute(),
            }
        }
    };
    (matches!(dtype, F32 | F64) && (target.fuses)(op, dtype)).then_some(dtype)
}

/// The nodes' inputs and results, and the chain between them. `reads` counts each buffer's readers in the graph.
#[cold]
fn chain_of(graph: &Graph, nodes: &[Node], dtype: DType, reads: &[usize]) -> Node {
    /// Marks a link's value until the number of inputs is known.
    const LINKED: usize = 1 << 16;
    let (mut views, mut sources, mut links) = (Vec::<View>::new(), Vec::new(), Vec::new());
    // Each view that is written, its last value, and how many reads were given a value and did not need the memory.
    let mut written = Vec::<(&View, usize, usize)>::new();
    for node in nodes.iter().rev() {
        let mut arguments = [0; MAX_ARITY];
        for (argument, view) in arguments.iter_mut().zip(node.reads()) {
            if let Some((_, value, spared)) = written.iter_mut().find(|entry| entry.0.buffer == view.buffer) {
                (*argument, *spared) = (*value, *spared + 1);
            } else {
                *argument = views.iter().position(|input| input.is_same(view)).unwrap_or(views.len());
                if *argument == views.len() {
                    views.push(view.clone());
                }
            }
        }
        let (result, mut value) = (&node.views[node.inputs], arguments[0]);
        if let Action::Pointwise(op) = node.action {
            value = LINKED + links.len();
            links.push(Link { op, arguments });
        }
        match written.iter_mut().find(|entry| entry.0.buffer == result.buffer) {
            Some(entry) => entry.1 = value,
            None => written.push((result, value, 0)),
        }
        sources.push(node.sources[0]);
    }
    let (inputs, mut results) = (views.len(), Vec::new());
    let settled = |value: usize| if value >= LINKED { value - LINKED + inputs } else { value };
    links.iter_mut().flat_map(|link| &mut link.arguments).for_each(|value| *value = settled(*value));
    for (view, value, spared) in written {
        if !graph.is_temporary(view) || spared < reads[view.buffer] {
            views.push(view.clone());
            results.push(settled(value));
        }
    }
    Node { action: Action::Fused(Rc::new(Chain { dtype, links, results })), views, inputs, signature: 0, sources }
}

impl Group {
    /// The nodes of the group with one more before them, all over one shape, if they can be a chain.
    #[cold]
    fn with(&self, node: &Node) -> Option<Vec<Node>> {
        let (ours, theirs) = (&self.nodes[0].results()[0], &node.results()[0]);
        if ours.numel() != theirs.numel() || self.nodes.len() >= MAX_NODES {
            return None;
        }
        let over = |shape: &[usize]| {
            let mut nodes = Vec::new();
            for node in self.nodes.iter().chain([node]) {
                nodes.push(Node { views: node.reshaped(shape)?, ..node.clone() });
            }
            Some(nodes)
        };
        let nodes = over(&ours.layout.shape).or_else(|| over(&theirs.layout.shape))?;
        let (new, others) = nodes.split_last()?;
        // A value that is passed on in a register must be the one that memory would hold.
        let is_exact = Some(theirs.dtype) == self.dtype
            || matches!(node.action, Action::Pointwise(op) if op.typing() == Typing::Predicate);
        for other in others {
            for (at, view) in other.views.iter().enumerate() {
                for (own, touched) in new.views.iter().enumerate().filter(|(_, own)| own.buffer == view.buffer) {
                    let (we_write, they_write) = (own >= new.inputs, at >= other.inputs);
                    if (we_write || they_write) && !touched.is_same(view) || we_write && !they_write && !is_exact {
                        return None;
                    }
                }
            }
        }
        Some(nodes)
    }
}

impl Graph {
    #[cold]
    pub(super) fn fuse(&mut self, target: &Target) {
        let reads = self.count(Node::reads);
        let mut groups = Vec::<Group>::new();
        // For each buffer, the first group in time that touches it and that writes it, counted from 1.
        let (mut touched, mut written) = (vec![0; reads.len()], vec![0; reads.len()]);
        // Nothing sinks past a callback, which may read or change anything.
        let mut barrier = 0usize;
        let mut nodes = take(&mut self.nodes);
        while let Some(node) = nodes.pop() {
            let mut first = barrier;
            node.reads().iter().for_each(|view| first = first.max(written[view.buffer]));
            node.writes().iter().for_each(|view| first = first.max(touched[view.buffer]));
            let dtype = compute_type(&node, target);
            let fits = |nodes: &Vec<Node>| {
                let views = chain_of(self, nodes, DType::F32, &reads).views;
                let tensors = views.iter().filter(|view| view.role == Role::Tensor).count();
                views.len() <= target.max_operands && tensors <= target.max_tensors
            };
            let group = groups.get(first.wrapping_sub(1)).filter(|group| dtype.is_some() && group.dtype == dtype);
            let joined = group.and_then(|group| group.with(&node)).filter(fits);
            let position = if joined.is_some() { first } else { groups.len() + 1 };
            node.views.iter().for_each(|view| touched[view.buffer] = position.max(touched[view.buffer]));
            node.writes().iter().for_each(|view| written[view.buffer] = position.max(written[view.buffer]));
            if matches!(node.action, Action::Callback) {
                barrier = position;
            }
            match joined {
                Some(nodes) => groups[first - 1].nodes = nodes,
                None => groups.push(Group { nodes: vec![node], dtype }),
            }
        }
        while let Some(Group { nodes: mut members, dtype }) = groups.pop() {
            match dtype.filter(|_| members.len() > 1).map(|dtype| chain_of(self, &members, dtype, &reads)) {
                Some(chain) if chain.results().is_empty() => {}
                Some(chain) => nodes.push(chain),
                None => nodes.append(&mut members),
            }
        }
        self.nodes = nodes;
    }
}
