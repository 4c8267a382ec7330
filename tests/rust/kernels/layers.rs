use margay::dtype::DType::*;

use crate::support::{Random, assert_close, indices, list, run};

#[test]
fn softmax_matches_plain_loops_along_either_dim() {
    let mut random = Random(9);
    for _ in 0..60 {
        let (shape, dim, dtype) = ([random.size(), random.size()], random.below(2), random.pick(&[F32, F64]));
        let x = random.sample(&shape, dtype);
        let share = |at: Vec<usize>| {
            let neighbour = |i| x.at(&if dim == 0 { [i, at[1]] } else { [at[0], i] });
            x.at(&at).exp() / (0..shape[dim]).map(|i| neighbour(i).exp()).sum::<f64>()
        };
        let expected: Vec<f64> = indices(&shape).map(share).collect();
        assert_close(&run("softmax", &[&x], &[dim as f64, 0.0])[0], &expected, 1e-6, &[&x]);
        let logs: Vec<f64> = expected.iter().map(|share| share.ln()).collect();
        assert_close(&run("softmax", &[&x], &[dim as f64, 1.0])[0], &logs, 1e-6, &[&x]);
    }
}

#[test]
fn layer_norm_matches_plain_loops() {
    let mut random = Random(10);
    for round in 0..40 {
        let (length, dtype) = (if round % 8 == 0 { 1027 } else { random.size() }, random.pick(&[F32, F64]));
        let (x, weight, bias) =
            (random.sample(&[3, length], dtype), random.sample(&[length], dtype), random.sample(&[length], dtype));
        let mut expected = Vec::new();
        for row in x.values.chunks(length) {
            let mean = row.iter().sum::<f64>() / length as f64;
            let deviation = (row.iter().map(|x| (x - mean).powi(2)).sum::<f64>() / length as f64 + 1e-5).sqrt();
            expected.extend((0..length).map(|i| (row[i] - mean) / deviation * weight.values[i] + bias.values[i]));
        }
        assert_close(&run("layerNorm", &[&x, &weight, &bias], &[1e-5, 1.0])[0], &expected, 1e-5, &[&x]);
    }
}

#[test]
fn pooling_matches_plain_loops() {
    let mut random = Random(11);
    for _ in 0..120 {
        let (kernel, stride, dtype) = (1 + random.below(3), 1 + random.below(3), random.pick(&[F32, F32, F64]));
        let (padding, channels) = (random.below(kernel / 2 + 1), random.pick(&[1, 3, 4, 5]));
        let (height, width) = (3 + random.below(4), 3 + random.size());
        let x = random.sample(&[1, channels, height, width], dtype);
        let side = |size: usize| (size + 2 * padding - kernel) / stride + 1;
        let [mut largest, mut places, mut means] = [Vec::new(), Vec::new(), Vec::new()];
        for at in indices(&[channels, side(height), side(width)]) {
            let inside = |dim: usize, size: usize| {
                (at[dim] * stride).saturating_sub(padding)..(at[dim] * stride + kernel - padding).min(size)
            };
            let window: Vec<usize> =
                inside(1, height).flat_map(|y| inside(2, width).map(move |x| y * width + x)).collect();
            let value = |place: usize| x.values[at[0] * height * width + place];
            let best = *window.iter().rev().max_by_key(|&&place| value(place) as i64).unwrap();
            largest.push(value(best));
            places.push(best as f64);
            means.push(window.iter().map(|&place| value(place)).sum::<f64>() / window.len() as f64);
        }
        let settings = [kernel, stride, padding].map(|setting| list(&[setting; 2])).concat();
        let pooled = run("maxPool", &[&x], &[settings.clone(), list(&[1, 1]), vec![0.0]].concat());
        assert_close(&pooled[0], &largest, 0.0, &[&x]);
        assert_close(&pooled[1], &places, 0.0, &[&x]);
        assert_close(&run("avgPool", &[&x], &[settings, vec![0.0, 0.0, f64::NAN]].concat())[0], &means, 1e-6, &[&x]);
    }
}
