//! The memory plan: temporaries whose lives do not overlap share a slot, and slots lie side by side in a few blocks.

use super::{Graph, Node, Target, View};

/// A block takes no further slot once it would pass this size.
const BLOCK_BYTES: usize = 64 << 20;
/// A cache line.
const ALIGNMENT: usize = 64;
const NONE: usize = usize::MAX;

/// A position in the memory that an entry of a program's table names.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Place {
    pub entry: usize,
    /// In bytes.
    pub start: usize,
}

/// Memory that the caller provides for temporaries.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Block {
    pub bytes: usize,
    /// Whether it holds constants, and so must last from run to run.
    pub is_kept: bool,
}

/// Whether a node may write a result over an input that it is the last to read.
fn can_overwrite(graph: &Graph, node: &Node, input: &View, result: &View) -> bool {
    let mut moved = result.clone();
    moved.buffer = input.buffer;
    node.is_elementwise()
        && graph.is_whole(result)
        && node.views.iter().all(|view| view.buffer != input.buffer || view.is_same(&moved))
        && node.results().iter().all(|view| view.buffer != input.buffer)
}

impl Graph {
    /// Each buffer's place, and the blocks. The first `recorded` entries of the table are the buffers themselves.
    #[cold]
    pub(super) fn plan_memory(&self, recorded: usize, prelude: usize, target: &Target) -> (Vec<Place>, Vec<Block>) {
        let mut last_use = vec![0; self.buffers.len()];
        for (at, node) in self.nodes.iter().enumerate() {
            node.views.iter().for_each(|view| last_use[view.buffer] = at);
        }
        let (mut slots, mut free) = (Vec::<Block>::new(), Vec::<usize>::new());
        let mut slot_of = vec![NONE; self.buffers.len()];
        for (at, node) in self.nodes.iter().enumerate() {
            for (position, view) in node.views.iter().enumerate() {
                if !self.is_temporary(view) || slot_of[view.buffer] != NONE {
                    continue;
                }
                let (bytes, is_kept) =
                    (self.buffers[view.buffer].bytes, at < prelude && last_use[view.buffer] >= prelude);
                let dies = |input: &&View| {
                    slots.get(slot_of[input.buffer]).is_some_and(|slot| !slot.is_kept)
                        && last_use[input.buffer] == at
                        && can_overwrite(self, node, input, view)
                };
                let may_overwrite = target.shares_blocks && position >= node.inputs && !is_kept;
                // The slot that was freed last is the likeliest to be in the cache.
                let suits = |&slot: &usize| !is_kept && (bytes / 2..=2 * bytes).contains(&slots[slot].bytes);
                let slot = if let Some(input) = node.reads().iter().filter(|_| may_overwrite).find(dies) {
                    last_use[input.buffer] = NONE;
                    slot_of[input.buffer]
                } else if let Some(found) = free.iter().rposition(suits) {
                    free.remove(found)
                } else {
                    slots.push(Block { bytes, is_kept });
                    slots.len() - 1
                };
                slots[slot].bytes = slots[slot].bytes.max(bytes);
                slot_of[view.buffer] = slot;
            }
            for view in &node.views {
                let slot = slot_of[view.buffer];
                if last_use[view.buffer] == at && slots.get(slot).is_some_and(|slot| !slot.is_kept) {
                    last_use[view.buffer] = NONE;
                    free.push(slot);
                }
            }
        }

        let (mut blocks, mut starts) = (Vec::<Block>::new(), Vec::new());
        for slot in slots {
            let has_room = |block: &Block| block.is_kept == slot.is_kept && block.bytes + slot.bytes <= BLOCK_BYTES;
            let block = blocks.iter().rposition(has_room).filter(|_| target.shares_blocks).unwrap_or(blocks.len());
            if block == blocks.len() {
                blocks.push(Block { bytes: 0, ..slot });
            }
            let start = blocks[block].bytes.next_multiple_of(ALIGNMENT);
            starts.push(Place { entry: recorded + block, start });
            blocks[block].bytes = start + slot.bytes;
        }
        let place = |(entry, &slot): (usize, &usize)| starts.get(slot).copied().unwrap_or(Place { entry, start: 0 });
        (slot_of.iter().enumerate().map(place).collect(), blocks)
    }
}
