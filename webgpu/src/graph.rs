//! Lowers a compiled graph. JavaScript runs the nodes that WGSL cannot do, which are called callbacks, and each run of
//! nodes between two callbacks becomes one segment of dispatches.

use margay::dtype::DType;
use margay::error::Result;
use margay::graph::{self, Action, Chain, Graph, Node, Program, Target};
use margay::layout::Layout;
use margay::ops::copy::Assign;
use margay::ops::{Compute, Op};
use margay::tensor::Role;

use crate::join::{Member, is_thin_product, join};
use crate::kernels::{Epilogue, Fusion};
use crate::{Adapter, DispatchList, Immediate, Link, Location, Transform, View};

/// Runs the passes. The groups are those that the program's [`Action::Joined`] nodes stand for.
pub fn compile(graph: Graph, adapter: Adapter) -> (Program, Vec<Vec<Member>>) {
    let max_tensors = DispatchList::new(adapter).chain_limit();
    let target =
        Target { fuses: |_, dtype| dtype == DType::F32, max_operands: 32, max_tensors, band: 0, shares_blocks: false };
    let mut groups = Vec::new();
    (Program::with_pass(graph, &target, |graph| groups = join(graph, adapter.buffers)), groups)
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

    /// How many of the dispatches from number `first` on take a ticket.
    fn tickets_from(&self, first: usize) -> usize {
        self.list.dispatches[first..].iter().filter(|dispatch| !dispatch.tickets.is_empty()).count()
    }

    /// Makes some recorded nodes holders of the latest ticket, or with `is_new` of the next one.
    fn hold_ticket(&mut self, sources: &[usize], is_new: bool) {
        let ticket = self.ticket_holders.iter().rev().nth(1).map_or(0, |last| last + u32::from(is_new));
        self.ticket_holders.extend(sources.iter().flat_map(|&source| [ticket, source as u32]));
    }

    /// Appends a group's kernels, each merged with those before it where that is possible.
    fn push_group(&mut self, group: &[Member], views_of: &dyn Fn(&mut Self, &Node) -> Vec<View>) -> Result<()> {
        let mut may_merge = false;
        self.list.keeps_routines = group.len() > 1;
        for member in group {
            let views = views_of(self, &member.node);
            let [before, after] =
                [&member.before, &member.after].map(|node| node.as_ref().map(|it| (it, views_of(self, it))));
            let first = self.list.dispatches.len();
            push_member(&mut self.list, (&member.node, views), before, after)?;
            let (is_single, own) = (self.list.dispatches.len() == first + 1, self.tickets_from(first));
            let had_ticket = may_merge && self.tickets_from(first - 1) > own;
            let is_merged = may_merge && is_single && self.list.merge_last(member.follows);
            for _ in 0..own {
                self.hold_ticket(&member.after.as_ref().unwrap_or(&member.node).sources, !(is_merged && had_ticket));
            }
            may_merge = is_single;
        }
        self.list.keeps_routines = false;
        Ok(())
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

/// A chain's links, and the value that each of its results takes.
fn links_of(chain: &Chain, inputs: usize, results: &[View]) -> (Vec<Link>, Vec<(usize, View)>) {
    let link = |transform, arguments| Link { transform, arguments, dtype: chain.dtype };
    let mut links: Vec<Link> =
        chain.links.iter().map(|step| link(Transform::Op(step.op, chain.dtype), step.arguments)).collect();
    let mut outputs = Vec::new();
    for (&value, view) in chain.results.iter().zip(results) {
        // An immediate is a value of the kernel only through a link.
        let is_input = value < inputs;
        outputs.push((if is_input { inputs + links.len() } else { value }, view.clone()));
        links.extend(is_input.then(|| link(Transform::Cast, [value; _])));
    }
    (links, outputs)
}

/// A pointwise node as the epilogue of a product.
fn epilogue_of((node, views): Placed) -> Epilogue {
    let (inputs, results) = views.split_at(node.inputs);
    let (links, outputs) = match node.action {
        Action::Fused(ref chain) => links_of(chain, inputs.len(), results),
        Action::Pointwise(op) => {
            let dtype = results[0].dtype;
            let link = Link { transform: Transform::Op(op, dtype), arguments: [0, 1, 2, 3], dtype };
            (vec![link], vec![(inputs.len(), results[0].clone())])
        }
        _ => unreachable!("only chains are joined to products"),
    };
    Epilogue { inputs: inputs.to_vec(), links, outputs }
}

/// A node, and its views as a kernel sees them.
type Placed<'a> = (&'a Node, Vec<View>);

fn push_member(
    list: &mut DispatchList,
    (node, mut views): Placed,
    before: Option<Placed>,
    after: Option<Placed>,
) -> Result<()> {
    if let Action::Compute(Compute::Rotary(op)) = &node.action
        && let Some((Node { action: Action::Compute(Compute::IndexCopy(copy)), .. }, to)) = &after
    {
        return list.rotate_into_slice(op, &views[..node.inputs], [&to[0], &to[1]], copy.dim);
    }
    let mut norm = None;
    if let Some((Node { action: Action::Compute(Compute::LayerNorm(op)), .. }, given)) = &before {
        views[0] = given[0].with(Layout { offset: given[0].layout.offset, ..views[0].layout.clone() });
        norm = Some((op.clone(), [given[1].clone(), given[2].clone()]));
    }
    list.fusion = Some(Fusion { is_thin: is_thin_product(node), norm, epilogue: after.map(epilogue_of) });
    push_node(list, node, &views)?;
    if let Some(Epilogue { inputs, links, outputs }) = list.fusion.take().and_then(|left| left.epilogue) {
        list.chain(&inputs, &links, &outputs);
    }
    Ok(())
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
            let (links, outputs) = links_of(chain, inputs.len(), results);
            list.chain(inputs, &links, &outputs);
            Ok(())
        }
        Action::Joined(_) | Action::Callback => Ok(()),
    }
}

/// `is_on_host` is 1 for each recorded buffer that is in the CPU's memory, of which a node reads one element. `numbers`
/// has the bits of each recorded buffer that is a plain number.
#[cold]
pub fn lower(
    program: &Program,
    groups: &[Vec<Member>],
    adapter: Adapter,
    is_on_host: &[u8],
    numbers: &[u64],
) -> Result<Lowered> {
    let (mut lowered, mut segment) = (Lowered::default(), Segment::new(adapter));
    let nodes = &program.graph.nodes;
    let views_of = |segment: &mut Segment, node: &Node| {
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
        views
    };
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
        if let Action::Joined(group) = node.action {
            segment.push_group(&groups[group], &views_of)?;
        } else {
            let (first, views) = (segment.list.dispatches.len(), views_of(&mut segment, node));
            push_node(&mut segment.list, node, &views)?;
            for _ in 0..segment.tickets_from(first) {
                segment.hold_ticket(&node.sources, true);
            }
        }
        if !std::mem::replace(&mut segment.list.supported, true) {
            lowered.unsupported.extend(node.sources.iter().map(|&source| source as i32));
        }
    }
    Ok(lowered)
}
