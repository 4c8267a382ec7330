use margay::dtype::DType::*;
use margay::layout::numel;

use crate::support::{Random, assert_close, indices, list, run};

#[test]
fn reductions_over_any_dims_match_plain_loops() {
    let mut random = Random(4);
    for _ in 0..400 {
        let (shape, name) = (random.shape(), random.pick(&["sum", "sum", "mean", "amax", "amin"]));
        let dtype = if name == "mean" { random.pick(&[F32, F64]) } else { random.pick(&[F32, F32, F64, I8, I64]) };
        let x = random.sample(&shape, dtype);
        let dims: Vec<usize> = (0..shape.len()).filter(|_| random.below(2) == 0).collect();
        let kept: Vec<usize> = (0..shape.len()).map(|dim| if dims.contains(&dim) { 1 } else { shape[dim] }).collect();
        let mut groups = vec![Vec::new(); numel(&kept)];
        for (at, &value) in indices(&shape).zip(&x.values) {
            groups[at.iter().zip(&kept).fold(0, |flat, (i, size)| flat * size + i % size)].push(value);
        }
        let reduce = |group: Vec<f64>| match name {
            "sum" => group.iter().sum(),
            "mean" => group.iter().sum::<f64>() / group.len() as f64,
            "amax" => group.into_iter().fold(f64::MIN, f64::max),
            _ => group.into_iter().fold(f64::MAX, f64::min),
        };
        let actual = run(name, &[&x], &[list(&dims), vec![0.0, f64::NAN]].concat());
        assert_close(&actual[0], &groups.into_iter().map(reduce).collect::<Vec<_>>(), 1e-7, &[&x]);
    }
}

#[test]
fn argmax_finds_the_first_of_equals() {
    let mut random = Random(5);
    for _ in 0..60 {
        let (shape, dtype) = ([random.size(), random.size()], random.pick(&[F32, F16, I32]));
        let x = random.sample(&shape, dtype);
        let first_largest = |column| (0..shape[0]).rev().max_by_key(|&row| x.at(&[row, column]) as i64).unwrap() as f64;
        assert_close(
            &run("argmax", &[&x], &[0.0, 0.0])[0],
            &(0..shape[1]).map(first_largest).collect::<Vec<_>>(),
            0.0,
            &[&x],
        );
    }
}
