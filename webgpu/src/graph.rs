//! Lowers a compiled graph. JavaScript runs the nodes that WGSL cannot do, which are called callbacks, and each run of
//! nodes between two callbacks becomes one segment of dispatches.

use margay::dtype::DType;
use margay::error::Result;
use margay::graph::{self, Action, Chain, Node, Program, Target};
use margay::ops::copy::Assign;
use margay::ops::{Compute, Op};
use margay::tensor::Role;

use crate::{Adapter, DispatchList, Immediate, Link, Location, Transform, View};

/// What the graph's passes need to know of a GPU.
pub fn target(adapter: Adapter) -> Target {
    let max_tensors = DispatchList::new(adapter).chain_limit();
    Target { fuses: |_, dtype| dtype == DType::F32, max_operands: 32, max_tensors, band: 0, shares_blocks: false }
}

/// A program keeps at most so many temporaries, each of at most so many bytes, in the queue's scratch buffers.
const MAX_SMALL_BLOCKS: usize = 64;
const SMALL_BYTES: usize = 256 << 10;

/// Takes the small blocks of temporaries out of a program, and gives their sizes. Their entries follow the table's last.
///
/// They become scratch buffers, so a run allocates nothing for them, and finds the bind groups of the run before it.
/// A program with callbacks keeps its blocks, since the ops that run in between use the scratch buffers too.
pub fn take_small_blocks(program: &mut Program) -> Vec<u64> {
    if program.graph.nodes.iter().any(|node| matches!(node.action, Action::Callback)) {
        return Vec::new();
    }
    let first = program.table.len() - program.blocks.len();
    let is_small = |&at: &usize| !program.blocks[at].is_kept && program.blocks[at].bytes <= SMALL_BYTES;
    let small: Vec<usize> = (0..program.blocks.len()).filter(is_small).take(MAX_SMALL_BLOCKS).collect();
    program.table.truncate(program.table.len() - small.len());
    for place in program.places.iter_mut().filter(|place| place.entry >= first) {
        place.entry = match small.binary_search(&(place.entry - first)) {
            Ok(at) => program.table.len() + at,
            Err(before) => place.entry - before,
        };
    }
    let mut sizes: Vec<u64> = small.iter().rev().map(|&at| program.blocks.remove(at).bytes.max(16) as u64).collect();
    sizes.reverse();
    sizes
}

/// Makes the bindings of the entries from `first` on into scratch buffers of these sizes, after the list's own.
pub fn bind_small_blocks(list: &mut DispatchList, first: usize, sizes: &[u64]) {
    for binding in list.dispatches.iter_mut().flat_map(|dispatch| &mut dispatch.bindings) {
        if let Location::Buffer(entry) = binding.location
            && entry >= first
        {
            binding.location = Location::Scratch(list.scratch.len() + entry - first);
        }
    }
    list.scratch.extend(sizes);
}

pub struct Segment {
    pub list: DispatchList,
    /// The recorded node of the callback that follows it, or −1.
    pub callback: i32,
    /// The view that each [`Location::Immediate`] of the dispatches stands for.
    pub immediates: Vec<graph::View>,
    /// Pairs of numbers: a ticket, counted from the segment's first, and a recorded node that it belongs to.
    pub ticket_holders: Vec<u32>,
}

impl Segment {
    fn new(adapter: Adapter) -> Self {
        Self { list: DispatchList::new(adapter), callback: -1, immediates: Vec::new(), ticket_holders: Vec::new() }
    }
}

/// A program as dispatches. A [`Location::Buffer`] is an entry of the program's table.
#[derive(Default)]
pub struct Lowered {
    /// The first segment computes the constants. The others are the runs between callbacks.
    pub segments: Vec<Segment>,
    /// The recorded nodes that WGSL cannot do. The segments must not run if there are any.
    pub unsupported: Vec<i32>,
}

fn push_chain(list: &mut DispatchList, chain: &Chain, inputs: &[View], results: &[View]) {
    let link = |transform, arguments| Link { transform, arguments, dtype: chain.dtype };
    let mut links: Vec<Link> =
        chain.links.iter().map(|step| link(Transform::Op(step.op, chain.dtype), step.arguments)).collect();
    let mut outputs = Vec::new();
    for (&value, view) in chain.results.iter().zip(results) {
        // An immediate is a value of the kernel only through a link.
        let is_input = value < inputs.len();
        outputs.push((if is_input { inputs.len() + links.len() } else { value }, view.clone()));
        links.extend(is_input.then(|| link(Transform::Cast, [value; _])));
    }
    list.chain(inputs, &links, &outputs);
}

fn push_node(list: &mut DispatchList, node: &Node, views: &[View]) -> Result<()> {
    let (inputs, results) = views.split_at(node.inputs);
    match &node.action {
        Action::Copy => {
            list.push(&Op::Compute(Compute::Assign(Assign {})), &[results[0].clone(), inputs[0].clone()], &[])
        }
        Action::Pointwise(op) if results[0].location == inputs[0].location => {
            list.push(&Op::Pointwise(*op), inputs, &[])
        }
        Action::Pointwise(op) => list.push(&Op::Pointwise(*op), inputs, results),
        Action::Compute(op) => list.push(&Op::Compute(op.clone()), inputs, results),
        Action::Fused(chain) => {
            push_chain(list, chain, inputs, results);
            Ok(())
        }
        Action::Joined(_) | Action::Callback => Ok(()),
    }
}

/// `is_on_host` is 1 for each recorded buffer that is in the CPU's memory, of which a node reads one element. `numbers`
/// has the bits of each recorded buffer that is a plain number.
#[cold]
pub fn lower(program: &Program, adapter: Adapter, is_on_host: &[u8], numbers: &[u64]) -> Result<Lowered> {
    let (mut lowered, mut segment) = (Lowered::default(), Segment::new(adapter));
    let nodes = &program.graph.nodes;
    for at in 0..=nodes.len() {
        let mut close = |callback: i32| {
            lowered.segments.push(Segment { callback, ..std::mem::replace(&mut segment, Segment::new(adapter)) });
        };
        if at == program.prelude {
            close(-1);
        }
        let Some(node) = nodes.get(at).filter(|node| !matches!(node.action, Action::Callback)) else {
            close(nodes.get(at).map_or(-1, |node| node.sources[0] as i32));
            continue;
        };
        let mut views = Vec::new();
        for view in &node.views {
            let (mut location, mut dtype) = (Location::Buffer(program.places[view.buffer].entry), view.dtype);
            if view.role != Role::Tensor || is_on_host.get(view.buffer) == Some(&1) {
                location = Location::Immediate(segment.immediates.len());
                dtype = Immediate { bits: numbers[view.buffer], dtype }.kernel_dtype(view.role);
                segment.immediates.push(view.clone());
            }
            let capacity = program.graph.buffers[view.buffer].length;
            views.push(View { location, dtype, layout: view.layout.clone(), capacity, role: view.role });
        }
        let Segment { list, ticket_holders, .. } = &mut segment;
        let first = list.dispatches.len();
        push_node(list, node, &views)?;
        for _ in list.dispatches[first..].iter().filter(|dispatch| dispatch.ticket.is_some()) {
            let ticket = ticket_holders.iter().rev().nth(1).map_or(0, |last| last + 1);
            ticket_holders.extend(node.sources.iter().flat_map(|&source| [ticket, source as u32]));
        }
        if !std::mem::replace(&mut list.supported, true) {
            lowered.unsupported.extend(node.sources.iter().map(|&source| source as i32));
        }
    }
    Ok(lowered)
}
