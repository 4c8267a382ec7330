// Pooling over dense [batch, channels, depth, height, width] tensors.

fn volume_of(sizes: vec3i) -> u32 { return u32(sizes.x * sizes.y * sizes.z); }
fn flat_place(at: vec3i, sizes: vec3i) -> u32 { return u32((at.x * sizes.y + at.y) * sizes.z + at.z); }

fn place_in(i: u32, sizes: vec3i) -> vec3i {
  let flat = i32(i % volume_of(sizes));
  return vec3i(flat / (sizes.y * sizes.z), flat / sizes.z % sizes.y, flat % sizes.z);
}

// The taps of the window at an output position that are not in the padding: the first, and the end.
fn window_span(position: vec3i) -> array<vec3i, 2> {
  let corner = position * window_stride() - window_padding();
  let skipped = (max(-corner, vec3i()) + window_dilation() - 1) / window_dilation();
  let end = min(corner + (window_kernel() - 1) * window_dilation() + 1, window_input());
  return array(corner + skipped * window_dilation(), end);
}

// The first largest element, or the last NaN.
fn max_pool(i: u32) {
  let plane = i / volume_of(window_output()) * volume_of(window_input());
  let span = window_span(place_in(i, window_output()));
  var found = select(0, flat_place(span[0], window_input()), all(span[0] < span[1]));
  var best = select(f_to_$(-infinity()), x(plane + found), all(span[0] < span[1]));
  for (var d = span[0].x; d < span[1].x; d += window_dilation().x) {
    for (var h = span[0].y; h < span[1].y; h += window_dilation().y) {
      for (var w = span[0].z; w < span[1].z; w += window_dilation().z) {
        let tap = flat_place(vec3i(d, h, w), window_input());
        let value = x(plane + tap);
        if is_below(key_$(best), key_$(value)) | nan_$(value) { best = value; found = tap; }
      }
    }
  }
  put_y(i, best);
  put_place(i, i32(found));
}

fn f_to_f(x: f32) -> f32 { return x; }

fn pool_divisor(position: vec3i) -> T {
  let span = window_span(position);
  let padded = min(window_kernel(), window_input() + 2 * window_padding() - position * window_stride());
  return i_to_$(i32(select(volume_of(select(span[1] - span[0], padded, COUNTS_PADDING)), p.divisor, p.divisor != 0)));
}

fn avg_pool(i: u32) {
  let plane = i / volume_of(window_output()) * volume_of(window_input());
  let position = place_in(i, window_output());
  let span = window_span(position);
  var total = T();
  for (var d = span[0].x; d < span[1].x; d++) {
    for (var h = span[0].y; h < span[1].y; h++) {
      var part = T();
      for (var w = span[0].z; w < span[1].z; w++) { part = add_$(part, x(plane + flat_place(vec3i(d, h, w), window_input()))); }
      total = add_$(total, part);
    }
  }
  put_y(i, div_$(total, pool_divisor(position)));
}

// The shares of the windows that cover one input position.
fn avg_pool_grad(i: u32) {
  let plane = i / volume_of(window_input()) * volume_of(window_output());
  let padded = place_in(i, window_input()) + window_padding();
  let first = (max(padded - window_kernel() + 1, vec3i()) + window_stride() - 1) / window_stride();
  let end = min(padded / window_stride() + 1, window_output());
  var total = 0.0;
  for (var d = first.x; d < end.x; d++) {
    for (var h = first.y; h < end.y; h++) {
      for (var w = first.z; w < end.z; w++) {
        total += div_f(x(plane + flat_place(vec3i(d, h, w), window_output())), pool_divisor(vec3i(d, h, w)));
      }
    }
  }
  put_y(i, total);
}
