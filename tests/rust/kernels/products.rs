use margay::dtype::DType::*;

use crate::support::{Random, Sample, assert_close, indices, list, run};

#[test]
fn matmul_matches_plain_loops_on_every_path() {
    let mut random = Random(6);
    for round in 0..300 {
        let mut sizes = [random.size(), random.size(), random.size()];
        if round % 6 == 0 {
            // One side past a cache block, or past a dot product's run.
            sizes = [random.pick(&[1, 2, 5, 14]), random.pick(&[1, 3, 18]), random.pick(&[1, 3, 13])];
            sizes[random.below(3)] = random.pick(&[193, 257, 530, 4101]);
        }
        let ([rows, depth, columns], dtype) = (sizes, random.pick(&[F32, F32, F32, F64, I32]));
        let batches = random.pick(&[[1, 1], [1, 1], [2, 1], [1, 2], [2, 2]]);
        let a = random.sample(&[batches[0], rows, depth], dtype);
        let (b, bias) = (random.sample(&[batches[1], depth, columns], dtype), random.sample(&[columns], dtype));
        let inputs = &[&a, &b, &bias][..2 + random.below(2)];
        let element = |at: Vec<usize>| {
            let start = if inputs.len() == 3 { bias.at(&at) } else { 0.0 };
            (0..depth).fold(start, |sum, k| sum + a.at(&[at[0], at[1], k]) * b.at(&[at[0], k, at[2]]))
        };
        let expected: Vec<f64> = indices(&[batches[0].max(batches[1]), rows, columns]).map(element).collect();
        assert_close(&run("matmul", inputs, &[])[0], &expected, 0.0, inputs);
    }
}

#[test]
fn a_few_rows_stream_a_matrix_too_large_for_the_cache() {
    let mut random = Random(7);
    for _ in 0..6 {
        let (a, b) = (random.sample(&[5, 270], F32), random.sample(&[270, 301], F32));
        let element = |at: Vec<usize>| (0..270).map(|k| a.at(&[at[0], k]) * b.at(&[k, at[1]])).sum();
        assert_close(
            &run("matmul", &[&a, &b], &[])[0],
            &indices(&[5, 301]).map(element).collect::<Vec<_>>(),
            0.0,
            &[&a, &b],
        );
    }
}

fn flat(shape: &[usize], index: &[usize]) -> usize {
    index.iter().zip(shape).fold(0, |flat, (i, size)| flat * size + i)
}

/// The convolution and both of its gradients, from one loop over every product.
fn convolve(
    x: &Sample,
    w: &Sample,
    g: &Sample,
    [stride, padding, dilation]: [&[usize]; 3],
    groups: usize,
) -> [Vec<f64>; 3] {
    let [mut y, mut dx, mut dw] = [g, x, w].map(|like| vec![0.0; like.values.len()]);
    let taps: Vec<_> = indices(&w.shape[1..]).collect();
    for (output, at) in indices(&g.shape).enumerate() {
        'taps: for (tap, offset) in taps.iter().enumerate() {
            let mut source = vec![at[0], at[1] / (w.shape[0] / groups) * w.shape[1] + offset[0]];
            for dim in 0..stride.len() {
                match (at[dim + 2] * stride[dim] + offset[dim + 1] * dilation[dim]).checked_sub(padding[dim]) {
                    Some(position) if position < x.shape[dim + 2] => source.push(position),
                    _ => continue 'taps,
                }
            }
            let (input, weight) = (flat(&x.shape, &source), at[1] * taps.len() + tap);
            y[output] += x.values[input] * w.values[weight];
            dx[input] += g.values[output] * w.values[weight];
            dw[weight] += g.values[output] * x.values[input];
        }
    }
    [y, dx, dw]
}

#[test]
fn convolution_and_its_gradients_match_plain_loops() {
    let mut random = Random(8);
    for round in 0..80 {
        // Some rounds have enough channels to cut the image into several spans.
        let (rank, wide) = if round % 20 == 0 { (2, true) } else { (1 + random.below(3), false) };
        let mut setting = |choices: &[usize]| (0..rank).map(|_| random.pick(choices)).collect::<Vec<_>>();
        let kernel = setting(if wide { &[3] } else { &[1, 2, 3] });
        let (stride, padding, dilation) = (setting(&[1, 1, 2, 3]), setting(&[0, 1, 3]), setting(&[1, 1, 2]));
        let image = setting(if wide { &[19] } else { &[5, 6, 9] });
        let (groups, dtype) = (random.pick(&[1, 1, 2]), random.pick(&[F32, F32, F64]));
        let (inputs, outputs) = if wide { (120, 1) } else { (random.pick(&[1, 3]), random.pick(&[1, 2, 5])) };
        let side =
            |dim: usize| (image[dim] + 2 * padding[dim] - dilation[dim] * (kernel[dim] - 1) - 1) / stride[dim] + 1;
        let x = random.sample(&[&[2, groups * inputs], &image[..]].concat(), dtype);
        let w = random.sample(&[&[groups * outputs, inputs], &kernel[..]].concat(), dtype);
        let g = random.sample(&[vec![2, groups * outputs], (0..rank).map(side).collect()].concat(), dtype);
        let [y, dx, dw] = convolve(&x, &w, &g, [&stride, &padding, &dilation], groups);
        let with = |shape: &[usize]| {
            [list(&stride), list(&padding), list(&dilation), vec![groups as f64], list(shape)].concat()
        };
        assert_close(&run("conv", &[&x, &w], &with(&[]))[0], &y, 0.0, &[&x, &w]);
        assert_close(&run("convInputGrad", &[&g, &w], &with(&x.shape))[0], &dx, 0.0, &[&g, &w]);
        assert_close(&run("convWeightGrad", &[&g, &x], &with(&w.shape))[0], &dw, 0.0, &[&g, &x]);
    }
}
