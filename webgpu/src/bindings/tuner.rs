//! Variants and their contests, for `pkg-template/webgpu/tuner.ts`.

use margay::error::Result;
use wasm_bindgen::prelude::*;
use web_sys::{GpuComputePipeline, GpuComputePipelineDescriptor};

use super::queue::GpuQueue;
use crate::variants::{Choices, Contest, with_choices};
use crate::{DispatchList, Location};

/// Changes the choices, and so outdates all that has been lowered.
fn change(action: impl FnOnce(&mut Choices)) {
    with_choices(|choices| {
        action(choices);
        choices.generation += 1;
    });
}

/// Forgets all that was chosen for an earlier device.
#[wasm_bindgen(js_name = resetChoices)]
pub fn reset_choices() {
    change(|choices| *choices = Choices { generation: choices.generation, ..Choices::default() });
}

#[wasm_bindgen(js_name = overrideChoices)]
pub fn override_choices(is_deterministic: bool, forced: Option<String>) {
    change(|choices| (choices.is_deterministic, choices.forced) = (is_deterministic, forced));
}

/// Replaces the winners. Each line has a class, a tab and a variant.
#[wasm_bindgen(js_name = setWinners)]
pub fn set_winners(lines: &str) {
    let pairs = lines.lines().filter_map(|line| line.split_once('\t'));
    change(|choices| choices.winners = pairs.map(|(class, variant)| (class.into(), variant.into())).collect());
}

/// The variants that calls have been lowered to since this was last asked, one in each line.
#[wasm_bindgen(js_name = takeUsedVariants)]
pub fn take_used_variants() -> String {
    with_choices(|choices| std::mem::take(&mut choices.used)).join("\n")
}

/// The variants that a queue's adapter can run, one in each line.
#[wasm_bindgen(js_name = runnableVariants)]
pub fn runnable_variants(queue: &GpuQueue) -> String {
    crate::runnable_variants(&queue.queue.adapter).join("\n")
}

#[wasm_bindgen(js_name = waitingContests)]
pub fn waiting_contests() -> usize {
    with_choices(|choices| choices.waiting.len())
}

#[wasm_bindgen]
pub struct GpuContest {
    contest: Contest,
    sizes: Vec<u64>,
}

#[wasm_bindgen]
impl GpuContest {
    /// Takes the waiting contest whose call is the most work.
    pub fn next() -> Option<GpuContest> {
        let mut contest = with_choices(|Choices { waiting, .. }| {
            let at = (0..waiting.len()).max_by_key(|&at| waiting[at].class.work as u64)?;
            Some(waiting.swap_remove(at))
        })?;
        Some(Self { sizes: contest.number_buffers(), contest })
    }

    #[wasm_bindgen(js_name = className)]
    pub fn class_name(&self) -> String {
        self.contest.class.name.clone()
    }

    /// One in each line, with the default first.
    pub fn entrants(&self) -> String {
        self.contest.class.entrants.join("\n")
    }

    /// The bytes of the buffer for the samples, and then of each of the operands' buffers.
    pub fn sizes(&self) -> Vec<f64> {
        self.sizes.iter().map(|&bytes| bytes as f64).collect()
    }

    pub fn fill(&self, queue: &GpuQueue) -> GpuTrial {
        self.trial(self.contest.fill(queue.queue.adapter))
    }

    pub fn turn(&self, queue: &GpuQueue, variant: &str) -> Result<GpuTrial> {
        Ok(self.trial(self.contest.turn(queue.queue.adapter, variant)?))
    }

    pub fn sample(&self, queue: &GpuQueue) -> GpuTrial {
        self.trial(self.contest.sample(queue.queue.adapter))
    }

    fn trial(&self, list: DispatchList) -> GpuTrial {
        GpuTrial { list, first_scratch: self.sizes.len() }
    }
}

/// Dispatches that the tuner encodes itself, so that a failure among them cannot cost the queue a submission.
#[wasm_bindgen]
pub struct GpuTrial {
    list: DispatchList,
    first_scratch: usize,
}

#[wasm_bindgen]
impl GpuTrial {
    /// The number of dispatches, which is 0 if they cannot run.
    pub fn length(&self) -> usize {
        if self.list.supported { self.list.dispatches.len() } else { 0 }
    }

    /// The bytes of the buffers that it needs after the contest's: its scratch buffers, and a stand-in for the status.
    pub fn sizes(&self) -> Vec<f64> {
        self.list.scratch.iter().chain(&[256]).map(|&bytes| bytes.max(16) as f64).collect()
    }

    /// The number of the buffer in each of a dispatch's bindings.
    pub fn bindings(&self, at: usize) -> Vec<u32> {
        let numbers = self.list.dispatches[at].bindings.iter().map(|binding| match binding.location {
            Location::Buffer(number) => number,
            Location::Scratch(number) => self.first_scratch + number,
            _ => self.first_scratch + self.list.scratch.len(),
        });
        numbers.map(|number| number as u32).collect()
    }

    /// A dispatch's uniforms, in which every immediate is zero.
    pub fn words(&self, at: usize) -> Vec<u32> {
        self.list.dispatches[at].words.clone()
    }

    pub fn groups(&self, at: usize) -> Vec<u32> {
        self.list.dispatches[at].groups.to_vec()
    }

    /// A dispatch's pipeline, if the queue has it.
    #[wasm_bindgen(unchecked_return_type = "object | undefined")]
    pub fn pipeline(&self, queue: &GpuQueue, at: usize) -> Option<GpuComputePipeline> {
        queue.queue.known_pipeline(&self.list.dispatches[at])
    }

    /// What `createComputePipelineAsync` takes for a dispatch.
    #[wasm_bindgen(unchecked_return_type = "object")]
    pub fn descriptor(&self, queue: &GpuQueue, at: usize) -> Result<GpuComputePipelineDescriptor> {
        queue.queue.describe_pipeline(&self.list.dispatches[at])
    }

    /// Gives the queue the pipeline that was made from that, so that a winner need not be compiled again.
    pub fn adopt(
        &self,
        queue: &mut GpuQueue,
        at: usize,
        #[wasm_bindgen(unchecked_param_type = "object")] pipeline: GpuComputePipeline,
    ) -> Result<()> {
        queue.queue.adopt_pipeline(&self.list.dispatches[at], pipeline)
    }
}
