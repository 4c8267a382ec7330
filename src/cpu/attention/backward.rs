//! Attention's gradient, which computes the weights again from the statistics.
//!
//! A task has one head of the key and every query that reads it, so no sum crosses tasks.

use std::ops::Range;

use super::forward::weigh;
use super::tiles::{LANES, Lanes, Plane, each, multiply, plane_of, rows_from};
use super::{KEYS, Problem, column, pack, take_lanes, unpack, with_problem};
use crate::cpu::parallel::{Job, Scratch};
use crate::cpu::{Kernel, dense};
use crate::error::Result;
use crate::layout::numel;
use crate::ops::attention::AttentionGrad;
use crate::tensor::Operand;

const ONES: Lanes = [1.0; LANES];

/// The gradient of a head's keys or values, in panels of eight columns, and the rows that a tile of queries adds to it.
struct Sums<'a> {
    panels: &'a mut [Lanes],
    rows: &'a mut [Lanes],
    keys: usize,
}

impl<'a> Sums<'a> {
    fn room(keys: usize, width: usize) -> usize {
        width.div_ceil(LANES).saturating_mul(keys + LANES)
    }

    fn new(scratch: &mut Scratch<'a>, keys: usize, width: usize) -> Self {
        let space = take_lanes(scratch, Self::room(keys, width));
        space.fill([0.0; LANES]);
        let (panels, rows) = space.split_at_mut(width.div_ceil(LANES) * keys);
        Self { panels, rows, keys }
    }

    #[inline(never)]
    fn set_rows(&mut self, packed: &[Lanes]) {
        for (rows, packed) in self.rows.chunks_exact_mut(LANES).zip(packed.chunks(LANES)) {
            pack(rows, plane_of(packed), &(0..packed.len()), 1.0);
        }
    }

    /// Adds the first `queries` rows, by their weights, to the keys from `first` on.
    #[inline(never)]
    fn add(&mut self, first: usize, weights: &[Lanes], queries: usize) {
        for (panel, rows) in self.panels.chunks_exact_mut(self.keys).zip(self.rows.chunks_exact(LANES)) {
            multiply(&mut panel[first..][..weights.len()], plane_of(weights), &rows[..queries], Some(&ONES));
        }
    }

    #[inline(never)]
    fn write(&self, target: &mut [f32]) {
        for (key, row) in target.chunks_exact_mut(target.len() / self.keys).enumerate() {
            let (whole, rest) = row.as_chunks_mut::<LANES>();
            for (panel, part) in whole.iter_mut().enumerate() {
                *part = self.panels[panel * self.keys + key];
            }
            if !rest.is_empty() {
                rest.copy_from_slice(&self.panels[whole.len() * self.keys + key][..rest.len()]);
            }
        }
    }
}

impl Problem<'_> {
    /// The gradients that come through some of the query's heads, which share one of the key's. `saved` holds the
    /// result's gradient, the result and the statistics.
    fn differentiate(&self, heads: Range<usize>, saved: [&[f32]; 3], results: [&mut [f32]; 3], scratch: &mut Scratch) {
        let ([query_grad, key_grad, value_grad], (width, value_width)) = (results, (self.width, self.value_width));
        let [packed, sums, grads, outputs, weights, changes] =
            [width, width, value_width, value_width, KEYS, KEYS].map(|count| take_lanes(scratch, count));
        let [mut keys, mut values] = [width, value_width].map(|width| Sums::new(scratch, self.keys, width));
        for (index, query_grad) in heads.zip(query_grad.chunks_exact_mut(self.queries * width)) {
            let head = self.head(index);
            let plane = |at: usize, width: usize| {
                Plane::row_major(&saved[at][index * self.queries * width..], self.queries, width, width)
            };
            for (tile, query_grad) in query_grad.chunks_mut(LANES * width).enumerate() {
                let queries = tile * LANES..self.queries.min((tile + 1) * LANES);
                pack(packed, head.query, &queries, self.scale);
                pack(grads, plane(0, value_width), &queries, 1.0);
                pack(outputs, plane(1, value_width), &queries, 1.0);
                keys.set_rows(packed);
                values.set_rows(grads);
                sums.fill([0.0; LANES]);
                let [taken, factor] = [0, 1].map(|at| column(plane(2, 2), &queries, at));
                let products = grads.iter().zip(outputs.iter());
                let mean = products.fold([0.0; LANES], |sum, (g, y)| each([&sum, g, y], |[sum, g, y]| sum + g * y));
                let visible = self.visible(queries.end - 1);
                for first in (0..visible).step_by(KEYS) {
                    let count = KEYS.min(visible - first);
                    let (weights, changes) = (&mut weights[..count], &mut changes[..count]);
                    self.score(weights, &head, packed, &queries, first);
                    weigh(weights, &taken);
                    multiply(changes, rows_from(head.value, first), grads, None);
                    if let Some(seeds) = head.seeds {
                        self.drop(changes, seeds, &queries, first);
                    }
                    for (weight, change) in weights.iter_mut().zip(changes.iter_mut()) {
                        *weight = each([weight, &factor], |[weight, factor]| weight * factor);
                        *change = each([weight, change, &mean], |[weight, change, mean]| weight * (change - mean));
                    }
                    if let Some(seeds) = head.seeds {
                        self.drop(weights, seeds, &queries, first);
                    }
                    values.add(first, weights, queries.len());
                    keys.add(first, changes, queries.len());
                    multiply(sums, rows_from(head.key, first).t(), changes, Some(&ONES));
                }
                unpack(query_grad, sums, &[self.scale; LANES]);
            }
        }
        keys.write(key_grad);
        values.write(value_grad);
    }
}

impl Kernel for AttentionGrad {
    fn run(&self, inputs: &[Operand], results: &[Operand]) -> Result<()> {
        let saved = [dense::read(&inputs[0])?, dense::read(&inputs[4])?, dense::read(&inputs[5])?];
        let saved = [&*saved[0], &*saved[1], &*saved[2]];
        with_problem(&inputs[1..], &inputs[6..], (self.scale, self.causal, self.dropout), &|problem| {
            let Problem { keys, width, value_width, .. } = *problem;
            let mut grads = [dense::write(&results[0])?, dense::write(&results[1])?, dense::write(&results[2])?];
            let tasks = grads[1].len() / (keys * width);
            let sharing = numel(problem.batch) / tasks;
            let sums = Sums::room(keys, width).saturating_add(Sums::room(keys, value_width));
            let room = sums.saturating_add(2 * (width + value_width + KEYS)).saturating_mul(size_of::<Lanes>());
            let grads = grads.each_mut().map(|grad| &mut **grad);
            Job::with_scratch(3.0 * problem.nanos(), room)?.groups(grads, [tasks, 1], 1, &|task, _, own, scratch| {
                problem.differentiate(task * sharing..(task + 1) * sharing, saved, own, scratch);
            });
            Ok(())
        })
    }
}
