use margay::dtype::DType::{self, *};
use margay::ops::{Op, specs};
use margay::tensor::Tensor;
use margay::{cpu, layout::Layout};

use crate::support::{Random, assert_close};

fn evaluate(name: &str, inputs: &[&Tensor], attributes: &[f64]) -> Tensor {
    let (id, spec) = specs().enumerate().find(|(_, spec)| spec.name == name).unwrap();
    let mut operands: Vec<_> = inputs.iter().map(|input| input.operand()).collect();
    operands.resize(spec.optional_inputs().count(), margay::tensor::Operand::ABSENT);
    cpu::evaluate(&Op::parse(id, attributes).unwrap(), &operands).unwrap().remove(0)
}

/// Any bits, but that no pair of bytes is a large float16 or bfloat16.
fn weight(random: &mut Random, shape: &[usize], dtype: DType) -> Tensor {
    let mut weight = Tensor::empty(shape, dtype).unwrap();
    weight.storage_mut::<u16>().fill_with(|| random.below(1 << 16) as u16 & 0xb7ff);
    if dtype == Mxfp4 {
        weight.storage_mut::<u8>().iter_mut().step_by(17).for_each(|exponent| *exponent = 120 + *exponent % 8);
    }
    weight
}

#[test]
fn a_narrow_weight_multiplies_as_its_elements_do() {
    let mut random = Random(11);
    for dtype in [Q4_0, Q4_1, Q5_0, Q5_1, Q8_0, Q4K, Q5K, Q6K, Q2K, Q3K, Iq4Nl, Iq4Xs, Mxfp4, F16, BF16] {
        for rows in [1, 3, 6, 33] {
            let (depth, columns) = (256, random.pick(&[1, 5, 9, 19]));
            let weight = weight(&mut random, &[columns, depth], dtype);
            // Whole numbers that reach 127 in every group lose nothing when they are rounded.
            let level = |at: usize| if at.is_multiple_of(32) { 127.0 } else { random.below(255) as f32 - 127.0 };
            let x: Vec<f32> = (0..rows * depth).map(level).collect();
            let w: Vec<f64> = cpu::to_vec(&weight.operand()).unwrap();
            let size = 127.0 * w.iter().fold(0.0, |size: f64, w| size.max(w.abs()));
            let element = |at: usize| {
                (0..depth).map(|k| f64::from(x[at / columns * depth + k]) * w[at % columns * depth + k]).sum::<f64>()
                    / size
            };
            let transposed = weight.view(Layout::contiguous(&[columns, depth]).transpose(0, 1).unwrap()).unwrap();
            let product = evaluate("matmul", &[&Tensor::from_slice(&x, &[rows, depth]).unwrap(), &transposed], &[]);
            let actual: Vec<f64> = cpu::to_vec::<f64>(&product.operand()).unwrap().iter().map(|x| x / size).collect();
            assert_close(&actual, &(0..rows * columns).map(element).collect::<Vec<_>>(), 1e-5, &[]);
        }
    }
}
