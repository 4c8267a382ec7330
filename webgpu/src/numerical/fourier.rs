//! Fourier transforms of rows, by Stockham's algorithm: one pass for each factor of the length, with no reordering. A
//! length with a large prime factor becomes a convolution of a power-of-two length, which is Bluestein's algorithm.
//! Every pass goes forwards, since the inverse transform is the conjugate of the conjugate's transform.

use super::Call;
use crate::kernel::{Kernel, wgsl};
use crate::{DispatchList, View};
use margay::dtype::DType;

/// The most points that one invocation transforms.
const MAX_RADIX: usize = 16;

/// The factors of a length, one for each pass; `None` if it has a prime factor past [`MAX_RADIX`].
fn radices(length: usize) -> Option<Vec<usize>> {
    let (mut found, mut rest) = (Vec::new(), length);
    while rest > 1 {
        let radix = (2..=MAX_RADIX).rev().find(|radix| rest % radix == 0)?;
        found.push(radix);
        rest /= radix;
    }
    Some(if found.is_empty() { vec![1] } else { found })
}

/// `value` times the `n`th root of unity to the power of `-k`, as an expression. Quarter turns are exact.
fn rotated(value: &str, k: usize, n: usize) -> String {
    match (4 * k % n, 4 * k / n % 4) {
        (0, 0) => value.into(),
        (0, 1) => format!("conjugated({value}.yx)"),
        (0, 2) => format!("(-{value})"),
        (0, _) => format!("(-conjugated({value}.yx))"),
        _ => format!("complex_times({value}, vec2f(cos(TAU * {0} / {n}), -sin(TAU * {0} / {n})))", k % n),
    }
}

/// Writes the transform of some named values as straight-line code, and gives the names of its results.
fn butterflies(kernel: &mut Kernel, values: &[String], named: &mut usize) -> Vec<String> {
    let n = values.len();
    let Some(prime) = (2..=n).find(|&factor| n.is_multiple_of(factor)) else { return values.to_vec() };
    let mut parts = Vec::new();
    for first in 0..prime {
        let strided: Vec<_> = values[first..].iter().step_by(prime).cloned().collect();
        parts.push(butterflies(kernel, &strided, named));
    }
    let mut define = |expression: String| {
        *named += 1;
        wgsl!(kernel, "  let t{named} = {expression};");
        format!("t{named}")
    };
    let mut results = vec![String::new(); n];
    for k in 0..n / prime {
        let turned: Vec<_> = (0..prime).map(|r| define(rotated(&parts[r][k], r * k, n))).collect();
        for q in 0..prime {
            let terms: Vec<_> = (0..prime).map(|r| rotated(&turned[r], r * q, prime)).collect();
            results[k + q * n / prime] = define(terms.join(" + "));
        }
    }
    results
}

/// Declares `fetch(row, j)`, which gives a transform its points, or `deliver(row, k, v)`, which takes its terms.
type Port<'a> = &'a dyn Fn(&mut Kernel);

fn fetch_from(kernel: &mut Kernel, rows: &View) {
    kernel.read_complex("x", rows, true);
    wgsl!(kernel, "fn fetch(row: u32, j: u32) -> vec2f {{ return x(row * p.length + j); }}");
}

fn deliver_to(kernel: &mut Kernel, rows: &View) {
    kernel.write_complex("y", rows, true);
    wgsl!(kernel, "fn deliver(row: u32, k: u32, v: vec2f) {{ put_y(row * p.length + k, v); }}");
}

/// Transforms `rows` rows. Each pass but the last writes the two `spares` in turn.
fn passes(list: &mut DispatchList, rows: usize, radices: &[usize], spares: [&View; 2], [source, target]: [Port; 2]) {
    let (length, mut span) = (radices.iter().product(), 1);
    for (at, &radix) in radices.iter().enumerate() {
        let mut kernel = list.kernel();
        kernel.uint("length", length).uint("span", span).constant("RADIX", radix).flag("FIRST_PASS", at == 0);
        match at {
            0 => source(&mut kernel),
            _ => fetch_from(&mut kernel, spares[(at - 1) % 2]),
        }
        match radices.len() - at {
            1 => target(&mut kernel),
            _ => deliver_to(&mut kernel, spares[at % 2]),
        }
        wgsl!(kernel, "fn fourier_pass(i: u32) {{\n  let at = butterfly_at(i);");
        let mut values = Vec::new();
        for r in 0..radix {
            wgsl!(kernel, "  let v{r} = butterfly_input(at, {r});");
            values.push(format!("v{r}"));
        }
        for (r, result) in butterflies(&mut kernel, &values, &mut 0).iter().enumerate() {
            wgsl!(kernel, "  put_butterfly(at, {r}, {result});");
        }
        wgsl!(kernel, "}}").each(rows * length / radix, "fourier_pass");
        span *= radix;
    }
}

/// Scratch space for the passes of a transform, which is empty where there are too few passes to need it.
fn spares(list: &mut DispatchList, elements: usize, passes: usize) -> [View; 2] {
    [1, 2].map(|needed| list.scratch(&[if passes > needed { elements } else { 1 }, 2], DType::F32))
}

/// The shape of one side of a transform: whether it is complex, and how many terms of each row it holds.
type Side = (bool, usize);

fn transform(list: &mut DispatchList, call: &Call, inverse: bool, scale: f64, from: Side, to: Side) {
    let (length, input, result) = (call.size(0), list.dense(&call.inputs[0]), &call.results[0]);
    let rows = result.numel() / (to.1 << usize::from(to.0));
    if rows == 0 {
        return;
    }
    let signal = |kernel: &mut Kernel| {
        kernel.read_complex("x", &input, from.0).uint("points", length).uint("given", from.1);
        kernel.flag("REAL_RESULT", !to.0).float("way", if inverse { -1.0 } else { 1.0 });
    };
    let spectrum = |kernel: &mut Kernel| {
        kernel.write_complex("y", result, to.0).uint("period", length).uint("terms", to.1).flag("REAL_INPUT", !from.0);
        kernel.float("scale", scale).float("imaginary_scale", if inverse { -scale } else { scale });
    };
    if let Some(radices) = radices(length) {
        let source = |kernel: &mut Kernel| {
            signal(wgsl!(kernel, "fn fetch(row: u32, j: u32) -> vec2f {{ return signal_point(row, j); }}"));
        };
        let target = |kernel: &mut Kernel| {
            spectrum(wgsl!(kernel, "fn deliver(row: u32, k: u32, v: vec2f) {{ put_spectrum(row, k, v); }}"));
        };
        let spares = spares(list, rows * length, radices.len());
        return passes(list, rows, &radices, spares.each_ref(), [&source, &target]);
    }
    let padded = (2 * length - 1).next_power_of_two();
    let radices = radices(padded).unwrap_or_default();
    let ([even, odd], filter) = (spares(list, rows * padded, usize::MAX), list.scratch(&[padded, 2], DType::F32));
    let chirp = |kernel: &mut Kernel| {
        wgsl!(kernel.uint("points", length), "fn fetch(row: u32, j: u32) -> vec2f {{ return chirp_filter(j); }}");
    };
    passes(list, 1, &radices, [&even, &odd], [&chirp, &|kernel| deliver_to(kernel, &filter)]);
    // The signal's transform ends in the spare whose turn it is, and the transform back starts with the other.
    let (middle, free) = if radices.len() % 2 == 1 { (&even, &odd) } else { (&odd, &even) };
    let source = |kernel: &mut Kernel| {
        signal(wgsl!(kernel, "fn fetch(row: u32, j: u32) -> vec2f {{ return chirped_point(row, j); }}"));
    };
    passes(list, rows, &radices, [&even, &odd], [&source, &|kernel| deliver_to(kernel, middle)]);
    let product = |kernel: &mut Kernel| {
        kernel.read_complex("x", middle, true).read_complex("response", &filter, true);
        wgsl!(kernel, "fn fetch(row: u32, j: u32) -> vec2f {{ return filtered_term(row, j); }}");
    };
    let target = |kernel: &mut Kernel| {
        spectrum(wgsl!(kernel, "fn deliver(row: u32, k: u32, v: vec2f) {{ put_chirped(row, k, v); }}"));
    };
    passes(list, rows, &radices, [free, middle], [&product, &target]);
}

pub fn fft(list: &mut DispatchList, call: &Call) {
    let whole = (true, call.size(0));
    transform(list, call, call.is_set(1), call.values[2], whole, whole);
}

pub fn rfft(list: &mut DispatchList, call: &Call) {
    transform(list, call, false, call.values[2], (false, call.size(0)), (true, call.size(1)));
}

pub fn irfft(list: &mut DispatchList, call: &Call) {
    transform(list, call, true, call.values[1], (true, call.size(0) / 2 + 1), (false, call.size(0)));
}
