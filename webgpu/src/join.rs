//! The GPU's own pass over a graph, which lets one kernel do the work of several nodes.
//!
//! A product or a convolution takes in the pointwise chain after it. The rest is for ops on a few rows, as in a decoder's
//! step, where launching a kernel takes longer than its work. Such a product also takes in the normalisation before it,
//! and a rotation takes in the copy of its result to a slice. Neighbours that do not depend on each other then form a
//! group, which `merge.rs` makes into as few dispatches as the adapter's limits allow.
//!
//! Only neighbours are joined, so no node moves past another.

use std::mem::take;

use margay::dtype::DType;
use margay::graph::{Action, Graph, Node, View};
use margay::layout::{is_contiguous, may_overlap_itself, reach};
use margay::ops::Compute;
use margay::tensor::Role;

use crate::kernel::MAX_OPERANDS;
use crate::kernels::{FEW_ROWS, LONGEST_FUSED};

/// Each invocation of a product normalises the rows for itself. Beside a larger weight that costs more than a dispatch.
const LARGEST_NORMALISED: usize = 1 << 25;
/// The most elements in a rotation or a copy that joins a group.
const FEW_ELEMENTS: usize = 1 << 15;
/// The most kernels in a group. Each combination is another shader to compile.
const MAX_MEMBERS: usize = 4;

/// The nodes that one kernel computes.
pub struct Member {
    /// The normalisation that gives a product its left factor.
    pub before: Option<Node>,
    pub node: Node,
    /// The only reader of the node's result: a product's chain, or a rotation's copy.
    pub after: Option<Node>,
    /// Whether its chain reads the product of the member before it, element for element.
    pub follows: bool,
}

fn is_row_major(view: &View) -> bool {
    is_contiguous(&view.layout.shape, &view.layout.strides)
}

fn is_dense(view: &View) -> bool {
    view.dtype == DType::F32 && is_row_major(view)
}

/// Whether a node is a product or a convolution whose sums are in float32.
fn is_product(node: &Node) -> bool {
    matches!(node.action, Action::Compute(Compute::Matmul(_) | Compute::Conv(_) | Compute::ConvInputGrad(_)))
        && matches!(node.results()[0].dtype, DType::F32 | DType::F16 | DType::BF16)
}

fn overlap(a: &View, b: &View) -> bool {
    let [ours, theirs] = [a, b].map(|View { layout, .. }| reach(&layout.shape, &layout.strides, layout.offset));
    a.buffer == b.buffer && (a.dtype != b.dtype || (ours.0 <= theirs.1 && theirs.0 <= ours.1))
}

fn writes_over(writer: &Node, views: &[View]) -> bool {
    writer.writes().iter().any(|written| views.iter().any(|view| view.buffer == written.buffer))
}

/// Whether a node multiplies a few dense float32 rows by a matrix.
pub fn is_thin_product(node: &Node) -> bool {
    let (Action::Compute(Compute::Matmul(_)), [left, right, bias, result]) = (&node.action, &node.views[..]) else {
        return false;
    };
    let &[depth, columns] = &right.layout.shape[..] else { return false };
    (1..=LONGEST_FUSED).contains(&depth)
        && columns >= 4
        && (1..=FEW_ROWS).contains(&(left.numel() / depth))
        && is_dense(left)
        && is_dense(result)
        && bias.layout.rank() <= 1
}

/// Whether a node copies a small tensor into the slice that a single index names.
fn is_slice_copy(node: &Node) -> bool {
    matches!(node.action, Action::Compute(Compute::IndexCopy(_)))
        && node.views[1].numel() == 1
        && node.views[2].dtype == DType::F32
        && node.views[2].numel() <= FEW_ELEMENTS
}

fn is_small_rotation(node: &Node) -> bool {
    matches!(node.action, Action::Compute(Compute::Rotary(_))) && node.views[0].numel() <= FEW_ELEMENTS
}

/// Whether a node is a fused chain, or a pointwise op whose tensors all have one dtype.
fn is_chain(node: &Node) -> bool {
    let is_alike = |view: &View| view.role != Role::Tensor || view.dtype == node.results()[0].dtype;
    let is_plain = |view: &View| !may_overlap_itself(&view.layout.shape, &view.layout.strides);
    let is_apart = |result: &View| node.reads().iter().all(|view| view.buffer != result.buffer || view.is_same(result));
    let is_pointwise = match &node.action {
        Action::Fused(_) => true,
        Action::Pointwise(_) => node.views.iter().all(is_alike),
        _ => false,
    };
    is_pointwise && node.views.len() <= MAX_OPERANDS && node.results().iter().all(|it| is_plain(it) && is_apart(it))
}

/// Whether a chain reads each element of a product at its own index, if it reads the product at all.
fn reads_in_step(chain: &Node, product: &View) -> bool {
    let mut views = chain.reads().iter().filter(|view| view.buffer == product.buffer);
    chain.results()[0].numel() == product.numel()
        && views.all(|view| is_row_major(view) && (view.dtype, view.numel()) == (product.dtype, product.numel()))
}

impl Member {
    fn nodes(&self) -> impl Iterator<Item = &Node> {
        self.before.iter().chain([&self.node]).chain(&self.after)
    }

    /// The views that the kernel reads or writes in memory.
    fn views(&self) -> impl Iterator<Item = &View> {
        let inner = [&self.before, &self.after].map(Option::as_ref);
        let unstored = [inner[0], inner[1].and(Some(&self.node))].map(|node| node.map(|it| it.results()[0].buffer));
        self.nodes().flat_map(|node| &node.views).filter(move |view| !unstored.contains(&Some(view.buffer)))
    }

    fn last(&self) -> &Node {
        self.after.as_ref().unwrap_or(&self.node)
    }

    /// Whether it could have the bindings that it needs, with some more.
    fn has_room(&self, more: &[View], buffers: usize) -> bool {
        let tensors = self.views().chain(more).filter(|view| view.role == Role::Tensor);
        let mut numbers: Vec<usize> = tensors.map(|view| view.buffer).collect();
        numbers.sort_unstable();
        numbers.dedup();
        // One of them is the value that the two pass in registers.
        numbers.len() - 1 <= buffers
    }

    /// Whether it is one dispatch that may share a shader.
    fn is_small(&self) -> bool {
        is_thin_product(&self.node) || is_small_rotation(&self.node) || is_slice_copy(&self.node)
    }

    fn writes_into(&self, other: &Self) -> bool {
        self.last().writes().iter().any(|written| other.views().any(|view| overlap(written, view)))
    }

    /// Whether the two can run at once. The copies of one dispatch share a ticket, so they must fault together.
    fn is_apart_from(&self, other: &Self) -> bool {
        let (ours, theirs) = (&self.last().views, &other.last().views);
        let faults_apart = is_slice_copy(self.last())
            && is_slice_copy(other.last())
            && !(ours[1].is_same(&theirs[1]) && ours[0].layout.shape == theirs[0].layout.shape);
        !faults_apart && !self.writes_into(other) && !other.writes_into(self)
    }

    /// Whether it needs nothing of an earlier member but the elements of its product that match its own.
    fn can_follow(&self, earlier: &Self) -> bool {
        let (Some(chain), None, [.., product]) = (&self.after, &earlier.after, &earlier.node.views[..]) else {
            return false;
        };
        is_thin_product(&self.node)
            && is_thin_product(&earlier.node)
            && reads_in_step(chain, product)
            && !self.before.iter().chain([&self.node]).any(|node| writes_over(&earlier.node, node.reads()))
            && !self.writes_into(earlier)
    }
}

struct Joiner<'a> {
    graph: &'a Graph,
    /// How many times each buffer is read, and written.
    reads: Vec<usize>,
    writes: Vec<usize>,
    buffers: usize,
}

impl Joiner<'_> {
    /// Whether a result need not be stored, once `count` of its reads get it in another way.
    fn can_spare(&self, result: &View, count: usize) -> bool {
        let (graph, buffer) = (self.graph, result.buffer);
        graph.is_temporary(result) && graph.is_whole(result) && self.writes[buffer] == 1 && self.reads[buffer] == count
    }

    fn takes_next(&self, member: &Member, next: &Node) -> bool {
        let (node, [.., result]) = (&member.node, &member.node.views[..]) else { return false };
        let is_pair = if is_product(node) {
            is_chain(next) && reads_in_step(next, result)
        } else {
            is_small_rotation(node) && is_slice_copy(next) && next.views[2].layout == result.layout
        };
        let count = next.reads().iter().filter(|view| view.buffer == result.buffer).count();
        is_pair
            && member.after.is_none()
            && count > 0
            && self.can_spare(result, count)
            && !writes_over(next, node.reads())
            && member.has_room(&next.views, self.buffers)
    }

    /// How many of the members after a node take it in: all its readers, or none.
    fn takers(&self, norm: &Node, later: &[Member]) -> usize {
        let (Action::Compute(Compute::LayerNorm(_)), [input, .., result]) = (&norm.action, &norm.views[..]) else {
            return 0;
        };
        let takes = |member: &&Member| {
            let views = &member.node.views;
            is_thin_product(&member.node)
                && (views[0].buffer, views[0].numel()) == (result.buffer, result.numel())
                && views[0].layout.shape.last() == result.layout.shape.last()
                && views[1].numel() <= LARGEST_NORMALISED
                && !writes_over(member.last(), norm.reads())
                && member.has_room(&norm.views, self.buffers)
        };
        let count = later.iter().take_while(takes).count();
        if is_dense(input) && self.can_spare(result, count) { count } else { 0 }
    }

    fn members(&self, nodes: Vec<Node>) -> Vec<Member> {
        let mut members = Vec::<Member>::new();
        for node in nodes {
            match members.last_mut() {
                Some(member) if self.takes_next(member, &node) => member.after = Some(node),
                _ => members.push(Member { before: None, node, after: None, follows: false }),
            }
        }
        for at in (0..members.len()).rev() {
            let count = self.takers(&members[at].node, &members[at + 1..]);
            if count > 0 {
                let norm = members.remove(at).node;
                members[at..at + count].iter_mut().for_each(|member| member.before = Some(norm.clone()));
            }
        }
        members
    }
}

/// Replaces each group by an [`Action::Joined`], and returns the groups. `buffers` is how many a kernel may bind.
#[cold]
pub fn join(graph: &mut Graph, buffers: usize) -> Vec<Vec<Member>> {
    let (reads, writes, nodes) = (graph.count(Node::reads), graph.count(Node::writes), take(&mut graph.nodes));
    let mut groups = Vec::<Vec<Member>>::new();
    for mut member in (Joiner { graph, reads, writes, buffers }).members(nodes) {
        let open = groups.last_mut().filter(|group| group.len() < MAX_MEMBERS && group[0].is_small());
        if let Some(group) = open.filter(|_| member.is_small())
            && let [others @ .., last] = &group[..]
            && others.iter().all(|other| member.is_apart_from(other))
            && (member.is_apart_from(last) || member.can_follow(last))
        {
            member.follows = !member.is_apart_from(last);
            group.push(member);
        } else {
            groups.push(vec![member]);
        }
    }
    let mut joined = Vec::new();
    for mut group in groups {
        if let [Member { before: None, after: None, .. }] = group[..] {
            graph.nodes.push(group.remove(0).node);
            continue;
        }
        // With all its members' views, so that no two of those share memory.
        let views: Vec<View> = group.iter().flat_map(Member::nodes).flat_map(|node| &node.views).cloned().collect();
        let sources = group.iter().flat_map(Member::nodes).flat_map(|node| &node.sources).copied().collect();
        graph.nodes.push(Node {
            action: Action::Joined(joined.len()),
            inputs: views.len(),
            views,
            signature: 0,
            sources,
        });
        joined.push(group);
    }
    joined
}
