// The windows of a convolution, four positions at a time.

// Four neighbours in a row-major count over [outer, depth, height, width].
struct Places { outer: vec4u, d: vec4u, h: vec4u, w: vec4u }

// One digit of four neighbours, from the first's and from what the digit after it carried; and what it carries itself.
fn digits(first: u32, carried: vec4u, size: u32) -> array<vec4u, 2> {
  let sum = first + carried;
  let carry = vec4u(sum >= vec4u(size)) + vec4u(sum / 2 >= vec4u(size)) + vec4u(sum == vec4u(3)) * u32(size == 1);
  return array(sum - carry * size, carry);
}

fn four_places(first: u32, extent: vec3i) -> Places {
  let sizes = vec3u(extent);
  let rows = first / sizes.z;
  let planes = rows / sizes.y;
  let w = digits(first - rows * sizes.z, four_from(0), sizes.z);
  let h = digits(rows - planes * sizes.y, w[1], sizes.y);
  if !VOLUME { return Places(planes + h[1], vec4u(), h[0], w[0]); }
  let d = digits(planes % sizes.x, h[1], sizes.x);
  return Places(planes / sizes.x + d[1], d[0], h[0], w[0]);
}

fn four_positions(first: u32) -> Places { return four_places(first, select(window_output(), window_input(), BACKWARD)); }

// Where one tap at four positions reads along a dim. In the padding, or between strides, that is past the end.
fn tapped(positions: vec4u, tap: u32, dim: u32) -> vec4u {
  let shift = tap * u32(window_dilation()[dim]) - u32(window_padding()[dim]);
  let stride = u32(window_stride()[dim]);
  if !BACKWARD { return positions * stride + shift; }
  let spread = positions - shift;
  if !SKIPS { return spread; }
  let found = spread / stride;
  return select(vec4u(0xffffffff), found, (found * stride == spread) & (vec4i(spread) >= vec4i()));
}

// What one tap of one channel reads at four positions, and which of those are not in the padding.
struct Samples { four: vec4f, inside: vec4<bool> }

fn unpadded(samples: Samples) -> vec4f { return select(vec4f(), samples.four, samples.inside); }
fn sampled(at: u32, positions: Places, channel: u32, tap: vec3u) -> vec4f { return unpadded(samples_at(at, positions, channel, tap)); }

fn samples_at(at: u32, positions: Places, channel: u32, tap: vec3u) -> Samples {
  let sizes = vec3u(select(window_input(), window_output(), BACKWARD));
  let h = tapped(positions.h, tap.y, 1);
  let w = tapped(positions.w, tap.z, 2);
  var inside = (h < vec4u(sizes.y)) & (w < vec4u(sizes.z));
  var to = at + channel * p.channel_step + positions.outer * p.image_step + h * p.x_step1 + w * p.x_step2;
  if VOLUME {
    let d = tapped(positions.d, tap.x, 0);
    inside &= d < vec4u(sizes.x);
    to += d * p.x_step0;
  }
  return Samples(vec4f(x(to.x), x(to.y), x(to.z), x(to.w)), inside);
}

fn patch_block(at: u32, i: u32, k: u32) -> mat4x4f {
  let positions = four_positions(select(i, k, LINES_ARE_TAPS));
  let t = four_places(select(k, i, LINES_ARE_TAPS), window_kernel());
  let block = mat4x4f(
    sampled(at, positions, t.outer.x, vec3u(t.d.x, t.h.x, t.w.x)), sampled(at, positions, t.outer.y, vec3u(t.d.y, t.h.y, t.w.y)),
    sampled(at, positions, t.outer.z, vec3u(t.d.z, t.h.z, t.w.z)), sampled(at, positions, t.outer.w, vec3u(t.d.w, t.h.w, t.w.w)));
  if LINES_ARE_TAPS { return block; }
  return transpose(block);
}

// One tap at four positions, for a tile. The kernel's size is a constant here, as division by a uniform is slow.
fn patch_fetch(at: u32, i: u32, k: u32) -> Samples {
  let tap = select(k, i, LINES_ARE_TAPS);
  let rows = tap / TAPS.z;
  return samples_at(at, four_positions(select(i, k, LINES_ARE_TAPS)), rows / TAPS.y / TAPS.x, vec3u(rows / TAPS.y, rows, tap) % TAPS);
}

fn convolve_direct(n: u32) {
  let fours = (p.columns + 3) / 4;
  let j = n % fours * 4;
  var at = place(n / fours);
  let positions = four_positions(j);
  let taps = vec3u(window_kernel());
  var total = vec4f(bias(at[2]));
  for (var plane = 0u; plane < p.channels * taps.x; plane++) {
    for (var h = 0u; h < taps.y; h++) {
      for (var w = 0u; w < taps.z; w++) {
        let outer = select(vec2u(plane, 0), vec2u(plane / taps.x, plane % taps.x), VOLUME);
        total += sampled(at[1], positions, outer.x, vec3u(outer.y, h, w)) * weight(at[0]);
        at[0] += p.weight_step;
      }
    }
  }
  put_four(n / fours * p.columns + j, total, p.columns - j);
}
