// The parts of a pass of a Fourier transform. `numerical/fourier.rs` writes the butterflies between them.

const TAU = 6.283185307179586;

fn complex_times(a: vec2f, b: vec2f) -> vec2f { return vec2f(a.x * b.x - a.y * b.y, a.x * b.y + a.y * b.x); }
fn conjugated(a: vec2f) -> vec2f { return vec2f(a.x, -a.y); }

// exp(−2πi k / n) for k below n. Whole quarter turns are taken off in integers, so a long transform loses no accuracy.
fn root_of_unity(k: u32, n: u32) -> vec2f {
  let quarters = (4 * k + n / 2) / n;
  let near = sine_and_cosine(f32(i32(4 * k - quarters * n)) / f32(n) * 1.570796327);
  let root = select(conjugated(near.yx), -near, quarters % 2 == 1);
  return select(root, -root, quarters % 4 >= 2);
}

// A butterfly's row, its place in the row, and its place in one of the transforms of `span` points that it combines.
fn butterfly_at(i: u32) -> vec3u {
  let j = i % (p.length / RADIX);
  return vec3u(i / (p.length / RADIX), j, j % p.span);
}

fn butterfly_input(at: vec3u, r: u32) -> vec2f {
  let v = fetch(at.x, at.y + r * (p.length / RADIX));
  if FIRST_PASS || r == 0 { return v; }
  return complex_times(v, root_of_unity(r * at.z, p.span * RADIX));
}

fn put_butterfly(at: vec3u, r: u32, v: vec2f) { deliver(at.x, (at.y - at.z) * RADIX + at.z + r * p.span, v); }

// A point of the input. For a real result only the first half is given, and the rest is its mirror image.
fn signal_point(row: u32, j: u32) -> vec2f {
  if !REAL_RESULT { return x(row * p.given + j) * vec2f(1, p.way); }
  let v = x(row * p.given + min(j, p.points - j));
  return vec2f(v.x, select(select(-v.y, v.y, j >= p.given), 0, (j == 0) | (2 * j == p.points)));
}

// Stores a term, if it is wanted. The first term of a real signal is real, and so is the middle one.
fn put_spectrum(row: u32, k: u32, v: vec2f) {
  let is_real = REAL_INPUT & ((k == 0) | (2 * k == p.period));
  if k < p.terms { put_y(row * p.terms + k, vec2f(v.x * p.scale, select(v.y * p.imaginary_scale, 0, is_real))); }
}

// exp(−πi j² / n). The square is reduced as it is built, three bits of j at a time, so that it fits a word.
fn chirp_factor(j: u32, n: u32) -> vec2f {
  var square = j * j % (2 * n);
  if j > 0xffff {
    square = 0;
    for (var shift = 27; shift >= 0; shift -= 3) { square = (8 * square + ((j >> u32(shift)) & 7) * j) % (2 * n); }
  }
  return root_of_unity(square, 2 * n);
}

// What Bluestein's algorithm convolves with. It is even, and wraps round the padded length.
fn chirp_filter(j: u32) -> vec2f {
  let away = min(j, p.length - j);
  if away >= p.points { return vec2f(); }
  return conjugated(chirp_factor(away, p.points)) / f32(p.length);
}

fn chirped_point(row: u32, j: u32) -> vec2f {
  if j >= p.points { return vec2f(); }
  return complex_times(signal_point(row, j), chirp_factor(j, p.points));
}

fn filtered_term(row: u32, j: u32) -> vec2f { return conjugated(complex_times(x(row * p.length + j), response(j))); }

fn put_chirped(row: u32, k: u32, v: vec2f) {
  if k < p.terms { put_spectrum(row, k, complex_times(conjugated(v), chirp_factor(k, p.period))); }
}
