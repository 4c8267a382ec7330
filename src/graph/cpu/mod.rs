//! Programs on the CPU: the eager kernels for single nodes, and generated wasm for chains.

mod emit;
mod tiles;

use std::mem::MaybeUninit;
use std::rc::Rc;

pub use emit::Function;
use tiles::{MAX_OPERANDS, Tiles};

use super::{Action, Node, Program, Target};
use crate::cpu;
use crate::error::Result;
use crate::ops::Compute;
use crate::ops::copy::Assign;
use crate::tensor::Operand;

/// Without `compiles`, a program needs no kernel to be installed.
pub fn target(compiles: bool) -> Target {
    let fuses = if compiles { emit::can_emit } else { |_, _| false };
    Target { fuses, max_operands: MAX_OPERANDS, max_tensors: 12, band: 1 << 16, shares_blocks: true }
}

/// What runs one program.
#[derive(Default)]
pub struct Runner {
    /// The node that is running, or at which the last run stopped.
    pub position: usize,
    kernels: Vec<Tiles>,
    /// For each fused node, its kernel. The bands of one chain share theirs.
    kernel_of: Vec<usize>,
}

impl Runner {
    /// Each [`Runner::missing_kernel`] must be installed before a run.
    pub fn new(program: &Program) -> Self {
        let (mut runner, mut last) = (Self::default(), None);
        for node in &program.graph.nodes {
            if let Action::Fused(chain) = &node.action
                && last.replace(chain).is_none_or(|last| !Rc::ptr_eq(last, chain))
            {
                runner.kernels.push(Tiles::new(node, chain));
            }
            runner.kernel_of.push(runner.kernels.len().wrapping_sub(1));
        }
        runner
    }

    /// The module of a kernel that has no function yet.
    pub fn missing_kernel(&self) -> Option<Vec<u8>> {
        self.kernels.iter().find(|kernel| kernel.function.is_none()).map(|kernel| kernel.module.clone())
    }

    /// Gives that kernel its function, and so every other with the same code.
    ///
    /// # Safety
    /// The function is that module's, and stays valid for as long as this runs.
    pub unsafe fn install(&mut self, function: Function) {
        let module = self.missing_kernel().unwrap_or_default();
        for kernel in self.kernels.iter_mut().filter(|kernel| kernel.module == module) {
            (kernel.function, kernel.module) = (Some(function), Vec::new());
        }
    }

    /// # Safety
    /// As for [`Runner::run`].
    unsafe fn run_node(&self, program: &Program, node: &Node) -> Result<()> {
        let mut space = [const { MaybeUninit::uninit() }; MAX_OPERANDS];
        let computes = matches!(node.action, Action::Compute(_));
        // SAFETY: the same contract, and every operand is written.
        let operands: &[Operand] = unsafe {
            for (at, (operand, view)) in space.iter_mut().zip(&node.views).enumerate() {
                operand.write(program.operand(view, computes && at >= node.inputs));
            }
            space[..node.views.len()].assume_init_ref()
        };
        let (inputs, results) = operands.split_at(node.inputs);
        match &node.action {
            Action::Copy if inputs[0].is_same_view(&results[0]) => Ok(()),
            Action::Copy => cpu::run(&Compute::Assign(Assign {}), &[results[0], inputs[0]], &[]),
            Action::Pointwise(op) => cpu::run_pointwise(*op, inputs, &results[0]),
            Action::Compute(op) => cpu::run(op, inputs, results),
            // SAFETY: these are the node's views.
            Action::Fused(_) => unsafe { self.kernels[self.kernel_of[self.position]].run(operands) },
            Action::Joined(_) | Action::Callback => Ok(()),
        }
    }

    /// Runs the nodes from `first` on, until the end or a callback, which it gives.
    ///
    /// # Safety
    /// The program is this runner's, and each entry that a node uses names memory that holds all its views.
    pub unsafe fn run<'a>(&mut self, program: &'a Program, first: usize) -> Result<Option<&'a Node>> {
        self.position = first;
        while let Some(node) = program.graph.nodes.get(self.position) {
            if matches!(node.action, Action::Callback) {
                return Ok(Some(node));
            }
            // SAFETY: the same contract.
            unsafe { self.run_node(program, node)? };
            self.position += 1;
        }
        Ok(None)
    }
}
