//! The passes that remove work: common subexpressions, dead code and constants.

use std::mem::take;

use super::{Action, Graph, Kind, Node, View};

/// The longest constant that a program keeps between runs.
const LONGEST_KEPT: usize = 1 << 20;
/// A longer copy or fill is cheaper to fuse into its reader than to keep.
const LONGEST_KEPT_COPY: usize = 1024;
/// How many earlier readers of a buffer are compared with a node, which keeps the pass linear.
const CANDIDATES: usize = 32;

impl Graph {
    /// Gives what a buffer held before it is overwritten a buffer of its own. Most are then written only once.
    #[cold]
    pub(super) fn split_overwritten(&mut self) {
        let mut writes = self.count(Node::writes);
        let mut names: Vec<usize> = (0..self.buffers.len()).collect();
        let mut nodes = take(&mut self.nodes);
        for node in nodes.iter_mut().rev() {
            node.writes().iter().for_each(|view| writes[view.buffer] -= 1);
            let overwrites = node.is_elementwise();
            for (at, view) in node.views.iter_mut().enumerate().rev() {
                let (recorded, buffer) = (view.buffer, self.buffers[view.buffer]);
                view.buffer = names[recorded];
                let is_ours = matches!(buffer.kind, Kind::Temporary | Kind::Output);
                if at >= node.inputs && overwrites && is_ours && writes[recorded] > 0 && self.is_whole(view) {
                    names[recorded] = self.add_temporary(buffer.length, buffer.bytes);
                }
            }
        }
        self.nodes = nodes;
    }

    /// Removes each node that repeats an earlier one, and each copy of a buffer that has reached its last value.
    #[cold]
    pub(super) fn share_repeated(&mut self) {
        let writes = self.count(Node::writes);
        let mut writes_left = writes.clone();
        let mut names: Vec<usize> = (0..self.buffers.len()).collect();
        // For each buffer: how many nodes had been kept when it was last written, and its latest reader.
        let mut written_at = vec![0; self.buffers.len()];
        let mut latest = vec![usize::MAX; self.buffers.len()];
        // For each kept node, the reader before it.
        let mut earlier = Vec::new();
        for mut node in take(&mut self.nodes) {
            node.views.iter_mut().for_each(|view| view.buffer = names[view.buffer]);
            let is_final = |view: &View| writes[view.buffer] == 1 && self.is_whole(view);
            let is_pure = !matches!(node.action, Action::Callback)
                && !node.results().is_empty()
                && node.results().iter().all(|view| is_final(view) && self.is_temporary(view));
            let key = node.reads().iter().map(|view| view.buffer).max().unwrap_or(0);
            let mut same: &[View] = &[];
            if is_pure && matches!(node.action, Action::Copy) {
                let (from, to) = (&node.views[0], &node.views[1]);
                let is_twin = (from.dtype, from.role, from.numel()) == (to.dtype, to.role, to.numel());
                let is_still = writes_left[from.buffer] == 0 && self.buffers[from.buffer].kind != Kind::Shared;
                if is_twin && is_still && self.is_whole(from) {
                    same = node.reads();
                }
            }
            let mut candidate = if is_pure && same.is_empty() { latest[key] } else { usize::MAX };
            for _ in 0..CANDIDATES {
                let Some(other) = self.nodes.get(candidate) else { break };
                let agree = |(at, (a, b)): (usize, (&View, &View))| {
                    (a.dtype, a.role, &a.layout) == (b.dtype, b.role, &b.layout)
                        && if at < node.inputs {
                            a.buffer == b.buffer && written_at[a.buffer] <= candidate
                        } else {
                            is_final(b) && self.buffers[b.buffer].kind != Kind::Shared
                        }
                };
                if (other.signature, other.views.len()) == (node.signature, node.views.len())
                    && node.views.iter().zip(&other.views).enumerate().all(agree)
                {
                    same = other.results();
                    break;
                }
                candidate = earlier[candidate];
            }
            node.results().iter().zip(same).for_each(|(ours, theirs)| names[ours.buffer] = theirs.buffer);
            if !same.is_empty() {
                // The node that stays answers for this one's faults too.
                self.nodes.get_mut(candidate).into_iter().for_each(|other| other.sources.extend(&node.sources));
            } else {
                earlier.push(std::mem::replace(&mut latest[key], self.nodes.len()));
                for view in node.writes() {
                    writes_left[view.buffer] -= 1;
                    written_at[view.buffer] = self.nodes.len() + 1;
                }
                self.nodes.push(node);
            }
        }
    }

    /// Removes the nodes whose writes nobody can see.
    #[cold]
    pub(super) fn remove_dead(&mut self) {
        let mut is_live: Vec<bool> = self.buffers.iter().map(|buffer| buffer.kind != Kind::Temporary).collect();
        let mut nodes = take(&mut self.nodes);
        while let Some(node) = nodes.pop() {
            if matches!(node.action, Action::Callback) || node.writes().iter().any(|view| is_live[view.buffer]) {
                node.reads().iter().for_each(|view| is_live[view.buffer] = true);
                self.nodes.push(node);
            }
        }
        self.nodes.reverse();
    }

    /// Takes out the nodes that give the same values in every run.
    #[cold]
    pub(super) fn take_constant(&mut self) -> Vec<Node> {
        let writes = self.count(Node::writes);
        let mut is_constant: Vec<bool> = self.buffers.iter().map(|buffer| buffer.kind == Kind::Constant).collect();
        let mut constants = Vec::new();
        for node in take(&mut self.nodes) {
            let longest = if matches!(node.action, Action::Copy) { LONGEST_KEPT_COPY } else { LONGEST_KEPT };
            let can_keep = |view: &View| {
                self.is_temporary(view) && writes[view.buffer] == 1 && self.is_whole(view) && view.numel() <= longest
            };
            if !matches!(node.action, Action::Callback)
                && node.reads().iter().all(|view| is_constant[view.buffer])
                && node.writes().iter().all(can_keep)
            {
                node.writes().iter().for_each(|view| is_constant[view.buffer] = true);
                constants.push(node);
            } else {
                self.nodes.push(node);
            }
        }
        constants
    }
}
