//! The gates of an LSTM or a GRU, in one pass. The gradient computes them again, so only the inputs are saved.

use std::array::from_fn;

use super::parallel::Job;
use super::simd::slices::copy_elements;
use super::simd::{F32x4, Vector};
use super::{Kernel, dense};
use crate::error::Result;
use crate::ops::cell::{Gates, GatesGrad, is_lstm};
use crate::ops::pointwise::Real;
use crate::tensor::Operand;

/// The units of a row that are worked on together.
const RUN: usize = 64;
type Run = [f32; RUN];

/// Where each input's parts and each result's parts start among a row's runs. A part is as long as the state.
const INPUT: usize = 0;
const HIDDEN: usize = 4;
const STATE: usize = 8;
const GRADS: usize = 9;
const INPUT_STARTS: [usize; 5] = [INPUT, HIDDEN, STATE, GRADS, GRADS + 1];
type Runs = [Run; GRADS + 2];

/// Writes `formula` of some runs into others, for the first `length` units.
#[inline(always)]
fn map<const FROM: usize, const TO: usize>(
    runs: &mut Runs,
    length: usize,
    (from, to): ([usize; FROM], [usize; TO]),
    formula: impl Fn([F32x4; FROM]) -> [F32x4; TO],
) {
    for at in (0..length.min(RUN)).step_by(4) {
        let results = formula(from_fn(|run| F32x4::load(&runs[from[run]][at..])));
        (0..TO).for_each(|run| results[run].store(&mut runs[to[run]][at..]));
    }
}

/// Replaces a gate's share from the input by the sigmoid of both shares.
#[inline(never)]
fn open(runs: &mut Runs, length: usize, gate: usize) {
    map(runs, length, ([INPUT + gate, HIDDEN + gate], [INPUT + gate]), |[x, h]| {
        [F32x4::from(1.0) / ((-(x + h)).exp() + 1.0)]
    });
}

#[inline(never)]
fn squash(runs: &mut Runs, length: usize, from: usize, to: usize) {
    map(runs, length, ([from], [to]), |[x]| [x.tanh()]);
}

fn slope(gate: F32x4) -> F32x4 {
    gate - gate * gate
}

/// Leaves the gates in runs 0 to 3, the next cell in run 4 and its tanh in run 5.
fn lstm_gates(runs: &mut Runs, length: usize) {
    [0, 1, 3].into_iter().for_each(|gate| open(runs, length, gate));
    map(runs, length, ([2, HIDDEN + 2], [2]), |[x, h]| [x + h]);
    squash(runs, length, 2, 2);
    map(runs, length, ([0, 1, 2, STATE], [4]), |[admit, forget, fresh, cell]| [forget * cell + admit * fresh]);
    squash(runs, length, 4, 5);
}

/// Leaves the reset and update gates and the new state in runs 0 to 2.
fn gru_gates(runs: &mut Runs, length: usize) {
    (0..2).for_each(|gate| open(runs, length, gate));
    map(runs, length, ([0, 2, HIDDEN + 2], [2]), |[reset, x, h]| [x + reset * h]);
    squash(runs, length, 2, 2);
}

fn lstm(runs: &mut Runs, length: usize) {
    lstm_gates(runs, length);
    map(runs, length, ([3, 5], [0]), |[emit, squashed]| [emit * squashed]);
}

fn gru(runs: &mut Runs, length: usize) {
    gru_gates(runs, length);
    map(runs, length, ([1, 2, STATE], [0]), |[update, fresh, hidden]| [fresh + update * (hidden - fresh)]);
}

fn lstm_grad(runs: &mut Runs, length: usize) {
    lstm_gates(runs, length);
    let places = ([0, 1, 2, 3, 5, STATE, GRADS, GRADS + 1], [0, 1, 2, 3, STATE]);
    map(runs, length, places, |[admit, forget, fresh, emit, squashed, cell, of_hidden, of_cell]| {
        let total = of_cell + of_hidden * emit * (F32x4::from(1.0) - squashed * squashed);
        let of_fresh = total * admit * (F32x4::from(1.0) - fresh * fresh);
        [
            total * fresh * slope(admit),
            total * cell * slope(forget),
            of_fresh,
            of_hidden * squashed * slope(emit),
            total * forget,
        ]
    });
}

fn gru_grad(runs: &mut Runs, length: usize) {
    gru_gates(runs, length);
    let places = ([0, 1, 2, HIDDEN + 2, STATE, GRADS], [0, 1, 2, HIDDEN, HIDDEN + 1, HIDDEN + 2, STATE]);
    map(runs, length, places, |[reset, update, fresh, share, hidden, grad]| {
        let of_fresh = (grad - grad * update) * (F32x4::from(1.0) - fresh * fresh);
        let (of_reset, of_update) = (of_fresh * share * slope(reset), grad * (hidden - fresh) * slope(update));
        [of_reset, of_update, of_fresh, of_reset, of_update, of_fresh * reset, grad * update]
    });
}

/// Copies each stretch of a row's inputs into runs, applies `step`, and takes the results from runs 0, 4 and 8 on.
fn each_run(inputs: &[Operand], results: &[Operand], step: fn(&mut Runs, usize)) -> Result<()> {
    let width = inputs[2].size(inputs[2].rank() - 1);
    let rows = inputs[2].numel() / width;
    let sources = inputs.iter().map(dense::read::<f32>).collect::<Result<Vec<_>>>()?;
    let sources: [&[f32]; 5] = from_fn(|at| sources.get(at).map_or(&[][..], |source| source));
    let write = |at: usize| dense::write::<f32>(results.get(at).unwrap_or(&Operand::ABSENT));
    let mut targets = [write(0)?, write(1)?, write(2)?];
    let targets = targets.each_mut().map(|target| &mut **target);
    Job::new(5.0 * (rows * width) as f64).groups(targets, [rows, 1], 1, &|row, _, mut targets, _| {
        let mut runs = [[0.0; RUN]; GRADS + 2];
        for first in (0..width).step_by(RUN) {
            let length = RUN.min(width - first);
            for (source, start) in sources.iter().zip(INPUT_STARTS) {
                let parts = source[source.len() / rows * row..][..source.len() / rows].chunks_exact(width);
                parts.zip(&mut runs[start..]).for_each(|(part, run)| copy_elements(&mut run[..length], &part[first..]));
            }
            step(&mut runs, length);
            for (target, runs) in targets.iter_mut().zip(runs.chunks(4)) {
                target
                    .chunks_exact_mut(width)
                    .zip(runs)
                    .for_each(|(part, run)| copy_elements(&mut part[first..][..length], run));
            }
        }
    });
    Ok(())
}

impl Kernel for Gates {
    fn run(&self, inputs: &[Operand], results: &[Operand]) -> Result<()> {
        each_run(inputs, results, if is_lstm(inputs)? { lstm } else { gru })
    }
}

impl Kernel for GatesGrad {
    fn run(&self, inputs: &[Operand], results: &[Operand]) -> Result<()> {
        each_run(inputs, results, if is_lstm(inputs)? { lstm_grad } else { gru_grad })
    }
}
