//! Rotary positions.

use std::array::from_fn;

use super::staged;
use crate::cpu::simd::arch::i32x4_shuffle;
use crate::cpu::simd::{F32x4, Vector};
use crate::cpu::{Kernel, dense};
use crate::error::Result;
use crate::layout::walk::Axes;
use crate::ops::attention::Rotary;
use crate::tensor::{Operand, Tensor};

#[inline(never)]
fn turn(target: &mut [f32], row: &[f32], cos: &[f32], sin: &[f32], interleaved: bool) {
    let half = cos.len();
    for at in (0..half / 4).map(|vector| 4 * vector) {
        let places = if interleaved { [2 * at, 2 * at + 4] } else { [at, half + at] };
        let [mut x, mut y] = from_fn(|side| F32x4::load(&row[places[side]..]));
        if interleaved {
            [x.0, y.0] = [i32x4_shuffle::<0, 2, 4, 6>(x.0, y.0), i32x4_shuffle::<1, 3, 5, 7>(x.0, y.0)];
        }
        let (cos, sin) = (F32x4::load(&cos[at..]), F32x4::load(&sin[at..]));
        [x, y] = [x * cos - y * sin, y * cos + x * sin];
        if interleaved {
            [x.0, y.0] = [i32x4_shuffle::<0, 4, 1, 5>(x.0, y.0), i32x4_shuffle::<2, 6, 3, 7>(x.0, y.0)];
        }
        x.store(&mut target[places[0]..]);
        y.store(&mut target[places[1]..]);
    }
    for at in half / 4 * 4..half {
        let [x, y] = if interleaved { [2 * at, 2 * at + 1] } else { [at, half + at] };
        (target[x], target[y]) = (row[x] * cos[at] - row[y] * sin[at], row[y] * cos[at] + row[x] * sin[at]);
    }
}

impl Kernel for Rotary {
    fn run(&self, inputs: &[Operand], results: &[Operand]) -> Result<()> {
        let (&width, shape) = results[0].shape().split_last().expect("checked by the rule");
        if results[0].numel() == 0 {
            return Ok(());
        }
        let copies = [staged(&inputs[0])?, staged(&inputs[1])?, staged(&inputs[2])?];
        let inputs: [_; 3] = from_fn(|at| copies[at].as_ref().map_or(inputs[at], Tensor::operand));
        let layouts = inputs.iter().map(|input| (&input.shape()[..input.rank() - 1], input.strides()));
        let (data, mut output) = (inputs.each_ref().map(dense::storage), dense::write(&results[0])?);
        let mut targets = output.chunks_exact_mut(width);
        Axes::broadcast(shape, layouts).for_each(from_fn(|at| inputs[at].offset() as isize), &mut |starts: [_; 3]| {
            let part = |at: usize, length| &data[at][starts[at] as usize..][..length];
            let target = targets.next().expect("one row a position");
            turn(target, part(0, width), part(1, width / 2), part(2, width / 2), self.interleaved);
        });
        Ok(())
    }
}
