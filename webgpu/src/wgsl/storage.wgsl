// Stored bits to values and back, as `src/dtype` does it; and the status buffer.

fn decode_float16(bits: u32) -> f32 {
  let special = from_bits(((bits & 0x8000) << 16) | 0x7f800000 | ((bits & 0x3ff) << 13));
  return select(finite_float16(bits), special, (bits & 0x7c00) == 0x7c00);
}

// WGSL's own conversion may flush a subnormal half, and the scales of quantised blocks are often that small.
fn finite_float16(bits: u32) -> f32 {
  let subnormal = bitcast<u32>(f32(bits & 0x3ff) * 0x1p-24) | ((bits & 0x8000) << 16);
  return select(unpack2x16float(bits).x, from_bits(subnormal), (bits & 0x7c00) == 0);
}

// WGSL leaves open how its own conversion rounds and overflows.
fn encode_float16(x: f32) -> u32 { return encode_mini(x, 5, 10, 15, 0); }

// Drops low bits, rounding to the nearest, ties to even.
fn round_off(bits: u32, dropped: u32) -> u32 {
  return (bits + (1u << (dropped - 1)) - 1 + ((bits >> dropped) & 1)) >> dropped;
}

fn decode_bfloat16(bits: u32) -> f32 { return from_bits(bits << 16); }
fn encode_bfloat16(x: f32) -> u32 { return select(round_off(bitcast<u32>(x), 16), 0x7fc0, nan_f(x)); }

fn decode_float8_e8m0fnu(bits: u32) -> f32 { return from_bits((bits << 23) | (u32(bits % 255 == 0) << 22)); }

fn encode_float8_e8m0fnu(x: f32) -> u32 {
  let bits = bitcast<u32>(x);
  return select(255, select(min((bits + 0x400000) >> 23, 255), 0, bits < 0x600000), bits - 1 < 0x7f800000);
}

// `specials` numbers the cases of `Specials` in `src/dtype/minifloat.rs`.
fn largest_code(sign_bit: u32, mantissa: u32, specials: u32) -> u32 {
  return sign_bit - 1 - select(u32(specials == 1), 1u << mantissa, specials == 0);
}

fn decode_mini(code: u32, exponent: u32, mantissa: u32, bias: u32, specials: u32) -> f32 {
  let sign_bit = 1u << (exponent + mantissa);
  let size = code & (sign_bit - 1);
  let largest = largest_code(sign_bit, mantissa, specials);
  var bits = (size << (23 - mantissa)) + ((127 - bias) << 23);
  if size >> mantissa == 0 { bits = bitcast<u32>(f32(size) * from_bits((128 - bias - mantissa) << 23)); }
  if (size > largest) | ((specials == 2) & (code == sign_bit)) {
    bits = select(0x7fc00000u, 0x7f800000u, (specials == 0) & (size == largest + 1));
  }
  return from_bits(bits | (u32(code >= sign_bit) << 31));
}

fn encode_mini(x: f32, exponent: u32, mantissa: u32, bias: u32, specials: u32) -> u32 {
  let sign_bit = 1u << (exponent + mantissa);
  let overflow = largest_code(sign_bit, mantissa, specials) + u32(specials != 3);
  let own_sign = select(0, sign_bit, is_negative(x));
  if nan_f(x) { return select(overflow | (u32(specials == 0) << (mantissa - 1)) | own_sign, sign_bit - own_sign, specials == 3); }
  let size = size_bits(x);
  let rebias = (127 - bias) << 23;
  let subnormal = round_off((size & 0x7fffff) | 0x800000, min(151 - bias - mantissa - (size >> 23), 25));
  let code = select(min(round_off(size - rebias, 23 - mantissa), overflow), subnormal, size < rebias + 0x800000);
  return code | select(own_sign, 0, (specials == 2) & (code == 0));
}

// A float that a packed integer cannot hold gives 0.
fn encode_packed(x: i32, least: i32, mask: i32) -> u32 { return select(0, u32(x & mask), (x >= least) & (x <= least + mask)); }

fn clear_quad(i: u32) { put_cleared(i, vec4u()); }

// Word 0 of the status counts the faults, and word 1 is the ticket of the last, so that a dispatch logs only its first.
// From word 8 on is a ring of the latest faults. Each has four words: the ticket, the index as 64 bits, and the size of
// the indexed dim, which is all ones for a division by zero.
fn fault(index: vec2u, size: u32) {
  if status_swap(1, p.ticket) == p.ticket { return; }
  let at = 8 + status_count(0) % ((status_length() - 8) / 4) * 4;
  status_swap(at, p.ticket);
  status_swap(at + 1, index.x);
  status_swap(at + 2, index.y);
  status_swap(at + 3, size);
}

// An index that is below `size`; any other is a fault, and gives `size`.
fn checked(index: vec2u, size: u32) -> u32 {
  if (index.y == 0) & (index.x < size) { return index.x; }
  fault(index, size);
  return size;
}

// Word 5 of the status is the last submission up to which all have run. A failed one is dropped whole, which stops the count.
fn count_submission(i: u32) {
  if word0(5) + 1 == submission() { put_word0(5, submission()); }
}
