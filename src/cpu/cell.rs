//! The gates of an LSTM or a GRU, in one pass. The gradient computes them again, so only the inputs are saved.

use std::array::from_fn;

use super::parallel::Job;
use super::simd::{F32x4, Vector};
use super::{Kernel, dense};
use crate::error::Result;
use crate::ops::cell::{Gates, GatesGrad, is_lstm};
use crate::ops::pointwise::Real;
use crate::tensor::Operand;

type Four = [f32; 4];
/// The most vectors of a row that are worked on together.
const RUN: usize = 64;
/// Adding these changes no number.
const NOTHING: [Four; RUN] = [[-0.0; 4]; RUN];

/// Where each input's parts start among a step's, and likewise each result's. A part is as long as the state.
const INPUT: usize = 0;
const HIDDEN: usize = 4;
const STATE: usize = 8;
const GRADS: usize = 9;
const STARTS: [usize; 5] = [INPUT, HIDDEN, STATE, GRADS, GRADS + 1];

/// The same run of each part. Those that an op lacks are empty.
type Inputs<'a> = [&'a [Four]; GRADS + 2];
type Results<'a> = [&'a mut [Four]; STATE + 1];
type Spares<'a> = [&'a mut [Four]; 6];
type Step = fn(&Inputs, Results, Spares);

/// Fills some runs with `formula` of others.
#[inline(always)]
fn map<const FROM: usize, const TO: usize>(
    from: [&[Four]; FROM],
    mut to: [&mut [Four]; TO],
    formula: impl Fn([F32x4; FROM]) -> [F32x4; TO],
) {
    let length = to[0].len();
    assert!(from.iter().all(|run| run.len() >= length) && to.iter().all(|run| run.len() >= length));
    for at in 0..length {
        let results = formula(from_fn(|run| F32x4::load(&from[run][at])));
        (0..TO).for_each(|run| results[run].store(&mut to[run][at]));
    }
}

/// The sigmoid of a gate's two shares.
#[inline(never)]
fn open(to: &mut [Four], inputs: &Inputs, gate: usize) {
    map([inputs[INPUT + gate], inputs[HIDDEN + gate]], [to], |[x, h]| [F32x4::from(1.0) / ((-(x + h)).exp() + 1.0)]);
}

/// The tanh of a sum.
#[inline(never)]
fn squash(to: &mut [Four], a: &[Four], b: &[Four]) {
    map([a, b], [to], |[a, b]| [(a + b).tanh()]);
}

fn slope(gate: F32x4) -> F32x4 {
    gate - gate * gate
}

/// The four gates, the next cell and its tanh.
#[inline(never)]
fn lstm_gates<'a>(inputs: &Inputs, [admit, forget, fresh, emit, next, squashed]: Spares<'a>) -> [&'a [Four]; 6] {
    open(admit, inputs, 0);
    open(forget, inputs, 1);
    squash(fresh, inputs[INPUT + 2], inputs[HIDDEN + 2]);
    open(emit, inputs, 3);
    map([admit, forget, fresh, inputs[STATE]], [next], |[admit, forget, fresh, cell]| [forget * cell + admit * fresh]);
    squash(squashed, next, &NOTHING);
    [admit, forget, fresh, emit, next, squashed]
}

/// The reset and update gates, and the new state.
#[inline(never)]
fn gru_gates<'a>(inputs: &Inputs, [reset, update, fresh, kept, ..]: Spares<'a>) -> [&'a [Four]; 3] {
    open(reset, inputs, 0);
    open(update, inputs, 1);
    map([reset, inputs[HIDDEN + 2]], [kept], |[reset, share]| [reset * share]);
    squash(fresh, inputs[INPUT + 2], kept);
    [reset, update, fresh]
}

fn lstm(inputs: &Inputs, [hidden, _, _, _, cell, ..]: Results, spares: Spares) {
    let [.., emit, next, squashed] = lstm_gates(inputs, spares);
    map([emit, next, squashed], [hidden, cell], |[emit, next, squashed]| [emit * squashed, next]);
}

fn gru(inputs: &Inputs, [next, ..]: Results, spares: Spares) {
    let [_, update, fresh] = gru_gates(inputs, spares);
    map([update, fresh, inputs[STATE]], [next], |[update, fresh, hidden]| [fresh + update * (hidden - fresh)]);
}

fn lstm_grad(inputs: &Inputs, [a, b, c, d, .., of_state]: Results, spares: Spares) {
    let [admit, forget, fresh, emit, _, squashed] = lstm_gates(inputs, spares);
    let from = [admit, forget, fresh, emit, squashed, inputs[STATE], inputs[GRADS], inputs[GRADS + 1]];
    map(from, [a, b, c, d, of_state], |[admit, forget, fresh, emit, squashed, cell, of_hidden, of_cell]| {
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

fn gru_grad(inputs: &Inputs, [a, b, c, _, d, e, f, _, of_state]: Results, spares: Spares) {
    let [reset, update, fresh] = gru_gates(inputs, spares);
    let from = [reset, update, fresh, inputs[HIDDEN + 2], inputs[STATE], inputs[GRADS]];
    map(from, [a, b, c, d, e, f, of_state], |[reset, update, fresh, share, hidden, grad]| {
        let of_fresh = (grad - grad * update) * (F32x4::from(1.0) - fresh * fresh);
        let (of_reset, of_update) = (of_fresh * share * slope(reset), grad * (hidden - fresh) * slope(update));
        [of_reset, of_update, of_fresh, of_reset, of_update, of_fresh * reset, grad * update]
    });
}

/// Applies `step` to the parts of a row where they lie, but for a last vector that is not whole.
fn each_run(inputs: [&[f32]; GRADS + 2], mut results: [&mut [f32]; STATE + 1], spares: &mut [[Four; RUN]], step: Step) {
    let (whole, rest) = (inputs[STATE].len() / 4, inputs[STATE].len() % 4);
    let mut apply = |inputs: Inputs, results: Results| {
        let mut spares = spares.iter_mut().map(|spare| &mut spare[..inputs[STATE].len()]);
        step(&inputs, results, from_fn(|_| spares.next().expect("six runs")));
    };
    for first in (0..whole).step_by(RUN) {
        let run = first..whole.min(first + RUN);
        apply(
            inputs.map(|part| part.as_chunks().0.get(run.clone()).unwrap_or_default()),
            results.each_mut().map(|part| part.as_chunks_mut().0.get_mut(run.clone()).unwrap_or_default()),
        );
    }
    if rest > 0 {
        let (mut from, mut to) = ([[[0.0; 4]]; GRADS + 2], [[[0.0; 4]]; STATE + 1]);
        for (part, [four]) in inputs.iter().zip(&mut from) {
            *four = F32x4::load_partial(part.as_chunks::<4>().1, 0.0).to_array();
        }
        apply(from.each_ref().map(|run| &run[..]), to.each_mut().map(|run| &mut run[..]));
        for (part, [four]) in results.iter_mut().zip(&to) {
            F32x4::load(four).store_partial(part.as_chunks_mut::<4>().1);
        }
    }
}

fn each_row(inputs: &[Operand], results: &[Operand], step: Step) -> Result<()> {
    let width = inputs[2].size(inputs[2].rank() - 1);
    let rows = inputs[2].numel() / width;
    let sources = inputs.iter().map(dense::read::<f32>).collect::<Result<Vec<_>>>()?;
    let sources: [&[f32]; 5] = from_fn(|at| sources.get(at).map_or(&[][..], |source| source));
    let write = |at: usize| dense::write::<f32>(results.get(at).unwrap_or(&Operand::ABSENT));
    let mut targets = [write(0)?, write(1)?, write(2)?];
    let targets = targets.each_mut().map(|target| &mut **target);
    let job = Job::with_scratch(5.0 * (rows * width) as f64, size_of::<[[Four; RUN]; 6]>())?;
    job.groups(targets, [rows, 1], 1, &|row, _, targets, scratch| {
        let (mut from, mut to) = (from_fn(|_| &[][..]), from_fn(|_| &mut [][..]));
        for (source, start) in sources.iter().zip(STARTS) {
            let parts = source[source.len() / rows * row..][..source.len() / rows].chunks_exact(width);
            parts.zip(&mut from[start..]).for_each(|(part, place)| *place = part);
        }
        for (target, start) in targets.into_iter().zip(STARTS) {
            target.chunks_exact_mut(width).zip(&mut to[start..]).for_each(|(part, place)| *place = part);
        }
        each_run(from, to, scratch.take::<f32>(6 * 4 * RUN).as_chunks_mut().0.as_chunks_mut().0, step);
    });
    Ok(())
}

impl Kernel for Gates {
    fn run(&self, inputs: &[Operand], results: &[Operand]) -> Result<()> {
        each_row(inputs, results, if is_lstm(inputs)? { lstm } else { gru })
    }
}

impl Kernel for GatesGrad {
    fn run(&self, inputs: &[Operand], results: &[Operand]) -> Result<()> {
        each_row(inputs, results, if is_lstm(inputs)? { lstm_grad } else { gru_grad })
    }
}
