//! Attention's result, with a softmax that is rescaled as each block of keys arrives.

use std::ops::Range;

use super::tiles::{LANES, Lanes, blend, dots, each, multiply, rows_from};
use super::{Head, KEYS, Problem, pack, shift, take_lanes, unpack, weight, with_problem};
use crate::cpu::parallel::{Job, Scratch};
use crate::cpu::simd::{F32x4, Vector};
use crate::cpu::{Kernel, dense};
use crate::error::Result;
use crate::layout::numel;
use crate::ops::attention::Attention;
use crate::ops::pointwise::Real;
use crate::tensor::Operand;

/// With no more queries than this, each goes on its own.
const FEW_QUERIES: usize = 3;

/// Raises `top` to the largest score in each lane.
#[inline(never)]
fn highest(top: Lanes, scores: &[Lanes]) -> Lanes {
    scores.iter().fold(top, |top, scores| each([&top, scores], |[top, score]| top.at_least(score)))
}

/// Turns scores into weights, and returns their sum in each lane.
#[inline(never)]
pub fn weigh(scores: &mut [Lanes], shift: &Lanes) -> Lanes {
    scores.iter_mut().fold([0.0; LANES], |sum, scores| {
        *scores = each([scores, shift], |[score, shift]| weight(score - shift));
        each([&sum, scores], |[sum, weight]| sum + weight)
    })
}

fn inverse(sum: f32) -> f32 {
    if sum == 0.0 { 0.0 } else { 1.0 / sum }
}

impl Problem<'_> {
    fn attend_together(&self, head: &Head, queries: Range<usize>, results: [&mut [f32]; 2], scratch: &mut Scratch) {
        let [packed, sums, scores] = [self.width, self.value_width, KEYS].map(|count| take_lanes(scratch, count));
        pack(packed, head.query, &queries, self.scale);
        sums.fill([0.0; LANES]);
        let (mut top, mut taken, mut total) = ([f32::NEG_INFINITY; LANES], [0.0; LANES], [0.0; LANES]);
        let keys = self.visible(queries.end - 1);
        for first in (0..keys).step_by(KEYS) {
            let scores = &mut scores[..KEYS.min(keys - first)];
            self.score(scores, head, packed, &queries, first);
            let mut kept = [top];
            top = highest(top, scores);
            taken = each([&top], |[top]| shift(top));
            weigh(&mut kept, &taken);
            total = each([&total, &kept[0], &weigh(scores, &taken)], |[total, kept, new]| total * kept + new);
            if let Some(seeds) = head.seeds {
                self.drop(scores, seeds, &queries, first);
            }
            multiply(sums, rows_from(head.value, first).t(), scores, Some(&kept[0]));
        }
        let ([output, statistics], factors) = (results, total.map(inverse));
        unpack(output, sums, &factors);
        unpack(statistics, &[taken, factors], &[1.0; LANES]);
    }

    /// For widths that are whole vectors, without dropout.
    fn attend_alone(&self, head: &Head, query: usize, [output, statistics]: [&mut [f32]; 2], scratch: &mut Scratch) {
        let keys = self.visible(query);
        if keys == 0 {
            return [output, statistics].into_iter().for_each(|result| result.fill(0.0));
        }
        let lanes = take_lanes(scratch, keys.div_ceil(LANES));
        let (scores, row) = (lanes.as_flattened_mut(), head.query.row(query));
        dots(&mut scores[..keys], head.key, row.as_chunks().0, self.scale);
        for mask in head.masks.iter().flatten() {
            scores[..keys].iter_mut().enumerate().for_each(|(key, score)| *score += mask.get(query, key));
        }
        scores[keys..].fill(f32::NEG_INFINITY);
        let tops = highest([f32::NEG_INFINITY; LANES], lanes);
        let top = tops.into_iter().fold(tops[0], |top, lane| if lane > top { lane } else { top });
        let taken = shift(F32x4::splat(top)).to_array()[0];
        let factor = inverse(weigh(lanes, &[taken; LANES]).iter().sum());
        statistics.copy_from_slice(&[taken, factor]);

        let weights = &lanes.as_flattened()[..keys];
        let columns = |first: usize| head.value.block(0, first, keys, usize::MAX);
        let (wide, narrow) = output.as_chunks_mut().0.as_chunks_mut::<8>();
        for (at, output) in wide.iter_mut().enumerate() {
            blend(output, columns(32 * at), weights, factor);
        }
        for (at, output) in narrow.iter_mut().enumerate() {
            blend(std::array::from_mut(output), columns(32 * wide.len() + 4 * at), weights, factor);
        }
    }

    fn attend(&self, output: &mut [f32], statistics: &mut [f32]) -> Result<()> {
        let alone =
            self.queries <= FEW_QUERIES && self.seeds.is_none() && (self.width | self.value_width).is_multiple_of(4);
        let (step, room) =
            if alone { (1, self.keys.div_ceil(LANES)) } else { (LANES, self.width + self.value_width + KEYS) };
        let job = if alone { Job::streaming(self.nanos()) } else { Job::new(self.nanos()) };
        let job = job.reserving(room.saturating_mul(size_of::<Lanes>()))?;
        job.groups(
            [output, statistics],
            [numel(self.batch), self.queries],
            step,
            &|index, queries, results, scratch| {
                if alone {
                    self.attend_alone(&self.head(index), queries.start, results, scratch);
                } else {
                    self.attend_together(&self.head(index), queries, results, scratch);
                }
            },
        );
        Ok(())
    }
}

impl Kernel for Attention {
    fn run(&self, inputs: &[Operand], results: &[Operand]) -> Result<()> {
        with_problem(inputs, &inputs[3..], (self.scale, self.causal, self.dropout), &|problem| {
            problem.attend(&mut dense::write(&results[0])?, &mut dense::write(&results[1])?)
        })
    }
}
