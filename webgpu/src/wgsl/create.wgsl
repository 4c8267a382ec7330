// Ranges and random numbers.

fn arange_whole(i: u32) { put_y(i, add_l(origin(0), mul_l(spacing(0), vec2u(i, 0)))); }

// The bits of a float32 as a float64.
fn double_bits(x: f32) -> vec2u {
  let high = select(0, (size_bits(x) >> 3) + (896u << 20), size_bits(x) >= 0x800000);
  return vec2u(size_bits(x) << 29, high | (bitcast<u32>(x) & 0x80000000));
}

fn double_exponent(bits: vec2u) -> i32 { return i32(extractBits(bits.y, 20, 11)) - 1023; }

// A float64 in units of 2^unit, which is at least 2⁻⁶² of it.
fn double_to_fixed(bits: vec2u, unit: i32) -> vec2u {
  let mantissa = shift_left_u(vec2u(bits.x, (bits.y & 0xfffff) | 0x100000), vec2u(10, 0));
  return with_sign(shift_right_u(mantissa, i_to_l(unit + 62 - double_exponent(bits))), sign_mask(bits));
}

// Rounded to 53 bits, as a float64 would be: ten steps of 0.1 make 1.
fn as_double(x: vec2u) -> vec2u {
  let size = magnitude_l(x);
  let last = shift_left_u(vec2u(1, 0), vec2u(11 - min(leading_zeros(size), 11), 0)).x;
  return with_sign(add_u(size, vec2u(last / 2, 0)) & ~vec2u(last - 1, 0), sign_mask(x));
}

fn fixed_to_f(x: vec2u, unit: i32) -> f32 { return scale_by(l_to_f(x), unit); }

fn fixed_to_l(x: vec2u, unit: i32) -> vec2u {
  if unit > 0 { return shift_left_u(x, i_to_l(unit)); }
  return with_sign(shift_right_u(magnitude_l(x), i_to_l(-unit)), sign_mask(x));
}

// start + i·step from float64 ends, in 64-bit fixed point.
fn arange_fixed(i: u32) {
  // The product has a unit of its own, since a large start would cost a small step its last bits.
  let fine = double_exponent(spacing()) + 32 - i32(countLeadingZeros(i)) - 60;
  let unit = max(double_exponent(origin()) - 60, fine);
  let steps = fixed_to_l(as_double(mul_l(double_to_fixed(spacing(), fine), vec2u(i, 0))), fine - unit);
  put_y(i, fixed_to_$(as_double(add_l(double_to_fixed(origin(), unit), steps)), unit));
}

// Block i of a draw: the stream of `src/cpu/random.rs`.
fn threefry(i: u32) -> vec2u {
  let number = draw_number(0);
  let key = draw_seed(0) ^ mul_u(vec2u(number.y, 0), vec2u(0x7f4a7c15, 0x9e3779b9));
  var keys = vec3u(key, key.x ^ key.y ^ 0x1bd11bda);
  var words = key + vec2u(i, number.x);
  for (var injection = 1u; injection <= 5; injection++) {
    let by = select(vec4u(17, 29, 16, 24), vec4u(13, 15, 26, 6), injection % 2 == 1);
    words = threefry_round(threefry_round(threefry_round(threefry_round(words, by.x), by.y), by.z), by.w);
    keys = keys.yzx;
    words += keys.xy + vec2u(0, injection);
  }
  return words;
}

fn threefry_round(words: vec2u, by: u32) -> vec2u {
  let total = words.x + words.y;
  return vec2u(total, total ^ ((words.y << by) | (words.y >> (32 - by))));
}

fn random_bits(i: u32) { put_y(i, shift_right_u(threefry(i), vec2u(1, 0))); }

fn random_pair(i: u32) {
  var pair = vec2f(threefry(i) >> vec2u(32 - p.digits)) * from_bits((127 - p.digits) << 23);
  if NORMAL {
    let angle = pair.y * 6.283185307;
    pair = sqrt_f(-2 * ln_f(1 - pair.x)) * vec2f(cos_f(angle), sin_f(angle));
  }
  put_y(2 * i, pair.x);
  if 2 * i + 1 < p.length { put_y(2 * i + 1, pair.y); }
}
