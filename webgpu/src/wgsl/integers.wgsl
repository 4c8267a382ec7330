// The basic steps of integer formulas, and casts. `_i` is int32; `_l` and `_u` are int64 and uint64 as pairs of words.

fn nonzero_i(x: i32) -> bool { return x != 0; }
fn nan_i(x: i32) -> bool { return false; }
fn add_i(a: i32, b: i32) -> i32 { return a + b; }
fn sub_i(a: i32, b: i32) -> i32 { return a - b; }
fn mul_i(a: i32, b: i32) -> i32 { return a * b; }
fn div_i(a: i32, b: i32) -> i32 { return select(a / b, 0, b == 0); }
fn lt_i(a: i32, b: i32) -> i32 { return i32(a < b); }
fn eq_i(a: i32, b: i32) -> i32 { return i32(a == b); }
fn shift_left_i(a: i32, by: i32) -> i32 { return select(0, a << u32(by), u32(by) < 32); }
fn shift_right_i(a: i32, by: i32) -> i32 { return a >> min(u32(by), 31); }
fn power_i(a: i32, n: i32) -> i32 { return l_to_i(power_l(i_to_l(a), i_to_l(n))); }

fn nonzero_u(x: vec2u) -> bool { return (x.x | x.y) != 0; }
fn nan_u(x: vec2u) -> bool { return false; }
fn is_below(a: vec2u, b: vec2u) -> bool { return (a.y < b.y) | ((a.y == b.y) & (a.x < b.x)); }
fn add_u(a: vec2u, b: vec2u) -> vec2u { return a + b + vec2u(0, u32(a.x > ~b.x)); }
fn sub_u(a: vec2u, b: vec2u) -> vec2u { return a - b - vec2u(0, u32(a.x < b.x)); }
fn mul_u(a: vec2u, b: vec2u) -> vec2u { return mul_wide(a.x, b.x) + vec2u(0, a.x * b.y + a.y * b.x); }
fn lt_u(a: vec2u, b: vec2u) -> vec2u { return vec2u(u32(is_below(a, b)), 0); }
fn eq_u(a: vec2u, b: vec2u) -> vec2u { return vec2u(u32(all(a == b)), 0); }

fn mul_wide(a: u32, b: u32) -> vec2u {
  let first = (a >> 16) * (b & 0xffff) + (((a & 0xffff) * (b & 0xffff)) >> 16);
  let second = (a & 0xffff) * (b >> 16) + (first & 0xffff);
  return vec2u(a * b, (a >> 16) * (b >> 16) + (first >> 16) + (second >> 16));
}

fn shift_left_u(a: vec2u, by: vec2u) -> vec2u {
  if (by.y != 0) | (by.x > 63) { return vec2u(); }
  let n = by.x % 32;
  return select(vec2u(a.x << n, (a.y << n) | ((a.x >> 1) >> (31 - n))), vec2u(0, a.x << n), by.x > 31);
}

fn shift_right_u(a: vec2u, by: vec2u) -> vec2u {
  if (by.y != 0) | (by.x > 63) { return vec2u(); }
  let n = by.x % 32;
  return select(vec2u((a.x >> n) | ((a.y << 1) << (31 - n)), a.y >> n), vec2u(a.y >> n, 0), by.x > 31);
}

fn leading_zeros(x: vec2u) -> u32 { return select(countLeadingZeros(x.y), 32 + countLeadingZeros(x.x), x.y == 0); }

fn div_u(a: vec2u, b: vec2u) -> vec2u {
  if !nonzero_u(b) { return b; }
  if (a.y | b.y) == 0 { return vec2u(a.x / b.x, 0); }
  var rest = a;
  var quotient = vec2u();
  for (var n = i32(leading_zeros(b)) - i32(leading_zeros(a)); n >= 0; n--) {
    let part = shift_left_u(b, vec2u(u32(n), 0));
    quotient = add_u(quotient, quotient);
    if !is_below(rest, part) { rest = sub_u(rest, part); quotient.x |= 1; }
  }
  return quotient;
}

fn power_u(a: vec2u, exponent: vec2u) -> vec2u {
  var base = a;
  var value = vec2u(1, 0);
  for (var n = exponent; nonzero_u(n); n = shift_right_u(n, vec2u(1, 0))) {
    if n.x % 2 == 1 { value = mul_u(value, base); }
    base = mul_u(base, base);
  }
  return value;
}

// All ones for a negative number.
fn sign_mask(x: vec2u) -> vec2u { return vec2u(u32(i32(x.y) >> 31)); }
fn with_sign(x: vec2u, mask: vec2u) -> vec2u { return sub_u(x ^ mask, mask); }
fn magnitude_l(x: vec2u) -> vec2u { return with_sign(x, sign_mask(x)); }

fn nonzero_l(x: vec2u) -> bool { return nonzero_u(x); }
fn nan_l(x: vec2u) -> bool { return false; }
fn add_l(a: vec2u, b: vec2u) -> vec2u { return add_u(a, b); }
fn sub_l(a: vec2u, b: vec2u) -> vec2u { return sub_u(a, b); }
fn mul_l(a: vec2u, b: vec2u) -> vec2u { return mul_u(a, b); }
fn div_l(a: vec2u, b: vec2u) -> vec2u { return with_sign(div_u(magnitude_l(a), magnitude_l(b)), sign_mask(a ^ b)); }
fn lt_l(a: vec2u, b: vec2u) -> vec2u { return lt_u(key_l(a), key_l(b)); }
fn eq_l(a: vec2u, b: vec2u) -> vec2u { return eq_u(a, b); }
fn shift_left_l(a: vec2u, by: vec2u) -> vec2u { return shift_left_u(a, by); }
fn shift_right_l(a: vec2u, by: vec2u) -> vec2u { return shift_right_u(a ^ sign_mask(a), by) ^ sign_mask(a); }

fn power_l(a: vec2u, n: vec2u) -> vec2u {
  if i32(n.y) >= 0 { return power_u(a, n); }
  return select(vec2u(), select(vec2u(1, 0), a, n.x % 2 == 1), all(magnitude_l(a) == vec2u(1, 0)));
}

// Integers wrap; floats are cut toward zero and saturate.
fn i_to_i(x: i32) -> i32 { return x; }
fn i_to_f(x: i32) -> f32 { return f32(x); }
fn i_to_l(x: i32) -> vec2u { return vec2u(u32(x), u32(x >> 31)); }
fn i_to_u(x: i32) -> vec2u { return i_to_l(x); }
fn l_to_i(x: vec2u) -> i32 { return i32(x.x); }
fn l_to_u(x: vec2u) -> vec2u { return x; }
fn l_to_f(x: vec2u) -> f32 { return u_to_f(magnitude_l(x)) * select(1.0, -1.0, i32(x.y) < 0); }
fn u_to_i(x: vec2u) -> i32 { return i32(x.x); }
fn u_to_l(x: vec2u) -> vec2u { return x; }

// To the nearest, ties to even, on the bits: a GPU's own conversion may round either way.
fn u_to_f(x: vec2u) -> f32 {
  if !nonzero_u(x) { return 0; }
  let zeros = leading_zeros(x);
  let top = shift_left_u(x, vec2u(zeros, 0));
  let dropped = (top.y & 0xff) | u32(top.x != 0);
  return from_bits(((189 - zeros) << 23) + (top.y >> 8) + u32(dropped + ((top.y >> 8) & 1) > 0x80));
}

fn f_to_i(x: f32) -> i32 { return select(select(i32(x), 0x7fffffff, x >= 2147483648.0), 0, nan_f(x)); }

// The magnitude of a float that is below 2⁶⁴.
fn whole_part(x: f32) -> vec2u {
  let mantissa = vec2u((size_bits(x) & 0x7fffff) | 0x800000, 0);
  let n = i32(size_bits(x) >> 23) - 150;
  return select(shift_right_u(mantissa, i_to_l(-n)), shift_left_u(mantissa, i_to_l(n)), n > 0);
}

fn f_to_l(x: f32) -> vec2u {
  if nan_f(x) { return vec2u(); }
  let mask = vec2u(u32(bitcast<i32>(x) >> 31));
  return select(with_sign(whole_part(x), mask), vec2u(0xffffffff, 0x7fffffff) ^ mask, size_bits(x) >= 0x5f000000);
}

fn f_to_u(x: f32) -> vec2u {
  if is_negative(x) | nan_f(x) { return f_to_l(x); }
  return select(whole_part(x), vec2u(0xffffffff), size_bits(x) >= 0x5f800000);
}

// Unsigned keys that order as the elements do. NaN comes last, and the two zeros are equal.
fn key_u(x: vec2u) -> vec2u { return x; }
fn key_l(x: vec2u) -> vec2u { return x ^ vec2u(0, 0x80000000); }
fn key_i(x: i32) -> vec2u { return vec2u(0, u32(x) ^ 0x80000000); }

fn key_f(x: f32) -> vec2u {
  let key = select(0x80000000 + size_bits(x), 0x80000000 - size_bits(x), is_negative(x));
  return vec2u(0, select(key, 0xffffffff, nan_f(x)));
}

// The key by which an element is the largest, or with LOWEST the smallest. NaN is both.
fn extreme_key(x: T) -> vec2u { return select(key_$(x), ~key_$(x), LOWEST & !nan_$(x)); }
