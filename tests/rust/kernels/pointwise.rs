use margay::cpu;
use margay::dtype::DType::{self, *};
use margay::ops::Pointwise;

use crate::support::{Random, assert_close, indices, run};

const DTYPES: [DType; 8] = [F32, F32, F32, F64, F16, I8, I32, I64];

/// A shape that broadcasts to another.
fn shrink(random: &mut Random, shape: &[usize]) -> Vec<usize> {
    let skipped = random.pick(&[0, 0, 1]).min(shape.len());
    shape[skipped..].iter().map(|&size| if random.below(4) == 0 { 1 } else { size }).collect()
}

#[test]
fn binary_ops_broadcast_and_promote_over_any_layout() {
    type Formula = fn(f64, f64) -> f64;
    let ops: [(&str, Formula); 5] = [
        ("add", |a, b| a + b),
        ("sub", |a, b| a - b),
        ("mul", |a, b| a * b),
        ("maximum", f64::max),
        ("lt", |a, b| f64::from(a < b)),
    ];
    let mut random = Random(1);
    for _ in 0..300 {
        let (shape, (name, formula)) = (random.shape(), random.pick(&ops));
        let (smaller, dtypes) = (shrink(&mut random, &shape), [random.pick(&DTYPES), random.pick(&DTYPES)]);
        let mut pair = [&random.sample(&shape, dtypes[0]), &random.sample(&smaller, dtypes[1])];
        pair.rotate_left(random.below(2));
        let expected: Vec<f64> = indices(&shape).map(|at| formula(pair[0].at(&at), pair[1].at(&at))).collect();
        assert_close(&run(name, &pair, &[])[0], &expected, 0.0, &pair);
    }
}

#[test]
fn vector_functions_match_libm_in_the_body_and_the_tail() {
    type Formula = fn(f64) -> f64;
    let ops: [(&str, Formula); 6] = [
        ("exp", f64::exp),
        ("tanh", f64::tanh),
        ("erf", libm::erf),
        ("sin", f64::sin),
        ("sigmoid", |x| 1.0 / (1.0 + (-x).exp())),
        ("gelu", |x| x * 0.5 * (1.0 + libm::erf(x / 2f64.sqrt()))),
    ];
    let mut random = Random(2);
    for _ in 0..100 {
        let (shape, (name, formula), dtype) = (random.shape(), random.pick(&ops), random.pick(&[F32, F64]));
        let x = random.sample(&shape, dtype);
        let expected: Vec<f64> = x.values.iter().copied().map(formula).collect();
        assert_close(&run(name, &[&x], &[])[0], &expected, if dtype == F32 { 1e-6 } else { 1e-14 }, &[&x]);
    }
}

#[test]
fn writes_reach_exactly_the_elements_of_a_strided_target() {
    let mut random = Random(3);
    for _ in 0..200 {
        let (shape, dtypes) = (random.shape(), [random.pick(&[F32, F32, F64, BF16, I16, I4]), random.pick(&DTYPES)]);
        let smaller = shrink(&mut random, &shape);
        let (target, source) = (random.sample(&shape, dtypes[0]), random.sample(&smaller, dtypes[1]));
        let (to, from) = (target.tensor.operand(), source.tensor.operand());
        let whole = target.tensor.view(margay::layout::Layout::contiguous(&[to.capacity()])).unwrap();
        let total = || cpu::to_vec::<f64>(&whole.operand()).unwrap().iter().sum::<f64>();
        let outside = total() - target.values.iter().sum::<f64>();
        let keeps_larger = random.below(2) == 0;
        if keeps_larger {
            cpu::run_pointwise(Pointwise::Maximum, &[to, from], &to).unwrap();
        } else {
            cpu::assign(&to, &from);
        }
        let expected: Vec<f64> = indices(&shape)
            .map(|at| if keeps_larger { target.at(&at).max(source.at(&at)) } else { source.at(&at) })
            .collect();
        assert_close(&cpu::to_vec(&to).unwrap(), &expected, 0.0, &[&target, &source]);
        assert_eq!(total() - expected.iter().sum::<f64>(), outside);
    }
}
