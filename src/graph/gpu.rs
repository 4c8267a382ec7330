//! Programs on WebGPU: each run of nodes between two callbacks becomes one list of dispatches.

use super::{Action, Chain, Node, Program, Target, View};
use crate::dtype::DType;
use crate::error::Result;
use crate::gpu::{self, Adapter, Link, Place, Transform};
use crate::ops::copy::Assign;
use crate::ops::{Compute, Op};
use crate::tensor::{Operand, Role};

pub fn target(adapter: Adapter) -> Target {
    let max_tensors = gpu::Program::new(adapter).chain_limit();
    Target { fuses: |_, dtype| dtype == DType::F32, max_operands: 32, max_tensors, band: 0, shares_blocks: false }
}

/// A program as dispatches. A [`Place::Buffer`] is an entry of its table.
#[derive(Default)]
pub struct Lowered {
    /// The prelude, then the runs between callbacks.
    pub segments: Vec<gpu::Program>,
    /// For each segment, the recorded node of the callback that follows it, or −1.
    pub callbacks: Vec<i32>,
    /// The single values that travel with the uniforms.
    pub immediates: Vec<View>,
    /// The recorded nodes that WGSL cannot do. The segments must not run if there are any.
    pub unsupported: Vec<i32>,
}

fn push_chain(segment: &mut gpu::Program, chain: &Chain, inputs: &[gpu::View], results: &[gpu::View]) {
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
    segment.chain(inputs, &links, &outputs);
}

fn push_node(segment: &mut gpu::Program, node: &Node, views: &[gpu::View]) -> Result<()> {
    let (inputs, results) = views.split_at(node.inputs);
    match &node.action {
        Action::Copy => {
            segment.push(&Op::Compute(Compute::Assign(Assign {})), &[results[0].clone(), inputs[0].clone()], &[])
        }
        Action::Pointwise(op) if results[0].place == inputs[0].place => segment.push(&Op::Pointwise(*op), inputs, &[]),
        Action::Pointwise(op) => segment.push(&Op::Pointwise(*op), inputs, results),
        Action::Compute(op) => segment.push(&Op::Compute(op.clone()), inputs, results),
        Action::Fused(chain) => {
            push_chain(segment, chain, inputs, results);
            Ok(())
        }
        Action::Callback => Ok(()),
    }
}

/// Lowers a program whose table has its numbers. `is_single` tells the recorded buffers that are in the CPU's memory,
/// of which a node reads one element. `dtype_of` gives the dtype in which a plain number reaches a kernel.
#[cold]
pub fn lower(
    program: &Program,
    adapter: Adapter,
    is_single: &[u8],
    dtype_of: fn(&Operand) -> Result<DType>,
) -> Result<Lowered> {
    let (mut lowered, mut segment) = (Lowered::default(), gpu::Program::new(adapter));
    let nodes = &program.graph.nodes;
    for at in 0..=nodes.len() {
        let mut close = |callback: i32| {
            lowered.segments.push(std::mem::replace(&mut segment, gpu::Program::new(adapter)));
            lowered.callbacks.push(callback);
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
            let mut place = Place::Buffer(program.places[view.buffer].entry);
            if view.role != Role::Tensor || is_single.get(view.buffer) == Some(&1) {
                place = Place::Immediate(lowered.immediates.len());
                lowered.immediates.push(view.clone());
            }
            let dtype = program.number(view).map_or(Ok(view.dtype), |number| dtype_of(&number))?;
            let capacity = program.graph.buffers[view.buffer].length;
            views.push(gpu::View { place, dtype, layout: view.layout.clone(), capacity, role: view.role });
        }
        let first = segment.dispatches.len();
        push_node(&mut segment, node, &views)?;
        for _ in segment.dispatches[first..].iter().filter(|dispatch| dispatch.ticket.is_some()) {
            let ticket = segment.ticket_holders.iter().rev().nth(1).map_or(0, |last| last + 1);
            segment.ticket_holders.extend(node.sources.iter().flat_map(|&source| [ticket, source as u32]));
        }
        if !std::mem::replace(&mut segment.supported, true) {
            lowered.unsupported.extend(node.sources.iter().map(|&source| source as i32));
        }
    }
    Ok(lowered)
}
